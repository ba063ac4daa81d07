"""Hardware video decoders: FFmpeg's on a desktop, and NVIDIA's GStreamer element on a Jetson.

They only turn packets into planes. PyAV still reads the container, and `decoders` checks them.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import av
from av.codec.hwaccel import HWAccel, hwdevices_available
from numpy.typing import NDArray

from edgecrack_runtime import jetson
from edgecrack_runtime.gstreamer import GStreamerError, Pipeline
from edgecrack_runtime.yuv import planes_of

JETSON = "nvv4l2decoder"
FFMPEG_DEVICES = "cuda", "videotoolbox", "d3d11va", "vaapi", "qsv"
"""In the order in which `auto` tries them."""
_GSTREAMER_CODECS = {"h264": "h264", "hevc": "h265"}
_BITS = {"yuv420p": 8, "yuvj420p": 8, "yuv420p10le": 10}
_JETSON_ELEMENTS = f"{JETSON} ! nvvidconv"
_MAX_HELD_FRAMES = 24
"""A decoder may hold 16 frames to reorder them, and the other elements a few."""
_TIMEOUT_S, _LIVE_TIMEOUT_S = 5.0, 0.3
_START_S = 1.0
"""Added to the first wait, in which the device is set up."""
_CHANGED = "the stream changes its format"


class HardwareError(Exception):
    """The hardware cannot decode this stream, or not from here on. The message is a short cause."""


class HardwareFrame(NamedTuple):
    pts: int | None
    planes: tuple[NDArray[Any], ...]


class HardwareDecoder(Protocol):
    def decode(self, packet: "av.Packet[Any] | None") -> Iterator[HardwareFrame]:
        """Yield the frames that are ready, or after None all that are left."""

    def close(self) -> None: ...


def candidates() -> list[str]:
    """The decoders that this computer may have. Only opening one tells."""
    if jetson.is_jetson():
        return [JETSON]
    return [name for name in FFMPEG_DEVICES if name in hwdevices_available()]


def open_decoder(name: str, codec: av.VideoCodecContext, live: bool) -> HardwareDecoder:
    """`codec` describes the stream. Raises HardwareError."""
    pixels = codec.format.name if codec.format else "an unknown format"
    if codec.name not in _GSTREAMER_CODECS or pixels not in _BITS:
        raise HardwareError(
            f"it takes H.264 and HEVC in 4:2:0, and this is {codec.name} in {pixels}"
        )
    if name == JETSON:
        return _GStreamerDecoder(codec, _BITS[pixels], live)
    if name not in hwdevices_available():
        raise HardwareError("this build of PyAV does not have it")
    return _FFmpegDecoder(name, codec)


def _open_device(name: str, codec_name: str) -> av.VideoCodecContext:
    # Quick Sync has decoders of its own. The others accelerate FFmpeg's.
    codec_name += "_qsv" if name == "qsv" else ""
    device = HWAccel(name, allow_software_fallback=False)
    try:
        context = av.CodecContext.create(codec_name, "r", hwaccel=device)
    except (av.FFmpegError, ValueError):
        raise HardwareError("there is no such device, or its driver does not load") from None
    if not context.is_hwaccel:
        raise HardwareError(f"this build of PyAV cannot decode {codec_name} on it")
    assert isinstance(context, av.VideoCodecContext)
    return context


class _FFmpegDecoder:
    def __init__(self, name: str, codec: av.VideoCodecContext) -> None:
        self._context = _open_device(name, codec.name)
        # Each further thread would take a surface on the device, and decode no faster.
        self._context.extradata, self._context.thread_count = codec.extradata, 1
        self._first_tags: tuple[int, ...] | None = None

    def decode(self, packet: "av.Packet[Any] | None") -> Iterator[HardwareFrame]:
        try:
            frames = self._context.decode(packet)
        except av.FFmpegError as error:
            raise HardwareError(error.strerror) from None
        for frame in frames:
            tags = frame.colorspace, frame.color_range, frame.interlaced_frame, frame.rotation
            self._first_tags = self._first_tags or tags
            if frame.is_corrupt or tags != self._first_tags:
                raise HardwareError("a frame is damaged" if frame.is_corrupt else _CHANGED)
            yield HardwareFrame(frame.pts, planes_of(frame))

    def close(self) -> None:
        del self._context


class _GStreamerDecoder:
    def __init__(self, codec: av.VideoCodecContext, bits: int, live: bool) -> None:
        kind, extradata = _GSTREAMER_CODECS[codec.name], codec.extradata or b""
        # MP4 and Matroska prefix each unit with its length, and keep the parameter sets apart.
        if extradata.startswith(b"\1"):
            framing = f"{'avc' if kind == 'h264' else 'hvc1'},codec_data=(buffer){extradata.hex()}"
            self._header = b""
        else:
            framing, self._header = "byte-stream", extradata
        try:
            self._pipeline = Pipeline(
                f"appsrc format=time is-live={live} "
                f'caps="video/x-{kind},alignment=au,stream-format={framing}" ! '
                f"{kind}parse name=parser ! {_JETSON_ELEMENTS} ! "
                f"video/x-raw,format={'NV12' if bits == 8 else 'P010_10LE'} ! appsink sync=false",
                tuning={"disable-dpb": live and not codec.has_b_frames},
            )
        except GStreamerError as error:
            raise HardwareError(str(error)) from None
        # A file is decoded ahead. For a camera, `_lead` grows to the least that the decoder needs.
        self._lead = 0 if live else _MAX_HELD_FRAMES
        self._timeout_s = _LIVE_TIMEOUT_S if live else _TIMEOUT_S
        self._start_s = _START_S
        self._pts_by_time: dict[int, int] = {}
        """The packets inside the pipeline."""
        self._zero_s: Fraction | None = None
        self._first_format: list[str | None] | None = None

    def decode(self, packet: "av.Packet[Any] | None") -> Iterator[HardwareFrame]:
        try:
            if packet is None:
                self._pipeline.push_end()
                while frame := self._pull(_TIMEOUT_S):
                    yield frame
                return
            self._push(packet)
            while len(self._pts_by_time) > self._lead:
                timeout_s, self._start_s = self._timeout_s + self._start_s, 0.0
                if frame := self._pull(timeout_s):
                    yield frame
                elif self._lead < _MAX_HELD_FRAMES:
                    self._lead += 1
                else:
                    raise HardwareError("it gives no frames")
        except GStreamerError as error:
            raise HardwareError(str(error)) from None

    def close(self) -> None:
        self._pipeline.close()

    def _push(self, packet: "av.Packet[Any]") -> None:
        assert packet.pts is not None and packet.time_base
        time_s = Fraction(packet.pts * packet.time_base.numerator, packet.time_base.denominator)
        if self._zero_s is None:
            self._zero_s = time_s - 60  # GStreamer has no negative times.
        if time_s < self._zero_s:
            raise HardwareError("the stream's clock jumps back")
        time_ns = 1000 * round(10**6 * (time_s - self._zero_s))  # V4L2 keeps only microseconds.
        self._pts_by_time[time_ns] = packet.pts
        self._pipeline.push(self._header + bytes(packet), time_ns)
        self._header = b""

    def _pull(self, timeout_s: float) -> HardwareFrame | None:
        if not (sample := self._pipeline.pull(timeout_s)):
            return None
        # The converter may hide a change, by scaling to the size that it began with.
        caps = self._pipeline.caps_after("parser")
        found = [caps.get(name) for name in ("width", "height", "colorimetry", "interlace-mode")]
        self._first_format = self._first_format or found
        if found != self._first_format:
            raise HardwareError(_CHANGED)
        return HardwareFrame(self._pts_by_time.pop(sample.time_ns, None), sample.planes())
