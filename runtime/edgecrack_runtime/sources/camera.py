"""A live camera, through OpenCV, whose build on a Jetson reaches CSI cameras by GStreamer."""

import os
import re
import threading
import time
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import cv2
import numpy as np

from edgecrack_runtime.arrays import RgbImage, size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import Frame

STALL_S = 10
_CREDENTIALS = re.compile(r"(?<=://)\S*(?=@)")
_SECRET_SETTING = re.compile(r"""(?i)((?:pass\w*|pwd?|token|key)=)("[^"]*"|'[^']*'|[^&\s]*)""")


def without_secrets(address: str) -> str:
    return _SECRET_SETTING.sub(r"\1***", _CREDENTIALS.sub("***", address))


class CameraSource:
    """Always the newest frame: those that arrive while the pipeline is busy are dropped."""

    expected_frames = None

    def __init__(self, address: str, every: int = 1) -> None:
        self._address, self.label, self._every = address, without_secrets(address), every
        self.dropped_frames = 0
        self._arrived = threading.Condition()
        self._newest: tuple[int, Fraction, RgbImage] | None = None
        self._ended = False
        capture = self._open()
        try:
            got, image = capture.read()
            stated_rate = capture.get(cv2.CAP_PROP_FPS)
        finally:
            capture.release()
        if not got:
            raise EdgecrackError(f"The camera {self.label} opens, but gives no frame.")
        self.frame_size = size_of(np.asarray(image, np.uint8))
        # Streams state nonsense, such as their clock's 90,000. Each frame has its own time anyway.
        self.rate = Fraction(round(stated_rate) if 1 <= stated_rate <= 240 else 30, every)

    def __enter__(self) -> "CameraSource":
        self._reader = threading.Thread(
            target=self._read, args=(self._open(),), name="camera", daemon=True
        )
        self._reader.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._reader.join(STALL_S)

    def __iter__(self) -> Iterator[Frame]:
        first: tuple[int, Fraction] | None = None
        taken = 0
        while newest := self._take():
            number, clock_s, image = newest
            first = first or (number, clock_s)
            index = number - first[0]
            self.dropped_frames, taken = index // self._every - taken, taken + 1
            rgb = np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2RGB), np.uint8)
            yield Frame(index, f"{index:06}", f"{index:06}", clock_s - first[1], rgb)
        raise EdgecrackError(f"The camera {self.label} stopped giving frames.")

    def _take(self) -> tuple[int, Fraction, RgbImage] | None:
        with self._arrived:
            # A frame that --every passes over still shows that the camera is alive.
            while not (self._newest or self._ended) and self._arrived.wait(STALL_S):
                pass
            newest, self._newest = self._newest, None
        return newest

    def _read(self, capture: cv2.VideoCapture) -> None:
        try:
            number = 0
            while not self._ended and (read := capture.read())[0]:
                clock_s = Fraction(time.monotonic_ns(), 10**9)
                with self._arrived:
                    if number % self._every == 0:
                        self._newest = number, clock_s, np.asarray(read[1], np.uint8)
                    self._arrived.notify()
                number += 1
        finally:
            self.stop()
            capture.release()

    def stop(self) -> None:
        with self._arrived:
            self._ended = True
            self._arrived.notify()

    def _open(self) -> cv2.VideoCapture:
        address = self._address
        # Their warnings repeat the address, with its password.
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        opencv_logs: Any = getattr(cv2.utils, "logging", cv2)  # The latter in JetPack's 4.8.
        opencv_logs.setLogLevel(0)
        if address.isdecimal():
            capture = cv2.VideoCapture(int(address))
        elif address.startswith("/dev/"):
            capture = cv2.VideoCapture(address, cv2.CAP_V4L2)
        elif re.match(r"(rtsps?|https?)://", address):
            limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, cv2.CAP_PROP_READ_TIMEOUT_MSEC]
            settings = [value for limit in limits for value in (limit, 1000 * STALL_S)]
            capture = cv2.VideoCapture(address, cv2.CAP_FFMPEG, settings)
        elif "appsink" not in address:
            raise EdgecrackError(
                f"{self.label} is no camera. Give an index, a path in /dev, an RTSP or HTTP "
                "address, or a GStreamer pipeline that ends in appsink. For a file, use --video."
            )
        elif cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            capture = cv2.VideoCapture(address, cv2.CAP_GSTREAMER)
        else:
            raise EdgecrackError("This OpenCV has no GStreamer. Use the system's, as on a Jetson.")
        if not capture.isOpened():
            raise EdgecrackError(
                f"The camera {self.label} cannot be opened. Check that it is connected, that no "
                "other program holds it, and that this user may read it."
            )
        return capture
