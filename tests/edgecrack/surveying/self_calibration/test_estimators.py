"""The estimators, on points that are projected and not tracked."""

import cv2
import numpy as np
import pytest

from edgecrack.surveying.geometry.camera import Camera, Rig
from edgecrack.surveying.self_calibration.pose import aimed
from edgecrack.surveying.self_calibration.scale import fitting_hfovs_deg, refocused
from edgecrack.surveying.self_calibration.tracking import Tracks
from edgecrack.surveying.self_calibration.travel import fit_distant_travel, fit_travel
from edgecrack.synthetic.filming import Mount, Pose
from edgecrack_runtime.arrays import Size

SIZE = Size(1280, 720)


def seen_twice(pitch_deg, yaw_deg, step_m, turn_deg, depths=(1, 1), seed=0):
    """Points on the road, or at shares of its distance. One in five is on a wiper."""
    rng, mount = np.random.default_rng(seed), Mount(SIZE, 1.5, pitch_deg, 90)
    first = mount.projection(Pose(0, 0, yaw_deg=yaw_deg - turn_deg / 2))
    pixels = rng.uniform((0, 420 if pitch_deg < 30 else 0), SIZE, (200, 2))
    road = cv2.perspectiveTransform(pixels[None], np.linalg.inv(first))[0]
    # A nearer point on the same ray moves as the road would for a longer step.
    after = [
        cv2.perspectiveTransform(
            point[None, None],
            mount.projection(Pose(0, step_m / share, yaw_deg=yaw_deg + turn_deg / 2)),
        )[0, 0]
        for point, share in zip(road, rng.uniform(*depths, 200), strict=True)
    ]
    after += rng.normal(0, 0.2, (200, 2))
    after[::5] = np.add(pixels[::5], (40, -15))
    return Tracks(pixels + 0.5, after + 0.5)


@pytest.mark.parametrize("pitch_deg", [-3, 10, 45, 88])
@pytest.mark.parametrize(("step_m", "turn_deg"), [(0.5, 0), (0.5, 1.2), (-0.5, -1.2)])
def test_the_direction_of_travel_gives_pitch_and_yaw_in_a_bend_too(pitch_deg, step_m, turn_deg):
    guess = Camera(Rig(1.5, pitch_deg + 3, 90), SIZE)
    travel = fit_travel(guess, seen_twice(pitch_deg, 6, step_m, turn_deg))
    rig = aimed(guess, guess.axes @ travel.direction).rig
    assert (rig.pitch_deg, rig.yaw_deg) == pytest.approx((pitch_deg, 6), abs=0.3)
    assert travel.is_ahead == (step_m > 0)
    assert np.degrees(travel.turn) == pytest.approx(turn_deg, abs=0.1)


def test_frames_that_are_metres_apart_give_the_direction_too():
    guess = Camera(Rig(1.5, 0, 90), SIZE)
    travel = fit_distant_travel(guess, seen_twice(2, -4, 2, 6, depths=(1, 4)))
    rig = aimed(guess, guess.axes @ travel.direction).rig
    assert (rig.pitch_deg, rig.yaw_deg) == pytest.approx((2, -4), abs=0.7) and travel.is_ahead


def test_a_camera_that_only_shakes_has_no_direction():
    assert fit_travel(Camera(Rig(1.5, 5, 90), SIZE), seen_twice(5, 0, 1e-6, 0.5)) is None


@pytest.mark.parametrize("facing", ["forward", "rear"])
@pytest.mark.parametrize("pitch_deg", [-2, 20, 80])
def test_another_lens_keeps_the_road_straight_and_only_stretches_it(facing, pitch_deg):
    camera = Camera(Rig(1.5, pitch_deg, 90, yaw_deg=5, roll_deg=2, facing=facing), SIZE)
    y_m = camera.ahead * (np.array([3, 4, 5]) if pitch_deg < 30 else np.array([0, 0.3, 0.6]))
    line_px = camera.to_pixels(np.column_stack([[1, 1, 1], y_m]))
    first, second = np.diff(refocused(camera, 60).to_road(line_px), axis=0)
    assert first == pytest.approx(second, abs=1e-6) and abs(first[0]) < 1e-6


def test_a_known_distance_gives_the_field_of_view_unless_the_pitch_is_near_45_degrees():
    twice_the_focal_length = np.degrees(2 * np.arctan(0.5))
    level, down, between = (Camera(Rig(1.5, pitch, 90), SIZE) for pitch in (0, 90, 45))
    assert fitting_hfovs_deg(level, 2) == pytest.approx([twice_the_focal_length], abs=0.2)
    assert fitting_hfovs_deg(down, 0.5) == pytest.approx([twice_the_focal_length], abs=0.2)
    assert fitting_hfovs_deg(between, 1.02) == []
