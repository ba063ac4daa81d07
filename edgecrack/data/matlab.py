"""One matrix from a MATLAB file of version 5 to 7.

SciPy is not in the base install, and would unpack and allocate whatever a file claims.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.limits import MATLAB, check_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.limits import check_pixels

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
