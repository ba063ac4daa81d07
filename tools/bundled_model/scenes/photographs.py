"""Real photographs as the start of a scene: random crops, and cracks pasted onto other pavement."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size
from tools.bundled_model.scenes.canvas import Array, Canvas, Label, Rng, View, blur, dilate, ramp

HORIZON_ROW = -120
"""The row at which the lane's edges meet in the road dataset's frames."""


class PhotoStack:
    """Photographs of one size and their labels, memory-mapped so that processes share one copy."""

    def __init__(
        self, stem: Path, labels: str, zooms: Sequence[float], *, oblique: bool = False
    ) -> None:
        self._images = np.load(f"{stem}.images.npy", mmap_mode="r")
        self._labels = np.load(f"{stem}.{labels}.npy", mmap_mode="r")
        self._zooms, self._oblique = zooms, oblique

    def random_crop(self, rng: Rng, size: Size, around: Label | None, zoom: float = 0) -> Canvas:
        """A rotated and mirrored crop, if possible near `around`. A `zoom` of 0 is a random one.

        Any zoom is capped in a small crop, which is going to be enlarged again.
        """
        index, middle = self._pick_centre(rng, around)
        upright = self._oblique and rng.bernoulli(0.7)
        if not zoom:
            any_zoom = self._oblique or rng.bernoulli(0.5)
            zoom = rng.log_uniform(*(self._zooms if any_zoom else (0.7, 1.3)))
        zoom = min(zoom, size.height / 80)
        roll = rng.normal(0, 0.08) if upright else rng.uniform(0, 2 * np.pi)
        cos, sin = np.cos(roll) / zoom, np.sin(roll) / zoom
        # A camera that looks further down sees the road less foreshortened.
        tall = rng.log_uniform(0.8, 2) if self._oblique else rng.log_uniform(0.8, 1.25)
        linear = np.array([[cos, sin], [-sin / tall, cos / tall]]) * (rng.choice([-1, 1]), 1)
        to_source = np.column_stack([linear, middle - linear @ (np.array(size) / 2)])

        def warp(stack: Array, flags: int) -> Array:
            flags, border = flags | cv2.WARP_INVERSE_MAP, cv2.BORDER_REFLECT_101
            return cv2.warpAffine(stack[index], to_source, size, None, flags, border)

        view = View.from_camera(size, yaw=rng.uniform(0, 6.3))
        if upright:
            depth_px = max(middle[1], 150) - HORIZON_ROW
            horizon_px = max(zoom * tall * depth_px, 0.8 * size.height)
            squash = min(1, tall * depth_px / 1100)
            view = View.from_camera(size, squash=squash, horizon_px=horizon_px)
        label = _smooth_label(warp(self._labels, cv2.INTER_NEAREST), zoom)
        return Canvas.from_image(warp(self._images, cv2.INTER_LINEAR), label, view)

    def _pick_centre(self, rng: Rng, around: Label | None) -> tuple[int, Array]:
        """A photograph and a point in it. Up to four are searched for a pixel of `around`.

        Of hard negatives, most photographs have a speck, so the one that has most is taken.
        """
        indices = rng.integers(len(self._labels), size=4).tolist()
        if around == Label.HARD_NEGATIVE:
            indices.sort(key=lambda at: -np.count_nonzero(self._labels[at, ::6, ::6] == around))
        for index in indices:
            label = self._labels[index]
            rows, columns = np.nonzero(label[::6, ::6] == around) if around else ((), ())
            if len(rows):
                at = rng.integers(len(rows))
                return index, 6 * np.array([columns[at], rows[at]]) + rng.normal(0, 40, 2)
        return index, rng.uniform(0.15, 0.85, 2) * label.shape[::-1]


class Library:
    """The labelled photographs that scenes may start from, as `library` wrote them."""

    def __init__(self, folder: Path, labels: str) -> None:
        self.roads = PhotoStack(folder / "roads", labels, (0.5, 1.1), oblique=True)
        self.walls = PhotoStack(folder / "walls", labels, (0.45, 4))
        self.crack_sc = PhotoStack(folder / "crack_sc", labels, (0.5, 3.5))
        self.sut = PhotoStack(folder / "sut", labels, (0.45, 4))


def erase_cracks(canvas: Canvas, rng: Rng) -> None:
    """Cover a photograph's cracks with its own pavement from nearby, in the light that is there."""
    cracked = np.isin(canvas.label, (Label.REAL_CRACK, Label.UNKNOWN)).astype(np.float32)
    cover = ramp(blur(cracked, 5), 0.005, 0.05)
    kept = 1.001 - cover
    light = blur(canvas.planes[1] * kept, 12) / blur(kept, 12) + 1
    offset = np.rint(rng.direction() * rng.uniform(40, 90)).astype(int).tolist()
    cracked_too = np.roll(cracked, offset, (0, 1))
    grain = np.roll(canvas.planes / light, offset, (1, 2))
    canvas.paint(cover, grain * light, hides=Label.PAVEMENT)
    canvas.label[blur(cover * cracked_too, 2) > 0.1] = Label.UNKNOWN


def paste_cracks(source: Canvas, canvas: Canvas, rng: Rng) -> None:
    """Darken the canvas's pavement as much as the source's cracks darken their surroundings."""
    crack = source.label == Label.REAL_CRACK
    near = dilate(crack, 3).astype(np.float32)
    grey, away = source.planes[1], 1 - near
    median = float(np.median(grey[::8, ::8]))
    background = (blur(grey * away, 9) + 0.02 * median) / (blur(away, 9) + 0.02) + 1
    paved = blur((canvas.label == Label.PAVEMENT).astype(np.float32), 1)
    light = (grey / background).clip(0.02, 1.3) ** rng.log_uniform(0.7, 1.6)
    canvas.darken((1 - light) * paved * ramp(blur(near, 1.5), 0.3, 0.9))
    canvas.label[(near > 0) & (paved > 0.1) & (source.label >= Label.UNKNOWN)] = Label.UNKNOWN
    canvas.label[crack & (paved > 0.7)] = Label.CRACK


def _smooth_label(label: Array, zoom: float) -> Array:
    """Remove the steps from enlarged cracks, and keep shrunken ones wide enough to predict."""
    label[label == Label.HARD_NEGATIVE] = Label.OTHER
    crack = label == Label.REAL_CRACK
    share = blur(crack.astype(np.float32), max(0.9, 0.5 * zoom))
    label[crack] = Label.UNKNOWN
    label[share > np.interp(zoom, (0.5, 1.1), (0.24, 0.5))] = Label.REAL_CRACK
    return label
