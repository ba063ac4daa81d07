from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edgecrack.io.telemetry import Telemetry
from edgecrack.surveying.footage import clips
from edgecrack.surveying.footage.card import find_drives

ANDROID = {"com.android.version": "14"}
APPLE = "com.apple.quicktime.creationdate"
NEXT_WEEK_S = 7 * 86_400


@pytest.mark.parametrize(
    ("name", "stamp_s", "tags", "start_s", "is_utc"),
    [
        ("GX010001.MP4", 0, {}, 0, False),
        ("android.mp4", 6, ANDROID, 0, True),
        ("VID_20260531_140000.mp4", 7, ANDROID, 1, True),
        ("PXL_20260531_120000123.mp4", 0, ANDROID, 0, True),
        ("VID_20260531_120000.mp4", 200, ANDROID, 0, False),
        ("IMG_0001.MOV", NEXT_WEEK_S, {APPLE: "2026-05-31T14:00:00+0200"}, 0, True),
        ("IMG_0001.MOV", NEXT_WEEK_S, {APPLE: "2026-05-31T12:00:00"}, 0, False),
        ("20260531_120000_NF.mp4", None, {}, 0, False),
        ("20260531_120000_NF.mp4", 6, {}, 0, False),
        ("20260531_140000_NF.mp4", 6, {}, 0, False),
        ("20260531_140000_NF.mp4", 0, {}, 0, False),
        ("20260531_120000_NF.mp4", NEXT_WEEK_S, {}, 0, False),
        ("Export 2026-06-07 09.00.00.mp4", 0, {}, 0, False),
        ("a.mkv", None, {"creation_time": "1970-01-01T00:00:09Z"}, None, False),
        ("a.mkv", None, {"creation_time": "1904-01-01T00:00:00Z"}, None, False),
        ("000101_000012.mp4", None, {}, None, False),
    ],
)
def test_the_start_is_read_as_each_camera_means_it(camera, name, stamp_s, tags, start_s, is_utc):
    (drive,) = find_drives([camera.film(name, 0, 6, rate=1, stamp_s=stamp_s, tags=tags)])
    assert drive.recorded_at_s == (None if start_s is None else camera.noon_s + start_s)
    assert drive.clock_is_utc == is_utc


@pytest.mark.parametrize(
    "stem",
    [
        "2026_0531_120000_001F",
        "260531_120000_001_FH",
        "NO20260531-120000-000123F",
        "REC_2026_05_31_12_00_00_F",
        "DJI_20260531120000_0001_D",
        "2026-05-31_12-00-00-front",
        "FILE260531-120000F",
    ],
)
def test_the_time_in_a_name(camera, stem):
    assert clips.time_in_name(stem) == camera.noon_s


def test_a_short_last_file_shows_that_a_dashcam_stamps_the_end(camera):
    for number, (at_s, seconds) in enumerate([(0, 20), (20, 20), (40, 4)]):
        camera.film(f"card/FILE{number}.MOV", at_s, seconds, rate=1, stamp_s=at_s + seconds)
    (drive,) = find_drives([Path("card")])
    assert drive.recorded_at_s == camera.noon_s
    assert [start_s for _, start_s in drive.clips] == [0, 20, 40]


@pytest.mark.parametrize("stamps_s", [(0, 0), (4000, 4001)])
def test_names_beat_stamps_that_repeat_or_are_of_an_export(camera, stamps_s):
    camera.film("card/20260531_120000.mp4", 0, stamp_s=stamps_s[0])
    camera.film("card/20260531_120030.mp4", 30, stamp_s=stamps_s[1])
    (drive,) = find_drives([Path("card")])
    assert drive.recorded_at_s == camera.noon_s and drive.clips[1][1] == 30


@pytest.mark.parametrize(
    ("captured", "given", "time_lapse"),
    [(2, None, 15), (240, None, 1 / 8), (30, None, 1), (60, None, 1), (2, 5, 5)],
)
def test_a_time_lapse_runs_on_real_time(camera, captured, given, time_lapse):
    tags = ANDROID | {"com.android.capture.fps": f"{captured}.000000"}
    video = camera.film("a.mp4", 0, 0.2, rate=30, stamp_s=100, tags=tags)
    (drive,) = find_drives([video], time_lapse=given)
    last = list(drive.frames())[-1]
    assert (last.video_time_s, last.time_s) == pytest.approx((5 / 30, 5 / 30 * time_lapse))
    assert (drive.time_lapse, drive.rate) == pytest.approx((time_lapse, 30 / time_lapse))
    assert drive.duration_s == pytest.approx(0.2 * time_lapse)
    assert drive.recorded_at_s - camera.noon_s == pytest.approx(100 - 0.2 * time_lapse)


def test_embedded_gps_gives_the_time_and_the_speed_that_no_tag_gives(camera, monkeypatch):
    telemetry = Telemetry(*np.ones((3, 1)), started_at_s=camera.noon_s + 9, speed_up=10)
    monkeypatch.setattr(clips, "read_telemetry", lambda video, warn: replace(telemetry))
    (undated,) = find_drives([camera.film("a.mp4", stamp_s=None)])
    assert (undated.recorded_at_s, undated.clock_is_utc) == (camera.noon_s + 9, True)
    (dated,) = find_drives([camera.film("b.mp4")])
    assert (dated.recorded_at_s, dated.clock_is_utc, dated.time_lapse) == (camera.noon_s, False, 10)


def test_a_video_has_a_field_of_view_only_if_it_states_one(camera):
    tags = {"com.apple.quicktime.camera.focal_length.35mm_equivalent": "18"}
    (stated,) = find_drives([camera.film("a.mov", size=(96, 64), tags=tags)])
    assert stated.hfov_deg == pytest.approx(90)
    assert find_drives([camera.film("b.mov")])[0].hfov_deg is None


def test_a_gopro_states_the_field_of_view_of_its_linear_lens_alone(real_data):
    wide, linear = real_data / "video" / "gopro.mp4", Path("linear.mp4")
    linear.write_bytes(
        wide.read_bytes()
        .replace(b"VFOVc\1\0\1W", b"VFOVc\1\0\1L")
        .replace(b"ZFOVf\4\0\1C\tct", b"ZFOVf\4\0\1" + np.array(90, ">f4").tobytes())
    )
    assert find_drives([wide])[0].hfov_deg is None
    assert find_drives([linear])[0].hfov_deg == pytest.approx(82.06, abs=0.01)
