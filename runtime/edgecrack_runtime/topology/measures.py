"""From a mask to its measures."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, Size, size_of
from edgecrack_runtime.topology.canvas import crop
from edgecrack_runtime.topology.cleaning import clean
from edgecrack_runtime.topology.length import length_px
from edgecrack_runtime.topology.rays import Rays
from edgecrack_runtime.topology.skeleton import skeleton_of
from edgecrack_runtime.topology.width import max_width_px


@dataclass(frozen=True)
class Topology:
    """The cracks of one frame. Lengths and widths are in the source's pixels."""

    crack_fraction: float
    length_px: float
    mean_width_px: float
    max_width_px: float
    components: int
    endpoints: int
    junctions: int
    loops: int


def measure(mask: Mask, source_size: Size | None = None) -> Topology:
    """`source_size` is the size of the picture that the mask covers, if it is not the mask's."""
    if source_size is not None and min(source_size) <= 0:
        raise ValueError(f"A source's width and height are positive, but these are {source_size}.")
    canvas, _, _ = crop(mask)
    crack_fraction = int(np.count_nonzero(canvas)) / max(mask.size, 1)
    clean(canvas)
    area = int(np.count_nonzero(canvas))
    if not area:
        return Topology(crack_fraction, 0.0, 0.0, 0.0, 0, 0, 0, 0)

    size = size_of(mask)
    source_width, source_height = source_size or size
    scale = float(source_width / size.width), float(source_height / size.height)
    depth_px = np.asarray(cv2.distanceTransform(canvas, cv2.DIST_L2, cv2.DIST_MASK_5), np.float32)
    skeleton = skeleton_of(canvas, depth_px)
    rays = Rays(canvas)
    total_px = length_px(skeleton, rays, scale)
    mean_width_px = area * scale[0] * scale[1] / total_px
    return Topology(
        crack_fraction=crack_fraction,
        length_px=total_px,
        mean_width_px=mean_width_px,
        # On an even crack the mean is the finer estimate of the two, and can be the larger.
        max_width_px=max(mean_width_px, max_width_px(canvas, depth_px, skeleton, rays, scale)),
        components=skeleton.components,
        endpoints=skeleton.endpoints,
        junctions=skeleton.junctions,
        loops=skeleton.loops,
    )
