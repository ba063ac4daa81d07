"""Tone mapping from HDR (PQ or HLG) to SDR. Without it, HDR footage looks flat and grey."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import RgbImage

PQ, HLG = 16, 18
"""FFmpeg's codes for the two transfer functions."""
_WHITE_NITS, _HLG_WHITE = 203, 0.75
"""Reference white, as ITU-R BT.2408 defines it."""
_KNEE = 0.6
"""Light above this share of white is compressed. Clipping would erase cracks in sunlit concrete."""
_GAMMA = 2.4
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
_SIGNAL = np.linspace(0, 1, 1 << 16)


def tone_map(image: NDArray[np.uint16], transfer: int) -> RgbImage:
    """Convert 16-bit BT.2020 RGB with the given transfer function to 8-bit BT.709."""
    to_light, to_levels = _lookup_tables(transfer)
    light = np.asarray(cv2.transform(to_light[image], _BT2020_TO_BT709), np.uint16)
    return np.take(to_levels, light)


@cache
def _lookup_tables(transfer: int) -> tuple[NDArray[np.uint16], NDArray[np.uint8]]:
    """One table from the signal to compressed linear light, and one from that to 8-bit values."""
    if transfer == PQ:
        light = _pq_nits(_SIGNAL) / _WHITE_NITS
    else:
        light = (_hlg_light(_SIGNAL) / _hlg_light(np.array(_HLG_WHITE))) ** 1.2
    over = np.maximum(light - _KNEE, 0)
    light = np.minimum(light, _KNEE) + (1 - _KNEE) * over / (over + 1 - _KNEE)
    levels = _SIGNAL ** (1 / _GAMMA)
    return np.rint(65535 * light).astype(np.uint16), np.rint(255 * levels).astype(np.uint8)


def _pq_nits(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    root = signal ** (1 / 78.84375)
    share = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return np.asarray(10_000 * share ** (1 / 0.1593017578125))


def _hlg_light(signal: NDArray[np.float64]) -> NDArray[np.float64]:
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright)
