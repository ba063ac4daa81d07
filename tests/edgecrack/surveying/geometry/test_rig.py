import math
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from edgecrack import EdgecrackError
from edgecrack.surveying.cracks.classification import read_thresholds
from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, find_road_window
from edgecrack.surveying.geometry.camera import Camera, Rig, read_rig
from edgecrack.synthetic.filming import Mount, Pose
from edgecrack_runtime.arrays import Size

HD = Size(1920, 1080)
THREE_KEYS = "height_m = 1.3\npitch_deg = 15\nhfov_deg = 100\n"


def written(text, **how):
    Path("rig.toml").write_text(text, **how)
    return Path("rig.toml")


@pytest.mark.parametrize(
    ("height_m", "hfov_deg", "width", "distance_m", "mm"),
    [(1.3, 100, 1920, 5, (6.4, 25.5)), (2, 90, 3840, 1, (1.16, 1.3))],
)
def test_a_pixel_on_the_cameras_axis_covers_what_trigonometry_says(
    height_m, hfov_deg, width, distance_m, mm
):
    pitch_deg = math.degrees(math.atan2(height_m, distance_m))
    camera = Camera(Rig(height_m, pitch_deg, hfov_deg), Size(width, width * 9 // 16))
    assert 1000 * camera.pixel_m(np.array([0, distance_m])) == pytest.approx(mm, rel=0.01)


def test_a_camera_that_looks_straight_down_is_trusted_for_its_whole_picture():
    window = find_road_window(Camera(Rig(1.5, 90, 90), HD))
    assert (window.left_m, window.right_m) == pytest.approx((-1.5, 1.5), abs=0.01)
    assert (window.start_m, window.end_m) == pytest.approx((-0.844, 0.844), abs=0.01)


def test_a_dashcam_is_trusted_for_its_lane_from_the_bonnet_to_where_pixels_are_too_long():
    camera = Camera(Rig(1.3, 0, 90, lane_width_m=3, bonnet=0.1), HD)
    window = find_road_window(camera)
    assert window.width_m == pytest.approx(3)
    assert window.start_m == pytest.approx(1.3 * 960 / 432, abs=0.05)
    assert window.end_m == pytest.approx((0.05 * 1.3 * 960) ** 0.5, abs=0.3)
    assert find_road_window(Camera(Rig(1.3, 0, 90, far_m=5), HD)).end_m == pytest.approx(5, abs=0.1)


def test_four_points_give_the_camera_that_they_were_seen_with():
    ground_m = np.array([[-1, 3], [1.5, 3], [1, 6], [-1.5, 6]])
    seen = (
        np.column_stack([ground_m, np.ones(4)]) @ Mount(HD, 1.3, 15, 100).projection(Pose(0, 0)).T
    )
    pixels = seen[:, :2] / seen[:, 2:] + 0.5
    # Measured from a mark on the road, and not from the camera.
    camera = Camera(
        Rig(image_points=pixels.tolist(), ground_points_m=np.add(ground_m, (7, 0)).tolist()), HD
    )
    spots_m = np.array([[0.3, 2.5], [-1.7, 5]])
    assert camera.to_pixels(spots_m) == pytest.approx(
        Camera(Rig(1.3, 15, 100), HD).to_pixels(spots_m), abs=0.1
    )


def test_distortion_is_that_of_opencvs_calibration():
    lens, spots_m = [-0.25, 0.06, 0.002, -0.001, 0.0], np.array([[1.2, 0.5], [-0.9, -0.6]])
    matrix = np.array([[960.0, 0, 960], [0, 960, 540], [0, 0, 1]])
    in_front = np.column_stack([spots_m * (1, -1), [2.0, 2.0]])
    expected = cv2.projectPoints(in_front, np.zeros(3), np.zeros(3), matrix, np.array(lens))[0][
        :, 0
    ]
    camera = Camera(Rig(2, 90, 90, distortion=lens), HD)
    assert camera.to_pixels(spots_m) == pytest.approx(expected, abs=0.01)
    assert camera.to_road(expected) == pytest.approx(spots_m, abs=0.002)
    assert not Camera(Rig(2, 90, 90, distortion=[-0.25]), HD).sees(np.array([3.9, 0]))


@pytest.mark.parametrize("rig", [Rig(2, 90, 70), Rig(1.3, 15, 100), Rig(2, 40, 90, facing="rear")])
def test_a_spot_on_the_road_lies_at_its_place_in_the_birds_eye_view(rig):
    camera = Camera(rig, HD)
    grid = find_road_window(camera).grid(320)
    row = 60 if camera.ahead > 0 else grid.rows - 60
    spot_m = grid.left_m + 100.5 * grid.cell_m, grid.start_m + (row + 0.5) * grid.cell_m, 1
    seen = (
        Mount(HD, rig.height_m, rig.pitch_deg, rig.hfov_deg, rig.facing).projection(Pose(0, 0))
        @ spot_m
    )
    frame = np.zeros((1080, 1920, 3), np.uint8)
    cv2.circle(
        frame, np.rint(seen[:2] / seen[2] * 16).astype(int), 100, (255,) * 3, -1, cv2.LINE_AA, 4
    )
    moments = cv2.moments(BirdsEyeView(camera, grid, grey=True)(frame))
    assert np.divide((moments["m10"], moments["m01"]), moments["m00"]) == pytest.approx(
        (100, row), abs=0.2
    )


def test_a_rig_saved_by_a_windows_editor_is_the_same_rig():
    rig = read_rig(written(f"# Größe\n\n{THREE_KEYS}\n", encoding="utf-8-sig", newline="\r\n"))
    assert Rig(**rig) == Rig(1.3, 15, 100)
    with pytest.raises(EdgecrackError, match="not UTF-8"):
        read_rig(written(THREE_KEYS, encoding="utf-16"))


POINTS = "image_points = [[300, 1000], [1620, 1000], [1250, 700], [670, 700]]\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (POINTS, "lacks ground_points_m"),
        (THREE_KEYS.replace("1.3", "1,3"), "a point, not a comma"),
        (THREE_KEYS.replace("1.3", "130"), "from 0.1 to 50"),
        (THREE_KEYS.replace("1.3", "nan"), "from 0.1 to 50"),
        (THREE_KEYS.replace("1.3", '"1.3"'), 'not "1.3". 1.3 would work'),
        (THREE_KEYS.replace("1.3", "true"), "must be a number"),
        (THREE_KEYS.replace("hfov_deg", "fov_deg"), "Try hfov_deg"),
        (f"[rig]\n{THREE_KEYS}", r"leave out the line \[rig\]"),
        (f'{THREE_KEYS}facing = "back"', "one of forward, rear"),
        (f"{THREE_KEYS}distortion = [[1], 2]", "a list of one or two or four or five numbers"),
        (THREE_KEYS + POINTS, "Keep one"),
        (f"{THREE_KEYS}far_m = 0.5", "none of the lane"),
        ("height_m = 1.3\npitch_deg = -30\nhfov_deg = 40", "none of the lane"),
        (f"{POINTS}ground_points_m = [[-1, 2], [1, 2], [-1, 4], [1, 4]]", "same order"),
        (f"{POINTS}ground_points_m = [[1, 2], [-1, 2], [-1, 4], [1, 4]]", "to the right"),
        (
            f"{POINTS.replace('1620', '3620')}ground_points_m = [[0, 2], [1, 2], [1, 4], [0, 4]]",
            "1920×1080",
        ),
    ],
)
def test_a_rig_that_cannot_be_right_says_why(text, cause):
    with pytest.raises(EdgecrackError, match=cause):
        find_road_window(Camera(Rig(**read_rig(written(text))), HD))


@pytest.mark.parametrize(
    ("text", "cause"),
    [("severity_mm = [19, 6]", "must rise"), ("transverse_deg = 80", "could be both")],
)
def test_thresholds_that_contradict_themselves_are_refused(text, cause):
    with pytest.raises(EdgecrackError, match=cause):
        read_thresholds(written(text))


def test_the_check_draws_its_lines_a_metre_apart(cli, drive):
    video, _ = drive(length_m=4)
    check = cli.json("survey", "--video", video, "--rig", video.with_suffix(".toml"), "--check-rig")
    assert check["mm_per_pixel"][1] == pytest.approx(
        {"distance_m": 0, "across": 12.5, "along": 12.5}
    )
    assert "takes 2.0 mm" in check["no_widths_because"]
    row = np.asarray(Image.open("results/001/rig-check.jpg")).astype(int)[50:80].mean(axis=0)
    yellow = np.flatnonzero(row[:, 0] - row[:, 2] > 40)
    assert {round(x / 80 - 0.6, 1) for x in yellow + 0.5} == {0, 1, 2}
