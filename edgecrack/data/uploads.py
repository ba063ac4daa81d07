"""What Label Studio does to the name of an image, and how to find the image all the same."""

import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from edgecrack.data.crack_values import plain_name

_UPLOAD_HASH = re.compile(r"^[0-9a-f]{8}-")
_DOWNLOAD_HASH = re.compile(r"^[0-9a-f]{8}__")
_LETTERED_HASH = re.compile(r"(\d{8}__)?(?!\d{8})[0-9a-f]{8}(-|__)")
_BRUSH_PNG = re.compile(r"task-\d+-annotation-\d+-by-.*-\d+\.png")

NOTHING_DRAWN = (
    "these images count as free of cracks, but Label Studio exports a task that nobody has "
    "labelled in the same way; its JSON export tells them apart"
)


def path_in_address(address: str) -> str:
    """Without the host and the query, which may hold a password or a signature."""
    if served := re.search(r"[?&](?:d|filepath)=([^&]*)", address):
        return unquote(served[1])
    return unquote(re.sub(r"^\w+://[^/]*", "", address).partition("?")[0])


def as_uploaded(name: str) -> str:
    """An upload loses its spaces and punctuation, and an export may put `1a2b3c4d__` first."""
    name = _DOWNLOAD_HASH.sub("", plain_name(unquote(name)))
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def without_upload_hash(name: str) -> str:
    """`road 1.jpg` is stored as `1a2b3c4d-road_1.jpg`."""
    return _UPLOAD_HASH.sub("", as_uploaded(name))


def is_hashed(name: str) -> bool:
    return bool(_UPLOAD_HASH.match(name) or _DOWNLOAD_HASH.match(name))


def is_export(names: Sequence[str]) -> bool:
    """Most names have a hash. A date or a serial number looks like one, but never has a letter."""
    hashed = list(filter(is_hashed, names))
    return 2 * len(hashed) > len(names) and any(map(_LETTERED_HASH.match, hashed))


def is_brush_png(path: Path) -> bool:
    """The export "Brush labels to PNG" names its masks by task, and never by image."""
    return bool(_BRUSH_PNG.fullmatch(path.name))
