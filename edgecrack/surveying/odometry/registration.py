"""Image registration: how far the camera moved between two frames.

The shift is the peak of the cross-correlation between the road textures of their bird's-eye views.
"""

import math
from functools import lru_cache
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, Grid
from edgecrack.surveying.geometry.camera import Camera
from edgecrack_runtime.arrays import Floats, RgbImage

BLOCK_COLUMNS = 64
"""In a bend the outer side of the lane moves further, so the view is matched in blocks."""
_MAX_SIDEWAYS = 14
"""The most cells that the road may move across the picture."""
_MIN_OVERLAP, _SAFE_ADVANCE = 0.1, 0.6
_STILL_CELLS = 3
_CRAWL_M = 0.12
_MIN_PEAK_SIGMAS, _MIN_EXPECTED_SIGMAS = 7.5, 7
"""By how many standard deviations a match must stand out from all the other shifts."""
_EXPECTED_BONUS = 0.65
"""The extra weight of a peak at the expected shift. Smooth, blurred road gives only weak peaks."""
_STILL_CORRELATION, _NOISY_STILL_CORRELATION = 0.75, 0.45
"""Correlations at zero shift that indicate a stop. Compression alone gives 0.3 on a motorway."""
_DARKEST, _BRIGHTEST, _MIN_CONTRAST = 10, 250, 0.15
"""In grey levels. A frame beyond these limits shows nothing of the road."""
_DIMMEST = 20
"""In a darker frame only the encoder's blocks match, and they stand still."""

Spectra: TypeAlias = list[Floats]
"""A frame's road texture in the frequency domain, with one spectrum for each block."""


class FrameMatcher:
    def __init__(self, grid: Grid, usable: NDArray[np.bool_] | None = None) -> None:
        """`usable` marks the cells to match, if not all."""
        self._usable = np.ones((grid.rows, grid.columns), bool) if usable is None else usable
        self._weights = None if usable is None else usable.astype(np.float32)
        rows, self.still_m = grid.rows, (_STILL_CELLS + 1) * grid.cell_m
        self.cell_m = grid.cell_m
        self._birds_eye = lru_cache(12)(lambda pitched: BirdsEyeView(pitched, grid, grey=True))
        self._max_shift = max_shift = int(rows * (1 - _MIN_OVERLAP))
        self.safe_advance_m = _SAFE_ADVANCE * rows * grid.cell_m
        sides = rows + max_shift, BLOCK_COLUMNS + _MAX_SIDEWAYS
        self._padded = np.zeros([cv2.getOptimalDFTSize(side) for side in sides], np.float32)
        self._shifts = np.arange(-max_shift, max_shift + 1)
        self._search_range = np.ix_(self._shifts, np.arange(-_MAX_SIDEWAYS, _MAX_SIDEWAYS + 1))
        # Noise grows with the square root of the overlap. A perfect match at rest scores 1.
        overlap = (rows - np.abs(self._shifts[:, None])) * rows
        self._scale = (1 / np.sqrt(overlap) / BLOCK_COLUMNS).astype(np.float32)
        self._still = np.s_[
            max(0, max_shift - _STILL_CELLS) : max_shift + _STILL_CELLS + 1,
            _MAX_SIDEWAYS - _STILL_CELLS : _MAX_SIDEWAYS + _STILL_CELLS + 1,
        ]

    def spectra(self, frame: RgbImage, camera: Camera) -> Spectra | None:
        """What `shift_m` needs of a frame. Empty if it is dim, and None if it is blank."""
        grey = self._birds_eye(camera)(frame).astype(np.float32)
        detail = np.asarray(cv2.GaussianBlur(grey, (3, 3), 0.7) - cv2.blur(grey, (7, 7)))
        if not _DARKEST < grey.mean() < _BRIGHTEST or grey.std() < _MIN_CONTRAST:
            return None
        if grey.mean() < _DIMMEST:
            return []
        # Clipping makes the aggregate outweigh the edge of a shadow that moves with the vehicle.
        typical = max(float(np.median(np.abs(detail[::3, ::3][self._usable[::3, ::3]]))), 0.1)
        detail = detail.clip(-2 * typical, 2 * typical)
        # Each column's mean is taken off, or lane markings would match at any shift.
        if (weights := self._weights) is None:
            detail -= detail.mean(axis=0)
        else:
            detail = weights * (detail - (detail * weights).sum(0) / weights.sum(0).clip(1))
        detail /= max(float(detail.std()), 1e-6)
        spectra = []
        for block in np.hsplit(detail, detail.shape[1] // BLOCK_COLUMNS):
            self._padded[: len(block), :BLOCK_COLUMNS] = block
            spectra.append(np.asarray(cv2.dft(self._padded, nonzeroRows=len(block)), np.float32))
        return spectra

    def shift_m(
        self,
        before: Spectra,
        after: Spectra,
        *,
        expected_m: float | None,
        may_be_still: bool,
        within_m: float | None = None,
    ) -> complex | None:
        """The camera's motion, as right + i·ahead. None if the frames have no road in common.

        With `within_m`, only shifts that near to the expected one count.
        """
        pairs = zip(before, after, strict=True)
        products = (cv2.mulSpectrums(a, b, 0, conjB=True) for a, b in pairs)
        blocks = [cv2.idft(each, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE) for each in products]
        correlations = np.array([block[self._search_range] for block in blocks], np.float32)
        correlations *= self._scale
        kernel = np.ones((3, 3), np.uint8)
        score = np.mean([cv2.dilate(each, kernel) for each in correlations], axis=0)
        if within_m is None or expected_m is None:
            peak = self._find_peak(score, expected_m, may_be_still)
        else:
            peak = _find_peak_among(
                score, np.abs(self._shifts * self.cell_m - expected_m) < within_m
            )
        return None if peak is None else self._refine_peak(correlations, *peak) * self.cell_m

    def _find_peak(
        self, score: Floats, expected_m: float | None, may_be_still: bool
    ) -> tuple[int, int] | None:
        """Treats zero shift separately, since lens dirt and the vehicle's shadow match there."""
        at_rest = np.zeros_like(score)
        at_rest[self._still] = score[self._still]
        if at_rest.max() >= _STILL_CORRELATION:
            return _argmax(at_rest)
        mean, sigma = float(score.mean()), float(score.std())
        peaks = np.where(score == cv2.dilate(score, np.ones((7, 7), np.uint8)), score - mean, 0)
        peaks[self._still] = 0
        rest_expected = False
        if expected_m is not None:
            off = (self._shifts * self.cell_m - expected_m) / (0.08 + 0.15 * abs(expected_m))
            ahead = np.s_[:, _MAX_SIDEWAYS // 2 : -(_MAX_SIDEWAYS // 2)]
            peaks[ahead] *= 1 + _EXPECTED_BONUS * np.exp(-(off**2) / 2)[:, None]
            rest_expected = abs(expected_m) <= _STILL_CELLS * self.cell_m
            # A picture that all but stands also matches a repeat of its own pattern, if less well.
            if abs(expected_m) < _CRAWL_M and at_rest.max() > _NOISY_STILL_CORRELATION:
                peaks[np.abs(self._shifts * self.cell_m) > 4 * _CRAWL_M] = 0
        if peaks.max() > (threshold := _MIN_PEAK_SIGMAS * sigma):
            return _argmax(peaks)
        minimum = mean + threshold if rest_expected else _NOISY_STILL_CORRELATION
        return _argmax(at_rest) if may_be_still and at_rest.max() > minimum else None

    def _refine_peak(self, correlations: Floats, row: int, column: int) -> complex:
        """The weighted mean of each block's own nearby peak, to a fraction of a cell."""
        total, weights = 0j, 1e-12
        for correlation in np.pad(correlations, ((0, 0), (3, 3), (3, 3))):
            near = correlation[row : row + 7, column : column + 7]
            y, x = (1 + each for each in _argmax(near[1:-1, 1:-1]))
            across = column - 3 + x + _parabola_vertex(*near[y, x - 1 : x + 2]) - _MAX_SIDEWAYS
            along = row - 3 + y + _parabola_vertex(*near[y - 1 : y + 2, x]) - self._max_shift
            weight = max(float(near[y, x]), 0) ** 2
            total, weights = total + weight * complex(across, along), weights + weight
        return total / weights


def _find_peak_among(score: Floats, rows: NDArray[np.bool_]) -> tuple[int, int] | None:
    """The sigma is a robust one, since a vehicle in view makes a high, broad peak elsewhere."""
    median = float(np.median(score[::2, ::2]))
    sigma = 1.48 * float(np.median(np.abs(score[::2, ::2] - median)))
    is_peak = (score == cv2.dilate(score, np.ones((7, 7), np.uint8))) & rows[:, None]
    peaks = np.where(is_peak, score - median, 0)
    return _argmax(peaks) if peaks.max() > _MIN_EXPECTED_SIGMAS * sigma else None


def _argmax(values: Floats) -> tuple[int, int]:
    return divmod(int(values.argmax()), int(values.shape[1]))


def _parabola_vertex(before: float, at: float, after: float) -> float:
    """The sub-pixel offset of the peak of a parabola through three values."""
    curvature = float(2 * at - before - after)
    offset = float(after - before) / (2 * curvature) if curvature > 0 else 0
    return math.copysign(min(abs(offset), 0.5), offset)
