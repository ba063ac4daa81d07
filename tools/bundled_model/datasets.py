"""Read the two public datasets, and write the library of photographs that scenes start from.

The "roads" are Cracks and Potholes in Road Images, and the "walls" are crack-seg.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from edgecrack.data.shapes import rasterise
from edgecrack_runtime.arrays import Mask, RgbImage, image_size
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.progress import track
from edgecrack_runtime.sources.images import read_image
from tools.bundled_model.labels import (
    clean_road_label,
    clean_wall_label,
    pseudo_label_road,
    pseudo_label_wall,
)
from tools.bundled_model.scenes.canvas import Array

TEST_SECTIONS = ("290RS294095", "020BDF0070")
VAL_SECTIONS = ("080BDF0090", "290RS150131")
ROAD_ROWS = 630
"""Road frames are cropped to this height. Most have ten rows more."""

Teacher = Callable[[RgbImage, bool], Array]
"""Takes a photograph and whether it shows a road. Returns each pixel's probability of crack."""


def list_road_frames(roads: Path, split: str) -> list[Path]:
    """The frames' folders. Splits are by road section, so that no road is in two of them."""

    def frame_split(frame: Path) -> str:
        section = frame.name.split("_")[3]
        return "test" if section in TEST_SECTIONS else "val" if section in VAL_SECTIONS else "train"

    return [frame for frame in sorted(roads.iterdir()) if frame_split(frame) == split]


def read_road(frame: Path) -> tuple[RgbImage, Mask, Mask, Mask]:
    """The photograph, and the masks of its cracks, lane and potholes."""
    cracks, lane, potholes = (
        read_image(frame / f"{frame.name}_{kind}.png")[..., 0] > 127
        for kind in ("CRACK", "LANE", "POTHOLE")
    )
    return read_image(frame / f"{frame.name}_RAW.jpg"), cracks, lane, potholes


def list_wall_images(walls: Path, split: str) -> list[Path]:
    """One file for each photograph. The dataset holds three rotated copies of each."""
    files = sorted((walls / split / "images").iterdir())
    return list({file.name.split(".rf.")[0]: file for file in files}.values())


def read_wall(file: Path) -> tuple[RgbImage, Mask]:
    image = read_image(file)
    rows = (file.parents[1] / "labels" / f"{file.stem}.txt").read_text("utf-8").splitlines()
    polygons = [np.array(row.split()[1:], float).reshape(-1, 2) * image_size(image) for row in rows]
    return image, rasterise(polygons, image_size(image))


def build_library(roads: Path, walls: Path, library: Path, teacher: Teacher | None = None) -> None:
    """Write the training images with cleaned labels, or with the teacher's pseudo-labels."""

    def labelled_road(frame: Path) -> Array:
        image, dashes, lane, potholes = read_road(frame)
        if teacher:
            label = pseudo_label_road(teacher(image, True), dashes, lane=lane, potholes=potholes)
        else:
            label = clean_road_label(image, dashes, lane=lane, potholes=potholes)
        return np.dstack([image, label])[:ROAD_ROWS]

    def labelled_wall(file: Path) -> Array:
        image, polygons = read_wall(file)
        if teacher:
            return np.dstack([image, pseudo_label_wall(teacher(image, False), image, polygons)])
        return np.dstack([image, clean_wall_label(image, polygons)])

    library.mkdir(parents=True, exist_ok=True)
    _write_stack(library / "roads.npy", list_road_frames(roads, "train"), labelled_road)
    _write_stack(library / "walls.npy", list_wall_images(walls, "train"), labelled_wall)


def _write_stack(file: Path, sources: Sequence[Path], read: Callable[[Path], Array]) -> None:
    if file.exists():
        return
    unfinished, shape = file.with_suffix(".part"), (len(sources), *read(sources[0]).shape)
    stacked = np.lib.format.open_memmap(unfinished, "w+", np.uint8, shape)
    with ThreadPoolExecutor(cores()) as pool:
        each = pool.map(read, sources)
        for index in track(range(len(sources)), f"Labelling {file.stem}"):
            stacked[index] = next(each)
    stacked.flush()
    del stacked  # Windows cannot rename a file that is memory-mapped.
    unfinished.rename(file)
