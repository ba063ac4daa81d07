"""Pictures too large to be shrunk to the model's size: an image pyramid, in tiles.

The finest scale is about a third of the picture, where hairlines still show. The wide crack of a
close-up is too wide there, so the picture is also seen at each half of that, down to the model's
own size. The constants were chosen on validation images, with `tools/large_pictures.py`.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edgecrack_runtime.arrays import Floats, Mask, RgbImage, Size, size_of
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine, NotFiniteError, Prediction
from edgecrack_runtime.engines.pooled import PooledEngine
from edgecrack_runtime.preprocess import SQUARE_CUBIC, box_average, enlarge
from edgecrack_runtime.view.tiles import make_tiles, smallest_tile_size, tile_size

MOST_SHRINK = 3
_FINEST_SHRINK = 8 / 3
"""There the finest crazing keeps the length that it has in 1080p. At 3 it loses a third."""
_FULL_HD_SIDE, _LEAST_SIZE_FOR_FULL_HD = 1920, 512
"""`train` has that size by default. Its 3.75 is close enough to 3 to keep 1080p in one pass."""
_DISTINCT = 1.3
"""A scale must be this much finer than the model's own size for both to be worth running."""
_CLOSE_UP_WIDTH_PX = 2.75, 4
"""Of the mean crack at the model's own size. Between the two, a picture is a close-up in part."""
_MOST_DROPPED = 0.45, 0.6
"""The share of a close-up's crack length that the coarser scales may overrule; fading to none."""


@dataclass(frozen=True)
class Multiscale:
    card: Card
    at_finest_size: bool = False
    """The pictures come shrunk to their finest scale, as a survey's strips do."""

    def applies_to(self, picture: Size) -> bool:
        size = self.card.preprocessing.size
        if self.at_finest_size:
            return max(picture) > size
        in_one_pass = _FULL_HD_SIDE if size >= _LEAST_SIZE_FOR_FULL_HD else 0
        return max(picture) > max(MOST_SHRINK * size, in_one_pass)

    def finest_size(self, picture: Size) -> Size:
        if self.at_finest_size:
            return picture
        return Size(*(max(1, round(side / _FINEST_SHRINK)) for side in picture))

    def tile_size(self, scale: Size) -> Size:
        sizing = self.card.preprocessing
        if sizing.resize == SQUARE_CUBIC:  # It would stretch a smaller tile.
            return tile_size(scale, sizing.size)
        return smallest_tile_size(scale, sizing.size, sizing.stride)

    def probabilities(self, engine: Engine, picture: RgbImage) -> Floats:
        """At `finest_size`. The network never gets more than the model's size at once."""
        size, sizing = self.finest_size(size_of(picture)), self.card.preprocessing
        scale = picture
        if not self.at_finest_size:
            scale = np.asarray(cv2.resize(box_average(scale, int(_FINEST_SHRINK)), size), np.uint8)
        fine = _sigmoid(self._tiled_logits(engine, scale))
        if max(size) <= _DISTINCT * sizing.size:
            return fine
        coarser = [self._logits(engine, scale, sizing.input_size(size))]
        while max(size_of(scale)) / 2 > _DISTINCT * sizing.size:
            scale = box_average(scale, 2)
            coarser.append(self._tiled_logits(engine, scale))
        return _fused(fine, coarser, self.card.threshold)

    def _logits(self, engine: Engine, picture: RgbImage, size: Size) -> Floats:
        logits = engine.logits(self.card.preprocessing.apply(picture))
        if not np.isfinite(logits).all():
            raise NotFiniteError
        return enlarge(logits, size)

    def _tiled_logits(self, engine: Engine, scale: RgbImage) -> Floats:
        size = size_of(scale)
        seen = self.tile_size(size)
        tiles = make_tiles(size, self.card.preprocessing.size, seen)
        each = engine.map if isinstance(engine, PooledEngine) else map
        parts = each(lambda tile: self._logits(engine, scale[tile.seen.slices], seen), tiles)
        logits = np.full(scale.shape[:2], -np.inf, np.float32)
        for tile, part in zip(tiles, parts, strict=True):
            kept = logits[tile.kept.slices]
            np.maximum(kept, part[tile.kept_within.slices], out=kept)
        return logits


class MultiscalePredictor:
    """Other pictures go straight to the engine."""

    def __init__(self, engine: Engine, multiscale: Multiscale) -> None:
        self._engine, self._multiscale, self.slots = engine, multiscale, engine.slots
        self._in_order: list[RgbImage | None] = []

    def submit(self, frame: RgbImage) -> None:
        if self._multiscale.applies_to(size_of(frame)):
            self._in_order.append(frame)
        else:
            self._engine.submit(frame)
            self._in_order.append(None)

    def collect(self) -> Prediction:
        """A large picture's tiles keep the engine's slots busy, so it is only started here."""
        if (frame := self._in_order.pop(0)) is None:
            return self._engine.collect()
        started_s = time.perf_counter()
        mask = self._multiscale.probabilities(self._engine, frame) > self._multiscale.card.threshold
        milliseconds = 1000 * (time.perf_counter() - started_s)
        return Prediction(mask, {"preprocess": 0.0, "inference": milliseconds})


def _fused(fine: Floats, coarser: Sequence[Floats], threshold: float) -> Floats:
    """From the finest scale's probabilities and the others' logits, the model's own size first.

    The mean over the scales draws a wide crack whole, and drops the grain around it. But it drops
    hairlines too, which only the finest scale sees. So it serves for a close-up alone, and only if
    it keeps most of the cracks. Elsewhere the coarser scales can only add to the finest.
    """
    size = size_of(fine)
    mean, wide = fine.copy(), np.zeros_like(fine)
    for logits in coarser:
        # The model's own size counts twice, which brings close-ups level with that size alone.
        mean += (2 if logits is coarser[0] else 1) * _sigmoid(enlarge(logits, size))
        # A coarse scale draws a thin crack too wide. The erosion leaves it to the finest.
        core = np.asarray(cv2.erode(logits, np.ones((3, 3), np.uint8)), np.float32)
        np.maximum(wide, _sigmoid(enlarge(core, size)), out=wide)
    mean /= len(coarser) + 2
    np.maximum(mean, wide, out=mean)
    either = np.maximum(fine, wide, out=wide)

    mask = either > threshold
    length_px = _length_px(mask)
    width_px = np.count_nonzero(mask) / length_px * max(coarser[0].shape) / max(size)
    dropped = 1 - _length_px(mean > threshold) / length_px
    weight = float(
        np.interp(width_px, _CLOSE_UP_WIDTH_PX, (0, 1)) * np.interp(dropped, _MOST_DROPPED, (1, 0))
    )
    return np.asarray(cv2.addWeighted(mean, weight, either, 1 - weight, 0, dst=mean), np.float32)


def _length_px(mask: Mask) -> float:
    """Roughly, and never 0. A crack crosses 8/π edges of pixels for each pixel of its length."""
    edges = np.count_nonzero(mask[1:] != mask[:-1]) + np.count_nonzero(mask[:, 1:] != mask[:, :-1])
    return 1 + float(edges) * np.pi / 8


def _sigmoid(logits: Floats) -> Floats:
    """In place."""
    logits *= 0.5
    np.tanh(logits, out=logits)
    logits += 1
    logits *= 0.5
    return logits
