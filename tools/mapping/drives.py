"""Simulated drives through a road network, with the track that a survey would store for them.

The routes come from the file's own lines, and share no code with the matcher's graph.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.signal import lfilter

from edgecrack.mapping.matching import DriveTrack
from edgecrack.mapping.road_files import Centreline
from edgecrack.surveying.gps.track import Track, to_ecef
from edgecrack.surveying.mosaic.strips import Capture
from edgecrack.surveying.report.route import Route
from edgecrack_runtime.arrays import Doubles, Polyline

DRIFT_S = 30
"""The correlation time of the GPS error."""
JITTER_SHARE = 0.2
"""The standard deviation of white noise, as a share of the drifting error's."""
LANE_OFFSET_M = 1.7
ODOMETRY_ERROR = 0.02
U_TURN_SHARE = 0.02
"""At each junction."""
_M_PER_DEGREE = 111_300

Node = tuple[float, float]


class Town:
    """The streets as a directed graph, with a node for every point of their lines."""

    def __init__(self, lines: Sequence[Centreline]) -> None:
        self._exits: dict[Node, dict[Node, Centreline]] = defaultdict(dict)
        for line in lines:
            nodes = [(x, y) for x, y in line.degrees.tolist()]
            for a, b in pairwise(nodes):
                if a != b and line.one_way >= 0:
                    self._exits[a][b] = line
                if a != b and line.one_way <= 0:
                    self._exits[b][a] = line
        self._starts = [
            a for a, to in self._exits.items() if not all(e.is_minor for e in to.values())
        ]

    def route(self, rng: Generator, length_m: float) -> Doubles:
        """A random walk that keeps to one-way rules, and prefers main roads and going straight."""
        while True:
            nodes, driven_m = [self._starts[rng.integers(len(self._starts))]], 0.0
            while driven_m < length_m and (exits := self._exits.get(nodes[-1])):
                weights = np.array(
                    [self._weight(nodes, to, line, len(exits)) for to, line in exits.items()]
                )
                nodes.append(list(exits)[rng.choice(len(exits), p=weights / weights.sum())])
                driven_m += abs(np.diff(flatten(np.array(nodes[-2:]), np.array(nodes[0])))[0])
            if driven_m >= length_m:
                return np.array(nodes)

    @staticmethod
    def _weight(nodes: list[Node], to: Node, line: Centreline, exits: int) -> float:
        if len(nodes) < 2:
            return 1
        if to == nodes[-2]:
            return 4 * U_TURN_SHARE if exits > 2 else 1e-9
        before, after = np.diff(flatten(np.array([*nodes[-2:], to]), np.array(to)))
        turn_deg = abs(np.degrees(np.angle(after / before)))
        return (3 if turn_deg < 30 else 1 if turn_deg < 135 else 0.05) * (
            0.1 if line.is_minor else 1
        )


@dataclass(frozen=True)
class SimulatedDrive:
    track: DriveTrack
    gps: Track
    captures: list[Capture]
    true_degrees: Doubles
    """The point on the centreline that each interval's middle lies beside."""
    true_headings: Polyline


def flatten(degrees: Doubles, origin: Doubles) -> Polyline:
    """East + i·north, in metres."""
    return np.asarray((degrees - origin) @ _scales(origin))


def unflatten(points: Polyline, origin: Doubles) -> Doubles:
    return np.asarray(
        origin + np.column_stack([points.real, points.imag]) / np.abs(_scales(origin))
    )


def _scales(origin: Doubles) -> Polyline:
    return np.asarray(_M_PER_DEGREE * np.array([math.cos(math.radians(origin[1])), 1j]))


def drive(route: Doubles, rng: Generator, *, error_m: float, fix_s: float = 1) -> SimulatedDrive:
    """`error_m` is the standard deviation of the drifting error along each axis.

    The vehicle keeps right, rounds its corners, slows down for them and sometimes stops. Its
    distance has an error of scale. The track then goes through the survey's own smoothing.
    """
    corners = flatten(route, origin := route[0])
    corners_m = np.r_[0, np.abs(np.diff(corners)).cumsum()]
    centre = np.interp(np.arange(0, corners_m[-1], 0.5), corners_m, corners)
    headings = np.exp(1j * np.angle(np.gradient(centre)))
    path = gaussian_filter1d(centre - 1j * LANE_OFFSET_M * headings, 5, mode="nearest")
    steps_m = np.abs(np.gradient(path))
    bending = gaussian_filter1d(np.abs(np.gradient(headings)), 20)
    seconds = steps_m / (rng.uniform(8, 14) / (1 + 50 * bending))
    seconds += rng.uniform(5, 30, len(path)) * (rng.random(len(path)) < steps_m / 600)
    times_s = seconds.cumsum()

    each_second = np.arange(-DRIFT_S * 5, times_s[-1] + 2 * fix_s)
    noise, jitter = rng.normal(0, error_m, (2, len(each_second), 2)) @ np.array([1, 1j])
    kept = math.exp(-1 / DRIFT_S)
    errors = lfilter([math.sqrt(1 - kept**2)], [1, -kept], noise) + JITTER_SHARE * jitter
    fixes_s = np.arange(-rng.uniform(0, fix_s), times_s[-1] + fix_s, fix_s)
    fixes = np.interp(fixes_s, times_s, path) + np.interp(fixes_s, each_second, errors)
    longitude, latitude = unflatten(fixes, origin).T

    scale = 1 + rng.normal(0, ODOMETRY_ERROR)
    wander = ODOMETRY_ERROR / 2 * np.sin(np.arange(len(path)) / 500 + rng.uniform(0, 6))
    chainages_m = (steps_m * (scale + wander)).cumsum()
    stored = Route(gps := Track(fixes_s, to_ecef(latitude, longitude)), lead_m=0)
    passed = zip(chainages_m[::4].tolist(), times_s[::4].tolist(), strict=True)
    captures = [Capture(chainage_m, time_s, "drive.mp4", time_s) for chainage_m, time_s in passed]
    for capture in captures:
        stored.add(capture)
    edges_m = np.arange(math.floor(chainages_m[-1]), dtype=float)
    middles_m = edges_m[:-1] + 0.5
    has_fix = np.array(stored.count_fixes(edges_m[1:]), float)
    beside = chainages_m.searchsorted(middles_m)
    track = DriveTrack(edges_m, stored.locate(middles_m), has_fix)
    return SimulatedDrive(track, gps, captures, unflatten(centre[beside], origin), headings[beside])
