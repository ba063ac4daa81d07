import numpy as np
import pytest

from edgecrack.surveying.footage import seeking
from edgecrack.surveying.footage.card import find_drives
from edgecrack_runtime import sources
from edgecrack_runtime.yuv import to_rgb


def times_and_pauses(videos, **options):
    frames = list(find_drives(videos, **options)[0].frames())
    return [round(f.time_s, 3) for f in frames], [
        round(f.time_s, 3) for f in frames if f.after_pause
    ]


@pytest.mark.parametrize("repeat_s", [0, 0.2, 1, 4.6])
@pytest.mark.parametrize("stamped", [True, False])
def test_every_frame_comes_once_however_much_the_clips_repeat(camera, repeat_s, stamped):
    stamp_s = "start" if stamped else None
    videos = [camera.film(f"{n}.mp4", 6 * n, 6 + repeat_s, stamp_s=stamp_s) for n in range(3)]
    times_s, pauses_s = times_and_pauses(videos)
    assert times_s == [n / 5 for n in range(round(5 * (18 + repeat_s)))]
    assert pauses_s == ([] if stamped or repeat_s else [6, 12])


def test_only_the_frames_that_are_used_become_rgb_and_only_once(camera, monkeypatch):
    videos = [camera.film(f"{n}.mp4", 2 * n, 3) for n in range(2)]
    converted = []
    monkeypatch.setattr(sources, "to_rgb", lambda each: converted.append(1) or to_rgb(each))
    frames = list(find_drives(videos)[0].frames())
    assert len(converted) == len(frames) == 25 and frames[0].image.shape[2] == 3


def test_a_repeat_is_found_where_compression_changes_more_than_a_step_does(camera):
    first = camera.film("1.mp4", 0, 6, stamp_s=None)
    second = camera.film("2.mp4", 4, 4, stamp_s=None, x264={"qp": "44"})
    assert times_and_pauses([first, second]) == ([n / 5 for n in range(40)], [])


def test_at_a_stop_the_stamps_say_how_much_is_repeated(camera):
    videos = [camera.film(f"{n}.mp4", 4 * n, 7, still=True) for n in range(3)]
    assert [start_s for _, start_s in find_drives(videos)[0].clips] == pytest.approx([0, 4, 8])


def test_a_stamped_pause_holds_even_if_the_road_looks_the_same_again(camera):
    videos = [camera.film("1.mp4"), camera.film("2.mp4", 1, stamp_s=7)]
    times_s, pauses_s = times_and_pauses(videos)
    assert len(times_s) == 20 and pauses_s == [7]


def test_a_missing_chapter_is_a_pause(camera):
    videos = [camera.film(f"GX0{n}0001.MP4", 2 * n, stamp_s=0) for n in (1, 2, 4)]
    assert times_and_pauses(videos)[1] == [4]


def test_a_gap_within_a_clip_is_a_pause_and_a_dropped_frame_is_not(camera):
    video = camera.film("a.mp4", frames=[*range(10), *range(11, 20), *range(30, 50)])
    assert times_and_pauses([video])[1] == [6]


def test_the_clips_of_a_time_lapse_follow_each_other_in_real_time(camera):
    videos = [camera.film(f"{n}.mp4", 2 * n, stamp_s=20 * n) for n in range(2)]
    assert times_and_pauses(videos, time_lapse=10) == (list(range(0, 40, 2)), [])


def test_a_clip_that_breaks_off_is_reported_once_and_the_next_keeps_its_time(camera):
    first, second = camera.film("1.mkv", 0, 20), camera.film("2.mkv", 20)
    first.write_bytes(first.read_bytes()[: first.stat().st_size // 2])
    (drive,) = find_drives([first, second])
    for _ in range(2):
        assert [frame.time_s for frame in drive.frames() if frame.after_pause] == [20]
    assert len(drive.errors) == 1 and "1.mkv is cut off" in drive.errors[0]


@pytest.mark.parametrize(
    ("suffix", "x264"),
    [
        pytest.param("mp4", {"g": "25"}, marks=pytest.mark.slow),
        ("mp4", {"x264-params": "keyint=25:bframes=3:open-gop=1"}),
        pytest.param("mkv", {"g": "250"}, marks=pytest.mark.slow),
        ("ts", {"x264-params": "keyint=25:bframes=2"}),
        pytest.param("avi", {"g": "25"}, marks=pytest.mark.slow),
        pytest.param("h264", {"g": "25"}, marks=pytest.mark.slow),
    ],
)
def test_bursts_are_frames_of_the_drive_from_all_over_it(camera, suffix, x264):
    clips = (camera.film(f"{n}.{suffix}", 12 * n, 13, rate=25, x264=x264) for n in range(2))
    (drive,) = find_drives(list(clips), time_lapse=2)
    frames = list(drive.frames())
    numbers = {frame.time_s: number for number, frame in enumerate(frames)}
    bursts = list(drive.bursts(8, (0, 1, 4)))
    assert len(frames) == 625 and len(bursts) == 8
    for burst in bursts:
        first = numbers[burst[0].time_s]
        for frame, offset in zip(burst, (0, 1, 4), strict=True):
            same = frames[first + offset]
            assert (frame.time_s, frame.video) == (same.time_s, same.video)
            assert np.array_equal(frame.image, same.image)
    starts = [numbers[burst[0].time_s] for burst in bursts]
    assert 0 < min(np.diff(starts)) <= max(np.diff([0, *starts, 625])) < 625 / 3


def test_bursts_cover_a_clip_of_two_seconds(camera):
    (drive,) = find_drives([camera.film("a.mp4", rate=15)])

    def numbers(count):
        return [[round(15 * f.time_s) for f in burst] for burst in drive.bursts(count, (0, 2))]

    assert numbers(150) == [[n, n + 2] for n in range(28)]
    assert numbers(4) == [[0, 2], [7, 9], [14, 16], [21, 23]]


def test_bursts_decode_little_more_than_their_own_frames(camera, monkeypatch):
    (drive,) = find_drives([camera.film("a.mp4", 0, 40, rate=30, x264={"g": "30"})])
    decoded, frames = [], seeking._Seeker.__iter__
    monkeypatch.setattr(
        seeking._Seeker, "__iter__", lambda self: (decoded.append(1) or f for f in frames(self))
    )
    assert len(list(drive.bursts(10, (0, 1, 2)))) == 10
    assert len(decoded) == 30
