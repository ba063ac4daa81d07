"""`measure`, which reduces a mask to the eight numbers of a `Topology`."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from edgecrack_runtime.arrays import Floats, Mask, Size, image_size
from edgecrack_runtime.topology.canvas import (
    Canvas,
    Points,
    Rays,
    as_mask,
    crop,
    scale_points,
    stack,
)
from edgecrack_runtime.topology.cleaning import clean
from edgecrack_runtime.topology.length import total_lengths_px
from edgecrack_runtime.topology.skeleton import Skeleton, skeletonize

_MAX_STACKED_FRACTION = 0.1
"""A denser mask is measured alone. In a stack it takes much memory, and saves little time."""
_WIDTH_CANDIDATES = 8
_TANGENT_STEPS = 3
_DIRECTIONS = np.exp(2j * np.pi * np.arange(32) / 32).astype(np.complex64)

_Measures: TypeAlias = tuple[float, float, float, int, int, int, int]
"""The fields of a `Topology` after `crack_fraction`."""
_UNCRACKED: _Measures = 0.0, 0.0, 0.0, 0, 0, 0, 0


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
    return measure_batch([mask], source_size)[0]


def measure_batch(masks: Sequence[Mask], source_size: Size | None = None) -> list[Topology]:
    """`measure` for several masks of one size. The results are the same, and take less time."""
    if source_size is not None and min(source_size) <= 0:
        raise ValueError(f"A source's width and height are positive, but these are {source_size}.")
    masks = [as_mask(mask) for mask in masks]
    if len(shapes := {mask.shape for mask in masks}) > 1:
        raise ValueError(f"The masks of a batch have one shape, but these have {shapes}.")
    fractions = [np.count_nonzero(mask) / max(mask.size, 1) for mask in masks]
    sparse = [index for index, each in enumerate(fractions) if 0 < each <= _MAX_STACKED_FRACTION]
    dense = [[index] for index, each in enumerate(fractions) if each > _MAX_STACKED_FRACTION]
    found: dict[int, _Measures] = {}
    for group in filter(None, [sparse, *dense]):
        size = image_size(masks[0])
        source_width, source_height = source_size or size
        scale = float(source_width / size.width), float(source_height / size.height)
        canvases = [crop(masks[index])[0] for index in group]
        found.update(zip(group, _measure_canvases(canvases, scale), strict=True))
    return [
        Topology(float(fraction), *found.get(index, _UNCRACKED))
        for index, fraction in enumerate(fractions)
    ]


def _measure_canvases(canvases: Sequence[Canvas], scale: tuple[float, float]) -> list[_Measures]:
    canvas, tops = stack(canvases)
    clean(canvas)
    on_crack = canvas.view(np.bool_)
    areas = [int(np.count_nonzero(on_crack[a:b])) for a, b in pairwise([*tops, len(canvas)])]
    if not any(areas):
        return [_UNCRACKED] * len(areas)
    skeleton = skeletonize(canvas, tops)
    rays = Rays(canvas)
    counts = skeleton.components, skeleton.endpoints, skeleton.junctions, skeleton.loops
    columns = (
        total_lengths_px(skeleton, rays, scale),
        _max_widths_px(skeleton, rays, scale),
        *counts,
    )
    found = []
    for area, *row in zip(areas, *(each.tolist() for each in columns), strict=True):
        length_px, widest_px, components, endpoints, junctions, loops = row
        mean_px = area * scale[0] * scale[1] / length_px if area else 0.0
        # On a crack of even width, the mean is the more precise estimate, and can be the larger.
        max_px = max(mean_px, widest_px) if area else 0.0
        found.append((length_px, mean_px, max_px, components, endpoints, junctions, loops))
    return found


def _max_widths_px(skeleton: Skeleton, rays: Rays, scale: tuple[float, float]) -> Floats:
    """For each mask, the diameter in source pixels of the largest disc that fits in a crack.

    The distance transform only proposes centres, because it is coarse and assumes square pixels.
    """
    centres = _candidate_centres(skeleton, scale)
    # Rays can miss a narrow notch, so the distance transform sets an upper bound.
    bounds_px = (2 * skeleton.depth_px + 1) * max(scale)
    directions = scale_points(_DIRECTIONS, (1 / scale[0], 1 / scale[1]))
    mask_px_per_px = np.abs(directions)
    to_edge_px = rays.cast(
        centres.repeat(len(_DIRECTIONS)),
        np.concatenate([directions / mask_px_per_px] * centres.size),
        limit_px=(bounds_px / min(scale)).repeat(centres.shape[1] * len(_DIRECTIONS)),
    ).reshape(centres.size, -1)
    chords_px = (to_edge_px / mask_px_per_px).reshape(centres.size, 2, -1).sum(axis=1)
    # The disc's centre can be half a pixel off. Chords allow for that, but are too long in a fork.
    discs_px = 2 * (to_edge_px + 0.5) / mask_px_per_px
    widths_px = np.concatenate([chords_px, discs_px], axis=1).min(axis=1)
    widest_px: Floats = np.minimum(widths_px.reshape(centres.shape).max(axis=1), bounds_px)
    return widest_px


def _candidate_centres(skeleton: Skeleton, scale: tuple[float, float]) -> Points:
    """A row for each mask: its deepest pixel, and where its centreline is widest in the source.

    Scaling changes all areas alike, so a crack's width changes in inverse proportion to its length.
    """
    first, last, counts = skeleton.branches.first, skeleton.branches.last, skeleton.branches.counts
    indices = np.arange(len(skeleton.points))
    ahead = np.minimum(indices + _TANGENT_STEPS, last.repeat(counts))
    behind = np.maximum(indices - _TANGENT_STEPS, first.repeat(counts))
    tangents = skeleton.points.take(ahead) - skeleton.points.take(behind)
    tangents[tangents == 0] = 1 + 1j
    widths = skeleton.radius_px * np.abs(tangents) / np.abs(scale_points(tangents, scale))
    centres: Points = skeleton.deepest[:, None].repeat(1 + _WIDTH_CANDIDATES, axis=1)
    for index, row in enumerate(centres):
        own = (skeleton.owner == index).repeat(counts).nonzero()[0]
        if count := min(_WIDTH_CANDIDATES, len(own)):
            row[:count] = skeleton.points[own[widths.take(own).argpartition(-count)[-count:]]]
    return centres
