"""GStreamer, through the system's PyGObject. It reaches a Jetson's CSI cameras and video codecs."""

import ctypes
import sys
import time
import weakref
from collections.abc import Mapping
from functools import cache
from typing import Any

from edgecrack_runtime import jetson
from edgecrack_runtime.yuv import Plane, view_plane

_POLL_NS = 50_000_000
_CHANNELS: dict[str, list[tuple[int, ...]]] = {
    "NV12": [(), (2,)],
    "I420": [(), (), ()],
    "P010_10LE": [(), (2,)],
    "GRAY8": [()],
    **{name: [(len(name),)] for name in ("BGR", "BGRx", "BGRA", "RGB", "RGBx", "RGBA")},
}
"""For each raw format, the shape of one pixel in each of its planes."""


class GStreamerError(Exception):
    """The message is a short cause."""


class NegotiationError(GStreamerError):
    """An element cannot take any format that the one before it gives."""


@cache
def libraries() -> Any:
    """`gi.repository`, with Gst started and GstVideo loaded."""
    try:
        if sys.platform == "linux":
            # GStreamer exports libunwind to all that is loaded later, whose C++ exceptions then
            # crash the process. The unwinder that they expect must come first.
            ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
        import gi

        for name in ("Gst", "GstApp", "GstVideo"):
            gi.require_version(name, "1.0")
        from gi.repository import GLib, Gst, GstApp, GstVideo  # noqa: F401
    except (ImportError, ValueError):
        raise GStreamerError(
            "this Python cannot import GStreamer. Install python3-gi and "
            "gir1.2-gst-plugins-base-1.0, and make the environment with --system-site-packages"
        ) from None
    if jetson.is_jetson():
        # NVIDIA's elements print to C's standard output, which would end up in that of `--json`.
        # Python does not write through this stream.
        libc = ctypes.CDLL(None)
        ctypes.c_void_p.in_dll(libc, "stdout").value = ctypes.c_void_p.in_dll(libc, "stderr").value
    Gst.init(None)
    return gi.repository


class Pipeline:
    """A running pipeline that ends in an appsink, and may start with an appsrc.

    `tuning` is set on each element that has such a property: they differ between releases.
    If the description is `secret`, errors do not quote GStreamer, which may quote the description.
    """

    def __init__(
        self,
        description: str,
        *,
        sink_caps: str | None = None,
        tuning: Mapping[str, object] | None = None,
        secret: bool = False,
    ) -> None:
        self._gst, self._secret = libraries().Gst, secret
        self._pipeline = self._parse(description)
        self.close = weakref.finalize(self, self._pipeline.set_state, self._gst.State.NULL)
        elements = self._elements()
        by_kind = {each.get_factory().get_name(): each for each in elements if each.get_factory()}
        if "appsink" not in by_kind or len(elements) < 2:
            raise GStreamerError("it needs a source, and an appsink at its end")
        self._source, self._sink = by_kind.get("appsrc"), by_kind["appsink"]
        self._sink.set_max_buffers(1)
        if sink_caps:
            caps, given = self._gst.Caps.from_string(sink_caps), self._sink.get_caps()
            self._sink.set_caps(caps.intersect(given) if given else caps)
        for name, value in (tuning or {}).items():
            for element in (each for each in elements if each.find_property(name)):
                self._gst.util_set_object_arg(element, name, str(value))
        if self._pipeline.set_state(self._gst.State.PLAYING) == self._gst.StateChangeReturn.FAILURE:
            self._raise_error()
            self.close()
            raise GStreamerError("it does not start")

    @property
    def has_ended(self) -> bool:
        return bool(self._sink.is_eos())

    def push(self, data: bytes, time_ns: int) -> None:
        """Never blocks, so the caller must limit how far it is ahead of `pull`."""
        assert self._source
        buffer = self._gst.Buffer.new_wrapped(data)
        buffer.pts = time_ns
        self._source.push_buffer(buffer)

    def push_end(self) -> None:
        assert self._source
        self._source.end_of_stream()

    def pull(self, timeout_s: float) -> "Sample | None":
        """The next sample, or None at the end of the stream or of the time."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            sample = self._sink.try_pull_sample(_POLL_NS if timeout_s else 0)
            self._raise_error()
            if sample:
                return Sample(sample)
            if self.has_ended or time.monotonic() >= deadline_s:
                return None

    def caps_after(self, element: str) -> dict[str, str]:
        """The fields of what the element of this name puts out now."""
        caps = self._pipeline.get_by_name(element).get_static_pad("src").get_current_caps()
        fields = (each.partition("=") for each in caps.to_string().split(", "))
        return {name: value for name, _, value in fields}

    def _parse(self, description: str) -> Any:
        try:
            return self._gst.parse_launch(description)
        except libraries().GLib.Error as error:
            cause = error.message
            if self._secret:
                cause = f"it cannot be parsed ({self._gst.ParseError(error.code).value_nick})"
        raise GStreamerError(cause)  # Out here, it has no chained error.

    def _elements(self) -> list[Any]:
        found: list[Any] = []
        if isinstance(self._pipeline, self._gst.Pipeline):
            self._pipeline.iterate_recurse().foreach(found.append)
        return found

    def _raise_error(self) -> None:
        """This also discards the other messages, which would pile up."""
        if not (message := self._pipeline.get_bus().pop_filtered(self._gst.MessageType.ERROR)):
            return
        error, details = message.parse_error()
        self.close()
        if "not-negotiated" in (details or ""):
            raise NegotiationError("its elements cannot agree on a format")
        domain = libraries().GLib.quark_from_string(error.domain)
        cause = self._gst.error_get_message(domain, error.code) if self._secret else error.message
        raise GStreamerError(cause.rstrip("."))


class Sample:
    """A copy of one buffer. An element stalls if too many of its own buffers are kept."""

    def __init__(self, sample: Any) -> None:
        gst, buffer = libraries().Gst, sample.get_buffer()
        self.caps = sample.get_caps()
        # An encoder may shift the timestamps, and the segment with them.
        self.time_ns: int = sample.get_segment().to_running_time(gst.Format.TIME, buffer.pts)
        self.is_key = not buffer.has_flags(gst.BufferFlags.DELTA_UNIT)
        is_mapped, mapped = buffer.map(gst.MapFlags.READ)
        if not is_mapped:
            raise GStreamerError("its buffers cannot be read")
        self.data = bytes(mapped.data)
        buffer.unmap(mapped)

    @property
    def video_info(self) -> Any:
        return libraries().GstVideo.VideoInfo.new_from_caps(self.caps)

    def planes(self) -> tuple[Plane, ...]:
        """Views of a raw frame's planes, without the padding of their rows."""
        info = self.video_info
        offsets, strides = info.offset, info.stride
        bits = 10 if info.finfo.name == "P010_10LE" else 8
        whole, half = (info.height, info.width), ((info.height + 1) // 2, (info.width + 1) // 2)
        try:
            return tuple(
                view_plane(
                    self.data,
                    (*(half if index else whole), *pixel),
                    bits,
                    strides[index],
                    offsets[index],
                )
                for index, pixel in enumerate(_CHANNELS[info.finfo.name])
            )
        except (TypeError, ValueError):
            raise GStreamerError("a buffer is smaller than its frame") from None
