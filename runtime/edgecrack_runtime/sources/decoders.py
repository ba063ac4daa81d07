"""Chooses a stream's decoder, and makes hardware give the very frames that the CPU would.

The hardware's first frame must equal the CPU's, and from then on each packet must give its frame.
At any doubt the CPU takes over, from an earlier key frame. So the CPU also judges damage.
"""

import logging
import re
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import av
import numpy as np

from edgecrack_runtime import jetson
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import AUTO, CPU, hardware
from edgecrack_runtime.sources.hardware import HardwareDecoder, HardwareError, HardwareFrame
from edgecrack_runtime.yuv import YuvImage, planes_of

log = logging.getLogger(__name__)

DECODERS = AUTO, CPU, *hardware.FFMPEG_DEVICES, hardware.JETSON
_MAX_KEPT_BYTES = 200 * 10**6
_ZEROED = re.compile(bytes(16) + rb"[^\0\1]")
"""Zeros that lead to no start code. H.264 and HEVC never have them, and a lost sector does."""


class Decoded(NamedTuple):
    """The arguments of a `PictureConverter`."""

    frame: av.VideoFrame
    oriented_like: av.VideoFrame | None = None


class Decoder:
    """Decodes on the CPU, or with the hardware that `choice` names or that `auto` finds."""

    def __init__(
        self, stream: av.VideoStream, choice: str, label: str, *, live: bool = False
    ) -> None:
        codec = stream.codec_context
        self._cpu, self._choice, self._label = codec, choice, label
        if live:
            # The stream's own is closed with the connection, while another thread may use it.
            self._cpu = cast(av.VideoCodecContext, av.CodecContext.create(codec.codec))
            self._cpu.extradata = codec.extradata
        self.name = CPU
        self._hardware: HardwareDecoder | None = None
        self._first: av.VideoFrame | None = None
        """From the CPU, which knows the container's rotation and colour tags."""
        self._kept: deque[av.Packet[Any] | None] = deque()
        """The packets that the CPU would need to take over."""
        self._kept_bytes = 0
        self._last_key_pts: int | None = None
        self._awaited: dict[int, bool] = {}
        """The timestamps of the frames to come, and whether each is a key frame."""
        self._hidden: set[int | None] = set()
        """The timestamps of the frames that an edit list leaves out."""
        self._given: set[int | None] = set()
        """The timestamps of the kept packets whose frames were yielded."""
        self._count = 0
        for name in {AUTO: hardware.candidates(), CPU: []}.get(choice, [choice]):
            try:
                self._hardware, self.name = hardware.open_decoder(name, codec, live), name
                break
            except HardwareError as error:
                # Most computers have no such hardware, but every Jetson does.
                self._report(name, error, logging.INFO if jetson.is_jetson() else logging.DEBUG)

    def decode(self, packet: "av.Packet[Any] | None") -> Iterator[Decoded | None]:
        """Yield the frames that are ready, and None for a packet that is too damaged to decode.

        Pass None at the end of the stream, for the rest.
        """
        packets = [packet]
        if self._hardware:
            try:
                yield from self._decode_in_hardware(self._hardware, packet)
                return
            except HardwareError as error:
                self.close()
                self._report(self.name, error, logging.WARNING if self._count else logging.INFO)
            self.name, packets = CPU, list(self._kept)
            self._kept.clear()
        for each in packets:
            try:
                frames = self._cpu.decode(each)
            except av.InvalidDataError:
                yield None
                continue
            for frame in frames:
                if frame.pts in self._given:
                    self._given.remove(frame.pts)
                else:
                    self._given.clear()
                    yield Decoded(frame)

    def close(self) -> None:
        if self._hardware:
            self._hardware.close()
        self._hardware = None

    def _report(self, name: str, error: HardwareError, level: int) -> None:
        after = f" after {self._count} frames" if self._count else ""
        problem = f"{name} cannot decode {self._label}{after}: {error}."
        if self._choice != AUTO:
            raise EdgecrackError(f"{problem} Use --decoder auto or cpu.") from None
        log.log(level, f"{problem} The CPU decodes it instead.")

    def _decode_in_hardware(
        self, decoder: HardwareDecoder, packet: "av.Packet[Any] | None"
    ) -> Iterator[Decoded]:
        self._kept.append(packet)
        if packet is not None:
            self._admit(packet)
        for found in decoder.decode(packet):
            if found.pts in self._hidden:
                continue
            first = self._first = self._first or self._check_first(found)
            if found.pts is None or found.pts != min(self._awaited, default=None):
                raise HardwareError("a frame is missing or out of order")
            frame = _as_frame(found, first)
            if self._awaited.pop(found.pts):
                self._forget_packets(found.pts)
            self._given.add(found.pts)
            self._count += 1
            yield Decoded(frame, first)
        if packet is None and self._awaited:
            raise HardwareError("the last frames are missing")

    def _admit(self, packet: "av.Packet[Any]") -> None:
        self._kept_bytes += packet.size
        if packet.pts is None or packet.pts in self._awaited or packet.pts in self._given:
            raise HardwareError("the frames lack timestamps of their own")
        # Hardware conceals damage without a word.
        if packet.is_corrupt or _ZEROED.search(memoryview(packet)):
            raise HardwareError("a frame is damaged")
        if len(self._kept) == 1 and not packet.is_keyframe:
            raise HardwareError("the stream does not start with a key frame")
        if self._kept_bytes > _MAX_KEPT_BYTES:
            raise HardwareError("the key frames are too far apart")
        if packet.is_discard:
            self._hidden.add(packet.pts)
        else:
            self._awaited[packet.pts] = packet.is_keyframe

    def _check_first(self, found: HardwareFrame) -> av.VideoFrame:
        """These codecs are exact, so any difference is a fault or an unwanted conversion."""
        try:
            first = next(f for each in (*self._kept, None) for f in self._cpu.decode(each))
        except (av.FFmpegError, StopIteration):
            raise HardwareError("the first frame is damaged") from None
        finally:
            self._cpu.flush_buffers()
        if first.is_corrupt or first.interlaced_frame:
            raise HardwareError("the first frame is damaged or interlaced")
        planes = planes_of(_as_frame(found, first))
        if found.pts != first.pts or not all(map(np.array_equal, planes, planes_of(first))):
            raise HardwareError("its first frame differs from the CPU's")
        # A stream that was cut at an open GOP starts with frames that no decoder can make.
        self._awaited = {pts: key for pts, key in self._awaited.items() if pts >= (first.pts or 0)}
        return first

    def _forget_packets(self, key_pts: int) -> None:
        """Keep one key frame more than needed: with intra refresh, a picture takes that long."""
        while self._last_key_pts is not None and (oldest := self._kept[0]):
            if oldest.pts == self._last_key_pts:
                break
            self._kept.popleft()
            self._kept_bytes -= oldest.size
            self._given.discard(oldest.pts)
        self._last_key_pts = key_pts


def _as_frame(found: HardwareFrame, like: av.VideoFrame) -> av.VideoFrame:
    """In the CPU's planar format, so that an engine sees no change when the CPU takes over."""
    frame = av.VideoFrame(like.width, like.height, like.format.name)
    frame.pts, frame.colorspace, frame.color_range = found.pts, like.colorspace, like.color_range
    targets = planes_of(frame)
    planes = YuvImage(found.planes).planar()
    if [(each.shape, each.dtype) for each in planes] != [(t.shape, t.dtype) for t in targets]:
        raise HardwareError("a frame has another size or format than the first")
    is_p010 = len(found.planes) == 2 and planes[0].itemsize > 1  # It fills the upper 10 bits.
    for target, plane in zip(targets, planes, strict=True):
        target[:] = plane >> 6 if is_p010 else plane
    return frame
