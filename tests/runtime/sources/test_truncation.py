"""Live recordings and raw streams: their times, and whether they are whole."""

import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.video import VideoSource

FRAMES = 30
FRAGMENTS = {"movflags": "frag_keyframe+empty_moov"}
# FFmpeg's muxer, the encoder, and the muxer's options.
LIVE = {
    "v.mkv": ("matroska", "libx264", {"live": "1"}),
    "v.webm": ("webm", "libvpx", {}),
    "v.mp4": ("mp4", "libx264", FRAGMENTS),
    "v.ts": ("mpegts", "libx264", {}),
    "v.m2ts": ("mpegts", "libx265", {"mpegts_m2ts_mode": "1"}),
    "v.avi": ("avi", "mjpeg", {}),
    "v.flv": ("flv", "libx264", {}),
    "v.ivf": ("ivf", "libvpx", {}),
    "v.h264": ("h264", "libx264", {}),
    "v.hevc": ("hevc", "libx265", {}),
    "v.mjpeg": ("mjpeg", "mjpeg", {}),
    "v.m4v": ("m4v", "mpeg4", {}),
}
MUXERS = LIVE | {"v.asf": ("asf", "wmv2", {})}
CLUSTER = bytes.fromhex("1f43b675")


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def record(name, *, rate=15, to=Pipe, killed=False, sound=False, **options):
    """The bytes that a recorder leaves. One that is `killed` never finishes its file."""
    muxer, codec, usual = MUXERS[name]
    noise = np.random.default_rng(0).integers(0, 256, (FRAMES, 64, 96, 3), np.uint8)
    with av.open(file := to(), "w", muxer, usual | options) as container:
        quiet = {"x265-params": "log-level=0"} if codec == "libx265" else {}
        stream = container.add_stream(codec, rate, {"g": "10"} | quiet)
        encoder = stream.codec_context
        encoder.width, encoder.height = 96, 64
        encoder.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        audio = container.add_stream("aac", 44100) if sound else None
        for index, picture in enumerate(noise):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:  # It goes on for two seconds after the pictures.
            silence = av.AudioFrame.from_ndarray(np.zeros((2, 4 * 44100), "f"), "fltp", "stereo")
            silence.sample_rate, silence.pts = 44100, 0
            container.mux(audio.encode(silence) + audio.encode())
        unfinished = file.getvalue()
    return unfinished if killed else file.getvalue()


def read(name, content):
    """The frames, and what is said after them."""
    Path(name).write_bytes(content)
    frames = []
    with VideoSource(Path(name)) as source:
        try:
            frames.extend(source)
        except EdgecrackError as error:
            return frames, str(error)
    return frames, None


def assert_whole(name, content):
    frames, problem = read(name, content)
    assert (len(frames), problem) == (FRAMES, None)


def with_clusters_of_unknown_size(content):
    """As browsers and GStreamer write them."""
    first, *clusters = content.split(CLUSTER)
    for at, cluster in enumerate(clusters):
        length = 9 - cluster[0].bit_length()
        clusters[at] = b"\x01" + b"\xff" * 7 + cluster[length:]
    return CLUSTER.join([first, *clusters])


@pytest.mark.parametrize("name", LIVE)
def test_a_whole_live_recording_is_complete(name):
    assert_whole(name, record(name))


@pytest.mark.parametrize("to", [Pipe, io.BytesIO])
@pytest.mark.parametrize("name", ["v.mkv", "v.mp4", "v.ts", "v.avi", "v.flv", "v.asf"])
def test_audio_that_outlasts_the_video_is_not_truncation(name, to):
    assert_whole(name, record(name, to=to, sound=True))


@pytest.mark.parametrize("name", LIVE)
def test_a_live_recording_that_is_cut_within_a_frame_says_so(name):
    content = record(name)
    with av.open(io.BytesIO(content), format=LIVE[name][0]) as container:
        packets = [each for each in container.demux(video=0) if each.size]
    for packet in packets[12:27:3]:
        frames, problem = read(name, content[: packet.pos + packet.size // 2 | 1])
        assert 10 < len(frames) < FRAMES and problem, packet
        assert "cut off" in problem or "damaged" in problem


def test_clusters_of_unknown_size_are_whole_until_they_are_cut():
    content = with_clusters_of_unknown_size(record("v.mkv", cluster_time_limit="500"))
    assert_whole("v.mkv", content)
    half, boundary = len(content) // 2, content.rindex(CLUSTER)
    for cut in (content[:half], content[: boundary + 2], content[:half] + bytes(half)):
        assert "cut off" in read("v.mkv", cut)[1]


@pytest.mark.parametrize("name", ["v.webm", "v.avi"])
@pytest.mark.parametrize("zeros", [0, 4096])
def test_a_recorder_that_was_killed_between_two_frames_is_noticed(name, zeros):
    short = {"cluster_time_limit": "300"} if name == "v.webm" else {}
    content = record(name, to=io.BytesIO, killed=True, flush_packets="1", **short)
    assert "cut off" in read(name, content + bytes(zeros))[1]


def test_a_fragment_whose_frames_are_missing_is_truncation():
    content = record("v.mp4")
    for end in (content.rindex(b"moof") + 20, content.rindex(b"mdat") - 4):
        assert "cut off" in read("v.mp4", content[:end])[1]


def test_a_finished_flv_that_is_cut_between_two_frames_says_so():
    content = record("v.flv", to=io.BytesIO)
    with av.open(io.BytesIO(content)) as container:
        middle = list(container.demux(video=0))[20].pos
    for zeros in (0, len(content)):
        assert "cut off" in read("v.flv", content[:middle] + bytes(zeros))[1]


@pytest.mark.parametrize("sound", [False, True])
def test_a_finished_asf_that_is_cut_says_so(sound):
    content = record("v.asf", to=io.BytesIO, sound=sound)
    for tenths in range(3, 10):
        assert "cut off" in read("v.asf", content[: len(content) * tenths // 10])[1]


@pytest.mark.parametrize("to", [Pipe, io.BytesIO])
@pytest.mark.parametrize("name", MUXERS)
def test_zeros_after_a_whole_recording_are_not_truncation(name, to):
    content = record(name, to=to)
    for zeros in (5, 1000, 100_000):
        assert_whole(name, content + bytes(zeros))


@pytest.mark.parametrize("name", ["v.mkv", "v.mp4", "v.avi", "v.flv"])
def test_zeros_that_start_within_a_frame_are_truncation(name):
    content = record(name)
    with av.open(io.BytesIO(content)) as container:
        packet = list(container.demux(video=0))[20]
    assert "cut off" in read(name, content[: packet.pos + packet.size // 2] + bytes(100_000))[1]


def test_hevc_that_is_cut_between_two_transport_packets_says_so():
    content = record("v.m2ts")
    with av.open(io.BytesIO(content)) as container:
        packet = list(container.demux(video=0))[20]
    assert "cut off" in read("v.m2ts", content[: packet.pos // 192 * 192 + 3 * 192])[1]


@pytest.mark.parametrize("name", ["v.webm", "v.mp4", "v.ts", "v.avi", "v.flv"])
def test_what_a_camera_appends_to_a_finished_file_is_not_truncation(name):
    assert_whole(name, record(name, to=io.BytesIO) + b"\0\0\1\0SKIP lat 10.0002 lon -29.9994")


@pytest.mark.parametrize("rate", [15, 60, Fraction(30000, 1001)], ids=str)
@pytest.mark.parametrize("name", ["v.h264", "v.hevc", "v.m4v"])
def test_a_raw_stream_has_the_rate_that_it_states(name, rate, caplog):
    frames, _ = read(name, record(name, rate=rate))
    assert [frame.time_s for frame in frames] == [Fraction(n) / rate for n in range(FRAMES)]
    assert VideoSource(Path(name), every=2).rate == Fraction(rate) / 2 and not caplog.text


def test_a_raw_stream_that_states_no_rate_is_named(caplog):
    frames, _ = read("v.mjpeg", record("v.mjpeg"))
    assert frames[25].time_s == 1 and "v.mjpeg states neither times nor a frame rate" in caplog.text
