"""The interface of one connection to a camera, and its implementation with OpenCV."""

import logging
import os
from collections.abc import Iterator
from typing import Any, Protocol

import cv2
import numpy as np

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import silence_opencv
from edgecrack_runtime.yuv import Picture

log = logging.getLogger(__name__)

OPEN_TIMEOUT_S = 15.0
READ_TIMEOUT_S = 5.0


class ConnectionLostError(Exception):
    """Reconnecting may help. The message is a short cause, and never includes the address."""


class Connection(Protocol):
    """One thread calls `receive` and `close`. One other thread may call the other methods."""

    @property
    def nominal_fps(self) -> float: ...

    def receive(self) -> Iterator[tuple[Any, bool]]:
        """Yield each packet, and whether it is a key frame. Ends with ConnectionLostError."""

    def decode(self, packet: Any) -> Any:
        """The decoded picture, or None if the packet gives no intact one."""

    def to_picture(self, picture: Any) -> Picture: ...

    def close(self) -> None: ...


class OpenCVConnection:
    """A local device or a GStreamer pipeline, which is how a Jetson reads a CSI camera."""

    def __init__(self, address: str, label: str) -> None:
        capture = _open_capture(address, label)
        if not capture.isOpened():
            raise ConnectionLostError(
                "it is not connected, it is in use, or this user may not read it"
            )
        self._capture, self.nominal_fps = capture, capture.get(cv2.CAP_PROP_FPS)

    def receive(self) -> Iterator[tuple[Any, bool]]:
        while (read := self._capture.read())[0]:
            yield read[1], True
        raise ConnectionLostError("it gives no frames")

    def decode(self, packet: Any) -> Any:
        return packet

    def to_picture(self, picture: Any) -> Picture:
        conversion = cv2.COLOR_GRAY2RGB if picture.ndim == 2 else cv2.COLOR_BGR2RGB
        return np.asarray(cv2.cvtColor(picture, conversion), np.uint8)

    def close(self) -> None:
        self._capture.release()


def _open_capture(address: str, label: str) -> cv2.VideoCapture:
    silence_opencv()  # Its warnings quote the pipeline, with any password in it.
    if address.isdecimal() and len(address) < 5:
        return cv2.VideoCapture(int(address))
    if address.startswith("/dev/"):
        return cv2.VideoCapture(address, cv2.CAP_V4L2)
    if "appsink" not in address:
        raise EdgecrackError(
            f"{label} is not a camera. Give an index, a path in /dev, an RTSP or HTTP address, or "
            "a GStreamer pipeline that ends in appsink. For a file, use --video."
        )
    if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        raise EdgecrackError(
            "This build of OpenCV has no GStreamer. Use the system's OpenCV, as on a Jetson."
        )
    if label != address:
        # GStreamer writes every setting to its log and its graphs, where we cannot redact it.
        for name in ("GST_DEBUG", "GST_DEBUG_DUMP_DOT_DIR"):
            if os.environ.pop(name, None):
                log.warning(f"{name} is ignored, since the pipeline may hold a secret.")
    timeouts = [cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(1000 * READ_TIMEOUT_S)]
    return cv2.VideoCapture(address, cv2.CAP_GSTREAMER, timeouts)
