"""A crack's width, from the picture. A mask is as wide as the labels that its model learnt from."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.lines import Line

_REACH_M = 0.12
"""To each side of the centreline."""
_STRAY_M = 0.008
"""How far the crack's darkest point may lie from the centreline."""
_SAMPLES_IN_A_CELL = 4


def mean_width_m(grey: NDArray[np.uint8], line: Line, cell_m: float) -> float | None:
    """Of the dark line, at half its depth. None if there is none, as in a crack full of dust."""
    steps = np.diff(line)
    middles, steps = (line[:-1] + steps / 2)[steps != 0], steps[steps != 0]
    if not len(steps):
        return None
    step_m = cell_m / _SAMPLES_IN_A_CELL
    offsets_m = np.arange(-round(_REACH_M / step_m), round(_REACH_M / step_m) + 1) * step_m
    spots = (middles[:, None] + (1j * steps / np.abs(steps))[:, None] * offsets_m) / cell_m
    x, y = (np.asarray(each - 0.5, np.float32) for each in (spots.real, spots.imag))
    profiles = cv2.remap(grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE).astype(
        float
    )

    road = np.median(profiles[:, np.abs(offsets_m) > _REACH_M * 2 / 3], axis=1, keepdims=True)
    darkest = np.where(np.abs(offsets_m) <= _STRAY_M, profiles, np.inf).argmin(axis=1)[:, None]
    floor = np.take_along_axis(profiles, darkest, axis=1)
    stretches = np.cumsum(light := profiles > (road + floor) / 2, axis=1)
    dark = ~light & (stretches == np.take_along_axis(stretches, darkest, axis=1))
    distinct = floor[:, 0] < 0.85 * road[:, 0]
    return float(dark[distinct].sum(axis=1).mean() * step_m) if distinct.mean() >= 0.5 else None
