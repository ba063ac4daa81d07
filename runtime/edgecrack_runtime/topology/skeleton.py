"""The skeleton of the cracks: their centreline as a graph of branches, without spurs.

`skeletonize` thins the canvas, joins neighbouring pixels into a graph, traces its branches and
prunes the spurs. `centreline` only thins.
"""

from dataclasses import dataclass

import numpy as np

from edgecrack_runtime.arrays import Floats, Indices, Mask
from edgecrack_runtime.topology.canvas import Canvas, Points, crop, to_points

# In exact geometry, the two forks of a crossing are under two radii apart. Thinning adds to that.
_JUNCTION_RADII = 1.25
_JUNCTION_SLACK_PX = 3

_BIT_VALUES = np.array([1 << bit for bit in range(8)], np.uint8)


@dataclass(frozen=True)
class Branches:
    """Paths between endpoints and junctions, in one array. A ring ends where it starts."""

    vertices: Indices
    first: Indices
    """Where each branch starts in `vertices`."""
    last: Indices
    """Where each branch ends in `vertices`, inclusive."""
    degree: Indices
    """The number of edges at each vertex of the graph."""

    @property
    def ends(self) -> Indices:
        """Two rows, with the first and the last vertex of each branch."""
        return self.vertices.take(np.array([self.first, self.last]))

    def edges(self, chosen: Mask) -> Indices:
        """The edges that make up the chosen branches."""
        starts_edge = chosen.repeat(self.last - self.first + 1)
        starts_edge[self.last] = False
        indices = np.flatnonzero(starts_edge)
        return self.vertices.take(np.array([indices, indices + 1]))


@dataclass(frozen=True)
class Skeleton:
    branches: Branches
    points: Points
    """The position of each entry of `branches.vertices`."""
    radius_px: Floats
    """The distance from each of these points to the crack's edge."""
    components: int
    endpoints: int
    junctions: int
    loops: int


def centreline(mask: Mask) -> Mask:
    """The mask thinned to one pixel. It keeps every component, hole and spur."""
    canvas, rows, columns = crop(mask)
    y, x = np.divmod(_thin(canvas), canvas.shape[1])
    thinned = np.zeros(mask.shape, np.bool_)
    thinned[rows[y - 1], columns[x - 1]] = True
    return thinned


def skeletonize(canvas: Canvas, distance_px: Floats) -> Skeleton:
    """`distance_px` is the canvas's distance transform."""
    pixels, edges = _build_graph(canvas, _thin(canvas))
    points = to_points(canvas, pixels)
    radius_px = distance_px.take(pixels) - np.float32(0.5)
    while True:
        branches = _trace_branches(edges)
        ends = branches.ends
        lengths_px = _branch_lengths_px(branches, points)
        spurs = _find_spurs(ends, branches.degree[ends], radius_px[ends], lengths_px)
        if not spurs.any():
            break
        edges = branches.edges(~spurs)

    nodes, joined = np.unique(ends, return_inverse=True)
    joined = joined.reshape(ends.shape)
    components, _ = _connected_components(joined, len(nodes))
    degree = branches.degree
    # Thinning splits a crossing into two forks and a short branch between them.
    within_junction = (degree[ends] > 2).all(axis=0) & (
        lengths_px < _JUNCTION_RADII * radius_px[ends].sum(axis=0) + _JUNCTION_SLACK_PX
    )
    distinct_nodes, _ = _connected_components(joined[:, within_junction], len(nodes))
    return Skeleton(
        branches,
        points[branches.vertices],
        radius_px[branches.vertices],
        components=components,
        endpoints=int(np.count_nonzero(degree == 1)),
        junctions=int(np.count_nonzero(degree > 2)) - (len(nodes) - distinct_nodes),
        loops=len(lengths_px) - len(nodes) + components,
    )


def _is_removable(code: int, second_pass: bool) -> bool:
    """Guo and Hall's rule. The bits of `code` are the neighbours, anticlockwise from the east."""
    ring = [bool(code >> ((bit + 4 * second_pass) % 8) & 1) for bit in range(9)]
    sides = range(0, 8, 2)
    pieces = sum(not ring[i] and (ring[i + 1] or ring[i + 2]) for i in sides)
    neighbours = min(
        sum(ring[i] or ring[i + 1] for i in sides), sum(ring[i + 1] or ring[i + 2] for i in sides)
    )
    sheltered = ring[0] and (ring[1] or ring[2] or not ring[7])
    return pieces == 1 and 2 <= neighbours <= 3 and not sheltered


# Lookup tables, by the phase of the thinning and the code of a pixel's neighbours.
_REMOVABLE = np.array(
    [[_is_removable(code, phase) for code in range(256)] for phase in (False, True)]
)
_REMOVABLE_NEXT_ONLY = _REMOVABLE[::-1] & ~_REMOVABLE


def _thin(canvas: Canvas) -> Indices:
    """Guo–Hall thinning. Returns the centreline's flat indices, in ascending order.

    It visits only the pixels on the shrinking border. scikit-image's `thin` scans the whole frame
    on every pass, and importing it takes 40 MB.
    """
    row = canvas.shape[1]
    around = np.array([1, 1 - row, -row, -1 - row, -1, row - 1, row, row + 1])[:, None]
    present = canvas.flatten()
    pixels = np.flatnonzero(canvas.view(np.bool_))
    border = pixels[~present.take(pixels + around[::2]).all(axis=0)]
    last_writer = np.empty(canvas.size, np.int32)
    phase = 0
    while len(border):
        codes = np.einsum("b,bp->p", _BIT_VALUES, present.take(border + around))
        removed = border.compress(_REMOVABLE[phase].take(codes))
        waiting = border.compress(_REMOVABLE_NEXT_ONLY[phase].take(codes))
        present[removed] = 0
        # No other pixel can become removable until one of its neighbours is removed.
        exposed = np.concatenate([waiting, (removed + around).ravel()])
        exposed = exposed.compress(present.take(exposed).view(np.bool_))
        # This removes duplicates faster than sorting: only one write to each pixel survives.
        order = np.arange(len(exposed), dtype=np.int32)
        last_writer[exposed] = order
        border = exposed.compress(last_writer.take(exposed) == order)
        phase ^= 1
    return pixels.compress(present.take(pixels))


def _build_graph(canvas: Canvas, pixels: Indices) -> tuple[Indices, Indices]:
    """Each vertex's pixel, and the edges as two rows of vertices. Every cycle surrounds a hole.

    An isolated pixel becomes two connected vertices, so that it is a branch like any other.
    """
    row = canvas.shape[1]
    on_line = np.zeros(canvas.size, np.bool_)
    on_line[pixels] = True
    steps = np.array([1, row, row + 1, row - 1, -1])
    east, south, south_east, south_west, west = on_line.take(pixels + steps[:, None])
    # Skip a diagonal that two straight edges also cover, and the top edge of a 2×2 block.
    step, tails = np.nonzero(
        [
            east & ~(south & south_east),
            south,
            south_east & ~(east | south),
            south_west & ~(west | south),
        ]
    )
    heads = pixels.searchsorted(pixels[tails] + steps[step])
    is_lone = np.ones(len(pixels), np.bool_)
    is_lone[tails] = is_lone[heads] = False
    lone = np.flatnonzero(is_lone)
    twins = len(pixels) + np.arange(len(lone))
    edges = np.hstack([[tails, heads], [lone, twins]])
    return np.concatenate([pixels, pixels[lone]]), edges


def _trace_branches(edges: Indices) -> Branches:
    """Split the graph into branches. Each edge is two half-edges, one in each direction."""
    tails, heads = edges.ravel(), edges[::-1].ravel()
    half_edges = np.arange(len(tails))
    opposite = half_edges.reshape(2, -1)[::-1].ravel()
    degree = np.bincount(tails)
    # Two half-edges leave a vertex inside a branch. Their sum minus the way back is the next.
    onward = np.bincount(tails, half_edges).astype(np.intp)[heads] - opposite
    stops = degree[heads] != 2
    final, remaining = _jump_pointers(np.where(stops, half_edges, onward), stops)
    in_ring = ~stops[final]
    if in_ring.any():
        _, ring = _connected_components(edges[:, in_ring[: edges.shape[1]]], len(degree))
        stops |= in_ring & (ring[heads] == heads)
        final, remaining = _jump_pointers(np.where(stops, half_edges, onward), stops)

    forward = final < final[opposite]
    closing = np.flatnonzero(forward & stops)
    counts = remaining[opposite[closing]] + 2
    last = counts.cumsum() - 1
    last_by_half_edge = np.empty_like(half_edges)
    last_by_half_edge[closing] = last
    vertices = np.empty(counts.sum(), np.intp)
    vertices[last_by_half_edge[final[forward]] - remaining[forward] - 1] = tails[forward]
    vertices[last] = heads[closing]
    return Branches(vertices, last - counts + 1, last, degree)


def _jump_pointers(onward: Indices, stops: Mask) -> tuple[Indices, Indices]:
    """By pointer jumping, the stop that each half-edge leads to, if any, and the steps to it."""
    remaining = (~stops).astype(np.intp)
    for _ in range(len(onward).bit_length()):
        further = remaining.take(onward)
        if not np.count_nonzero(further):
            break
        remaining += further
        onward = onward.take(onward)
    return onward, remaining


def _connected_components(edges: Indices, vertex_count: int) -> tuple[int, Indices]:
    """The number of components, and for each vertex the lowest vertex of its component."""
    vertices = np.arange(vertex_count)
    lowest = vertices.copy()
    while (edges := edges[:, edges[0] != edges[1]]).size:
        np.minimum.at(lowest, edges.max(axis=0), edges.min(axis=0))
        while ((lower := lowest.take(lowest)) != lowest).any():
            lowest = lower
        edges = lowest[edges]
    return int(np.count_nonzero(lowest == vertices)), lowest


def _branch_lengths_px(branches: Branches, points: Points) -> Floats:
    """Summed from pixel to pixel. That is up to 8% too long, but enough to recognise spurs."""
    path = points[branches.vertices]
    along_px = np.zeros(len(path))
    np.cumsum(np.abs(path[1:] - path[:-1]), dtype=np.float64, out=along_px[1:])
    return (along_px[branches.last] - along_px[branches.first]).astype(np.float32)


def _find_spurs(ends: Indices, degree: Indices, radius_px: Floats, lengths_px: Floats) -> Mask:
    """Which branches protrude from a junction by less than the crack's width there."""
    each = np.arange(len(lengths_px))
    root = degree.argmax(axis=0)
    root_px, tip_px = radius_px[root, each], radius_px[1 - root, each]
    protrusion_px = lengths_px + tip_px - root_px
    is_spur: Mask = (
        (degree[root, each] > 2) & (degree[1 - root, each] == 1) & (protrusion_px < 2 * root_px + 1)
    )
    # A junction keeps two branches, the longest, so that a crack that ends in a fork is not cut.
    short = np.flatnonzero(is_spur)
    short = short[np.lexsort((protrusion_px[short], ends[root[short], short]))]
    junction = ends[root[short], short]
    rank = np.arange(len(short)) - junction.searchsorted(junction)
    is_spur[short] = rank < degree[root[short], short] - 2
    return is_spur
