"""How an engine looks at frames: whole or through a region, shrunk or in tiles."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage, Size, size_of
from edgecrack_runtime.engines import Prediction, Predictor, predictions_of
from edgecrack_runtime.preprocess import mask_at_size
from edgecrack_runtime.region import WHOLE_FRAME, Region
from edgecrack_runtime.tiles import tile_size, tiles_of
from edgecrack_runtime.topology import Topology, measure


@dataclass(frozen=True)
class View:
    region: Region = WHOLE_FRAME
    tile_side: int | None = None

    def submitted_size(self, frame: Size) -> Size:
        """Of the pictures that the engine gets from a frame of this size."""
        box = self.region.box(frame).size
        return tile_size(box, self.tile_side) if self.tile_side else box

    def through(self, engine: Predictor) -> Predictor:
        """Takes whole frames, and gives masks that cover the region's box."""
        if self.tile_side:
            engine = _Tiled(engine, self.tile_side)
        return engine if self.region == WHOLE_FRAME else _Cropped(engine, self.region)

    def measure(self, mask: Mask, frame: Size) -> Topology:
        topology = measure(mask, self.region.box(frame).size)
        if (inside := self.region.inside(size_of(mask))) is None:
            return topology
        share = max(1, int(np.count_nonzero(inside))) / inside.size
        return replace(topology, crack_fraction=topology.crack_fraction / share)


WHOLE = View()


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
        tiles = tiles_of(size_of(frame), self._side)
        mask, stages_ms = np.zeros(frame.shape[:2], np.bool_), defaultdict[str, float](float)
        parts = predictions_of(self._engine, (frame[tile.seen.slices] for tile in tiles))
        for tile, part in zip(tiles, parts, strict=True):
            seen = part.mask
            if size_of(seen) != tile.seen.size:
                seen = mask_at_size(seen, tile.seen.size)
            mask[tile.kept.slices] |= seen[tile.kept_within.slices]
            for stage, milliseconds in part.stages_ms.items():
                stages_ms[stage] += milliseconds
        self._done = Prediction(mask, dict(stages_ms))

    def collect(self) -> Prediction:
        return self._done
