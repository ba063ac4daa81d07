"""GeoJSON whose geometries are valid, and whose file is whole at any moment."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.cracks.polylines import clip_along
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.files import synced_to_disk

_HEAD, _TAIL = b'{"type":"FeatureCollection","features":[', b"\n]}\n"
_STEPS_PER_DEGREE = 10**8
"""Coordinates are rounded to about a millimetre before their validity is checked."""


class GeoJsonWriter:
    """Appends features to a file that is valid GeoJSON after every addition."""

    def __init__(self, path: Path) -> None:
        with ExitStack() as opened:
            self._file = opened.enter_context(path.open("wb", buffering=0))
            opened.enter_context(synced_to_disk(path))
            self._file.write(_HEAD + _TAIL)
            self._whole_bytes = len(_HEAD)
            self.close = opened.pop_all().close

    def add(self, features: Iterable[str]) -> None:
        text = "".join(f",\n{each}" for each in features).encode()
        text = text[1:] if self._whole_bytes == len(_HEAD) else text
        try:
            self._write(text + _TAIL)
        except OSError:
            os.ftruncate(self._file.fileno(), self._whole_bytes + len(_TAIL))
            self._write(_TAIL)
            raise
        self._whole_bytes += len(text)

    def _write(self, content: bytes) -> None:
        self._file.seek(self._whole_bytes)
        while content:
            content = content[self._file.write(content) :]


def feature(degrees: Doubles | None, properties: Mapping[str, object], area: bool = False) -> str:
    """A line or a closed outline, in longitude and latitude. Without extent, it is null."""
    sides = [] if degrees is None else cut_at_date_line(degrees, area)
    parts = []
    for side in sides:
        steps = np.rint(side * _STEPS_PER_DEGREE).astype(np.int64)
        steps = steps[np.r_[True, np.diff(steps, axis=0).any(axis=1)]]
        if area and (len(sides) > 1 or not _is_simple(steps - steps[0])):
            hull = cv2.convexHull((steps - steps[0]).astype(np.int32), returnPoints=False).ravel()
            steps = steps[[*hull, hull[0]]]
        if len(steps) >= (4 if area else 2):
            points = (steps / _STEPS_PER_DEGREE).tolist()
            parts.append([points] if area else points)
    kind, geometry = "Polygon" if area else "LineString", None
    if len(parts) > 1:
        geometry = {"type": f"Multi{kind}", "coordinates": parts}
    elif parts:
        geometry = {"type": kind, "coordinates": parts[0]}
    whole = {"type": "Feature", "properties": properties, "geometry": geometry}
    return json.dumps(whole, separators=(",", ":"), allow_nan=False)


def cut_at_date_line(degrees: Doubles, area: bool) -> list[Doubles]:
    """As RFC 7946 asks, or a map would draw the line round the world."""
    if np.ptp(degrees[:, 0]) < 180:
        return [degrees]
    line, parts = degrees[:, 1] + 1j * (degrees[:, 0] % 360), []
    for west in (0, 180):
        pieces = list(clip_along(line, west, west + 180))
        for piece in [np.concatenate(pieces)] if area and pieces else pieces:
            parts.append(np.column_stack([piece.imag - 2 * west, piece.real]))
    return parts


def _is_simple(ring: NDArray[np.int64]) -> bool:
    """Whether no side meets another, except for its neighbours at their common corner."""
    starts, sides = ring[:-1], np.diff(ring, axis=0)
    if len(sides) < 3:
        return False
    to_corners = ring[None] - starts[:, None]
    turns = np.sign(sides[:, :1] * to_corners[..., 1] - sides[:, 1:] * to_corners[..., 0])
    straddles = turns[:, :-1] * turns[:, 1:] <= 0
    low, high = np.minimum(starts, ring[1:]), np.maximum(starts, ring[1:])
    meets = straddles & (low[:, None] <= high[None]).all(axis=2)
    apart = np.triu(np.ones_like(meets), 2)
    apart[0, -1] = False
    return bool(turns.any() and not (meets & meets.T & apart).any())
