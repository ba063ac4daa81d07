"""Finds what is not the road plane, by plane-plus-parallax between two bird's-eye views.

Road that two frames show lies where the odometer says, once a smooth residual motion is fitted.
A vehicle, a wiper, the bonnet, a kerb or a raised verge does not. Featureless road is evidence of
neither, and counts as road.
"""

from typing import Any, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Doubles, Floats, Mask

CELL_M, TILE = 0.02, 4
"""Views are compared in cells of this size, and judged in tiles of this many cells a side."""

_MIN_BASELINE_M = 0.2
_BLOCK, _REACH = 24, 12
"""The side of a block whose residual motion is measured, and the largest such motion, in cells."""
_MIN_BLOCK_CORRELATION, _MIN_BLOCKS = 0.45, 4
_NEIGHBOURHOOD = (3, 3)
"""The tiles over which a correlation is taken."""
_MATCHES, _TEXTURED, _LOST, _STATIC = 0.55, 0.65, 0.3, 0.8
"""Correlations: of road with itself; of road clear enough that a loss means something; of that
loss; and of what travels with the camera, at no shift."""
_POOLED_MATCH = 0.2
"""The mean correlation at which a whole region is road after all, as in the vehicle's shadow."""
_MIN_CONTRAST = 0.02
"""Anything fainter that stays in place is a reflection in the windscreen, and hides nothing."""
_MISMATCH, _UNLIKE_ROAD, _MOVING_MARK = 0.15, 0.2, 0.35
"""Differences in log brightness: between two views of a tile; from the road around it; and of a
mark that only one view has."""
_MIN_TILES, _MIN_ROAD_TILES, _MIN_SUSPECT_SHARE = 24, 150, 0.1
"""The smallest obstacle is 0.15 m². Inside one, less than 1 m² may match by chance."""
_AROUND = np.ones((3, 3), np.uint8)
_MARGIN_TILES = 2
"""The outline of a vehicle or a kerb is what looks most like a crack, so it is left out too."""

_Reals: TypeAlias = NDArray[np.floating[Any]]
LOG_BRIGHTNESS = np.log(np.arange(256, dtype=np.float32) + 12)
"""The offset keeps the noise of a deep shadow from looking like contrast."""


class PlaneEvidence:
    """A frame's grey view, and what comparisons with other frames have shown about its tiles.

    The view's first row is the nearest to the camera. `position_m` is measured in the same sense.
    """

    def __init__(self, grey: NDArray[np.uint8], position_m: complex) -> None:
        self.position_m = position_m
        self.brightness = np.asarray(cv2.LUT(grey, LOG_BRIGHTNESS), np.float32)
        # Lines along the lane look the same at any shift, so only change along the road counts.
        smooth = cv2.GaussianBlur(self.brightness, (3, 3), 0.8)
        detail = np.asarray(smooth - cv2.blur(smooth, (1, 7)), np.float32)
        self._contrast = _local_mean(np.abs(detail))
        limit = max(2 * quantile(np.abs(detail[::5, ::5])), 0.004)
        self._texture = detail.clip(-limit, limit) / np.float32(limit)
        self._energy = _energy(self._texture)
        self._level = _tiles(self.brightness)
        self._suspect, self._moving = np.zeros((2, *self._level.shape), np.bool_)
        self._correlations, self._comparisons = np.zeros((2, *self._level.shape), np.float32)
        self._matched_m, self._lost_m = np.zeros((2, *self._level.shape), np.float32)
        """The longest baselines over which each tile has moved as the road does, and has not."""

    def compare(self, other: "PlaneEvidence", *, measured: bool) -> None:
        """Adds evidence to both. `measured`: their shift comes from matching the pictures."""
        shift = (other.position_m - self.position_m) / CELL_M
        if (baseline_m := abs(shift) * CELL_M) < _MIN_BASELINE_M:
            return
        self._find_static(other)
        ahead, rows = round(shift.imag / TILE), len(other._level)
        first, end = max(0, ahead), min(len(self._level), rows + ahead)
        if (end - first) * TILE < _BLOCK:
            return
        own, theirs = np.s_[first:end], np.s_[first - ahead : end - ahead]
        cells = np.s_[own.start * TILE : own.stop * TILE]
        texture, origin = self._texture[cells], 1j * cells.start - shift
        # The search must not reach as far as a vehicle that keeps its distance.
        reach = min(_REACH, round(abs(shift) / 3))
        motion = _fit_residual_motion(texture, other._texture, origin, reach)
        if motion is None and not measured:
            return
        maps = _source_maps(texture.shape, origin, motion)
        moved = _sample(other._texture, *maps)
        x, y = (each[TILE // 2 :: TILE, TILE // 2 :: TILE] for each in maps)
        inside = (x >= 1) & (x < texture.shape[1] - 1) & (y >= 1) & (y < rows * TILE - 1)
        if not inside.any():
            return

        scale = np.sqrt(self._energy[own] * _energy(moved)) + 0.01
        correlation = np.where(inside, _local_mean(texture * moved) / scale, 0)
        road = _opened(correlation > _MATCHES)
        level, other_level = self._level[own], _sample(other._level, x / TILE - 0.5, y / TILE - 0.5)
        other_level += quantile((level - other_level)[road if road.mean() > 0.05 else inside])
        sideways = -round(shift.real / TILE)
        contrast = np.maximum(self._contrast[own], np.roll(other._contrast[theirs], -sideways, 1))
        mismatch = np.maximum(_outside(level, other_level), _outside(other_level, level))
        wrong = inside & ~road & (_lost(correlation, contrast) | (mismatch > _MISMATCH))
        near_road = inside & (cv2.dilate(road.view(np.uint8), _AROUND, iterations=2) > 0)
        for view, rows_of, by, mine, yours in (
            (self, own, 0, level, other_level),
            (other, theirs, sideways, other_level, level),
        ):
            moving = near_road & _moving_marks(mine, yours)
            view._moving[rows_of] |= np.roll(moving, by, axis=1)
            _raise_to(view._matched_m[rows_of], baseline_m * np.roll(road, by, axis=1))
            view._correlations[rows_of] += np.roll(correlation, by, axis=1)
            view._comparisons[rows_of] += np.roll(inside, by, axis=1)
        if wrong.sum() >= _MIN_TILES / 3:
            # Either frame may be at fault. One that looks like road is cleared if the other is not.
            odd, other_odd = self._odd()[own], np.roll(other._odd()[theirs], -sideways, axis=1)
            self._suspect[own] |= wrong & (odd | ~other_odd)
            other._suspect[theirs] |= np.roll(wrong & (other_odd | ~odd), sideways, axis=1)
            lost_m = baseline_m * (wrong & (odd == other_odd))
            _raise_to(self._lost_m[own], lost_m)
            _raise_to(other._lost_m[theirs], np.roll(lost_m, sideways, axis=1))

    @property
    def _road(self) -> Mask:
        """Over a short baseline, a kerb moves much as the road does."""
        return np.asarray(self._matched_m > 0.7 * self._lost_m)

    @property
    def compared(self) -> bool:
        """Whether any other frame was found to show the same road."""
        return bool(self._comparisons.any())

    def hidden(self) -> Mask:
        """The tiles that show something other than the road plane."""
        hidden = np.zeros(self._level.shape, np.uint8)
        suspect = self._suspect & ~self._road
        if suspect.sum() >= _MIN_TILES:
            # The plain panels of a vehicle give no evidence, so they go with its edges.
            doubtful = ((suspect | self._odd()) & ~self._road).view(np.uint8)
            count, labels = cv2.connectedComponents(
                cv2.morphologyEx(doubtful, cv2.MORPH_CLOSE, _AROUND)
            )
            areas = np.bincount(labels.ravel())
            suspects = np.bincount(labels[suspect], minlength=count)
            large = suspects >= np.maximum(_MIN_TILES, _MIN_SUSPECT_SHARE * areas)
            for label in np.flatnonzero(large[1:]) + 1:
                region = labels == label
                inner = _opened(region, 5)
                if (
                    self._correlations[inner].sum()
                    <= _POOLED_MATCH * self._comparisons[inner].sum()
                ):
                    hull = cv2.convexHull(np.argwhere(region)[:, ::-1].astype(np.int32))
                    cv2.fillConvexPoly(hidden, hull, (1,))
            hidden[_large_regions(self._road, _MIN_ROAD_TILES)] = 0
            hidden = _opened(hidden > 0, 2).view(np.uint8)
            hidden = np.asarray(cv2.dilate(hidden, _AROUND, iterations=_MARGIN_TILES), np.uint8)
        if not self._moving.any():
            return hidden > 0
        hidden[cv2.dilate(self._moving.view(np.uint8), _AROUND) > 0] = 1
        return _large_regions(hidden > 0, 2 * _MIN_TILES)

    def doubtful(self) -> Mask:
        """The tiles that neither look like road nor were found to move like it."""
        unconfirmed = (self._odd() | self._suspect) & ~_opened(self._road, 5)
        return np.asarray(cv2.dilate(unconfirmed.view(np.uint8), _AROUND) > 0)

    def _find_static(self, other: "PlaneEvidence") -> None:
        """Marks what has stayed in its place in the picture. This needs no road in common."""
        both = np.s_[: min(len(self._level), len(other._level))]
        cells = np.s_[: both.stop * TILE]
        product = _local_mean(self._texture[cells] * other._texture[cells])
        static = product > _STATIC * np.sqrt(self._energy[both] * other._energy[both])
        # The ragged edge of a painted line also stays where it is.
        edges = cv2.morphologyEx(self._level[both], cv2.MORPH_GRADIENT, np.ones((1, 5)))
        static &= (
            np.minimum(self._contrast[both], other._contrast[both]) > _MIN_CONTRAST + edges / 20
        )
        self._suspect[both] |= static
        other._suspect[both] |= static

    def _odd(self) -> Mask:
        """The tiles that are much lighter, darker or plainer than this frame's road."""
        if self._road.mean() < 0.05:
            return np.asarray(
                abs(self._level - quantile(self._level[: 1 + len(self._level) // 4])) > _UNLIKE_ROAD
            )
        unlike = np.abs(self._level - quantile(self._level[self._road])) > _UNLIKE_ROAD
        return np.asarray(unlike | (self._contrast < quantile(self._contrast[self._road]) / 4))


def quantile(values: Floats, share: float = 0.5) -> float:
    """On arrays this small, NumPy's own median and quantile spend most of their time on checks."""
    rank = int(share * values.size)
    return float(np.partition(values, rank, axis=None)[rank])


def _lost(correlation: Floats, contrast: Floats) -> Mask:
    """The tiles whose texture does not match, although that of the road beside them does."""
    clear = correlation > _TEXTURED
    counts = clear.sum(axis=1, keepdims=True)
    road_contrast = (contrast * clear).sum(axis=1, keepdims=True) / counts.clip(1)
    textured = (counts > clear.shape[1] / 4) & (contrast > 0.7 * road_contrast)
    return np.asarray(textured & (correlation < _LOST))


def _outside(own: Floats, theirs: Floats) -> Floats:
    """How far each tile's brightness lies outside the range around it in the other view."""
    return np.asarray(
        np.maximum(own - cv2.dilate(theirs, _AROUND), cv2.erode(theirs, _AROUND) - own)
    )


def _moving_marks(own: Floats, theirs: Floats) -> Mask:
    """The strong edges and thin, dark lines that the other view lacks.

    Road matches on both sides of a wiper, and through the edge of a shadow that travels along.
    """
    edges, their_edges = (
        cv2.morphologyEx(each, cv2.MORPH_GRADIENT, _AROUND) for each in (own, theirs)
    )
    darker = own < cv2.erode(theirs, _AROUND) - _MOVING_MARK
    thin = darker & ~_opened(darker, 5) if darker.any() else darker
    return np.asarray(thin | (edges > 1.5 * cv2.dilate(their_edges, _AROUND) + _MOVING_MARK))


def _fit_residual_motion(
    texture: Floats, other: Floats, origin: complex, reach: int
) -> Doubles | None:
    """The motion beyond the odometer's shift, as coefficients of `_terms`. None without texture.

    It comes from a bend, pitching, camber and the odometer's own error. `origin` is where the
    texture's corner should lie in the other view.
    """
    rows, columns = texture.shape
    if columns < _BLOCK:
        return None
    to_other = np.array([[1, 0, origin.real - reach], [0, 1, origin.imag - reach]])
    size = columns + 2 * reach, rows + 2 * reach
    searched = cv2.warpAffine(other, to_other, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    found, side = [], _BLOCK + 2 * reach
    for y in np.linspace(0, rows - _BLOCK, 2 + rows // (5 * _BLOCK)).astype(int):
        for x in np.linspace(0, columns - _BLOCK, 6).astype(int):
            block = texture[y : y + _BLOCK, x : x + _BLOCK]
            scores = cv2.matchTemplate(searched[y : y + side, x : x + side], block, cv2.TM_CCORR)
            _, best, _, at = cv2.minMaxLoc(scores)
            if best > _MIN_BLOCK_CORRELATION * cv2.norm(block, cv2.NORM_L2SQR) + 1:
                found.append((x + _BLOCK / 2, y + _BLOCK / 2, at[0] - reach, at[1] - reach))
    if len(found) < _MIN_BLOCKS:
        return None
    blocks = np.array(found, np.float32)
    centres, shifts = blocks[:, :2].copy(), blocks[:, 2:]
    _, agreeing = cv2.estimateAffinePartial2D(centres, centres + shifts, ransacReprojThreshold=1.5)
    if agreeing.sum() < _MIN_BLOCKS:
        return None
    terms, weights = _terms(blocks[:, 0], blocks[:, 1], texture.shape), agreeing.astype(float)
    stiffness = np.diag([0.001, 0.02, 0.02, 0.1, 1, 0.1])
    for _ in range(3):
        weighted = (terms * weights).T
        motion = np.linalg.solve(weighted @ terms + stiffness, weighted @ shifts)
        weights = 1 / (1 + ((terms @ motion - shifts) ** 2).sum(axis=1, keepdims=True) / 3) ** 4
    return np.asarray(motion)


def _terms(x: _Reals, y: _Reals, shape: tuple[int, ...]) -> Floats:
    """A bend turns the view, pitch stretches it, and the lens and the camber bow it."""
    x, y = 2 * x / shape[1] - 1, 2 * y / shape[0] - 1
    return np.stack([np.ones_like(x), x, y, x * y, x * x - 0.5, y * y - 0.5], axis=-1)


def _source_maps(
    shape: tuple[int, ...], origin: complex, motion: Doubles | None
) -> tuple[Floats, Floats]:
    """Where each cell lies in the other view."""
    rows, columns = shape
    maps = [
        np.arange(columns, dtype=np.float32) + np.full((rows, 1), origin.real, np.float32),
        np.arange(rows, dtype=np.float32)[:, None] + np.full(columns, origin.imag, np.float32),
    ]
    if motion is not None:
        x, y = np.meshgrid(
            *((np.arange(16, dtype=np.float32) + 0.5) * n / 16 for n in (columns, rows))
        )
        residual = (_terms(x, y, shape) @ motion).astype(np.float32)
        for axis, each in enumerate(maps):
            each += cv2.resize(residual[..., axis], (columns, rows))
    return maps[0], maps[1]


def _raise_to(values: Floats, least: _Reals) -> None:
    values[:] = np.maximum(values, least)


def _sample(values: Floats, x: _Reals, y: _Reals) -> Floats:
    sampled = cv2.remap(values, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(sampled, np.float32)


def _tiles(cells: Floats) -> Floats:
    size = cells.shape[1] // TILE, cells.shape[0] // TILE
    return np.asarray(cv2.resize(cells, size, interpolation=cv2.INTER_AREA), np.float32)


def _local_mean(cells: Floats) -> Floats:
    return np.asarray(cv2.blur(_tiles(cells), _NEIGHBOURHOOD), np.float32)


def _energy(texture: Floats) -> Floats:
    return _local_mean(texture**2).clip(0)  # A box filter's running sum can end just below 0.


def _opened(tiles: Mask, side: int = 3) -> Mask:
    """Without the specks that chance makes."""
    kernel = np.ones((side, side))
    eroded = cv2.erode(tiles.view(np.uint8), kernel, anchor=(side // 2,) * 2)
    return np.asarray(cv2.dilate(eroded, kernel, anchor=((side - 1) // 2,) * 2) > 0)


def _large_regions(tiles: Mask, least: int) -> Mask:
    labels = np.asarray(cv2.connectedComponents(tiles.view(np.uint8))[1], np.int32)
    return np.asarray(tiles & (np.bincount(labels.ravel()) >= least)[labels])
