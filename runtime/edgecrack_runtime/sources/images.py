"""Still images as a source, and the image reader that the rest of the project uses."""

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

from edgecrack_runtime.arrays import RgbImage, check_pixels, pixel_limit_error
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import Frame, Source, bit_depth, hdr
from edgecrack_runtime.sources.addresses import redact_path
from edgecrack_runtime.sources.listing import (
    IMAGE_SUFFIXES,
    RAW_SUFFIXES,
    describe_skipped,
    list_images,
)

log = logging.getLogger(__name__)

IMAGE_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    struct.error,
    Image.DecompressionBombError,
)
"""The exceptions that Pillow and its plugins raise for a damaged file."""
_SERIES_SAMPLES = 8

# Pillow warns at a size that is below our own limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class ImageSource(Source):
    """One image file, or the images in a folder."""

    def __init__(self, path: Path, every: int = 1) -> None:
        self.label, self._every = str(path), every
        if not path.exists():
            raise EdgecrackError(f"{redact_path(path)} does not exist.")
        self.paths = list_images(path) if path.is_dir() else [path]
        skipped = describe_skipped(path) if path.is_dir() else []
        if not self.paths:
            suffixes = ", ".join(sorted(IMAGE_SUFFIXES))
            raise EdgecrackError("\n".join([f"{path} holds no images ({suffixes}).", *skipped]))
        self.expected_frames: int = len(self.paths[::every])
        self._series: dict[str, list[Path]] = defaultdict(list)
        for each in self.paths:
            self._series[_series_name(each)].append(each)
        self._sampled: dict[str, Counter[tuple[tuple[int, ...], int]]] = {}
        self._warned_of_pages: set[str] = set()
        next(iter(self))  # Fail now if no image can be read, before any earlier result is replaced.
        for warning in skipped:
            log.warning(warning)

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
        if decoded.has_more_pages and path.name not in self._warned_of_pages:
            self._warned_of_pages.add(path.name)
            log.warning(
                f"{path} holds several pictures, and only one is read. Save each as a file."
            )
        if decoded.bits in (8, 16):
            return decoded.as_rgb()
        return decoded.as_rgb(self._series_bits(path, decoded.pixels.shape))

    def _series_bits(self, path: Path, shape: tuple[int, ...]) -> int:
        """The highest depth that two images of the series share. A dark frame alone seems lower."""
        name = _series_name(path)
        if name not in self._sampled:
            series, self._sampled[name] = self._series[name], Counter()
            for other in series[:: -(-len(series) // _SERIES_SAMPLES)] if len(series) > 2 else ():
                with suppress(EdgecrackError):
                    decoded = _decode(other)
                    self._sampled[name][decoded.pixels.shape, decoded.bits] += 1
        counts = self._sampled[name].items()
        return max(
            (bits for (sampled_shape, bits), n in counts if sampled_shape == shape and n > 1),
            default=0,
        )

    def _stems(self) -> Iterator[str]:
        """Unique stems. `a.jpg` and `a.png` must not share a mask, even if names ignore case."""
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


def read_image(path: Path) -> RgbImage:
    """Read an image as a viewer shows it: upright, in 8-bit RGB."""
    return _decode(path).as_rgb()


def open_image(path: Path) -> Image.Image:
    """Read an image's header and check its size. May also raise any of `IMAGE_ERRORS`."""
    try:
        try:
            image = Image.open(path)
        except UnidentifiedImageError:
            _register_heif()
            image = Image.open(path)
    except Image.DecompressionBombError as error:
        raise pixel_limit_error(f"{path} has too many pixels") from error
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
    """Called only once Pillow has failed, as this plugin claims AVIF files it cannot decode."""
    import pi_heif  # type: ignore[import-untyped]

    pi_heif.register_heif_opener()


@dataclass(frozen=True)
class _Decoded:
    pixels: RgbImage | NDArray[np.uint16]
    """Upright. 8-bit pixels are RGB, and 16-bit ones are RGB or grey."""
    bits: int = 8
    """The number of bits that are in use."""
    has_more_pages: bool = False

    def as_rgb(self, bits: int = 0) -> RgbImage:
        if self.pixels.dtype == np.uint8:
            return np.asarray(self.pixels, np.uint8)
        return bit_depth.to_8_bit_rgb(np.asarray(self.pixels, np.uint16), max(bits, self.bits))


def _decode(path: Path) -> _Decoded:
    try:
        with open_image(path) as stored:
            # Pillow would open most RAW files as a TIFF, and return the thumbnail.
            if isinstance(path, Path) and path.suffix.lower() in RAW_SUFFIXES:
                raise ValueError("it is camera RAW. Export it as JPEG or TIFF.")
            has_more_pages, transfer = _has_more_pages(stored), _transfer_function(stored)
            if bit_depth.is_16_bit(stored):
                return _Decoded(*bit_depth.read_16_bit(stored), has_more_pages)
            if stored.mode in ("I", "F"):
                raise ValueError("its 32-bit values have no fixed range. Save it in 8 or 16 bits.")
            pixels = np.array(ImageOps.exif_transpose(stored).convert("RGB"))
            if transfer in (hdr.PQ, hdr.HLG):
                pixels = hdr.tone_map(pixels * np.uint16(257), transfer)
            return _Decoded(pixels, 8, has_more_pages)
    except IMAGE_ERRORS as error:
        raise EdgecrackError(f"{path} cannot be read as an image: {error}") from error


def _has_more_pages(stored: Image.Image) -> bool:
    """Previews and gain maps, in a JPEG or marked as such in a TIFF, do not count as pages."""
    if stored.format == "MPO" or not getattr(stored, "is_animated", False):
        return False
    if not isinstance(stored, TiffImagePlugin.TiffImageFile):
        return True
    try:
        for page in range(1, stored.n_frames):
            stored.seek(page)
            if not stored.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101:
                return True
    except (*IMAGE_ERRORS, TypeError):
        return True
    finally:
        stored.seek(0)
    return False


def _transfer_function(stored: Image.Image) -> int:
    """The code of a HEIF's or an AVIF's transfer function, or 0."""
    if stored.format == "AVIF":
        assert isinstance(stored, ImageFile.ImageFile) and stored.fp
        stored.fp.seek(0)
        header = stored.fp.read(1 << 16).partition(b"mdat")[0]
        # Pillow does not expose it. If there is a gain map, the base image is not HDR.
        found = b"tmap" not in header and re.search(rb"(?s)colrnclx..(..)", header)
        return int.from_bytes(found[1], "big") if found else 0
    return int(stored.info.get("nclx_profile", {}).get("transfer_characteristics", 0))


def _series_name(path: Path) -> str:
    """Images whose names differ only in their numbers form a series."""
    return re.sub(r"[0-9]+", "0", path.name)
