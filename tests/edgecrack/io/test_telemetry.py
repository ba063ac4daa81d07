import random
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.TiffImagePlugin import IFDRational

from edgecrack.io.telemetry import read_geotag, read_subtitles, read_telemetry
from edgecrack.io.telemetry.samples import Sample, assemble
from tests.doubles import cameras
from tests.doubles.cameras import START, START_S, place

DASHCAMS = [(cameras.novatek, "-ver %d.mp4"), (cameras.novatek_ts, "a.ts")]
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")


def assert_is_the_drive(found, first_s=0, last_s=9, tolerance_deg=1e-6):
    assert found.synchronized
    assert found.video_times_s[0] == pytest.approx(first_s) and found.video_times_s[-1] >= last_s
    expected = place(found.speed_up * found.video_times_s)
    assert np.allclose((found.latitude_deg, found.longitude_deg), expected, 0, tolerance_deg)


@pytest.mark.parametrize("kind", ["GPS5", "GPS9"])
def test_a_gopro_gives_its_fixes_and_none_from_before_it_had_one(kind):
    found = read_telemetry(cameras.gopro("a.mp4", kind=kind, no_fix={0, 1, 6}))
    assert_is_the_drive(found, first_s=2)
    assert len(found.video_times_s) == 35
    assert (found.started_at_s, found.speed_up) == pytest.approx((START_S, 1), abs=0.01)


@pytest.mark.parametrize("speed_up", [0.25, 10])
def test_the_satellites_tell_a_time_lapse_and_slow_motion(speed_up):
    found = read_telemetry(cameras.gopro("a.mp4", speed_up=speed_up))
    assert (found.started_at_s, found.speed_up) == pytest.approx((START_S, speed_up), abs=0.01)


def test_neither_leap_seconds_nor_a_stale_fix_pass_for_a_time_lapse():
    leaping = assemble([Sample(*place(s), s, START_S + s + 3 * (s < 4)) for s in range(10)], 10)
    stale = assemble([Sample(*place(s), None, START_S + s) for s in [-9000, *range(10)]], 10)
    for found in (leaping, stale):
        assert_is_the_drive(found)
        assert (found.started_at_s, found.speed_up) == (START_S, 1)


def test_a_time_lapse_whose_fixes_have_only_their_utc():
    found = assemble([Sample(*place(s), None, START_S + s) for s in range(50)], 10)
    assert_is_the_drive(found)
    assert found.speed_up == 5


def test_camm_and_blackvue_need_no_exiftool(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert_is_the_drive(read_telemetry(cameras.camm("a.mp4")))
    assert_is_the_drive(found := read_telemetry(cameras.blackvue("b.mp4")))
    assert found.started_at_s == START_S


@needs_exiftool
@pytest.mark.parametrize(("camera", "name"), DASHCAMS)
def test_exiftool_reads_a_dashcam_whatever_its_name(camera, name):
    found = read_telemetry(camera(name))
    assert_is_the_drive(found, tolerance_deg=1e-5)
    assert found.started_at_s == START_S


@needs_exiftool
@pytest.mark.parametrize("stamped_after_s", [0, 30])
def test_a_dashcams_local_stamp_says_how_long_it_waited_for_a_fix(stamped_after_s):
    stamp = START + timedelta(hours=5.5, seconds=stamped_after_s)
    found = read_telemetry(cameras.novatek("a.mp4", 30, no_fix=range(12), stamp=stamp))
    assert_is_the_drive(found, first_s=12, tolerance_deg=1e-5)
    assert found.started_at_s == START_S


@needs_exiftool
def test_without_a_stamp_only_the_utc_of_late_fixes_is_known():
    found = read_telemetry(cameras.novatek("a.mp4", 30, no_fix=range(12)))
    assert not found.synchronized
    assert found.started_at_s + found.video_times_s[0] == START_S + 12


@needs_exiftool
def test_encrypted_positions_are_not_taken_for_real_ones(caplog):
    path = cameras.novatek("a.mp4")
    content = bytearray(path.read_bytes())
    for at in (n for n in range(len(content)) if content.startswith(b"ASW\0", n)):
        content[at + 4 : at + 24] = bytes(4) + np.array([3330.0, 7015.0]).tobytes()
    path.write_bytes(content)
    assert read_telemetry(path) is None
    assert "is encrypted" in caplog.text


@pytest.mark.parametrize(("camera", "name"), DASHCAMS)
def test_a_dashcams_owner_is_told_of_exiftool(camera, name, monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    assert read_telemetry(camera(name)) is None
    assert "only ExifTool reads" in caplog.text


def test_a_gopros_owner_is_told_of_the_extra(monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "mapillary_tools", None)
    assert read_telemetry(cameras.gopro("a.mp4")) is None
    assert "edgecrack[survey]" in caplog.text


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.mkv"])
def test_a_video_without_gps_starts_no_reader_and_says_nothing(name, monkeypatch, caplog, capfd):
    monkeypatch.setitem(sys.modules, "mapillary_tools", None)
    monkeypatch.delattr(subprocess, "run")
    Path("a.srt").write_text(cameras.srt(text="Main Street, 48.1 km/h"))
    assert read_telemetry(cameras.video(name, 1)) is None
    assert not caplog.text and not any(capfd.readouterr())


def test_damaged_telemetry_gives_places_on_earth_or_nothing(monkeypatch):
    monkeypatch.setenv("PATH", "")
    content, rng, outcomes = cameras.gopro("a.mp4", 4).read_bytes(), random.Random(0), set()
    for number in range(40):
        damaged = bytearray(content)
        for _ in range(6):
            damaged[rng.randrange(len(content))] = rng.choice([0, 255, rng.randrange(256)])
        Path(f"{number}.mp4").write_bytes(damaged)
        if found := read_telemetry(Path(f"{number}.mp4")):
            assert (np.abs(found.latitude_deg) <= 90).all()
            assert (np.diff(found.video_times_s) > 0).all()
        outcomes.add(found is None)
    assert outcomes == {True, False}


@pytest.mark.parametrize(("table", "at"), [(b"stts", 12), (b"stsz", 8), (b"stsz", 12)])
def test_an_index_that_claims_millions_is_damage(table, at, monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    path = cameras.gopro("a.mp4", 4)
    content = bytearray(path.read_bytes())
    content[content.rindex(table) + at] = 1
    path.write_bytes(content)
    assert read_telemetry(path) is None
    assert "is damaged" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "[iso : 100] [latitude: {0:.6f}] [longitude: {1:.6f}] [altitude: 117.0]",
        "[latitude : {0:.6f}] [longtitude : {1:.6f}]",
        "HOME(-70.1,-33.1) 2026.03.04 20:59:50\nGPS({1:.6f},{0:.6f},16) BAROMETER:1.9",
        "F/2.8, GPS ({1:.6f}, {0:.6f}, 18), D 22.21m",
        "GPS({0:.6f},{1:.6f},0.0M) BAROMETER:0.3M",
    ],
)
def test_each_dialect_of_djis_subtitles_is_read_from_beside_the_video(text):
    Path("DJI_0001.srt").write_text(cameras.srt(text=text), newline="\r\n")
    found = read_telemetry(cameras.video("DJI_0001.MP4", 1))
    assert_is_the_drive(found)
    assert len(found.video_times_s) == 50 and found.started_at_s is None


def test_the_real_gopro_and_drone(real_data):
    found = read_telemetry(real_data / "video/gopro.mp4")
    assert len(found.video_times_s) == 191
    assert found.latitude_deg[[0, -1]] == pytest.approx((33.12677, 33.12667), abs=1e-5)
    assert found.longitude_deg[[0, -1]] == pytest.approx((-117.32734, -117.32727), abs=1e-5)
    assert found.started_at_s == pytest.approx(1_574_120_714, abs=2)
    drone = read_subtitles(real_data / "gps/dji.srt")
    assert (drone.latitude_deg[0], drone.longitude_deg[0]) == (41.424724, 2.234156)


def test_a_real_hero_11s_stream(real_data):
    stream, payloads = (real_data / "gps/hero11.gpmf").read_bytes(), []
    while stream:
        size = 8 + stream[5] * int.from_bytes(stream[6:8], "big")
        payloads, stream = [*payloads, stream[:size]], stream[size:]
    # Each payload holds the fixes twice, and GPS9 is what later cameras keep.
    for name, hidden in (("5.mp4", b"GPS9"), ("9.mp4", b"GPS5")):
        found = read_telemetry(
            cameras.video(name, 11, [p.replace(hidden, b"XXXX") for p in payloads])
        )
        assert np.allclose(
            [found.latitude_deg, found.longitude_deg], [[42.42615], [-8.64999]], 0, 2e-5
        )
        assert found.started_at_s == pytest.approx(1_663_680_577.6, abs=1)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_a_geotag_gives_the_place_and_the_utc(name):
    tag = read_geotag(cameras.photo(name, 12))
    assert (tag.latitude_deg, tag.longitude_deg) == pytest.approx(place(12), abs=1e-7)
    assert tag.time_s == START_S + 12


def test_a_geotag_with_decimal_minutes_and_a_blank_date():
    minutes = (33, 30.5, IFDRational(0, 0))
    tag = read_geotag(cameras.photo("a.jpg", 0, GPSLatitude=minutes, GPSDateStamp="0000:00:00"))
    assert (tag.latitude_deg, tag.time_s) == (pytest.approx(-33 - 30.5 / 60), None)


@pytest.mark.parametrize(
    "tags",
    [
        {"GPSStatus": "V"},
        {"GPSLatitude": (0, 0, 0), "GPSLongitude": (0, 0, 0)},
        {"GPSLatitude": (IFDRational(0, 0),) * 3},
        {"GPSLatitude": (255, 255, 255)},
    ],
)
def test_a_geotag_without_a_fix_is_none(tags):
    assert read_geotag(cameras.photo("a.jpg", 0, **tags)) is None


def test_a_photograph_without_tags_or_an_unreadable_one_has_no_geotag():
    Image.new("RGB", (8, 8)).save("a.jpg")
    Path("b.jpg").write_bytes(b"\xff\xd8\xff\xe1")
    assert [read_geotag(Path(name)) for name in ("a.jpg", "b.jpg", "c.jpg")] == [None] * 3
