"""Length along the centreline, from tip to tip."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgecrack_runtime.arrays import Floats, Mask
from edgecrack_runtime.topology.canvas import Indices, Points, Rays, stretch
from edgecrack_runtime.topology.skeleton import Skeleton

_SMOOTHING_PASSES = 8
# A hook into the corner of a square end is √2 radii long, and thinning draws it crooked.
# Stretching sharpens the corner, which makes the hook longer still.
_HOOK_RADII = 2
_HOOK_SLACK_PX = 2
_HEADING_STEPS = 5


@dataclass(frozen=True)
class Course:
    """Smooth branches, laid one after another, and a straight run from each free end to its tip."""

    points: Points
    last: Indices
    is_free: Mask
    """Two rows, for the branches' first and last points."""
    headings: Points
    reach_px: Floats

    def paths(self) -> Iterator[Points]:
        runs = np.zeros(self.is_free.shape, np.complex64)
        runs[self.is_free] = self.headings * self.reach_px
        for path, before, after in zip(
            np.split(self.points, self.last[:-1] + 1), *runs, strict=True
        ):
            yield np.concatenate([path[:1] + before, path, path[-1:] + after])


def length_px(skeleton: Skeleton, rays: Rays, scale: tuple[float, float]) -> float:
    course = course_of(skeleton, rays, max(scale) / min(scale))
    steps_px = np.abs(np.diff(stretch(course.points, scale)))
    steps_px[course.last[:-1]] = 0
    runs_px = course.reach_px * np.abs(stretch(course.headings, scale))
    return float(steps_px.sum(dtype=np.float64) + runs_px.sum(dtype=np.float64))


def course_of(skeleton: Skeleton, rays: Rays, elongation: float = 1) -> Course:
    """Thinning shortens and bends a free end, so that part is replaced by a straight run."""
    branches = skeleton.branches
    start, stop = _trusted_range(skeleton, elongation)
    counts = stop - start + 1
    last = counts.cumsum() - 1
    path = skeleton.points[np.arange(counts.sum()) + (stop - last).repeat(counts)]
    is_pinned = np.zeros(len(path), np.bool_)
    is_pinned[last] = is_pinned[last - counts + 1] = True

    is_free = branches.degree[branches.ends] == 1
    tips = np.array([start, stop])
    back = np.minimum(skeleton.radius_px[tips].astype(np.intp) + _HEADING_STEPS, stop - start)
    inward = np.array([[1], [-1]])
    headings = skeleton.points[tips] - skeleton.points[tips + inward * back]
    # A round blob thins to a dot, which has no direction of its own.
    headings = np.where(headings == 0, inward, headings)[is_free].astype(np.complex64)
    headings /= np.abs(headings)
    reach_px = rays.reach_px(skeleton.points[tips[is_free]], headings)
    # On a hairline the run can leave through the side before it draws level with the tip.
    cut_off = skeleton.points[np.array([branches.first, branches.last])] - skeleton.points[tips]
    level_px = (cut_off[is_free] * headings.conj()).real
    reach_px = np.maximum(reach_px, level_px + 1 - skeleton.radius_px[tips[is_free]])
    return Course(_smooth(path, is_pinned), last, is_free, headings, reach_px)


def _trusted_range(skeleton: Skeleton, elongation: float) -> tuple[Indices, Indices]:
    """Each branch's first and last place once the hooks at its free ends are cut off."""
    branches = skeleton.branches
    first, last = branches.first, branches.last
    counts = last - first + 1
    places = np.arange(len(skeleton.points))
    cuts = []
    for end, is_free in zip((first, last), branches.degree[branches.ends] == 1, strict=True):
        tip = end.repeat(counts)
        steps = np.abs(places - tip)
        widening_px = skeleton.radius_px - skeleton.radius_px[tip]
        hook_px = _HOOK_RADII * elongation**0.5 * widening_px + _HOOK_SLACK_PX
        in_hook = np.abs(skeleton.points - skeleton.points[tip]) <= hook_px
        in_hook &= steps <= hook_px
        cut = np.maximum.reduceat(steps * in_hook, first) * is_free
        # The middle of a stubby branch is kept, because it gives the ends their direction.
        cuts.append(np.minimum(cut, (counts - 1) * 2 // 5))
    return first + cuts[0], last - cuts[1]


def _smooth(path: Points, is_pinned: Mask) -> Points:
    """Removes the pixel staircase. Adding back the blurred residue keeps curves from shrinking."""
    weights = np.where(is_pinned[1:-1], 0, 1 / 3).astype(np.complex64)

    def blur(points: Points) -> Points:
        points = points.copy()
        for _ in range(_SMOOTHING_PASSES):
            steps = points[1:] - points[:-1]
            points[1:-1] += weights * (steps[1:] - steps[:-1])
        return points

    blurred = blur(path)
    return blurred + blur(path - blurred)
