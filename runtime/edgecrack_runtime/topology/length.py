"""Crack length, measured along a smoothed centreline from tip to tip."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgecrack_runtime.arrays import Doubles, Floats, Indices, Mask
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
    """Counted from the top of their own mask in a stack."""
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


def total_lengths_px(skeleton: Skeleton, rays: Rays, scale: tuple[float, float]) -> Doubles:
    """The length of each mask's cracks in source pixels, of which a mask pixel has `scale`."""
    line = smooth_centreline(skeleton, rays, max(scale) / min(scale))
    points = scale_points(line.points, scale)
    steps_px = np.abs(points[1:] - points[:-1]).astype(np.float64)
    steps_px[line.last[:-1]] = 0
    extensions_px = np.zeros(line.is_endpoint.shape)
    extensions_px[line.is_endpoint] = line.extension_px * np.abs(scale_points(line.headings, scale))
    branches_px = np.add.reduceat(steps_px, np.append(0, line.last[:-1] + 1))
    branches_px += np.add(*extensions_px)
    return np.bincount(skeleton.owner, branches_px, len(skeleton.tops)).astype(np.float64)


def smooth_centreline(skeleton: Skeleton, rays: Rays, elongation: float = 1) -> SmoothCentreline:
    """Smooth the skeleton, and replace each end, which thinning bends, with a straight line.

    `elongation` is the ratio by which the mask was stretched along one axis.
    """
    branches, points, radius_px = skeleton.branches, skeleton.points, skeleton.radius_px
    is_endpoint = branches.degree[branches.ends] == 1
    side, branch = is_endpoint.nonzero()
    inward = 1 - 2 * side
    bounds = np.array([branches.first, branches.last])
    ends = bounds[is_endpoint]
    hooks = _hook_steps(skeleton, ends, inward, branches.counts[branch], elongation)
    bounds[is_endpoint] = tips = ends + inward * hooks

    start, stop = bounds
    counts = stop - start + 1
    last = counts.cumsum() - 1
    path = points.take(np.arange(last[-1] + 1) + (stop - last).repeat(counts))
    path.imag -= skeleton.tops[skeleton.owner].astype(np.float32).repeat(counts)

    tip, tip_px = points[tips], radius_px[tips]
    back = np.minimum(tip_px.astype(np.intp) + _HEADING_STEPS, counts[branch] - 1)
    headings = tip - points[tips + inward * back]
    # A round blob thins to a dot, which has no direction of its own.
    np.copyto(headings, inward, where=headings == 0)
    headings /= np.abs(headings)
    # On a hairline, the ray can leave through the crack's side before it reaches the tip.
    level_px = ((points[ends] - tip) * headings.conj()).real
    extension_px = np.maximum(rays.cast(tip, headings), level_px + 1 - tip_px)
    return SmoothCentreline(_smooth(path, last), last, is_endpoint, headings, extension_px)


def _hook_steps(
    skeleton: Skeleton, ends: Indices, inward: Indices, counts: Indices, elongation: float
) -> Indices:
    """How many steps to cut off at each endpoint. `counts` is the length of its branch."""
    points, radius_px = skeleton.points, skeleton.radius_px
    hook_radii = _HOOK_RADII * elongation**0.5
    searched = np.minimum(counts, int(hook_radii * radius_px.max()) + _HOOK_SLACK_PX + 1)
    starts = searched.cumsum() - searched
    tip = ends.repeat(searched)
    steps = np.arange(len(tip)) - starts.repeat(searched)
    along = tip + steps * inward.repeat(searched)
    hook_px = hook_radii * (radius_px[along] - radius_px[tip]) + _HOOK_SLACK_PX
    in_hook = (np.abs(points[along] - points[tip]) <= hook_px) & (steps <= hook_px)
    # The middle of a short branch is kept, because it gives the ends their direction.
    cut: Indices = np.minimum(np.maximum.reduceat(steps * in_hook, starts), (counts - 1) * 2 // 5)
    return cut


def _smooth(path: Points, last: Indices) -> Points:
    """Remove the pixel staircase. Adding back the blurred residual stops curves shrinking."""
    weights = np.full(len(path), (1 + 1j) / 3, np.complex64)
    weights[last] = weights[last[:-1] + 1] = 0  # The ends of a branch stay where they are.
    xy_weights = weights[1:-1].view(np.float32)
    steps = np.empty_like(path[1:]).view(np.float32)
    next_steps, previous_steps = steps[2:], steps[:-2]

    def blur(points: Points) -> Points:
        xy = points.view(np.float32)
        ahead, behind, inner = xy[2:], xy[:-2], xy[2:-2]
        for _ in range(_SMOOTHING_PASSES):
            np.subtract(ahead, behind, steps)
            inner += xy_weights * (next_steps - previous_steps)
        return points

    blurred = blur(path.copy())
    return blurred + blur(path - blurred)
