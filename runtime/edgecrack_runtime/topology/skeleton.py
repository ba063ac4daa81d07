"""The skeleton of the cracks: their centreline as a graph of branches, without spurs.

`skeletonize` thins the canvas, joins neighbouring pixels into a graph, traces its branches and
prunes the spurs.
"""

from dataclasses import dataclass

import numpy as np

from edgecrack_runtime.arrays import Floats, Indices, Mask
from edgecrack_runtime.topology.canvas import Canvas, Points
from edgecrack_runtime.topology.strips import Strips

# In exact geometry, the two forks of a crossing are under two radii apart. Thinning adds to that.
_JUNCTION_RADII = 1.25
_JUNCTION_SLACK_PX = 3
_SINGLE_MASK = np.zeros(1, np.intp)


@dataclass(frozen=True)
class Branches:
    """Paths between endpoints and junctions, in one array. A ring ends where it starts."""

    vertices: Indices
    first: Indices
    """Where each branch starts in `vertices`."""
    last: Indices
    """Where each branch ends in `vertices`, inclusive."""
    counts: Indices
    """The number of vertices of each branch."""
    ends: Indices
    """Two rows, with the first and the last vertex of each branch."""
    degree: Indices
    """The number of edges at each vertex of the graph."""

    def edges_without(self, dropped: Indices) -> Indices:
        """The edges that make up all branches but these."""
        is_kept = np.ones(len(self.counts), np.bool_)
        is_kept[dropped] = False
        starts_edge = is_kept.repeat(self.counts)
        starts_edge[self.last] = False
        indices = starts_edge.nonzero()[0]
        return self.vertices.take(np.array([indices, indices + 1]))


@dataclass(frozen=True)
class Skeleton:
    """The fields from `tops` on have one entry for each mask of the stack."""

    branches: Branches
    points: Points
    """The position of each entry of `branches.vertices`."""
    radius_px: Floats
    """The distance from each of these points to the crack's edge."""
    owner: Indices
    """The mask that each branch belongs to."""
    tops: Indices
    deepest: Points
    """The crack pixel that lies furthest from an uncracked one, which is `depth_px` away."""
    depth_px: Floats
    components: Indices
    endpoints: Indices
    junctions: Indices
    loops: Indices


def skeletonize(canvas: Canvas, tops: Indices = _SINGLE_MASK) -> Skeleton:
    """The canvas must hold a crack. If it is a stack, its masks start at the rows `tops`."""
    strips = Strips(canvas)
    pixels, edges = _build_graph(strips.thin())
    y = pixels // canvas.shape[1]
    x = pixels - y * canvas.shape[1]
    points = np.empty(len(pixels), np.complex64)
    points.real, points.imag = x, y
    distance_px, deepest, depth_px = strips.distances_px(x, y, tops)
    radius_px = distance_px - np.float32(0.5)
    while True:
        branches = _trace_branches(edges)
        ends, path = branches.ends, points.take(branches.vertices)
        degree, end_radius_px = branches.degree[ends], radius_px[ends]
        lengths_px = _branch_lengths_px(branches, path)
        spurs = _find_spurs(ends, degree, end_radius_px, lengths_px)
        if not len(spurs):
            break
        edges = branches.edges_without(spurs)

    def count(vertices: Indices | list[int]) -> Indices:
        """How many of these vertices each mask has."""
        return np.bincount(tops[1:].searchsorted(y[vertices], "right"), minlength=len(tops))

    # Only a branch between two junctions can close a loop, unless it is a ring of its own.
    is_link = np.minimum(*degree) > 2
    rings = count(ends[0][degree[0] == 2])
    # Thinning splits a crossing into two forks and a short branch between them.
    is_short = lengths_px < _JUNCTION_RADII * np.add(*end_radius_px) + _JUNCTION_SLACK_PX
    parents: dict[int, int] = {}
    _union(parents, ends.compress(is_link & is_short, axis=1))
    merged = count(list(parents))
    _union(parents, ends.compress(is_link & ~is_short, axis=1))
    loops = count(ends[0][is_link]) - count(list(parents)) + rings
    endpoints = count(ends[degree == 1])
    forks = count((branches.degree > 2).nonzero()[0])
    return Skeleton(
        branches,
        path,
        radius_px.take(branches.vertices),
        tops[1:].searchsorted(y[ends[0]], "right"),
        tops,
        deepest,
        depth_px,
        components=endpoints + forks + rings - count(ends[0]) + loops,  # Euler's formula.
        endpoints=endpoints,
        junctions=forks - merged,
        loops=loops,
    )


def _build_graph(on_line: Mask) -> tuple[Indices, Indices]:
    """Each vertex's pixel, and the edges as two rows of vertices. Every cycle surrounds a hole.

    An isolated pixel becomes two connected vertices, so that it is a branch like any other.
    """
    row = on_line.shape[1]
    pixels = on_line.ravel().nonzero()[0]
    around = pixels + np.array([1, row, row + 1, row - 1, -1])[:, None]
    is_edge = on_line.take(around)
    east, south, south_east, south_west, west = is_edge
    # Skip a diagonal that two straight edges also cover, and the top edge of a 2×2 block.
    in_block = south & south_east
    south_east &= ~(east | south)
    south_west &= ~(west | south)
    east &= ~in_block
    chosen = is_edge[:4].ravel().nonzero()[0]
    vertex = np.empty(on_line.size, np.int32)
    vertex[pixels] = np.arange(len(pixels), dtype=np.int32)
    edges = np.array([chosen % len(pixels), vertex.take(around.take(chosen))])
    lone = (np.bincount(edges.ravel(), minlength=len(pixels)) == 0).nonzero()[0]
    if not len(lone):
        return pixels, edges
    twins = len(pixels) + np.arange(len(lone))
    return np.concatenate([pixels, pixels[lone]]), np.concatenate([edges, [lone, twins]], axis=1)


def _trace_branches(edges: Indices) -> Branches:
    """Split the graph into branches. Each edge is two half-edges, one in each direction."""
    tails, heads = edges.ravel(), edges[::-1].ravel()
    half_edges = np.arange(len(tails))
    opposite = half_edges.reshape(2, -1)[::-1].ravel()
    degree = np.bincount(tails)
    # Two half-edges leave a vertex inside a branch. Their sum minus the way back is the next.
    leaving = np.zeros(len(degree), np.intp)
    np.add.at(leaving, tails, half_edges)
    onward = leaving.take(heads) - opposite
    stops = (degree != 2).take(heads).nonzero()[0]
    final, remaining = _jump_pointers(onward, stops, opposite)
    if remaining[opposite[stops]].sum() + len(stops) < len(tails):
        # The half-edges that lead to no stop form rings. Each gets one, at its lowest vertex.
        in_ring = remaining.take(final).nonzero()[0]
        lowest, ahead = heads[in_ring], in_ring.searchsorted(onward[in_ring])
        for _ in range(len(in_ring).bit_length()):
            lowest, ahead = np.minimum(lowest, lowest[ahead]), ahead[ahead]
        stops = np.union1d(stops, in_ring[lowest == heads[in_ring]])
        final, remaining = _jump_pointers(onward, stops, opposite)

    closing = stops[stops < final[opposite[stops]]]
    counts = remaining[opposite[closing]] + 2
    last = counts.cumsum() - 1
    # Each branch was traced both ways. The way back gets negative places, which are cut off.
    places = np.zeros(len(tails), np.intp)
    places[closing] = last
    vertices = np.empty(2 * last[-1] + 2, np.intp)
    vertices[places.take(final) - remaining - 1] = tails
    vertices[last] = heads[closing]
    first = last - counts + 1
    ends = vertices[np.array([first, last])]
    return Branches(vertices[: last[-1] + 1], first, last, counts, ends, degree)


def _jump_pointers(onward: Indices, stops: Indices, opposite: Indices) -> tuple[Indices, Indices]:
    """By pointer jumping, the stop that each half-edge leads to, if any, and the steps to it."""
    onward = onward.copy()
    onward[stops] = stops
    remaining = np.ones(len(onward), np.intp)
    remaining[stops] = 0
    starts = opposite[stops]
    while np.count_nonzero(remaining[onward[starts]]):
        remaining += remaining.take(onward)
        onward = onward.take(onward)
    return onward, remaining


def _union(parents: dict[int, int], edges: Indices) -> None:
    """Add edges to a union–find forest. Each that joins two trees adds a key to `parents`."""

    def find(vertex: int) -> int:
        while (parent := parents.get(vertex, vertex)) != vertex:
            parents[vertex] = vertex = parents.get(parent, parent)
        return vertex

    for tail, head in zip(*edges.tolist(), strict=True):
        if (tail := find(tail)) != (head := find(head)):
            parents[head] = tail


def _branch_lengths_px(branches: Branches, path: Points) -> Floats:
    """Summed from pixel to pixel. That is up to 8% too long, but enough to recognise spurs."""
    steps_px = np.abs(path[1:] - path[:-1]).astype(np.float64)
    steps_px[branches.last[:-1]] = 0
    return np.add.reduceat(steps_px, branches.first).astype(np.float32)


def _find_spurs(ends: Indices, degree: Indices, radius_px: Floats, lengths_px: Floats) -> Indices:
    """The branches that protrude from a junction by less than the crack's width there."""
    protrusion_px = lengths_px + radius_px[::-1] - radius_px
    is_root = (degree > 2) & (degree[::-1] == 1) & (protrusion_px < 2 * radius_px + 1)
    short: Indices = is_root.nonzero()[1]
    if not len(short):
        return short
    # A junction keeps two branches, the longest, so that a crack that ends in a fork is not cut.
    junction = ends[is_root]
    order = np.lexsort((short, protrusion_px[is_root], junction))
    junction = junction[order]
    rank = np.arange(len(short)) - junction.searchsorted(junction)
    spurs: Indices = short[order][rank < degree[is_root][order] - 2]
    return spurs
