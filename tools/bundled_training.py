"""The bundled model's two rounds of training. The first starts from scratch."""

import io
import json
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import click
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from bundled_learner import Learner, Shelf
from edgecrack.models import Network
from edgecrack.models.weights import load_network, save_model
from edgecrack.training.hardware import choose_device
from edgecrack.training.schedule import learning_rate
from edgecrack.training.settings import Settings
from edgecrack.training.start import architecture_of, preprocessing_of
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.files import write_atomically, write_json
from edgecrack_runtime.store import CARD_FILE, open_model
from scenes.chance import Array
from scenes.lots import CROP, SCENES_IN_A_LOT, lot

LOTS_IN_AN_EPOCH = 20
LOTS_TO_BEGIN_WITH = 16


@dataclass(frozen=True)
class Course:
    settings: Settings
    steps_per_lot: int

    @property
    def scenes(self) -> int:
        return self.settings.epochs * LOTS_IN_AN_EPOCH * SCENES_IN_A_LOT

    def shortened(self, share: float) -> "Course":
        epochs = max(1, round(share * self.settings.epochs))
        return replace(self, settings=replace(self.settings, epochs=epochs))


_SETTINGS = Settings(
    encoder_weights="none",
    size=672,
    crop=CROP.width,
    batch_size=16,
    optimizer="muon",
    bce_weight=6.0,
    cldice_weight=0.7,
)
FIRST = Course(replace(_SETTINGS, epochs=175), steps_per_lot=4)
SECOND = Course(replace(_SETTINGS, epochs=48, learning_rate=0.0015, seed=1), steps_per_lot=8)


@dataclass(frozen=True)
class _Lots(Dataset[tuple[Array, Array]]):
    library: Path
    seed: int

    def __getitem__(self, index: int) -> tuple[Array, Array]:
        return lot(self.library, self.seed, index)


def lots(
    library: Path, seed: int, numbers: range, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    on_gpu = device.type == "cuda"
    workers = cores() - 1 if on_gpu else cores() // 8
    loader = DataLoader(
        _Lots(library, seed),
        batch_size=None,
        sampler=numbers,
        num_workers=workers,
        # A forked worker would wait for ever on the threads that OpenCV has started.
        multiprocessing_context="spawn" if workers else None,
        pin_memory=on_gpu,
    )
    return iter(loader)


def train(course: Course, library: Path, folder: Path, start: Network | None = None) -> Network:
    """With the last weights. It goes on from where an earlier run in `folder` stopped."""
    record, settings = folder / "course.json", course.settings
    if record.exists() and json.loads(record.read_bytes()) != asdict(course):
        raise click.ClickException(
            f"{folder} holds a run with other settings. Choose another --work."
        )
    if not (folder / CARD_FILE).exists():
        folder.mkdir(exist_ok=True)
        write_json(record, asdict(course))
        network = _fit(course, library, folder / "checkpoint.pt", start)
        save_model(
            folder, network, Card(architecture_of(settings), preprocessing_of(settings), 0.5)
        )
    return load_network(open_model(folder))


def _fit(course: Course, library: Path, checkpoint: Path, start: Network | None) -> Network:
    torch.backends.cudnn.benchmark = torch.backends.cuda.matmul.allow_tf32 = True
    settings, shelf = course.settings, Shelf(choose_device("auto"))
    learner, done = Learner(settings, shelf), 0
    if checkpoint.exists():
        done, state = torch.load(checkpoint, shelf.device)
        learner.restore(state)
    elif start:
        learner.network.load_state_dict(start.state_dict())
    first, last = (epochs * LOTS_IN_AN_EPOCH for epochs in (done, settings.epochs))
    supply = lots(library, settings.seed, range(first, last + LOTS_TO_BEGIN_WITH), shelf.device)
    for _ in range(LOTS_TO_BEGIN_WITH):
        shelf.put(*next(supply))

    steps = LOTS_IN_AN_EPOCH * course.steps_per_lot
    for epoch in range(done, settings.epochs):
        started_s = time.monotonic()
        for step in range(steps):
            if step % course.steps_per_lot == 0:
                shelf.put(*next(supply))
            learner.step(learning_rate(settings, epoch * steps + step, steps))
        loss, took_s = float(learner.loss_sum) / steps, time.monotonic() - started_s
        learner.loss_sum.zero_()
        click.echo(f"Epoch {epoch + 1}: loss {loss:.4f}, {took_s:.0f} s", err=True)
        torch.save((epoch + 1, learner.state()), content := io.BytesIO())
        write_atomically(checkpoint, content.getvalue())
    return learner.network
