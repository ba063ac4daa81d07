"""The numbers from which the report draws its map and its strip chart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgecrack.surveying.camera import Doubles
from edgecrack.surveying.sections import Section

_M_PER_DEGREE = 111_200
WIDTH, _MOST_HEIGHT, _LEAST_HEIGHT, _MARGIN = 960, 520, 200, 50


def round_step(least: float) -> float:
    """The next of 1, 2, 5, 10 and so on."""
    power = 10 ** math.floor(math.log10(max(least, 1e-9)))
    return float(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least))


@dataclass(frozen=True)
class Map:
    """North is up."""

    height: float
    paths: list[tuple[Section, list[list[float]]]]
    scale_m: float
    scale_width: float


def map_of(sections: Sequence[Section], courses: Sequence[Doubles | None]) -> Map | None:
    placed = [
        (s, course) for s, course in zip(sections, courses, strict=True) if course is not None
    ]
    if not placed:
        return None
    origin = placed[0][1][0]
    to_metres = np.array([math.cos(math.radians(origin[1])), -1]) * _M_PER_DEGREE
    lines_m = [((course - origin + 180) % 360 - 180) * to_metres for _, course in placed]
    points_m = np.concatenate(lines_m)
    low_m, extent_m = points_m.min(axis=0), np.ptp(points_m, axis=0).clip(10)
    per_m = float((np.subtract((WIDTH, _MOST_HEIGHT), 2 * _MARGIN) / extent_m).min())
    height = max(_LEAST_HEIGHT, extent_m[1] * per_m + 2 * _MARGIN)
    corner = (np.array([WIDTH, height]) - extent_m * per_m) / 2
    paths = [((line_m - low_m) * per_m + corner).round(1).tolist() for line_m in lines_m]
    scale_m = round_step(80 / per_m)
    return Map(
        height, list(zip((s for s, _ in placed), paths, strict=True)), scale_m, scale_m * per_m
    )
