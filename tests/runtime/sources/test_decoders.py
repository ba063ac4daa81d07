"""Hardware decoders give the CPU's frames. Software stands in for the hardware itself."""

import logging
import weakref
import zlib
from fractions import Fraction
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

import edgecrack
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import camera, hardware
from edgecrack_runtime.sources.network import NetworkConnection
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.yuv import BT709, YuvImage, planes_of

FRAMES = 40
QUICK = {"engine": "onnxruntime", "precision": "fp32", "size": 64, "reference": False}
X265 = {"x265-params": "log-level=none:keyint=8:pools=1", "preset": "ultrafast"}


def record(name, codec="libx264", options=None, pixels="yuv420p", first=0, width=100, **tags):
    """Moving texture, with B-frames and a key frame every eight."""
    texture = np.random.default_rng(0).integers(0, 256, (64, 200, 3), np.uint8)
    muxing = {"movflags": "faststart"} if name.endswith(".mp4") else {}
    with av.open(name, "w", options=muxing) as container:
        stream = container.add_stream(codec, 25, options or {"g": "8", "preset": "veryfast"})
        context = stream.codec_context
        context.width, context.height, context.pix_fmt = width, 64, pixels
        stream.set_display_rotation(tags.pop("rotation", 0))
        for key, value in tags.items():
            setattr(context, key, value)
        for index in range(FRAMES):
            frame = av.VideoFrame.from_ndarray(texture[:, index : index + width].copy(), "rgb24")
            frame.pts, frame.time_base = first + index, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Path(name)


def read(path, decoder, **options):
    """All that a run learns of a file, and the decoder's name at each frame."""
    frames, names, problem = [], [], None
    with VideoSource(path, decoder=decoder, **options) as source:
        try:
            for frame in source:
                is_yuv = isinstance(picture := frame.picture, YuvImage)
                planes = picture.planes if is_yuv else [picture]
                pixels = [(each.shape, zlib.crc32(each.tobytes())) for each in planes]
                frames.append((frame.index, frame.time_s, is_yuv and picture.format, pixels))
                names.append(source.decoder)
        except EdgecrackError as error:
            problem = str(error)
    return (frames, problem), names


def semi_planar(frame):
    """As hardware gives a frame: NV12 or P010, with neither tags nor a display matrix."""
    luma, u, v = planes_of(frame)
    given = av.VideoFrame(frame.width, frame.height, "nv12" if luma.itemsize == 1 else "p010le")
    for target, plane in zip(planes_of(given), (luma, np.dstack([u, v])), strict=True):
        target[:] = plane << 6 * (luma.itemsize - 1)
    given.pts = frame.pts
    return given


@pytest.fixture
def cuda(monkeypatch):
    """A device that conceals damage. `fault` gets each frame's number and may spoil the frame."""
    device = SimpleNamespace(name="cuda", fault=lambda number, frame: frame)

    class Context:
        def __init__(self, name, codec_name):
            self._cpu, self._count = av.CodecContext.create(codec_name, "r"), 0

        def decode(self, packet):
            if not self._cpu.is_open:
                self._cpu.extradata = self.extradata
            frames = []
            for frame in self._cpu.decode(packet):
                frames.append(device.fault(self._count, semi_planar(frame)))
                self._count += 1
            return [each for each in frames if each]

    monkeypatch.setattr(hardware, "_open_device", Context)
    monkeypatch.setattr(hardware, "hwdevices_available", lambda: ["cuda"])
    return device


@pytest.fixture
def jetson(gstreamer, monkeypatch):
    gstreamer("h264parse", "h265parse", "avdec_h264", "avdec_h265")
    monkeypatch.setattr(hardware, "candidates", lambda: [hardware.JETSON])
    monkeypatch.setattr(hardware, "_JETSON_ELEMENTS", "decodebin ! videoconvert dither=none")
    return SimpleNamespace(name=hardware.JETSON)


@pytest.fixture(params=["cuda", pytest.param("jetson", marks=pytest.mark.slow)])
def device(request):
    return request.getfixturevalue(request.param)


FILES = {
    "rotated": lambda: record("v.mp4", rotation=90, colorspace=BT709),
    "full range": lambda: record("v.mkv", colorspace=BT709, color_range=2),
    "transport stream": lambda: record("v.ts", first=1000),
    "edit list": lambda: record("v.mp4", first=-3),
    "HEVC in 10 bits": lambda: record("v.mp4", "libx265", X265, "yuv420p10le"),
}


@pytest.mark.parametrize("kind", FILES)
def test_hardware_gives_the_cpus_frames_times_and_formats(device, kind):
    expected, _ = read(path := FILES[kind](), "cpu")
    assert len(expected[0]) == FRAMES - 3 * (kind == "edit list") and not expected[1]
    assert read(path, "auto") == (expected, [device.name] * len(expected[0]))


@pytest.mark.parametrize("tags", [{"sample_aspect_ratio": Fraction(4, 3)}, {"color_trc": 18}])
def test_anamorphic_and_hdr_video_look_the_same_from_hardware(cuda, tags):
    """Not to the bit: PyAV cannot tag a frame with where its chroma samples lie."""
    path, images = record("v.mp4", **tags), []
    for decoder in ("cpu", "cuda"):
        with VideoSource(path, decoder=decoder) as source:
            images.append(next(iter(source)).image @ [0.299, 0.587, 0.114])
    assert images[0].shape == images[1].shape and np.abs(images[0] - images[1]).mean() < 1


def test_a_named_decoder_obeys_every_and_duration(device):
    options = {"every": 3, "duration_s": 1}
    expected, _ = read(path := record("v.mp4"), "cpu", **options)
    assert read(path, device.name, **options) == (expected, [device.name] * 9)


def fail(frame):
    raise av.error.ExternalError(1, "the device is gone")


GOPS = {
    "closed": ("libx264", None),
    "open": ("libx264", {"x264-params": "keyint=8:open-gop=1:b-adapt=0:bframes=2:scenecut=0"}),
    "intra refresh": ("libx264", {"x264-params": "keyint=8:intra-refresh=1:bframes=0"}),
    "open, in HEVC": ("libx265", X265),
}


@pytest.mark.parametrize("cores", [2, pytest.param(8, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "gop", [pytest.param(each, marks=[pytest.mark.slow] * (each != "open")) for each in GOPS]
)
@pytest.mark.parametrize("fault", [fail, lambda frame: None], ids=["error", "silent loss"])
def test_the_cpu_takes_over_with_no_frame_lost_or_doubled(
    cuda, caplog, monkeypatch, cores, gop, fault
):
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: cores)
    expected, _ = read(path := record("v.mp4", *GOPS[gop]), "cpu")
    for at in (1, 16, 17, 30, FRAMES - 1):
        cuda.fault = lambda number, frame, at=at: fault(frame) if number == at else frame
        found, names = read(path, "auto")
        assert found == expected and (names[0], names[at]) == ("cuda", "cpu")
    assert [record.levelno for record in caplog.records].count(logging.WARNING) == 5


def test_hardware_that_changes_the_colours_is_not_used(cuda):
    def to_limited_range(number, frame):
        planes_of(frame)[0][:] = 16 + planes_of(frame)[0] * (219 / 255)
        return frame

    cuda.fault, path = to_limited_range, record("v.mp4", color_range=2)
    assert read(path, "auto") == read(path, "cpu")
    with pytest.raises(EdgecrackError, match="first frame differs from the CPU's"):
        VideoSource(path, decoder="cuda")


def cut_off(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    return path


def with_a_lost_sector():
    path = record("v.mp4", options={"g": "8", "coder": "0", "crf": "10"})
    with av.open(path) as container:
        packet = [each for each in container.demux(video=0) if each.is_keyframe][3]
    with path.open("r+b") as file:
        file.seek(packet.pos + packet.size // 2)
        file.write(bytes(512))
    return path


def joined(**second):
    parts = record("a.ts", first=100), record("b.ts", **second)
    parts[0].write_bytes(b"".join(each.read_bytes() for each in parts))
    return parts[0]


ODD_FILES = {
    "cut off": (lambda: cut_off(record("v.mp4")), "cut off"),
    "cut off stream": (lambda: cut_off(record("v.ts")), "cut off"),
    "lost sector": (with_a_lost_sector, "damaged"),
    "clock jumps back": (joined, None),
    "size changes": (lambda: joined(first=140, width=128), None),
    "raw": (lambda: record("v.h264"), None),
    "4:2:2": (lambda: record("v.mp4", pixels="yuv422p"), None),
    "MPEG-4": (lambda: record("v.avi", "mpeg4", {"g": "8"}), None),
}


@pytest.mark.parametrize("kind", ODD_FILES)
def test_an_odd_file_gives_the_cpus_frames_and_report(device, kind):
    make, problem = ODD_FILES[kind]
    expected, _ = read(path := make(), "cpu")
    assert len(expected[0]) > FRAMES // 2 and (not problem or problem in expected[1])
    (frames, report), _ = read(path, "auto")
    assert report == expected[1]
    assert [each[:3] for each in frames] == [each[:3] for each in expected[0]]
    intact = FRAMES // 2 if problem else None  # No standard says what a damaged frame shows.
    assert frames[:intact] == expected[0][:intact]


@pytest.mark.slow
def test_a_change_of_colours_that_gstreamer_passes_over_is_noticed(jetson):
    expected, _ = read(path := joined(first=140, colorspace=BT709, color_range=2), "cpu")
    assert expected[0][0][2] != expected[0][-1][2]
    assert read(path, "auto")[0] == expected


def test_a_named_decoder_fails_rather_than_change(cuda):
    cuda.fault = lambda number, frame: fail(frame) if number == 20 else frame
    (frames, problem), names = read(record("v.mp4"), "cuda")
    assert len(frames) == 20 and set(names) == {"cuda"}
    assert "cuda cannot decode v.mp4 after 20 frames: the device is gone" in problem


def test_the_summary_names_the_decoder_and_warns_of_a_change(cuda):
    path = record("v.mp4")
    assert edgecrack.run(path, **QUICK).decoder == "cuda"
    cuda.fault = lambda number, frame: fail(frame) if number == 20 else frame
    result = edgecrack.run(path, overlay=False, **QUICK)
    assert (result.decoder, result.encoder, result.frames) == ("cpu", None, FRAMES)
    assert result.complete and "cuda cannot decode" in result.warnings[0]


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this computer has an NVIDIA GPU")
def test_absent_hardware_is_passed_over_in_silence_or_refused_by_name(cli, capfd, caplog):
    caplog.set_level(logging.INFO)
    path = record("v.mp4")
    assert read(path, "auto")[0] == read(path, "cpu")[0]
    assert capfd.readouterr() == ("", "") and not caplog.text
    for name in ("cuda", hardware.JETSON):
        assert f"{name} cannot decode" in cli.error("run", "--video", path, "--decoder", name)
    assert "one of auto, cpu, cuda" in cli.error("run", "--video", path, "--decoder", "nvdec")
    assert "does not apply" in cli.error("run", "--images", ".", "--decoder", "cuda")
    assert not Path("results").exists()


@pytest.mark.slow
@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this computer has an NVIDIA GPU")
def test_an_archive_passes_its_decoder_on_and_resumes_with_another():
    path, options = record("v.mp4"), QUICK | {"out": "archive", "resume": True}
    (video,) = edgecrack.run_archive(path, decoder="cuda", **options).videos
    assert video.status == "failed" and "cuda cannot decode" in video.problem
    assert edgecrack.run_archive(path, decoder="cpu", **options).frames == FRAMES


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["input_3sec_rotation_90deg.mp4", "h265_10bits.mp4", "sideways movie.mov", "nasa_13013.mp4"],
)
def test_real_videos_give_the_cpus_frames(device, real_data, name):
    expected, _ = read(path := real_data / "formats" / name, "cpu", duration_s=1)
    assert read(path, "auto", duration_s=1) == (expected, [device.name] * len(expected[0]))


def test_a_network_camera_keeps_its_count_in_hardware_and_after_it(device):
    """A file stands in for the stream."""
    path = record("v.ts", options={"g": "8", "tune": "zerolatency"})
    with av.open(path) as container:
        expected = [planes_of(each)[0].tobytes() for each in container.decode(video=0)]
    connection, found, names = NetworkConnection(str(path), "camera", "auto"), [], []
    for number, (packet, _) in enumerate(islice(connection.receive(), FRAMES)):
        packet.pts, packet.is_corrupt = None, number == 30
        if picture := connection.decode(packet):
            found.append((number, connection.to_picture(picture).planes[0].tobytes()))
            names.append(connection.decoder)
    connection.close()
    assert found == list(enumerate(expected))
    assert names == [device.name] * 30 + ["cpu"] * 10


def test_a_camera_that_reconnects_lets_go_of_its_earlier_decoders(device, monkeypatch):
    """A file stands in for the stream, which is lost at its end."""
    path, opened = record("v.ts", options={"g": "8", "tune": "zerolatency"}), []
    open_decoder = hardware.open_decoder

    def open_and_watch(*arguments):
        opened.append(weakref.ref(decoder := open_decoder(*arguments)))
        return decoder

    def connect():
        return NetworkConnection(str(path), "camera", device.name)

    monkeypatch.setattr(hardware, "open_decoder", open_and_watch)
    monkeypatch.setattr(camera, "_connector", lambda *arguments: connect)
    monkeypatch.setattr(camera, "MIN_BACKOFF_S", 0.05)
    with camera.CameraSource("camera") as source:
        frames = iter(source)
        next(frames)
        while len(source.gaps) < 2:
            next(frames)
        assert [each() for each in opened[:2]] == [None, None]
