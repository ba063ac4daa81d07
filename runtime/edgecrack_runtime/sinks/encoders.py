"""H.264 encoders: x264 on the CPU, FFmpeg's hardware encoders, and NVIDIA's on a Jetson.

Each gives one packet a frame, in order, with the parameter sets before every key frame. So the CPU
can take over from the hardware within one file.
"""

import io
import logging
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Protocol, cast

import av
import numpy as np
from av.bitstream import BitStreamFilterContext

from edgecrack_runtime import jetson
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.gstreamer import GStreamerError, Pipeline
from edgecrack_runtime.sources import CPU
from edgecrack_runtime.yuv import BT709, planes_of

log = logging.getLogger(__name__)

TICKS_PER_S = 90_000
JETSON = "nvv4l2h264enc"
_FFMPEG_ENCODERS = "h264_nvenc", "h264_videotoolbox", "h264_qsv", "h264_amf"
_JETSON_ELEMENTS = (
    f"nvvidconv ! video/x-raw(memory:NVMM),format=NV12 ! {JETSON} bitrate={{bit_rate}}"
)
_X264_OPTIONS = {
    # The next preset takes 50% longer, for a file that is 20% smaller.
    "preset": "ultrafast",
    # With no look-ahead, the encoder holds two frames in memory instead of dozens.
    "tune": "zerolatency",
    # Share out the bits by the frames' times. A camera's nominal rate may be far from its true one.
    "x264-params": "force-cfr=0",
}
_TARGET_SHARE = 0.8
"""Of the greatest bit rate. Hardware encoders aim for a rate, and not for a quality."""
_KEY_INTERVAL = 250
"""In frames, as x264 has it."""
_MAX_HELD_FRAMES, _TIMEOUT_S = 4, 5.0
_TEST_COLOUR = 40, 60, 200
"""Y, U and V. Any conversion of the matrix or the range would move one of them."""


@dataclass(frozen=True)
class EncoderSettings:
    size: Size
    rate: Fraction
    matrix: int
    full_range: bool
    max_bit_rate: float | None


class _MisbehavedError(Exception):
    """The hardware gave no error, but not the packets either."""


_FAILURES = av.FFmpegError, GStreamerError, _MisbehavedError


class _Codec(Protocol):
    def encode(self, frame: av.VideoFrame | None) -> "Iterator[av.Packet[Any]]":
        """Yield the packets that are ready, or after None all that are left."""

    def close(self) -> None: ...


class Encoder:
    """Takes planar frames whose `pts` are in ticks. With `hardware`, it uses any that works."""

    def __init__(self, settings: EncoderSettings, hardware: bool) -> None:
        self._settings = settings
        self._held: deque[av.VideoFrame] = deque()
        """The frames whose packets are still to come."""
        self._codec: _Codec
        for self.name in _candidates() if hardware else ():
            with suppress(*_FAILURES):
                if _passes_test(self.name, settings):
                    self._codec = _open(self.name, settings)
                    return
        self.name, self._codec = CPU, _open(CPU, settings)

    def encode(self, frame: av.VideoFrame | None) -> "Iterator[av.Packet[Any]]":
        if self.name == CPU:
            yield from self._codec.encode(frame)
            return
        self._held.extend([frame] if frame else [])
        try:
            for packet in self._codec.encode(frame):
                if not self._held or packet.pts != self._held[0].pts:
                    raise _MisbehavedError("a frame is missing or out of order")
                self._held.popleft()
                yield packet
            if frame is None and self._held:
                raise _MisbehavedError("the last frames are missing")
        except _FAILURES as error:
            log.warning(f"{self.name} has failed ({error}). The CPU encodes the rest instead.")
            self._codec.close()
            self.name, self._codec = CPU, _open(CPU, self._settings)
            while self._held:
                yield from self._codec.encode(self._held.popleft())
            if frame is None:
                yield from self._codec.encode(None)

    def close(self) -> None:
        self._codec.close()


def _candidates() -> list[str]:
    if jetson.is_jetson():
        return [JETSON]  # An Orin Nano has none, and fails the test.
    return [name for name in _FFMPEG_ENCODERS if name in av.codecs_available]


def _open(name: str, settings: EncoderSettings) -> _Codec:
    if name == JETSON:
        return _GStreamerCodec(settings)
    bits = round(settings.max_bit_rate or 0)
    limit = {"maxrate": str(bits), "bufsize": str(bits)}
    if name == CPU:
        quality = {"crf": "23"} | limit if bits else {"qp": "23"}
        return _FFmpegCodec("libx264", settings, _X264_OPTIONS | quality)
    options = {"b": str(round(_TARGET_SHARE * bits)), "bf": "0", "g": str(_KEY_INTERVAL)}
    return _FFmpegCodec(name, settings, options | limit)


def _passes_test(name: str, settings: EncoderSettings) -> bool:
    """Whether a frame comes back from the CPU's decoder with its size, colour and tags."""
    with closing(_open(name, settings)) as codec:
        frame = av.VideoFrame(*settings.size, "yuv420p")
        frame.colorspace, frame.color_range = settings.matrix, 1 + settings.full_range
        frame.pts, frame.time_base = 0, Fraction(1, TICKS_PER_S)
        for plane, value in zip(planes_of(frame), _TEST_COLOUR, strict=True):
            plane[:] = value
        packets = [*codec.encode(frame), *codec.encode(None)]
    decoder = av.CodecContext.create("h264", "r")
    found = [each for packet in (*packets, None) for each in decoder.decode(packet)]
    if [_describe(each) for each in found] != [_describe(frame)]:
        return False
    return np.allclose(
        [np.median(each[::8, ::8]) for each in planes_of(found[0])], _TEST_COLOUR, atol=2
    )


def _describe(frame: av.VideoFrame) -> tuple[object, ...]:
    return frame.width, frame.height, len(frame.planes), frame.colorspace, frame.color_range == 2


class _FFmpegCodec:
    def __init__(self, name: str, settings: EncoderSettings, options: dict[str, str]) -> None:
        context = self._context = cast(av.VideoCodecContext, av.CodecContext.create(name, "w"))
        context.width, context.height = settings.size
        context.pix_fmt = "nv12" if name == "h264_qsv" else "yuv420p"
        # Without these tags, players show all HD video as BT.709 of limited range.
        context.colorspace, context.color_range = settings.matrix, 1 + settings.full_range
        # Chromium heeds them only if these two are given as well.
        context.color_primaries = context.color_trc = BT709
        context.framerate, context.time_base = settings.rate, Fraction(1, TICKS_PER_S)
        context.options = options
        context.open()

    def encode(self, frame: av.VideoFrame | None) -> "Iterator[av.Packet[Any]]":
        return iter(self._context.encode(frame))

    def close(self) -> None:
        del self._context


class _GStreamerCodec:
    def __init__(self, settings: EncoderSettings) -> None:
        (width, height), rate = settings.size, settings.rate
        elements = _JETSON_ELEMENTS.format(
            bit_rate=round(_TARGET_SHARE * (settings.max_bit_rate or 0))
        )
        self._pipeline = Pipeline(
            f'appsrc format=time caps="video/x-raw,format=I420,width={width},height={height},'
            f'framerate={rate.numerator}/{rate.denominator}" ! {elements} ! '
            "h264parse config-interval=-1 ! "
            "video/x-h264,stream-format=byte-stream,alignment=au ! appsink sync=false",
            tuning={"iframeinterval": _KEY_INTERVAL, "idrinterval": _KEY_INTERVAL},
        )
        # The planes pass through as they are, and get their tags afterwards.
        tags = (
            f"colour_primaries={BT709}:transfer_characteristics={BT709}:"
            f"matrix_coefficients={settings.matrix}:video_full_range_flag={settings.full_range:d}"
        )
        with av.open(io.BytesIO(), "w", "h264") as container:
            stream = container.add_mux_stream("h264", rate, width=width, height=height)
            self._tagger = BitStreamFilterContext(f"h264_metadata={tags}", stream)
        self._held = 0

    def encode(self, frame: av.VideoFrame | None) -> "Iterator[av.Packet[Any]]":
        if frame is None:
            self._pipeline.push_end()
        else:
            # GStreamer pads each row to a multiple of four bytes.
            planes = [
                np.pad(each, ((0, 0), (0, padding))) if (padding := -each.shape[1] % 4) else each
                for each in planes_of(frame)
            ]
            time_ns = 1000 * round((frame.pts or 0) * Fraction(10**6, TICKS_PER_S))
            self._pipeline.push(
                b"".join(np.ascontiguousarray(each).data for each in planes), time_ns
            )
            self._held += 1
        while self._held > (_MAX_HELD_FRAMES if frame else 0):
            if not (sample := self._pipeline.pull(_TIMEOUT_S)):
                raise _MisbehavedError("it gives no packets")
            self._held -= 1
            packet = av.Packet(sample.data)
            packet.pts = round(sample.time_ns * Fraction(TICKS_PER_S, 10**9))
            packet.is_keyframe = sample.is_key
            yield from self._tagger.filter(packet) if sample.is_key else [packet]

    def close(self) -> None:
        self._pipeline.close()
