"""A photograph on disk with its label."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from PIL import ExifTags, Image

from edgecrack.data.embedded import embedded_photograph
from edgecrack.data.findings import Findings
from edgecrack.data.folders import FilePair
from edgecrack.data.lookalikes import fingerprint
from edgecrack_runtime.arrays import Mask, RgbImage, Size, size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.progress import track
from edgecrack_runtime.sources.images import open_image, read_image

T = TypeVar("T")

UNREADABLE = "Replace or remove the files that cannot be read."


class Label(Protocol):
    def read(self, size: Size) -> Mask:
        """The cracks of the upright photograph, which has this size."""


@dataclass(frozen=True)
class FileSample:
    name: str
    image: Path
    """Or the LabelMe file that holds it."""
    label: Label

    def read(self) -> tuple[RgbImage, Mask]:
        image = read_image(_picture(self.image))
        return image, self.label.read(size_of(image))


@dataclass(frozen=True)
class Photo:
    size: Size
    """Upright."""
    orientation: int
    """The EXIF tag: 1 is upright as stored, and 5 to 8 swap width and height."""
    digest: str
    """Of the pixels."""
    fingerprint: bytes


@dataclass(frozen=True)
class Labelled:
    label: Label
    has_cracks: bool


def exif_orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(2, 9) else 1


def read_photos(pairs: Sequence[FilePair], findings: Findings) -> dict[Path, Photo]:
    return dict(read_each([pair.image for pair in pairs], _read_photo, "images", findings))


def _picture(path: Path) -> Path:
    return embedded_photograph(path) if path.suffix.lower() == ".json" else path


def _read_photo(path: Path) -> Photo:
    pixels = read_image(picture := _picture(path))
    with open_image(picture) as stored:
        orientation = exif_orientation(stored)
    digest = hashlib.sha256(pixels.data).hexdigest()
    return Photo(size_of(pixels), orientation, digest, fingerprint(pixels))


def read_each(
    paths: Sequence[Path], read: Callable[[Path], T], what: str, findings: Findings
) -> Iterator[tuple[Path, T]]:
    """Reads several files at a time. One that cannot be read becomes a problem."""
    pool = ThreadPoolExecutor(max_workers=4)
    try:
        jobs = [(path, pool.submit(read, path)) for path in paths]
        for path, job in track(jobs, f"Checking {what}"):
            try:
                yield path, job.result()
            except EdgecrackError as error:
                findings.problem(str(error), UNREADABLE)
    finally:
        pool.shutdown(cancel_futures=True)
