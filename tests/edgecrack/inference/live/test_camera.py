"""`run --camera`, against an HTTP camera and a stand-in for OpenCV's capture."""

import signal
import threading
import time
from itertools import islice, pairwise
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from edgecrack_runtime.sources import camera as camera_module
from edgecrack_runtime.sources import connections
from edgecrack_runtime.sources.camera import CameraSource

QUICK = ["--engine", "onnxruntime", "--precision", "fp32", "--no-reference"]


def frames_in(path):
    with av.open(str(path)) as overlay:
        return [frame.time for frame in overlay.decode(video=0)]


@pytest.mark.parametrize(
    ("end", "options", "code"),
    [(signal.SIGINT, (), 0), (signal.SIGTERM, (), 0), (signal.SIGTERM, ("--duration", 900), 1)],
)
def test_a_stopped_run_keeps_its_results_and_says_so(background, webcam, end, options, code):
    run = background("--camera", webcam.address, *options, *QUICK)
    run.wait_for_rows(20)
    run.end(end, code)
    assert not run.summary["complete"] and "Ctrl-C" in run.summary["cut_short_by"]
    assert len(frames_in("out/overlay.mp4")) == run.summary["frames"] == len(run.rows())


def test_a_long_recording_is_split_and_ends_after_its_duration(cli, webcam):
    summary = cli.json("run", "--camera", webcam.address, "--duration", 2, "--segment", 0.6, *QUICK)
    rows = [line.split(",") for line in Path("results/001/frames.csv").read_text().splitlines()[1:]]
    assert summary["complete"] and summary["gaps"] == [] and float(rows[-1][2]) <= 2
    segments = [name for name in summary["files"] if name.endswith(".mp4")]
    assert len(segments) > 1
    for number, name in enumerate(segments):
        times = frames_in(Path("results/001", name))
        own, rows = rows[: len(times)], rows[len(times) :]
        assert name == (f"overlay-{own[0][1]}.mp4" if number else "overlay.mp4")
        assert times == pytest.approx([float(r[2]) - float(own[0][2]) for r in own], abs=1e-3)
        assert times[-1] < 0.6
    assert not rows


@pytest.mark.slow
def test_a_camera_that_stays_lost_does_not_outlast_the_duration(background, webcam):
    run = background("--camera", webcam.address, "--duration", 3, *QUICK)
    run.wait_for_rows(2)
    webcam.closed.set()
    run.end()
    (gap,) = run.summary["gaps"]
    assert gap["start_s"] == float(run.rows()[-1]["time_s"]) and gap["end_s"] >= 3
    assert "Gaps" in run.printed


@pytest.mark.parametrize(("stall_s", "cause"), [(0.5, "does not answer"), (60, "stalled")])
def test_a_stall_is_a_gap_whether_or_not_it_times_out(webcam, monkeypatch, stall_s, cause):
    monkeypatch.setattr(connections, "READ_TIMEOUT_S", stall_s)
    monkeypatch.setattr(camera_module, "GAP_S", 1)
    with CameraSource(webcam.address) as camera:
        frames = iter(camera)
        seen = [next(frames)]
        webcam.sending = False
        threading.Timer(1.5, setattr, (webcam, "sending", True)).start()
        while not camera.gaps:
            seen.append(next(frames))
        (gap,) = camera.gaps
    assert gap.start_s == float(seen[-2].time_s) and gap.start_s + 1 < gap.end_s <= seen[-1].time_s
    assert cause in gap.cause or gap.cause == "the stream ended"


def test_a_stall_is_a_gap_though_the_model_was_busy_for_most_of_it(webcam, monkeypatch):
    monkeypatch.setattr(camera_module, "GAP_S", 1)
    with CameraSource(webcam.address) as camera:
        frames = iter(camera)
        next(frames)
        webcam.sending = False
        time.sleep(1.5)
        webcam.sending = True
        time.sleep(0.3)
        list(islice(frames, 3))
        (gap,) = camera.gaps
    assert gap.end_s - gap.start_s > 1


def test_frames_that_every_skips_are_neither_dropped_nor_a_gap(webcam, monkeypatch):
    monkeypatch.setattr(camera_module, "GAP_S", 1)
    with CameraSource(webcam.address, every=70) as camera:
        first, second = islice(camera, 2)
        assert first.index == 0 and second.index % 70 == 0 and camera.gaps == []
        assert camera.dropped_frames == second.index // 70 - 1


def test_a_slow_reader_gets_the_newest_frame_and_the_rest_are_counted(webcam):
    frames = []
    with CameraSource(webcam.address) as camera:
        for frame in islice(camera, 4):
            frames.append(frame)
            time.sleep(0.3)
    assert all(b.index > a.index + 1 and b.time_s > a.time_s for a, b in pairwise(frames))
    assert camera.dropped_frames == frames[-1].index + 1 - len(frames)
    assert frames[0].image[4, 4].tolist() == pytest.approx([255, 0, 0], abs=8)


@pytest.mark.parametrize("address", ["0", "/dev/video7"])
def test_an_unplugged_device_is_opened_again_with_growing_pauses(monkeypatch, address):
    opened_s = []

    class Capture:
        """Gives blue frames, is absent for four tries, and then gives larger ones."""

        def __init__(self, *arguments):
            opened_s.append(time.monotonic())
            self.attempt, self.left = len(opened_s), 5

        def isOpened(self):
            return not 2 < self.attempt <= 6

        def read(self):
            time.sleep(0.02)
            self.left -= self.attempt == 2
            side = 8 if self.attempt <= 2 else 16
            return self.left > 0, np.full((side, side, 3), (255, 0, 0), np.uint8)

        def get(self, key):
            return 30

        def set(self, key, value):
            return False

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Capture)
    monkeypatch.setattr(camera_module, "MIN_BACKOFF_S", 0.02)
    with CameraSource(address) as camera:
        back = next(frame for frame in camera if len(frame.image) == 16)
        (gap,) = camera.gaps
    assert back.image[0, 0].tolist() == [0, 0, 255] and gap.cause == "it gives no frames"
    pauses = np.diff(opened_s[2:])
    assert len(pauses) == 4 and (pauses >= [0.04, 0.08, 0.16, 0.32]).all()


def test_an_address_that_is_not_a_camera_gives_one_message(cli, webcam, clip, capfd):
    messages = [
        cli.error("run", "--camera", webcam.address.replace("/live", "/other")),
        cli.error("run", "--camera", webcam.address.replace("/live", "/still")),
        cli.error("run", "--camera", clip),
        cli.error("run", "--video", webcam.address),
        cli.error("run", "--video", webcam.address, clip),
    ]
    causes = ["404", "not a live stream", "use --video", "use --camera", "use --camera"]
    assert all(map(str.__contains__, messages, causes)), messages
    assert webcam.password not in "".join(messages) + capfd.readouterr().err
    assert not Path("results").exists()


def test_a_frame_that_arrives_after_the_duration_is_left_out(webcam, monkeypatch):
    def late(receiver, timeout_s):
        time.sleep(0.25)
        return take(receiver, timeout_s)

    take = camera_module._Receiver.take
    monkeypatch.setattr(camera_module._Receiver, "take", late)
    with CameraSource(webcam.address, duration_s=0.3) as source:
        assert max(frame.time_s for frame in source) < 0.3


def test_a_network_camera_has_no_mode_to_choose(cli, webcam):
    message = cli.error("run", "--camera", webcam.address, "--camera-size", "1280x720")
    assert "the camera's own settings" in message and webcam.password not in message
