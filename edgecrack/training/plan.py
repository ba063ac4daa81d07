"""A run's settings, data and starting weights, stored in its folder for `--resume` and `export`."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.dataset import Dataset, open_dataset, rendered_dataset, split_names
from edgecrack.io import model_folders
from edgecrack.io.folders import PLAN_FILE, find_model
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.card import Card, parse_card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json

if TYPE_CHECKING:
    from torch import Tensor

FINE_TUNING: dict[str, Any] = {"optimizer": "muon", "learning_rate": 5e-4, "bce_weight": 3.0}
"""The defaults for fine-tuning a RIFT-E. They were chosen on CrackMap, outside its test list."""


@dataclass(frozen=True)
class Pretrained:
    """The model that `--from` names."""

    model: str
    """`bundled`, or the absolute path of a model folder."""
    card: Card

    @classmethod
    def load(cls, model: str | Path) -> "Pretrained":
        from edgecrack.models.weights import load_network

        stored = find_model(model).origin()
        load_network(stored)  # Missing or damaged weights are refused before anything is written.
        return cls("bundled" if model == "bundled" else str(stored.path.resolve()), stored.card)

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Completes the user's settings with this model's architecture and preprocessing."""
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


@dataclass(frozen=True)
class TrainingPlan:
    settings: TrainingSettings
    data: tuple[Path, ...]
    """Empty for a run on rendered roads."""
    crack_values: CrackValues | None
    pretrained: Pretrained | None = None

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
        """Opens the data with the split that the run in `folder` recorded."""
        return self.open_data([folder / model_folders.split_name(n) for n in range(len(self.data))])


def has_same_split(folder: Path, plan: TrainingPlan, split_file: Path) -> bool:
    def names(datasets: Sequence[Dataset]) -> list[dict[str, set[str]]]:
        return [{part: set(each) for part, each in split_names(d).items()} for d in datasets]

    return len(plan.data) == 1 and (
        names(plan.open_data([split_file])) == names(plan.reopen_data(folder))
    )


def write_plan(
    folder: Path, plan: TrainingPlan, datasets: Sequence[Dataset], *, movable: bool = True
) -> None:
    """Unless `movable`, every data path is stored as an absolute one."""
    home = model_folders.final_folder(folder)
    for index, dataset in enumerate(datasets):
        write_json(folder / model_folders.split_name(index), split_names(dataset))
    write_json(
        folder / PLAN_FILE,
        {
            "format_version": model_folders.PLAN_FORMAT_VERSION,
            "settings": asdict(plan.settings),
            "data": [
                _portable_path(root, home) if movable else str(root.resolve()) for root in plan.data
            ],
            "crack_values": plan.crack_values and sorted(plan.crack_values, key=str),
            "from": plan.pretrained
            and {
                "model": plan.pretrained.model,
                "card": json.loads(plan.pretrained.card.to_json()),
            },
        },
    )


def read_plan(folder: Path) -> TrainingPlan:
    data = model_folders.read_recorded_data(folder)
    with model_folders.open_plan(folder) as fields:
        pretrained = None
        if stored := fields.get("from"):
            card = parse_card(json.dumps(stored["card"]), folder / PLAN_FILE)
            pretrained = Pretrained(stored["model"], card)
        return TrainingPlan(
            TrainingSettings(**fields["settings"]),
            data=data.roots,
            crack_values=data.crack_values,
            pretrained=pretrained,
        )


def _portable_path(root: Path, folder: Path) -> str:
    """Relative for data inside the project, which moves with it. Otherwise absolute."""
    root, folder = root.resolve(), folder.resolve()
    together = root.is_relative_to(Path.cwd()) and folder.is_relative_to(Path.cwd())
    return Path(os.path.relpath(root, folder) if together else root).as_posix()
