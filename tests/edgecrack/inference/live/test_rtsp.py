"""`run --camera`, against a real RTSP server."""

import signal
import time
import traceback
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np
import pytest

import edgecrack
from edgecrack_runtime.sources import hardware
from edgecrack_runtime.sources.camera import CameraSource

QUICK = ["--engine", "onnxruntime", "--precision", "fp32"]


def test_a_stream_is_run_for_its_duration(cli, rtsp):
    summary = cli.json("run", "--camera", rtsp.address, "--duration", 2, *QUICK)
    assert summary["complete"] and summary["gaps"] == [] and summary["parity"]["passed"]
    assert summary["topology"]["frames_with_cracks"] == summary["frames"] > 1


def test_frames_keep_the_cameras_own_count(rtsp):
    with CameraSource(rtsp.address) as camera:
        offsets = {rtsp.number_in(frame.image) - frame.index for frame in islice(camera, 40)}
    assert len(offsets) == 1


@pytest.mark.slow
def test_frames_keep_that_count_through_a_gstreamer_decoder(rtsp, gstreamer, monkeypatch):
    gstreamer("h264parse", "avdec_h264")
    monkeypatch.setattr(hardware, "_JETSON_ELEMENTS", "avdec_h264 ! videoconvert")
    offsets = set()
    with CameraSource(rtsp.address, decoder=hardware.JETSON) as camera:
        for frame in islice(camera, 30):
            offsets.add(rtsp.number_in(frame.image) - frame.index)
            time.sleep(0.7 * (frame.index == 0))  # The packets before a key frame are dropped.
    assert len(offsets) == 1 and camera.decoder == hardware.JETSON and camera.dropped_frames


@pytest.mark.slow
def test_lag_stays_bounded_behind_a_source_faster_than_the_model(rtsp, monkeypatch):
    lags = []

    def slow_table(self, result):
        lags.append(rtsp.sent - rtsp.number_in(result.frame.image))
        # The model is as slow as six of the camera's frames, on any computer.
        until = rtsp.sent + 6
        while rtsp.sent < until:
            time.sleep(0.005)

    monkeypatch.setattr("edgecrack_runtime.sinks.table.TableSink.write", slow_table)
    result = edgecrack.run(
        camera=rtsp.address, duration=7, engine="onnxruntime", precision="fp32", reference=False
    )
    # Ten frames at most are inside the pipeline. Without drops, the lag would reach 150.
    assert len(lags) > 20 and max(lags) <= 11 * 6 + 15
    assert result.dropped_frames > 3 * result.frames


@pytest.mark.slow
def test_a_server_that_dies_and_returns_at_another_size(background, rtsp):
    run = background("--camera", rtsp.address, "--masks", "--no-reference", *QUICK)
    for size in ((320, 192), (480, 256)):
        run.wait_for_rows(15)
        rtsp.kill()
        lost = run.printed.count("is lost")
        time.sleep(1)
        rtsp.start(size)
        run.wait_until(lambda: run.printed.count("gave no frames") >= max(lost, 1))  # noqa: B023
    run.wait_until(lambda: len(list(Path("out").glob("overlay*"))) == 2)
    run.wait_for_rows(15)
    run.end(signal.SIGINT)

    times = [float(row["time_s"]) for row in run.rows()]
    assert all(a < b for a, b in pairwise(times)) and len(run.summary["gaps"]) == 2
    for gap in run.summary["gaps"]:
        assert gap["end_s"] - gap["start_s"] > 1
        assert not any(gap["start_s"] < time_s < gap["end_s"] for time_s in times)
    assert all(int(row["components"]) for row in run.rows())
    sizes, frames = [], 0
    for name in (name for name in run.summary["files"] if name.endswith(".mp4")):
        with av.open(f"out/{name}") as overlay:
            pictures = [picture.to_ndarray(format="gray") for picture in overlay.decode(video=0)]
        assert min(map(np.mean, pictures)) > 40
        sizes.append(pictures[0].shape)
        frames += len(pictures)
    assert sizes == [(192, 320), (256, 480)] and frames == len(times)

    files = [path for path in Path().rglob("*") if path.is_file()]
    assert "rtsp://***@127.0.0.1" in run.printed and Path("printed.txt") in files
    assert [path for path in files if rtsp.password.encode() in path.read_bytes()] == []


def test_a_wrong_password_is_named_and_not_shown(rtsp, capfd):
    address = rtsp.address.replace(rtsp.password, "sesame")
    with pytest.raises(edgecrack.EdgecrackError, match="user name or password") as raised:
        edgecrack.run(camera=address)
    assert "sesame" not in "".join([*traceback.format_exception(raised.value), *capfd.readouterr()])
