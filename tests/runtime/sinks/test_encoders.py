"""The overlay from hardware encoders. Software stands in for the hardware itself."""

from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

import edgecrack
from edgecrack_runtime.sinks import FrameResult, encoders
from edgecrack_runtime.sinks.video import MAX_BIT_RATE, OverlayVideoSink
from edgecrack_runtime.sources import Frame
from edgecrack_runtime.topology import measure
from edgecrack_runtime.yuv import BT601, BT709, YuvImage

TIMES = [Fraction(index * (index + 30), 1000) for index in range(20)]
COLOURS = [(200, 40 + 8 * index, 60) for index in range(20)]
NO_CRACKS = np.zeros((32, 48), np.bool_)


def write(pictures, times):
    with OverlayVideoSink(Path("overlay.mp4"), Fraction(30), hardware=True) as sink:
        for index, (picture, time_s) in enumerate(zip(pictures, times, strict=True)):
            frame = Frame(index, str(index), str(index), time_s, picture)
            sink.write(FrameResult(frame, NO_CRACKS, measure(NO_CRACKS)))
    return sink.encoder


def write_and_check(matrix=BT709, full_range=True):
    """Returns the encoder's name."""
    images = (np.full((64, 90, 3), each, np.uint8) for each in COLOURS)
    name = write([YuvImage.from_rgb(each, matrix, full_range) for each in images], TIMES)
    with av.open("overlay.mp4") as container:
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(TIMES, abs=1e-5)
    for frame, colour in zip(frames, COLOURS, strict=True):
        assert np.abs(frame.to_ndarray(format="rgb24").astype(int) - colour).max() <= 5
        assert frame.color_primaries == frame.color_trc == BT709, "or Chromium assumes BT.601"
    assert b"moof" in Path("overlay.mp4").read_bytes()
    return name


@pytest.fixture
def desktop(monkeypatch):
    """x264 with the hardware's settings and a delay. `fault` may spoil each list of packets."""
    device = SimpleNamespace(name="h264_qsv", fault=lambda packets: packets)
    create = av.CodecContext.create

    class Codec(encoders._FFmpegCodec):
        def __init__(self, name, settings, options):
            self._is_hardware = name != "libx264"
            delay = {"preset": "veryfast", "rc-lookahead": "3"} if self._is_hardware else {}
            super().__init__(name, settings, options | delay)

        def encode(self, frame):
            packets = list(super().encode(frame))
            return device.fault(packets) if self._is_hardware else packets

    class WithX264:
        CodecContext = SimpleNamespace(
            create=lambda name, mode: create("libx264" if mode == "w" else name, mode)
        )

        def __getattr__(self, name):
            return getattr(av, name)

    monkeypatch.setattr(encoders, "av", WithX264())
    monkeypatch.setattr(encoders, "_FFmpegCodec", Codec)
    monkeypatch.setattr(encoders, "_candidates", lambda: [device.name])
    return device


@pytest.fixture
def jetson(gstreamer, monkeypatch):
    gstreamer("x264enc", "h264parse")
    monkeypatch.setattr(encoders, "_candidates", lambda: [encoders.JETSON])
    monkeypatch.setattr(encoders, "_JETSON_ELEMENTS", "x264enc tune=zerolatency")
    return SimpleNamespace(name=encoders.JETSON)


@pytest.mark.parametrize("device", ["desktop", pytest.param("jetson", marks=pytest.mark.slow)])
@pytest.mark.parametrize("colours", [(BT601, False), (BT709, True)])
def test_hardware_keeps_the_times_and_the_colours(request, device, colours):
    assert request.getfixturevalue(device).name == write_and_check(*colours)


def test_the_hardwares_settings_bound_the_bit_rate(desktop):
    noise = np.random.default_rng(0).integers(0, 256, (30, 144, 256, 3), np.uint8)
    assert write(noise, [Fraction(index, 30) for index in range(30)]) == desktop.name
    # One second, and one for the encoder's buffer.
    assert 8 * Path("overlay.mp4").stat().st_size < 2 * MAX_BIT_RATE


def fail():
    raise av.error.ExternalError(1, "the device is gone")


@pytest.mark.parametrize("fault", [fail, lambda: False], ids=["error", "silent loss"])
@pytest.mark.parametrize("at", [1, 9, 19])
def test_the_cpu_takes_over_within_the_file(desktop, caplog, fault, at):
    ticks = TIMES[at] * encoders.TICKS_PER_S
    desktop.fault = lambda packets: [each for each in packets if each.pts != ticks or fault()]
    assert write_and_check() == "cpu" and "h264_qsv has failed" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "elements",
    [encoders._JETSON_ELEMENTS, "videobalance contrast=0.5 ! x264enc tune=zerolatency"],
    ids=["absent", "wrong colours"],
)
def test_a_jetson_without_a_sound_encoder_uses_the_cpu(jetson, monkeypatch, caplog, elements):
    monkeypatch.setattr(encoders, "_JETSON_ELEMENTS", elements.replace(encoders.JETSON, "none"))
    assert write_and_check() == "cpu" and not caplog.text


def test_the_search_for_hardware_prints_nothing(capfd, caplog):
    write_and_check()
    assert capfd.readouterr() == ("", "") and not caplog.text


def test_the_summary_names_the_encoder_and_cpu_rules_out_hardware(desktop, clip):
    quick = {"engine": "onnxruntime", "precision": "fp32", "size": 64, "reference": False}
    assert edgecrack.run(clip, duration=0.3, **quick).encoder == desktop.name
    assert edgecrack.run(clip, duration=0.3, decoder="cpu", **quick).encoder == "cpu"
