"""The states and transitions of map matching, for the roads near one part of a drive.

A state is a point on a road, with a direction: state 2n runs forward through point n, and state
2n + 1 backward. An arc leads to the next point. A transition is a chain of arcs that the vehicle
can have driven in one step. Costs are negative log-probabilities.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from edgecrack.mapping.network import Indices, Network, expand, subdivide
from edgecrack_runtime.arrays import Doubles, Polyline

SPACING_M = 10 / 3
_MAX_TRANSITION_M = 14.2
_MAX_TRANSITION_COST = 13

_LINK_M = 3.5
"""Lines that come this close are joined, since many files do not snap their ends together."""
_CROSSING_COST = 7
"""For lines that pass one another without a common point. It is a bridge, or a careless file."""
_TURN_COST, _RIGHT_ANGLE_COST, _U_TURN_COST = 0.3, 1.2, 5
_WRONG_WAY_COST, _MINOR_ROAD_COST = 1.5, 0.1
"""For each step. A file can be wrong about a one-way street, so driving against it is possible."""


class Plane:
    """The tangent plane at a point on the Earth. A point on it is east + i·north, in metres."""

    def __init__(self, origin_m: Doubles) -> None:
        up = origin_m / np.linalg.norm(origin_m)
        east = np.cross((1e-9, 0, 1), up)
        east /= np.linalg.norm(east)
        self._origin_m, self._axes = origin_m, east + 1j * np.cross(up, east)

    def project(self, ecef_m: Doubles) -> Polyline:
        return np.asarray((ecef_m - self._origin_m) @ self._axes)


@dataclass(frozen=True)
class _Arcs:
    """Sorted by the state that they leave. `first` indexes them by that state."""

    first: Indices
    through: Indices
    """The state from which it runs along a road. After a turn, that is not the one that it left."""
    target: Indices
    length_m: Doubles
    cost: Doubles


class Lattice:
    def __init__(self, network: Network, pieces_m: Doubles, plane: Plane) -> None:
        stations_m = np.unique(subdivide(pieces_m, SPACING_M))
        self._stations_m = stations_m[np.diff(stations_m, prepend=-1) > 1e-4]
        self._road = network.road_at(self._stations_m)
        points = plane.project(network.ecef_at(self._stations_m))
        self._tree = KDTree(np.column_stack([points.real, points.imag]))
        self.points = points.repeat(2)

        joined = np.diff(self._stations_m) < SPACING_M + 1e-3
        states = np.arange(len(self.points))
        has_next = np.column_stack([np.r_[joined, False], np.r_[False, joined]]).ravel()
        self._next = np.where(has_next, states + np.where(states % 2, -2, 2), -1)
        leaving = np.where(has_next, self.points[self._next] - self.points, 0)
        leaving /= np.maximum(np.abs(leaving), 1e-9)
        self.headings = np.where(has_next, leaving, -leaving[states ^ 1])
        self._arrivals = -self.headings[states ^ 1]

        roads, road = np.unique(self._road, return_inverse=True)
        one_way = np.array([network.roads[each].one_way for each in roads])[road]
        is_minor = np.array([network.roads[each].is_minor for each in roads])[road]
        wrong_way = np.column_stack([one_way < 0, one_way > 0])
        self.costs = (_WRONG_WAY_COST * wrong_way + _MINOR_ROAD_COST * is_minor[:, None]).ravel()
        """Of spending a step in each state."""
        self._arcs = self._find_arcs()
        self._find_transitions()

    def states_near(self, point: complex, radius_m: float) -> Indices:
        near = np.array(self._tree.query_ball_point((point.real, point.imag), radius_m), np.intp)
        return np.concatenate([2 * near, 2 * near + 1])

    def stations_driven(self, transitions: Indices) -> tuple[Indices, Doubles, Doubles]:
        """For each arc of those transitions, in order: the position of its transition, the shares
        of that transition at its two ends, and the stations of its two ends."""
        chains, owners, found = self._chains[transitions], np.arange(len(transitions)), []
        while len(chains := chains[going := self._chain_arc[chains] >= 0]):
            found.append((owners := owners[going], chains))
            chains = self._chain_parent[chains]
        if not found:
            return owners[:0], np.empty((0, 2)), np.empty((0, 2))
        owners, chains = (np.concatenate(each) for each in zip(*found, strict=True))
        order = np.lexsort((self._chain_m[chains], owners))
        owners, chains = owners[order], chains[order]
        driven_m = self._chain_m[np.column_stack([self._chain_parent[chains], chains])]
        arcs = self._chain_arc[chains]
        states = np.column_stack([self._arcs.through[arcs], self._arcs.target[arcs]])
        shares = driven_m / self.lengths_m[transitions][owners, None]
        return owners, shares, self._stations_m[states // 2]

    def _find_links(self) -> tuple[Indices, Doubles]:
        """Pairs of points between which a vehicle can change roads, and the cost of doing so."""
        pairs = self._tree.query_pairs(_LINK_M, output_type="ndarray")
        gaps_m = np.abs(np.diff(self.points[2 * pairs])[:, 0])
        apart = np.diff(self._stations_m[pairs])[:, 0] > 3 * _LINK_M
        pairs, gaps_m = pairs[apart], gaps_m[apart]
        meet = gaps_m < 0.05
        is_loose_end = (self._next[::2] < 0) | (self._next[1::2] < 0)
        is_loose_end[pairs[meet]] = False
        costs = np.where(meet | is_loose_end[pairs].any(axis=1), 0, _CROSSING_COST)
        # Of the many close pairs around one junction, only the best is needed.
        order = np.lexsort((gaps_m, costs))
        places = self._stations_m[pairs[:, 0]] // 25 + 1j * self._road[pairs[:, 1]]
        kept = meet.copy()
        kept[order[np.unique(places[order], return_index=True)[1]]] = True
        return pairs[kept], costs[kept]

    def _find_arcs(self) -> _Arcs:
        pairs, costs = self._find_links()
        pairs, costs = np.concatenate([pairs, pairs[:, ::-1]]), np.tile(costs, 2).repeat(4)
        turns = (2 * pairs[:, None] + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])).reshape(-1, 2)
        states = np.arange(len(self.points))
        turning = states[(states // 2 % 3 == 0) | (self._next < 0)]
        source, through = np.concatenate([turns, np.column_stack([turning, turning ^ 1])]).T
        alignment = (self.headings[through] * self._arrivals[source].conj()).real
        costs = np.r_[costs, 0 * turning] + _TURN_COST + _RIGHT_ANGLE_COST * (1 - alignment)
        costs += _U_TURN_COST * (alignment < -0.9)

        source, through, costs = (
            np.r_[states, source],
            np.r_[states, through],
            np.r_[0 * states, costs],
        )
        order = np.argsort(source, kind="stable")
        order = order[self._next[through[order]] >= 0]
        source, through, target = source[order], through[order], self._next[through[order]]
        lengths_m = np.abs(self._stations_m[target // 2] - self._stations_m[through // 2])
        lengths_m += np.abs(self.points[through] - self.points[source])
        first = source.searchsorted(np.arange(len(states) + 1))
        return _Arcs(first, through, target, lengths_m, costs[order])

    def _find_transitions(self) -> None:
        """Grows a tree of chains from every state, one arc at a time."""
        arcs, states = self._arcs, np.arange(len(self.points))
        zeros, none = np.zeros(len(states)), np.full(len(states), -1)
        levels, offset = [(states, states, zeros, zeros, none, none)], 0
        while len(levels[-1][0]):
            source, target, length_m, cost, *_ = levels[-1]
            parent, position = expand(np.diff(arcs.first)[target])
            arc = arcs.first[target][parent] + position
            # An arc of next to no length still counts for some, so that every chain ends.
            length_m = length_m[parent] + np.maximum(arcs.length_m[arc], 0.5)
            cost = cost[parent] + arcs.cost[arc]
            kept = np.flatnonzero((length_m <= _MAX_TRANSITION_M) & (cost <= _MAX_TRANSITION_COST))
            kept = kept[_cheapest(source[parent[kept]], arcs.target[arc[kept]], cost[kept])]
            parent, arc = parent[kept], arc[kept]
            levels.append(
                (source[parent], arcs.target[arc], length_m[kept], cost[kept], offset + parent, arc)
            )
            offset += len(source)
        source, target, self._chain_m, cost, self._chain_parent, self._chain_arc = (
            np.concatenate(each) for each in zip(*levels, strict=True)
        )
        self._chains = _cheapest(source, target, cost)
        self.first = source[self._chains].searchsorted(np.arange(len(states) + 1))
        """Indexes the transitions by the state that they leave."""
        self.targets, self.lengths_m = target[self._chains], self._chain_m[self._chains]
        turned = self.headings[self.targets] - self._arrivals[source[self._chains]]
        self.bends = np.abs(turned)
        """From 0 for straight on to 2 for a U-turn."""
        self.transition_costs = cost[self._chains] + self.costs[self.targets]


def _cheapest(source: Indices, target: Indices, cost: Doubles) -> Indices:
    """The cheapest of each pair of states, sorted by source."""
    pair = source.astype(np.int64) << 27 | target
    order = np.argsort(pair << 9 | (cost * 32).astype(np.int64), kind="stable")
    return np.asarray(order[np.diff(pair[order], prepend=-1) != 0])
