from contextlib import suppress

import numpy as np
import pytest

from edgecrack import EdgecrackError
from edgecrack.surveying.gps.clock import Clock, Speeds, align
from edgecrack.surveying.gps.fixes import TimeBase
from edgecrack.surveying.gps.logs import GpsLog

NOON_S, HOUR_S = 1_772_625_600, 3600


def town(seed, seconds=1200):
    """The speed each second, with stops."""
    knots = np.random.default_rng(seed).uniform(-4, 16, seconds // 8 + 1)
    return np.interp(np.arange(seconds) / 8, np.arange(len(knots)), knots).clip(0)


def aligned(speeds, stamp_s, at_s=600, seconds=60, scale=1, is_utc=False, offset_s=None, seed=0):
    """The log begins at noon, and the video `at_s` later. One speed in twenty is a false match."""
    rng, times_s = np.random.default_rng(seed), np.arange(len(speeds))
    along_m = np.append(0, (speeds[1:] + speeds[:-1]) / 2).cumsum()
    ecef_m = along_m[:, None] * (1, 0, 0) + rng.normal(0, 1, (len(speeds), 3)) * (1, 1, 0)
    log = GpsLog("track.gpx", NOON_S + times_s.astype(float), ecef_m, TimeBase.DATED)
    own_s = np.linspace(0, seconds, 100)
    seen = scale * np.interp(at_s + own_s, times_s, speeds) * rng.normal(1, 0.03, 100)
    seen[::20] = rng.uniform(0, 20, 5)
    clock = Clock(stamp_s and NOON_S + at_s + stamp_s - 1e-9, is_utc, offset_s, seconds)
    return align(log, clock, lambda: Speeds(own_s, seen, seen / 30))


@pytest.mark.parametrize("scale", [1, 0.45])
@pytest.mark.parametrize(
    "wrong_s", [2 * HOUR_S, -8 * HOUR_S + 47, 5.5 * HOUR_S - 130, 9, -3e8, None]
)
def test_changes_of_speed_settle_any_clock_whatever_the_rigs_scale(wrong_s, scale, caplog):
    for seed in range(3):
        found = aligned(town(seed), wrong_s, scale=scale, seed=seed)
        assert found.started_at_s == pytest.approx(NOON_S + 600, abs=0.6) and found.is_confirmed
        assert found.offset_s == (wrong_s and pytest.approx(-wrong_s, abs=0.6))
    assert ("WARNING" in caplog.text) == (wrong_s == -3e8)


def test_a_whole_time_zone_is_taken_off_exactly():
    assert aligned(town(0), 2 * HOUR_S).offset_s == -2 * HOUR_S


def test_the_users_offset_is_the_last_word():
    assert aligned(town(0), 30, offset_s=-10).started_at_s == pytest.approx(NOON_S + 620)


@pytest.mark.parametrize(("is_utc", "is_told"), [(True, False), (False, True)])
def test_at_a_steady_speed_only_a_clock_that_is_known_to_be_utc_is_trusted(is_utc, is_told, caplog):
    found = aligned(np.full(1200, 30.0), 1e-9, is_utc=is_utc)
    assert found.offset_s == 0 and not found.is_confirmed
    assert ("could not confirm" in caplog.text) == is_told


def test_at_a_steady_speed_the_only_zone_that_meets_the_track_is_used_and_told(caplog):
    assert aligned(np.full(1200, 30.0), -9 * HOUR_S).offset_s == 9 * HOUR_S
    assert "+32400 s" in caplog.text


def test_a_steady_speed_that_fits_several_zones_but_not_the_stamp_is_refused():
    with pytest.raises(EdgecrackError, match="--start"):
        aligned(np.full(3 * HOUR_S, 30.0), -5 * HOUR_S)


def test_a_short_clip_is_never_moved_to_a_lookalike_in_silence():
    for seed in range(40):
        with suppress(EdgecrackError):
            found = aligned(town(seed), 1e-9, seconds=15 + seed % 12, seed=seed)
            assert abs(found.offset_s) < 2 or not found.is_confirmed


def test_fixes_that_are_tied_to_the_frames_stay_so_whatever_the_user_says_of_the_time():
    log = GpsLog(
        "geotags", np.arange(9.0), np.arange(9.0)[:, None] * (5, 0, 0), TimeBase.ELAPSED, 0
    )
    found = align(log, Clock(NOON_S, False, -7200, 8), speeds=None)
    assert (
        found.track.position_at(2)[0] == pytest.approx(10) and found.started_at_s == NOON_S - 7200
    )
