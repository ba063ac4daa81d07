"""The bundled model's two rounds of training, and the average of their weights.

Rendering is slower than training, so rendered batches go into a replay buffer, and each training
step samples its own small batch from there. An image is thus used several times, far apart.
"""

import io
import json
import time
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import click
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from edgecrack.models import Network
from edgecrack.models.weights import load_network, save_model
from edgecrack.training.distributed import ProcessGroup, autocast_dtype, choose_device
from edgecrack.training.losses import IGNORE_INDEX, Loss
from edgecrack.training.optimizer import Muon, learning_rate
from edgecrack.training.settings import TrainingSettings
from edgecrack.training.state import initial_state, resolve_architecture, resolve_preprocessing
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.files import write_atomically, write_json
from edgecrack_runtime.store import CARD_FILE, open_model
from tools.bundled_model.scenes.canvas import Array
from tools.bundled_model.scenes.sampling import (
    CROP,
    IMAGES_PER_BATCH,
    SCENES_PER_BATCH,
    TARGET_STRIDE,
    render_batch,
)

BATCHES_PER_EPOCH = 20
PREFILL_BATCHES = 16
BUFFER_BATCHES = 96
"""These three count rendered batches."""
WARM_UP_STEPS = 3
"""Steps before the CUDA graph is captured, in which cuDNN and the optimiser set themselves up."""
TEACHER_SCALES = {True: (1, 1.5), False: (0.75, 1.25)}
"""The teacher's scales, by whether an image shows a road. Cracks in walls are often wider."""
SECOND_ROUND_WEIGHT = 0.75
"""The second round's weight in the average of the two."""
NORM_BATCHES, NORM_STEPS, NORM_BATCH_SIZE = 8, 90, 16
"""The rendered batches, steps and batch size with which batch norm statistics are measured."""


@dataclass(frozen=True)
class Round:
    """The settings of one round of training."""

    settings: TrainingSettings
    steps_per_lot: int
    """Training steps per rendered batch. The name is a key in the model card."""

    @property
    def scenes(self) -> int:
        return self.settings.epochs * BATCHES_PER_EPOCH * SCENES_PER_BATCH

    def shorten(self, share: float) -> "Round":
        epochs = max(1, round(share * self.settings.epochs))
        return replace(self, settings=replace(self.settings, epochs=epochs))


_SETTINGS = TrainingSettings(
    encoder_weights="none",
    size=672,
    crop=CROP.width,
    batch_size=16,
    optimizer="muon",
    bce_weight=6.0,
    cldice_weight=0.7,
)
FIRST_ROUND = Round(replace(_SETTINGS, epochs=175), steps_per_lot=4)
SECOND_ROUND = Round(replace(_SETTINGS, epochs=48, learning_rate=0.0015, seed=1), steps_per_lot=8)


def train(config: Round, library: Path, folder: Path, *, start: Network | None = None) -> Network:
    """Train one round and return its last weights. An unfinished run in `folder` is resumed."""
    record, settings = folder / "course.json", config.settings
    if record.exists() and json.loads(record.read_bytes()) != asdict(config):
        raise click.ClickException(
            f"{folder} holds a run with other settings. Pass another --work folder, or delete it."
        )
    if not (folder / CARD_FILE).exists():
        folder.mkdir(exist_ok=True)
        write_json(record, asdict(config))
        network = _fit(config, library, folder / "checkpoint.pt", start=start)
        save_model(
            folder,
            network,
            Card(resolve_architecture(settings), resolve_preprocessing(settings), 0.5),
        )
    return load_network(open_model(folder))


@torch.inference_mode()
def predict_probabilities(teacher: Network, image: RgbImage, is_road: bool) -> Array:
    """Each pixel's probability of crack, averaged over two scales and a horizontal flip."""
    plain = torch.tensor(image, device=teacher.mean.device).permute(2, 0, 1).float()
    pair, views = torch.stack([plain, plain.flip(2)]), []
    for zoom in TEACHER_SCALES[is_road]:
        size = [32 * round(zoom * side / 32) for side in image.shape[:2]]
        logits = teacher(functional.interpolate(pair, size, mode="bilinear", antialias=True))
        unflipped, flipped = functional.interpolate(logits, image.shape[:2], mode="bilinear")[:, 0]
        views += [unflipped, flipped.flip(1)]
    return torch.stack(views).sigmoid().mean(dim=0).cpu().numpy()


@torch.no_grad()
def average_weights(
    first: Network, second: Network, batches: Iterable[tuple[Tensor, Tensor]]
) -> Network:
    """A weighted average of the two rounds' weights (Wortsman and others, arXiv 2109.01903).

    The second round finds far more of a road's fine cracks, but has more false positives on
    uncracked pavement. On validation images, the average keeps much of the gain and has fewer false
    positives than either round. Batch norm statistics cannot be averaged, so they are measured
    again on `batches`.
    """
    network, buffer = deepcopy(first).cpu().train(), ReplayBuffer(torch.device("cpu"))
    for weight, other in zip(network.parameters(), second.parameters(), strict=True):
        weight.lerp_(other.cpu(), SECOND_ROUND_WEIGHT)
    for batch in batches:
        buffer.add(*batch)
    torch.manual_seed(0)
    for _ in range(NORM_STEPS):
        network(buffer.sample(NORM_BATCH_SIZE)[0])
    return network.eval()


def load_batches(
    library: Path, seed: int, indices: range, *, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """Rendered batches, from worker processes if there are cores to spare."""
    on_gpu = device.type == "cuda"
    workers = cores() - 1 if on_gpu else cores() // 8
    loader = DataLoader(
        _RenderedBatches(library, seed),
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        # A forked worker would wait for ever on the threads that OpenCV has started.
        multiprocessing_context="spawn" if workers else None,
        pin_memory=on_gpu,
    )
    return iter(loader)


@dataclass(frozen=True)
class _RenderedBatches(Dataset[tuple[Array, Array]]):
    library: Path
    seed: int

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        return render_batch(self.library, self.seed, index)


def _fit(config: Round, library: Path, checkpoint: Path, *, start: Network | None) -> Network:
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    settings, buffer = config.settings, ReplayBuffer(choose_device("auto"))
    trainer, done = Trainer(settings, buffer), 0
    if checkpoint.exists():
        done, state = torch.load(checkpoint, buffer.device)
        trainer.load_state_dict(state)
    elif start:
        trainer.network.load_state_dict(start.state_dict())
    first, last = (epochs * BATCHES_PER_EPOCH for epochs in (done, settings.epochs))
    indices = range(first, last + PREFILL_BATCHES)
    batches = load_batches(library, settings.seed, indices, device=buffer.device)
    for _ in range(PREFILL_BATCHES):
        buffer.add(*next(batches))

    steps = BATCHES_PER_EPOCH * config.steps_per_lot
    for epoch in range(done, settings.epochs):
        started_s = time.monotonic()
        for step in range(steps):
            if step % config.steps_per_lot == 0:
                buffer.add(*next(batches))
            trainer.step(learning_rate(settings, epoch * steps + step, steps))
        loss, took_s = float(trainer.loss_sum) / steps, time.monotonic() - started_s
        trainer.loss_sum.zero_()
        click.echo(f"Epoch {epoch + 1}: loss {loss:.4f}, {took_s:.0f} s", err=True)
        torch.save((epoch + 1, trainer.state_dict()), content := io.BytesIO())
        write_atomically(checkpoint, content.getvalue())
    return trainer.network


class ReplayBuffer:
    """The most recently rendered images and their targets, on the training device."""

    def __init__(self, device: torch.device) -> None:
        count = BUFFER_BATCHES * IMAGES_PER_BATCH
        cells = [side // TARGET_STRIDE for side in CROP[::-1]]
        self._images = torch.empty(count, *CROP[::-1], 3, dtype=torch.uint8, device=device)
        self._counts = torch.empty(count, *cells, dtype=torch.int8, device=device)
        self._filled, self._batches = torch.zeros((), dtype=torch.int64, device=device), 0
        self.device = device

    def add(self, images: Tensor, counts: Tensor) -> None:
        """Store a rendered batch. Once the buffer is full, it replaces the oldest one."""
        first = self._batches % BUFFER_BATCHES * IMAGES_PER_BATCH
        self._images[first : first + IMAGES_PER_BATCH].copy_(images, non_blocking=True)
        self._counts[first : first + IMAGES_PER_BATCH].copy_(counts, non_blocking=True)
        self._batches += 1
        self._filled.fill_(min(self._batches, BUFFER_BATCHES) * IMAGES_PER_BATCH)

    def sample(self, batch_size: int) -> tuple[Tensor, Tensor]:
        """Random images and targets. Half are flipped, and all get colour jitter."""

        def jitter(spread: float, channels: int = 1) -> Tensor:
            return (spread * torch.randn(batch_size, 1, 1, channels, device=self.device)).exp()

        chosen = torch.randint(1 << 40, (batch_size,), device=self.device) % self._filled
        pixels, counts = self._images[chosen], self._counts[chosen]
        for each in pixels, counts:
            each[::2] = each[::2].flip(2)
        light = 255 * jitter(0.08) * jitter(0.025, 3)
        images = ((pixels / 255) ** jitter(0.1) * light).clamp(max=255)
        targets = torch.where(counts < 0, IGNORE_INDEX, counts / TARGET_STRIDE**2)
        return images.permute(0, 3, 1, 2), targets[:, None]


class Trainer:
    """Takes training steps. Each is hundreds of tiny kernels, so a GPU runs it as a CUDA graph."""

    def __init__(self, settings: TrainingSettings, buffer: ReplayBuffer) -> None:
        self._settings, self._buffer, self._loss = settings, buffer, Loss(settings)
        self.network = initial_state(settings, ProcessGroup(buffer.device), resuming=False).network
        self._on_gpu = buffer.device.type == "cuda"
        self._mixed = autocast_dtype(buffer.device, settings.mixed_precision) == torch.bfloat16
        self._rate, self.loss_sum = (torch.zeros((), device=buffer.device) for _ in range(2))
        self._optimizer = Muon(
            self.network, settings.weight_decay, lr=self._rate, capturable=self._on_gpu
        )
        self._graph: torch.cuda.CUDAGraph | None = None

    def step(self, learning_rate: float) -> None:
        self._rate.fill_(learning_rate)
        if not self._on_gpu:
            return self._step()
        self._graph = self._graph or self._capture_graph()
        return self._graph.replay()

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimizer": self._optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call this before the first step."""
        self.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._optimizer.param_groups[0].update(lr=self._rate, capturable=self._on_gpu)

    def _capture_graph(self) -> torch.cuda.CUDAGraph:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(WARM_UP_STEPS):
                self._step()
        graph = torch.cuda.CUDAGraph()
        # The data loader's thread pins memory during the capture.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._step()
        return graph

    def _step(self) -> None:
        images, targets = self._buffer.sample(self._settings.batch_size)
        with torch.autocast("cuda", torch.bfloat16, self._mixed, cache_enabled=False):
            logits = self.network(images)
        loss = self._loss(logits.float(), targets, TARGET_STRIDE)
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.loss_sum += loss.detach()
