"""`image/` beside `groundTruth/`, whose labels are MATLAB files, as CrackForest has them."""

import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.crack_values import CrackValues, numbers_in
from edgecrack.data.files.description import Description
from edgecrack.data.files.pairs import FilePair, FolderPair, list_files, pair_files, subfolders
from edgecrack.data.findings import Findings
from edgecrack.data.labels.alignment import Alignment, turn_upright
from edgecrack.data.samples import Labelled, Photo, read_each
from edgecrack.io.text_files import MATLAB, check_size
from edgecrack_runtime.arrays import Mask, Size, check_pixels
from edgecrack_runtime.errors import EdgecrackError

# One matrix from a MATLAB file of version 5 to 7. SciPy is not in the base install, and would
# unpack and allocate whatever a file claims.

_HEADER_BYTES = 128
_VERSION_5 = b"\x00\x01IM"
_MATRIX, _COMPRESSED = 14, 15
_STRUCT_CLASS, _NUMBER_CLASSES = 2, range(6, 16)
_DTYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}


def read_field(path: Path, variable: str, field: str) -> NDArray[np.generic]:
    """The two-dimensional matrix `variable.field`."""
    try:
        check_size(path, MATLAB)
        content = memoryview(path.read_bytes())
    except OSError as error:
        raise EdgecrackError(f"{path} cannot be read: {error.strerror}.") from error
    if content[_HEADER_BYTES - len(_VERSION_5) : _HEADER_BYTES] != _VERSION_5:
        raise EdgecrackError(f"{path} is not a MATLAB file of version 5 to 7. Save it with -v7.")
    try:
        for matrix in _variables(content[_HEADER_BYTES:], path):
            if (found := _field(matrix, variable, field)) and (
                values := _numbers(found, path)
            ) is not None:
                return values
    except (struct.error, zlib.error, ValueError, LookupError, StopIteration) as error:
        raise EdgecrackError(f"{path} is a damaged MATLAB file.") from error
    raise EdgecrackError(f"{path} holds no matrix of numbers named {variable}.{field}.")


def _elements(content: memoryview) -> Iterator[tuple[int, memoryview]]:
    at = 0
    while at < len(content):
        kind, length = struct.unpack_from("<II", content, at)
        if kind >> 16:  # Up to four bytes are stored inside the tag.
            yield kind & 0xFFFF, content[at + 4 : at + 4 + (kind >> 16)]
            at += 8
        else:
            yield kind, content[at + 8 : at + 8 + length]
            at += 8 + length + (0 if kind == _COMPRESSED else -length % 8)


def _variables(content: memoryview, path: Path) -> Iterator[memoryview]:
    room = MATLAB.bytes
    for kind, payload in _elements(content):
        if kind == _COMPRESSED:
            _, length = struct.unpack("<II", zlib.decompressobj().decompress(payload, 8))
            if (room := room - length) < 0:
                raise MATLAB.refusal(f"{path} unpacks to {(MATLAB.bytes - room) / 10**6:,.1f} MB")
            unpacked = zlib.decompressobj().decompress(payload, 8 + length)
            yield memoryview(unpacked)[8:]
        elif kind == _MATRIX:
            yield payload
        else:
            raise ValueError(kind)


def _field(matrix: memoryview, variable: str, field: str) -> memoryview | None:
    parts = (payload for _, payload in _elements(matrix))
    flags, shape, name = next(parts), next(parts), next(parts)
    if flags[0] != _STRUCT_CLASS or name != variable.encode() or shape != struct.pack("<ii", 1, 1):
        return None
    (step,), names = struct.unpack("<I", next(parts)), next(parts)
    for start, value in zip(range(0, len(names), step), parts, strict=False):
        if bytes(names[start : start + step]).partition(b"\0")[0] == field.encode():
            return value
    return None


def _numbers(matrix: memoryview, path: Path) -> NDArray[np.generic] | None:
    parts = _elements(matrix)
    (_, flags), (_, shape), _ = next(parts), next(parts), next(parts)
    if flags[0] not in _NUMBER_CLASSES or len(shape) != 8:
        return None
    height, width = struct.unpack("<II", shape)
    check_pixels((width, height), path)
    kind, payload = next(parts)
    return np.frombuffer(payload, "<" + _DTYPES[kind]).reshape(width, height).T


LOOKS_FOR = "image/ and groundTruth/ with .mat files"

CRACK_VALUES = frozenset({2, 4})
"""1 is pavement, and 3 is pavement that cracks enclose."""


@dataclass(frozen=True)
class MatFile:
    path: Path
    crack_values: frozenset[int]
    orientation: int

    def read(self, size: Size) -> Mask:
        mask = np.isin(_segmentation(self.path), list(self.crack_values))
        return turn_upright(mask, self.orientation)


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    present = subfolders(root)
    images, labels = present.get("image"), present.get("groundtruth")
    if not images or not labels or not _list_mats(labels):
        return []
    pairs = pair_files([FolderPair(None, images, labels)], _list_mats, findings)
    unlabelled = [findings.name(pair.image) for pair in pairs if not pair.labels]
    findings.warn(
        f"images without a .mat label are left out ({len(unlabelled)} of {len(pairs)})", unlabelled
    )
    return [pair for pair in pairs if pair.labels]


def read_labels(
    pairs: Sequence[FilePair],
    photos: Mapping[Path, Photo],
    description: Description,
    crack_values: CrackValues | None,
    findings: Findings,
) -> dict[Path, Labelled]:
    given = numbers_in(crack_values, findings)
    values = given or CRACK_VALUES

    def survey(path: Path) -> tuple[Size, set[int]]:
        regions = _segmentation(path)
        return Size(*regions.shape[::-1]), set(np.unique(regions).tolist())

    image_of = {pair.labels[0]: pair.image for pair in pairs}
    labelled, present, alignment = {}, set[int](), Alignment(findings, "label")
    for path, (size, held) in read_each(list(image_of), survey, "labels", findings):
        if photo := photos.get(image := image_of[path]):
            orientation = alignment.orientation(findings.name(path), size, image, photo)
            labelled[image] = Labelled(MatFile(path, values, orientation), bool(held & values))
        present |= held
    alignment.warn()
    findings.warn_of_absent(given or frozenset(), present)
    return labelled


def _list_mats(folder: Path) -> list[Path]:
    return list_files(folder, ".mat")


def _segmentation(path: Path) -> NDArray[np.generic]:
    return read_field(path, "groundTruth", "Segmentation")
