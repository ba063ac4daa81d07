"""CrackForest: `image/` beside `groundTruth/`, with a MATLAB file for each image.

The MATLAB reader is our own, because SciPy is not in the base install, and would unpack and
allocate whatever size a file claims.
"""

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.files.pairs import FilePair, FolderPair, pair_files
from edgecrack.data.files.paths import list_files, subfolders
from edgecrack.data.findings import Findings
from edgecrack.data.labels.context import AlignmentCheck, LabelContext, apply_orientation
from edgecrack.data.samples import Label, read_files
from edgecrack.io.text_files import SizeLimit, check_size
from edgecrack_runtime.arrays import Mask, Size, check_pixels
from edgecrack_runtime.errors import EdgecrackError

CRACK_VALUES = frozenset({2, 4})
"""1 is pavement, and 3 is pavement that cracks enclose."""
MATLAB_LIMIT = SizeLimit(1000, "a MATLAB file")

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


@dataclass(frozen=True)
class MatLabel:
    path: Path
    crack_values: frozenset[int]
    orientation: int
    has_cracks: bool

    def read(self, size: Size) -> Mask:
        mask = np.isin(_read_segmentation(self.path), list(self.crack_values))
        return apply_orientation(mask, self.orientation)


def find_pairs(root: Path, findings: Findings) -> list[FilePair]:
    present = subfolders(root)
    images, labels = present.get("image"), present.get("groundtruth")
    if not images or not labels or not _list_mat_files(labels):
        return []
    pairs = pair_files([FolderPair(None, images, labels)], _list_mat_files, findings)
    unlabelled = [pair.image for pair in pairs if not pair.labels]
    findings.warn_of(
        f"images without a .mat label are left out ({len(unlabelled)} of {len(pairs)})", unlabelled
    )
    return [pair for pair in pairs if pair.labels]


def read_labels(pairs: Sequence[FilePair], context: LabelContext) -> dict[Path, Label]:
    findings, given = context.findings, context.numeric_values()
    cracks = given or CRACK_VALUES

    def measure(path: Path) -> tuple[Size, set[int]]:
        regions = _read_segmentation(path)
        return Size(*regions.shape[::-1]), set(np.unique(regions).tolist())

    image_by_file = {pair.labels[0]: pair.image for pair in pairs}
    labels: dict[Path, Label] = {}
    present, alignment = set[int](), AlignmentCheck(context, "label")
    for path, (size, values) in read_files(list(image_by_file), measure, "labels", findings):
        if (image := image_by_file[path]) in context.images:
            orientation = alignment.orientation(image, label=findings.name(path), size=size)
            labels[image] = MatLabel(path, cracks, orientation, has_cracks=bool(values & cracks))
        present |= values
    alignment.warn()
    findings.warn_of_absent_values(given, present)
    return labels


def _list_mat_files(folder: Path) -> list[Path]:
    return list_files(folder, ".mat")


def _read_segmentation(path: Path) -> NDArray[np.generic]:
    return read_mat_field(path, "groundTruth", "Segmentation")


def read_mat_field(path: Path, variable: str, field: str) -> NDArray[np.generic]:
    """The two-dimensional matrix `variable.field` from a MATLAB file of version 5 to 7."""
    try:
        check_size(path, MATLAB_LIMIT)
        content = memoryview(path.read_bytes())
    except OSError as error:
        raise EdgecrackError(f"{path} cannot be read: {error.strerror}.") from error
    if content[_HEADER_BYTES - len(_VERSION_5) : _HEADER_BYTES] != _VERSION_5:
        raise EdgecrackError(f"{path} is not a MATLAB file of version 5 to 7. Save it with -v7.")
    try:
        for matrix in _variables(content[_HEADER_BYTES:], path):
            found = _struct_field(matrix, variable, field)
            if found and (values := _numeric_array(found, path)) is not None:
                return values
    except (struct.error, zlib.error, ValueError, LookupError, StopIteration) as error:
        raise EdgecrackError(f"{path} is a damaged MATLAB file.") from error
    raise EdgecrackError(f"{path} holds no matrix of numbers named {variable}.{field}.")


def _data_elements(content: memoryview) -> Iterator[tuple[int, memoryview]]:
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
    bytes_left = MATLAB_LIMIT.bytes
    for kind, payload in _data_elements(content):
        if kind == _COMPRESSED:
            _, length = struct.unpack("<II", zlib.decompressobj().decompress(payload, 8))
            if (bytes_left := bytes_left - length) < 0:
                megabytes = (MATLAB_LIMIT.bytes - bytes_left) / 10**6
                raise MATLAB_LIMIT.too_large_error(f"{path} unpacks to {megabytes:,.1f} MB")
            unpacked = zlib.decompressobj().decompress(payload, 8 + length)
            yield memoryview(unpacked)[8:]
        elif kind == _MATRIX:
            yield payload
        else:
            raise ValueError(kind)


def _struct_field(matrix: memoryview, variable: str, field: str) -> memoryview | None:
    parts = (payload for _, payload in _data_elements(matrix))
    flags, shape, name = next(parts), next(parts), next(parts)
    if flags[0] != _STRUCT_CLASS or name != variable.encode() or shape != struct.pack("<ii", 1, 1):
        return None
    (step,), names = struct.unpack("<I", next(parts)), next(parts)
    for start, value in zip(range(0, len(names), step), parts, strict=False):
        if bytes(names[start : start + step]).partition(b"\0")[0] == field.encode():
            return value
    return None


def _numeric_array(matrix: memoryview, path: Path) -> NDArray[np.generic] | None:
    parts = _data_elements(matrix)
    (_, flags), (_, shape), _ = next(parts), next(parts), next(parts)
    if flags[0] not in _NUMBER_CLASSES or len(shape) != 8:
        return None
    height, width = struct.unpack("<II", shape)
    check_pixels((width, height), path)
    kind, payload = next(parts)
    return np.frombuffer(payload, "<" + _DTYPES[kind]).reshape(width, height).T
