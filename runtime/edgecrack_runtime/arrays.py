"""Names for the arrays that travel between stages."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.errors import EdgecrackError

RgbImage: TypeAlias = NDArray[np.uint8]
"""H×W×3, upright."""

Mask: TypeAlias = NDArray[np.bool_]
"""H×W, true on a crack."""

Floats: TypeAlias = NDArray[np.float32]


class Size(NamedTuple):
    """In OpenCV's order."""

    width: int
    height: int


def size_of(array: NDArray[np.generic]) -> Size:
    return Size(array.shape[1], array.shape[0])


# How large an input may be. A few bytes of header can claim more than any memory holds.

MAX_PIXELS = 160_000_000
"""Over a medium-format survey camera's 151 million, and under Pillow's own refusal."""
MAX_INPUT_SIDE = 8192
"""Of the network's input. A square of that side already takes gigabytes."""
MAX_CARD_BYTES = 10_000_000


def check_pixels(size: tuple[int, int], what: object) -> None:
    width, height = size
    if width * height > MAX_PIXELS:
        raise too_many_pixels(f"{what} is {width}×{height} pixels")


def too_many_pixels(finding: str) -> EdgecrackError:
    return EdgecrackError(
        f"{finding}, over the limit of {MAX_PIXELS // 10**6} million. "
        "Cut it into parts, or shrink it."
    )
