"""Decoding run-length encoded (RLE) masks, whose runs alternate between background and crack.

COCO's runs go down each column. Those of CVAT and Label Studio go along each row.
"""

from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.shapes import MaskPatch, ShapeError, parse_size
from edgecrack_runtime.arrays import Mask, Size

_MORE, _SIGN, _BITS = 0b100000, 0b10000, 5
_MAX_CHARACTERS = 7


@dataclass(frozen=True, slots=True)
class ColumnRle:
    size: Size
    counts: bytes

    def fit_error(self, size: Size) -> str | None:
        if size == self.size:
            return None
        return f"is a mask of {self.size.width}×{self.size.height}, not {size.width}×{size.height}"

    def draw(self, mask: Mask) -> None:
        mask |= _expand(self.counts).reshape(self.size).T


class RowRle(MaskPatch):
    def decode(self) -> Mask:
        return _expand(self.packed)

    def fit_error(self, size: Size) -> str | None:
        if self.size.width > size.width or self.size.height > size.height:
            return f"is a mask of {self.size.width}×{self.size.height}, larger than its image"
        return super().fit_error(size)


def parse_coco_rle(encoded: dict[str, Any]) -> tuple[ColumnRle, ...]:
    """Accepts both plain and compressed counts. A blank mask gives no region."""
    match encoded:
        case {"size": [height, width], "counts": str() | list() as written} if size := parse_size(
            width, height, "has a mask that"
        ):
            counts = (
                _decode_string(written) if isinstance(written, str) else _whole_numbers(written)
            )
        case _:
            raise ShapeError("has a mask without `size` or `counts`")
    return (ColumnRle(size, packed),) if (packed := _pack(counts, size)) else ()


def parse_cvat_rle(text: str, *, left: int, top: int, size: Size) -> tuple[RowRle, ...]:
    """Comma-separated run lengths, which fill the mask's bounding box."""
    try:
        counts = _whole_numbers([float(word) for word in text.split(",")])
    except ValueError:
        raise ShapeError("has run lengths that are not numbers") from None
    return (RowRle(left, top, size, packed),) if (packed := _pack(counts, size)) else ()


def parse_brush_rle(encoded: bytes, size: Size) -> tuple[RowRle, ...]:
    """An RGBA image whose alpha is the brush stroke, thresholded at half its highest value."""
    ends, values = _decode_bits(encoded, 4 * size.width * size.height)
    lengths = np.diff(ends // 4, prepend=0)
    alpha, lengths = values[lengths > 0], lengths[lengths > 0]
    painted = 2 * alpha > alpha.max()
    changes = (lengths.cumsum() - lengths)[np.diff(painted, prepend=False)]
    counts = np.diff(changes, prepend=0, append=lengths.sum())
    return (RowRle(0, 0, size, packed),) if (packed := _pack(counts, size)) else ()


def _decode_bits(encoded: bytes, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Decodes Label Studio's bit stream into the end of each run, and its value.

    The header gives the number of values, the bits of a value, and four widths for a length. A run
    is a bit for "all alike", the choice of width, the length, and then one value or all of them.
    """
    bits, at = f"{int.from_bytes(encoded, 'big'):0{8 * len(encoded)}b}", 0

    def take(width: int) -> int:
        nonlocal at
        if (at := at + width) > len(bits):
            raise ShapeError("has a brush mask that is cut off")
        return int(bits[at - width : at], 2)

    if take(32) != count:
        raise ShapeError("has a brush mask that does not fit its `original_width` and height")
    value_bits, length_bits = take(5) + 1, [take(4) + 1 for _ in range(4)]
    ends, values = array("q", [0]), array("q", [0])
    while ends[-1] < count:
        alike, length = take(1), take(length_bits[take(2)]) + 1
        for _ in range(1 if alike else length):
            ends.append(ends[-1] + (length if alike else 1))
            values.append(take(value_bits))
    return np.minimum(np.array(ends, np.int64), count), np.array(values, np.int64)


def _expand(packed: bytes) -> Mask:
    counts = np.frombuffer(packed, np.int32)
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts)


def _pack(counts: NDArray[np.int64], size: Size) -> bytes:
    """The run lengths as bytes, which are empty if the mask is blank."""
    pixels = size.width * size.height
    if ((counts < 0) | (counts > pixels)).any() or counts.sum() != pixels:
        raise ShapeError(f"has run lengths that do not add up to {size.width}×{size.height} pixels")
    return counts.astype(np.int32).tobytes() if counts[1::2].any() else b""


def _whole_numbers(numbers: list[Any]) -> NDArray[np.int64]:
    if not all(type(n) in (int, float) and abs(n) < 2**31 and n % 1 == 0 for n in numbers):
        raise ShapeError("has run lengths that are not whole numbers of pixels")
    return np.array(numbers, np.int64)


def _decode_string(text: str) -> NDArray[np.int64]:
    """COCO's compressed counts: each character holds five bits of a signed number, lowest first."""
    codes = np.frombuffer(text.encode("utf-8", "replace"), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(codes & _MORE == 0)
    lengths = np.diff(ends, prepend=-1)
    whole = len(ends) and ends[-1] == len(codes) - 1 and lengths.max() <= _MAX_CHARACTERS
    if not whole or codes.min() < 0 or codes.max() >= 2 * _MORE:
        raise ShapeError("has compressed run lengths that are damaged")
    starts = ends + 1 - lengths
    shifts = _BITS * (np.arange(len(codes)) - np.repeat(starts, lengths))
    numbers: NDArray[np.int64] = np.add.reduceat(codes % _MORE << shifts, starts)
    numbers -= np.where(codes[ends] & _SIGN, 1 << _BITS * lengths, 0)
    # From the fourth on, a number is the difference from the last run of its kind.
    for first in 1, 2:
        numbers[first::2] = numbers[first::2].cumsum()
    return numbers
