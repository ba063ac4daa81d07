"""A sample is an image with its label. This reads samples from disk, and resizes their labels."""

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

from edgecrack.data.findings import Findings
from edgecrack.data.splits.near_duplicates import fingerprint
from edgecrack.io.text_files import SizeLimit, read_json
from edgecrack_runtime.arrays import Mask, RgbImage, Size, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import SQUARE_CUBIC, Preprocessing, box_factor
from edgecrack_runtime.progress import track
from edgecrack_runtime.sources.images import open_image, read_image

T = TypeVar("T")

LABELME_LIMIT = SizeLimit(500, "a LabelMe file")


class Label(Protocol):
    """It must be picklable, and small: the mask is decoded each time that it is needed."""

    @property
    def has_cracks(self) -> bool: ...

    def read(self, size: Size) -> Mask:
        """The crack mask of the upright image, which has this size."""


@dataclass(frozen=True)
class FileSample:
    name: str
    image: Path
    """An image file, or a LabelMe file with an embedded image."""
    label: Label

    def read(self) -> tuple[RgbImage, Mask]:
        image = read_image(image_source(self.image))
        return image, self.label.read(image_size(image))


@dataclass(frozen=True)
class ImageInfo:
    size: Size
    """After the EXIF orientation is applied."""
    orientation: int
    """The EXIF tag: 1 is upright as stored, and 5 to 8 swap width and height."""
    digest: str
    """A hash of the pixels, for finding exact duplicates."""
    fingerprint: bytes
    """For finding near duplicates."""


def read_image_info(path: Path) -> ImageInfo:
    pixels = read_image(source := image_source(path))
    with open_image(source) as stored:
        orientation = exif_orientation(stored)
    digest = hashlib.sha256(pixels.data).hexdigest()
    return ImageInfo(
        image_size(pixels), orientation, digest=digest, fingerprint=fingerprint(pixels)
    )


def read_files(
    paths: Sequence[Path], read: Callable[[Path], T], what: str, findings: Findings
) -> Iterator[tuple[Path, T]]:
    """Reads files in threads, with a progress bar. A file that cannot be read becomes a problem."""
    pool = ThreadPoolExecutor(max_workers=4)
    try:
        jobs = [(path, pool.submit(read, path)) for path in paths]
        for path, job in track(jobs, f"Checking {what}"):
            with findings.catch():
                yield path, job.result()
    finally:
        pool.shutdown(cancel_futures=True)


def preprocess_label(label: Mask, preprocessing: Preprocessing) -> Mask:
    """Resizes a label to match the image that `preprocessing` gives the network."""
    size = preprocessing.input_size(image_size(label))
    if preprocessing.resize == SQUARE_CUBIC:
        grey = np.where(label, np.uint8(255), np.uint8(0))
        return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_CUBIC) > 127)
    return resize_label(label, size)


def resize_label(label: Mask, size: Size) -> Mask:
    """Resizes a label by area, over the same pixels as its image, and keeps hairline cracks.

    A line one pixel wide covers `scale` of a resized pixel, or half that in each of two, so the
    threshold lies just below half of `scale`.
    """
    height, width = label.shape
    factor = box_factor(Size(width, height), size)
    boxes = label[: height - height % factor, : width - width % factor].astype(np.float32)
    scale = min(1.0, size.width / width, size.height / height)
    # One side at a time: OpenCV averages areas only if neither side grows.
    for step in (Size(size.width, len(boxes)), size):
        boxes = np.asarray(cv2.resize(boxes, step, interpolation=cv2.INTER_AREA), np.float32)
    return boxes >= 0.499 * scale


def exif_orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(orientation) if orientation in range(2, 9) else 1


def base64_image(encoded: Any, name: str) -> Path:
    """A stream that `open_image` accepts in place of a path. Error messages call it `name`."""
    return cast(Path, _NamedStream(base64.b64decode(encoded), name))


class _NamedStream(BytesIO):
    def __init__(self, content: bytes, name: str) -> None:
        super().__init__(content)
        self._name = name

    def __repr__(self) -> str:
        return self._name


def image_source(path: Path) -> Path:
    """What `open_image` takes: the path itself, or the image inside a LabelMe file."""
    if path.suffix.lower() != ".json":
        return path
    name = f"The imageData in {path}"
    try:
        return base64_image(read_json(path, LABELME_LIMIT)["imageData"], name)
    except (ValueError, TypeError, KeyError) as error:
        raise EdgecrackError(f"{name} is damaged.") from error
