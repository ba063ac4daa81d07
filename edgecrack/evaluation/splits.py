"""Selects the images of a dataset to score, and warns if the model was trained on some of them."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.dataset import Dataset, Sample, open_dataset
from edgecrack.io.folders import BUNDLED, PLAN_FILE, SPLIT_FILE, model_label
from edgecrack.io.model_folders import read_recorded_data, split_name
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.store import StoredModel

log = logging.getLogger(__name__)

SPLITS = ("train", "val", "test", "all")
RECORDED = "recorded"
_SPLIT_DESCRIPTIONS = {
    "folders": "its folders",
    "seeded": "a seeded split, as it has none of its own",
    "folders, seeded validation": "its folders, with a seeded part of train as val",
}


@dataclass(frozen=True)
class SelectedSplit:
    samples: tuple[Sample, ...]
    origin: str
    """RECORDED, or a dataset's `split_origin`."""
    description: str
    model_labelled: int


@dataclass(frozen=True)
class _TrainingRecord:
    split_file: Path
    crack_values: CrackValues | None
    same_folder: bool
    """False if the run used another folder of the same name, which may be a copy."""


def select_split(
    root: Path,
    model: StoredModel,
    *,
    split: str,
    split_file: Path | None,
    crack_values: CrackValues | None,
) -> SelectedSplit:
    if split not in SPLITS:
        raise EdgecrackError(f"The split {split!r} is not known. Choose from {', '.join(SPLITS)}.")
    record = _find_training_record(model.origin().path, root)
    recorded = None
    if record and record.same_folder and not split_file and split != "all":
        recorded = record.split_file
    dataset = open_dataset(
        root,
        seed=0,
        split_file=split_file or recorded,
        crack_values=crack_values or (record.crack_values if record else None),
        for_training=False,
    )
    parts = {"train": dataset.train, "val": dataset.val, "test": dataset.test}
    everything = sorted((s for part in parts.values() for s in part), key=lambda s: s.name)
    samples = parts.get(split, tuple(everything))
    how = str(split_file or recorded or _SPLIT_DESCRIPTIONS[dataset.split_origin])
    if not samples:
        others = [name for name, part in parts.items() if part]
        raise EdgecrackError(
            f"{root} has no {split} images, according to {how}. "
            f"Pass --split {', '.join(others)} or all, or a --split-file that lists some."
        )
    if split != "train" and not recorded:
        _warn_of_training_images(samples, dataset, model=model, record=record)
    description = f"{len(samples)} {split} images of {root}, according to {how}"
    if split == "all":
        description = f"all {len(samples)} images of {root}" + f" in {how}" * bool(split_file)
    if model_labelled := sum(sample.name in dataset.model_labelled for sample in samples):
        log.warning(
            f"{model_labelled} of these {len(samples)} labels are still model-labelled, so their "
            "scores measure only agreement with the model that drew them. Correct them, or mark "
            "them as checked."
        )
    origin = RECORDED if recorded else dataset.split_origin
    return SelectedSplit(samples, origin, description, model_labelled)


def _find_training_record(folder: Path, root: Path) -> _TrainingRecord | None:
    if not (folder / PLAN_FILE).is_file() or not root.exists():
        return None
    data, namesake = read_recorded_data(folder), None
    for index, trained_on in enumerate(data.roots):
        split_file = folder / split_name(index)
        if trained_on.exists() and trained_on.samefile(root):
            return _TrainingRecord(split_file, data.crack_values, same_folder=True)
        if trained_on.name == root.resolve().name:
            namesake = _TrainingRecord(split_file, None, same_folder=False)
    return namesake


def _warn_of_training_images(
    samples: tuple[Sample, ...],
    dataset: Dataset,
    *,
    model: StoredModel,
    record: _TrainingRecord | None,
) -> None:
    trained = f"{model_label(model)} was trained on"
    if record is None:
        same_name = any(data.name == dataset.name for data in model.card.training_data)
        # The bundled model used each set's own split. Another model may have used a split file.
        if same_name and model.path != BUNDLED and dataset.split_origin != "split file":
            log.warning(
                f"{trained} a folder that is also called {dataset.name}. If this is the same set, "
                f"pass that run's {SPLIT_FILE} as --split-file, or training images may be scored."
            )
        return
    try:
        trained_on = set(json.loads(record.split_file.read_bytes())["train"])
    except (OSError, ValueError, KeyError, TypeError):
        log.warning(f"{record.split_file} cannot be read, so training images may be scored.")
        return
    if not (count := sum(sample.name in trained_on for sample in samples)):
        return
    seen = f"{count} of these {len(samples)} images"
    if record.same_folder:
        log.warning(f"{trained} {seen}.")
    else:
        log.warning(
            f"{trained} another folder called {dataset.name}, with the same file names as {seen}. "
            f"If this is a copy of it, pass --split-file {record.split_file}."
        )
