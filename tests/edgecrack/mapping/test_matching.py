from dataclasses import replace

import numpy as np
import pytest

from edgecrack.mapping import matching
from edgecrack.mapping.network import Network
from edgecrack.mapping.road_files import Centreline, RoadFileOptions, read_centrelines
from tools.mapping import accuracy, drives


def path(town, streets, driven):
    """The roads driven for over 15 m: each one's name, whether backward, and the length."""
    lines = [Centreline(town.degrees(line), name, name, 0, *rule) for name, line, *rule in streets]
    network = Network(lines)
    runs = matching.match(network, driven.track)
    found = [(network.roads[r.road].name, r.backward, float(np.ptp(r.road_m))) for r in runs]
    return [each for each in found if each[2] > 15]


def about(*legs, within_m=20):
    return [(name, backward, pytest.approx(m, abs=within_m)) for name, backward, m in legs]


GRID = [(f"row {n}", [60j * n + 100 * x for x in range(6)]) for n in range(4)] + [
    (f"column {n}", [100 * n + 60j * y for y in range(4)]) for n in range(6)
]


@pytest.mark.parametrize(("error_m", "fix_s"), [(10, 1), (20, 1), (5, 10)])
@pytest.mark.parametrize("seed", range(2))
def test_junctions_and_parallel_streets_do_not_scatter_a_drive(town, seed, error_m, fix_s):
    driven = town.drive([60j, 300 + 60j, 300 + 180j, 100 + 180j, 100], seed, error_m, fix_s)
    assert path(town, GRID, driven) == about(
        ("row 1", False, 300),
        ("column 3", False, 120),
        ("row 3", True, 200),
        ("column 1", True, 180),
        within_m=10 + 1.5 * error_m,
    )


def test_a_dual_carriageway_goes_by_its_direction_even_if_the_other_is_nearer(town):
    streets = [("east", [0, 600], 1), ("west", [600 + 12j, 12j], 1)]
    driven = town.drive([50 + 11j, 550 + 11j])
    assert path(town, streets, driven) == about(("east", False, 500))


def test_a_u_turn_in_the_middle_of_a_street_gives_both_directions(town):
    driven = town.drive([0, 250, 20], error_m=5)
    assert path(town, GRID, driven) == about(("row 0", False, 250), ("row 0", True, 230))


@pytest.mark.parametrize("side", [[200 + 2j, 200 + 300j], [200 - 90j, 200 + 300j]])
def test_lines_that_were_not_snapped_together_still_connect(town, side):
    streets, driven = [("a", [0, 400]), ("b", side)], town.drive([0, 200, 200 + 250j])
    assert path(town, streets, driven) == about(("a", False, 200), ("b", False, 250), within_m=8)


def test_a_road_that_the_network_lacks_is_not_forced_onto_its_neighbour(town):
    streets = [("a", [0, 1000])]
    assert path(town, streets, town.drive([40j, 900 + 40j], error_m=2)) == []
    detour = town.drive([0, 300, 300 + 45j, 600 + 45j, 600, 900], error_m=2)
    assert path(town, streets, detour) == about(("a", False, 300), ("a", False, 300))


def test_a_tunnel_with_a_bend_is_followed_without_fixes(town):
    corners = [0, 300, 500 + 200j, 700, 1000]
    track = (driven := town.drive(corners)).track
    degrees, has_fix = track.degrees.copy(), track.has_fix.copy()
    degrees[300:860], has_fix[300:860] = np.linspace(degrees[300], degrees[860], 560), 0
    driven = replace(driven, track=replace(track, degrees=degrees, has_fix=has_fix))
    streets = [("tunnel", corners), ("above", [330 + 20j, 670 + 20j])]
    assert path(town, streets, driven) == about(("tunnel", False, 1166))


def test_a_long_drive_is_matched_without_a_seam_also_across_the_date_line(town, monkeypatch):
    monkeypatch.setattr(matching, "_CHUNK_STEPS", 70)
    town.origin = np.array([179.99, -17])
    driven = town.drive([0, 2500], error_m=3)
    assert path(town, [("a", [-100, 3000])], driven) == about(("a", False, 2500))


@pytest.mark.slow
def test_drives_through_helsinki_are_on_the_right_road(real_data):
    lines = read_centrelines(real_data / "roads/helsinki.osm.pbf", RoadFileOptions())
    errors_m = accuracy.score(drives.Town(lines), Network(lines), range(100), 10, 1)
    assert np.isfinite(np.concatenate(errors_m)).mean() >= 0.97
