"""A network camera, through PyAV. Its errors quote the address, so none of them is passed on."""

import time
from collections.abc import Iterator
from typing import Any

import av

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import connections
from edgecrack_runtime.sources.connections import LostError
from edgecrack_runtime.sources.decoded import Upright, main_stream, open_container

_OPTIONS = {
    # Over UDP a lost packet smears the picture until the next key frame, and smears look cracked.
    "rtsp_flags": "prefer_tcp",
    "analyzeduration": "500000",
    "fpsprobesize": "0",
}


class NetworkConnection:
    def __init__(self, address: str, label: str) -> None:
        limits = connections.OPEN_S, connections.STALL_S
        try:
            self._container = open_container(address, container_options=_OPTIONS, timeout=limits)
        except av.FFmpegError as error:
            raise LostError(_cause(error)) from None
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
        last_s = time.monotonic()
        try:
            for packet in self._container.demux():
                if packet.stream is self._stream and packet.size:
                    yield packet, packet.is_keyframe
                    last_s = time.monotonic()
                elif time.monotonic() - last_s > connections.STALL_S:
                    raise LostError("it sends sound or data, but no pictures")
        except av.FFmpegError as error:
            raise LostError(_cause(error)) from None
        raise LostError("the stream ended")

    def decode(self, piece: Any) -> Any:
        assert isinstance(self._decoder, av.VideoCodecContext)
        try:
            pictures = self._decoder.decode(piece)
        except av.FFmpegError:
            return None
        return pictures[-1] if pictures and not pictures[-1].is_corrupt else None

    def close(self) -> None:
        self._container.close()

    def _has_an_end(self) -> bool:
        if self._container.format.name == "hls":
            return bool(self._container.duration)
        return (self._container.size or 0) > 0


def _cause(error: av.FFmpegError) -> str:
    if isinstance(error, av.error.ExitError):
        return "it does not answer"
    if isinstance(error, av.error.HTTPUnauthorizedError):
        return "it refuses the user name or password"
    return str(error.strerror)
