"""Which part of a frame the engine gets, and at which resolution. A `View` combines three steps:

1. `region` crops the frame to the region of interest (`--roi`).
2. `tiles` covers it with overlapping tiles at full resolution (`--tile`).
3. Without tiles, `multiscale` runs an image pyramid if it is too large to resize in one step.

Each step wraps an engine in another `Predictor`, so the pipeline treats them all alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edgecrack_runtime.arrays import Mask, Size, image_size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine, Predictor
from edgecrack_runtime.engines.pooled import PooledEngine
from edgecrack_runtime.topology import Topology, measure_batch
from edgecrack_runtime.view.multiscale import Multiscale, MultiscalePredictor
from edgecrack_runtime.view.region import WHOLE_FRAME, CroppedPredictor, Region
from edgecrack_runtime.view.tiles import TiledPredictor, tile_size
from edgecrack_runtime.yuv import YuvFormat


@dataclass(frozen=True)
class View:
    region: Region = WHOLE_FRAME
    tile_side: int | None = None
    multiscale: Multiscale | None = None
    """Used for large frames. If it is None, every frame is resized to the engine's input size."""

    def submitted_size(self, frame: Size) -> Size:
        """The usual size of the images that the engine gets from a frame of this size."""
        box = self.region.box(frame).size
        if multiscale := self.multiscale_for(frame):
            return multiscale.tile_size(multiscale.finest_size(box))
        return tile_size(box, self.tile_side) if self.tile_side else box

    def multiscale_for(self, frame: Size) -> Multiscale | None:
        """The multiscale settings if a frame of this size needs them, or else None."""
        large = self.multiscale and self.multiscale.applies_to(self.region.box(frame).size)
        return self.multiscale if large else None

    def prepare(self, engine: Engine, frame: Size, yuv: YuvFormat | None = None) -> None:
        """Compile and warm up the engine for frames of this size and format."""
        multiscale = self.multiscale_for(frame)
        # A GPU computes the logits of all sizes with one engine, so it needs none for the tiles.
        if not multiscale or isinstance(engine, PooledEngine):
            engine.prepare(self.submitted_size(frame), yuv)
        if multiscale:
            engine.logits(multiscale.card.preprocessing.apply(np.zeros((32, 32, 3), np.uint8)))

    def wrap(self, engine: Engine) -> Predictor:
        """Wrap an engine so that it takes whole frames, and predicts masks of the region's box."""
        predictor: Predictor = engine
        if self.tile_side:
            predictor = TiledPredictor(engine, self.tile_side)
        elif self.multiscale:
            predictor = MultiscalePredictor(engine, self.multiscale)
        return predictor if self.region == WHOLE_FRAME else CroppedPredictor(predictor, self.region)

    def measure(self, mask: Mask, frame: Size) -> Topology:
        """Measure a mask in the frame's pixels. `crack_fraction` is relative to the region."""
        return self.measure_batch([mask], frame)[0]

    def measure_batch(self, masks: Sequence[Mask], frame: Size) -> list[Topology]:
        """`measure` for several masks of one size."""
        found = measure_batch(masks, self.region.box(frame).size)
        if (inside := self.region.polygon_mask(image_size(masks[0]))) is None:
            return found
        share = max(1, int(np.count_nonzero(inside))) / inside.size
        return [replace(each, crack_fraction=each.crack_fraction / share) for each in found]


DEFAULT_VIEW = View()


def make_view(
    card: Card, size: int | None, region: Region = WHOLE_FRAME, tile: bool = False
) -> View:
    """The view for a command's options. An explicit `size` turns multiscale inference off."""
    side = card.preprocessing.with_size(size).size
    if tile:
        return View(region, tile_side=side)
    return View(region, multiscale=Multiscale(card) if size is None else None)
