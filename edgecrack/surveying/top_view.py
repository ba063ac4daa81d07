"""A frame's road, seen from above."""

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack.surveying.camera import Camera
from edgecrack.surveying.window import Grid
from edgecrack_runtime.arrays import RgbImage

_LATTICE_CELLS = 4
"""Where a cell lies in the frame is worked out for every fourth, and interpolated."""


class TopView:
    """Where the camera is the finer it is averaged, since sampling alone skips hairline cracks."""

    def __init__(self, camera: Camera, grid: Grid, *, grey: bool = False) -> None:
        self._size, self._grey = (grid.columns, grid.rows), grey
        x, y = ((np.arange(-1, n / _LATTICE_CELLS + 1) + 0.5) * _LATTICE_CELLS for n in self._size)
        lattice_m = np.stack(np.meshgrid(x, y), axis=-1) * grid.cell_m + (grid.left_m, grid.start_m)
        pixels = np.nan_to_num(camera.to_pixels(lattice_m))
        down, across = (np.diff(pixels, axis=axis) / _LATTICE_CELLS for axis in (0, 1))
        cell_px = np.median(np.abs(down[:, 1:]) + np.abs(across[1:]), axis=(0, 1))
        box_px = np.maximum(cell_px // 1.5, 1).astype(int)
        low = np.floor(pixels.min(axis=(0, 1)) - 1).clip(0).astype(int)
        high = np.minimum(pixels.max(axis=(0, 1)) + box_px + 1, camera.size).astype(int)
        boxes = (high - low) // box_px
        self._crop = tuple(map(slice, low[::-1], (low + boxes * box_px)[::-1]))
        self._boxes = tuple(boxes.tolist())

        finer = max(np.abs(steps / box_px).max() for steps in (down, across)) > 1.3
        samples = 2 if finer else 1
        margin = _LATTICE_CELLS * samples
        within = ((pixels - low) / box_px - 0.5).astype(np.float32)
        spots = cv2.resize(within, None, fx=margin, fy=margin)[margin:, margin:]
        self._map_x, self._map_y = cv2.split(spots[: samples * grid.rows, : samples * grid.columns])

    def __call__(self, frame: RgbImage) -> NDArray[np.uint8]:
        part: cv2.typing.MatLike = frame[self._crop]
        if self._grey:
            part = cv2.cvtColor(part, cv2.COLOR_RGB2GRAY)
        if part.shape[1::-1] != self._boxes:
            part = cv2.resize(part, self._boxes, interpolation=cv2.INTER_AREA)
        samples = cv2.remap(
            part, self._map_x, self._map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
        )
        return np.asarray(cv2.resize(samples, self._size, interpolation=cv2.INTER_AREA), np.uint8)
