"""Whole surveys, with an engine that predicts the ground truth."""

import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from edgecrack import EdgecrackError
from edgecrack.synthetic.filming import Mount, write_gpx
from edgecrack_runtime.arrays import Size

WHOLE = (1, 4, 2)
"""Ten metres of the lane: coverage, longitudinal and transverse."""
UNSEEN = (0, None, None)


def assert_sections(result, expected):
    found = [(s.coverage, s.longitudinal_m, s.transverse_m) for s in result.sections]
    assert found == [e if e == UNSEEN else pytest.approx(e, rel=0.03, abs=0.04) for e in expected]


@pytest.fixture
def survey(drives):
    return lambda video, **options: drives.survey(video, True, section_m=10, **options).result


@pytest.fixture
def gpx(tmp_path):
    return lambda fixes: write_gpx(tmp_path / "track.gpx", fixes)


@pytest.mark.parametrize(
    ("step_m", "stop_s"),
    [(1.7, 1), *(pytest.param(*each, marks=pytest.mark.slow) for each in ((0.2, 0), (0.8, 8)))],
)
def test_the_road_is_counted_once_at_any_speed(drive, survey, step_m, stop_s):
    result = survey(drive(19, step_m, stop_s=stop_s)[0])
    assert_sections(result, [WHOLE] * 2)
    assert (result.distance_m, result.sections[-1].end_m) == pytest.approx((16.6, 19), abs=0.06)
    assert result.strips < 40 and not result.warnings and "sections.geojson" not in result.files


@pytest.mark.slow
def test_road_that_is_backed_over_is_counted_once(drives, lane, survey, tmp_path):
    out, back = drives.poses(1.2, 17.8, 0.8, 10, sway=0), 9
    path = [*out[:back], *out[back:3:-1], *out[3:]]
    path = [pose._replace(time_s=out[1].time_s * n) for n, pose in enumerate(path)]
    video = drives.film(tmp_path / "back.mp4", lane.rows, lane.texel_m, lane.mount, path)
    assert_sections(survey(video), [WHOLE] * 2)


@pytest.mark.parametrize("facing", ["forward", pytest.param("rear", marks=pytest.mark.slow)])
@pytest.mark.parametrize("step_m", [pytest.param(0.6, marks=pytest.mark.slow), 1.9])
def test_a_camera_that_looks_along_the_road_finds_each_crack_in_its_place(
    drives, lane, tmp_path, facing, step_m
):
    mount, start_m = Mount(Size(480, 320), 2.2, 42, 85, facing), -2 if facing == "forward" else 5
    poses = drives.poses(start_m, start_m + 17, step_m, 10)
    video = drives.film(tmp_path / "along.mp4", lane.rows, lane.texel_m, mount, poses)
    found = drives.survey(video, True)
    assert found.result.distance_m == pytest.approx(17, rel=0.01)
    assert (found.result.longitudinal_m, found.result.transverse_m) == pytest.approx(
        (8, 4), rel=0.04
    )
    first = min(
        found.cracks, key=lambda crack: np.abs(crack.line.imag.mean() + start_m + found.lead_m - 4)
    )
    assert first.line.real.mean() == pytest.approx(-0.75, abs=0.08)
    assert first.line.imag.min() + start_m + found.lead_m == pytest.approx(2, abs=0.1)


@pytest.mark.slow
def test_a_camera_that_faces_the_other_way_than_its_rig_says_is_corrected(
    drives, lane, survey, tmp_path
):
    mount = replace(lane.mount, facing="rear")
    video = drives.film(
        tmp_path / "rear.mp4", lane.rows, lane.texel_m, mount, drives.poses(0, 6, 0.8, 10)
    )
    video.with_suffix(".toml").write_text(lane.mount.toml())
    result = survey(video)
    assert "facing is rear, not forward" in result.warnings[0]
    assert result.distance_m == pytest.approx(6, abs=0.05)


@pytest.mark.slow
def test_a_shadow_and_dirt_that_travel_with_the_camera_do_not_hold_it_still(drive, survey):
    dirt = np.random.default_rng(0).integers(170, 255, (60, 256, 1), np.uint8)

    def soiled(pose, image):
        image[-60:] = dirt
        image[:50, 150:] = image[:50, 150:] * 0.8
        return image

    assert survey(drive(19, 0.5, change=soiled)[0]).distance_m == pytest.approx(16.6, abs=0.1)


@pytest.mark.parametrize("with_gps", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_missing_frames_leave_road_not_surveyed_and_the_rest_in_place(
    drive, drives, gpx, survey, with_gps
):
    video, poses = drive(39, keep=lambda pose: not 8.5 < pose.along_m < 25.9)
    result = survey(video, gps=gpx(drives.fixes(poses)) if with_gps else None)
    assert_sections(result, [(0.96, 4, 2), UNSEEN, (0.52, 1.2, 2), WHOLE])
    assert [s.status for s in result.sections[1:]] == [
        "not surveyed",
        "partly surveyed",
        "surveyed",
    ]
    assert ("may be misplaced" in "".join(result.warnings)) != with_gps
    _, gap, resumed, _ = result.sections
    assert gap.recorded_at is None and (gap.latitude is not None) == with_gps
    assert (resumed.recorded_at, resumed.video_time_s) == ("2026-03-04T10:00:03Z", 3.1)


@pytest.mark.slow
def test_road_with_neither_frames_nor_fixes_is_not_drawn(drive, drives, gpx, survey):
    video, poses = drive(135, 1.5, keep=lambda pose: not 2 < pose.time_s < 7.95)
    fixes = drives.fixes(poses)
    result = survey(video, gps=gpx(fixes[:3] + fixes[8:]))
    features = json.loads(Path(result.out, "sections.geojson").read_bytes())["features"]
    is_filmed = [True] * 4 + [False] * 8 + [True] * 2
    assert [bool(each["geometry"]) for each in features] == is_filmed
    for column in "latitude", "heading_deg", "recorded_at":
        assert [getattr(each, column) is not None for each in result.sections] == is_filmed


@pytest.mark.slow
@pytest.mark.parametrize("lit", [True, False])
def test_a_tunnel_without_fixes(drive, drives, gpx, survey, lit):
    def dark(pose, image):
        return image // 40 if not lit and 18.9 < pose.along_m < 81 else image

    video, poses = drive(99, 1, change=dark)
    fixes = drives.fixes(poses)
    result = survey(video, gps=gpx(fixes[:2] + fixes[9:]))
    inside = [WHOLE] * 7 if lit else [(0.94, 4, 2), *[UNSEEN] * 6]
    assert_sections(result, [WHOLE, *inside, WHOLE, WHOLE])
    north_m = [(s.latitude - 48) * drives.M_PER_DEGREE[0] for s in result.sections]
    assert north_m == pytest.approx(np.arange(0, 99, 10) - 1.2, abs=0.5)


@pytest.mark.slow
def test_a_frozen_picture_is_not_taken_for_a_stop(drive, drives, gpx, survey):
    held = []

    def frozen(pose, image):
        held[:] = held if 18.9 < pose.along_m < 71 else [image]
        return held[0]

    video, poses = drive(89, 1, change=frozen)
    result = survey(video, gps=gpx(drives.fixes(poses)))
    assert [s.status for s in result.sections[2:7]] == ["not surveyed"] * 5
    assert result.distance_m == pytest.approx(86.6, abs=1.5)


@pytest.mark.slow
def test_a_noisy_track_changes_nothing_not_even_at_a_stop(drive, drives, gpx, survey):
    video, poses = drive(59, 1, stop_s=12)
    assert_sections(survey(video, gps=gpx(drives.fixes(poses, noise_m=3))), [WHOLE] * 6)


@pytest.mark.slow
def test_first_fixes_abroad_and_midnight_change_nothing(drive, drives, gpx, survey):
    started = drives.STARTED.replace(hour=23, minute=59, second=57)
    video, poses = drive(59, 1, started=started)
    fixes = drives.fixes(poses, started=started)
    result = survey(video, gps=gpx([(fix[0], 22.6, 114.1) for fix in fixes[:2]] + fixes[2:]))
    assert_sections(result, [WHOLE] * 6)
    north_m = [(s.latitude - 48) * drives.M_PER_DEGREE[0] for s in result.sections]
    assert north_m == pytest.approx(np.arange(0, 59, 10) - 1.2, abs=0.5)


@pytest.mark.slow
def test_frames_without_overlap_are_placed_by_the_track_or_the_spacing_or_refused(
    drive, drives, gpx, survey
):
    video, poses = drive(22.4, 5)
    for options in ({"frame_spacing_m": 5}, {"gps": gpx(drives.fixes(poses))}):
        assert_sections(survey(video, **options), [(0.48, 1.4, 0), (0.48, 1.4, 0), (1, 0.4, 0)])
    with pytest.raises(EdgecrackError, match=r"Only 0 of 4 frames.*--frame-spacing-m"):
        survey(video)


@pytest.mark.parametrize("stamps", ["own", "the first's", "none"])
@pytest.mark.slow
def test_several_videos_are_one_drive(drive, drives, survey, stamps):
    starts = {"own": (0, 1), "the first's": (0, 0), "none": (None, None)}[stamps]
    first, second = (
        drive(
            19,
            keep=keep,
            name=f"part-{n}",
            started=None if s is None else drives.STARTED + timedelta(seconds=s),
        )[0]
        for n, (keep, s) in enumerate(
            zip((lambda p: p.along_m < 8.5, lambda p: p.along_m >= 8.5), starts, strict=True)
        )
    )
    result = survey(first, more=[second])
    assert_sections(result, [WHOLE] * 2)
    assert [s.video for s in result.sections] == [first.name, second.name]


@pytest.mark.slow
def test_a_pause_between_videos_is_road_not_surveyed_and_their_order_matters(
    drive, drives, gpx, survey
):
    first, poses = drive(59, 1, keep=lambda pose: pose.time_s < 0.85, name="a")
    later = drives.STARTED + timedelta(seconds=4)
    second, _ = drive(59, 1, keep=lambda pose: pose.time_s >= 4, name="b", started=later)
    track = gpx(drives.fixes(poses))
    assert_sections(
        survey(first, more=[second], gps=track), [WHOLE, (0.04, 0, 0), UNSEEN, UNSEEN, WHOLE, WHOLE]
    )
    with pytest.raises(EdgecrackError, match="order of the drive"):
        survey(second, more=[first], gps=track)


@pytest.mark.slow
def test_a_second_that_a_dashcam_repeats_is_counted_once(drive, survey):
    first, _ = drive(29, keep=lambda pose: pose.time_s < 2.05, name="a", started=None)
    second, _ = drive(29, keep=lambda pose: pose.time_s > 1.05, name="b", started=None)
    assert_sections(survey(first, more=[second]), [WHOLE] * 3)


@pytest.mark.slow
def test_a_long_break_is_bridged_by_the_track_and_never_guessed(drive, drives, gpx, survey):
    later = drives.STARTED + timedelta(hours=2)
    first, poses = drive(49, keep=lambda pose: pose.time_s < 2.95, name="a")
    second, _ = drive(49, keep=lambda pose: pose.time_s > 3.95, name="b", started=later)
    with pytest.raises(EdgecrackError, match="Survey the rest of the drive separately"):
        survey(first, more=[second])
    fixes = drives.fixes(poses)
    track = gpx(fixes[:4] + drives.fixes(poses, started=later - timedelta(seconds=4))[4:])
    assert survey(first, more=[second], gps=track).distance_m == pytest.approx(46.6, abs=1)


@pytest.mark.slow
def test_a_clock_that_is_off_at_a_stop_costs_no_road(drive, drives, gpx, survey):
    video, poses = drive(79, 1, stop_s=6)
    result = survey(video, gps=gpx(drives.fixes(poses)), clock_offset_s=-4)
    assert_sections(result, [WHOLE] * 8)


@pytest.mark.slow
def test_what_could_not_be_seen_or_does_not_add_up_is_said(drive, drives, gpx, survey):
    video, poses = drive(25, 1)
    with pytest.raises(EdgecrackError, match=r"about 1 m apart, not 2\. Correct --frame-spacing-m"):
        survey(video, gps=gpx(drives.fixes(poses)), frame_spacing_m=2)
    with pytest.raises(EdgecrackError, match="No frame shows the road"):
        survey(drive(5, change=lambda pose, image: 0 * image)[0])


@pytest.mark.parametrize(
    ("step_m", "noticed_by"),
    [
        (0.6, "pictures"),
        *(pytest.param(4, by, marks=pytest.mark.slow) for by in ("times", "track")),
    ],
)
def test_a_frame_that_is_missing_from_a_fixed_spacing_is_noticed(
    drives, lane, gpx, survey, tmp_path, step_m, noticed_by
):
    poses = drives.poses(1.2, 1.2 + 12 * step_m - 1e-6, step_m, 2, sway=0)
    kept = poses[:7] + poses[8:]
    if noticed_by == "pictures":
        kept = [pose._replace(time_s=poses[n].time_s) for n, pose in enumerate(kept)]
    video = drives.film(tmp_path / "spaced.mp4", lane.rows, lane.texel_m, lane.mount, kept)
    track = gpx(drives.fixes(poses)) if noticed_by == "track" else None
    result = survey(video, frame_spacing_m=step_m, gps=track)
    assert result.distance_m == pytest.approx(12 * step_m, abs=0.01)
    assert "Missing frames: 1" in "".join(result.warnings)
