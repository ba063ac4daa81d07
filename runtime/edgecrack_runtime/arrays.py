"""The array types that pass between stages, and the limits on their size."""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.errors import EdgecrackError

RgbImage: TypeAlias = NDArray[np.uint8]
"""An upright H×W×3 image."""

Mask: TypeAlias = NDArray[np.bool_]
"""An H×W array that is true on a crack."""

Floats: TypeAlias = NDArray[np.float32]

# Limits on input. A header of a few bytes can claim a size that no memory holds.
MAX_PIXELS = 160_000_000
"""This admits a medium-format camera's 151 million, and is below the limit of Pillow."""
MAX_INPUT_SIDE = 8192
"""The longest side of the network's input. A square of this side already needs gigabytes."""
MAX_CARD_BYTES = 10_000_000


class Size(NamedTuple):
    """Width first, as in OpenCV."""

    width: int
    height: int


def size_of(array: NDArray[np.generic]) -> Size:
    return Size(array.shape[1], array.shape[0])


def check_pixels(size: tuple[int, int], what: object) -> None:
    """Raise EdgecrackError if an image is too large. `what` names it in the message."""
    width, height = size
    if width * height > MAX_PIXELS:
        raise too_many_pixels(f"{what} is {width}×{height} pixels")


def too_many_pixels(finding: str) -> EdgecrackError:
    return EdgecrackError(
        f"{finding}, over the limit of {MAX_PIXELS // 10**6} million. "
        "Split it into parts, or scale it down."
    )
