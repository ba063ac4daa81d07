"""Still images: one file, or a folder of them."""

import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.limits import check_pixels, too_many_pixels
from edgecrack_runtime.sources import Frame

IMAGE_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
UNREADABLE_IMAGE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
"""What Pillow raises for a damaged file."""

# It warns below our own limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def list_images(folder: Path) -> list[Path]:
    """The images directly in a folder, by name, without hidden litter such as `._photo.jpg`."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and not path.is_dir()
    )


def open_image(path: Path) -> Image.Image:
    """Only the header is read, and held against the limit. Raises UNREADABLE_IMAGE too."""
    try:
        image = Image.open(path)
    except Image.DecompressionBombError as error:
        raise too_many_pixels(f"{path} has too many pixels") from error
    try:
        if image.format == "EPS":
            raise ValueError("it is PostScript, a program that would have to be run.")
        check_pixels(image.size, path)
    except (EdgecrackError, ValueError):
        image.close()
        raise
    return image


def read_image(path: Path) -> RgbImage:
    """The picture as a viewer shows it: upright, in 8-bit RGB."""
    try:
        with open_image(path) as stored:
            image = ImageOps.exif_transpose(stored)
            # Older Pillows give 16-bit PNG the mode of 32-bit integers.
            if image.mode in ("I", "F") and stored.format != "PNG":
                raise ValueError("its 32-bit values have no fixed range. Save it in 8 or 16 bits.")
            if image.mode.startswith("I"):
                # Pillow's own conversion clips 16-bit grey at 255, which turns it white.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return np.array(image.convert("RGB"))
    except UNREADABLE_IMAGE as error:
        raise EdgecrackError(f"{path} cannot be read as an image: {error}") from error


class ImageSource:
    frame_size = None
    rate = None
    dropped_frames = 0
    gaps = ()

    def __init__(self, path: Path, every: int = 1) -> None:
        self.label, self._every = str(path), every
        if not path.exists():
            raise EdgecrackError(f"{path} does not exist.")
        self.paths = list_images(path) if path.is_dir() else [path]
        if not self.paths:
            raise EdgecrackError(
                f"{path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))}). "
                "Name the folder that they lie in: subfolders are not searched."
            )
        self.expected_frames = len(self.paths[::every])
        next(iter(self))  # If none can be read, that is known before any result is replaced.

    def __enter__(self) -> "ImageSource":
        return self

    def __exit__(self, *exception: object) -> None:
        """No file stays open between frames."""

    def stop(self) -> None:
        """A file keeps nobody waiting."""

    def __iter__(self) -> Iterator[Frame]:
        problems = []
        numbered = enumerate(zip(self.paths, self._stems(), strict=True))
        for index, (path, stem) in islice(numbered, 0, None, self._every):
            try:
                yield Frame(index, path.name, stem, None, read_image(path))
            except EdgecrackError as error:
                problems.append(str(error))
        if problems:
            raise EdgecrackError("\n".join(problems))

    def _stems(self) -> Iterator[str]:
        """`a.jpg` beside `a.png` must not share a mask, also where file names ignore case."""
        counts = Counter(path.stem.casefold() for path in self.paths)
        taken = {stem for stem, count in counts.items() if count == 1}
        for path in self.paths:
            stem = path.stem
            if counts[stem.casefold()] > 1:
                stem = path.name
                while stem.casefold() in taken:
                    stem += "_"
                taken.add(stem.casefold())
            yield stem
