"""The road network: centrelines joined into roads, with a chainage and sections of their own.

Nothing here depends on the drives, so a section is the same in every year. A *station* is a
position on the whole network as one number: all roads lie end to end, with a gap between them.
"""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from edgecrack.mapping.road_files import Centreline
from edgecrack.surveying.gps.track import to_ecef, to_lon_lat
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

Indices: TypeAlias = NDArray[np.intp]

MAX_LENGTH_KM = 200_000
_GAP_M = 100
_PIECE_M = 40
_MAX_SEGMENT_M = 2000
"""A longer straight line would run metres under the Earth's surface."""
_MIN_SECTION_SHARE = 0.25
"""A shorter rest at a road's end is part of its last section."""
_SAME_POINT_DIGITS = 7


@dataclass(frozen=True)
class Road:
    id: str
    name: str
    one_way: int
    is_minor: bool


class Network:
    def __init__(self, lines: Sequence[Centreline]) -> None:
        joined = sorted(_join(lines), key=lambda line: line.number)
        self.roads = _identify(joined)
        degrees = np.concatenate([line.degrees for line in joined])
        road = np.repeat(np.arange(len(joined)), [len(line.degrees) for line in joined])
        self._ecef_m, road = _densify(to_ecef(degrees[:, 1], degrees[:, 0]), road)
        self._degrees = to_lon_lat(self._ecef_m)
        steps_m = np.linalg.norm(np.diff(self._ecef_m, axis=0), axis=1)
        self._stations_m = np.r_[0, np.where(np.diff(road), _GAP_M, steps_m).cumsum()]
        self._first = road.searchsorted(np.arange(len(joined) + 1))
        self.starts_m: Doubles = self._stations_m[self._first[:-1]]
        """The station of each road's start."""
        self.lengths_m: Doubles = self._stations_m[self._first[1:] - 1] - self.starts_m
        self._pieces_m = self._cut_into_pieces()
        self._tree = KDTree(self.ecef_at(self._pieces_m.mean(axis=1)))

    def ecef_at(self, stations_m: Doubles) -> Doubles:
        after = self._stations_m.searchsorted(stations_m).clip(1, len(self._stations_m) - 1)
        start_m, end_m = self._stations_m[after - 1], self._stations_m[after]
        share = ((stations_m - start_m) / np.maximum(end_m - start_m, 1e-9))[:, None]
        return np.asarray((1 - share) * self._ecef_m[after - 1] + share * self._ecef_m[after])

    def road_at(self, stations_m: Doubles) -> Indices:
        return self.starts_m.searchsorted(stations_m + _GAP_M / 2) - 1

    def pieces_near(self, ecef_m: Doubles, radii_m: Doubles) -> Doubles:
        """The first and last station of short pieces of road, which end at every junction."""
        found = self._tree.query_ball_point(ecef_m, radii_m + _PIECE_M / 2)
        return np.asarray(self._pieces_m[sorted(set().union(*found))])

    def nearest(self, degrees: Doubles) -> tuple[float, Doubles]:
        """Roughly how far those points come to any road, in metres, and where that road is."""
        distances_m, pieces = self._tree.query(to_ecef(degrees[:, 1], degrees[:, 0]))
        closest = np.argmin(distances_m)
        piece = np.asarray(pieces)[closest]
        return float(np.asarray(distances_m)[closest]), to_lon_lat(self._tree.data[piece])

    def section_edges_m(self, road: int, section_m: float) -> Doubles:
        length_m = self.lengths_m[road]
        count = max(1, math.ceil(length_m / section_m - _MIN_SECTION_SHARE))
        return np.append(np.arange(count) * section_m, length_m)

    def line(self, road: int) -> Doubles:
        """Longitude and latitude, N×2."""
        return self._degrees[self._first[road] : self._first[road + 1]]

    def cut(self, road: int, edges_m: Doubles) -> list[Doubles]:
        """The road's line between each chainage and the next."""
        if len(edges_m) == 2 and edges_m[1] - edges_m[0] == self.lengths_m[road]:
            return [self.line(road)]  # Most of a town's roads are one section long.
        first, end = self._first[road : road + 2]
        stations_m = self.starts_m[road] + edges_m
        ends = to_lon_lat(self.ecef_at(stations_m))
        after = first + self._stations_m[first:end].searchsorted(stations_m + 0.01)
        before = first + self._stations_m[first:end].searchsorted(stations_m - 0.01)
        return [
            np.concatenate(
                [ends[n : n + 1], self._degrees[after[n] : before[n + 1]], ends[n + 1 : n + 2]]
            )
            for n in range(len(edges_m) - 1)
        ]

    def _cut_into_pieces(self) -> Doubles:
        places = self._degrees.round(_SAME_POINT_DIGITS) @ np.array([1, 1j])
        _, place, visits = np.unique(places, return_inverse=True, return_counts=True)
        is_node = visits[place] > 1
        is_node[self._first[:-1]] = is_node[self._first[1:] - 1] = True
        nodes_m = self._stations_m[is_node]
        same_road = np.diff(self.road_at(nodes_m)) == 0
        return subdivide(np.column_stack([nodes_m[:-1], nodes_m[1:]])[same_road], _PIECE_M)


def subdivide(spans: Doubles, longest: float) -> Doubles:
    """Cuts each span, a row of start and end, into equal parts."""
    counts = np.ceil((spans[:, 1] - spans[:, 0]) / longest).astype(np.intp)
    span, part = expand(counts)
    shares = (part[:, None] + np.arange(2)) / counts[span, None]
    return np.asarray((1 - shares) * spans[span, :1] + shares * spans[span, 1:])


def expand(counts: Indices) -> tuple[Indices, Indices]:
    """For counts of 2 and 3: the owners 0 0 1 1 1, and the positions 0 1 0 1 2."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]


def _densify(ecef_m: Doubles, road: Indices) -> tuple[Doubles, Indices]:
    steps_m = np.diff(ecef_m, axis=0, append=ecef_m[-1:])
    lengths_m = np.linalg.norm(steps_m, axis=1) * (np.diff(road, append=-1) == 0)
    if (length_km := lengths_m.sum() / 1000) > MAX_LENGTH_KM:
        raise EdgecrackError(
            f"--roads has {length_km:,.0f} km of road, over the limit of {MAX_LENGTH_KM:,} km. "
            "Clip it to your area, or check its coordinate system."
        )
    counts = (lengths_m // _MAX_SEGMENT_M).astype(np.intp) + 1
    vertex, part = expand(counts)
    dense_m = ecef_m[vertex] + (part / counts[vertex])[:, None] * steps_m[vertex]
    longitude, latitude = to_lon_lat(dense_m).T
    return to_ecef(latitude, longitude), road[vertex]


def _join(lines: Sequence[Centreline]) -> Iterator[Centreline]:
    """Joins lines of one name, identifier and one-way rule, wherever just two of them meet.

    A road runs as its first line in the file was drawn, and takes that line's number.
    """
    lines = _without_copies(sorted(lines, key=lambda line: line.number))
    meeting = defaultdict(list)
    for index, line in enumerate(lines):
        kind = line.identifier, line.name, line.is_minor and not line.name
        for end, point in enumerate(line.degrees[[0, -1]].round(_SAME_POINT_DIGITS).tolist()):
            meeting[(kind, *point)].append(2 * index + end)
    partner: dict[int, int] = {}
    for a, b in (ends for ends in meeting.values() if len(ends) == 2):
        if sum(lines[end // 2].one_way * (1 if end % 2 else -1) for end in (a, b)) == 0:
            partner |= {a: b, b: a}
    unused = set(range(len(lines)))

    def follow(end: int) -> Iterator[Doubles]:
        """The lines beyond that end, all pointing away from it."""
        while (end := partner.get(end, -1)) // 2 in unused:
            unused.remove(end // 2)
            yield lines[end // 2].degrees[:: -1 if end % 2 else 1][1:]
            end ^= 1

    for index, line in enumerate(lines):
        if index in unused:
            unused.remove(index)
            ahead, behind = list(follow(2 * index + 1)), list(follow(2 * index))
            parts = [*(each[::-1] for each in behind[::-1]), line.degrees, *ahead]
            yield replace(line, degrees=np.concatenate(parts))


def _without_copies(lines: Sequence[Centreline]) -> list[Centreline]:
    """Some files have a line for each direction, or for each route that shares a road."""
    kept: dict[bytes, Centreline] = {}
    for line in lines:
        rounded = line.degrees.round(_SAME_POINT_DIGITS) + 0.0
        for sign in (1, -1):
            if first := kept.get(key := rounded[::sign].tobytes()):
                kept[key] = (
                    first if first.one_way == sign * line.one_way else replace(first, one_way=0)
                )
                break
        else:
            kept[rounded.tobytes()] = line
    if copies := len(lines) - len(kept):
        log.info(f"{copies:,} lines of --roads repeat an earlier line, and count as that one.")
    return list(kept.values())


def _identify(lines: Sequence[Centreline]) -> list[Road]:
    """If one identifier has several separate roads, the later ones are `12 (2)` and so on."""
    counts, roads = Counter[str](), []
    taken = {line.identifier for line in lines}
    for line in lines:
        base = line.identifier or str(line.number)
        counts[base] += 1
        if not line.identifier and base in taken:
            counts[base] = max(2, counts[base])
        while counts[base] > 1 and f"{base} ({counts[base]})" in taken:
            counts[base] += 1
        identifier = base if counts[base] == 1 else f"{base} ({counts[base]})"
        roads.append(Road(identifier, line.name, line.one_way, line.is_minor))
    return roads
