"""Camera pipelines, on the real GStreamer."""

import os
import subprocess
import sys
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import camera as camera_module
from edgecrack_runtime.sources.appsink import AppsinkConnection
from edgecrack_runtime.sources.camera import CameraSource
from edgecrack_runtime.yuv import BT601, BT709, BT2020, YuvFormat, YuvImage, to_rgb, yuv_format

ORANGE = 200, 120, 40
SOURCE = "videotestsrc pattern=solid-color foreground-color=0xffc87828"


@pytest.fixture(autouse=True)
def base_elements(gstreamer):
    gstreamer("videotestsrc", "videoconvert", "rawvideoparse", "appsink")


def first_picture(description):
    with closing(AppsinkConnection(description, description)) as connection:
        return connection.to_picture(next(connection.receive())[0])


@pytest.mark.parametrize("layout", ["NV12", "I420"])
@pytest.mark.parametrize(
    ("colorimetry", "matrix", "full_range"),
    [("bt601", BT601, False), ("bt709", BT709, False), ("bt2020", BT2020, False),
     ("1:4:0:0", BT601, True), ("1:3:5:1", BT709, True)],
)  # fmt: skip
def test_yuv_arrives_in_planes_with_its_matrix_and_range(layout, colorimetry, matrix, full_range):
    picture = first_picture(
        f"{SOURCE} ! video/x-raw,format=RGB,width=90,height=62 ! videoconvert ! "
        f"video/x-raw,format={layout},colorimetry={colorimetry} ! appsink"
    )
    assert yuv_format(picture) == YuvFormat(matrix, full_range, layout == "NV12")
    assert picture.shape == (62, 90, 3)
    assert np.abs(to_rgb(picture).astype(int) - ORANGE).max() <= 4


@pytest.mark.parametrize("layout", ["BGR", "BGRx", "BGRA", "RGB", "RGBx", "RGBA", "NV12", "GRAY8"])
def test_other_formats_and_odd_sizes_arrive_as_rgb(layout):
    picture = first_picture(f"{SOURCE} ! video/x-raw,format={layout},width=91,height=61 ! appsink")
    assert picture.shape == (61, 91, 3)
    if layout == "GRAY8":
        assert np.ptp(picture) == 0 and 120 < picture[0, 0, 0] < 145
    else:
        assert np.abs(picture.astype(int) - ORANGE).max() <= 3


@pytest.mark.slow
def test_a_file_in_nv12_is_run_and_its_cracks_are_found(cli):
    luma, u, v = YuvImage.from_rgb(render_road(1, Size(320, 192))[0], BT601, False).planes
    Path("road.nv12").write_bytes((luma.tobytes() + np.dstack([u, v]).tobytes()) * 30)
    pipeline = (
        "filesrc location=road.nv12 ! "
        "rawvideoparse format=nv12 width=320 height=192 framerate=10/1 ! appsink"
    )
    assert np.array_equal(first_picture(pipeline).planes[0], luma)
    quick = "--engine", "onnxruntime", "--precision", "fp32", "--no-reference"
    summary = cli.json("run", "--camera", pipeline, "--duration", 0.25, *quick)
    assert summary["topology"]["frames_with_cracks"] == summary["frames"] > 0
    assert summary["decoder"] == "gstreamer" and summary["input_size"] == [320, 192]


def test_a_pipeline_that_ends_is_started_again(monkeypatch):
    monkeypatch.setattr(camera_module, "MIN_BACKOFF_S", 0.01)
    pipeline = "videotestsrc is-live=true num-buffers=3 ! video/x-raw,framerate=50/1 ! appsink"
    with CameraSource(pipeline) as camera:
        assert len(list(islice(camera, 5))) == 5 and camera.rate == 50
        assert camera.gaps[0].cause == "the stream ended"


@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        ("nosuchsrc ! appsink", 'no element "nosuchsrc"'),
        ("appsink", "needs a source"),
        ("videotestsrc ! video/x-raw,format=YUY2 ! appsink", "put videoconvert before it"),
        ("filesrc location=sesame ! appsink", "Resource not found"),
        ("videotestsrc user-pw=sesame ! appsink", "no-such-property"),
        ("videotestsrc horizontal-speed=sesame ! appsink", "could-not-set-property"),
    ],
)
def test_a_pipeline_that_cannot_work_gives_its_cause_and_no_secret(pipeline, cause, capfd):
    with pytest.raises(EdgecrackError, match=cause) as raised:
        CameraSource(pipeline)
    error = raised.value
    while error:
        assert "sesame" not in repr(error)
        error = error.__cause__ or error.__context__
    assert "sesame" not in "".join(capfd.readouterr())


def in_a_new_process(program, **environment):
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize(("setting", "is_logged"), [("pattern=snow", True), ("name=snow", False)])
def test_gstreamer_keeps_no_log_of_a_pipeline_with_a_secret(setting, is_logged):
    done = in_a_new_process(
        "from edgecrack_runtime.sources.camera import CameraSource;"
        f"CameraSource('videotestsrc {setting} ! appsink')",
        GST_DEBUG="4",
    )
    assert done.returncode == 0 and ("snow" in done.stderr) == is_logged


@pytest.mark.slow
def test_an_engine_that_is_loaded_after_gstreamer_can_still_raise_an_error():
    done = in_a_new_process(
        "from edgecrack_runtime import gstreamer; gstreamer.libraries();"
        "import onnxruntime; onnxruntime.InferenceSession(b'no model')"
    )
    assert done.returncode == 1 and "INVALID_PROTOBUF" in done.stderr


@pytest.mark.slow
def test_what_a_jetsons_elements_print_stays_out_of_standard_output():
    done = in_a_new_process(
        "import ctypes; from edgecrack_runtime import gstreamer, jetson;"
        "jetson.is_jetson = lambda: True; gstreamer.libraries();"
        "ctypes.CDLL(None).printf(b'Opening in BLOCKING MODE'); print('{}')"
    )
    assert done.stdout == "{}\n" and "BLOCKING" in done.stderr
