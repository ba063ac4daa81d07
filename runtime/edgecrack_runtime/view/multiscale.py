"""Multiscale inference, for images that lose hairline cracks when resized to the model's size.

The finest scale is about a third of the image's size, at which hairlines are still visible. The
crack in a close-up is too wide for the model at that scale, so the scale is halved repeatedly, down
to the model's own size. Each scale runs in tiles, and the results are fused.

The constants were chosen on validation images, with `tools/benchmarks/large_pictures.py`.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edgecrack_runtime.arrays import Floats, Mask, RgbImage, Size, image_size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine, NotFiniteError, Prediction
from edgecrack_runtime.engines.pooled import PooledEngine
from edgecrack_runtime.preprocess import SQUARE_CUBIC, box_average, resize_bilinear, resize_planes
from edgecrack_runtime.view.tiles import make_tiles, smallest_tile_size, tile_size
from edgecrack_runtime.yuv import Picture, YuvImage, to_rgb

MAX_DOWNSCALE = 3
"""An image that would have to be reduced by more than this factor gets several scales."""
_FINEST_DOWNSCALE = 8 / 3
"""At this factor the finest cracking measures as long as in 1080p. At 3, a third is lost."""
_FULL_HD_SIDE, _MIN_SIZE_FOR_FULL_HD = 1920, 512
"""512 is the default of `train`. 1080p is 3.75 times that, near enough to 3 for one pass."""
_MIN_SCALE_RATIO = 1.3
"""A scale must be this much finer than the model's own size for both to be worth running."""
_CLOSE_UP_WIDTH_PX = 2.75, 4
"""As the mean crack width at the model's size crosses this range, an image becomes a close-up."""
_MAX_DROPPED_SHARE = 0.45, 0.6
"""The share of crack length that averaging may remove. Over this range its weight fades to 0."""


@dataclass(frozen=True)
class Multiscale:
    card: Card
    at_finest_size: bool = False
    """The images are already reduced to their finest scale, as a survey's strips are."""

    def applies_to(self, image: Size) -> bool:
        size = self.card.preprocessing.size
        if self.at_finest_size:
            return max(image) > size
        in_one_pass = _FULL_HD_SIDE if size >= _MIN_SIZE_FOR_FULL_HD else 0
        return max(image) > max(MAX_DOWNSCALE * size, in_one_pass)

    def finest_size(self, image: Size) -> Size:
        if self.at_finest_size:
            return image
        return Size(*(max(1, round(side / _FINEST_DOWNSCALE)) for side in image))

    def tile_size(self, scale: Size) -> Size:
        preprocessing = self.card.preprocessing
        if preprocessing.resize == SQUARE_CUBIC:  # It would stretch a smaller tile.
            return tile_size(scale, preprocessing.size)
        return smallest_tile_size(scale, preprocessing.size, preprocessing.stride)

    def probabilities(self, engine: Engine, image: Picture) -> Floats:
        """Crack probabilities at `finest_size`. No network input exceeds the model's size."""
        size, preprocessing = self.finest_size(image_size(image)), self.card.preprocessing
        scale = to_rgb(image) if self.at_finest_size else _downscale(image, size)
        fine = _sigmoid(self._tiled_logits(engine, scale))
        if max(size) <= _MIN_SCALE_RATIO * preprocessing.size:
            return fine
        coarser = [self._logits(engine, scale, preprocessing.input_size(size))]
        while max(image_size(scale)) / 2 > _MIN_SCALE_RATIO * preprocessing.size:
            scale = box_average(scale, 2)
            coarser.append(self._tiled_logits(engine, scale))
        return _fuse_scales(fine, coarser, self.card.threshold)

    def _logits(self, engine: Engine, image: RgbImage, size: Size) -> Floats:
        logits = engine.logits(self.card.preprocessing.apply(image))
        if not np.isfinite(logits).all():
            raise NotFiniteError
        return resize_bilinear(logits, size)

    def _tiled_logits(self, engine: Engine, scale: RgbImage) -> Floats:
        size = image_size(scale)
        tile_input = self.tile_size(size)
        tiles = make_tiles(size, self.card.preprocessing.size, tile_input)
        map_tiles = engine.map if isinstance(engine, PooledEngine) else map
        parts = map_tiles(
            lambda tile: self._logits(engine, scale[tile.window.slices], tile_input), tiles
        )
        logits = np.full(scale.shape[:2], -np.inf, np.float32)
        for tile, part in zip(tiles, parts, strict=True):
            core = logits[tile.core.slices]
            np.maximum(core, part[tile.core_in_window.slices], out=core)
        return logits


class MultiscalePredictor:
    """Runs large frames at several scales, and passes the others straight to the engine."""

    def __init__(self, engine: Engine, multiscale: Multiscale) -> None:
        self._engine, self._multiscale, self.slots = engine, multiscale, engine.slots
        self._pending: list[Picture | None] = []

    def submit(self, frame: Picture) -> None:
        if self._multiscale.applies_to(image_size(frame)):
            self._pending.append(frame)
        else:
            self._engine.submit(frame)
            self._pending.append(None)

    def collect(self) -> Prediction:
        """A large frame is only started here, because its tiles fill the engine's slots."""
        if (frame := self._pending.pop(0)) is None:
            return self._engine.collect()
        started_s = time.perf_counter()
        mask = self._multiscale.probabilities(self._engine, frame) > self._multiscale.card.threshold
        milliseconds = 1000 * (time.perf_counter() - started_s)
        return Prediction(mask, {"preprocess": 0.0, "inference": milliseconds})


def _downscale(image: Picture, size: Size) -> RgbImage:
    if isinstance(image, YuvImage):
        return np.asarray(cv2.convertScaleAbs(resize_planes(image, size)), np.uint8)
    return np.asarray(cv2.resize(box_average(image, int(_FINEST_DOWNSCALE)), size), np.uint8)


def _fuse_scales(fine: Floats, coarser: Sequence[Floats], threshold: float) -> Floats:
    """Fuse the finest scale's probabilities with the others' logits, coarsest first.

    The mean over the scales segments a wide crack completely, and removes the false positives on
    the texture around it. But it also removes hairlines, which only the finest scale detects. So
    the mean is used only for a close-up, and only if it keeps most of the crack length. Otherwise
    the coarser scales can only add to the finest.
    """
    size = image_size(fine)
    mean, wide = fine.copy(), np.zeros_like(fine)
    for logits in coarser:
        # The model's own size has double weight, so close-ups score as well as at that size alone.
        mean += (2 if logits is coarser[0] else 1) * _sigmoid(resize_bilinear(logits, size))
        # A coarse scale predicts thin cracks too wide. Erosion removes them, and keeps wide ones.
        core = np.asarray(cv2.erode(logits, np.ones((3, 3), np.uint8)), np.float32)
        np.maximum(wide, _sigmoid(resize_bilinear(core, size)), out=wide)
    mean /= len(coarser) + 2
    np.maximum(mean, wide, out=mean)
    union = np.maximum(fine, wide, out=wide)

    mask = union > threshold
    length_px = _estimate_length_px(mask)
    width_px = np.count_nonzero(mask) / length_px * max(coarser[0].shape) / max(size)
    dropped = 1 - _estimate_length_px(mean > threshold) / length_px
    weight = float(
        np.interp(width_px, _CLOSE_UP_WIDTH_PX, (0, 1))
        * np.interp(dropped, _MAX_DROPPED_SHARE, (1, 0))
    )
    return np.asarray(cv2.addWeighted(mean, weight, union, 1 - weight, 0, dst=mean), np.float32)


def _estimate_length_px(mask: Mask) -> float:
    """A quick estimate that is never 0. An outline has 8/π pixel edges per pixel of length."""
    edges = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return 1 + float(edges) * np.pi / 8


def _sigmoid(logits: Floats) -> Floats:
    """Overwrites `logits`."""
    odds_against = np.negative(logits, out=logits)
    cv2.exp(odds_against, odds_against)
    odds_against += 1
    return np.divide(1, odds_against, out=logits)
