"""Point correspondences between two frames: in the scenery, on the road, or far apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.camera import Camera
from edgecrack_runtime.arrays import Doubles, Floats, RgbImage

Grey: TypeAlias = NDArray[np.uint8]

_THUMBNAIL_PIXELS = 640 * 360
_MAX_ROUND_TRIP_PX = 0.5
_STILL_PX = 0.2
"""A point that moves less is on the vehicle, or too far away to tell anything."""
_DEPTH_RATIO = 2.6
"""The road is tracked from the nearest row to one this many times as far."""
_MIN_PEAK_SIGMAS = 7
_STILL_CELLS = 2


class Tracks(NamedTuple):
    """The same points in both frames (n×2), in pixels of the full frame."""

    before: Doubles
    after: Doubles
    still: int = 0
    """How many more points did not move."""


NO_TRACKS = Tracks(np.empty((0, 2)), np.empty((0, 2)))


@dataclass(frozen=True, eq=False)
class Pair:
    """Thumbnails of two frames."""

    before: Grey
    after: Grey
    scale: Doubles
    """The full frame's pixels for each of a thumbnail's, across and down."""

    @classmethod
    def of(cls, before: Grey, after: Grey, camera: Camera) -> "Pair":
        return cls(before, after, np.divide(camera.size, before.shape[::-1]))

    @cached_property
    def is_moving(self) -> bool:
        """Whether the fine detail changed in most of the picture's lower half."""
        lower = (each[len(each) // 2 :].astype(np.float32) for each in (self.before, self.after))
        a, b = (cv2.blur(each, (3, 3)) - cv2.blur(each, (9, 9)) for each in lower)
        change, energy = (
            cv2.resize(x * x, (8, 4), interpolation=cv2.INTER_AREA) for x in (a - b, a)
        )
        return bool(np.mean(change > 0.5 * energy + 0.02) > 0.4)

    def in_frame(self, before_px: Floats, after_px: Floats) -> Tracks:
        return Tracks((before_px + 0.5) * self.scale, (after_px + 0.5) * self.scale)


def thumbnail(frame: RgbImage) -> Grey:
    """Of a large frame it averages four samples a pixel, which is all that tracking needs."""
    height, width = frame.shape[:2]
    factor = max(1, round((width * height / _THUMBNAIL_PIXELS) ** 0.5))
    size, picture = (width // factor, height // factor), frame
    if factor > 2:
        picture = np.asarray(
            cv2.resize(frame, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_NEAREST), np.uint8
        )
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), np.uint8)


class SceneryTracker:
    """KLT on corners all over the picture. It needs distant things, so a horizon in view."""

    def __init__(self, camera: Camera, corners: int) -> None:
        self._rig, self._corners = camera.rig, corners

    def __call__(self, pair: Pair) -> Tracks:
        height, width = pair.before.shape
        top, bottom = round(height * self._rig.banner), round(height * (1 - self._rig.bonnet))
        half = cv2.pyrDown(pair.before[top:bottom])
        spacing = 0.25 * (width * height / self._corners) ** 0.5
        corners = cv2.goodFeaturesToTrack(half, self._corners, 0.004, spacing)
        if corners is None:
            return NO_TRACKS
        start = np.asarray(2 * corners.reshape(-1, 2) + (0, top), np.float32)
        start, end = _lucas_kanade(pair.before, pair.after, start, window=13, levels=3)
        moves = np.linalg.norm(end - start, axis=1) > _STILL_PX
        return pair.in_frame(start[moves], end[moves])._replace(still=int(np.sum(~moves)))


class RoadTracker:
    """Tracks the road in bird's-eye views, in which it only shifts, however fast it passes.

    The camera need only be roughly right: the points are mapped back to where they were seen.
    """

    def __init__(self, camera: Camera, cells: int = 192) -> None:
        self._cells = cells
        self._corners_px = _nearest_road_px(camera)

    def __call__(self, pair: Pair) -> Tracks:
        if self._corners_px is None:
            return NO_TRACKS
        to_thumbnail, (before, after) = self._rectify(pair)
        shift, sigmas = _correlate(before, after)
        if sigmas < _MIN_PEAK_SIGMAS:
            return NO_TRACKS
        low, high = np.maximum(0, -shift), self._cells - np.maximum(0, shift)
        crops = [
            np.clip(128 + 50 * view[y : y + high[1] - low[1], x : x + high[0] - low[0]], 0, 255)
            for view, (x, y) in ((before, low), (after, low + shift))
        ]
        lattice = np.meshgrid(*(np.linspace(6, n - 7, max(2, n // 17)) for n in high - low))
        start = np.stack(lattice, axis=-1).reshape(-1, 2).astype(np.float32)
        first, second = (crop.astype(np.uint8) for crop in crops)
        start, end = _lucas_kanade(first, second, start, window=21, levels=1)
        if not len(start):
            return NO_TRACKS
        cells = np.array([start + low, end + low + shift])
        return pair.in_frame(*np.asarray(cv2.perspectiveTransform(cells, to_thumbnail)))

    def match_sigmas(self, pair: Pair) -> float:
        """How clearly the road of one frame is that of the other, shifted."""
        return 0 if self._corners_px is None else _correlate(*self._rectify(pair)[1])[1]

    def agreement(self, pairs: Sequence[Pair]) -> tuple[Doubles, Doubles] | None:
        """Rows, as shares of the height, and how well each matches the road further off."""
        n, (totals, counts) = self._cells, np.zeros((2, self._cells))
        for pair in pairs if self._corners_px is not None else ():
            to_thumbnail, views = self._rectify(pair)
            (x, y), sigmas = _correlate(*views)
            if sigmas >= _MIN_PEAK_SIGMAS:
                far, near = views if y > 0 else views[::-1]
                far = np.roll(far, x if y > 0 else -x, axis=1)[: n - abs(y)]
                totals[abs(y) :] += (far * near[abs(y) :])[:, n // 4 : -n // 4].mean(axis=1)
                counts[abs(y) :] += 1
        if not counts.any():
            return None
        cells = np.column_stack([np.full(n, n / 2), np.arange(n)])[None]
        rows = np.asarray(cv2.perspectiveTransform(cells, to_thumbnail))[0, :, 1] / len(pair.before)
        return rows[counts > 0], totals[counts > 0] / counts[counts > 0]

    def _rectify(self, pair: Pair) -> tuple[Doubles, list[Floats]]:
        """The road's texture in both frames, and the homography from its cells to a thumbnail."""
        assert self._corners_px is not None
        n = self._cells
        cells = np.array([[0, 0], [n - 1, 0], [n - 1, n - 1], [0, n - 1]], np.float32)
        corners = (self._corners_px / pair.scale - 0.5).astype(np.float32)
        to_thumbnail = np.asarray(cv2.getPerspectiveTransform(cells, corners), np.float64)
        samples = 2 if np.ptp(corners, axis=0).max() > 1.5 * n else 1
        from_sample = np.diag([1 / samples, 1 / samples, 1.0])
        from_sample[:2, 2] = (1 / samples - 1) / 2
        views = []
        for grey in pair.before, pair.after:
            view = cv2.warpPerspective(
                grey,
                to_thumbnail @ from_sample,
                (samples * n, samples * n),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
            view = cv2.resize(view.astype(np.float32), (n, n), interpolation=cv2.INTER_AREA)
            detail = cv2.GaussianBlur(view, (3, 3), 0.7) - cv2.blur(view, (9, 9))
            # Dividing by the local contrast makes the aggregate count as much as paint or text.
            detail = detail / (cv2.blur(np.abs(detail), (9, 9)) + 0.3)
            views.append(np.asarray(detail - detail.mean(axis=0), np.float32))
        return to_thumbnail, views


def is_slow(pair: Pair) -> bool:
    """Whether the near road moves by less than an eighth of the picture."""
    height, width = pair.before.shape
    lattice = np.meshgrid(np.linspace(0.2, 0.8, 8) * width, np.linspace(0.65, 0.85, 4) * height)
    points = np.stack(lattice, axis=-1).reshape(-1, 2).astype(np.float32)
    start, end = _lucas_kanade(pair.before, pair.after, points, window=15, levels=3)
    flow_px = np.linalg.norm(end - start, axis=1)
    return bool(np.sum((flow_px > 2 * _STILL_PX) & (flow_px < height / 8)) > 0.6 * len(points))


def match_features(pair: Pair) -> Tracks:
    """SIFT, for frames that are metres apart."""
    sift = cv2.SIFT.create(1500, contrastThreshold=0.015)
    (first, a), (second, b) = (sift.detectAndCompute(x, None) for x in (pair.before, pair.after))
    if min(len(first), len(second)) < 2:
        return NO_TRACKS
    matches = [m for m, n in cv2.BFMatcher().knnMatch(a, b, k=2) if m.distance < 0.75 * n.distance]
    points = [(first[m.queryIdx].pt, second[m.trainIdx].pt) for m in matches]
    start, end = np.array(points, np.float32).reshape(-1, 2, 2).transpose(1, 0, 2)
    moves = np.linalg.norm(end - start, axis=1) > 1
    return pair.in_frame(start[moves], end[moves])


def _nearest_road_px(camera: Camera) -> Doubles | None:
    """The corners of a rectangle of road, from far left to near left, or None if there is none."""
    (width, height), rig = camera.size, camera.rig
    rows = height * np.linspace(1 - rig.bonnet, rig.banner, 60)
    across = np.array([0, width / 2, width / 2 + 1, width])
    pixels = np.stack(np.meshgrid(across, rows, indexing="ij"), axis=-1)
    left, middle, beside, right = camera.to_road(pixels)
    pixel_m = np.linalg.norm(beside - middle, axis=1)
    far = np.count_nonzero(pixel_m < _DEPTH_RATIO * pixel_m[0]) - 1
    if far < 3:
        return None
    sides = np.array([left[0], right[0]])
    # The rectangle is square to the picture, so that a yawed camera loses none of its width.
    sideways = (beside[0] - middle[0]) / pixel_m[0]
    half_m = min(np.nan_to_num(np.abs((sides - middle[0]) @ sideways), nan=np.inf).min(), 2)
    ends = ((far, -1), (far, 1), (0, 1), (0, -1))
    corners_px = camera.to_pixels(np.array([middle[r] + s * half_m * sideways for r, s in ends]))
    return corners_px if np.isfinite(corners_px).all() else None


def _correlate(before: Floats, after: Floats) -> tuple[NDArray[np.intp], float]:
    """The shift (x, y) from one view to the other, and by how many sigmas it stands out.

    Shifts with no part along the road are left out: text and reflections match there.
    """
    n = len(before)
    reach = np.array([n // 3, n * 5 // 6])
    padded = np.zeros([cv2.getOptimalDFTSize(n + each) for each in reach[::-1]], np.float32)
    spectra = []
    for view in after, before:
        padded[:n, :n] = view
        spectra.append(cv2.dft(padded, nonzeroRows=n))
    product = cv2.mulSpectrums(spectra[0], spectra[1], 0, conjB=True)
    xs, ys = (np.arange(-each, each + 1) for each in reach)
    score = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT)[ys][:, xs]
    score = score / np.sqrt(np.outer(n - np.abs(ys), n - np.abs(xs)), dtype=np.float32)
    peaks = np.where(score == cv2.dilate(score, np.ones((5, 5), np.uint8)), score, 0)
    peaks[np.abs(ys) <= _STILL_CELLS] = 0
    row, column = divmod(int(peaks.argmax()), len(xs))
    sigma = 1.48 * float(np.median(np.abs(score[::3, ::3]))) + 1e-6
    return np.array([xs[column], ys[row]]), float(peaks[row, column]) / sigma


def _lucas_kanade(
    before: Grey, after: Grey, start: Floats, *, window: int, levels: int
) -> tuple[Floats, Floats]:
    """Keeps the points that, tracked back again, return to where they started."""
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02

    def track(first: Grey, second: Grey, points: Floats) -> Floats:
        moved, found, _ = cv2.calcOpticalFlowPyrLK(
            first, second, points, points.copy(), None, None, (window, window), levels, criteria
        )
        return np.where(found, moved, -1e3).astype(np.float32)

    end = track(before, after, start)
    is_good = np.linalg.norm(track(after, before, end) - start, axis=1) < _MAX_ROUND_TRIP_PX
    return start[is_good], end[is_good]
