"""Run-length masks: runs of ground and crack in turn.

COCO's go down each column from the left. CVAT's and Label Studio's go along each row from the top.
"""

from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.shapes import Patch, ShapeError, read_size
from edgecrack_runtime.arrays import Mask, Size

_MORE, _SIGN, _BITS = 0b100000, 0b10000, 5
_MAX_LETTERS = 7


@dataclass(frozen=True, slots=True)
class Runs:
    size: Size
    counts: bytes

    def misfit(self, size: Size) -> str | None:
        if size == self.size:
            return None
        return f"is a mask of {self.size.width}×{self.size.height}, not {size.width}×{size.height}"

    def paint(self, mask: Mask) -> None:
        mask |= _expand(self.counts).reshape(self.size).T


class RowRuns(Patch):
    def pixels(self) -> Mask:
        return _expand(self.packed)

    def misfit(self, size: Size) -> str | None:
        if self.size.width > size.width or self.size.height > size.height:
            return f"is a mask of {self.size.width}×{self.size.height}, larger than its image"
        return super().misfit(size)


def _expand(packed: bytes) -> Mask:
    counts = np.frombuffer(packed, np.int32)
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts)


def read_runs(encoded: dict[str, Any]) -> tuple[Runs, ...]:
    """None, if the mask is blank."""
    match encoded:
        case {"size": [height, width], "counts": str() | list() as written} if size := read_size(
            width, height, "has a mask that"
        ):
            counts = _from_letters(written) if isinstance(written, str) else _from_list(written)
        case _:
            raise ShapeError("has a mask without `size` or `counts`")
    return (Runs(size, packed),) if (packed := _pack(counts, size)) else ()


def read_row_runs(text: str, left: int, top: int, size: Size) -> tuple[RowRuns, ...]:
    """CVAT's: numbers with commas between, which fill the mask's own box."""
    try:
        counts = _from_list([float(word) for word in text.split(",")])
    except ValueError:
        raise ShapeError("has run lengths that are not numbers") from None
    return (RowRuns(left, top, size, packed),) if (packed := _pack(counts, size)) else ()


def read_brush(encoded: bytes, size: Size) -> tuple[RowRuns, ...]:
    """Label Studio's: an RGBA picture whose alpha is the stroke. Its soft edge is cut halfway."""
    ends, values = _from_bits(encoded, 4 * size.width * size.height)
    lengths = np.diff(ends // 4, prepend=0)
    alpha, lengths = values[lengths > 0], lengths[lengths > 0]
    painted = 2 * alpha > alpha.max()
    changes = (lengths.cumsum() - lengths)[np.diff(painted, prepend=False)]
    counts = np.diff(changes, prepend=0, append=lengths.sum())
    return (RowRuns(0, 0, size, packed),) if (packed := _pack(counts, size)) else ()


def _from_bits(encoded: bytes, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Where each run ends, and its value.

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


def _pack(counts: NDArray[np.int64], size: Size) -> bytes:
    """Nothing, if the mask is blank."""
    pixels = size.width * size.height
    if ((counts < 0) | (counts > pixels)).any() or counts.sum() != pixels:
        raise ShapeError(f"has run lengths that do not add up to {size.width}×{size.height} pixels")
    return counts.astype(np.int32).tobytes() if counts[1::2].any() else b""


def _from_list(numbers: list[Any]) -> NDArray[np.int64]:
    if not all(type(n) in (int, float) and abs(n) < 2**31 and n % 1 == 0 for n in numbers):
        raise ShapeError("has run lengths that are not whole numbers of pixels")
    return np.array(numbers, np.int64)


def _from_letters(text: str) -> NDArray[np.int64]:
    """Each letter from `0` on holds five bits of a signed number, lowest first."""
    codes = np.frombuffer(text.encode("utf-8", "replace"), np.uint8).astype(np.int64) - ord("0")
    ends = np.flatnonzero(codes & _MORE == 0)
    letters = np.diff(ends, prepend=-1)
    whole = len(ends) and ends[-1] == len(codes) - 1 and letters.max() <= _MAX_LETTERS
    if not whole or codes.min() < 0 or codes.max() >= 2 * _MORE:
        raise ShapeError("has compressed run lengths that are damaged")
    starts = ends + 1 - letters
    shifts = _BITS * (np.arange(len(codes)) - np.repeat(starts, letters))
    numbers: NDArray[np.int64] = np.add.reduceat(codes % _MORE << shifts, starts)
    numbers -= np.where(codes[ends] & _SIGN, 1 << _BITS * letters, 0)
    # From the fourth on, a number is the difference from the last run of its kind.
    for first in 1, 2:
        numbers[first::2] = numbers[first::2].cumsum()
    return numbers
