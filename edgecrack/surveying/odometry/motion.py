"""The camera's motion between two frames, also in traffic.

A vehicle ahead that keeps pace looks like road that stands still, and one that comes closer looks
like road that rushes by. So a match in the lane is enough only if it is brisk and fits the speed so
far. Otherwise it is weighed against the ground on either side, and then against the markings.
"""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.birds_eye import Grid, RoadWindow
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.odometry.markings import MarkingMatcher
from edgecrack.surveying.odometry.registration import BLOCK_COLUMNS, FrameMatcher, Spectra
from edgecrack_runtime.arrays import Doubles, Floats, RgbImage

_LANE_BLOCKS, _SIDE_BLOCKS, _MAX_ROWS = 4, 3, 320
_SIDE_COLUMNS = (0.01, 0.22), (0.78, 0.99)
"""As shares of the picture's width."""
_MIN_GAP_M = 3
_QUEUE_M_PER_S = 6
"""Below this speed the sides are always asked, since the vehicle ahead may be close."""
_MAX_PIXEL_M = 0.2
"""Along the road. Road that is too far off to show cracks still shows motion."""
_NOISE, _MAX_CHANGED_SHARE = 14, 0.005
"""In a still scene, hardly any pixel changes by more grey levels."""
_MIN_M_PER_S = 0.3
_JOLT_M = 0.25
"""A change of pitch shifts what stands still in the picture by up to this much."""
_AGREEMENT = 0.7
"""Two shifts agree if the smaller is at least this share of the larger."""


@dataclass(frozen=True, eq=False)
class MatchedFrame:
    image: RgbImage
    camera: Camera
    is_streaming: bool | None
    """Whether the scenery shows that the vehicle moves, if it tells."""
    _spectra: dict[FrameMatcher, Spectra | None] = field(default_factory=dict)
    _edges: dict[MarkingMatcher, Floats] = field(default_factory=dict)

    def spectra(self, matcher: FrameMatcher) -> Spectra | None:
        if matcher not in self._spectra:
            self._spectra[matcher] = matcher.spectra(self.image, self.camera)
        return self._spectra[matcher]

    def edges(self, matcher: MarkingMatcher) -> Floats:
        if matcher not in self._edges:
            self._edges[matcher] = matcher.edges(self.image, self.camera)
        return self._edges[matcher]


@dataclass(frozen=True)
class _FramePair:
    """Two frames, and what is expected of the shift between them."""

    before: MatchedFrame
    after: MatchedFrame
    seconds: float
    expected_m: float | None
    slack_m: float
    may_be_still: bool

    @property
    def least_m(self) -> float:
        return (self.expected_m or 0) - self.slack_m

    @property
    def is_slow(self) -> bool:
        return abs(self.expected_m or 0) <= _QUEUE_M_PER_S * self.seconds

    def fits(self, shift_m: complex) -> bool:
        """Any shift fits while the speed is not known."""
        return abs(shift_m.imag - (self.expected_m or 0)) <= self.slack_m

    def confirms(self, shift_m: complex) -> bool:
        return self.slack_m < np.inf and self.fits(shift_m)

    def match(self, matcher: FrameMatcher, within_m: float | None = None) -> complex | None:
        first, second = self.before.spectra(matcher), self.after.spectra(matcher)
        if not first or not second:
            return None
        expected_m, may_be_still = self.expected_m, self.may_be_still
        return matcher.shift_m(
            first, second, expected_m=expected_m, may_be_still=may_be_still, within_m=within_m
        )

    def credible(self, shift_m: complex | None) -> complex | None:
        """Compression and reflections also hold the road still while the scenery passes."""
        is_held = shift_m is not None and abs(shift_m) < _MIN_M_PER_S * self.seconds
        return None if is_held and self.after.is_streaming else shift_m

    def looks_unchanged(self) -> bool:
        step = max(1, len(self.before.image) // 90)
        first, second = (each.image[::step, ::step, 1].copy() for each in (self.before, self.after))
        noise = min(_NOISE, float(first.std()) / 2)  # In a dim picture, all changes are small.
        return bool(np.mean(cv2.absdiff(first, second) > max(4, noise)) < _MAX_CHANGED_SHARE)


class MotionEstimator:
    def __init__(self, camera: Camera, window: RoadWindow, *, is_sparse: bool = False) -> None:
        """Frames that may be metres apart are matched in the lane alone: the rest would alias."""
        whole = window.grid(_LANE_BLOCKS * BLOCK_COLUMNS)
        self._lane = FrameMatcher(_lane_grid(camera, whole))
        self.cell_m, self.safe_advance_m = whole.cell_m, self._lane.safe_advance_m
        sides = (_side_matcher(camera, whole, columns) for columns in _SIDE_COLUMNS)
        self._sides = [] if is_sparse else list(filter(None, sides))
        self._markings, self.marking_matches = MarkingMatcher(camera, window), 0
        self._is_lane_hidden = False
        self._last_markings_m: complex | None = None

    def prepare(
        self, image: RgbImage, camera: Camera, is_streaming: bool | None = None
    ) -> MatchedFrame | None:
        """None if the lane is black, white or blank."""
        frame = MatchedFrame(image, camera, is_streaming)
        return None if frame.spectra(self._lane) is None else frame

    def shift_m(
        self,
        before: MatchedFrame,
        after: MatchedFrame,
        *,
        seconds: float,
        expected_m: float | None = None,
        slack_m: float = np.inf,
        may_be_still: bool = True,
    ) -> complex | None:
        """The motion as right + i·ahead, or None, of frames that are `seconds` apart.

        `slack_m` is how wrong `expected_m` can be.
        """
        pair = _FramePair(before, after, seconds, expected_m, slack_m, may_be_still)
        was_hidden, self._is_lane_hidden = self._is_lane_hidden, False
        lane_m = pair.match(self._lane)
        if not self._sides or (self._is_still(lane_m) and pair.looks_unchanged()):
            return lane_m
        is_still, lane_m = self._is_still(lane_m), pair.credible(lane_m)
        is_brisk = lane_m and not is_still and lane_m.imag > _QUEUE_M_PER_S * seconds
        if lane_m and is_brisk and pair.fits(lane_m) and not was_hidden:
            return lane_m

        sides_m = [m for m in map(pair.match, self._sides) if m is not None]
        if lane_m and (beside_m := self._beside_looming_vehicle_m(pair, lane_m, sides_m)):
            self._is_lane_hidden = True
            return 1j * beside_m
        sides_m = [m for m in sides_m if pair.credible(m) is not None]
        moving_m = self._moving_sides_m(pair, lane_m, sides_m)
        is_all_still = is_still and not moving_m and len(sides_m) == len(self._sides)
        is_stop = is_all_still and pair.is_slow and after.is_streaming is False
        if is_stop or (lane_m and any(_agree(lane_m, each) for each in moving_m)):
            return lane_m
        moving_m = _without_traffic(pair, lane_m, moving_m)
        if moving_m and not (lane_m and pair.fits(lane_m) and lane_m.imag > moving_m[0].imag):
            self._is_lane_hidden = True
            return 1j * moving_m[0].imag
        return self._last_resort_m(pair, lane_m, sides_m, moving_m)

    def _is_still(self, shift_m: complex | None) -> bool:
        return shift_m is not None and abs(shift_m) <= self._lane.still_m

    def _beside_looming_vehicle_m(
        self, pair: _FramePair, lane_m: complex, sides_m: list[complex]
    ) -> float | None:
        """A side's shift, if it keeps to the speed so far while the lane alone runs ahead of it.

        A side that stands still does not count, since it may show the camera's own vehicle.
        """
        least_m = min(_MIN_M_PER_S * pair.seconds, 2 * self._lane.still_m)
        rolling_m = [m for m in sides_m if m.imag > least_m]
        if not pair.is_slow or any(_agree(lane_m, each) for each in rolling_m):
            return None
        halfway_m = (lane_m.imag + (pair.expected_m or 0)) / 2
        slower_m = (m.imag for m in rolling_m if pair.confirms(m) and m.imag < lane_m.imag)
        return min((m for m in slower_m if m < halfway_m), default=None)

    def _moving_sides_m(
        self, pair: _FramePair, lane_m: complex | None, sides_m: list[complex]
    ) -> list[complex]:
        """The slower comes first, since what stands above the road seems to pass faster."""
        moving_m = sorted((m for m in sides_m if abs(m.imag) > 2 * self._lane.still_m), key=abs)
        is_unanimous = lane_m and sum(_agree(lane_m, m) for m in moving_m) == len(self._sides)
        if is_unanimous and pair.before.camera is pair.after.camera:
            return moving_m
        return [m for m in moving_m if abs(m.imag) > _JOLT_M or m.imag > pair.least_m]

    def _last_resort_m(
        self,
        pair: _FramePair,
        lane_m: complex | None,
        sides_m: list[complex],
        moving_m: list[complex],
    ) -> complex | None:
        """For frames whose sides neither confirm the lane nor overrule it."""
        # A dropped frame makes the shift larger than expected.
        if lane_m and lane_m.imag > max(self._lane.still_m, pair.least_m):
            return lane_m
        if markings_m := self._match_markings(pair):
            return markings_m
        if lane_m is not None and pair.fits(lane_m):
            return lane_m if sides_m else None
        # A picture that stands has faint peaks everywhere, so none of them means anything.
        is_standing = self._is_still(lane_m) and len(sides_m) > len(moving_m)
        if is_standing or abs(pair.expected_m or 0) <= pair.slack_m + self._lane.still_m:
            return None
        faint_m = (pair.match(each, pair.slack_m) for each in (self._lane, *self._sides))
        return next(filter(None, faint_m), None)

    def _match_markings(self, pair: _FramePair) -> complex | None:
        """A wiper has edges too. So a jump in speed must repeat, and the scenery must pass."""
        before, after = pair.before, pair.after
        if after.is_streaming is False:
            return None
        shift_m = self._markings.shift_m(before.edges(self._markings), after.edges(self._markings))
        last_m, self._last_markings_m = self._last_markings_m, shift_m
        repeats = shift_m and last_m and after.is_streaming and abs(shift_m / last_m - 1) < 0.1
        if not shift_m or not (pair.fits(shift_m) or repeats):
            return None
        self.marking_matches += 1
        return shift_m


def _without_traffic(
    pair: _FramePair, lane_m: complex | None, moving_m: list[complex]
) -> list[complex]:
    """One side alone may show a passing vehicle, so it must fit the speed so far."""
    is_only_evidence = not lane_m and pair.slack_m == np.inf
    if is_only_evidence or (len(moving_m) == 2 and _agree(*moving_m)):
        return moving_m
    return list(filter(pair.confirms, moving_m))


def _agree(first: complex, second: complex) -> bool:
    return _AGREEMENT < first.imag / second.imag < 1 / _AGREEMENT


def _lane_grid(camera: Camera, whole: Grid) -> Grid:
    """The nearest rows of the window, and more beyond it if it is short."""
    near_m = whole.start_m + (camera.ahead < 0) * whole.rows * whole.cell_m
    rows = np.arange(0, _MAX_ROWS + 1, 4)
    sides_m = whole.left_m, whole.left_m + whole.width_m
    points_m = np.stack(np.meshgrid(sides_m, near_m + camera.ahead * rows * whole.cell_m), axis=-1)
    seen = rows[_shows_motion(camera, points_m).all(axis=1)]
    count = min(_MAX_ROWS, max(whole.rows, int(seen.max(initial=0))))
    return replace(whole, start_m=near_m - (camera.ahead < 0) * count * whole.cell_m, rows=count)


def _side_matcher(camera: Camera, whole: Grid, shares: tuple[float, float]) -> FrameMatcher | None:
    """For the ground in a band at the picture's edge, which a vehicle in the lane leaves free.

    A camera that sees no further than a vehicle keeps its distance needs none.
    """
    middle_px = np.array([np.mean(shares), 0.3]) * camera.size
    if camera.ahead * camera.to_road(middle_px)[1] < _MIN_GAP_M:
        return None
    cell_m, rows, columns = 2 * whole.cell_m, _MAX_ROWS * 5 // 8, _SIDE_BLOCKS * BLOCK_COLUMNS
    corners_px = np.array([(share, 1 - camera.rig.bonnet) for share in shares]) * camera.size
    corners_m = camera.to_road(corners_px)
    if np.isnan(corners_m).any():
        return None
    x_m, y_m = corners_m[np.abs(corners_m[:, 0]).argmin()]
    left_m = x_m - (corners_m[:, 0].sum() < 0) * columns * cell_m
    grid = Grid(left_m, y_m - (camera.ahead < 0) * rows * cell_m, cell_m, columns, rows)
    cells = np.stack(np.meshgrid(np.arange(0, columns, 4), np.arange(0, rows, 4)), axis=-1) + 2
    points_m = cells * cell_m + (grid.left_m, grid.start_m)
    across = camera.to_pixels(points_m)[..., 0] / camera.size.width
    usable = _shows_motion(camera, points_m) & (across > shares[0]) & (across < shares[1])
    return FrameMatcher(grid, usable.repeat(4, 0).repeat(4, 1)) if usable.mean() > 0.04 else None


def _shows_motion(camera: Camera, points_m: Doubles) -> NDArray[np.bool_]:
    is_near = camera.ahead * points_m[..., 1] <= (camera.rig.far_m or np.inf)
    is_sharp = camera.pixel_m(points_m)[..., 1] < _MAX_PIXEL_M
    return np.asarray(camera.sees(points_m) & is_near & is_sharp)
