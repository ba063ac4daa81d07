"""How an engine looks at frames: whole or through a region, shrunk, in tiles or multiscale."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage, Size, size_of
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine, Prediction, Predictor, predict_all
from edgecrack_runtime.engines.pooled import PooledEngine
from edgecrack_runtime.preprocess import mask_at_size
from edgecrack_runtime.topology import Topology, measure
from edgecrack_runtime.view.multiscale import Multiscale, MultiscalePredictor
from edgecrack_runtime.view.region import WHOLE_FRAME, Region
from edgecrack_runtime.view.tiles import make_tiles, tile_size


@dataclass(frozen=True)
class View:
    region: Region = WHOLE_FRAME
    tile_side: int | None = None
    multiscale: Multiscale | None = None
    """For large frames. Without it, they are shrunk as far as the engine's size takes."""

    def submitted_size(self, frame: Size) -> Size:
        """Of the pictures that the engine gets from a frame of this size, or of most of them."""
        box = self.region.box(frame).size
        if multiscale := self.multiscale_for(frame):
            return multiscale.tile_size(multiscale.finest_size(box))
        return tile_size(box, self.tile_side) if self.tile_side else box

    def multiscale_for(self, frame: Size) -> Multiscale | None:
        large = self.multiscale and self.multiscale.applies_to(self.region.box(frame).size)
        return self.multiscale if large else None

    def prepare(self, engine: Engine, frame: Size) -> None:
        multiscale = self.multiscale_for(frame)
        # A GPU's logits come from one engine for all sizes, so one for the tiles would lie idle.
        if not multiscale or isinstance(engine, PooledEngine):
            engine.prepare(self.submitted_size(frame))
        if multiscale:
            engine.logits(multiscale.card.preprocessing.apply(np.zeros((32, 32, 3), np.uint8)))

    def through(self, engine: Engine) -> Predictor:
        """Takes whole frames, and gives masks that cover the region's box."""
        predictor: Predictor = engine
        if self.tile_side:
            predictor = _Tiled(engine, self.tile_side)
        elif self.multiscale:
            predictor = MultiscalePredictor(engine, self.multiscale)
        return predictor if self.region == WHOLE_FRAME else _Cropped(predictor, self.region)

    def measure(self, mask: Mask, frame: Size) -> Topology:
        topology = measure(mask, self.region.box(frame).size)
        if (inside := self.region.inside(size_of(mask))) is None:
            return topology
        share = max(1, int(np.count_nonzero(inside))) / inside.size
        return replace(topology, crack_fraction=topology.crack_fraction / share)


WHOLE = View()


def make_view(
    card: Card, size: int | None, region: Region = WHOLE_FRAME, tile: bool = False
) -> View:
    """A size that is named is kept to, however far that shrinks a frame."""
    side = card.preprocessing.at_size(size).size
    if tile:
        return View(region, tile_side=side)
    return View(region, multiscale=Multiscale(card) if size is None else None)


class _Cropped:
    """The input is cropped and the output masked. A blanked input would hide cracks from RIFT."""

    def __init__(self, engine: Predictor, region: Region) -> None:
        self._engine, self._region, self.slots = engine, region, engine.slots

    def submit(self, frame: RgbImage) -> None:
        self._engine.submit(frame[self._region.box(size_of(frame)).slices])

    def collect(self) -> Prediction:
        prediction = self._engine.collect()
        inside = self._region.inside(size_of(prediction.mask))
        return prediction if inside is None else replace(prediction, mask=prediction.mask & inside)


class _Tiled:
    slots = 1
    """One frame's tiles keep the engine's own slots busy."""

    def __init__(self, engine: Predictor, side: int) -> None:
        self._engine, self._side = engine, side

    def submit(self, frame: RgbImage) -> None:
        self._frame = frame

    def collect(self) -> Prediction:
        frame = self._frame
        tiles = make_tiles(size_of(frame), self._side)
        mask, stages_ms = np.zeros(frame.shape[:2], np.bool_), defaultdict[str, float](float)
        parts = predict_all(self._engine, (frame[tile.seen.slices] for tile in tiles))
        for tile, part in zip(tiles, parts, strict=True):
            seen = part.mask
            if size_of(seen) != tile.seen.size:
                seen = mask_at_size(seen, tile.seen.size)
            mask[tile.kept.slices] |= seen[tile.kept_within.slices]
            for stage, milliseconds in part.stages_ms.items():
                stages_ms[stage] += milliseconds
        return Prediction(mask, dict(stages_ms))
