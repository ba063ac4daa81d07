"""The array types that pass between stages, and the limits on their size."""

from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.errors import EdgecrackError

RgbImage: TypeAlias = NDArray[np.uint8]
"""An upright H×W×3 image."""

Mask: TypeAlias = NDArray[np.bool_]
"""An H×W array that is true on a crack."""

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Polyline: TypeAlias = NDArray[np.complex128]
"""Points on the road as x + iy, in metres. x runs to the right and y along the road."""

MAX_PIXELS = 160_000_000
"""A header of a few bytes can claim a size that no memory holds. This limit admits a medium-format
camera's 151 million pixels, and is below that of Pillow."""


class Size(NamedTuple):
    """Width first, as in OpenCV."""

    width: int
    height: int


class _Shaped(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...


def image_size(image: _Shaped) -> Size:
    return Size(image.shape[1], image.shape[0])


def check_pixels(size: tuple[int, int], what: object) -> None:
    """Raise EdgecrackError if an image is too large. `what` names it in the message."""
    width, height = size
    if width * height > MAX_PIXELS:
        raise pixel_limit_error(f"{what} is {width}×{height} pixels")


def pixel_limit_error(finding: str) -> EdgecrackError:
    return EdgecrackError(
        f"{finding}, over the limit of {MAX_PIXELS // 10**6} million. "
        "Split it into parts, or scale it down."
    )
