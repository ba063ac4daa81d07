"""A photograph on disk with its label."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import cv2
import numpy as np
from PIL import ExifTags, Image

from edgecrack.data.files.pairs import FilePair
from edgecrack.data.findings import Findings
from edgecrack.data.splits.near_duplicates import fingerprint
from edgecrack.io.text_files import LABELME, read_json
from edgecrack_runtime.arrays import Mask, RgbImage, Size, size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import SQUARE_CUBIC, Preprocessing, box_factor
from edgecrack_runtime.progress import track
from edgecrack_runtime.sources.images import open_image, read_image

# Pictures that LabelMe stores inside its JSON files.


class _NamedStream(BytesIO):
    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self._name = name

    def __repr__(self) -> str:
        return self._name


def embedded_picture(encoded: Any, name: str) -> Path:
    """For `open_image`: Pillow opens a stream as it does a path. Messages call it `name`."""
    return cast(Path, _NamedStream(base64.b64decode(encoded), name))


def embedded_photograph(label_file: Path) -> Path:
    name = f"The imageData in {label_file}"
    try:
        return embedded_picture(read_json(label_file, LABELME)["imageData"], name)
    except (ValueError, TypeError, KeyError) as error:
        raise EdgecrackError(f"{name} is damaged.") from error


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


# A label at the network's input size.


def label_for(label: Mask, preprocessing: Preprocessing) -> Mask:
    """The label of the image that `preprocessing` gives the network."""
    size = preprocessing.input_size(size_of(label))
    if preprocessing.resize == SQUARE_CUBIC:
        grey = np.where(label, np.uint8(255), np.uint8(0))
        return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_CUBIC) > 127)
    return label_at_size(label, size)


def label_at_size(label: Mask, size: Size) -> Mask:
    """Shrunk by area, over the pixels that its image's shrinking reads, and cut for a hairline.

    A line one pixel wide covers `scale` of a shrunk pixel, or half that in each of two.
    """
    height, width = label.shape
    factor = box_factor(Size(width, height), size)
    boxes = label[: height - height % factor, : width - width % factor].astype(np.float32)
    scale = min(1.0, size.width / width, size.height / height)
    # One side at a time: OpenCV averages areas only if neither side grows.
    for step in (Size(size.width, len(boxes)), size):
        boxes = np.asarray(cv2.resize(boxes, step, interpolation=cv2.INTER_AREA), np.float32)
    return boxes >= 0.499 * scale
