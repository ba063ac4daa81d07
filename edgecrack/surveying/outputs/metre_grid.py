"""Squares of one metre on a frame. If the rig is right, they lie on the road."""

import math

import cv2
import numpy as np
from PIL import Image

from edgecrack.surveying.camera import Camera, Doubles
from edgecrack.surveying.window import Window
from edgecrack_runtime.arrays import RgbImage

_GRID, _WINDOW = (255, 220, 0), (0, 230, 120)
_BEYOND_M = 2 + 8j


def with_metre_grid(frame: RgbImage, camera: Camera, window: Window) -> Image.Image:
    drawn, weight = frame.copy(), max(1, round(max(camera.size) / 900))
    left, right = (
        math.floor(window.left_m - _BEYOND_M.real),
        math.ceil(window.right_m + _BEYOND_M.real),
    )
    start, end = (
        math.floor(window.start_m - _BEYOND_M.imag),
        math.ceil(window.end_m + _BEYOND_M.imag),
    )

    def draw(
        corners_m: list[tuple[float, float]], colour: tuple[int, int, int], width: int
    ) -> None:
        points_m: Doubles = np.linspace(corners_m[:-1], corners_m[1:], 400, axis=1).reshape(-1, 2)
        seen, pixels = camera.sees(points_m), np.nan_to_num(camera.to_pixels(points_m))
        for run in np.split(np.arange(len(seen)), np.flatnonzero(np.diff(seen)) + 1):
            if seen[run[0]]:
                path = np.rint((pixels[run] - 0.5) * 16).astype(np.int32)
                cv2.polylines(drawn, [path], False, colour, width, cv2.LINE_AA, 4)

    for x_m in range(left, right + 1):
        draw([(x_m, start), (x_m, end)], _GRID, weight)
    for y_m in range(start, end + 1):
        draw([(left, y_m), (right, y_m)], _GRID, weight)
    xs_m, ys_m = (window.left_m, window.right_m), (window.start_m, window.end_m)
    draw(
        [(xs_m[x], ys_m[y]) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))],
        _WINDOW,
        2 * weight,
    )

    last_y = math.inf
    for y_m in range(start, end + 1)[:: camera.ahead]:
        spot_m = np.array([0.0, y_m])
        x, y = np.nan_to_num(camera.to_pixels(spot_m)).round().astype(int).tolist()
        if camera.sees(spot_m) and abs(y - last_y) > 20 * weight:
            for colour, width in (((0, 0, 0), 3 * weight), (_GRID, weight)):
                label, at = f"{camera.ahead * y_m} m", (x + 5 * weight, y - 4 * weight)
                cv2.putText(
                    drawn,
                    label,
                    at,
                    cv2.FONT_HERSHEY_SIMPLEX,
                    0.5 * weight,
                    colour,
                    width,
                    cv2.LINE_AA,
                )
            last_y = y
    return Image.fromarray(drawn)
