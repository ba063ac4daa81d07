"""The four public datasets whose licences allow shipping the weights, and their splits."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgecrack.data.shapes import rasterise
from edgecrack_runtime.arrays import Mask, RgbImage, image_size
from edgecrack_runtime.sources.images import read_image
from tools.bundled_model import labels
from tools.bundled_model.scenes.canvas import Array

SECTIONS = {"290RS294095": "test", "020BDF0070": "test", "080BDF0090": "val", "290RS150131": "val"}
"""The road dataset's sections that are held out."""


@dataclass(frozen=True)
class PublicDataset(ABC):
    folder: Path

    name = licence = credit = ""
    teacher_scales = (0.75, 1.25)

    @abstractmethod
    def files(self, split: str) -> list[Path]:
        """The photographs of `train`, `val` or `test`."""

    @abstractmethod
    def cracks(self, file: Path) -> Mask:
        """The public label of a photograph, as it is."""

    @abstractmethod
    def label(self, file: Path, probability: Array | None = None) -> Array:
        """Each pixel's `Label` for the teacher or, given its `probability`, for the student."""

    def image(self, file: Path) -> RgbImage:
        return read_image(file)


class Roads(PublicDataset):
    """Frames from a survey vehicle. They are split by road section."""

    name, licence = "CracksAndPotholes", "MIT"
    credit = "Passos, Cassaniga, Fernandes, Medeiros and Comunello (2020)"
    teacher_scales = (0.45, 0.7)
    ROWS = 630
    """Frames are cropped to this height. Most have ten rows more."""

    def files(self, split: str) -> list[Path]:
        frames = sorted(self.folder.glob("*/*_RAW.jpg"))
        return [file for file in frames if SECTIONS.get(file.name.split("_")[3], "train") == split]

    def image(self, file: Path) -> RgbImage:
        return read_image(file)[: self.ROWS]

    def mask(self, file: Path, kind: str) -> Mask:
        """`kind` is CRACK, LANE or POTHOLE."""
        return self.image(file.with_name(f"{file.parent.name}_{kind}.png"))[..., 0] > 127

    def cracks(self, file: Path) -> Mask:
        return self.mask(file, "CRACK")

    def label(self, file: Path, probability: Array | None = None) -> Array:
        masks = [self.mask(file, kind) for kind in ("CRACK", "LANE", "POTHOLE")]
        return labels.road_label(self.image(file), masks, probability)


class Walls(PublicDataset):
    """Close-ups of walls and concrete."""

    name, licence, credit = "crack-seg", "Public domain", 'Roboflow user "University" (2022)'
    teacher_scales = (0.4, 0.7)

    def files(self, split: str) -> list[Path]:
        """The dataset holds three rotated copies of each photograph, and one of them is used."""
        files = sorted((self.folder / split.replace("val", "valid") / "images").iterdir())
        return list({file.name.split(".rf.")[0]: file for file in files}.values())

    def cracks(self, file: Path) -> Mask:
        size = image_size(self.image(file))
        rows = (file.parents[1] / "labels" / f"{file.stem}.txt").read_text("utf-8").splitlines()
        polygons = [np.array(row.split()[1:], float).reshape(-1, 2) * size for row in rows]
        return rasterise(polygons, size)

    def label(self, file: Path, probability: Array | None = None) -> Array:
        return labels.wall_label(self.image(file), self.cracks(file), probability)


class _Asphalt(PublicDataset):
    """Numbered photographs of asphalt from above, whose masks follow the cracks closely.

    Neighbouring numbers can show one place. So whole runs of numbers are held out, and the
    photograph on each side of a test run is in no split.
    """

    HELD_OUT: tuple[tuple[str, int, int], ...] = ()
    """A split, and the first and last number of a run."""

    def files(self, split: str) -> list[Path]:
        files = sorted((self.folder / "images").iterdir(), key=lambda file: int(file.stem))
        return [file for file in files if self._split(int(file.stem)) == split]

    def cracks(self, file: Path) -> Mask:
        (mask,) = (self.folder / "masks").glob(f"{file.stem}.*")
        return read_image(mask)[..., 0] > 127

    def label(self, file: Path, probability: Array | None = None) -> Array:
        return labels.asphalt_label(self.cracks(file), probability)

    def _split(self, number: int) -> str | None:
        for split, first, last in self.HELD_OUT:
            if first <= number <= last:
                return split
            if split == "test" and number in (first - 1, last + 1):
                return None
        return "train"


class CrackSC(_Asphalt):
    """Photographs 227 to 245 are mostly copies of 130 to 146, so neither run is held out."""

    name, licence, credit = "CrackSC", "MIT", "Feng Guo (2022)"
    _TEST = (("test", 161, 172), ("test", 206, 218), ("test", 294, 307))
    HELD_OUT = (*_TEST, ("val", 188, 195), ("val", 255, 262))


class SutCrack(_Asphalt):
    name, licence, credit = "SUT-Crack", "CC BY 4.0", "Sabouri and Sepidbar (2023)"
    HELD_OUT = (("val", 116, 130),)


class Datasets(NamedTuple):
    roads: Roads
    walls: Walls
    crack_sc: CrackSC
    sut: SutCrack
