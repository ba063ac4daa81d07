"""Map matching: the connected path through the network that best explains a drive.

It is a hidden Markov model, as in Newson and Krumm (2009), with two changes that a survey allows.
The distance between two steps is known from the video, so a path must have the right length, and
every turn fixes the position along the road. And the error of GPS drifts slowly, so a path pays
for a change in its offset from the track far more than for the offset itself. One more state
stands for being off the network.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edgecrack.mapping.lattice import SPACING_M, Lattice, Plane
from edgecrack.mapping.network import Indices, Network, expand
from edgecrack.surveying.gps.track import to_ecef
from edgecrack_runtime.arrays import Doubles, Mask, Polyline

_STEP_M = 10
_CHUNK_STEPS, _OVERLAP_STEPS = 2000, 60
"""A long drive is matched in overlapping parts, so that its length does not bound the memory."""
_MAX_JUMP_M = 100
"""Between two neighbouring intervals. Beyond it, the track began anew."""

_ERROR_M = 7.0, 22.0
"""The limits of the estimated error of GPS, along each axis. It includes the centreline's own."""
_REACH = 4
"""No road is considered that lies further from a fix than this many times that error."""
_DETOUR, _MAX_DETOUR_M = 0.7, 1000
"""Between fixes the track is straight. The road may leave it by this share of the way to a fix."""
_DRIFT_M = 300
"""The distance over which the error of GPS loses its correlation."""
_JITTER_M = 1.2
_DEGREES_OF_FREEDOM = 12
_SLIP_M, _BEND_SLIP_M = 2.5, 3.0
"""The scale of the error in a step's length. In a bend, a lane is not as long as its centreline."""
_OFF_STEP_COST, _OFF_FIX_COST, _SWITCH_COST = 1.1, 1.7, 11
_BEAM_COST, _BEAM_STATES = 20, 500
_OFF = -1


@dataclass(frozen=True)
class DriveTrack:
    """Where a survey believes that it was, for each of its intervals."""

    edges_m: Doubles
    degrees: Doubles
    """Longitude and latitude of each interval's middle, or NaN."""
    has_fix: Doubles


@dataclass(frozen=True)
class MatchedRun:
    """A part of a drive on one road, in one direction. Both arrays are knots of one mapping."""

    road: int
    backward: bool
    drive_m: Doubles
    road_m: Doubles
    error_m: float
    """The estimated error of the GPS there."""


def match(network: Network, track: DriveTrack) -> list[MatchedRun]:
    """The runs, in the drive's order. What lies between them is off the network."""
    middles_m = (track.edges_m[:-1] + track.edges_m[1:]) / 2
    ecef_m = to_ecef(track.degrees[:, 1], track.degrees[:, 0])
    continues = np.linalg.norm(np.diff(ecef_m, axis=0), axis=1) < _MAX_JUMP_M
    runs: list[MatchedRun] = []
    for first, end in pairwise([0, *np.flatnonzero(~continues) + 1, len(ecef_m)]):
        if end - first < 2:
            continue
        start_m, end_m = track.edges_m[[first, end]]
        steps_m = np.linspace(start_m, end_m, math.ceil((end_m - start_m) / _STEP_M) + 1)
        known_m = middles_m[first:end]
        points_m = np.column_stack([np.interp(steps_m, known_m, x) for x in ecef_m[first:end].T])
        fixes_m = known_m[track.has_fix[first:end] > 0]
        fixes_m = np.r_[-np.inf, fixes_m if len(fixes_m) else (start_m, end_m), np.inf]
        after = fixes_m.searchsorted(steps_m)
        to_fix_m = np.minimum(steps_m - fixes_m[after - 1], fixes_m[after] - steps_m)
        arcs = np.concatenate(list(_match_in_chunks(network, steps_m, points_m, to_fix_m)))
        runs += _join_arcs(network, arcs, start_m, end_m)
    return runs


def _match_in_chunks(
    network: Network, steps_m: Doubles, points_m: Doubles, to_fix_m: Doubles
) -> Iterator[Doubles]:
    """A row for each arc driven: the chainages and stations of its ends, and the error of GPS."""
    yield np.empty((0, 5))
    for own in range(0, len(steps_m) - 1, _CHUNK_STEPS):
        first = max(0, own - _OVERLAP_STEPS)
        part = slice(first, own + _CHUNK_STEPS + _OVERLAP_STEPS)
        slack_m = np.minimum(_DETOUR * to_fix_m[part], _MAX_DETOUR_M)
        pieces_m = network.pieces_near(points_m[part], _REACH * _ERROR_M[1] + slack_m)
        if not len(pieces_m):
            continue
        plane = Plane(points_m[part].mean(axis=0))
        lattice = Lattice(network, pieces_m, plane)
        has_fix = to_fix_m[part] <= _STEP_M / 2
        steps = _Steps(plane.project(points_m[part]), has_fix, slack_m, steps_m[1] - steps_m[0])
        path = _best_path(lattice, steps, error_m := _ERROR_M[1])
        while (estimate_m := path.estimate_error_m(steps)) < 0.85 * error_m:
            path = _best_path(lattice, steps, error_m := estimate_m)
        arrivals = np.flatnonzero(path.transitions != _OFF)
        arrivals = arrivals[(first + arrivals > own) & (first + arrivals <= own + _CHUNK_STEPS)]
        owners, shares, stations_m = lattice.stations_driven(path.transitions[arrivals])
        passed_m, to = steps_m[part] - path.ahead_m, arrivals[owners, None]
        drive_m = (1 - shares) * passed_m[to - 1] + shares * passed_m[to]
        yield np.column_stack([drive_m, stations_m, np.full(len(owners), error_m)])


@dataclass(frozen=True)
class _Steps:
    points: Polyline
    has_fix: Mask
    slack_m: Doubles
    length_m: float


@dataclass(frozen=True)
class _Hypotheses:
    """The paths that survive a step. Later, the steps of the best path."""

    parents: Indices
    """Into the step before, or `_OFF` for one that has just joined the network."""
    transitions: Indices
    states: Indices
    costs: Doubles
    ahead_m: Doubles
    """How far the vehicle is beyond its state's point."""
    offsets: Polyline
    """From the path to the track, at the latest fix."""

    def __getitem__(self, chosen: Indices) -> "_Hypotheses":
        return _Hypotheses(*(each[chosen] for each in vars(self).values()))

    def estimate_error_m(self, steps: _Steps) -> float:
        """From the offsets' size, but no more than their drift bears out.

        A steady offset is no error of GPS. It is a road beside this one that the network lacks.
        """
        at = np.flatnonzero((self.states != _OFF) & steps.has_fix)
        if len(at) < 3:
            return _ERROR_M[0]
        offsets, lag = self.offsets[at], max(1, min(len(at) // 3, round(15 / np.diff(at).mean())))
        correlation = np.exp(-(at[lag:] - at[:-lag]) * steps.length_m / _DRIFT_M)
        drift = np.abs(offsets[lag:] - offsets[:-lag]) / np.sqrt(2 - 2 * correlation)
        # A quarter of 2-D errors are under 0.76 sigma. Detours off the network hardly move that.
        error_m = min(np.quantile(np.abs(offsets), 0.25), 1.5 * np.quantile(drift, 0.25)) / 0.76
        return float(np.clip(1.15 * error_m, *_ERROR_M))


def _best_path(lattice: Lattice, steps: _Steps, error_m: float) -> _Hypotheses:
    """The Viterbi algorithm, with a beam. Each hypothesis carries its own offset from the track."""
    none = np.empty(0, np.intp)
    alive = _Hypotheses(none, none, none, np.empty(0), np.empty(0), np.empty(0, np.complex128))
    history, left_from = [], []
    off_cost, since_fix_m = 0.0, math.inf
    for index, point in enumerate(steps.points.tolist()):
        has_fix, slack_m = steps.has_fix[index], steps.slack_m[index]
        best = int(alive.costs.argmin()) if len(alive.costs) else _OFF
        least = alive.costs[best] if best != _OFF else math.inf
        entry_cost = off_cost + _SWITCH_COST * (0.5 if index else -0.65)
        leaves = least + 1.5 * _SWITCH_COST < off_cost
        left_from.append(best if leaves else _OFF)
        off_cost = min(off_cost, least + 1.5 * _SWITCH_COST)
        off_cost += _OFF_STEP_COST + _OFF_FIX_COST * has_fix
        since_fix_m += steps.length_m

        parents, position = expand(lattice.first[alive.states + 1] - lattice.first[alive.states])
        transitions = lattice.first[alive.states][parents] + position
        states = lattice.targets[transitions]
        beyond_m = alive.ahead_m[parents] + steps.length_m - lattice.lengths_m[transitions]
        ahead_m = beyond_m.clip(-SPACING_M / 2, SPACING_M / 2)
        costs = alive.costs[parents] + lattice.transition_costs[transitions]
        costs += np.abs(beyond_m - ahead_m) / (_SLIP_M + _BEND_SLIP_M * lattice.bends[transitions])
        offsets = point - lattice.points[states] - ahead_m * lattice.headings[states]
        costs += ((np.abs(offsets) - slack_m) / error_m - (_REACH - 1.2)).clip(0) ** 2 * 2
        if has_fix:
            kept = math.exp(-since_fix_m / _DRIFT_M)
            variance = error_m**2 * (1 - kept**2) + _JITTER_M**2
            surprise = np.abs(offsets - kept * alive.offsets[parents]) ** 2 / variance
            costs += (_DEGREES_OF_FREEDOM / 2 + 1) * np.log1p(surprise / _DEGREES_OF_FREEDOM)
            since_fix_m = 0
        else:
            offsets = alive.offsets[parents]
        alive = _Hypotheses(parents, transitions, states, costs, ahead_m, offsets)
        if (has_fix or not index) and entry_cost < least + _SWITCH_COST:
            entry_cost += _OFF_STEP_COST + _OFF_FIX_COST * has_fix
            entering = _enter(lattice, point, error_m + slack_m / 2, entry_cost)
            pairs = zip(vars(alive).values(), vars(entering).values(), strict=True)
            alive = _Hypotheses(*map(np.concatenate, pairs))
        alive = alive[_survivors(alive, off_cost)]
        history.append(alive)

    is_on = len(alive.costs) and alive.costs.min() < off_cost - _SWITCH_COST * 0.45
    at, chosen = int(alive.costs.argmin()) if is_on else _OFF, []
    for alive, left in zip(reversed(history), reversed(left_from), strict=True):
        off = _OFF, _OFF, _OFF, 0.0, 0.0, 0j
        chosen.append(off if at == _OFF else [each[at] for each in vars(alive).values()])
        at = left if at == _OFF else alive.parents[at]
    return _Hypotheses(*map(np.array, zip(*reversed(chosen), strict=True)))


def _enter(lattice: Lattice, point: complex, error_m: float, cost: float) -> _Hypotheses:
    states = lattice.states_near(point, _REACH * error_m)
    offsets, off = point - lattice.points[states], np.full(len(states), _OFF)
    costs = cost + lattice.costs[states] + np.abs(offsets / error_m) ** 2 / 2
    return _Hypotheses(off, off, states, costs, np.zeros(len(states)), offsets)


def _survivors(alive: _Hypotheses, off_cost: float) -> Indices:
    """The cheapest hypothesis in each state, if it is not far behind the best of all."""
    near = np.flatnonzero(alive.costs < alive.costs.min(initial=off_cost) + _BEAM_COST)
    order = near[alive.costs[near].argsort()]
    return order[np.sort(np.unique(alive.states[order], return_index=True)[1])[:_BEAM_STATES]]


def _join_arcs(network: Network, arcs: Doubles, start_m: float, end_m: float) -> list[MatchedRun]:
    """Neighbouring runs are stretched to meet, so that no metre of the drive falls between them."""
    if not len(arcs):
        return []
    drive_m, stations_m = arcs[:, :2].clip(start_m, end_m), arcs[:, 2:4]
    road, backward = network.road_at(stations_m[:, 0]), stations_m[:, 1] < stations_m[:, 0]
    meets = np.r_[drive_m[:, 0], end_m] - np.r_[start_m, drive_m[:, 1]] < _STEP_M + SPACING_M
    drive_m[:, 0] = np.where(meets[:-1], np.r_[start_m, drive_m[:-1, 1]], drive_m[:, 0])
    drive_m[-1, 1] = end_m if meets[-1] else drive_m[-1, 1]
    continues = meets[1:-1] & (np.diff(road) == 0) & (backward[1:] == backward[:-1])
    continues &= np.abs(stations_m[1:, 0] - stations_m[:-1, 1]) < 2 * _STEP_M
    runs = []
    for first, end in pairwise([0, *np.flatnonzero(~continues) + 1, len(arcs)]):
        sign = -1 if backward[first] else 1
        road_m = np.r_[stations_m[first, 0], stations_m[first:end, 1]]
        road_m = sign * np.maximum.accumulate(sign * road_m) - network.starts_m[road[first]]
        knots_m = np.maximum.accumulate(np.r_[drive_m[first, 0], drive_m[first:end, 1]])
        if knots_m[-1] > knots_m[0]:
            error_m = float(np.median(arcs[first:end, 4]))
            runs.append(MatchedRun(int(road[first]), sign < 0, knots_m, road_m, error_m))
    return runs
