"""Choosing the frames most worth labelling, in one pass over the footage.

The choice is a weighted farthest-point sample: each frame is the one whose distance from all that
are already chosen, times a weight for the model's uncertainty, is greatest. The same rule thins the
pool whenever it is full, so time grows with the footage and memory does not.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from edgecrack.data.proposals.appearance import (
    BLOCKS,
    Appearance,
    describe_appearance,
    feature_groups,
    matching_blocks,
    uncertainty,
)
from edgecrack_calibration.frames import is_blank
from edgecrack_runtime.arrays import Floats, Mask, RgbImage, Size
from edgecrack_runtime.card import Card
from edgecrack_runtime.sources import Frame
from edgecrack_runtime.yuv import Picture

MIN_POOL, POOL_PER_FRAME = 500, 4
MIN_SHARPNESS = 0.5
"""Of the camera's upper quartile. Sharp footage stays over 0.65; a 2 px blur gives 0.1 to 0.45."""
LEAST_WEIGHT = 1 / 3
"""That of the surest frame. It is not 0, because a model that misses a crack may be sure too."""
NEIGHBOUR_DISCOUNT = 0.5
"""The distance between consecutive frames counts this much. An even spacing counts in full."""
UNCHANGED_SHARE, SAME_PLACE_SHARE = 0.85, 0.5
"""The shares of matching blocks at which a frame repeats the last, and shows a chosen place."""

_SHARPER = 1.25
_WHITE = 250
_MIN_FRAMES_OF_A_CAMERA = 5
_NEIGHBOURS = 4
_VEHICLE_SAMPLES, _MAX_VEHICLE_SHARE = 16, 0.75


@dataclass(frozen=True)
class Candidate:
    index: int
    """Its position in the source."""
    size: Size
    appearance: Appearance
    features: Floats
    uncertainty: float


class FrameSelector:
    """Give it the frames in order with `add`, and then call `select`."""

    def __init__(self, card: Card, predict: Callable[[Picture], Floats], count: int) -> None:
        """`predict` gives a picture's crack probabilities, at any size."""
        self._card, self._predict, self._count = card, predict, count
        self._capacity = max(MIN_POOL, POOL_PER_FRAME * count)
        self._sharpness: dict[Size, Counter[float]] = defaultdict(Counter)
        self._labelled: list[Candidate] = []
        self.pool: list[Candidate] = []
        self.examined = 0
        self.skipped = {"blank": 0, "blurred": 0, "repeated": 0}

    def avoid(self, frame: Frame) -> None:
        """Takes a frame that the dataset already has, so that the new ones differ from it."""
        image = self._network_input(frame)
        self._labelled.append(self._measure(frame, image, describe_appearance(image)))

    def add(self, frame: Frame) -> None:
        self.examined += 1
        image = self._network_input(frame)
        if is_blank(image) or np.percentile(image[::4, ::4], 3) > _WHITE:
            self.skipped["blank"] += 1
            return
        appearance = describe_appearance(image)
        if self.pool and _is_copy(last := self.pool[-1].appearance, appearance, UNCHANGED_SHARE):
            self.skipped["repeated"] += 1
            if appearance.sharpness < _SHARPER * last.sharpness:
                return
            self.pool.pop()  # The camera has found its focus.
        if len(self.pool) >= 2 * self._capacity:
            self._thin()
        self._sharpness[frame.size][float(f"{appearance.sharpness:.2g}")] += 1
        self.pool.append(self._measure(frame, image, appearance))

    def select(self) -> list[Candidate]:
        """Up to `count` frames, in the source's order. No two show the same place."""
        self._drop_blurred()
        if not self.pool:
            return []
        scenery = ~_vehicle_blocks(self.pool)
        return _farthest_first(
            [*self._labelled, *self.pool],
            self._count,
            known=len(self._labelled),
            is_copy=lambda a, b: _is_copy(a.appearance, b.appearance, SAME_PLACE_SHARE, scenery),
        )

    def _network_input(self, frame: Frame) -> RgbImage:
        return np.rint(self._card.preprocessing.apply(frame.picture)).astype(np.uint8)

    def _measure(self, frame: Frame, image: RgbImage, appearance: Appearance) -> Candidate:
        probabilities = self._predict(frame.picture)
        return Candidate(
            frame.index,
            frame.size,
            appearance,
            features=feature_groups(image, probabilities),
            uncertainty=uncertainty(probabilities, self._card.threshold),
        )

    def _thin(self) -> None:
        self._drop_blurred()
        if len(self.pool) > self._capacity:
            everything = [*self._labelled, *self.pool]
            self.pool = _farthest_first(everything, self._capacity, known=len(self._labelled))

    def _drop_blurred(self) -> None:
        """Frames of one size are taken to be from one camera, since cameras differ severalfold."""
        overall: Counter[float] = Counter()
        for counts in self._sharpness.values():
            overall.update(counts)
        usual = {}
        for size in {each.size for each in self.pool}:
            own = self._sharpness[size]
            usual[size] = _upper_quartile(
                own if own.total() >= _MIN_FRAMES_OF_A_CAMERA else overall
            )
        sharp = [c for c in self.pool if c.appearance.sharpness >= MIN_SHARPNESS * usual[c.size]]
        self.skipped["blurred"] += len(self.pool) - len(sharp)
        self.pool = sharp


def _upper_quartile(counts: Counter[float]) -> float:
    values, wanted = sorted(counts), 0.75 * counts.total()
    totals = accumulate(counts[value] for value in values)
    return next(value for value, total in zip(values, totals, strict=True) if total >= wanted)


def _is_copy(
    first: Appearance, second: Appearance, share: float, among: Mask | bool = True
) -> bool:
    comparisons = (matching_blocks(first, second, align=align) for align in (False, True))
    return any(
        (matching & among).sum() >= share * (textured & among).sum()
        for matching, textured in comparisons
    )


def _vehicle_blocks(pool: Sequence[Candidate]) -> Mask:
    """The blocks that are the same even in the most different frames, such as a bonnet's.

    If that is nearly all of them, the camera never moved, and they show the road.
    """
    varied = [each.appearance for each in _farthest_first(pool, _VEHICLE_SAMPLES, weighted=False)]
    fixed = np.ones(BLOCKS, bool)
    for first, second in pairwise(varied):
        matching, textured = matching_blocks(first, second, align=False)
        fixed &= matching | ~textured
    return fixed if fixed.mean() <= _MAX_VEHICLE_SHARE else np.zeros_like(fixed)


def _standardise(candidates: Sequence[Candidate]) -> Floats:
    """A row for each, scaled so that colour, texture and cracks vary equally over them."""
    groups = np.array([each.features for each in candidates])
    groups -= groups.mean(axis=0)
    groups /= groups.std(axis=(0, 2), keepdims=True) + 1e-6
    return groups.reshape(len(candidates), -1)


def _weights(candidates: Sequence[Candidate]) -> Floats:
    """By rank, so that one very uncertain frame does not make all the others equal."""
    values = np.array([each.uncertainty for each in candidates])
    rank = np.searchsorted(np.sort(values), values) / max(1, len(values) - 1)
    return np.asarray(LEAST_WEIGHT + (1 - LEAST_WEIGHT) * rank, np.float32)


def _farthest_first(
    candidates: Sequence[Candidate],
    count: int,
    *,
    known: int = 0,
    weighted: bool = True,
    is_copy: Callable[[Candidate, Candidate], bool] | None = None,
) -> list[Candidate]:
    """Up to `count` of them, in their order. The first `known` count as chosen already."""
    features = _standardise(candidates)
    weights = _weights(candidates) if weighted else np.ones(len(candidates), np.float32)
    indices = np.array([each.index for each in candidates])
    even_gap = max(1, np.ptp(indices[known:]) / count)
    distance, is_open = np.full(len(candidates), np.inf), np.arange(len(candidates)) >= known
    taken: list[int] = []

    def take(at: int) -> None:
        # Neighbours may look different and still show the same cracks, from farther away.
        apart = np.sqrt(np.abs(indices - indices[at]) / even_gap).clip(NEIGHBOUR_DISCOUNT, 1)
        np.minimum(distance, apart * np.linalg.norm(features - features[at], axis=1), out=distance)
        taken.append(at)

    def nearest(at: int) -> set[int]:
        by_look = np.linalg.norm(features[taken] - features[at], axis=1)
        by_time = np.abs(indices[taken] - indices[at])
        return {taken[i] for each in (by_look, by_time) for i in each.argsort()[:_NEIGHBOURS]}

    for at in range(known):
        take(at)
    while is_open.any() and len(taken) < known + count:
        worth = weights * distance if taken else weights
        is_open[at := int(np.where(is_open, worth, -1).argmax())] = False
        if not (is_copy and any(is_copy(candidates[at], candidates[i]) for i in nearest(at))):
            take(at)
    return [candidates[at] for at in sorted(taken[known:])]
