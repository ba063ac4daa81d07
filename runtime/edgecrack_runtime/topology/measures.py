"""From a mask to its measures."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgecrack_runtime.arrays import Floats, Mask, Size, size_of
from edgecrack_runtime.topology.canvas import Canvas, Points, Rays, crop, positions, stretch
from edgecrack_runtime.topology.cleaning import clean
from edgecrack_runtime.topology.length import length_px
from edgecrack_runtime.topology.skeleton import Skeleton, skeletonize

# The width of the widest place.

_CANDIDATES = 8
_TANGENT_STEPS = 3
_COMPASS = np.exp(2j * np.pi * np.arange(32) / 32).astype(np.complex64)


def max_width_px(
    canvas: Canvas, depth_px: Floats, skeleton: Skeleton, rays: Rays, scale: tuple[float, float]
) -> float:
    """The diameter of the largest disc, in the source, that fits in a crack.

    The distance transform only proposes centres: it is coarse, and assumes square pixels.
    """
    deepest = np.array([depth_px.argmax()])
    centres = np.concatenate([positions(canvas, deepest), _widest_on_centreline(skeleton, scale)])
    directions = stretch(_COMPASS, (1 / scale[0], 1 / scale[1]))
    mask_px_per_px = np.abs(directions)
    reach_px = rays.reach_px(
        centres.repeat(len(_COMPASS)), np.tile(directions / mask_px_per_px, len(centres))
    ).reshape(len(centres), -1)
    chords_px = (reach_px / mask_px_per_px).reshape(len(centres), 2, -1).sum(axis=1)
    # The disc's true centre can be half a pixel from a pixel's. In a fork, every chord is too long.
    discs_px = 2 * (reach_px + 0.5) / mask_px_per_px
    widths_px = np.minimum(chords_px.min(axis=1), discs_px.min(axis=1))
    # Rays can pass on either side of a narrow notch, which the distance transform does see.
    return float(min(widths_px.max(), (2 * depth_px.take(deepest[0]) + 1) * max(scale)))


def _widest_on_centreline(skeleton: Skeleton, scale: tuple[float, float]) -> Points:
    """Stretching keeps a strip's share of the area, so it widens as much as it shortens."""
    first, last = skeleton.branches.first, skeleton.branches.last
    counts = last - first + 1
    places = np.arange(len(skeleton.points))
    ahead = np.minimum(places + _TANGENT_STEPS, last.repeat(counts))
    behind = np.maximum(places - _TANGENT_STEPS, first.repeat(counts))
    tangents = skeleton.points[ahead] - skeleton.points[behind]
    tangents[tangents == 0] = 1 + 1j
    widths = skeleton.radius_px * np.abs(tangents) / np.abs(stretch(tangents, scale))
    count = min(_CANDIDATES, len(widths))
    widest: Points = skeleton.points[widths.argpartition(-count)[-count:]]
    return widest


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
    skeleton = skeletonize(canvas, depth_px)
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
