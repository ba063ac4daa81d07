import shutil
from pathlib import Path

import numpy as np
import pytest

from edgecrack import EdgecrackError
from edgecrack.surveying.gps.camera_logs import find_log, log_from_photos
from edgecrack.surveying.gps.fixes import TimeBase
from edgecrack.surveying.gps.logs import ROLLOVER_S, read_log
from edgecrack.surveying.gps.track import to_lon_lat
from tests.doubles import cameras
from tests.doubles.cameras import START_S, place

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
LOCAL_S = START_S - 3 * 3600


def seconds_driven(log):
    """By the positions alone."""
    return (place(0)[0] - to_lon_lat(log.ecef_m)[:, 1]) / 1e-4


def assert_is_the_drive(log, start_s, first, last):
    assert log.times_s - start_s == pytest.approx(seconds_driven(log), abs=0.1)
    assert seconds_driven(log)[[0, -1]] == pytest.approx((first, last), abs=0.3)


def test_chapters_are_joined_although_one_has_no_fix_and_one_no_gps(caplog):
    clips = [
        (cameras.gopro("1.mp4", no_fix=range(10)), 0),
        (cameras.gopro("2.mp4", first=10), 10),
        (cameras.video("3.mp4", 10), 20),
        (cameras.gopro("4.mp4", first=30, kind="GPS9"), 30),
    ]
    log = find_log(clips, LOCAL_S)
    assert (log.time_base, log.first_frame_s) == (TimeBase.DATED, START_S)
    assert_is_the_drive(log, START_S, 10, 39.8)
    assert not caplog.text


@pytest.mark.parametrize("dated", [True, False])
def test_a_pause_that_the_drives_clock_hides_costs_no_clip_its_fixes(dated):
    clips = [(Path("1.mp4"), 0), (Path("2.mp4"), 10)]
    for (path, _), first in zip(clips, (0, 300), strict=True):
        cameras.gopro(path, first=first) if dated else cameras.video(path, 10)
        path.with_suffix(".SRT").write_text(cameras.srt(first=first))
    log = find_log(clips, None)
    assert log.first_frame_s == (START_S if dated else 0)
    at_frames = np.interp([5, 15], log.times_s - log.first_frame_s, seconds_driven(log))
    assert at_frames == pytest.approx((5, 305), abs=0.1)


def test_a_time_lapses_fixes_are_in_real_seconds():
    assert_is_the_drive(find_log([(cameras.gopro("a.mp4", speed_up=10), 0)], None), START_S, 0, 98)


@needs_exiftool
def test_a_dashcams_first_fixes_are_placed_by_the_next_clip_or_left_to_the_clock_check():
    clips = [
        (cameras.novatek("1.mp4", no_fix=range(6)), 0),
        (cameras.novatek("2.mp4", first=10), 10),
    ]
    both, alone = find_log(clips, None), find_log(clips[:1], None)
    assert (both.first_frame_s, alone.first_frame_s) == (START_S, None)
    assert_is_the_drive(both, START_S, 6, 19)
    assert_is_the_drive(alone, START_S, 6, 9)


def test_a_receiver_that_is_1024_weeks_early_gets_the_cameras_date():
    log = find_log([(cameras.gopro("a.mp4"), 0)], LOCAL_S + ROLLOVER_S)
    assert log.first_frame_s == START_S + ROLLOVER_S


def test_tracks_beside_the_clips_are_joined_and_a_broken_one_is_named(caplog):
    clips = [(cameras.video(f"CLIP{n}.MP4", 1), 10 * n) for n in range(4)]
    Path("clip0.nmea").write_text("".join(map(cameras.rmc, range(12))))
    Path("CLIP1.gpx").write_text("<gpx/>")
    Path("CLIP3.MP4.NMEA").write_text("".join(map(cameras.rmc, range(30, 40))))
    log = find_log(clips, LOCAL_S)
    assert_is_the_drive(log, START_S, 0, 39)
    assert log.first_frame_s is None
    assert "CLIP1.gpx holds no track" in caplog.text


def test_a_card_that_needs_exiftool_gets_one_warning(monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    assert find_log([(cameras.novatek(f"{n}.mp4"), 10 * n) for n in range(3)], None) is None
    assert len(caplog.records) == 1 and "ExifTool" in caplog.text and "2 more" in caplog.text


@pytest.mark.parametrize(
    "camera", ["gopro", "drone", pytest.param("novatek", marks=needs_exiftool), "video"]
)
def test_a_camera_that_never_had_a_fix_is_told_from_one_without_gps(camera, caplog):
    if camera in ("gopro", "novatek"):
        video = getattr(cameras, camera)("a.mp4", 3, no_fix=range(3))
    else:
        video = cameras.video("a.mp4", 3)
    if camera == "drone":
        Path("a.SRT").write_text(cameras.srt(3, "[latitude: 0.000000] [longitude: 0.000000]"))
    assert find_log([(video, 0)], None) is None
    assert ("no GPS fix in a.mp4" in caplog.text) == (camera != "video") == bool(caplog.records)


def test_photographs_without_a_fix_are_told(caplog):
    assert not log_from_photos([(cameras.photo(f"{s}.jpg", s, GPSStatus="V"), s) for s in range(3)])
    assert "has no map" in caplog.text


def test_another_cameras_video_is_a_log_in_utc():
    log = read_log(cameras.gopro("other.lrv.mp4").rename("other.lrv"), LOCAL_S)
    assert_is_the_drive(log, START_S, 0, 9.8)
    assert log.first_frame_s is None
    with pytest.raises(EdgecrackError, match="holds no GPS fix"):
        read_log(cameras.video("plain.ts", 5), LOCAL_S)


@pytest.mark.parametrize("dated", [True, False])
def test_geotags_are_tied_to_their_photographs(dated):
    photos = [(cameras.photo(f"{s}.jpg", s, dated), s) for s in range(9)]
    cameras.photo("0.jpg", 0, GPSStatus="V")
    cameras.photo("4.jpg", 4, dated, GPSLatitude=(33, 31, 0))
    log = log_from_photos(photos)
    assert log.first_frame_s == (START_S if dated else 0) and len(log.times_s) == 7
    assert_is_the_drive(log, log.first_frame_s, 1, 8)


def test_a_made_up_clock_makes_no_photograph_a_jump():
    log = log_from_photos([(cameras.photo(f"{s}.jpg", 3 * s, False), s / 25) for s in range(9)])
    assert seconds_driven(log) == pytest.approx(3 * np.arange(9), abs=0.01)


def test_one_place_on_every_photograph_is_no_track(caplog):
    assert log_from_photos([(cameras.photo(f"{s}.jpg", 0), s) for s in range(3)]) is None
    assert "are the same" in caplog.text
