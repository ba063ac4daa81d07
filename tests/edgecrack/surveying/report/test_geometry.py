import json

import numpy as np
import pytest
from shapely.geometry import Polygon, shape

from edgecrack.surveying.gps.track import Track, to_ecef
from edgecrack.surveying.mosaic.strips import Capture
from edgecrack.surveying.report.geojson import feature
from edgecrack.surveying.report.route import Route, heading_deg

M_PER_DEGREE = 111_000


def geometry(points, area=False):
    written = json.loads(feature(np.array(points, float), {}, area))["geometry"]
    return written and shape(written)


def test_what_has_no_extent_has_no_geometry():
    assert geometry([[11, 48]]) is None and geometry([[11, 48], [11 + 1e-10, 48]]) is None
    assert geometry([[11, 48], [11, 48.001], [11, 48.002], [11, 48]], area=True) is None


@pytest.mark.parametrize("longitude", [11, 180 - 2e-5])
def test_any_outline_becomes_a_valid_polygon_and_a_valid_one_keeps_its_area(longitude):
    rng = np.random.default_rng(0)
    for _ in range(300):
        corners = rng.integers(0, 5, (rng.integers(3, 8), 2))
        ring = corners[[*range(len(corners)), 0]] * 1e-5 + (longitude, 48)
        given = Polygon(corners)
        ring[:, 0] = (ring[:, 0] + 180) % 360 - 180
        written = geometry(ring, area=True)
        if written is None:
            assert given.convex_hull.area == 0
            continue
        assert written.is_valid and -180 <= written.bounds[0] <= written.bounds[2] <= 180
        assert written.area <= 1.001e-10 * given.convex_hull.area
        if given.is_valid and longitude == 11:
            assert written.area == pytest.approx(1e-10 * given.area, rel=1e-3)


def test_a_line_is_cut_at_the_date_line():
    line = geometry([[179.999, 0], [-179.999, 0]])
    assert line.is_valid and len(line.geoms) == 2 and line.length == pytest.approx(0.002)


@pytest.mark.parametrize(
    ("start", "end", "degrees"),
    [((11, 60), (11, 60.01), 0), ((11, 60), (10.98, 59.99), 225), ((179.99, 0), (-179.99, 0), 90)],
)
def test_a_heading_is_clockwise_from_north(start, end, degrees):
    assert heading_deg(np.array([start, end], float)) == pytest.approx(degrees, abs=0.1)


def route_along(north_m, times_s):
    """The chainage grows by 10 m from each fix to the next, whatever the track says."""
    track = Track(times_s, to_ecef(48 + north_m / M_PER_DEGREE, np.full(len(north_m), 11.0)))
    route = Route(track, lead_m=2)
    for n, time_s in enumerate(times_s):
        route.add(Capture(10.0 * n - 2, time_s, "a.mp4", time_s))
    return route


def test_no_line_joins_two_clips_of_different_roads():
    north_m, times_s = np.arange(0, 200, 10.0), np.arange(20.0)
    north_m[13:] += 7000
    times_s[13:] += 600
    route = route_along(north_m, times_s)
    for start_m in range(0, 190, 20):
        line = route.centreline(start_m, start_m + 20)
        assert 5 < geometry(line).length * M_PER_DEGREE < 21
    before, after = (route.georeference(np.array([1j * m]))[0, 1] - 48 for m in (100, 160))
    assert np.array([before, after]) * M_PER_DEGREE == pytest.approx([102, 7162], rel=0.005)


def test_a_stop_while_the_camera_was_off_moves_no_road():
    times_s = np.arange(60.0)
    north_m = np.interp(times_s, (0, 5, 45, 59), (0, 50, 50, 190))
    route = Route(Track(times_s, to_ecef(48 + north_m / M_PER_DEGREE, np.full(60, 11.0))), 0)
    for second in 0, 1, 58, 59:
        route.add(Capture(north_m[second], second, "a.mp4", second))
    placed_m = (route.georeference(1j * np.arange(0, 190, 10.0))[:, 1] - 48) * M_PER_DEGREE
    assert placed_m == pytest.approx(np.arange(0, 190, 10), abs=1)


def test_a_track_that_stands_still_gives_neither_a_line_nor_a_heading():
    line = route_along(np.zeros(10), np.arange(10.0)).centreline(0, 50)
    assert geometry(line) is None and heading_deg(line) is None
