"""What selection knows about a frame. All is measured on the network's input and output."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, Mask, RgbImage, Size

BLOCKS = 6, 8
"""The rows and columns in which two frames are compared."""
MATCHING_CORRELATION = 0.8
"""A block of a standing camera reaches 0.9. Lane lines alone give a moving one about 0.6."""

_THUMBNAIL = Size(128, 96)
_INNER = np.s_[12:-12, 16:-16]
"""The margin is the largest shift between two views of one place: an eighth of each side."""
_NOISE_LEVELS = 0.5
_DETAIL_SCALE = 32
_MIN_BLOCK_ENERGY = 0.05
_GRID = 4, 4
_SURE_ODDS = 4
_EDGE = np.ones((7, 7), np.uint8)


@dataclass(frozen=True)
class Appearance:
    sharpness: float
    """Comparable only among the frames of one camera."""
    detail: NDArray[np.int8]
    """A band-pass filtered thumbnail of even contrast, which identifies the place."""


def describe_appearance(image: RgbImage) -> Appearance:
    grey = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.float32)
    smooth = _blur(grey, 2.5)
    # The lower of two directions, because motion blurs along one only.
    sharpness = min(
        np.abs(np.diff(grey, 2, axis)).mean() / (np.abs(np.diff(smooth, 2, axis)).mean() + 1e-6)
        for axis in (0, 1)
    )
    small = _shrink(grey, _THUMBNAIL)
    detail = _blur(small, 0.9) - _blur(small, 2.5)
    # With even contrast, a passing car cannot outweigh the road around it.
    detail /= np.sqrt(_blur(detail**2, 3) + _NOISE_LEVELS**2)
    return Appearance(float(sharpness), (_DETAIL_SCALE * detail).clip(-127, 127).astype(np.int8))


def matching_blocks(first: Appearance, second: Appearance, *, align: bool) -> tuple[Mask, Mask]:
    """The blocks that show the same in both frames, and those that have detail in either.

    With `align`, the frames are first shifted onto each other, as a hand-held camera needs.
    """
    whole = second.detail.astype(np.float32) / _DETAIL_SCALE
    ours, theirs = first.detail[_INNER].astype(np.float32) / _DETAIL_SCALE, whole[_INNER]
    if align:
        left, top = cv2.minMaxLoc(cv2.matchTemplate(whole, ours, cv2.TM_CCORR))[3]
        theirs = whole[top : top + ours.shape[0], left : left + ours.shape[1]]
    product, *energies = (
        _shrink(np.asarray(a * b, np.float32), BLOCKS[::-1])
        for a, b in ((ours, theirs), (ours, ours), (theirs, theirs))
    )
    textured = np.maximum(*energies) > _MIN_BLOCK_ENERGY
    return textured & (product > MATCHING_CORRELATION * np.sqrt(np.multiply(*energies))), textured


def uncertainty(probabilities: Floats, threshold: float) -> float:
    """The share of the frame on which the model is undecided, from 0 to 1.

    The edges of cracks that it is sure of are left out. They are always undecided, and would make
    the most cracked frames seem the hardest.
    """
    crack, road = probabilities * (1 - threshold), (1 - probabilities) * threshold
    undecided = 4 * crack * road / (crack + road) ** 2
    near_sure = cv2.dilate((crack > _SURE_ODDS * road).view(np.uint8), _EDGE)
    # Squared, so that a wide, confidently empty road adds nothing.
    return float(np.square(undecided * (near_sure == 0)).mean())


def feature_groups(image: RgbImage, probabilities: Floats) -> Floats:
    """Three rows of equal length, each over a coarse grid: colour, texture and predicted cracks."""
    lab = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2LAB), np.float32)
    grey, texture = lab[..., 0], []
    for _ in range(3):
        texture.append(np.log1p(_shrink(np.abs(grey - _blur(grey, 1)), _GRID)))
        grey = np.asarray(cv2.pyrDown(grey), np.float32)
    cracks = [_shrink((probabilities > p).astype(np.float32), _GRID) for p in (0.1, 0.5, 0.9)]
    groups = _shrink(lab, _GRID), np.array(texture), np.sqrt(np.maximum(cracks, 0))
    return np.array([group.ravel() for group in groups], np.float32)


def _blur(values: Floats, sigma_px: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma_px), np.float32)


def _shrink(values: Floats, size: tuple[int, int]) -> Floats:
    return np.asarray(cv2.resize(values, size, interpolation=cv2.INTER_AREA), np.float32)
