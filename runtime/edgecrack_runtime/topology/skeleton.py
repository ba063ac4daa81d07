"""The centreline without its spurs, and what can be counted on it."""

from dataclasses import dataclass

import numpy as np

from edgecrack_runtime.arrays import Floats, Mask
from edgecrack_runtime.topology.canvas import Canvas, Indices, Points, crack_pixels, crop, positions
from edgecrack_runtime.topology.graph import Branches, groups, link, trace

# Guo and Hall's parallel thinning, visiting only the pixels on the shrinking outline. scikit-
# image's thinning scans the whole frame on every pass, and importing it takes 40 MB.

_BIT_VALUES = np.array([1 << bit for bit in range(8)], np.uint8)


def _removable(code: int, second_pass: bool) -> bool:
    """The bits of `code` are a pixel's neighbours, anticlockwise from the east."""
    ring = [bool(code >> ((bit + 4 * second_pass) % 8) & 1) for bit in range(9)]
    sides = range(0, 8, 2)
    pieces = sum(not ring[i] and (ring[i + 1] or ring[i + 2]) for i in sides)
    neighbours = min(
        sum(ring[i] or ring[i + 1] for i in sides), sum(ring[i + 1] or ring[i + 2] for i in sides)
    )
    sheltered = ring[0] and (ring[1] or ring[2] or not ring[7])
    return pieces == 1 and 2 <= neighbours <= 3 and not sheltered


_REMOVABLE = np.array([[_removable(code, turn) for code in range(256)] for turn in (False, True)])
_REMOVABLE_NEXT_ONLY = _REMOVABLE[::-1] & ~_REMOVABLE


def thin(canvas: Canvas) -> Indices:
    """The flat indices of the centreline, in ascending order."""
    row = canvas.shape[1]
    around = np.array([1, 1 - row, -row, -1 - row, -1, row - 1, row, row + 1])[:, None]
    present = canvas.flatten()
    pixels = crack_pixels(canvas)
    outline = pixels[~present.take(pixels + around[::2]).all(axis=0)]
    claims = np.empty(canvas.size, np.int32)
    turn = 0
    while len(outline):
        codes = np.einsum("b,bp->p", _BIT_VALUES, present.take(outline + around))
        removed = outline.compress(_REMOVABLE[turn].take(codes))
        waiting = outline.compress(_REMOVABLE_NEXT_ONLY[turn].take(codes))
        present[removed] = 0
        # Any other pixel stays as it is until one of its neighbours goes.
        exposed = np.concatenate([waiting, (removed + around).ravel()])
        exposed = exposed.compress(present.take(exposed).view(np.bool_))
        # Of a pixel's duplicates, one claim is left standing. This is cheaper than sorting.
        tickets = np.arange(len(exposed), dtype=np.int32)
        claims[exposed] = tickets
        outline = exposed.compress(claims.take(exposed) == tickets)
        turn ^= 1
    return pixels.compress(present.take(pixels))


def centreline(mask: Mask) -> Mask:
    """The mask thinned to one pixel. It keeps every component, hole and spur."""
    canvas, rows, columns = crop(mask)
    y, x = np.divmod(thin(canvas), canvas.shape[1])
    thinned = np.zeros(mask.shape, np.bool_)
    thinned[rows[y - 1], columns[x - 1]] = True
    return thinned


# With exact geometry the two forks of a crossing are under two radii apart. Thinning adds to that.
_JUNCTION_RADII = 1.25
_JUNCTION_SLACK_PX = 3


@dataclass(frozen=True)
class Skeleton:
    branches: Branches
    points: Points
    """The position of each entry of `branches.vertices`."""
    radius_px: Floats
    """The distance from each of those to the crack's edge."""
    components: int
    endpoints: int
    junctions: int
    loops: int


def skeletonize(canvas: Canvas, depth_px: Floats) -> Skeleton:
    """`depth_px` is the distance from each pixel to the nearest one off the cracks."""
    pixels, links = link(canvas, thin(canvas))
    points = positions(canvas, pixels)
    radius_px = depth_px.take(pixels) - np.float32(0.5)
    while True:
        branches = trace(links)
        ends = branches.ends
        lengths_px = _step_lengths_px(branches, points)
        spurs = _spurs(ends, branches.degree[ends], radius_px[ends], lengths_px)
        if not spurs.any():
            break
        links = branches.links(~spurs)

    nodes, joined = np.unique(ends, return_inverse=True)
    joined = joined.reshape(ends.shape)
    components, _ = groups(joined, len(nodes))
    degree = branches.degree
    # Thinning splits a crossing into two forks and a short branch between them.
    within_junction = (degree[ends] > 2).all(axis=0) & (
        lengths_px < _JUNCTION_RADII * radius_px[ends].sum(axis=0) + _JUNCTION_SLACK_PX
    )
    distinct_nodes, _ = groups(joined[:, within_junction], len(nodes))
    return Skeleton(
        branches,
        points[branches.vertices],
        radius_px[branches.vertices],
        components=components,
        endpoints=int(np.count_nonzero(degree == 1)),
        junctions=int(np.count_nonzero(degree > 2)) - (len(nodes) - distinct_nodes),
        loops=len(lengths_px) - len(nodes) + components,
    )


def _step_lengths_px(branches: Branches, points: Points) -> Floats:
    """Pixel to pixel, which is up to 8% long: enough to compare a branch with a width."""
    path = points[branches.vertices]
    along_px = np.zeros(len(path))
    np.cumsum(np.abs(path[1:] - path[:-1]), dtype=np.float64, out=along_px[1:])
    return (along_px[branches.last] - along_px[branches.first]).astype(np.float32)


def _spurs(ends: Indices, degree: Indices, radius_px: Floats, lengths_px: Floats) -> Mask:
    """Which branches stick out of a junction by less than the crack's width there."""
    each = np.arange(len(lengths_px))
    root = degree.argmax(axis=0)
    root_px, tip_px = radius_px[root, each], radius_px[1 - root, each]
    sticks_out_px = lengths_px + tip_px - root_px
    is_spur: Mask = (
        (degree[root, each] > 2) & (degree[1 - root, each] == 1) & (sticks_out_px < 2 * root_px + 1)
    )
    # A junction keeps two branches, the longest, so that a crack that ends in a fork is not cut.
    short = np.flatnonzero(is_spur)
    short = short[np.lexsort((sticks_out_px[short], ends[root[short], short]))]
    junction = ends[root[short], short]
    rank = np.arange(len(short)) - junction.searchsorted(junction)
    is_spur[short] = rank < degree[root[short], short] - 2
    return is_spur
