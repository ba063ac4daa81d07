"""Copies of a photograph that were turned, mirrored, resized or compressed again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import TypeVar

import cv2
import numpy as np

from edgecrack_runtime.arrays import Floats, RgbImage

T = TypeVar("T")

SIDE = 32
ALIKE = 0.95
"""A correlation. In five public sets, different photographs reach 0.89, and most copies 0.97."""
MIN_DETAIL = 0.5
"""In grey levels. Below it a fingerprint is rounding noise."""
_ROWS_AT_ONCE = 256


def fingerprint(image: RgbImage) -> bytes:
    """A thumbnail's detail. Its light and shade are the same in all frames from one vehicle."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = small - cv2.blur(small, (3, 3))
    if detail.std() < MIN_DETAIL:
        return bytes(SIDE * SIDE)
    # The root keeps one bright line of paint from outweighing all of the road.
    return bytes((np.sign(detail) * np.sqrt(np.abs(detail)) * 8).astype(np.int8).data)


def near_duplicates(groups: Sequence[Mapping[T, bytes]]) -> Iterator[tuple[T, T]]:
    """Each member of a later group that has one, after its closest match in an earlier group."""
    for earlier, later in combinations(filter(None, groups), 2):
        known, names = _unit(earlier.values()).reshape(len(earlier), -1), list(earlier)
        members = list(later)
        for start in range(0, len(members), _ROWS_AT_ONCE):
            some = members[start : start + _ROWS_AT_ONCE]
            prints = _unit(later[member] for member in some)
            scores = np.zeros((len(some), len(known)), np.float32)
            for side in prints, prints[:, ::-1]:
                for turns in range(4):
                    turned = np.rot90(side, turns, (1, 2)).reshape(len(some), -1)
                    np.maximum(scores, turned @ known.T, out=scores)
            for member, row in zip(some, scores, strict=True):
                if row.max() >= ALIKE:
                    yield names[row.argmax()], member


def _unit(prints: Iterable[bytes]) -> Floats:
    squares = np.frombuffer(b"".join(prints), np.int8).reshape(-1, SIDE, SIDE).astype(np.float32)
    squares /= np.linalg.norm(squares, axis=(1, 2), keepdims=True).clip(1)
    return squares
