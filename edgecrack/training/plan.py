"""What a training run is to do. Stored in its folder, for `--resume` and `export` to read."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.dataset import Dataset, open_dataset, split_names
from edgecrack.data.rendered import rendered_dataset
from edgecrack.folders import PLAN_FILE
from edgecrack.model_folders import TRAINING_FOLDER, split_name
from edgecrack.training.origin import Origin
from edgecrack.training.settings import Settings
from edgecrack_runtime.card import parse_card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json

FORMAT_VERSION = 1
RENDERED_EPOCHS = 12


@dataclass(frozen=True)
class Plan:
    settings: Settings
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


def has_same_split(folder: Path, plan: Plan, split_file: Path) -> bool:
    def names(datasets: Sequence[Dataset]) -> list[dict[str, set[str]]]:
        return [{part: set(each) for part, each in split_names(d).items()} for d in datasets]

    return len(plan.data) == 1 and (
        names(plan.open_data([split_file])) == names(plan.reopen_data(folder))
    )


def write_plan(
    folder: Path, plan: Plan, datasets: Sequence[Dataset], *, movable: bool = True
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


def read_plan(folder: Path) -> Plan:
    file = folder / PLAN_FILE
    try:
        fields = json.loads(file.read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise EdgecrackError(f"{file} was written by a later edgecrack. Upgrade edgecrack.")
        origin = fields.get("from")
        return Plan(
            Settings(**fields["settings"]),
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
