"""Write the library: the training photographs and their labels, as arrays that scenes start from.

Each dataset has `KEY.images.npy`, with the teacher's labels in `KEY.cleaned.npy`. The trained
teacher's probabilities are in `KEY.teacher.npy`, and the student's labels in `KEY.distilled.npy`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.progress import track
from tools.bundled_model.datasets import PublicDataset
from tools.bundled_model.scenes.canvas import Array
from tools.bundled_model.teacher import Teacher

CLEANED, DISTILLED = "cleaned", "distilled"


def write_photographs(dataset: PublicDataset, stem: Path) -> None:
    files = dataset.files("train")
    _write_stack(stem, "images", len(files), lambda at: dataset.image(files[at]))
    _write_stack(stem, CLEANED, len(files), lambda at: dataset.cleaned_label(files[at]))


def write_teacher_labels(dataset: PublicDataset, stem: Path, teacher: Teacher) -> None:
    files = dataset.files("train")
    cleaned = np.load(stem.with_suffix(f".{CLEANED}.npy"), mmap_mode="r")

    def predict(at: int) -> Array:
        probability = teacher.predict(dataset.image(files[at]), dataset.teacher_scales)
        return np.asarray(np.rint(255 * probability))

    def label(at: int) -> Array:
        return dataset.pseudo_label(files[at], cleaned[at], predicted[at] / np.float32(255))

    predicted = _write_stack(stem, "teacher", len(files), predict)
    _write_stack(stem, DISTILLED, len(files), label)


def _write_stack(stem: Path, kind: str, count: int, make: Callable[[int], Array]) -> Array:
    """A file that is there already is kept."""
    file = stem.with_suffix(f".{kind}.npy")
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_suffix(".part")
        stacked = np.lib.format.open_memmap(unfinished, "w+", np.uint8, (count, *make(0).shape))
        with ThreadPoolExecutor(cores()) as pool:
            each = pool.map(make, range(count))
            for index in track(range(count), f"Writing {file.name}"):
                stacked[index] = next(each)
        stacked.flush()
        del stacked  # Windows cannot rename a file that is memory-mapped.
        unfinished.rename(file)
    return np.asarray(np.load(file, mmap_mode="r"))
