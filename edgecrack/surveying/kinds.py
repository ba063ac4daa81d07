"""Which cracks are longitudinal, which transverse, and which pattern."""

from collections.abc import Iterator, Sequence
from enum import Enum

import numpy as np

from edgecrack.surveying.lines import RULER_M, Line, chained, length_m, runs_of
from edgecrack.surveying.pattern import Pattern
from edgecrack.surveying.thresholds import Thresholds

_LEG_M = 0.6
"""A crack that turns from along the road to across it, for at least this far, is two cracks."""
_FRINGE_M = 0.6
"""A shorter crack that sticks out of a patch of cells belongs to the patch."""


class Kind(Enum):
    LONGITUDINAL = "longitudinal"
    TRANSVERSE = "transverse"
    OBLIQUE = "oblique"
    """Counted as pattern, with a band of road along it for its area."""
    CELLS = "cells"


def classified(
    branches: Sequence[Line], pattern: Pattern, thresholds: Thresholds
) -> Iterator[tuple[Line, Kind]]:
    lone = []
    held = pattern.holds([(line[:-1] + line[1:]) / 2 for line in branches])
    for branch, inside in zip(branches, held, strict=True):
        for part, in_pattern in runs_of(branch, inside):
            if in_pattern:
                yield part, Kind.CELLS
            else:
                lone.append(part)
    cracks = list(chained(lone, thresholds.join_m))
    for crack, near in zip(cracks, pattern.holds(cracks, thresholds.join_m), strict=True):
        if near.any() and length_m(crack) < _FRINGE_M:
            yield crack, Kind.CELLS
        elif length_m(crack) >= max(thresholds.shortest_m, 1e-6):
            yield from ((leg, _by_direction(leg, thresholds)) for leg in _legs(crack))


def _by_direction(line: Line, thresholds: Thresholds) -> Kind:
    """From one end to the other, however it wanders between them."""
    chord = line[-1] - line[0]
    off_axis_deg = np.degrees(np.arctan2(abs(chord.real), abs(chord.imag)))
    if abs(chord) < length_m(line) / 2:
        return Kind.OBLIQUE
    if off_axis_deg <= thresholds.longitudinal_deg:
        return Kind.LONGITUDINAL
    return Kind.TRANSVERSE if 90 - off_axis_deg <= thresholds.transverse_deg else Kind.OBLIQUE


def _legs(line: Line) -> list[Line]:
    reach, steps = round(_LEG_M / RULER_M / 2), np.arange(len(line) - 1)
    headings = (
        line[np.minimum(steps + 1 + reach, len(line) - 1)] - line[np.maximum(steps - reach, 0)]
    )
    along = np.abs(headings.imag) > np.abs(headings.real)
    legs: list[Line] = []
    last_along = None
    for part, is_along in runs_of(line, along):
        stands_alone = length_m(part) >= _LEG_M
        if legs and (not stands_alone or last_along in (None, is_along)):
            legs[-1] = np.concatenate([legs[-1], part[1:]])
        else:
            legs.append(part)
        last_along = is_along if stands_alone else last_along
    return legs
