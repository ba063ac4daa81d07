"""Finding rotated, flipped, resized or recompressed copies of an image in another split."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import cv2
import numpy as np

from edgecrack.data.findings import Findings
from edgecrack.data.splits.assignment import SplitItem, Splits
from edgecrack_runtime.arrays import Floats, RgbImage

FINGERPRINT_PX = 32
MIN_CORRELATION = 0.95
"""In five public datasets, different photographs reach 0.89, and most copies reach 0.97."""
MIN_DETAIL = 0.5
"""In grey levels. Below this standard deviation, a fingerprint would be rounding noise."""
_BATCH_SIZE = 256


def fingerprint(image: RgbImage) -> bytes:
    """A high-pass filtered thumbnail, since all frames from one vehicle have the same shading."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    size = FINGERPRINT_PX, FINGERPRINT_PX
    small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA).astype(np.float32)
    detail = small - cv2.blur(small, (3, 3))
    if detail.std() < MIN_DETAIL:
        return bytes(small.size)
    # The square root keeps one bright road marking from outweighing the rest of the road.
    return bytes((np.sign(detail) * np.sqrt(np.abs(detail)) * 8).astype(np.int8).data)


def warn_of_near_duplicates(splits: Splits, findings: Findings) -> None:
    """Leaves out identical images, which `assign_splits` has already reported."""
    readable = {split: [i for i in items if i.fingerprint] for split, items in splits.items()}
    copies = [
        f"{first.name} ({earlier}) is like {second.name} ({later})"
        for earlier, later in combinations(filter(readable.get, readable), 2)
        for first, second in _near_duplicates(readable[earlier], readable[later])
        if first.digest != second.digest
    ]
    findings.warn_of(
        "some images have a rotated, resized or recompressed copy in another split, "
        "which inflates the scores",
        copies,
        count=True,
    )


def _near_duplicates(
    earlier: Sequence[SplitItem], later: Sequence[SplitItem]
) -> Iterator[tuple[SplitItem, SplitItem]]:
    """Each item of `later` that has a near duplicate, preceded by its best match in `earlier`."""
    known = _unit_fingerprints(earlier).reshape(len(earlier), -1)
    for start in range(0, len(later), _BATCH_SIZE):
        batch = later[start : start + _BATCH_SIZE]
        squares = _unit_fingerprints(batch)
        scores = np.zeros((len(batch), len(known)), np.float32)
        for flipped in squares, squares[:, ::-1]:
            for turns in range(4):
                rotated = np.rot90(flipped, turns, (1, 2)).reshape(len(batch), -1)
                np.maximum(scores, rotated @ known.T, out=scores)
        for item, row in zip(batch, scores, strict=True):
            if row.max() >= MIN_CORRELATION:
                yield earlier[int(row.argmax())], item


def _unit_fingerprints(items: Sequence[SplitItem]) -> Floats:
    values = np.frombuffer(b"".join(item.fingerprint for item in items), np.int8)
    squares = values.reshape(-1, FINGERPRINT_PX, FINGERPRINT_PX).astype(np.float32)
    squares /= np.linalg.norm(squares, axis=(1, 2), keepdims=True).clip(1)
    return squares
