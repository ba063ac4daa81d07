"""Checks a run's settings, and that it fits into memory, before a folder is made.

Memory is estimated from a forward pass on a small image. It has to be checked beforehand, because
Linux raises no error: it kills a program that takes too much, or lets the whole computer stall.
"""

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
from edgecrack.training.distributed import ProcessGroup, autocast_dtype
from edgecrack.training.losses import Loss
from edgecrack.training.settings import TrainingSettings
from edgecrack.training.state import resolve_architecture, resolve_preprocessing
from edgecrack_runtime.arrays import image_size
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

MAX_BLOCKS = 256
COPIES_OF_WEIGHTS = 5
"""The weights, their gradients, AdamW's two moments, and the best epoch's."""
SCORING_BYTES_PER_PIXEL = 48
PROBE_SIDE_PX = 64
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
MEMORY_ADVICE = "Lower --batch-size, --crop or --size, or choose a smaller network."


def resolve_settings(
    given: Mapping[str, Any], options: Collection[str], *, fine_tuning: bool
) -> TrainingSettings:
    """`given` merges the recipe and the options. `options` names those that the user passed."""
    settings = TrainingSettings(**given)
    if "encoder" in settings.network and "arch" not in given:
        settings = replace(settings, arch="unet")
    elif "encoder" in settings.network and not has_encoder(architecture(settings.arch)):
        raise EdgecrackError(
            f"{settings.arch} has no encoder that --encoder could replace. Pass --arch unet too."
        )
    arch, preprocessing = resolve_architecture(settings), resolve_preprocessing(settings)
    _check_network(settings)
    if preprocessing.fixed_size and settings.augmentation == "crops":
        if given.get("crop", settings.size) != settings.size:
            raise EdgecrackError(
                f"This encoder takes {settings.size}×{settings.size} pixels only, and the crop is "
                f"{settings.crop}. Leave out --crop."
            )
        settings = replace(settings, crop=settings.size)
    the_loss = f"the loss is {settings.loss}"
    unused_because = {
        "crop": settings.augmentation != "crops" and "this recipe trains on whole images",
        "encoder_weights": (fine_tuning and "--from gives the weights")
        or (not has_encoder(arch) and f"{settings.arch} always starts untrained"),
        "cldice_weight": "cldice" not in settings.loss and the_loss,
        "cldice_iterations": "cldice" not in settings.loss.split("+") and the_loss,
    }
    for name in options:
        if reason := unused_because.get(name):
            log.warning(f"--{name.replace('_', '-')} has no effect: {reason}.")
    if has_encoder(arch) and settings.encoder_weights == "imagenet":
        with torch.random.fork_rng(devices=[]):
            Network(arch, preprocessing, "imagenet")  # Downloads the weights into the hub's cache.
    return settings


def check_batch_divides(settings: TrainingSettings, world_size: int) -> None:
    if settings.batch_size % world_size:
        raise EdgecrackError(
            f"A batch of {settings.batch_size} cannot be shared among {world_size} processes. "
            f"--batch-size is their total: {world_size * settings.batch_size} would work."
        )


def _check_network(settings: TrainingSettings) -> None:
    """A recipe can ask for a RIFT that is too large even to be built."""
    arch = resolve_architecture(settings)
    if has_encoder(arch):
        return
    if (blocks := sum(arch.settings.get("depths", ()))) > MAX_BLOCKS:
        raise EdgecrackError(f"depths may add up to {MAX_BLOCKS} at most, not {blocks}.")
    with torch.random.fork_rng(devices=[]), _MetaWeights():
        network = Network(arch, resolve_preprocessing(settings))
    advice = "Lower the network's widths or depths."
    _check_fits(_weight_bytes(network), torch.device("cpu"), advice)


def check_memory(
    settings: TrainingSettings, datasets: Sequence[Dataset], group: ProcessGroup
) -> None:
    """Counts the activations that a step saves for its backward pass, and validation's peak."""
    preprocessing = resolve_preprocessing(settings)
    side = preprocessing.size if preprocessing.fixed_size else PROBE_SIDE_PX
    with torch.random.fork_rng(devices=[]):
        network = Network(resolve_architecture(settings), preprocessing)
        saved = _saved_activations(network, Loss(settings), side)
    shapes = (preprocessing.input_size(image_size(each.train[0].read()[0])) for each in datasets)
    pixels = max(width * height for width, height in shapes)
    trained = settings.crop**2 if settings.augmentation == "crops" else pixels
    share = autocast_dtype(group.device, settings.mixed_precision).itemsize / torch.float32.itemsize
    step = sum(saved) / side**2 * trained * share * settings.batch_size / group.world_size
    # A layer's input, its output and a shortcut.
    validation = (3 * max(saved) / side**2 + SCORING_BYTES_PER_PIXEL) * pixels
    _check_fits(_weight_bytes(network) + max(step, validation), group.device, MEMORY_ADVICE)


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    """The estimate is on the low side, and other programs take memory too."""
    try:
        yield
    except (MemoryError, torch.OutOfMemoryError) as error:
        raise EdgecrackError(f"Training ran out of memory. {MEMORY_ADVICE}") from error


class _MetaWeights(TorchFunctionMode):
    """Puts only weights on the meta device, since RIFT reads other tensors as it is built."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        on_meta = {"device": "meta"} if func is torch.empty else {}
        return func(*args, **(kwargs or {}) | on_meta)


def _saved_activations(network: Network, loss_fn: Loss, side: int) -> list[int]:
    """The bytes of each activation, for one square image."""
    sizes: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    images = 2  # BatchNorm refuses a single value for a channel.
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda each: each):
        logits = network.train()(torch.zeros(images, 3, side, side))
        loss_fn(logits, torch.zeros(images, 1, side, side))
    for parameter in network.parameters():
        sizes.pop(parameter.untyped_storage().data_ptr(), None)
    return [size // images for size in sizes.values()]


def _weight_bytes(network: Network) -> int:
    return COPIES_OF_WEIGHTS * sum(parameter.nbytes for parameter in network.parameters())


def _check_fits(needed: float, device: torch.device, advice: str) -> None:
    if needed > (free := _free_bytes(device)):
        raise EdgecrackError(
            f"This run needs at least {needed / 1e9:,.1f} GB of memory, and "
            f"{'the GPU' if device.type == 'cuda' else 'this computer'} has {free / 1e9:.1f} GB "
            f"available. {advice}"
        )


def _free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        # All of it: a GPU that turns out to be full raises an error, which does no harm.
        return int(torch.cuda.get_device_properties(device).total_memory)
    free: int = psutil.virtual_memory().available + psutil.swap_memory().free
    with suppress(OSError, ValueError):  # There is no container, or its limit is "max".
        free = min(free, int(CONTAINER_LIMIT.read_bytes()))
    return free
