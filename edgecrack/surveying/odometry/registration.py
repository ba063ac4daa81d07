"""How far the road has moved between two frames, from their top views."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, Window
from edgecrack.surveying.geometry.camera import Camera
from edgecrack_runtime.arrays import Floats, RgbImage

_BLOCKS, _BLOCK_COLUMNS, _MOST_ROWS = 4, 64, 320
"""In a bend the outer blocks move further than the inner, so each is matched by itself."""
_SIDEWAYS = 14
"""The most cells that the road may move across the picture."""
_LEAST_OVERLAP, _SAFE_ADVANCE = 0.1, 0.6
_STILL_CELLS = 3
_SIGNIFICANT = 7.5
"""Standard deviations by which a match stands out from all the other shifts."""
_EXPECTED_BONUS = 0.65
"""A match counts so much more where it was expected. Smooth, blurred road gives weak ones."""
_SAME_PICTURE, _SAME_IN_NOISE = 0.75, 0.45
"""Correlations at rest. Compression alone gives 0.3 on a motorway."""
_DARKEST, _BRIGHTEST, _LEAST_CONTRAST = 10, 250, 0.15
"""In grey levels. Past these, a frame shows nothing of the road."""


@dataclass(frozen=True)
class Texture:
    spectra: list[Floats]


class Matcher:
    def __init__(self, camera: Camera, window: Window) -> None:
        whole = window.grid(_BLOCKS * _BLOCK_COLUMNS)
        rows = min(whole.rows, _MOST_ROWS)
        grid = whole.part(0 if camera.ahead > 0 else whole.rows - rows, rows)
        self.cell_m, self._top_view = grid.cell_m, BirdsEyeView(camera, grid, grey=True)
        self._reach = reach = int(rows * (1 - _LEAST_OVERLAP))
        self.safe_advance_m = _SAFE_ADVANCE * rows * grid.cell_m
        sides = rows + reach, _BLOCK_COLUMNS + _SIDEWAYS
        self._padded = np.zeros([cv2.getOptimalDFTSize(side) for side in sides], np.float32)
        self._shifts = np.arange(-reach, reach + 1)
        self._kept = np.ix_(self._shifts, np.arange(-_SIDEWAYS, _SIDEWAYS + 1))
        # Chance agreement grows with the root of the overlap. A perfect match at rest scores 1.
        overlap = (rows - np.abs(self._shifts[:, None])) * rows
        self._scale = (1 / np.sqrt(overlap) / _BLOCK_COLUMNS).astype(np.float32)
        self._still = np.s_[
            max(0, reach - _STILL_CELLS) : reach + _STILL_CELLS + 1,
            _SIDEWAYS - _STILL_CELLS : _SIDEWAYS + _STILL_CELLS + 1,
        ]

    def texture(self, frame: RgbImage) -> Texture | None:
        """None if the frame is black, white or blank."""
        grey = self._top_view(frame).astype(np.float32)
        detail = np.asarray(cv2.GaussianBlur(grey, (3, 3), 0.7) - cv2.blur(grey, (7, 7)))
        if not _DARKEST < grey.mean() < _BRIGHTEST or grey.std() < _LEAST_CONTRAST:
            return None
        # Clipped, so that the stones outvote a shadow's edge, which travels with the vehicle.
        typical = max(float(np.median(np.abs(detail[::3, ::3]))), 0.1)
        detail = detail.clip(-2 * typical, 2 * typical)
        detail -= detail.mean(axis=0)  # Lane paint fits at any shift.
        detail /= max(float(detail.std()), 1e-6)
        spectra = []
        for block in np.hsplit(detail, _BLOCKS):
            self._padded[: len(block), :_BLOCK_COLUMNS] = block
            spectra.append(np.asarray(cv2.dft(self._padded, nonzeroRows=len(block)), np.float32))
        return Texture(spectra)

    def shift_m(
        self, before: Texture, after: Texture, expected_m: float | None, may_be_still: bool
    ) -> complex | None:
        """The camera's move, as right + i·ahead. None if the views show no road in common."""
        blocks = [
            cv2.idft(
                cv2.mulSpectrums(a, b, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE
            )
            for a, b in zip(before.spectra, after.spectra, strict=True)
        ]
        fits = np.array([block[self._kept] for block in blocks], np.float32) * self._scale
        score = np.mean([cv2.dilate(fit, np.ones((3, 3), np.uint8)) for fit in fits], axis=0)
        peak = self._peak(score, expected_m, may_be_still)
        return None if peak is None else self._refined(fits, *peak) * self.cell_m

    def _peak(
        self, score: Floats, expected_m: float | None, may_be_still: bool
    ) -> tuple[int, int] | None:
        """Dirt on the lens, and the vehicle's shadow, fit best where nothing has moved."""
        at_rest = np.zeros_like(score)
        at_rest[self._still] = score[self._still]
        if at_rest.max() >= _SAME_PICTURE:
            return _highest(at_rest)
        chance, spread = float(score.mean()), float(score.std())
        peaks = np.where(score == cv2.dilate(score, np.ones((7, 7), np.uint8)), score - chance, 0)
        peaks[self._still] = 0
        rest_expected = False
        if expected_m is not None:
            off = (self._shifts * self.cell_m - expected_m) / (0.08 + 0.15 * abs(expected_m))
            ahead = np.s_[:, _SIDEWAYS // 2 : -(_SIDEWAYS // 2)]
            peaks[ahead] *= 1 + _EXPECTED_BONUS * np.exp(-(off**2) / 2)[:, None]
            rest_expected = abs(expected_m) <= _STILL_CELLS * self.cell_m
        if peaks.max() > (bar := _SIGNIFICANT * spread):
            return _highest(peaks)
        least = chance + bar if rest_expected else _SAME_IN_NOISE
        return _highest(at_rest) if may_be_still and at_rest.max() > least else None

    def _refined(self, fits: Floats, row: int, column: int) -> complex:
        """The mean of the blocks' own peaks nearby, each to a fraction of a cell."""
        total, weights = 0j, 1e-12
        for fit in np.pad(fits, ((0, 0), (3, 3), (3, 3))):
            near = fit[row : row + 7, column : column + 7]
            y, x = (1 + each for each in _highest(near[1:-1, 1:-1]))
            across = column - 3 + x + _vertex(*near[y, x - 1 : x + 2]) - _SIDEWAYS
            along = row - 3 + y + _vertex(*near[y - 1 : y + 2, x]) - self._reach
            weight = max(float(near[y, x]), 0) ** 2
            total, weights = total + weight * complex(across, along), weights + weight
        return total / weights


def _highest(values: Floats) -> tuple[int, int]:
    return divmod(int(values.argmax()), int(values.shape[1]))


def _vertex(before: float, at: float, after: float) -> float:
    """Of the parabola through three values."""
    bend = float(2 * at - before - after)
    offset = float(after - before) / (2 * bend) if bend > 0 else 0
    return math.copysign(min(abs(offset), 0.5), offset)
