import shutil
from pathlib import Path

import pytest

from edgecrack.surveying.footage.card import find_drives
from edgecrack_runtime.errors import EdgecrackError

CARD = [Path("card")]


def names(drives):
    return [[path.name for path, _ in drive.clips] for drive in drives]


@pytest.mark.parametrize(
    "recordings",
    [
        [["GX010009.MP4", "GX020009.MP4", "GX030009.MP4"], ["GX010010.MP4", "GX020010.MP4"]],
        [["GOPR0009.MP4", "GP010009.MP4", "GP020009.MP4"], ["GOPR0010.MP4", "GP010010.MP4"]],
    ],
)
def test_gopro_chapters_that_repeat_the_first_stamp_are_joined(camera, recordings):
    for start_s, chapters in zip((0, 600), recordings, strict=True):
        for number, name in enumerate(chapters):
            camera.film(f"card/100GOPRO/{name}", start_s + 2 * number, stamp_s=start_s)
    drives = find_drives(CARD)
    assert names(drives) == recordings
    assert [drive.recorded_at_s - camera.noon_s for drive in drives] == [0, 600]
    frames = list(drives[0].frames())
    assert [frame.time_s for frame in frames] == pytest.approx([n / 5 for n in range(30)])
    assert not any(frame.after_pause for frame in frames)


def test_long_chapters_with_one_stamp_are_no_pause_before_the_next_recording(camera):
    camera.film("card/GX010001.MP4", 0, 70, rate=1)
    camera.film("card/GX020001.MP4", 70, 70, rate=1, stamp_s=0)
    camera.film("card/GX010002.MP4", 150, 5, rate=1)
    (drive,) = find_drives(CARD)
    assert [start_s for _, start_s in drive.clips] == [0, 70, 150]


def test_time_orders_a_card_whose_counter_wrapped(camera):
    camera.film("card/100MEDIA/DJI_0001.MP4", 4)
    camera.film("card/100MEDIA/DJI_0999.MP4", 2)
    camera.film("card/101MEDIA/DJI_0998.MP4", 0)
    assert names(find_drives(CARD)) == [["DJI_0998.MP4", "DJI_0999.MP4", "DJI_0001.MP4"]]


@pytest.mark.parametrize("stamps_s", [(None, None, None), (900, 902, 901)])
def test_numbers_order_videos_without_times_or_with_those_of_an_export(camera, stamps_s):
    for number, stamp_s in zip((2, 10, 11), stamps_s, strict=True):
        camera.film(f"card/clip{number}.mp4", 20 * number, 12, rate=1, stamp_s=stamp_s)
    (drive,) = find_drives(CARD)
    assert names([drive]) == [["clip2.mp4", "clip10.mp4", "clip11.mp4"]]
    assert drive.recorded_at_s is None


def test_a_long_pause_or_another_frame_size_starts_a_drive(camera):
    for name, at_s, size in ("1", 0, 64), ("2", 50, 64), ("3", 120, 64), ("4", 122, 96):
        camera.film(f"card/{name}.mp4", at_s, size=(size, 48))
    assert names(find_drives(CARD)) == [["1.mp4", "2.mp4"], ["3.mp4"], ["4.mp4"]]


def test_what_a_card_gathers_besides_its_footage_is_not_counted(camera):
    video = camera.film("card/DCIM/100GOPRO/GX010001.MP4")
    for name in ("GL010001.LRV", "GX010001.THM", "DJI_0001.LRF", "GX010001 (1).MP4"):
        shutil.copy(video, video.with_name(name))
    video.with_name("._GX010001.MP4").write_bytes(b"\0\5\26\7")
    for folder in (".Trashes/501", "$RECYCLE.BIN", "DCIM/Parking", "DCIM/103PARKM", "results"):
        camera.film(f"card/{folder}/0001.MP4", 500, view=len(folder))
    Path("card/results/frames.csv").touch()
    camera.film("card/DCIM/20260531_130000_PF.mp4", 3600)
    drives = find_drives(CARD)
    assert names(drives) == [["GX010001.MP4"]]
    parked, copied = drives[0].warnings
    assert parked.count(".MP4") == 2 and "_PF.mp4" in parked and "parking" in parked
    assert "GX010001 (1).MP4" in copied and not drives[0].errors


def test_a_road_named_park_is_not_parking_mode(camera):
    camera.film("card/Park Road/PARK_1.mp4")
    camera.film("card/High Street/1.mp4", 500)
    assert names(find_drives(CARD)) == [["PARK_1.mp4"], ["1.mp4"]]


def test_an_unfinished_file_is_reported_with_its_drive_and_loses_no_other(camera):
    for name, at_s in ("120000", 0), ("130000", 3600), ("130003", 3603), ("130006", 3606):
        camera.film(f"card/20260531_{name}.mp4", at_s, 3)
    broken = Path("card/20260531_130003.mp4")
    broken.write_bytes(broken.read_bytes()[:500])
    first, second = find_drives([Path("card").absolute()])
    frames = list(second.frames())
    assert len(frames) == 30 and [frame.time_s for frame in frames if frame.after_pause] == [6]
    (error,) = second.errors
    assert error.startswith("20260531_130003.mp4 cannot be read") and not first.errors


def test_a_folder_without_a_readable_video_is_refused(camera):
    Path("card").mkdir()
    with pytest.raises(EdgecrackError, match="--images"):
        find_drives(CARD)
    Path("card/a.mp4").touch()
    with pytest.raises(EdgecrackError, match=r"a\.mp4 is empty"):
        find_drives(CARD)
    with pytest.raises(EdgecrackError, match="absent does not exist"):
        find_drives([*CARD, Path("absent")])


@pytest.mark.parametrize("stamps_s", [(0, 0), (0, 7200), (None, None), (900, 901)])
def test_named_files_are_one_drive_in_the_order_given(camera, stamps_s):
    videos = [
        camera.film(f"{name}.mp4", 100 * n, stamp_s=stamps_s[n])
        for n, name in enumerate(("south", "north"))
    ]
    assert names(find_drives(videos)) == [["south.mp4", "north.mp4"]]


def test_named_files_that_cannot_be_one_drive_are_refused(camera):
    first, second = camera.film("1.mp4"), camera.film("2.mp4", 10)
    for videos, cause in (
        ([second, first], "order of the drive"),
        ([first, first.absolute()], "named twice"),
        ([first, first], "named twice"),
        ([first, camera.film("3.mp4", 2, size=(96, 48))], "96×48"),
        ([first, Path("absent.mp4")], "does not exist"),
    ):
        with pytest.raises(EdgecrackError, match=cause):
            find_drives(videos)
    with pytest.raises(EdgecrackError, match="--time-lapse"):
        find_drives([first], time_lapse=0)
