"""Splits frames into three sets: for calibration, for the layer search and for the parity gate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.topology import centreline

CALIBRATION_FRAMES = 32
SEARCH_FRAMES = 24
GATE_FRAMES = 48
MIN_CRACK_PX = 40
"""A frame counts as cracked if it has this much centreline."""
MIN_CRACKED_FRAMES = 3
_ADVICE = "Pass --calibration with a video or a folder of images that shows cracked road."

T = TypeVar("T")
Predict = Callable[[Sequence[RgbImage]], list[Mask]]


@dataclass(frozen=True)
class InputFrame:
    """A frame at the network's input size."""

    image: RgbImage
    label: Mask | None = None


@dataclass(frozen=True)
class FramePool:
    """Frames to choose from, in their source's order."""

    origin: str
    """Names the footage or the datasets in messages."""
    frames: Sequence[InputFrame]
    held_out: Sequence[InputFrame] = ()
    """For the gate. If there are none, the last third of `frames` is set aside."""


@dataclass(frozen=True)
class FrameSplit:
    calibration: list[RgbImage]
    search: list[RgbImage]
    gate: list[InputFrame]


def split_frames(pool: FramePool, predict: Predict) -> FrameSplit:
    """The sets are disjoint, except that with few frames the search reuses the calibration set."""
    cracked = _cracked_frames(pool, predict)
    held_out = list(pool.held_out)
    if not held_out:
        # One stretch, not every third frame: neighbours in a video are nearly the same picture.
        kept = len(cracked) - max(1, len(cracked) // 3)
        cracked, held_out = cracked[:kept], cracked[kept:]
    varied = farthest_point_sample(
        [frame.image for frame in cracked], CALIBRATION_FRAMES + SEARCH_FRAMES
    )
    share = CALIBRATION_FRAMES / (CALIBRATION_FRAMES + SEARCH_FRAMES)
    calibrating = max(min(len(varied), 8), round(share * len(varied)))
    calibration, search = varied[:calibrating], varied[calibrating:]
    return FrameSplit(
        calibration, search if len(search) >= 8 else varied, evenly_spaced(held_out, GATE_FRAMES)
    )


def non_blank_frames(pool: FramePool) -> list[InputFrame]:
    """The pool's frames without blank ones and duplicates."""
    distinct = {hash(frame.image.tobytes()): frame for frame in pool.frames}
    visible = [frame for frame in distinct.values() if not is_blank(frame.image)]
    if not visible:
        raise EdgecrackError(
            f"The frames of {pool.origin} are black or of one flat colour. {_ADVICE}"
        )
    return visible


def evenly_spaced(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def farthest_point_sample(images: Sequence[RgbImage], most: int) -> list[RgbImage]:
    """Takes the most typical image, then each time the one least like those already taken."""
    features = np.array([_features(image) for image in images])
    taken = [int(np.linalg.norm(features - features.mean(axis=0), axis=1).argmin())]
    distance = np.full(len(images), np.inf)
    while len(taken) < min(most, len(images)):
        distance = np.minimum(distance, np.linalg.norm(features - features[taken[-1]], axis=1))
        distance[taken] = -1
        taken.append(int(distance.argmax()))
    return [images[index] for index in taken]


def _cracked_frames(pool: FramePool, predict: Predict) -> list[InputFrame]:
    visible = non_blank_frames(pool)
    masks = [frame.label for frame in visible if frame.label is not None]
    if len(masks) < len(visible):
        masks = predict([frame.image for frame in visible])
    cracked = [
        frame
        for frame, mask in zip(visible, masks, strict=True)
        if centreline(mask).sum() >= MIN_CRACK_PX
    ]
    if len(cracked) < (1 if pool.held_out else MIN_CRACKED_FRAMES):
        found = f"cracks in only {len(cracked)}" if cracked else "no cracks in any"
        raise EdgecrackError(
            f"INT8 cannot be calibrated on {pool.origin}: there are {found} of the {len(visible)} "
            f"different frames examined, and {MIN_CRACKED_FRAMES} or more must show some. "
            f"Ranges taken from crack-free road would clip the response to cracks. {_ADVICE}"
        )
    return cracked


def is_blank(image: RgbImage) -> bool:
    """A lens cap still gives sensor noise, and perhaps a clock in a corner."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    return bool(np.percentile(grey, 97) < 20 or np.ptp(grey) < 8)


def _features(image: RgbImage) -> np.typing.NDArray[np.float64]:
    """Colour and texture on a 4×4 grid, which are what changes the ranges of activations."""
    grain = np.abs(cv2.Laplacian(image, cv2.CV_32F)).mean(axis=2)
    parts = [cv2.resize(each, (4, 4), interpolation=cv2.INTER_AREA) for each in (image, 3 * grain)]
    return np.concatenate([part.ravel() for part in parts]).astype(np.float64)
