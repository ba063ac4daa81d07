from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from edgecrack import EdgecrackError
from edgecrack.surveying.gps.clock import Clock, Speeds, align
from edgecrack.surveying.gps.logs import read_log
from edgecrack.surveying.gps.track import to_ecef
from tests.edgecrack.surveying.gps.test_logs import (
    FIXES,
    GGA,
    START,
    assert_is_the_drive,
    gpx,
    nmea,
    table,
)


def read_track(content, name="track.csv", start=START, offset_s=None):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    clock = Clock(start and start.timestamp(), True, offset_s, duration_s=20)
    no_speeds = Speeds(*np.empty((3, 0)))
    return align(read_log(Path(name), clock.corrected_s), clock, lambda: no_speeds).track


SAVED = {
    "gpx": gpx(),
    "day first": table(time="{:%d/%m/%Y %H:%M:%S}".format),
    "month first": table(time=lambda t: f"{t.month}/{t.day}/{t:%y %I:%M:%S %p}"),
    "gga": nmea(GGA),
}


def test_a_track_of_another_time_gives_both_ranges_and_the_offset_that_mends_it():
    with pytest.raises(EdgecrackError) as refusal:
        read_track(gpx(), start=START + timedelta(hours=2, minutes=7))
    for words in (
        "track runs from 2026-03-04 23:59:50 to 2026-03-05 00:00:10",
        "video from 2026-03-05 02:06:50 to 2026-03-05 02:07:10",
        "--clock-offset-s; -7620",
    ):
        assert words in str(refusal.value)
    assert_is_the_drive(read_track(gpx(), start=START + timedelta(hours=2), offset_s=-7200))


@pytest.mark.parametrize("form", ["gpx", "day first", "month first", "gga"])
def test_a_video_without_a_date_starts_with_the_track_and_is_told_so(form, caplog):
    assert_is_the_drive(read_track(SAVED[form], start=None))
    assert "taken to start with the track" in caplog.text


def test_yesterdays_last_fix_is_no_start_of_todays_drive():
    stale = [(START - timedelta(days=1), -34.0, -70.0)]
    assert_is_the_drive(read_track(gpx(stale + FIXES), start=None))


def test_a_track_that_ends_early_places_nothing_after_its_end(caplog):
    assert read_track(gpx(FIXES[:9])).position_at(15) is None
    assert "covers 50% of the video" in caplog.text


def test_crossing_the_date_line_is_no_jump():
    fixes = [(t, 0.5, (179.9991 + 9e-5 * s + 180) % 360 - 180) for s, (t, _, _) in enumerate(FIXES)]
    assert read_track(gpx(fixes)).driven_m(0, 20) == pytest.approx(20 * 9e-5 * 111_315, rel=0.001)


def test_ecef_coordinates_are_those_of_wgs_84():
    assert to_ecef(np.array(45.0), np.array(90.0)) == pytest.approx(
        (0, 4517590.879, 4487348.409), abs=0.01
    )
