"""A network camera, through PyAV. Its errors and its log quote the address, so both are dropped."""

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import av
import av.logging

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import connections
from edgecrack_runtime.sources.connections import LostError
from edgecrack_runtime.sources.decoding import Upright, main_stream, open_container

T = TypeVar("T")

_OPTIONS = {"analyzeduration": "500000", "fpsprobesize": "0"}
# Over UDP a lost packet smears the picture until the next key frame, and smears look cracked.
_RTSP_OPTIONS = _OPTIONS | {"rtsp_flags": "prefer_tcp"}


class NetworkConnection:
    def __init__(self, address: str, label: str) -> None:
        limits = connections.OPEN_S, connections.STALL_S
        options = _RTSP_OPTIONS if address.startswith("rtsp") else _OPTIONS
        # This takes FFmpeg's log back from stderr, should the program have sent it there.
        av.logging.set_level(av.logging.get_level())
        self._container = _quietly(
            lambda: open_container(address, container_options=options, timeout=limits)
        )
        try:
            if address.startswith("http") and self._has_an_end():
                raise EdgecrackError(
                    f"{label} is a file, not a live stream. Download it, and use --video."
                )
            self._stream = main_stream(self._container, label)
        except EdgecrackError:
            self.close()
            raise
        self.stated_rate = float(self._stream.average_rate or self._stream.guessed_rate or 0)
        self.to_rgb = Upright(self._stream, label)
        # The stream's own decoder would be closed with the connection, under its user's hands.
        self._decoder = av.CodecContext.create(self._stream.codec_context.codec)
        self._decoder.extradata = self._stream.codec_context.extradata

    def receive(self) -> Iterator[tuple[Any, bool]]:
        last_s, packets = time.monotonic(), self._container.demux()
        while (packet := _quietly(lambda: next(packets, None))) is not None:
            if packet.stream is self._stream and packet.size:
                yield packet, packet.is_keyframe
                last_s = time.monotonic()
            elif time.monotonic() - last_s > connections.STALL_S:
                raise LostError("it sends sound or data, but no pictures")
        raise LostError("the stream ended")

    def decode(self, piece: Any) -> Any:
        assert isinstance(self._decoder, av.VideoCodecContext)
        try:
            pictures = self._decoder.decode(piece)
        except av.FFmpegError:
            return None
        return pictures[-1] if pictures and not pictures[-1].is_corrupt else None

    def close(self) -> None:
        _quietly(self._container.close)

    def _has_an_end(self) -> bool:
        if self._container.format.name == "hls":
            return bool(self._container.duration)
        return (self._container.size or 0) > 0


def _quietly(call: Callable[[], T]) -> T:
    """Raises LostError with no other error chained to it, and drops what FFmpeg logs meanwhile."""
    with av.logging.Capture():
        try:
            return call()
        except av.FFmpegError as error:
            cause = _cause(error)
        finally:
            # PyAV keeps the last message, to count its repeats and to add it to the next error.
            av.logging.log(av.logging.ERROR, "", "")
    raise LostError(cause)


def _cause(error: av.FFmpegError) -> str:
    if isinstance(error, av.error.ExitError):
        return "it does not answer"
    if isinstance(error, av.error.HTTPUnauthorizedError):
        return "it refuses the user name or password"
    return str(error.strerror)
