"""`measure`, which reduces a mask to the eight numbers of a `Topology`."""

from dataclasses import dataclass

import numpy as np

from edgecrack_runtime.arrays import Mask, Size, image_size
from edgecrack_runtime.topology.canvas import Points, Rays, as_mask, crop, scale_points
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
    mask = as_mask(mask)
    area = int(np.count_nonzero(mask))
    crack_fraction = area / max(mask.size, 1)
    if area:
        canvas, _, _ = crop(mask)
        clean(canvas)
        area = int(np.count_nonzero(canvas.view(np.bool_)))
    if not area:
        return Topology(crack_fraction, 0.0, 0.0, 0.0, 0, 0, 0, 0)

    size = image_size(mask)
    source_width, source_height = source_size or size
    scale = float(source_width / size.width), float(source_height / size.height)
    skeleton = skeletonize(canvas)
    rays = Rays(canvas)
    total_px = total_length_px(skeleton, rays, scale)
    mean_width_px = area * scale[0] * scale[1] / total_px
    widest_px = _max_width_px(skeleton, rays, scale)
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


def _max_width_px(skeleton: Skeleton, rays: Rays, scale: tuple[float, float]) -> float:
    """The diameter, in source pixels, of the largest disc that fits in a crack.

    The distance transform only proposes centres, because it is coarse and assumes square pixels.
    """
    deepest = np.array([skeleton.deepest], np.complex64)
    centres = np.concatenate([deepest, _widest_on_centreline(skeleton, scale)])
    # Rays can miss a narrow notch, so the distance transform sets an upper bound.
    bound_px = float((2 * skeleton.depth_px + 1) * max(scale))
    directions = scale_points(_DIRECTIONS, (1 / scale[0], 1 / scale[1]))
    mask_px_per_px = np.abs(directions)
    to_edge_px = rays.cast(
        centres.repeat(len(_DIRECTIONS)),
        np.concatenate([directions / mask_px_per_px] * len(centres)),
        limit_px=bound_px / min(scale),
    ).reshape(len(centres), -1)
    chords_px = (to_edge_px / mask_px_per_px).reshape(len(centres), 2, -1).sum(axis=1)
    # The disc's centre can be half a pixel off. Chords allow for that, but are too long in a fork.
    discs_px = 2 * (to_edge_px + 0.5) / mask_px_per_px
    widths_px = np.concatenate([chords_px, discs_px], axis=1).min(axis=1)
    return min(max(widths_px.tolist()), bound_px)


def _widest_on_centreline(skeleton: Skeleton, scale: tuple[float, float]) -> Points:
    """The points of the centreline where the crack is widest in the source.

    Scaling changes all areas alike, so a crack's width changes in inverse proportion to its length.
    """
    first, last, counts = skeleton.branches.first, skeleton.branches.last, skeleton.branches.counts
    indices = np.arange(len(skeleton.points))
    ahead = np.minimum(indices + _TANGENT_STEPS, last.repeat(counts))
    behind = np.maximum(indices - _TANGENT_STEPS, first.repeat(counts))
    tangents = skeleton.points.take(ahead) - skeleton.points.take(behind)
    tangents[tangents == 0] = 1 + 1j
    widths = skeleton.radius_px * np.abs(tangents) / np.abs(scale_points(tangents, scale))
    count = min(_WIDTH_CANDIDATES, len(widths))
    widest: Points = skeleton.points[widths.argpartition(-count)[-count:]]
    return widest
