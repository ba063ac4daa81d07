"""A connection to an RTSP or HTTP camera, through PyAV.

FFmpeg's errors and log messages quote the address with its password, so both are discarded.
"""

import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import count
from typing import Any, TypeVar

import av
import av.logging

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import connections
from edgecrack_runtime.sources.connections import ConnectionLostError
from edgecrack_runtime.sources.decoders import Decoded, Decoder
from edgecrack_runtime.sources.decoding import PictureConverter, open_container, select_stream
from edgecrack_runtime.yuv import Picture

T = TypeVar("T")

_OPTIONS = {"analyzeduration": "500000", "fpsprobesize": "0"}
# Over UDP, a lost packet smears the frames up to the next key frame, and smears look like cracks.
_RTSP_OPTIONS = _OPTIONS | {"rtsp_flags": "prefer_tcp"}


class NetworkConnection:
    def __init__(self, address: str, label: str, decoder: str) -> None:
        timeouts = connections.OPEN_TIMEOUT_S, connections.READ_TIMEOUT_S
        options = _RTSP_OPTIONS if address.startswith("rtsp") else _OPTIONS
        # If the program has sent FFmpeg's log to stderr, this routes it through Python again.
        av.logging.set_level(av.logging.get_level())
        self._container = _call_redacted(
            lambda: open_container(address, container_options=options, timeout=timeouts)
        )
        try:
            if address.startswith("http") and self._is_file():
                raise EdgecrackError(
                    f"{label} is a file, not a live stream. Download it, and use --video."
                )
            self._stream = select_stream(self._container, label)
            self._decoder = Decoder(self._stream, decoder, label, live=True)
        except EdgecrackError:
            self.close()
            raise
        self.nominal_fps = float(self._stream.average_rate or self._stream.guessed_rate or 0)
        self._converter = PictureConverter(self._stream, label)
        self._numbers = None if self._stream.codec_context.has_b_frames else count()

    @property
    def decoder(self) -> str:
        return self._decoder.name

    def receive(self) -> Iterator[tuple[Any, bool]]:
        last_s, packets = time.monotonic(), self._container.demux()
        while (packet := _call_redacted(lambda: next(packets, None))) is not None:
            if packet.stream is self._stream and packet.size:
                yield packet, packet.is_keyframe
                last_s = time.monotonic()
            elif time.monotonic() - last_s > connections.READ_TIMEOUT_S:
                raise ConnectionLostError("it sends sound or data, but no pictures")
        raise ConnectionLostError("the stream ended")

    def decode(self, packet: Any) -> Any:
        if self._numbers:
            # Hardware needs timestamps, and a camera's may be missing. They only give the order.
            packet.time_base, packet.pts, packet.dts = Fraction(1, 30), next(self._numbers), None
        try:
            pictures = [each for each in self._decoder.decode(packet) if each]
        except av.FFmpegError:
            return None
        return pictures[-1] if pictures and not pictures[-1].frame.is_corrupt else None

    def to_picture(self, picture: Decoded) -> Picture:
        return self._converter(*picture)

    def close(self) -> None:
        _call_redacted(self._container.close)

    def _is_file(self) -> bool:
        if self._container.format.name == "hls":
            return bool(self._container.duration)
        return (self._container.size or 0) > 0


def _call_redacted(call: Callable[[], T]) -> T:
    """Call PyAV and discard its log. An error becomes a ConnectionLostError with no chained one."""
    with av.logging.Capture():
        try:
            return call()
        except av.FFmpegError as error:
            cause = _describe_error(error)
        finally:
            # PyAV keeps the last message, to count its repeats and to add it to the next error.
            av.logging.log(av.logging.ERROR, "", "")
    raise ConnectionLostError(cause)


def _describe_error(error: av.FFmpegError) -> str:
    if isinstance(error, av.error.ExitError):
        return "it does not answer"
    if isinstance(error, av.error.HTTPUnauthorizedError):
        return "it refuses the user name or password"
    return str(error.strerror)
