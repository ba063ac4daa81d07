from pathlib import Path

import pytest

from edgecrack.surveying.footage.card import find_drives
from edgecrack_runtime.errors import EdgecrackError

CARD = [Path("card")]


def paths(drives):
    return [path for drive in drives for path, _ in drive.clips]


@pytest.mark.parametrize(
    ("pattern", "views", "channels"),
    [
        ("Record/20260531_12000{s}_N{0}.mp4", ("F", "R"), "F R"),
        ("Movie/2026_0531_12000{s}_00{n}{0}.MP4", ("F", "R", "I"), "F I R"),
        ("Video/260531_12000{s}_00{s}_{0}H.MP4", ("F", "R"), "F R"),
        ("Normal/{0}/NO20260531-12000{s}-00012{s}{0[0]}.MP4", ("Front", "Back"), "B F"),
        ("cont_rec/REC_2026_05_31_12_00_0{s}_{0}.MP4", ("F", "R"), "F R"),
        ("20260531_12000{s}_0000{s}_N_{0}.MP4", ("A", "B", "C"), "A B C"),
        (
            "2026-05-31_12-00-0{s}-{0}.mp4",
            ("front", "left_pillar", "left_repeater"),
            "front left_pillar left_repeater",
        ),
        ("{0}/FILE000{s}.MOV", ("Front", "Rear"), "Front Rear"),
        ("{0}/GX01000{s}.MP4", ("left", "right"), "left right"),
        ("{0}_20260531_12000{s}.mp4", ("cam1", "cam2"), "cam1 cam2"),
        ("FILE000{s}{0}.MOV", ("", "R"), "R main"),
    ],
)
def test_cameras_that_ran_together_are_named_and_each_can_be_taken(
    camera, pattern, views, channels
):
    filmed = [
        [
            camera.film("card/" + pattern.format(view, s=s, n=s + n), s, 3, view=n, rate=2)
            for s in (0, 3)
        ]
        for n, view in enumerate(views)
    ]
    options = " or ".join(f"--channel {each}" for each in channels.split())
    for videos in (CARD, sorted(path for own in filmed for path in own)):
        with pytest.raises(EdgecrackError, match=f"{len(views)} cameras.*pass {options}\\."):
            find_drives(videos)
    taken = [paths(find_drives(CARD, channel=each)) for each in channels.split()]
    assert sorted(taken) == sorted(filmed)


def test_a_channel_goes_by_any_of_its_names_and_keeps_its_events(camera):
    front = [
        camera.film(f"card/20260531_12000{s}_{mode}F.mp4", s)
        for s, mode in ((0, "N"), (2, "E"), (4, "N"), (6, "M"))
    ]
    for s, mode in (0, "N"), (2, "E"), (4, "N"):
        camera.film(f"card/20260531_12000{s}_{mode}R.mp4", s, view=1)
    for channel in ("F", "f", "NF", "front"):
        assert paths(find_drives(CARD, channel=channel)) == front
    for channel in ("N", "left", ""):
        with pytest.raises(EdgecrackError, match=r"does not name one camera.*--channel F or"):
            find_drives(CARD, channel=channel)


def test_front_and_rear_are_told_apart_without_any_time(camera):
    front, _ = (
        camera.film(f"card/{view}/0001.mp4", stamp_s=None, view=len(view))
        for view in ("Front", "Rear")
    )
    with pytest.raises(EdgecrackError, match="--channel Front or --channel Rear"):
        find_drives(CARD)
    assert paths(find_drives(CARD, channel="front")) == [front]


def test_a_channel_on_a_card_with_one_camera_must_be_that_camera(camera):
    video = camera.film("card/20260531_120000_NF.mp4")
    assert paths(find_drives(CARD, channel="F")) == [video]
    with pytest.raises(EdgecrackError, match="Leave out --channel"):
        find_drives(CARD, channel="R")


def test_proxies_and_event_copies_are_left_out_of_their_camera(camera):
    kept = []
    for s in (0, 4):
        for view, letter in enumerate("FR"):
            name = f"card/Video/260531_12000{s}_00{s}_{letter}"
            kept.append(camera.film(f"{name}H.MP4", s, 4, view=view))
            camera.film(f"{name}L.MP4", s, 4, view=view, size=(32, 24))
    for view, letter in enumerate("FR"):
        camera.film(f"card/Protected/260531_120001_009_{letter}H.MP4", 1.4, 3.6, view=view)
    with pytest.raises(EdgecrackError, match=r"2 cameras.*--channel F or --channel R\."):
        find_drives(CARD)
    (drive,) = find_drives(CARD, channel="F")
    assert paths([drive]) == kept[::2]
    (warning,) = drive.warnings
    assert warning.count("_F") == 3 and "_R" not in warning


def test_an_event_that_outlasts_the_loop_adds_only_its_new_frames(camera):
    camera.film("card/Normal/NO20260531-120000.MP4", 0, 30, rate=2)
    camera.film("card/Event/EV20260531-120018.MP4", 18.5, 20, rate=2)
    (drive,) = find_drives(CARD)
    assert [frame.time_s for frame in drive.frames()] == [n / 2 for n in range(77)]


def test_exports_that_seem_to_overlap_can_still_be_named(camera):
    videos = [
        camera.film(f"card/{name}.mp4", 100 * n, 20, rate=1, stamp_s=n)
        for n, name in enumerate(("north", "south"))
    ]
    with pytest.raises(EdgecrackError, match="exports of one camera's videos, name the files"):
        find_drives(CARD)
    assert paths(find_drives(videos)) == videos
