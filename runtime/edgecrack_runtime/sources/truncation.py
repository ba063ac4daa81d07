"""Detects a truncated video file from the structure of its container.

A live recording has no duration in its header to compare with, and FFmpeg drops an incomplete last
chunk without an error. So for each container format, a function here walks the chunk headers. It
takes the file, its length, and the position of the last video packet.
"""

import os
import struct
import zlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

_SEGMENT, _INFO, _CLUSTER, _VOID = 0x18538067, 0x1549A966, 0x1F43B675, 0xEC
_CUES, _TAGS, _SEEK_HEAD = 0x1C53BB6B, 0x1254C367, 0x114D9B74
_DURATION = 0x4489
_UNFRAMED_FORMATS = "h264", "hevc", "mpeg", "mpegts"
"""Formats that do not record the length of a frame."""
_MAX_RECENT_PACKETS = 8
_TS_SYNC = b"G"
_RIFF_UNKNOWN = 0xFFFFFFFF


class TruncationCheck:
    """Call `add` with each packet of the video stream, and then `is_truncated`."""

    def __init__(self, path: Path, format_name: str, stream: av.VideoStream) -> None:
        self._path, self._format = path, format_name.partition(",")[0]
        self._codec = stream.codec_context
        self._last: av.Packet[Any] | None = None
        self._keys: list[av.Packet[Any]] = []
        """The first and the latest key frame, which hold the decoder's settings."""
        self._recent: deque[av.Packet[Any]] = deque(maxlen=_MAX_RECENT_PACKETS)
        """The last few packets between the latest key frame and the last frame."""

    def add(self, packet: "av.Packet[Any]") -> None:
        if self._last is not None and self._last.is_keyframe:
            self._keys = [*self._keys[:1], self._last]
            self._recent.clear()
        elif self._last is not None:
            self._recent.append(self._last)
        self._last = packet

    def is_truncated(self) -> bool:
        if self._last is None:
            return False
        if self._format in ("mjpeg", "jpeg_pipe"):
            data = bytes(self._last)
            return data.rfind(b"\xff\xd9") < data.rfind(b"\xff\xda")  # A scan without its end.
        if check := _CHECKS.get(self._format):
            with self._path.open("rb") as file:
                if check(file, os.fstat(file.fileno()).st_size, self._last.pos or 0):
                    return True
        if self._codec.name not in ("h264", "hevc") or self._format not in _UNFRAMED_FORMATS:
            return False
        # These decoders may read past the end of a truncated frame without an error. Only in that
        # case does the picture depend on the bytes that follow the frame.
        last = bytes(self._last)
        return self._checksums(last) != self._checksums(last + b"\xaa" * 64)

    def _checksums(self, last: bytes) -> list[int]:
        """Checksums of the last few frames. Missing reference frames do not affect the test."""
        decoder = av.CodecContext.create(self._codec.name, "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.extradata, decoder.thread_count = self._codec.extradata, 1
        decoder.options = {"flags": "+output_corrupt", "ec": "0"}  # Concealment would hide it.
        checksums = []
        for packet in (*self._keys, *self._recent, av.Packet(last), None):
            with suppress(av.FFmpegError):
                checksums += [zlib.crc32(_luma(picture)) for picture in decoder.decode(packet)]
        return checksums


def _luma(picture: av.VideoFrame) -> bytes:
    """The luma plane, without the padding of each row."""
    plane, depth = picture.planes[0], picture.format.components[0].bits
    rows = np.frombuffer(bytes(plane), np.uint8).reshape(-1, plane.line_size)
    return rows[:, : picture.width * (1 if depth <= 8 else 2)].tobytes()


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _is_padding(file: BinaryIO, offset: int) -> bool:
    """Whether zeros start here and fill the rest of the file, as in a preallocated one.

    Zeros that start well inside the previous chunk are not padding, but data lost in a power cut.
    """
    around = _read(file, max(0, offset - 16), 32)
    if any(around[16:]) or not any(around):
        return False
    return all(block == bytes(len(block)) for block in iter(lambda: file.read(1 << 20), b""))


def _matroska_is_truncated(file: BinaryIO, length: int, last_packet: int) -> bool:
    offset, declared_end, has_duration, has_placeholder = 0, None, False, False
    info_end = 0
    while offset < min(length, declared_end or length):
        if (element := _ebml_element(_read(file, offset, 12))) is None:
            if not declared_end and _is_padding(file, offset):
                break
            return offset > last_packet  # If frames follow, the end is elsewhere.
        kind, header, size = element
        if offset < info_end:
            has_duration |= kind == _DURATION
            has_placeholder |= kind == _VOID
        offset += header
        if kind == _SEGMENT:
            declared_end = offset + size if size else None
        elif kind == _INFO and size:
            info_end = offset + size
        elif size is not None:
            offset += size
            if offset > length:
                return kind not in (_CUES, _TAGS, _SEEK_HEAD, _VOID)  # These follow the frames.
    if declared_end:
        return declared_end > length
    # FFmpeg leaves a placeholder for the duration only if it intends to fill it in at the end.
    return has_placeholder and not has_duration


def _ebml_element(data: bytes) -> tuple[int, int, int | None] | None:
    """An element's ID, the length of its header, and the length of its content if that is known."""
    id_bytes = 9 - data[0].bit_length()
    if id_bytes > 4 or len(data) <= id_bytes:
        return None
    size_bytes = 9 - data[id_bytes].bit_length()
    header = id_bytes + size_bytes
    if size_bytes > 8 or len(data) < header:
        return None
    unknown = (1 << 7 * size_bytes) - 1
    size = int.from_bytes(data[id_bytes:header], "big") & unknown
    return int.from_bytes(data[:id_bytes], "big"), header, None if size == unknown else size


def _mp4_is_truncated(file: BinaryIO, length: int, last_packet: int) -> bool:
    """Only for fragmented MP4. Any other has a frame count, and cameras append data to it."""
    offset, is_fragmented, awaits_data = 0, False, False
    while offset < length and not _is_padding(file, offset):
        header = _read(file, offset, 16)
        if len(header) < 8:
            return is_fragmented
        size, kind = struct.unpack_from(">I4s", header)
        if size == 1:
            size = int.from_bytes(header[8:], "big")
        elif size == 0 and kind == b"mdat":
            size = length - offset
        is_fragmented |= kind == b"moof"
        if size < 8 or offset + size > length:
            return is_fragmented and (awaits_data or kind in (b"moof", b"mdat", bytes(4)))
        awaits_data = kind == b"moof" or (awaits_data and kind != b"mdat")
        offset += size
    return awaits_data


def _mpegts_is_truncated(file: BinaryIO, length: int, last_packet: int) -> bool:
    """Whether the last packet is incomplete. Data that a dashcam appends is not a packet."""
    tail = _read(file, max(0, length - 2048), 2048)

    def packets_start(before_end: int, step: int) -> bool:
        return tail[-before_end::-step][:6] == _TS_SYNC * 6

    # Camcorders put 4 bytes before each packet, and broadcasts 16 after it.
    forms = (188, 188), (188, 192), (204, 204)
    if any(packets_start(whole, step) for whole, step in forms):
        return False
    return any(packets_start(left, step) for _, step in forms for left in range(1, step + 1))


def _avi_is_truncated(file: BinaryIO, length: int, last_packet: int) -> bool:
    offset, is_open = 0, False
    while offset < length and not _is_padding(file, offset):
        header = _read(file, offset, 12)
        if len(header) < 8 or not header[:4].replace(b" ", b"0").isalnum():
            return is_open and offset > last_packet
        kind, size = struct.unpack_from("<4sI", header)
        end = offset + 8 + size
        if kind == b"RIFF":
            is_open = not size or end > length
            offset = offset + 12 if is_open else end + size % 2
        elif kind == b"LIST" and (size <= 4 or end > length):
            offset += 12
        elif end > length:
            return is_open and kind != b"idx1"  # The index follows the frames.
        else:
            offset = end + size % 2
    head = _read(file, 0, 4096)
    if int.from_bytes(head[4:8], "little") == _RIFF_UNKNOWN:
        # FFmpeg leaves the frame count at 0 only if it intends to fill it in at the end.
        return head.partition(b"vids")[2][28:32] == bytes(4)
    return is_open and head[4:8] != bytes(4)


def _flv_is_truncated(file: BinaryIO, length: int, last_packet: int) -> bool:
    head = _read(file, 0, 4096)
    declared = head.partition(b"\x08filesize\x00")[2][:8]
    declared_end = struct.unpack(">d", declared)[0] if len(declared) == 8 else 0
    offset = int.from_bytes(head[5:9], "big") + 4
    while offset < length and not _is_padding(file, offset):
        header = _read(file, offset, 4)
        if header[0] & 0x1F not in (8, 9, 18):  # Audio, video and script tags.
            return offset > last_packet and offset != declared_end
        offset += 11 + int.from_bytes(header[1:].ljust(3, b"\0"), "big") + 4
    # Some writers leave out the four bytes that close the last tag.
    return declared_end > offset + 4 or (offset > length and offset != length + 4)


def _asf_is_truncated(file: BinaryIO, length: int, last_packet: int) -> bool:
    """The header and the data that follows it each declare their size."""
    header = min(length, int.from_bytes(_read(file, 16, 8), "little"))
    return header + int.from_bytes(_read(file, header + 16, 8), "little") > length


_CHECKS: dict[str, Callable[[BinaryIO, int, int], bool]] = {
    "asf": _asf_is_truncated,
    "avi": _avi_is_truncated,
    "flv": _flv_is_truncated,
    "live_flv": _flv_is_truncated,
    "matroska": _matroska_is_truncated,
    "mov": _mp4_is_truncated,
    "mpegts": _mpegts_is_truncated,
}
