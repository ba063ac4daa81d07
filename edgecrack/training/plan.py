"""What a training run is to do. Stored in its folder, for `--resume` and `export` to read."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.dataset import Dataset, open_dataset, rendered_dataset, split_names
from edgecrack.io.folders import PLAN_FILE, find_model
from edgecrack.io.model_folders import TRAINING_FOLDER, split_name
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.card import Card, parse_card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json

# The trained model that a run starts from, with `--from`.

if TYPE_CHECKING:
    from torch import Tensor

FINE_TUNING: dict[str, Any] = {"optimizer": "muon", "learning_rate": 5e-4, "bce_weight": 3.0}
"""For a RIFT-E, in place of the defaults. Chosen on CrackMap, outside its test list."""


@dataclass(frozen=True)
class Origin:
    model: str
    """`bundled`, or the absolute path of a model folder."""
    card: Card

    @classmethod
    def of(cls, model: str | Path) -> "Origin":
        from edgecrack.models.weights import load_network

        stored = find_model(model).origin()
        load_network(stored)  # Missing or damaged weights are refused before anything is written.
        return cls("bundled" if model == "bundled" else str(stored.path.resolve()), stored.card)

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """`given`, with the model's network and its way of resizing."""
        own, sizing = self.card.architecture, self.card.preprocessing
        asked = {"arch": given.get("arch", own.name), **given.get("network", {})}
        has = {"arch": own.name, **own.settings}
        for name, value in asked.items():
            if value != has.get(name):
                raise EdgecrackError(
                    f"--from keeps the network of {self.model}, a {own.name}, so {name} cannot be "
                    f"{value}. Leave that out of the options and the recipe, or leave out --from."
                )
        kept = {"arch": own.name, "network": own.settings, "encoder_weights": "none"}
        tuning = FINE_TUNING if own.name == "rift-e" else {}
        return tuning | {"size": sizing.size, "resize": sizing.resize, **given} | kept

    def weights(self) -> "dict[str, Tensor]":
        from edgecrack.models.weights import copy_weights, load_network

        stored = find_model(self.model)
        if stored.card.weights_sha256 != self.card.weights_sha256:
            raise EdgecrackError(
                f"{self.model} has changed since this run began from it. Start the run again, "
                "with --overwrite in place of --resume."
            )
        return copy_weights(load_network(stored))


FORMAT_VERSION = 1
RENDERED_EPOCHS = 12


@dataclass(frozen=True)
class TrainingPlan:
    settings: TrainingSettings
    data: tuple[Path, ...]
    """Empty for a run on rendered roads."""
    crack_values: CrackValues | None
    origin: Origin | None = None

    def open_data(self, split_files: Sequence[Path | None]) -> list[Dataset]:
        if not self.data:
            return [rendered_dataset(self.settings.seed)]
        return [
            open_dataset(
                root, seed=self.settings.seed, split_file=file, crack_values=self.crack_values
            )
            for root, file in zip(self.data, split_files, strict=True)
        ]

    def reopen_data(self, folder: Path) -> list[Dataset]:
        """With the split that the run in `folder` recorded."""
        return self.open_data([recorded_split(folder, index) for index in range(len(self.data))])


def has_same_split(folder: Path, plan: TrainingPlan, split_file: Path) -> bool:
    def names(datasets: Sequence[Dataset]) -> list[dict[str, set[str]]]:
        return [{part: set(each) for part, each in split_names(d).items()} for d in datasets]

    return len(plan.data) == 1 and (
        names(plan.open_data([split_file])) == names(plan.reopen_data(folder))
    )


def write_plan(
    folder: Path, plan: TrainingPlan, datasets: Sequence[Dataset], *, movable: bool = True
) -> None:
    for index, dataset in enumerate(datasets):
        write_json(recorded_split(folder, index), split_names(dataset))
    write_json(
        folder / PLAN_FILE,
        {
            "format_version": FORMAT_VERSION,
            "settings": asdict(plan.settings),
            "data": [
                _relative(r, _home(folder)) if movable else str(r.resolve()) for r in plan.data
            ],
            "crack_values": plan.crack_values and sorted(plan.crack_values, key=str),
            "from": plan.origin
            and {"model": plan.origin.model, "card": json.loads(plan.origin.card.to_json())},
        },
    )


def read_plan(folder: Path) -> TrainingPlan:
    file = folder / PLAN_FILE
    try:
        fields = json.loads(file.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise EdgecrackError(f"{file} was written by a later edgecrack. Upgrade edgecrack.")
        origin = fields.get("from")
        return TrainingPlan(
            TrainingSettings(**fields["settings"]),
            data=tuple((_home(folder) / root).resolve() for root in fields["data"]),
            crack_values=frozenset(fields["crack_values"] or ()) or None,
            origin=origin and Origin(origin["model"], parse_card(json.dumps(origin["card"]), file)),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise EdgecrackError(f"{file} is damaged: {error}") from error


def recorded_split(folder: Path, index: int) -> Path:
    return folder / split_name(index)


def _home(folder: Path) -> Path:
    """The model folder that a plan ends up in, from where it names its data."""
    return folder.parent if folder.name == TRAINING_FOLDER else folder


def _relative(root: Path, folder: Path) -> str:
    """Data inside the project moves with it; data elsewhere stays where it is."""
    root, folder = root.resolve(), folder.resolve()
    together = root.is_relative_to(Path.cwd()) and folder.is_relative_to(Path.cwd())
    return Path(os.path.relpath(root, folder) if together else root).as_posix()
