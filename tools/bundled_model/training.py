"""The bundled model's two rounds of training. The first starts from scratch."""

import io
import json
import time
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import click
import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from edgecrack.models import Network
from edgecrack.models.weights import load_network, save_model
from edgecrack.training.devices import choose_device
from edgecrack.training.initialization import architecture_of, preprocessing_of
from edgecrack.training.optimizer import learning_rate
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.files import write_atomically, write_json
from edgecrack_runtime.store import CARD_FILE, open_model
from tools.bundled_model.learner import Learner, Shelf
from tools.bundled_model.scenes.chance import Array
from tools.bundled_model.scenes.lots import CROP, SCENES_IN_A_LOT, lot

LOTS_IN_AN_EPOCH = 20
LOTS_TO_BEGIN_WITH = 16


@dataclass(frozen=True)
class Course:
    settings: TrainingSettings
    steps_per_lot: int

    @property
    def scenes(self) -> int:
        return self.settings.epochs * LOTS_IN_AN_EPOCH * SCENES_IN_A_LOT

    def shortened(self, share: float) -> "Course":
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


# What the first round's network sees in a photograph, given a second look.

ZOOMS = {True: (1, 1.5), False: (0.75, 1.25)}
"""A road's cracks are hairlines, and a wall's are often wide."""


@torch.inference_mode()
def opinion(teacher: Network, image: RgbImage, is_a_road: bool) -> Array:
    """Each pixel's probability of crack: the mean of two sizes, each mirrored and not."""
    plain = torch.tensor(image, device=teacher.mean.device).permute(2, 0, 1).float()
    pair, views = torch.stack([plain, plain.flip(2)]), []
    for zoom in ZOOMS[is_a_road]:
        size = [32 * round(zoom * side / 32) for side in image.shape[:2]]
        logits = teacher(functional.interpolate(pair, size, mode="bilinear", antialias=True))
        ((seen,), (mirrored,)) = functional.interpolate(logits, image.shape[:2], mode="bilinear")
        views += [seen, mirrored.flip(1)]
    return torch.stack(views).sigmoid().mean(dim=0).cpu().numpy()


# A weighted mean of the two rounds' weights (Wortsman and others, arXiv 2109.01903). The second
# round finds far more of a road's fine cracks, and draws more on sound pavement. On validation
# images the mean keeps much of the gain, with fewer false alarms than either round.

SECOND_SHARE = 0.75
LOTS, BATCHES, BATCH_SIZE = 8, 90, 16


@torch.no_grad()
def blend(first: Network, second: Network, lots: Iterable[tuple[Tensor, Tensor]]) -> Network:
    """Its norms' statistics are not the mean of theirs, so they are measured anew on `lots`."""
    network, shelf = deepcopy(first).cpu().train(), Shelf(torch.device("cpu"))
    for weight, other in zip(network.parameters(), second.parameters(), strict=True):
        weight.lerp_(other.cpu(), SECOND_SHARE)
    for batch in lots:
        shelf.put(*batch)
    torch.manual_seed(0)
    for _ in range(BATCHES):
        network(shelf.draw(BATCH_SIZE)[0])
    return network.eval()
