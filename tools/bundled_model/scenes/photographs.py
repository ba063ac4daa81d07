"""The public photographs, seen anew, and their cracks moved to other pavement."""

from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size
from tools.bundled_model.scenes.canvas import Canvas, Is, View
from tools.bundled_model.scenes.chance import Array, Chance, blur, ramp

HORIZON_ROW = -120
"""Of a road frame, where its lane's edges meet."""


class Photographs:
    """N×H×W×4 on disk, RGB and the label, so that processes share one copy in memory."""

    def __init__(self, file: Path, in_perspective: bool) -> None:
        self._all: Array = np.load(file, mmap_mode="r")
        self._in_perspective = in_perspective

    def __len__(self) -> int:
        return len(self._all)

    def canvas(self, chance: Chance, size: Size, aim: Is | None = None) -> Canvas:
        photograph, middle = self._place(chance, aim)
        upright = self._in_perspective and chance.odds(0.7)
        zoom = chance.scale(0.5, 2.3) if self._in_perspective else chance.scale(0.45, 3)
        roll = chance.normal(0, 0.08) if upright else chance.uniform(0, 2 * np.pi)
        cos, sin = np.cos(roll) / zoom, np.sin(roll) / zoom
        # A camera that looks further down sees the road less foreshortened.
        tall = chance.scale(0.8, 2) if self._in_perspective else chance.scale(0.8, 1.25)
        linear = np.array([[cos, sin], [-sin / tall, cos / tall]]) * (chance.choice([-1, 1]), 1)
        to_source = np.column_stack([linear, middle - linear @ (np.array(size) / 2)])

        def warp(flags: int) -> Array:
            flags |= cv2.WARP_INVERSE_MAP
            return cv2.warpAffine(photograph, to_source, size, None, flags, cv2.BORDER_REFLECT_101)

        view = View.of(size, 1, np.inf, chance.uniform(0, 6.3), 0)
        if upright:
            depth_px = max(middle[1], 150) - HORIZON_ROW
            horizon_px = max(zoom * tall * depth_px, 0.8 * size.height)
            view = View.of(size, min(1, tall * depth_px / 1100), horizon_px, 0, roll)
        label = _redrawn(warp(cv2.INTER_NEAREST)[..., 3].copy(), zoom)
        return Canvas.of(warp(cv2.INTER_LINEAR), label, view)

    def _place(self, chance: Chance, aim: Is | None) -> tuple[Array, Array]:
        """A photograph and a point of it, which is near `aim` if one of a few tried has that."""
        for index in chance.integers(len(self), size=4):
            photograph = self._all[index]
            rows, columns = np.nonzero(photograph[::6, ::6, 3] == aim) if aim else ((), ())
            if len(rows):
                at = chance.integers(len(rows))
                return photograph, 6 * np.array([columns[at], rows[at]]) + chance.normal(0, 40, 2)
        return photograph, chance.uniform(0.15, 0.85, 2) * photograph.shape[1::-1]


def transplant(donor: Canvas, canvas: Canvas, chance: Chance) -> None:
    """The donor's cracks, as a share of the light around them, onto the canvas's pavement."""
    crack = (donor.label == Is.CRACK).view(np.uint8)
    near = cv2.dilate(crack, np.ones((7, 7), np.uint8)).astype(np.float32)
    grey, away = donor.planes[1], 1 - near
    usual = float(np.median(grey[::8, ::8]))
    around = (blur(grey * away, 9) + 0.02 * usual) / (blur(away, 9) + 0.02) + 1
    room = blur((canvas.label == Is.PAVEMENT).astype(np.float32), 1)
    light = (grey / around).clip(0.02, 1.3) ** chance.scale(0.7, 1.6)
    canvas.darken((1 - light) * room * ramp(blur(near, 1.5), 0.3, 0.9))
    canvas.label[(near > 0) & (room > 0.1) & (donor.label >= Is.UNKNOWN)] = Is.UNKNOWN
    canvas.label[(crack > 0) & (room > 0.7)] = Is.CRACK


def _redrawn(label: Array, zoom: float) -> Array:
    """Enlarged, its cracks are not left in steps, and shrunk, no thinner than a model can draw."""
    label[label == Is.LOOK_ALIKE] = Is.SOMETHING_ELSE
    crack = label == Is.CRACK
    share = blur(crack.astype(np.float32), max(0.9, 0.5 * zoom))
    label[crack] = Is.UNKNOWN
    label[share > np.interp(zoom, (0.5, 1.1), (0.24, 0.5))] = Is.CRACK
    return label
