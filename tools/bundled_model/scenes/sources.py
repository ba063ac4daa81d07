"""From the two public sets as they are published to the library that scenes are made from."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from edgecrack.data.shapes import rasterise
from edgecrack_runtime.arrays import Mask, RgbImage, size_of
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.progress import track
from edgecrack_runtime.sources.images import read_image
from tools.bundled_model.scenes.chance import Array
from tools.bundled_model.scenes.compose import Library
from tools.bundled_model.scenes.labels import trusted_on_a_road, trusted_on_a_wall
from tools.bundled_model.scenes.photographs import Photographs
from tools.bundled_model.scenes.second_opinion import agreed_on_a_road, agreed_on_a_wall

TEST_SECTIONS = ("290RS294095", "020BDF0070")
VAL_SECTIONS = ("080BDF0090", "290RS150131")
ROAD_ROWS = 630
"""Most frames have ten more."""

Teacher = Callable[[RgbImage, bool], Array]
"""From a photograph, and whether it is of a road, to each pixel's probability of crack."""


def road_frames(roads: Path, part: str) -> list[Path]:
    def part_of(frame: Path) -> str:
        section = frame.name.split("_")[3]
        return "test" if section in TEST_SECTIONS else "val" if section in VAL_SECTIONS else "train"

    return [frame for frame in sorted(roads.iterdir()) if part_of(frame) == part]


def read_road(frame: Path) -> tuple[RgbImage, Mask, Mask, Mask]:
    """The photograph, and its cracks, lane and potholes."""
    cracks, lane, potholes = (
        read_image(frame / f"{frame.name}_{kind}.png")[..., 0] > 127
        for kind in ("CRACK", "LANE", "POTHOLE")
    )
    return read_image(frame / f"{frame.name}_RAW.jpg"), cracks, lane, potholes


def wall_photographs(walls: Path, part: str) -> list[Path]:
    """The set holds three turned copies of each."""
    files = sorted((walls / part / "images").iterdir())
    return list({file.name.split(".rf.")[0]: file for file in files}.values())


def read_wall(file: Path) -> tuple[RgbImage, Mask]:
    image = read_image(file)
    rows = (file.parents[1] / "labels" / f"{file.stem}.txt").read_text("utf-8").splitlines()
    polygons = [np.array(row.split()[1:], float).reshape(-1, 2) * size_of(image) for row in rows]
    return image, rasterise(polygons, size_of(image))


def gather(roads: Path, walls: Path, library: Path, teacher: Teacher | None = None) -> None:
    def of_road(frame: Path) -> Array:
        image, *masks = read_road(frame)
        if teacher:
            return np.dstack([image, agreed_on_a_road(teacher(image, True), *masks)])[:ROAD_ROWS]
        return np.dstack([image, trusted_on_a_road(image, *masks)])[:ROAD_ROWS]

    def of_wall(file: Path) -> Array:
        image, polygons = read_wall(file)
        if teacher:
            return np.dstack([image, agreed_on_a_wall(teacher(image, False), image, polygons)])
        return np.dstack([image, trusted_on_a_wall(image, polygons)])

    library.mkdir(parents=True, exist_ok=True)
    _stack(library / "roads.npy", road_frames(roads, "train"), of_road)
    _stack(library / "walls.npy", wall_photographs(walls, "train"), of_wall)


def open_library(folder: Path) -> Library:
    return Library(
        Photographs(folder / "roads.npy", True), Photographs(folder / "walls.npy", False)
    )


def _stack(file: Path, sources: Sequence[Path], read: Callable[[Path], Array]) -> None:
    if file.exists():
        return
    unfinished, shape = file.with_suffix(".part"), (len(sources), *read(sources[0]).shape)
    stacked = np.lib.format.open_memmap(unfinished, "w+", np.uint8, shape)
    with ThreadPoolExecutor(cores()) as pool:
        each = pool.map(read, sources)
        for index in track(range(len(sources)), f"Gathering {file.stem}"):
            stacked[index] = next(each)
    stacked.flush()
    del stacked  # Windows renames no file that is mapped.
    unfinished.rename(file)
