"""The rows at the bottom and the top of the picture that the vehicle or burnt-in text hides.

An edge that lies across the flow, in the same place in most frames of a moving camera, travels with
the camera. Lane markings stay in place too, but they lie along the flow.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.self_calibration.tracking import Grey, Pair, RoadTracker

_MIN_FRAMES = 8
_BONNET_GRADIENT, _TEXT_GRADIENT = 1.5, 8
"""In grey levels a pixel. A reflection in the windscreen is fainter than text."""
_TEXT_SHARE = 0.15
"""Cameras print their text within this share of the height from the top or the bottom."""
_MIN_TEXT_COLUMNS, _MIN_BONNET_COLUMNS = 0.02, 0.4
"""Shares of the lane's width in the picture. A bonnet is wider than any vehicle ahead."""
_CURVE_SHARE = 0.04
"""How far a bonnet's highest point may rise above the row in which it hides half the road."""
_MARGIN = 0.01


def find_hidden_shares(camera: Camera, pairs: Sequence[Pair]) -> tuple[float, float]:
    """The rig's `bonnet` and `banner`, as far as these pairs of a moving camera show them."""
    frames = [pair.before for pair in pairs]
    if len(frames) < _MIN_FRAMES:
        return 0, 0
    height, width = frames[0].shape
    lattice = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) + 0.5
    pixels = lattice * np.divide(camera.size, (width, height))
    road_m = camera.to_road(pixels[::4, ::4]).repeat(4, 0).repeat(4, 1)[:height, :width]
    on_road = road_m[..., 1] < 12 * camera.height_m
    faint, strong = _fixed_edges(camera, frames, pixels) & on_road
    in_lane = np.abs(road_m[..., 0]) < camera.rig.lane_width_m / 2

    text, band = strong & in_lane, round(_TEXT_SHARE * height)
    enough = _MIN_TEXT_COLUMNS * width
    bottom, top = (_depth(each[:band], enough) for each in (text[::-1], text))
    # An edge with moving road below it is the vehicle's shadow, or a reflection.
    below = _below_the_road(camera, pairs)
    share, is_no_road = below or (0.5, False)
    lowest = round(share * height) if is_no_road else 0
    outline = faint if below else strong
    outline[: round((1 - share - _CURVE_SHARE) * height)] = False
    if outline.any(axis=0).mean() >= _MIN_BONNET_COLUMNS:
        lowest = max(lowest, _depth((outline & in_lane)[::-1], 0.1 * width))
    bonnet, banner = (rows and rows / height + _MARGIN for rows in (max(bottom, lowest), top))
    return round(bonnet, 2), round(banner, 2)


def _fixed_edges(
    camera: Camera, frames: Sequence[Grey], pixels: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Two masks: of all such edges, and of those as strong as text."""
    right, down, forward = camera.axes[:, 1]
    flow = (pixels - np.divide(camera.size, 2)) * forward - camera.focal_px * np.array(
        [right, down]
    )
    across, along = cv2.split((flow / (np.hypot(*flow.T).T[..., None] + 1e-9)).astype(np.float32))
    signs, total = np.zeros((2, *frames[0].shape), np.float32)
    for grey in frames:
        dx, dy = (cv2.Sobel(grey, cv2.CV_32F, *each, scale=1 / 8) for each in ((1, 0), (0, 1)))
        gradient = dx * across + dy * along
        is_across = 8 * gradient**2 > dx**2 + dy**2
        signs += np.sign(gradient) * (is_across & (np.abs(gradient) > _BONNET_GRADIENT))
        total += gradient
    # By chance, the sum of n signs has a standard deviation of √n at most.
    fixed = (np.abs(signs) > max(0.55 * len(frames), 2.8 * len(frames) ** 0.5)).astype(np.uint8)
    edges = fixed * cv2.boxFilter(fixed, -1, (9, 5), normalize=False) >= 6
    return np.array([edges, edges & (np.abs(total) > _TEXT_GRADIENT * len(frames))])


def _depth(edges: NDArray[np.bool_], enough: float) -> int:
    """How many of the first rows hold the edges, but for those of a few stray columns."""
    depths = np.where(edges.any(axis=0), len(edges) - edges[::-1].argmax(axis=0), 0)
    return int(np.sort(depths)[-max(3, round(enough / 2))]) * bool(np.sum(depths > 0) >= enough)


def _below_the_road(camera: Camera, pairs: Sequence[Pair]) -> tuple[float, bool] | None:
    """The share of the height in which the road matches poorly, and whether it does not at all."""
    if not (agreement := RoadTracker(camera).agreement(pairs)):
        return None
    rows, match = agreement
    usual = np.quantile(match, 0.75)
    last = np.flatnonzero(np.convolve(match, np.ones(7) / 7, "same") >= usual / 2).max(initial=0)
    return 1 - float(rows[last]), len(match) - last > 5 and match[last:].mean() < usual / 5
