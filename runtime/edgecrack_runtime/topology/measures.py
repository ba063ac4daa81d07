"""`measure`, which reduces a mask to the eight numbers of a `Topology`."""

from dataclasses import dataclass

import cv2
import numpy as np

from edgecrack_runtime.arrays import Floats, Mask, Size, image_size
from edgecrack_runtime.topology.canvas import Canvas, Points, Rays, crop, scale_points, to_points
from edgecrack_runtime.topology.cleaning import clean
from edgecrack_runtime.topology.length import total_length_px
from edgecrack_runtime.topology.skeleton import Skeleton, skeletonize

_WIDTH_CANDIDATES = 8
_TANGENT_STEPS = 3
_DIRECTIONS = np.exp(2j * np.pi * np.arange(32) / 32).astype(np.complex64)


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
    """Measure a mask. `source_size` is the size of the image that it covers, if that differs."""
    if source_size is not None and min(source_size) <= 0:
        raise ValueError(f"A source's width and height are positive, but these are {source_size}.")
    canvas, _, _ = crop(mask)
    crack_fraction = int(np.count_nonzero(canvas)) / max(mask.size, 1)
    clean(canvas)
    area = int(np.count_nonzero(canvas))
    if not area:
        return Topology(crack_fraction, 0.0, 0.0, 0.0, 0, 0, 0, 0)

    size = image_size(mask)
    source_width, source_height = source_size or size
    scale = float(source_width / size.width), float(source_height / size.height)
    distance_px = np.asarray(
        cv2.distanceTransform(canvas, cv2.DIST_L2, cv2.DIST_MASK_5), np.float32
    )
    skeleton = skeletonize(canvas, distance_px)
    rays = Rays(canvas)
    total_px = total_length_px(skeleton, rays, scale)
    mean_width_px = area * scale[0] * scale[1] / total_px
    widest_px = _max_width_px(canvas, distance_px, skeleton, rays=rays, scale=scale)
    return Topology(
        crack_fraction=crack_fraction,
        length_px=total_px,
        mean_width_px=mean_width_px,
        # On a crack of even width, the mean is the more precise estimate, and can be the larger.
        max_width_px=max(mean_width_px, widest_px),
        components=skeleton.components,
        endpoints=skeleton.endpoints,
        junctions=skeleton.junctions,
        loops=skeleton.loops,
    )


def _max_width_px(
    canvas: Canvas,
    distance_px: Floats,
    skeleton: Skeleton,
    *,
    rays: Rays,
    scale: tuple[float, float],
) -> float:
    """The diameter, in source pixels, of the largest disc that fits in a crack.

    The distance transform only proposes centres, because it is coarse and assumes square pixels.
    """
    deepest = np.array([distance_px.argmax()])
    centres = np.concatenate([to_points(canvas, deepest), _widest_on_centreline(skeleton, scale)])
    directions = scale_points(_DIRECTIONS, (1 / scale[0], 1 / scale[1]))
    mask_px_per_px = np.abs(directions)
    to_edge_px = rays.cast(
        centres.repeat(len(_DIRECTIONS)), np.tile(directions / mask_px_per_px, len(centres))
    ).reshape(len(centres), -1)
    chords_px = (to_edge_px / mask_px_per_px).reshape(len(centres), 2, -1).sum(axis=1)
    # The disc's centre can be half a pixel off. Chords allow for that, but are too long in a fork.
    discs_px = 2 * (to_edge_px + 0.5) / mask_px_per_px
    widths_px = np.minimum(chords_px.min(axis=1), discs_px.min(axis=1))
    # Rays can miss a narrow notch, so the distance transform sets an upper bound.
    return float(min(widths_px.max(), (2 * distance_px.take(deepest[0]) + 1) * max(scale)))


def _widest_on_centreline(skeleton: Skeleton, scale: tuple[float, float]) -> Points:
    """The points of the centreline where the crack is widest in the source.

    Scaling changes all areas alike, so a crack's width changes in inverse proportion to its length.
    """
    first, last = skeleton.branches.first, skeleton.branches.last
    counts = last - first + 1
    indices = np.arange(len(skeleton.points))
    ahead = np.minimum(indices + _TANGENT_STEPS, last.repeat(counts))
    behind = np.maximum(indices - _TANGENT_STEPS, first.repeat(counts))
    tangents = skeleton.points[ahead] - skeleton.points[behind]
    tangents[tangents == 0] = 1 + 1j
    widths = skeleton.radius_px * np.abs(tangents) / np.abs(scale_points(tangents, scale))
    count = min(_WIDTH_CANDIDATES, len(widths))
    widest: Points = skeleton.points[widths.argpartition(-count)[-count:]]
    return widest
