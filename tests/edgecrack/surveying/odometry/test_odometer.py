import numpy as np
import pytest

from edgecrack.surveying.footage.drive import DriveFrame
from edgecrack.surveying.geometry.birds_eye import find_road_window
from edgecrack.surveying.geometry.camera import Camera, Rig
from edgecrack.surveying.gps.track import Track
from edgecrack.surveying.odometry.motion import MotionEstimator
from edgecrack.surveying.odometry.odometer import Chainage, VisualOdometer
from edgecrack_runtime.arrays import Size
from tools.survey.scenarios import RenderedDrive, Scenario


def driven_m(seed, picture_scale=1.0, radius_m=1e6, clock_s=0, noise=3, stray_m=0):
    """Two kilometres at 10 m/s, with a stop of two minutes half way and GPS noise of 3 m."""
    times_s = np.arange(0, 320.1, 0.2)
    true_m = np.interp(times_s, (0, 100, 220, 320), (0, 1000, 1000, 2000))
    positions = radius_m * np.exp(1j * true_m[::5] / radius_m)
    noise_m = np.random.default_rng(seed).normal(0, noise, (len(positions), 3)) * (1, 1, 0)
    noise_m[40:45, 0] += stray_m
    track = Track(
        times_s[::5] + clock_s,
        np.column_stack([positions.real, positions.imag, 0 * positions.real]) + noise_m,
    )
    chainage = Chainage(track)
    for time_s, step_m in zip(times_s, np.diff(true_m, prepend=0), strict=True):
        chainage.advance(time_s, picture_scale * step_m)
        assert picture_scale != 1 or abs(chainage.gain - 1) < 0.05
    return chainage, track


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("radius_m", [1e6, 80])
def test_noise_in_the_track_adds_next_to_no_distance(seed, radius_m):
    chainage, track = driven_m(seed, radius_m=radius_m)
    assert chainage.distance_m == pytest.approx(2000, rel=0.015)
    assert track.noise_m == pytest.approx(3, rel=0.25)
    assert track.driven_m(0, 320) == pytest.approx(2000, rel=0.02)
    assert track.driven_m(110, 210) < 10


@pytest.mark.parametrize("picture_scale", [0.85, 1.15])
def test_the_track_corrects_a_rig_whose_height_is_wrong(picture_scale):
    chainage, _ = driven_m(0, picture_scale)
    assert chainage.distance_m == pytest.approx(2000, abs=20)
    assert chainage.scale == pytest.approx(1 / picture_scale, rel=0.01)


@pytest.mark.parametrize("fault", [{"clock_s": 5}, {"clock_s": -5}, {"stray_m": 40}])
def test_a_wrong_clock_or_multipath_stretches_nothing(fault):
    assert driven_m(0, noise=0, **fault)[0].distance_m == pytest.approx(2000, abs=8)


@pytest.mark.slow
def test_closing_in_on_the_vehicle_ahead_adds_no_distance():
    queue = {"speeds_m_s": ((0, 3), (1.5, 0)), "gaps_m": ((0, 4), (1.5, 2.5)), "duration_s": 2}
    drive = RenderedDrive(Scenario(size=(960, 540), hfov_deg=80, bonnet=0.1, **queue))
    camera = Camera(Rig(**drive.rig), Size(960, 540))
    motion = MotionEstimator(camera, find_road_window(camera))
    odometer = VisualOdometer(motion, lambda _: (camera, None), None, None)
    *_, last = odometer.locate(DriveFrame(drive.frame(s), s, "a.mp4", s) for s in drive.times_s)
    assert last.distance_m == pytest.approx(drive.distance_m, abs=0.3)
