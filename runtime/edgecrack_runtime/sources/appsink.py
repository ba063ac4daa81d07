"""A connection to a GStreamer pipeline, which is how a Jetson reads a CSI camera."""

import logging
import os
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np

from edgecrack_runtime.arrays import check_pixels
from edgecrack_runtime.gstreamer import GStreamerError, NegotiationError, Pipeline, Sample
from edgecrack_runtime.sources import connections
from edgecrack_runtime.sources.connections import ConnectionLostError
from edgecrack_runtime.yuv import BT601, BT709, BT2020, Picture, YuvImage, to_rgb

log = logging.getLogger(__name__)

_TO_RGB = {
    "BGR": cv2.COLOR_BGR2RGB,
    "BGRx": cv2.COLOR_BGRA2RGB,
    "BGRA": cv2.COLOR_BGRA2RGB,
    "RGBx": cv2.COLOR_RGBA2RGB,
    "RGBA": cv2.COLOR_RGBA2RGB,
    "GRAY8": cv2.COLOR_GRAY2RGB,
}
_FORMATS = "NV12", "I420", "RGB", *_TO_RGB
_MATRICES = {"bt709": BT709, "smpte240m": BT709, "bt2020": BT2020}


class AppsinkConnection:
    decoder = "gstreamer"

    def __init__(self, description: str, label: str) -> None:
        self._label, self.nominal_fps = label, 0.0
        if secret := label != description:
            # GStreamer writes every setting to its log and its graphs, where we cannot redact it.
            for name in ("GST_DEBUG", "GST_DEBUG_DUMP_DOT_DIR"):
                if os.environ.pop(name, None):
                    log.warning(f"{name} is ignored, since the pipeline may hold a secret.")
        caps = f"video/x-raw,format={{{','.join(_FORMATS)}}}"
        try:
            self._pipeline = Pipeline(description, sink_caps=caps, secret=secret)
        except GStreamerError as error:
            raise _lost(error) from None

    def receive(self) -> Iterator[tuple[Any, bool]]:
        timeout_s = connections.OPEN_TIMEOUT_S
        try:
            while sample := self._pipeline.pull(timeout_s):
                info, timeout_s = sample.video_info, connections.READ_TIMEOUT_S
                self.nominal_fps = info.fps_n / (info.fps_d or 1)
                yield (sample, sample.planes()), True
        except GStreamerError as error:
            raise _lost(error) from None
        ended = self._pipeline.has_ended
        raise ConnectionLostError("the stream ended" if ended else "it gives no frames")

    def decode(self, packet: Any) -> Any:
        return packet

    def to_picture(self, picture: tuple[Sample, tuple[Any, ...]]) -> Picture:
        sample, planes = picture
        info = sample.video_info
        check_pixels((info.width, info.height), f"A frame of {self._label}")
        if info.finfo.name in _TO_RGB:
            return np.asarray(cv2.cvtColor(planes[0], _TO_RGB[info.finfo.name]), np.uint8)
        if len(planes) == 1:
            return np.array(planes[0])
        # Where the caps name no matrix, GStreamer guesses by the size. NVIDIA's NV12 is BT.601.
        is_tagged = sample.caps.get_structure(0).has_field("colorimetry")
        matrix = _MATRICES.get(info.colorimetry.matrix.value_nick, BT601) if is_tagged else BT601
        image = YuvImage(planes, matrix, info.colorimetry.range.value_nick == "0-255")
        return to_rgb(image) if info.width % 2 or info.height % 2 else image

    def close(self) -> None:
        self._pipeline.close()


def _lost(error: GStreamerError) -> ConnectionLostError:
    if not isinstance(error, NegotiationError):
        return ConnectionLostError(str(error))
    return ConnectionLostError(
        f"{error}. The appsink takes video/x-raw in {', '.join(_FORMATS)}, so put videoconvert "
        "before it, or nvvidconv on a Jetson"
    )
