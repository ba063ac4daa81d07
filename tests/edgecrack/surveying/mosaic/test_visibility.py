"""What counts as seen: first on frames whose positions are known, then in whole surveys."""

import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest

import edgecrack
from edgecrack.surveying.footage.drive import DriveFrame
from edgecrack.surveying.geometry.birds_eye import find_road_window
from edgecrack.surveying.geometry.camera import Camera, Rig
from edgecrack.surveying.mosaic.stitching import Mosaic, Stitcher
from edgecrack.surveying.mosaic.strips import StripSampler
from edgecrack.surveying.mosaic.visibility import Cause
from edgecrack.surveying.odometry.odometer import LocatedFrame
from edgecrack.synthetic.filming import Mount, Pose, render_frame
from edgecrack_runtime.arrays import Size


@pytest.fixture
def mosaic(lane):
    """Of the lane's first 7 m from above. The mask is whatever is black, as the cracks are."""

    def stitched(
        change=lambda n, image: image, *, step_m=0.4, facing="forward", columns=256, **off
    ):
        mount, rows = replace(lane.mount, facing=facing), off.get("rows", lane.rows)
        camera = Camera(Rig(height_m=2.0, pitch_deg=90, hfov_deg=77.32, facing=facing), mount.size)
        sampler = StripSampler(camera, find_road_window(camera), size=columns, stride=32)
        frames = []
        for n, at_m in enumerate(np.arange(0, 4.7, step_m)):
            pose = Pose(
                Fraction(n),
                1.2 + at_m,
                0,
                n * off.get("turn_deg", 0),
                n % 2 * off.get("nod_deg", 0),
            )
            image = change(n, render_frame(rows, lane.texel_m, mount, pose))
            at_m *= off.get("scale", 1)
            frames.append(LocatedFrame(DriveFrame(image, n, "", n), camera, 1j * at_m, at_m, True))
        stitcher, parts = Stitcher(sampler.grid.cell_m, sampler.nearest_first), []
        for strip in sampler.sample(frames):
            parts += stitcher.add(strip, strip.image[..., 0] < 0.6 * np.median(strip.image))
        return Mosaic.concatenate([each for each in parts + stitcher.finish() if each is not None])

    return stitched


def share(road, cause):
    return (road.unseen == cause).mean()


def test_an_error_in_distance_heading_or_pitch_hides_nothing(mosaic):
    assert not mosaic(scale=1.03, turn_deg=1.5, nod_deg=0.5).unseen.any()


def test_featureless_road_is_no_evidence_of_a_vehicle(mosaic):
    noise = np.random.default_rng(0)
    road = mosaic(lambda n, image: noise.normal(90, 1.5, image.shape).astype(np.uint8))
    assert not road.unseen.any()


@pytest.mark.parametrize("facing", ["forward", "rear"])
def test_what_travels_along_is_hidden_and_its_marks_are_no_cracks(mosaic, facing):
    side = np.s_[190:] if facing == "forward" else np.s_[:66]

    def alongside(n, image):
        image[:, side] = 110
        image[20::40, side] = image[21::40, side] = 0
        return image

    road = mosaic(alongside, facing=facing)
    assert (road.unseen[:, 192:] == Cause.HIDDEN).all() and not road.mask[:, 190:].any()
    assert not road.unseen[:, :160].any() and road.mask[170:470, 60:75].any(axis=1).all()


@pytest.mark.parametrize("facing", ["forward", "rear"])
def test_road_that_one_frame_hides_comes_from_another(mosaic, facing):
    def crossed(n, image):
        if n in (4, 5):
            image[20:170, 100 + 60 * (n - 4) :][:, :50] = 25
        return image

    clear, road = mosaic(facing=facing), mosaic(crossed, facing=facing)
    assert share(road, Cause.HIDDEN) < 0.015
    assert road.mask.sum() == pytest.approx(clear.mask.sum(), rel=0.05)


def test_a_raised_pavement_is_not_the_road_but_a_level_one_is(mosaic, lane):
    def paved(height_m):
        def change(n, image):
            mount = replace(lane.mount, height_m=2 - height_m)
            pose = Pose(Fraction(n), 21.2 + 0.4 * n)
            image[:, 200:] = render_frame(lane.rows, lane.texel_m, mount, pose)[:, 200:]
            return image

        return mosaic(change).unseen

    assert not paved(0).any()
    raised = paved(0.15)
    assert (raised[:, 200:] == Cause.HIDDEN).mean() > 0.8 and not raised[:, :170].any()


def test_the_road_in_the_vehicles_shadow_is_seen(mosaic):
    def shaded(n, image):
        image[:, 150:] = image[:, 150:] * 0.7
        return image

    assert not mosaic(shaded).unseen.any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda image: image // 14, Cause.TOO_DARK),
        (lambda image: image // 5, 0),
        (lambda image: cv2.add(image, image), Cause.OVEREXPOSED),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 3), Cause.BLURRED),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 0.6), 0),
        (lambda image: cv2.blur(image, (1, 16)), Cause.BLURRED),
        (lambda image: cv2.blur(image, (1, 3)), 0),
    ],
    ids=["night", "dusk", "white", "40 mm", "8 mm", "smear of 200 mm", "smear of 40 mm"],
)
def test_a_poor_picture_has_its_cause_and_a_fair_one_none(mosaic, change, cause):
    road = mosaic(lambda n, image: change(image), step_m=0.9)
    assert share(road, cause) > 0.97 and not road.mask[road.unseen > 0].any()


@pytest.mark.parametrize(("shake_px", "blurred"), [(1, False), (17, True)])
def test_shake_is_blur_although_its_length_on_the_road_grows_with_distance(lane, shake_px, blurred):
    mount = Mount(Size(480, 270), 1.6, 35, 90)
    camera = Camera(Rig(height_m=1.6, pitch_deg=35, hfov_deg=90), mount.size)
    sampler = StripSampler(camera, find_road_window(camera), size=480, stride=32)
    image = render_frame(lane.rows, lane.texel_m, mount, Pose(Fraction(0), 0))
    frame = DriveFrame(cv2.blur(image, (1, shake_px)), 0, "", 0)
    nearest = next(sampler.sample([LocatedFrame(frame, camera, 0j, 0, False)]))
    assert (nearest.unseen == Cause.BLURRED * blurred).all()


def test_road_is_too_coarse_at_50_mm_a_pixel_but_not_at_25(mosaic):
    assert share(mosaic(columns=64, step_m=0.9), Cause.TOO_COARSE) == 1
    assert not mosaic(columns=128, step_m=0.9).unseen.any()


def test_a_survey_of_a_night_drive_fails_and_is_not_green(drive, drives):
    video, _ = drive(9, change=lambda pose, image: image // 14)
    with pytest.raises(edgecrack.EdgecrackError, match=r"Only 0.0 m.*too dark.*daylight"):
        drives.survey(video, True, frame_spacing_m=0.8)
    out = video.with_suffix("")
    (section,) = json.loads((out / "summary.json").read_bytes())["sections"]
    assert (section["status"], section["not_surveyed_because"]) == ("not surveyed", "too dark")
    assert section["longitudinal_m"] is None
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "This survey failed" in page and 'class="unseen"' in page and 'class="rated"' not in page


@pytest.mark.slow
def test_a_survey_of_next_to_no_distance_fails_and_is_not_green(drive, drives):
    video, _ = drive(2.8, 0.2, stop_s=1)
    with pytest.raises(edgecrack.EdgecrackError, match=r"only 0.4 m"):
        drives.survey(video, True)
    page = Path(video.with_suffix(""), "report.html").read_text(encoding="utf-8")
    assert "This survey failed" in page and 'class="unseen"' in page and 'class="rated"' not in page


@pytest.mark.slow
def test_black_frames_to_the_end_of_the_drive_are_road_that_was_too_dark(drive, drives):
    video, _ = drive(32, 1, change=lambda pose, image: image * (pose.along_m < 9.5))
    result = drives.survey(video, True, frame_spacing_m=1, section_m=10).result
    assert [s.not_surveyed_because for s in result.sections[:3]] == [None, "too dark", "too dark"]
    assert "of the road was surveyed. The rest: too dark" in "".join(result.warnings)


@pytest.fixture
def street(tool, tmp_path):
    def surveyed(name, lane_width_m=3.0, frame_spacing_m=None, **changes):
        drive = tool("survey.scenarios").write_scenario(name, tmp_path, **changes)
        rig = drive.rig | {"lane_width_m": lane_width_m}
        (tmp_path / "given.toml").write_text(
            "".join(f"{k} = {json.dumps(v)}\n" for k, v in rig.items())
        )
        options = {"engine": "onnxruntime", "precision": "fp32", "section_m": 5}
        return edgecrack.survey(
            drive.video, rig=tmp_path / "given.toml", frame_spacing_m=frame_spacing_m, **options
        )

    return surveyed


@pytest.mark.slow
def test_a_van_and_a_pavement_add_no_cracks_to_an_uncracked_street(street):
    following = {"gaps_m": ((0, 3.2),), "speeds_m_s": ((0, 5),)}
    result = street("straight", 4.4, wear=(0,), pitch_deg=15, hfov_deg=90, seed=1, **following)
    assert result.longitudinal_m + result.transverse_m + result.pattern_m < 0.1
    assert next(iter(result.not_surveyed_m)) == "hidden"
    assert all(0.3 < section.coverage < 0.85 for section in result.sections[:2])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "cause"), [("night", "too dark"), ("blur", "blurred")])
def test_only_the_spoilt_part_of_a_street_is_not_surveyed(street, name, cause):
    result = street(name, frame_spacing_m=8 / 15)
    first, middle, last = result.sections[1], result.sections[4], result.sections[-2]
    assert (first.status, last.status) == ("surveyed", "surveyed")
    assert (middle.status, middle.not_surveyed_because) == ("not surveyed", cause)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "rig"),
    [
        ("dashcam", "height_m = 1.23\npitch_deg = -1.7\nhfov_deg = 46"),
        ("shadows", "height_m = 1.22\npitch_deg = -3\nhfov_deg = 58\nbonnet = 0.08"),
    ],
    ids=["dashcam", "shadows"],
)
def test_a_real_motorway_is_seen_although_it_is_smooth_and_shaded(real_data, tmp_path, name, rig):
    (tmp_path / "given.toml").write_text(rig)
    result = edgecrack.survey(real_data / "video" / f"{name}.mp4", rig=tmp_path / "given.toml")
    assert result.surveyed_m > 0.97 * result.sections[-1].end_m
