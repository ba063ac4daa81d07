"""Crack length, measured along a smoothed centreline from tip to tip."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgecrack_runtime.arrays import Floats, Indices, Mask
from edgecrack_runtime.topology.canvas import Points, Rays, scale_points
from edgecrack_runtime.topology.skeleton import Skeleton

_SMOOTHING_PASSES = 8
# At a square end, thinning leaves a crooked hook into one corner, about √2 radii long. Stretching
# the mask sharpens the corner, which makes the hook longer still.
_HOOK_RADII = 2
_HOOK_SLACK_PX = 2
_HEADING_STEPS = 5


@dataclass(frozen=True)
class SmoothCentreline:
    """Smoothed branches in one array, with a straight extension from each endpoint to its tip."""

    points: Points
    last: Indices
    """Where each branch ends in `points`, inclusive."""
    is_endpoint: Mask
    """Two rows: whether each branch's first and last point is an endpoint, not a junction."""
    headings: Points
    extension_px: Floats
    """For each endpoint, the distance along its heading to the crack's tip."""

    def paths(self) -> Iterator[Points]:
        """Each branch as a polyline, with its extensions."""
        extensions = np.zeros(self.is_endpoint.shape, np.complex64)
        extensions[self.is_endpoint] = self.headings * self.extension_px
        for path, before, after in zip(
            np.split(self.points, self.last[:-1] + 1), *extensions, strict=True
        ):
            yield np.concatenate([path[:1] + before, path, path[-1:] + after])


def total_length_px(skeleton: Skeleton, rays: Rays, scale: tuple[float, float]) -> float:
    """The length of all cracks in source pixels. `scale` is source pixels per mask pixel."""
    line = smooth_centreline(skeleton, rays, max(scale) / min(scale))
    steps_px = np.abs(np.diff(scale_points(line.points, scale)))
    steps_px[line.last[:-1]] = 0
    extensions_px = line.extension_px * np.abs(scale_points(line.headings, scale))
    return float(steps_px.sum(dtype=np.float64) + extensions_px.sum(dtype=np.float64))


def smooth_centreline(skeleton: Skeleton, rays: Rays, elongation: float = 1) -> SmoothCentreline:
    """Smooth the skeleton, and replace each end, which thinning bends, with a straight line.

    `elongation` is the ratio by which the mask was stretched along one axis.
    """
    branches = skeleton.branches
    start, stop = _trim_hooks(skeleton, elongation)
    counts = stop - start + 1
    last = counts.cumsum() - 1
    path = skeleton.points[np.arange(counts.sum()) + (stop - last).repeat(counts)]
    is_pinned = np.zeros(len(path), np.bool_)
    is_pinned[last] = is_pinned[last - counts + 1] = True

    is_endpoint = branches.degree[branches.ends] == 1
    tips = np.array([start, stop])
    back = np.minimum(skeleton.radius_px[tips].astype(np.intp) + _HEADING_STEPS, stop - start)
    inward = np.array([[1], [-1]])
    headings = skeleton.points[tips] - skeleton.points[tips + inward * back]
    # A round blob thins to a dot, which has no direction of its own.
    headings = np.where(headings == 0, inward, headings)[is_endpoint].astype(np.complex64)
    headings /= np.abs(headings)
    extension_px = rays.cast(skeleton.points[tips[is_endpoint]], headings)
    # On a hairline, the ray can leave through the crack's side before it reaches the tip.
    cut_off = skeleton.points[np.array([branches.first, branches.last])] - skeleton.points[tips]
    level_px = (cut_off[is_endpoint] * headings.conj()).real
    extension_px = np.maximum(extension_px, level_px + 1 - skeleton.radius_px[tips[is_endpoint]])
    return SmoothCentreline(_smooth(path, is_pinned), last, is_endpoint, headings, extension_px)


def _trim_hooks(skeleton: Skeleton, elongation: float) -> tuple[Indices, Indices]:
    """Each branch's first and last index once the hooks at its endpoints are cut off."""
    branches = skeleton.branches
    first, last = branches.first, branches.last
    counts = last - first + 1
    indices = np.arange(len(skeleton.points))
    cuts = []
    for end, is_endpoint in zip((first, last), branches.degree[branches.ends] == 1, strict=True):
        tip = end.repeat(counts)
        steps = np.abs(indices - tip)
        widening_px = skeleton.radius_px - skeleton.radius_px[tip]
        hook_px = _HOOK_RADII * elongation**0.5 * widening_px + _HOOK_SLACK_PX
        in_hook = np.abs(skeleton.points - skeleton.points[tip]) <= hook_px
        in_hook &= steps <= hook_px
        cut = np.maximum.reduceat(steps * in_hook, first) * is_endpoint
        # The middle of a short branch is kept, because it gives the ends their direction.
        cuts.append(np.minimum(cut, (counts - 1) * 2 // 5))
    return first + cuts[0], last - cuts[1]


def _smooth(path: Points, is_pinned: Mask) -> Points:
    """Remove the pixel staircase. Adding back the blurred residual stops curves shrinking."""
    weights = np.where(is_pinned[1:-1], 0, 1 / 3).astype(np.complex64)

    def blur(points: Points) -> Points:
        points = points.copy()
        for _ in range(_SMOOTHING_PASSES):
            steps = points[1:] - points[:-1]
            points[1:-1] += weights * (steps[1:] - steps[:-1])
        return points

    blurred = blur(path)
    return blurred + blur(path - blurred)
