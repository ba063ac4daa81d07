"""Names for the arrays that a survey's stages share."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Doubles: TypeAlias = NDArray[np.float64]

Indices: TypeAlias = NDArray[np.intp]

Polyline: TypeAlias = NDArray[np.complex128]
"""Points on the road as x + iy, in metres. x runs to the right and y along the road."""
