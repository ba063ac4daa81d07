"""A connection to a USB or built-in camera, through OpenCV, and the choice of its mode."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.sources import CPU, silence_opencv
from edgecrack_runtime.sources.connections import ConnectionLostError
from edgecrack_runtime.yuv import BT601, Picture, YuvImage, planes_of

log = logging.getLogger(__name__)

_SIZES = Size(1920, 1080), Size(1280, 720), Size(640, 480)
"""A driver answers each with its nearest size, which may be a larger one."""
_DEFAULT_FPS, _MIN_FPS = 30, 15
"""Without compression, USB 2 carries only five frames of 1080p a second."""
_MJPG = "MJPG"


class CameraMode(NamedTuple):
    """What the user asked for."""

    size: Size | None = None
    fps: int | None = None


class UsbConnection:
    decoder = CPU

    def __init__(self, address: str, wanted: CameraMode) -> None:
        silence_opencv()
        if address.isdecimal():
            capture = cv2.VideoCapture(int(address))
        else:
            capture = cv2.VideoCapture(address, cv2.CAP_V4L2)
        if not capture.isOpened():
            raise ConnectionLostError(
                "it is not connected, it is in use, or this user may not read it"
            )
        self._capture, self._wanted = capture, wanted
        self._choose_mode()
        self.nominal_fps = capture.get(cv2.CAP_PROP_FPS)
        code = int(capture.get(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF
        self._fourcc = code.to_bytes(4, "little").decode("latin-1").strip()
        if self._fourcc == _MJPG and capture.get(cv2.CAP_PROP_BACKEND) == cv2.CAP_V4L2:
            # Then only the frames that are used get decoded, and they stay in YUV.
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        self._jpeg = av.CodecContext.create("mjpeg", "r")

    def announce_mode(self, size: Size) -> None:
        """`size` is that of a frame, because some drivers only repeat what they were asked for."""
        fps, wanted = self.nominal_fps, self._wanted
        mode = f"{size.width}×{size.height}" + (f" at {fps:.4g} FPS" if fps > 0 else "")
        mode += f" in {self._fourcc}" if self._fourcc.isalnum() else ""
        missed = []
        if wanted.size and wanted.size != size:
            missed.append(f"--camera-size {wanted.size.width}x{wanted.size.height}")
        if wanted.fps and fps > 0 and round(fps) != wanted.fps:
            missed.append(f"--camera-fps {wanted.fps}")
        if missed:
            log.warning(f"The camera has no mode for {' with '.join(missed)}. It gives {mode}.")
        else:
            log.info(f"The camera gives {mode}.")

    def receive(self) -> Iterator[tuple[Any, bool]]:
        while (read := self._capture.read())[0]:
            yield read[1], True
        raise ConnectionLostError("it gives no frames")

    def decode(self, packet: Any) -> Any:
        if len(packet) > 1:
            return packet
        assert isinstance(self._jpeg, av.VideoCodecContext)
        try:  # OpenCV gives a JPEG file as one row of bytes.
            return next(iter(self._jpeg.decode(av.Packet(packet.tobytes()))), None)
        except av.FFmpegError:
            return None

    def to_picture(self, picture: Any) -> Picture:
        if not isinstance(picture, av.VideoFrame):
            conversion = cv2.COLOR_GRAY2RGB if picture.ndim == 2 else cv2.COLOR_BGR2RGB
            return np.asarray(cv2.cvtColor(picture, conversion), np.uint8)
        step = {"420p": 1, "422p": 2}.get(picture.format.name[-4:])
        if not step or picture.width % 2 or picture.height % 2:
            return np.asarray(picture.to_ndarray(format="rgb24"), np.uint8)
        luma, *chroma = planes_of(picture)
        full_range = picture.color_range == ColorRange.JPEG
        return YuvImage((luma, *(each[::step] for each in chroma)), BT601, full_range)

    def close(self) -> None:
        self._capture.release()

    def _choose_mode(self) -> None:
        """The largest size up to 1080p that is fast enough, or else the largest of the fastest."""
        if self._wanted.size:
            self._ask_for(self._wanted.size)
            return
        enough_fps, scores = self._wanted.fps or _MIN_FPS, {}
        for asked in _SIZES:
            size, fps = self._ask_for(asked)
            fits = size.width <= _SIZES[0].width and size.height <= _SIZES[0].height
            if fits and (fps <= 0 or round(fps) >= enough_fps):
                return
            scores[asked] = fits, fps
        self._ask_for(max(scores, key=scores.__getitem__))

    def _ask_for(self, size: Size) -> tuple[Size, float]:
        """Returns the size and the rate that the driver grants. An unknown rate is 0 or less."""
        capture, mjpg = self._capture, int.from_bytes(_MJPG.encode(), "little")
        # The format decides which sizes there are, and the size which rates.
        capture.set(cv2.CAP_PROP_FOURCC, mjpg)
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, size.width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size.height)
        capture.set(cv2.CAP_PROP_FPS, self._wanted.fps or _DEFAULT_FPS)
        sides = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        return Size(*map(round, sides)), capture.get(cv2.CAP_PROP_FPS)
