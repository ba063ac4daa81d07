"""All that can refuse a new run's settings, before a folder is made."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from edgecrack.data.dataset import Dataset
from edgecrack.models import Network, architecture, has_encoder
from edgecrack.training.devices import compute_type
from edgecrack.training.distributed import ProcessGroup
from edgecrack.training.initialization import architecture_of, preprocessing_of
from edgecrack.training.losses import Loss
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.arrays import size_of
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

# Whether a run fits into memory, judged from a trial on one small image before it starts. Linux
# kills a program that takes too much, or lets the whole computer stall, and raises no error.

MOST_BLOCKS = 256
COPIES_OF_WEIGHTS = 5
"""The weights, their gradients, AdamW's two moments, and the best epoch's."""
SCORING_BYTES_PER_PIXEL = 48
TRIAL_SIDE = 64
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
WAY_OUT = "Lower --batch-size, --crop or --size, or choose a smaller network."


class _WeightsTakeNoMemory(TorchFunctionMode):
    """Puts only weights on the meta device, since RIFT reads other tensors as it is built."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        on_meta = {"device": "meta"} if func is torch.empty else {}
        return func(*args, **(kwargs or {}) | on_meta)


def check_network(settings: TrainingSettings) -> None:
    """A recipe can ask for a RIFT that is too large even to be built."""
    chosen = architecture_of(settings)
    if has_encoder(chosen):
        return
    if (blocks := sum(chosen.settings["depths"])) > MOST_BLOCKS:
        raise EdgecrackError(f"depths may add up to {MOST_BLOCKS} at most, not {blocks}.")
    with torch.random.fork_rng(devices=[]), _WeightsTakeNoMemory():
        network = Network(chosen, preprocessing_of(settings))
    _check(_weight_bytes(network), torch.device("cpu"), "Lower the network's widths or depths.")


def check_memory(
    settings: TrainingSettings, datasets: Sequence[Dataset], team: ProcessGroup
) -> None:
    """Counts what a step keeps for its backward pass, and what validation holds at one time."""
    preprocessing = preprocessing_of(settings)
    side = preprocessing.size if preprocessing.fixed_size else TRIAL_SIDE
    with torch.random.fork_rng(devices=[]):
        network = Network(architecture_of(settings), preprocessing)
        kept = _kept_for_backward(network, Loss(settings), side)
    shapes = (preprocessing.input_size(size_of(each.train[0].read()[0])) for each in datasets)
    pixels = max(width * height for width, height in shapes)
    trained = settings.crop**2 if settings.augmentation == "crops" else pixels
    share = compute_type(team.device, settings.mixed_precision).itemsize / torch.float32.itemsize
    step = sum(kept) / side**2 * trained * share * settings.batch_size / team.size
    # A layer's input, its output and a shortcut.
    validation = (3 * max(kept) / side**2 + SCORING_BYTES_PER_PIXEL) * pixels
    _check(_weight_bytes(network) + max(step, validation), team.device, WAY_OUT)


@contextmanager
def out_of_memory_explained() -> Iterator[None]:
    """The estimate is on the low side, and other programs take memory too."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError) as error:
        raise EdgecrackError(f"Training ran out of memory. {WAY_OUT}") from error


def _kept_for_backward(network: Network, loss_of: Loss, side: int) -> list[int]:
    """The bytes of each activation, for one square image."""
    sizes: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    images = 2  # BatchNorm refuses a single value for a channel.
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda each: each):
        logits = network.train()(torch.zeros(images, 3, side, side))
        loss_of(logits, torch.zeros(images, 1, side, side))
    for parameter in network.parameters():
        sizes.pop(parameter.untyped_storage().data_ptr(), None)
    return [size // images for size in sizes.values()]


def _weight_bytes(network: Network) -> int:
    return COPIES_OF_WEIGHTS * sum(parameter.nbytes for parameter in network.parameters())


def _check(needed: float, device: torch.device, way_out: str) -> None:
    if needed > (free := _free_bytes(device)):
        raise EdgecrackError(
            f"This run needs at least {needed / 1e9:,.1f} GB of memory, and "
            f"{'the GPU' if device.type == 'cuda' else 'this computer'} has {free / 1e9:.1f} GB "
            f"to give. {way_out}"
        )


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        # All of it: a GPU that turns out to be full raises an error, and harms nothing.
        return int(torch.cuda.get_device_properties(device).total_memory)
    free: int = psutil.virtual_memory().available + psutil.swap_memory().free
    with suppress(OSError, ValueError):  # There is no container, or its limit is "max".
        free = min(free, int(CONTAINER_LIMIT.read_bytes()))
    return free


def checked_settings(
    given: Mapping[str, Any], typed: Collection[str], trained: bool
) -> TrainingSettings:
    """`given` holds the recipe's settings and the options, and `typed` names the options."""
    settings = TrainingSettings(**given)
    if "encoder" in settings.network and "arch" not in given:
        settings = replace(settings, arch="unet")
    elif "encoder" in settings.network and not has_encoder(architecture(settings.arch)):
        raise EdgecrackError(f"{settings.arch} has no encoder to exchange. Pass --arch unet too.")
    chosen, preprocessing = architecture_of(settings), preprocessing_of(settings)
    check_network(settings)
    if preprocessing.fixed_size and settings.augmentation == "crops":
        if given.get("crop", settings.size) != settings.size:
            raise EdgecrackError(
                f"This encoder takes {settings.size}×{settings.size} pixels only, and the crop is "
                f"{settings.crop}. Leave out --crop."
            )
        settings = replace(settings, crop=settings.size)
    the_loss = f"the loss is {settings.loss}"
    idle = {
        "crop": settings.augmentation != "crops" and "this recipe trains on whole images",
        "encoder_weights": (trained and "--from gives the weights")
        or (not has_encoder(chosen) and f"{settings.arch} always starts untrained"),
        "cldice_weight": "cldice" not in settings.loss and the_loss,
        "cldice_iterations": "cldice" not in settings.loss.split("+") and the_loss,
    }
    for name in typed:
        if reason := idle.get(name):
            log.warning(f"--{name.replace('_', '-')} has no effect: {reason}.")
    if has_encoder(chosen) and settings.encoder_weights == "imagenet":
        with torch.random.fork_rng(devices=[]):
            Network(chosen, preprocessing, "imagenet")  # The download, which the hub then caches.
    return settings


def check_shares(settings: TrainingSettings, processes: int) -> None:
    if settings.batch_size % processes:
        raise EdgecrackError(
            f"A batch of {settings.batch_size} cannot be shared among {processes} processes. "
            f"--batch-size is their total: {processes * settings.batch_size} would work."
        )
