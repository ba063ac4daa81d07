"""Still images: one file, or a folder of them."""

import logging
import re
import struct
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin, UnidentifiedImageError

from edgecrack_runtime.arrays import RgbImage, check_pixels, too_many_pixels
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import Frame, bit_depth, hdr
from edgecrack_runtime.sources.addresses import redact_path
from edgecrack_runtime.sources.listing import IMAGE_SUFFIXES, RAW_SUFFIXES, list_images, passed_over

__all__ = [
    "IMAGE_SUFFIXES",
    "UNREADABLE_IMAGE",
    "ImageSource",
    "list_images",
    "open_image",
    "read_image",
]

log = logging.getLogger(__name__)


UNREADABLE_IMAGE = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    struct.error,
    Image.DecompressionBombError,
)
"""What Pillow and its plugins raise for a damaged file."""
_SERIES_SAMPLES = 8

# It warns below our own limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def open_image(path: Path) -> Image.Image:
    """Only the header is read, and held against the limit. Raises UNREADABLE_IMAGE too."""
    try:
        try:
            image = Image.open(path)
        except UnidentifiedImageError:
            _register_heif()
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


@cache
def _register_heif() -> None:
    """After all of Pillow's own formats, since it also claims some AVIF that it cannot decode."""
    import pi_heif  # type: ignore[import-untyped]

    pi_heif.register_heif_opener()


@dataclass(frozen=True)
class _Decoded:
    pixels: RgbImage | NDArray[np.uint16]
    """Upright. If they are 16-bit, they may be grey."""
    bits: int = 8
    """How many of them are in use."""
    has_more_pages: bool = False

    def as_rgb(self, bits: int = 0) -> RgbImage:
        if self.pixels.dtype == np.uint8:
            return np.asarray(self.pixels, np.uint8)
        return bit_depth.to_8_bit_rgb(np.asarray(self.pixels, np.uint16), max(bits, self.bits))


def read_image(path: Path) -> RgbImage:
    """The picture as a viewer shows it: upright, in 8-bit RGB."""
    return _decode(path).as_rgb()


def _decode(path: Path) -> _Decoded:
    try:
        with open_image(path) as stored:
            # Pillow would take most of them for a TIFF, and give the thumbnail.
            if isinstance(path, Path) and path.suffix.lower() in RAW_SUFFIXES:
                raise ValueError("it is camera RAW. Export it as JPEG or TIFF.")
            has_more_pages, transfer = _has_more_pages(stored), _transfer(stored)
            if bit_depth.is_deep(stored):
                return _Decoded(*bit_depth.read_deep(stored), has_more_pages)
            if stored.mode in ("I", "F"):
                raise ValueError("its 32-bit values have no fixed range. Save it in 8 or 16 bits.")
            pixels = np.array(ImageOps.exif_transpose(stored).convert("RGB"))
            if transfer in (hdr.PQ, hdr.HLG):
                pixels = hdr.tone_map(pixels * np.uint16(257), transfer)
            return _Decoded(pixels, 8, has_more_pages)
    except UNREADABLE_IMAGE as error:
        raise EdgecrackError(f"{path} cannot be read as an image: {error}") from error


def _has_more_pages(stored: Image.Image) -> bool:
    """A JPEG's further pictures are previews and gain maps, as a TIFF's marked ones are."""
    if stored.format == "MPO" or not getattr(stored, "is_animated", False):
        return False
    if not isinstance(stored, TiffImagePlugin.TiffImageFile):
        return True
    try:
        for page in range(1, stored.n_frames):
            stored.seek(page)
            if not stored.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101:
                return True
    except (*UNREADABLE_IMAGE, TypeError):
        return True
    finally:
        stored.seek(0)
    return False


def _transfer(stored: Image.Image) -> int:
    """The number of the transfer curve of a HEIF or an AVIF, or 0."""
    if stored.format == "AVIF":
        assert isinstance(stored, ImageFile.ImageFile) and stored.fp
        stored.fp.seek(0)
        header = stored.fp.read(1 << 16).partition(b"mdat")[0]
        # Pillow does not pass it on. With a gain map, the picture itself is not HDR.
        found = b"tmap" not in header and re.search(rb"(?s)colrnclx..(..)", header)
        return int.from_bytes(found[1], "big") if found else 0
    return int(stored.info.get("nclx_profile", {}).get("transfer_characteristics", 0))


class ImageSource:
    frame_size = None
    rate = None
    dropped_frames = 0
    gaps = ()

    def __init__(self, path: Path, every: int = 1) -> None:
        self.label, self._every = str(path), every
        if not path.exists():
            raise EdgecrackError(f"{redact_path(path)} does not exist.")
        self.paths = list_images(path) if path.is_dir() else [path]
        remarks = passed_over(path) if path.is_dir() else []
        if not self.paths:
            suffixes = ", ".join(sorted(IMAGE_SUFFIXES))
            raise EdgecrackError("\n".join([f"{path} holds no images ({suffixes}).", *remarks]))
        self.expected_frames = len(self.paths[::every])
        self._series: dict[str, list[Path]] = defaultdict(list)
        for each in self.paths:
            self._series[_without_numbers(each)].append(each)
        self._sampled: dict[str, Counter[tuple[tuple[int, ...], int]]] = {}
        self._paged: set[str] = set()
        next(iter(self))  # If none can be read, that is known before any result is replaced.
        for remark in remarks:
            log.warning(remark)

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
                yield Frame(index, path.name, stem, None, self._read(path))
            except EdgecrackError as error:
                problems.append(str(error))
        if problems:
            raise EdgecrackError("\n".join(problems))

    def _read(self, path: Path) -> RgbImage:
        decoded = _decode(path)
        if decoded.has_more_pages and path.name not in self._paged:
            self._paged.add(path.name)
            log.warning(
                f"{path} holds several pictures, and only one is read. Save each as a file."
            )
        if decoded.bits in (8, 16):
            return decoded.as_rgb()
        return decoded.as_rgb(self._bits_of_series(path, decoded.pixels.shape))

    def _bits_of_series(self, path: Path, shape: tuple[int, ...]) -> int:
        """The most that two of its kind use: a camera's dark frame is as deep as its others."""
        name = _without_numbers(path)
        if name not in self._sampled:
            series, self._sampled[name] = self._series[name], Counter()
            for other in series[:: -(-len(series) // _SERIES_SAMPLES)] if len(series) > 2 else ():
                with suppress(EdgecrackError):
                    decoded = _decode(other)
                    self._sampled[name][decoded.pixels.shape, decoded.bits] += 1
        counts = self._sampled[name].items()
        return max((bits for (its, bits), n in counts if its == shape and n > 1), default=0)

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


def _without_numbers(path: Path) -> str:
    return re.sub(r"[0-9]+", "0", path.name)
