"""The training loop that the teacher and the student share.

Rendering is about as slow as a step of the student, so rendered batches go into a replay buffer,
and each step samples its own batch from there. An image is thus used several times, far apart.
"""

import io
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from edgecrack.training.distributed import autocast_dtype
from edgecrack.training.losses import IGNORE_INDEX, Loss
from edgecrack.training.optimizer import learning_rate
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.files import write_atomically
from tools.bundled_model.library import CLEANED, DISTILLED
from tools.bundled_model.scenes import sampling
from tools.bundled_model.scenes.canvas import Array
from tools.bundled_model.scenes.sampling import CROP, IMAGES_PER_BATCH, TARGET_STRIDE, render_batch

BATCHES_PER_EPOCH = 20
PREFILL_BATCHES = 16
BUFFER_BATCHES = 96
"""These three count rendered batches."""
SETTLING_STEPS = 150


@dataclass(frozen=True)
class Recipe:
    settings: TrainingSettings
    labels: str
    """Which of the library's labels the photographs have."""
    photo_share: float
    """The share of the scenes that are photographs with no rendered cracks."""
    steps_per_batch: int
    """Training steps for each rendered batch."""
    frozen_norm_epochs: int = 0
    """In these last epochs, the network learns on fixed statistics."""
    from_sha256: str | None = None

    @property
    def scenes(self) -> int:
        return self.settings.epochs * BATCHES_PER_EPOCH * sampling.SCENES_PER_BATCH


_SETTINGS = TrainingSettings(encoder_weights="none", size=672, bce_weight=6.0, cldice_weight=0.7)
_TEACHER = replace(_SETTINGS, epochs=11, crop=256, batch_size=4, learning_rate=1.5e-3)
TEACHER = Recipe(_TEACHER, CLEANED, photo_share=0.7, steps_per_batch=6)
_STUDENT = replace(_SETTINGS, epochs=30, crop=CROP.width, batch_size=16, seed=7)
_STUDENT = replace(_STUDENT, optimizer="muon", learning_rate=6e-4)
STUDENT = Recipe(_STUDENT, DISTILLED, photo_share=0.4, steps_per_batch=10, frozen_norm_epochs=4)


def train(network: nn.Module, optimizer: Optimizer, recipe: Recipe, checkpoint: Path) -> None:
    """Train `network` on its device, from where `checkpoint` left off. The library is beside it."""
    settings, buffer = recipe.settings, ReplayBuffer(next(network.parameters()).device)
    done, steps = 0, BATCHES_PER_EPOCH * recipe.steps_per_batch
    if checkpoint.exists():
        saved_recipe, done, weights, moments = torch.load(checkpoint, "cpu")
        if saved_recipe != asdict(recipe):
            raise click.ClickException(f"{checkpoint} has other settings. Pass another --work.")
        network.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    if done < settings.epochs:
        first, last = (epochs * BATCHES_PER_EPOCH for epochs in (done, settings.epochs))
        batches = load_batches(checkpoint.parent, recipe, range(first, last + PREFILL_BATCHES))
        for _ in range(PREFILL_BATCHES):
            buffer.add(*next(batches))
    frozen_from = settings.epochs - recipe.frozen_norm_epochs
    for epoch in range(done, settings.epochs):
        torch.manual_seed(1000 * settings.seed + epoch)
        network.train()
        if epoch == frozen_from:
            settle_norms(network, buffer, settings.crop)
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.train(epoch < frozen_from)
        started_s, total = time.monotonic(), 0.0
        with ThreadPoolExecutor(cores()) as pool:
            for step in range(steps):
                if step % recipe.steps_per_batch == 0:
                    buffer.add(*next(batches))
                rate = learning_rate(settings, epoch * steps + step, steps)
                for group in optimizer.param_groups:
                    group["lr"] = rate * group.get("share", 1)
                total += _backpropagate(network, buffer, settings, pool)
                optimizer.step()
        took_s = time.monotonic() - started_s
        click.echo(f"Epoch {epoch + 1}: loss {total / steps:.4f}, {took_s:.0f} s", err=True)
        state = asdict(recipe), epoch + 1, network.state_dict(), optimizer.state_dict()
        torch.save(state, content := io.BytesIO())
        write_atomically(checkpoint, content.getvalue())
    network.eval()


@torch.no_grad()
def settle_norms(network: nn.Module, buffer: "ReplayBuffer", side: int) -> None:
    """Replace the norms' running statistics by their mean over many batches.

    They follow the last few batches, and scenes differ so much that this alone can change the
    false positives by half.
    """
    running = [each for name, each in network.named_buffers() if ".running_" in name]
    means = [each.clone() for each in running]
    for step in range(SETTLING_STEPS):
        network(buffer.sample(8, side)[0])
        for mean, each in zip(means, running, strict=True):
            mean.lerp_(each, 2 / (step + 2))  # Later steps, which forget the start, weigh more.
    for mean, each in zip(means, running, strict=True):
        each.copy_(mean)


def _backpropagate(
    network: nn.Module, buffer: "ReplayBuffer", settings: TrainingSettings, pool: Executor
) -> float:
    """Set the gradients for one batch, and return its loss.

    On a CPU, two threads take half of the batch each. That is far faster than PyTorch's own
    threads, which gain a seventh from a second core on layers as small as RIFT-E's.
    """
    device, shards = buffer.device, 1 if buffer.device.type == "cuda" else min(2, cores())
    mixed = autocast_dtype(device, settings.mixed_precision) == torch.bfloat16
    parameters = [each for each in network.parameters() if each.requires_grad]

    def differentiate(_: int) -> tuple[Tensor, ...]:
        images, targets = buffer.sample(settings.batch_size // shards, settings.crop)
        with torch.autocast(device.type, torch.bfloat16, mixed):
            logits = network(images)
        loss = Loss(settings)(logits.float(), targets, TARGET_STRIDE) / shards
        return loss.detach(), *torch.autograd.grad(loss, parameters)

    results = zip(*pool.map(differentiate, range(shards)), strict=True)
    loss, *gradients = (reduce(torch.add, each) for each in results)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        # A fused optimizer needs each gradient laid out in memory as its parameter is.
        parameter.grad = torch.empty_like(parameter).copy_(gradient)
    return float(loss)


def load_batches(library: Path, recipe: Recipe, indices: range) -> Iterator[tuple[Array, Array]]:
    """Rendered batches, from worker processes if there is more than one core."""
    workers = cores() - 1 if torch.cuda.is_available() else cores() // 2
    render = partial(render_batch, library, recipe.labels, recipe.photo_share, recipe.settings.seed)
    # A forked worker would wait for ever on the threads that OpenCV has started.
    options: dict[str, Any] = {"multiprocessing_context": "spawn"} if workers else {}
    return iter(DataLoader(indices, None, num_workers=workers, collate_fn=render, **options))  # type: ignore[arg-type]


class ReplayBuffer:
    """The most recently rendered images and their targets, on the training device."""

    def __init__(self, device: torch.device) -> None:
        count = BUFFER_BATCHES * IMAGES_PER_BATCH
        cells = [side // TARGET_STRIDE for side in CROP[::-1]]
        self._images = torch.empty(count, *CROP[::-1], 3, dtype=torch.uint8, device=device)
        self._counts = torch.empty(count, *cells, dtype=torch.int8, device=device)
        self._batches, self.device = 0, device

    def add(self, images: Array, counts: Array) -> None:
        """Store a rendered batch. Once the buffer is full, it replaces the oldest one."""
        first = self._batches % BUFFER_BATCHES * IMAGES_PER_BATCH
        self._images[first : first + IMAGES_PER_BATCH] = torch.from_numpy(images)
        self._counts[first : first + IMAGES_PER_BATCH] = torch.from_numpy(counts)
        self._batches += 1

    def sample(self, batch_size: int, side: int) -> tuple[Tensor, Tensor]:
        """The middles of random images, and their targets. Half are flipped, and all get jitter."""

        def jitter(spread: float, channels: int = 1) -> Tensor:
            return (spread * torch.randn(batch_size, 1, 1, channels, device=self.device)).exp()

        def middle(maps: Tensor, side: int) -> Tensor:
            margin = (maps.shape[1] - side) // 2
            maps = maps[chosen][:, margin : margin + side, margin : margin + side]
            maps[::2] = maps[::2].flip(2)
            return maps

        filled = min(self._batches, BUFFER_BATCHES) * IMAGES_PER_BATCH
        chosen = torch.randint(filled, (batch_size,), device=self.device)
        pixels, counts = middle(self._images, side), middle(self._counts, side // TARGET_STRIDE)
        # Broadcasting over three interleaved channels is slow, so the gains fill a whole row.
        gains = (jitter(0.12) * jitter(0.025, 3)).repeat(1, 1, side, 1)
        images = pixels.float().mul_(gains).clamp_(max=255)
        targets = torch.where(counts < 0, IGNORE_INDEX, counts / TARGET_STRIDE**2)
        return images.permute(0, 3, 1, 2), targets[:, None]
