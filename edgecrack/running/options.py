"""What a run is asked to do with its source, checked once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.region import WHOLE_FRAME, Region

Roi = Sequence[float] | Sequence[Sequence[float]]
LARGEST_COUNT = 1_000_000


@dataclass(frozen=True)
class RunOptions:
    """Plain values under the names of `run`'s arguments, so that they can be stored and sent."""

    size: int | None
    roi: list[list[float]] | None
    tile: bool
    every: int
    duration: float | None
    segment: float | None
    masks: bool
    overlay: bool
    reference: bool

    @property
    def region(self) -> Region:
        return WHOLE_FRAME if self.roi is None else Region.of(self.roi)


def checked_options(
    size: int | None,
    roi: Roi | None,
    tile: bool,
    every: int,
    duration: float | None,
    segment: float | None,
    masks: bool,
    overlay: bool,
    reference: bool,
) -> RunOptions:
    if tile not in (True, False):
        raise EdgecrackError(f"tile is True or False, not {tile!r}. size sets a tile's side.")
    return RunOptions(
        size=None if size is None else whole_number("--size", size),
        roi=None if roi is None else list(map(list, Region.of(roi).corners)),
        tile=bool(tile),
        every=whole_number("--every", every),
        duration=_seconds("--duration", duration),
        segment=_seconds("--segment", segment),
        masks=bool(masks),
        overlay=bool(overlay),
        reference=bool(reference),
    )


def whole_number(option: str, value: Any) -> int:
    if not isinstance(value, Integral) or not 1 <= int(value) <= LARGEST_COUNT:
        raise EdgecrackError(
            f"{option} must be a whole number from 1 to {LARGEST_COUNT:,}, not {value!r}."
        )
    return int(value)


def _seconds(option: str, value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or value != value or value <= 0 or value == math.inf:
        raise EdgecrackError(f"{option} must be a number of seconds over 0, not {value!r}.")
    return float(value) if value < 1e9 else 1e9  # Python cannot wait for much longer.
