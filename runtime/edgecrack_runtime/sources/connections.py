"""One connection to a camera, from its opening until it is lost."""

import logging
import os
import re
from collections.abc import Iterator
from typing import Any, Protocol

import cv2
import numpy as np

from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

OPEN_S = 15.0
STALL_S = 5.0


class LostError(Exception):
    """The message is the cause, in a few words and without the address."""


class Connection(Protocol):
    """`receive` and `close` belong to one thread. The rest may be called from one other."""

    @property
    def stated_rate(self) -> float: ...

    def receive(self) -> Iterator[tuple[Any, bool]]:
        """Each frame as it comes, and whether it can be decoded alone. Ends in LostError."""

    def decode(self, piece: Any) -> Any:
        """None if it gives no sound picture."""

    def to_rgb(self, picture: Any) -> RgbImage: ...

    def close(self) -> None: ...


def connect(address: str, label: str) -> Connection:
    """Raises LostError where another try may help."""
    if re.search("[\0\ud800-\udfff]", address):  # Encoding it would fail, and quote it.
        raise EdgecrackError("The camera's address is not valid text. Write other bytes as %XX.")
    if re.match(r"(rtsps?|https?)://", address):
        from edgecrack_runtime.sources.network import NetworkConnection

        return NetworkConnection(address, label)
    silence_opencv()  # Its warnings repeat a pipeline, with any password.
    if address.isdecimal() and len(address) < 5:
        return _Device(cv2.VideoCapture(int(address)))
    if address.startswith("/dev/"):
        return _Device(cv2.VideoCapture(address, cv2.CAP_V4L2))
    if "appsink" not in address:
        raise EdgecrackError(
            f"{label} is no camera. Give an index, a path in /dev, an RTSP or HTTP address, or a "
            "GStreamer pipeline that ends in appsink. For a file, use --video."
        )
    if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
        raise EdgecrackError("This OpenCV has no GStreamer. Use the system's, as on a Jetson.")
    if label != address:
        # GStreamer's log and its graphs hold every setting, and pass by Python.
        for name in ("GST_DEBUG", "GST_DEBUG_DUMP_DOT_DIR"):
            if os.environ.pop(name, None):
                log.warning(f"{name} is ignored, since the pipeline may hold a secret.")
    limits = [cv2.CAP_PROP_READ_TIMEOUT_MSEC, round(1000 * STALL_S)]
    return _Device(cv2.VideoCapture(address, cv2.CAP_GSTREAMER, limits))


def silence_opencv() -> None:
    opencv_logs: Any = getattr(cv2.utils, "logging", cv2)  # The latter in JetPack's 4.8.
    opencv_logs.setLogLevel(0)


class _Device:
    """Through OpenCV, whose build on a Jetson reaches CSI cameras by GStreamer."""

    def __init__(self, capture: cv2.VideoCapture) -> None:
        if not capture.isOpened():
            raise LostError("it is not connected, in use, or not this user's to read")
        self._capture, self.stated_rate = capture, capture.get(cv2.CAP_PROP_FPS)

    def receive(self) -> Iterator[tuple[Any, bool]]:
        while (read := self._capture.read())[0]:
            yield read[1], True
        raise LostError("it gives no frames")

    def decode(self, piece: Any) -> Any:
        return piece

    def to_rgb(self, picture: Any) -> RgbImage:
        conversion = cv2.COLOR_GRAY2RGB if picture.ndim == 2 else cv2.COLOR_BGR2RGB
        return np.asarray(cv2.cvtColor(picture, conversion), np.uint8)

    def close(self) -> None:
        self._capture.release()
