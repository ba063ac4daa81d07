from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from edgecrack.surveying.footage.photographs import photo_drives
from edgecrack_runtime.errors import EdgecrackError

FOLDER = Path("photos")


def shoot(name, time=None, *, size=(48, 32), orientation=1, gps=None, **tags):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    if time:
        tags["DateTimeOriginal"] = f"2026:05:31 {time}"
    if "ImageDescription" in tags:
        exif[Base.ImageDescription] = tags.pop("ImageDescription")
    exif[IFD.Exif] = {Base[key]: value for key, value in tags.items()} | {Base.ColorSpace: 1}
    if gps:
        exif[IFD.GPSInfo] = gps
    FOLDER.mkdir(exist_ok=True)
    Image.new("RGB", size, "grey").save(FOLDER / name, exif=exif.tobytes())
    return FOLDER / name


def timeline(drive):
    return [(frame.video, round(frame.time_s, 3)) for frame in drive.frames()]


def test_photographs_go_by_their_times_to_the_fraction_of_a_second(camera):
    shoot("9999.jpg", "12:00:00", SubsecTimeOriginal="25")
    shoot("0001.jpg", "12:00:00", SubsecTimeOriginal="750")
    shoot("0002.jpg", "12:00:01", SubsecTimeOriginal="25\0")
    (drive,) = photo_drives(FOLDER)
    assert timeline(drive) == [("9999.jpg", 0), ("0001.jpg", 0.5), ("0002.jpg", 1)]
    assert drive.clips[1] == (FOLDER / "0001.jpg", 0.5)
    assert (drive.rate, drive.duration_s, drive.recorded_at_s) == (2, 1, camera.noon_s + 0.25)
    assert drive.is_photographs and not drive.clock_is_utc and drive.hfov_deg is None


def test_equal_stamps_share_their_second_and_a_missing_one_follows_the_names():
    for number, second in zip(range(8, 15), (0, 0, 1, 1, 2, None, 3), strict=True):
        shoot(f"p{number}.jpg", None if second is None else f"12:00:0{second}")
    names, times_s = zip(*timeline(photo_drives(FOLDER)[0]), strict=True)
    assert names == tuple(f"p{number}.jpg" for number in range(8, 15))
    assert times_s == (0, 0.5, 1, 1.5, 2, 2.5, 3)


@pytest.mark.parametrize("tags", [{}, {"DateTimeOriginal": "0000:00:00 00:00:00"}])
def test_without_times_the_numbers_give_the_order(tags):
    for name in ("p10.jpg", "p9.png", "p11.webp"):
        shoot(name, **tags)
    (drive,) = photo_drives(FOLDER)
    assert timeline(drive) == [("p9.png", 0), ("p10.jpg", 1), ("p11.webp", 2)]
    assert drive.recorded_at_s is None and not drive.clock_is_utc


@pytest.mark.parametrize(
    ("hour", "zone", "gps_s", "date", "start_s"),
    [
        ("14", "+02:00", None, None, 0),
        ("14", None, 8, "2026:05:31", 10),
        ("07", None, 8, None, 10),
        ("14", None, 40, "2026:05:31", 40),
        (None, None, 10, "2026:05:31", 10),
    ],
    ids=["offset", "an old fix", "no GPS date", "a slow clock", "GPS alone"],
)
def test_an_offset_or_gps_time_makes_the_clock_utc(camera, hour, zone, gps_s, date, start_s):
    for n in range(2):
        gps = gps_s and {GPS.GPSTimeStamp: (12.0, 0.0, float(gps_s + n))}
        gps = gps and gps | ({GPS.GPSDateStamp: date} if date else {})
        time = hour and f"{hour}:00:{n + (0 if zone else 10):02}"
        shoot(f"{n}.jpg", time, gps=gps, OffsetTimeOriginal=zone or "   :  ")
    (drive,) = photo_drives(FOLDER)
    assert (drive.recorded_at_s, drive.clock_is_utc) == (camera.noon_s + start_s, True)


def test_the_time_may_be_in_the_description_or_the_name(camera):
    shoot("a.jpg", ImageDescription='{"MAPCaptureTime":"2026_05_31_12_00_00_500"}')
    shoot("IMG_20260531_120003.jpg")
    assert timeline(photo_drives(FOLDER)[0]) == [("a.jpg", 0), ("IMG_20260531_120003.jpg", 2.5)]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_size_and_field_of_view_are_those_of_the_upright_picture(suffix):
    for name in "ab":
        shoot(f"{name}.{suffix}", orientation=6, FocalLengthIn35mmFilm=12)
    (drive,) = photo_drives(FOLDER)
    assert drive.frame_size == (32, 48) and drive.first_frame().shape == (48, 32, 3)
    assert drive.hfov_deg == pytest.approx(90)


@pytest.mark.parametrize(
    "changed",
    [
        {"DigitalZoomRatio": 2.0},
        {"ExifImageWidth": 400, "ExifImageHeight": 300},
        {"size": (32, 32)},
    ],
)
def test_a_zoomed_or_cropped_photograph_has_no_field_of_view(changed):
    for name in "ab":
        shoot(f"{name}.jpg", FocalLengthIn35mmFilm=26, **changed)
    assert photo_drives(FOLDER)[0].hfov_deg is None


def test_outings_are_drives_and_a_snapshot_among_them_is_left_out():
    for n, time in enumerate(
        ["12:00:00", "12:00:02", "12:00:04", "12:00:20", "15:00:00", "15:00:02"]
    ):
        shoot(f"{n}.jpg", time)
    shoot("portrait.jpg", "12:00:03", orientation=6)
    first, second = photo_drives(FOLDER)
    assert [frame.after_pause for frame in first.frames()] == [False, False, False, True]
    assert timeline(second) == [("4.jpg", 0), ("5.jpg", 2)]
    assert "portrait.jpg" in first.warnings[0]


def test_damaged_photographs_are_reported_and_the_rest_keep_their_times():
    paths = [shoot(f"{n}.jpg", f"12:00:0{n}", size=(480, 320)) for n in range(5)]
    paths[2].write_bytes(paths[2].read_bytes()[:-1500])
    paths[4].write_bytes(b"")
    (drive,) = photo_drives(FOLDER.absolute())
    frames = [(frame.time_s, frame.after_pause) for frame in drive.frames()]
    assert frames == [(0, False), (1, False), (3, True)]
    assert [error[:20] for error in drive.errors] == [f"{n}.jpg cannot be read" for n in (4, 2)]
    assert not any(str(Path.cwd()) in error for error in drive.errors)
    assert [[frame.time_s for frame in burst] for burst in drive.bursts(9, (0, 1))] == [[0, 1]]


def test_bursts_of_photographs_reach_both_ends():
    for n in range(10):
        shoot(f"{n}.jpg")
    bursts = photo_drives(FOLDER)[0].bursts(3, (0, 1))
    assert np.array_equal([[f.time_s for f in burst] for burst in bursts], [[0, 1], [4, 5], [8, 9]])


def test_a_drive_takes_a_folder_with_two_photographs():
    with pytest.raises(EdgecrackError, match="does not exist"):
        photo_drives(FOLDER)
    with pytest.raises(EdgecrackError, match="not a folder"):
        photo_drives(shoot("a.jpg"))
    with pytest.raises(EdgecrackError, match="no two photographs"):
        photo_drives(FOLDER)
