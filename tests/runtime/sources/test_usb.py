"""A USB camera's mode, against a mock of OpenCV's capture that chooses as Linux's driver does."""

import io
import logging
import time

import cv2
import numpy as np
import pytest
from PIL import Image

import edgecrack
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.camera import CameraSource
from edgecrack_runtime.yuv import BT601, YuvFormat

ORANGE = 200, 120, 40
RAW = {"YUYV": {(640, 480): [30], (1280, 720): [10], (1920, 1080): [5]}}
WEBCAM = RAW | {
    "MJPG": {
        (640, 480): [30, 60],
        (1280, 720): [30, 60],
        (1920, 1080): [15, 30],
        (3840, 2160): [30],
    }
}
FOUR_BY_THREE = RAW | {"MJPG": {(640, 480): [30], (1280, 720): [30], (2048, 1536): [30]}}
SLOW = {"YUYV": {(1280, 720): [10], (1920, 1080): [10]}}


@pytest.fixture
def plug_in(monkeypatch, caplog):
    caplog.set_level(logging.INFO)

    class Capture:
        def __init__(self, *arguments):
            self._asked = {cv2.CAP_PROP_CONVERT_RGB: 1, cv2.CAP_PROP_FOURCC: 0}
            self._asked |= {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480}
            self._asked |= {cv2.CAP_PROP_FPS: 30}

        def _mode(self):
            fourcc = self._asked[cv2.CAP_PROP_FOURCC].to_bytes(4, "little").decode()
            fourcc = fourcc if fourcc in self.modes else "YUYV"
            w, h = self._asked[cv2.CAP_PROP_FRAME_WIDTH], self._asked[cv2.CAP_PROP_FRAME_HEIGHT]
            # The size that leaves the least area outside the overlap.
            sizes = self.modes[fourcc]
            size = min(sizes, key=lambda s: s[0] * s[1] - 2 * min(w, s[0]) * min(h, s[1]))
            fps = min(sizes[size], key=lambda each: abs(each - self._asked[cv2.CAP_PROP_FPS]))
            return fourcc, size, fps

        def isOpened(self):
            return True

        def set(self, key, value):
            self._asked[key] = value

        def get(self, key):
            fourcc, (width, height), fps = self._mode()
            return {
                cv2.CAP_PROP_FOURCC: float(int.from_bytes(fourcc.encode(), "little")),
                cv2.CAP_PROP_FRAME_WIDTH: float(width),
                cv2.CAP_PROP_FRAME_HEIGHT: float(height),
                cv2.CAP_PROP_FPS: float(fps),
                cv2.CAP_PROP_BACKEND: float(cv2.CAP_V4L2),
            }[key]

        def read(self):
            time.sleep(0.01)
            picture = Image.new("RGB", self._mode()[1], ORANGE)
            if self._asked[cv2.CAP_PROP_CONVERT_RGB]:
                return True, np.asarray(picture)[..., ::-1]
            picture.save(jpeg := io.BytesIO(), "JPEG", quality=95, subsampling="4:2:2")
            return True, np.frombuffer(jpeg.getvalue(), np.uint8)[None]

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    return lambda modes: setattr(Capture, "modes", modes)


@pytest.mark.parametrize(
    ("modes", "asked", "mode"),
    [
        (WEBCAM, {}, "1920×1080 at 30 FPS in MJPG"),
        (WEBCAM, {"fps": 60}, "1280×720 at 60 FPS in MJPG"),
        (WEBCAM, {"size": (3840, 2160)}, "3840×2160 at 30 FPS in MJPG"),
        (FOUR_BY_THREE, {}, "1280×720 at 30 FPS in MJPG"),
        (RAW, {}, "640×480 at 30 FPS in YUYV"),
        (RAW, {"fps": 5}, "1920×1080 at 5 FPS in YUYV"),
        (SLOW, {}, "1920×1080 at 10 FPS in YUYV"),
    ],
)
def test_the_best_mode_is_chosen_and_announced(plug_in, caplog, modes, asked, mode):
    plug_in(modes)
    size = asked.get("size")
    CameraSource("0", size=size and Size(*size), fps=asked.get("fps"))
    assert caplog.messages == [f"The camera gives {mode}."]


def test_motion_jpeg_stays_in_yuv_with_its_colours(plug_in):
    plug_in(WEBCAM)
    with CameraSource("/dev/video0", size=Size(640, 480)) as camera:
        frame = next(iter(camera))
    assert camera.yuv == frame.picture.format == YuvFormat(BT601, full_range=True)
    assert [plane.shape for plane in frame.picture.planes] == [(480, 640), (240, 320), (240, 320)]
    assert np.abs(frame.image.astype(int) - ORANGE).max() <= 3


def test_a_mode_that_the_camera_lacks_is_a_warning_in_the_summary(plug_in, cli):
    plug_in(WEBCAM)
    quick = "--engine", "onnxruntime", "--precision", "fp32", "--no-reference", "--size", 64
    mode = "--camera-size", "600x400", "--camera-fps", 25
    assert cli.json("run", "--camera", 0, *mode, "--duration", 0.05, *quick)["warnings"] == [
        "The camera has no mode for --camera-size 600x400 with --camera-fps 25. "
        "It gives 640×480 at 30 FPS in MJPG."
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"video": "road.mp4", "camera_fps": 30}, "go with --camera"),
        ({"images": ".", "camera_size": (640, 480)}, "go with --camera"),
        ({"camera": "videotestsrc ! appsink", "camera_fps": 30}, "in the pipeline's caps"),
        ({"camera": 0, "camera_size": "1080p"}, "such as 1280x720"),
        ({"camera": 0, "camera_size": 720}, "such as 1280x720"),
        ({"camera": 0, "camera_size": (640, 0)}, "whole number from 1"),
        ({"camera": 0, "camera_size": "99999x99999"}, "pixels"),
        ({"camera": 0, "camera_fps": 0}, "whole number from 1"),
        ({"camera": 0, "decoder": "cuda"}, "for video files and network cameras"),
    ],
)
def test_options_that_cannot_apply_are_refused(plug_in, arguments, message):
    with pytest.raises(EdgecrackError, match=message):
        edgecrack.run(**arguments)
