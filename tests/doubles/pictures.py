"""Frames of noise in YUV, in which every sample counts."""

import numpy as np

from edgecrack_runtime.yuv import BT601, YuvFormat, YuvImage

I420 = YuvFormat(BT601)


def noise_in_yuv(size, yuv=I420, seed=0):
    """A crop, so that its rows are not contiguous, as a decoder's are not."""
    rng, half = np.random.default_rng(seed), (size.height // 2 + 4, size.width // 2 + 4)
    shapes = [(2 * half[0], 2 * half[1]), *([(*half, 2)] if yuv.interleaved else [half, half])]
    dtype = np.uint8 if yuv.bits == 8 else np.uint16
    planes = tuple(rng.integers(0, 2**yuv.bits, shape, dtype) for shape in shapes)
    return YuvImage(planes, yuv.matrix, yuv.full_range)[2 : 2 + size.height, 3 : 3 + size.width]
