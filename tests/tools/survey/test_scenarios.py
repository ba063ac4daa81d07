import math
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

import av
import cv2
import numpy as np
import pytest

from tools.survey.scenarios import (
    M_PER_DEGREE,
    ORIGIN_DEG,
    SCENARIOS,
    STARTED,
    RenderedDrive,
    Scenario,
    write_scenario,
)
from tools.survey.street import Centreline


def pixel(drive, time_s, place, up_m=0):
    view = drive.viewpoint(time_s)
    points = np.stack(np.broadcast_arrays(place.real, place.imag, up_m), axis=-1)
    projected = (points - view.position) @ view.to_pixels.T
    return projected[..., :2] / projected[..., 2:]


def test_a_quarter_circle_to_the_right_ends_heading_east():
    line = Centreline(0, 100, [(10, 10 + 25 * math.pi / 2, 25)])
    assert line.ahead(80) == pytest.approx(1, abs=1e-3)
    assert line.place(20 + 25 * math.pi / 2) == pytest.approx(35 + 35j, abs=0.1)
    right_m, along_m = np.meshgrid([-5, 0, 6], [12, 20, 30])
    found = line.locate(line.place(along_m, right_m), near_m=11)
    np.testing.assert_allclose(found, (right_m, along_m), atol=0.002)


@pytest.mark.parametrize("facing", ["forward", "rear"])
def test_a_camera_turned_right_and_down_sees_the_road_vanish_at_the_upper_left(facing):
    scenario = Scenario(pitch_deg=10, yaw_deg=8, hfov_deg=90, facing=facing, bounce_deg=0)
    drive = RenderedDrive(scenario)
    far = np.array(1e7j if facing == "forward" else -1e7j)
    pixels = [pixel(drive, time_s, far) for time_s in (0, 3.072)]  # Half a weave apart.
    tan_yaw, pitch = math.tan(math.radians(8)), math.radians(10)
    expected = 319.5 - 320 * tan_yaw / math.cos(pitch), 179.5 - 320 * math.tan(pitch)
    assert np.mean(pixels, axis=0) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(("facing", "change_deg"), [("forward", 1), ("rear", -1)])
def test_braking_at_3_m_s2_lowers_the_nose_by_a_degree(facing, change_deg):
    drive = RenderedDrive(Scenario(speeds_m_s=((0, 9), (3, 0)), facing=facing, bounce_deg=0))
    assert drive.pitch_deg(1.5) == pytest.approx(4 + change_deg)
    assert drive.chainage_m(2.5) - drive.chainage_m(0.5) == pytest.approx(9, abs=0.05)
    to_rays = np.linalg.inv(drive.viewpoint(1.5).to_pixels)
    assert math.degrees(math.asin(-(to_rays @ [319.5, 179.5, 1])[2])) == pytest.approx(
        4 + change_deg
    )


@cache
def bending():
    return RenderedDrive(Scenario(duration_s=1, bends=((-20, 40, 25),), wear=(1,), noise=0))


@pytest.mark.slow
@pytest.mark.parametrize(("pitch_deg", "facing"), [(15, "forward"), (40, "rear"), (90, "forward")])
def test_in_a_bend_each_crack_is_drawn_within_a_pixel_of_the_truth(pitch_deg, facing):
    scenario = replace(bending().scenario, pitch_deg=pitch_deg, facing=facing, height_m=2)
    drive = RenderedDrive(replace(scenario, yaw_deg=-7, roll_deg=2))
    drive.street = bending().street
    cracks = np.concatenate(drive.street.cracks)
    cracks = cracks[abs(cracks.imag - drive.chainage_m(0.3)) < 6]
    pixels = pixel(drive, 0.3, drive.line.place(cracks.imag, cracks.real)).astype(np.float32)
    pixels = pixels[((pixels > 3) & (pixels < (636, 356))).all(axis=1)]
    assert len(pixels) > 100
    grey = drive.frame(0.3)[..., 1]
    shifts = np.array([(x, y) for x in (-2, 0, 2) for y in (-2, 0, 2)], np.float32)
    brightness = cv2.remap(grey, pixels + shifts[:, None], None, cv2.INTER_LINEAR).mean(axis=1)
    assert shifts[brightness.argmin()].tolist() == [0, 0]


def test_crack_length_is_counted_between_chainages_and_stretches_outside_a_bend():
    drive = RenderedDrive(bending().scenario)
    drive.street.cracks = [np.array([-1 + 0j, -1 + 10j]), np.array([-1 + 12j, 1 + 12j])]
    assert drive.crack_length_m(2, 7) == pytest.approx(5 * 26 / 25, abs=0.01)
    assert drive.crack_length_m(0, 20, width_m=1) == pytest.approx(1, abs=0.01)


def test_an_exact_track_runs_north_at_the_true_time():
    fixes = list(RenderedDrive(Scenario(gps_noise_m=0, clock_error_s=100)).fixes())
    assert fixes[3][0] == STARTED + timedelta(seconds=1)
    assert np.subtract(fixes[3][1:], ORIGIN_DEG) * M_PER_DEGREE == pytest.approx((8, 0), abs=0.01)


@pytest.mark.slow
def test_the_video_has_the_wrong_clock_and_a_key_frame_every_second(tmp_path):
    drive = write_scenario("traffic", tmp_path, size=(160, 90), duration_s=2, clock_error_s=7217)
    with av.open(drive.video) as container:
        stamp = datetime.fromisoformat(container.metadata["creation_time"].replace("Z", "+00:00"))
        keys = [packet.is_keyframe for packet in container.demux(video=0) if packet.size]
    assert stamp - STARTED == timedelta(seconds=7217)
    assert (len(keys), np.flatnonzero(keys).tolist()) == (30, [0, 15])


@pytest.mark.slow
def test_a_close_vehicle_hides_the_lane_and_not_the_sky():
    behind = RenderedDrive(replace(SCENARIOS["traffic"], duration_s=2, passing_m_s=0))
    alone = RenderedDrive(replace(behind.scenario, gaps_m=()))
    alone.street = behind.street
    changed = (behind.frame(1.9) != alone.frame(1.9)).any(axis=2)
    assert changed[180:, 240:400].mean() > 0.95 and not changed[:60].any()
