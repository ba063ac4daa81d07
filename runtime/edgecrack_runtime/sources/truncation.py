"""Whether a video file ends in the middle of something, going by its container's own framing.

A live recording states no duration to hold its frames against, and FFmpeg drops a torn last piece
without an error. Each check here walks the headers of one container's pieces.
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
_UNFRAMED = "h264", "hevc", "mpeg", "mpegts"
"""Formats that do not state the length of a frame."""
_REFERENCES = 8
_TS_SYNC = b"G"
_RIFF_UNKNOWN = 0xFFFFFFFF


class Tail:
    """Is shown each packet of a file's main stream, and then judges the file's end."""

    def __init__(self, path: Path, format_name: str, stream: av.VideoStream) -> None:
        self._path, self._format = path, format_name.partition(",")[0]
        self._codec = stream.codec_context
        self._last: av.Packet[Any] | None = None
        self._keys: list[av.Packet[Any]] = []
        """The first key frame and the newest, which hold the decoder's settings."""
        self._recent: deque[av.Packet[Any]] = deque(maxlen=_REFERENCES)
        """Between the newest key frame and the last frame."""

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
        if self._codec.name not in ("h264", "hevc") or self._format not in _UNFRAMED:
            return False
        # These decoders may read past the end of a torn frame without an error. Only then does the
        # picture depend on what follows it.
        last = bytes(self._last)
        return self._checksums(last) != self._checksums(last + b"\xaa" * 64)

    def _checksums(self, last: bytes) -> list[int]:
        """Of the last few frames. Those they refer to may be missing: they need only be parsed."""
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
    """Without the padding of each row."""
    plane, depth = picture.planes[0], picture.format.components[0].bits
    rows = np.frombuffer(bytes(plane), np.uint8).reshape(-1, plane.line_size)
    return rows[:, : picture.width * (1 if depth <= 8 else 2)].tobytes()


def _read(file: BinaryIO, offset: int, count: int) -> bytes:
    file.seek(offset)
    return file.read(count)


def _is_padding(file: BinaryIO, offset: int) -> bool:
    """Whether zeros start here and fill the rest, as in a file that was allocated beforehand.

    Those that start well within the piece before are the part of it that a power cut took.
    """
    around = _read(file, max(0, offset - 16), 32)
    if any(around[16:]) or not any(around):
        return False
    return all(block == bytes(len(block)) for block in iter(lambda: file.read(1 << 20), b""))


def _matroska(file: BinaryIO, length: int, last_packet: int) -> bool:
    offset, stated_end, has_duration, has_room_for_it = 0, None, False, False
    info_end = 0
    while offset < min(length, stated_end or length):
        if (element := _ebml_element(_read(file, offset, 12))) is None:
            if not stated_end and _is_padding(file, offset):
                break
            return offset > last_packet  # If frames follow, the end is elsewhere.
        kind, header, size = element
        if offset < info_end:
            has_duration |= kind == _DURATION
            has_room_for_it |= kind == _VOID
        offset += header
        if kind == _SEGMENT:
            stated_end = offset + size if size else None
        elif kind == _INFO and size:
            info_end = offset + size
        elif size is not None:
            offset += size
            if offset > length:
                return kind not in (_CUES, _TAGS, _SEEK_HEAD, _VOID)  # These follow the frames.
    if stated_end:
        return stated_end > length
    # FFmpeg leaves room for the duration only where it means to come back and write it.
    return has_room_for_it and not has_duration


def _ebml_element(data: bytes) -> tuple[int, int, int | None] | None:
    """Its ID, the length of its header and that of its content, which may be unknown."""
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


def _mp4(file: BinaryIO, length: int, last_packet: int) -> bool:
    """Only a fragmented one. Any other counts its frames, and cameras append all sorts to it."""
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


def _mpegts(file: BinaryIO, length: int, last_packet: int) -> bool:
    """Whether the last packet is short. What a dashcam appends after a whole one is no packet."""
    tail = _read(file, max(0, length - 2048), 2048)

    def packets_start(before_end: int, step: int) -> bool:
        return tail[-before_end::-step][:6] == _TS_SYNC * 6

    # Camcorders put 4 bytes before each packet, and broadcasts 16 after it.
    forms = (188, 188), (188, 192), (204, 204)
    if any(packets_start(whole, step) for whole, step in forms):
        return False
    return any(packets_start(left, step) for _, step in forms for left in range(1, step + 1))


def _avi(file: BinaryIO, length: int, last_packet: int) -> bool:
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
        # FFmpeg leaves the count of frames at 0 only where it means to come back and write it.
        return head.partition(b"vids")[2][28:32] == bytes(4)
    return is_open and head[4:8] != bytes(4)


def _flv(file: BinaryIO, length: int, last_packet: int) -> bool:
    head = _read(file, 0, 4096)
    stated = head.partition(b"\x08filesize\x00")[2][:8]
    stated_end = struct.unpack(">d", stated)[0] if len(stated) == 8 else 0
    offset = int.from_bytes(head[5:9], "big") + 4
    while offset < length and not _is_padding(file, offset):
        header = _read(file, offset, 4)
        if header[0] & 0x1F not in (8, 9, 18):  # Sound, picture and script.
            return offset > last_packet and offset != stated_end
        offset += 11 + int.from_bytes(header[1:].ljust(3, b"\0"), "big") + 4
    # Some writers leave out the four bytes that close the last tag.
    return stated_end > offset + 4 or (offset > length and offset != length + 4)


def _asf(file: BinaryIO, length: int, last_packet: int) -> bool:
    """The header and the data that follows it each state their size."""
    header = min(length, int.from_bytes(_read(file, 16, 8), "little"))
    return header + int.from_bytes(_read(file, header + 16, 8), "little") > length


_CHECKS: dict[str, Callable[[BinaryIO, int, int], bool]] = {
    "asf": _asf,
    "avi": _avi,
    "flv": _flv,
    "live_flv": _flv,
    "matroska": _matroska,
    "mov": _mp4,
    "mpegts": _mpegts,
}
