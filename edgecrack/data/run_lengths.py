"""COCO's run-length masks: runs of ground and crack in turn, down each column from the left."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgecrack.data.shapes import ShapeError, read_size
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
        counts = np.frombuffer(self.counts, np.int32)
        mask |= np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(self.size).T


def read_runs(encoded: dict[str, Any]) -> tuple[Runs, ...]:
    """None, if the mask is blank."""
    match encoded:
        case {"size": [height, width], "counts": str() | list() as written} if size := read_size(
            width, height, "has a mask that"
        ):
            counts = _from_letters(written) if isinstance(written, str) else _from_list(written)
        case _:
            raise ShapeError("has a mask without `size` or `counts`")
    pixels = size.width * size.height
    if ((counts < 0) | (counts > pixels)).any() or counts.sum() != pixels:
        raise ShapeError(f"has run lengths that do not add up to {size.width}×{size.height} pixels")
    return (Runs(size, counts.astype(np.int32).tobytes()),) if counts[1::2].any() else ()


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
