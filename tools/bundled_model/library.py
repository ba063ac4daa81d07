"""Write the library: the training photographs and their labels, as arrays that scenes start from.

Each dataset has `KEY.images.npy`, with the teacher's labels in `KEY.cleaned.npy` and the student's
in `KEY.distilled.npy`.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.progress import track
from tools.bundled_model.datasets import Datasets, PublicDataset
from tools.bundled_model.scenes.canvas import Array
from tools.bundled_model.teacher import Teacher

CLEANED, DISTILLED = "cleaned", "distilled"


def write_library(datasets: Datasets, folder: Path, teacher: Teacher | None = None) -> None:
    """Without a teacher, it writes the labels that the teacher trains on."""
    for key, dataset in datasets._asdict().items():
        files, kind = dataset.files("train"), DISTILLED if teacher else CLEANED
        _write_stack(folder / f"{key}.images.npy", files, dataset.image)
        _write_stack(folder / f"{key}.{kind}.npy", files, partial(_label, dataset, teacher))


def _label(dataset: PublicDataset, teacher: Teacher | None, file: Path) -> Array:
    probability = teacher.predict(dataset.image(file), dataset.teacher_scales) if teacher else None
    return dataset.label(file, probability)


def _write_stack(stack: Path, files: list[Path], read: Callable[[Path], Array]) -> None:
    """A stack that is there already is kept."""
    if not stack.exists():
        unfinished, shape = stack.with_suffix(".part"), (len(files), *read(files[0]).shape)
        stacked = np.lib.format.open_memmap(unfinished, "w+", np.uint8, shape)
        with ThreadPoolExecutor(cores()) as pool:
            each = pool.map(read, files)
            for index in track(range(len(files)), f"Writing {stack.name}"):
                stacked[index] = next(each)
        stacked.flush()
        del stacked  # Windows cannot rename a file that is memory-mapped.
        unfinished.rename(stack)
