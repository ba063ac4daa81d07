"""The rig and the distance of rendered streets and real roads. No network runs."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from edgecrack import EdgecrackError
from edgecrack.surveying.options import SurveyOptions
from edgecrack.surveying.plan import SurveyPlan
from edgecrack.synthetic.filming import Mount, Pose, write_gpx
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.sources.video import VideoSource
from tools.survey.random_drives import random_scenario
from tools.survey.scenarios import STARTED, RenderedDrive, encode, write_scenario

slow = pytest.mark.slow


def planned(video, rig=None, **keywords):
    if isinstance(rig, dict):
        Path("given.toml").write_text("".join(f"{k} = {v!r}\n" for k, v in rig.items()))
        rig = "given.toml"
    options = SurveyOptions(video, rig=rig, **keywords)
    return SurveyPlan(options.find_drives()[0], options)


def chainages_m(plan):
    return np.array([each.distance_m for each in plan.new_odometer().locate(plan.drive.frames())])


@pytest.fixture(scope="module")
def dashcam(tmp_path_factory):
    """1.3 m high, pitched 4°, with 70° of view, a bonnet, and a track without noise."""
    folder = tmp_path_factory.mktemp("dashcam")
    return write_scenario("dashcam", folder, duration_s=2, speeds_m_s=((0, 12),), gps_noise_m=0)


def test_a_height_and_a_field_of_view_are_enough(dashcam):
    plan = planned(dashcam.video, height_m=1.3, hfov_deg=70)
    rig = plan.camera.rig
    assert (rig.pitch_deg, rig.yaw_deg) == pytest.approx((4, 0), abs=0.2)
    assert 0.15 <= rig.bonnet <= 0.18 and rig.facing == "forward"
    assert set(plan.estimated) == {"pitch_deg", "yaw_deg", "facing", "bonnet"}
    assert chainages_m(plan)[-1] == pytest.approx(dashcam.distance_m, rel=0.03)


@pytest.mark.parametrize(
    ("given", "needed"),
    [({}, "--height-m. It also .*--hfov-deg"), ({"height_m": 1.3}, "^[^-]*--hfov-deg[^-]*$")],
)
def test_what_nothing_can_give_is_asked_for(dashcam, given, needed):
    with pytest.raises(EdgecrackError, match=needed):
        planned(dashcam.video, **given)


@slow
@pytest.mark.parametrize(("given", "key"), [("height_m", "hfov_deg"), ("hfov_deg", "height_m")])
def test_the_track_gives_the_one_number_that_is_missing(dashcam, given, key):
    plan = planned(dashcam.video, gps=dashcam.gpx, **{given: dashcam.rig[given]})
    assert getattr(plan.camera.rig, key) == pytest.approx(dashcam.rig[key], rel=0.04)
    assert key in plan.estimated and given not in plan.estimated


@slow
@pytest.mark.parametrize(
    ("wrong", "told"),
    [
        ({"pitch_deg": 5}, "pitch_deg is"),
        ({"pitch_deg": 3}, "pitch_deg is"),
        ({"bonnet": 0.05}, "bonnet is"),
        ({"facing": "rear"}, "facing is forward"),
        ({"yaw_deg": 8}, "yaw_deg is"),
        ({"hfov_deg": 110}, "hfov_deg is"),
    ],
)
def test_a_rig_that_is_contradicted_is_corrected_and_says_how(dashcam, wrong, told, caplog):
    track = {"gps": dashcam.gpx} if "hfov_deg" in wrong else {}
    plan = planned(dashcam.video, dashcam.rig | wrong, **track)
    assert told in caplog.text and plan.estimated[0] in wrong
    assert chainages_m(plan)[-1] == pytest.approx(dashcam.distance_m, rel=0.04)


@slow
def test_a_right_rig_is_kept_and_another_cameras_is_refused(dashcam, caplog):
    plan = planned(dashcam.video, dashcam.rig)
    assert plan.camera.rig.settings().items() >= dashcam.rig.items()
    assert not plan.estimated and "WARNING" not in caplog.text
    with pytest.raises(EdgecrackError, match=r"not this camera's.*--height-m and --hfov-deg"):
        planned(dashcam.video, {"height_m": 1.3, "pitch_deg": 15, "hfov_deg": 90})


@slow
def test_marks_are_trusted_until_the_footage_or_the_track_refutes_them(dashcam):
    def marks(pitch_deg, stretch=1):
        ground_m = [[-1, 5], [1, 5], [1, 8], [-1, 8]]
        to_image = Mount(Size(*dashcam.scenario.size), 1.3, pitch_deg, 70).projection(Pose(0, 0))
        seen = np.column_stack([ground_m, np.ones(4)]) @ to_image.T
        pixels = (seen[:, :2] / seen[:, 2:] + 0.5).tolist()
        return {"image_points": pixels, "ground_points_m": np.multiply(ground_m, stretch).tolist()}

    plan = planned(dashcam.video, marks(4))
    assert plan.estimated == ["bonnet"]
    assert chainages_m(plan)[-1] == pytest.approx(dashcam.distance_m, rel=0.03)
    with pytest.raises(EdgecrackError, match="The camera has moved"):
        planned(dashcam.video, marks(6))
    with pytest.raises(EdgecrackError, match="times as long as by the track"):
        planned(dashcam.video, marks(4, stretch=1.4), gps=dashcam.gpx)


@slow
@pytest.mark.parametrize("step_m", [1.2, 5])
def test_a_time_lapse_is_refused_until_its_factor_is_given(drive, drives, step_m):
    """The car drives at 3 m/s, and the video has ten frames a second."""
    video, poses = drive(2.4 + 20 * step_m, step_m)
    factor = step_m * 10 / 3
    real = [pose._replace(time_s=float(pose.time_s) * factor) for pose in poses]
    given = {"rig": video.with_suffix(".toml"), "gps": write_gpx(Path("t.gpx"), drives.fixes(real))}
    with pytest.raises(EdgecrackError, match="--time-lapse"):
        planned(video, **given)
    assert chainages_m(planned(video, **given, time_lapse=factor))[-1] == pytest.approx(
        20 * step_m, rel=0.03
    )


@slow
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("straight", {"pitch_deg": -4, "yaw_deg": -9, "text": "bottom"}),
        ("steep", {"yaw_deg": 8, "roll_deg": 3, "text": "top"}),
        ("down", {"yaw_deg": -6, "facing": "rear"}),
        ("rear", {"yaw_deg": 5}),
        ("bend", {}),
        ("stop", {}),
        ("sag", {}),
        ("traffic", {"size": (960, 540)}),
        ("wipers", {}),
    ],
)
def test_the_rig_and_every_chainage_are_found_on_any_drive(tmp_path, name, changes):
    drive = write_scenario(name, tmp_path, **changes)
    true = drive.rig
    plan = planned(drive.video, height_m=true["height_m"], hfov_deg=true["hfov_deg"])
    found = plan.camera.rig.settings()
    assert found["pitch_deg"] == pytest.approx(true["pitch_deg"], abs=0.5)
    assert found["facing"] == true["facing"]
    for key in "yaw_deg", "roll_deg":
        assert found[key] == pytest.approx(true[key], abs=1)
    assert found["bonnet"] == pytest.approx(true["bonnet"], abs=0.03)
    if name == "steep":
        assert found["banner"] == pytest.approx(true["banner"], abs=0.03)
    off_m = chainages_m(plan) - drive.chainage_m(drive.times_s)
    assert np.abs(off_m).max() < 0.05 * drive.distance_m


@slow
def test_wipers_and_oncoming_traffic_add_nothing_at_a_stop(tmp_path):
    drive = write_scenario("stop", tmp_path, wipers=True, passing_m_s=-8, size=(960, 540))
    found_m = chainages_m(planned(drive.video, height_m=1.3, hfov_deg=70))
    assert np.ptp(found_m[(drive.times_s > 2.7) & (drive.times_s < 3.4)]) < 0.7
    assert found_m[-1] == pytest.approx(drive.distance_m, rel=0.08)


@slow
def test_a_steep_camera_is_not_taken_for_a_level_one_that_drives_at_a_wall():
    drive = RenderedDrive(random_scenario(47)).write()
    plan = planned(drive.video, height_m=drive.rig["height_m"], hfov_deg=drive.rig["hfov_deg"])
    assert plan.camera.rig.pitch_deg == pytest.approx(75.4, abs=0.5)


@slow
def test_darkness_is_not_taken_for_a_stop(tmp_path):
    drive = write_scenario("night", tmp_path)
    plan = planned(drive.video, height_m=1.3, hfov_deg=70)
    assert chainages_m(plan)[-1] == pytest.approx(drive.distance_m, rel=0.05)


@pytest.fixture
def videos(real_data):
    return real_data / "video"


@slow
@pytest.mark.parametrize("by_track", [False, True])
def test_a_real_highway_of_267_metres(videos, by_track):
    video = shutil.copy(videos / "dashcam.mp4", "highway.mp4")  # Away from the track of its name.
    scale = {"gps": videos / "dashcam.gpx"} if by_track else {"hfov_deg": 46}
    plan = planned(video, height_m=1.23, **scale)
    assert plan.camera.rig.pitch_deg == pytest.approx(-1.7, abs=0.3) and not plan.camera.rig.bonnet
    assert chainages_m(plan)[-1] == pytest.approx(267, rel=0.03)


@slow
@pytest.mark.parametrize("way", ["forward", "rear", "upside down"])
def test_real_highway_that_a_second_encoding_has_smoothed(videos, way):
    with VideoSource(videos / "dashcam.mp4") as source:
        frames = [frame.image for frame in source][:: -1 if way == "rear" else 1]
    turned = (np.ascontiguousarray(np.rot90(each, 2 * (way == "upside down"))) for each in frames)
    encode(Path("again.mp4"), turned, Size(960, 540), 25, STARTED, qp=22)
    plan = planned("again.mp4", height_m=1.23, hfov_deg=46)
    odometer = plan.new_odometer()
    *_, last = odometer.locate(plan.drive.frames())
    if way == "upside down":
        assert "the distance" in odometer.failure()
    else:
        assert last.distance_m == pytest.approx(267, rel=0.03) and plan.camera.rig.facing == way


@slow
@pytest.mark.parametrize(("every", "rate"), [(5, 5), (12, 25)])
def test_real_frames_with_no_road_in_common_leave_a_right_rig_alone(videos, every, rate):
    with VideoSource(videos / "dashcam.mp4") as source:
        frames = [frame.image for frame in source if frame.index % every == 0]
    encode(Path("few.mp4"), frames, Size(960, 540), rate, STARTED)
    rig = {"height_m": 1.23, "pitch_deg": -1.7, "hfov_deg": 46, "roll_deg": 1}
    plan = planned("few.mp4", rig, frame_spacing_m=every * 267 / 220)
    assert plan.camera.rig.settings().items() >= (rig | {"bonnet": 0}).items()
    odometer = planned("few.mp4", rig).new_odometer()
    list(odometer.locate(plan.drive.frames()))
    assert "the distance" in odometer.failure()


@slow
def test_a_real_bonnet_and_a_real_walk(videos):
    shadows = planned(videos / "shadows.mp4", height_m=1.22, hfov_deg=58).camera.rig
    assert 0.08 <= shadows.bonnet <= 0.11 and shadows.pitch_deg == pytest.approx(-3, abs=0.3)
    walk = planned(videos / "gopro.mp4", height_m=1.3)
    assert walk.clock_offset_s == pytest.approx(8 * 3600, abs=30)
    assert chainages_m(walk)[-1] == pytest.approx(12, abs=3)
