"""How the bundled model is trained: from scratch, and then on with harder scenes."""

import json
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import click
import torch
from torch import Tensor

from edgecrack.folders import CHECKPOINT_FILE
from edgecrack.models import Network
from edgecrack.models.weights import save_model
from edgecrack.training.examples import Examples
from edgecrack.training.hardware import choose_device
from edgecrack.training.loop import fit
from edgecrack.training.losses import UNKNOWN
from edgecrack.training.origin import Origin
from edgecrack.training.plan import Plan
from edgecrack.training.settings import Settings
from edgecrack.training.start import architecture_of, preprocessing_of
from edgecrack.training.team import Team
from edgecrack_runtime.arrays import Mask, RgbImage
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.files import write_json
from edgecrack_runtime.store import CARD_FILE
from scenes.chance import Array
from scenes.exam import question
from scenes.lots import CROP, LOT, lots

LOTS_IN_AN_EPOCH = 20
SETTINGS = Settings(
    encoder_weights="none",
    epochs=14,
    size=672,
    crop=CROP.width,
    batch_size=16,
    optimizer="muon",
    bce_weight=6.0,
    cldice_weight=0.7,
)


@dataclass(frozen=True)
class _Question:
    number: int

    @property
    def name(self) -> str:
        return f"scene-{self.number}"

    def read(self) -> tuple[RgbImage, Mask]:
        return question(self.number)[:2]


class _SceneBatches:
    def __init__(self, pool: Executor, workers: int, work: Path, plan: Plan) -> None:
        settings = plan.settings
        self._source = pool, workers, work, settings.seed, plan.origin is not None
        self._batch_size = settings.batch_size
        self._lots: Iterator[tuple[Array, Array]] | None = None
        self.steps = LOTS_IN_AN_EPOCH * LOT // settings.batch_size

    def of_epoch(self, epoch: int, part: slice) -> Iterator[tuple[Tensor, Tensor]]:
        self._lots = self._lots or lots(*self._source, first=(epoch - 1) * LOTS_IN_AN_EPOCH)
        for pictures, shares in islice(self._lots, LOTS_IN_AN_EPOCH):
            images = torch.from_numpy(pictures).permute(0, 3, 1, 2)
            targets = torch.from_numpy(shares)[:, None]
            targets[targets < 0] = UNKNOWN
            yield from zip(
                images.split(self._batch_size), targets.split(self._batch_size), strict=True
            )


def second_round(first: Settings) -> dict[str, Any]:
    """The settings in which it differs."""
    return {"epochs": first.epochs * 3 // 2, "learning_rate": 1.5e-3, "seed": first.seed + 1}


def train(work: Path, settings: Settings) -> Network:
    first, record = work / "first-round", work / "settings.json"
    if record.exists() and json.loads(record.read_bytes()) != asdict(settings):
        raise click.ClickException(
            f"{work} holds a run with other settings. Choose another --work."
        )
    write_json(record, asdict(settings))
    if not (first / CARD_FILE).exists():
        (work / CHECKPOINT_FILE).unlink(missing_ok=True)  # It went on from another first round.
        first.mkdir(exist_ok=True)
        network = _round(work, Plan(settings, (), None), first / CHECKPOINT_FILE)
        save_model(first, network, Card(architecture_of(settings), preprocessing_of(settings), 0.5))
    plan = Plan(replace(settings, **second_round(settings)), (), None, Origin.of(first))
    return _round(work, plan, work / CHECKPOINT_FILE)


def _round(work: Path, plan: Plan, checkpoint: Path) -> Network:
    """With the last epoch's weights. Validation only shows how it is going."""
    device, workers = choose_device("auto"), max(1, cores() - 1)
    if device.type == "cpu":
        workers = max(1, cores() // 3)
        torch.set_num_threads(max(1, cores() - workers))
    val = Examples([_Question(1000 + each) for each in range(24)], preprocessing_of(plan.settings))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        batches = _SceneBatches(pool, workers, work, plan)
        return fit(plan, batches, val, Team(device), checkpoint).network
