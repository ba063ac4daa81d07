"""File suffixes, and the images in a folder: which are read, in what order, and which are not."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from PIL import Image


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


IMAGE_SUFFIXES = _suffixes(
    "avif bmp gif heic heif hif jfif jp2 jpe jpeg jpg pgm png pnm ppm tif tiff webp"
)
VIDEO_SUFFIXES = _suffixes(
    "3gp asf avi flv h264 h265 hevc m2ts m4v mjpeg mkv mov mp4 mpeg mpg mts mxf ts webm wmv"
)
RAW_SUFFIXES = _suffixes(
    "3fr arw cr2 cr3 crw dng erf fff gpr iiq kdc mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf "
    "srw x3f"
)
_UNSUPPORTED_SUFFIXES = _suffixes(
    "apng avifs dcm dds eps exr fit fits hdr heics ico insp j2k jpf jpx jxl jxr mpo pbm pcx pdf "
    "pfm psb psd qoi svg tga wdp xcf"
)
_MAX_NAMED = 20


def list_images(folder: Path) -> list[Path]:
    """The images directly in a folder, in natural order. Hidden files are left out."""
    return sorted(
        (
            path
            for path in folder.iterdir()
            if path.suffix.lower() in IMAGE_SUFFIXES
            and not path.name.startswith(".")
            and not path.is_dir()
        ),
        key=_natural_key,
    )


def list_unsupported_images(folder: Path) -> list[Path]:
    """The images directly in a folder whose format is not supported."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in RAW_SUFFIXES | _UNSUPPORTED_SUFFIXES
        and not path.name.startswith(".")
    )


def describe_skipped(folder: Path) -> list[str]:
    """A warning for each reason why `list_images` leaves out images in this folder."""
    names = defaultdict(list)
    for path in sorted(folder.iterdir(), key=_natural_key):
        if reason := _skip_reason(path):
            names[reason].append(path.name)
    return [
        f"Passed over in {folder}: {_join_names(some)}. {reason}" for reason, some in names.items()
    ]


def _natural_key(path: Path) -> tuple[list[str | tuple[int, str]], str]:
    """`frame2` sorts before `frame10`. The digits after the point in a Unix time are a fraction."""
    parts = re.split(r"([0-9]{9,}\.[0-9]+|[0-9]+)", path.stem.casefold())
    key: list[str | tuple[int, str]] = list(parts)
    for at in range(1, len(parts), 2):
        whole, _, fraction = parts[at].partition(".")
        key[at] = int(whole), fraction
    return key, path.name


def _skip_reason(path: Path) -> str | None:
    suffix, is_hidden = path.suffix.lower(), path.name.startswith(".")
    if os.path.isdir(path):  # noqa: PTH112 (Path's own raises where a link leads to a closed folder)
        has_images = not is_hidden and _contains_images(path)
        return "Subfolders are not searched: name each by itself." if has_images else None
    if path.name.startswith("._") or (suffix in IMAGE_SUFFIXES and not is_hidden):
        return None
    if suffix in IMAGE_SUFFIXES:
        return "Hidden files are not read."
    if suffix in RAW_SUFFIXES:
        return "Camera RAW is not read: export it as JPEG or TIFF."
    if suffix in _UNSUPPORTED_SUFFIXES:
        return "That format is not read: convert it to PNG or JPEG."
    if suffix in VIDEO_SUFFIXES:
        return "A video is read with --video."
    with suppress(OSError, ValueError, Image.DecompressionBombError):
        if path.is_file():
            Image.open(path, formats=("JPEG", "PNG", "TIFF", "WEBP")).close()
            return "A picture needs its format's suffix, such as .jpg."
    return None


def _contains_images(folder: Path) -> bool:
    suffixes = IMAGE_SUFFIXES | RAW_SUFFIXES | _UNSUPPORTED_SUFFIXES
    for _, folders, files in os.walk(folder):
        is_results = "frames.csv" in files
        folders[:] = [name for name in folders if not (is_results or name.startswith("."))]
        if any(Path(name).suffix.lower() in suffixes for name in files if name[0] != "."):
            return True
    return False


def _join_names(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (f" and {more} more" if more > 0 else "")
