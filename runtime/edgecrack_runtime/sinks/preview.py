"""The newest overlay and the run's counters, for a browser.

Viewers ask for each picture, and their own threads draw it. The run only leaves its newest
result here, so a slow viewer costs it nothing.
"""

import json
import threading
import time
from pathlib import Path

import cv2

from edgecrack_runtime.arrays import size_of
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.sinks.drawing import draw_cracks
from edgecrack_runtime.sinks.web import WebServer
from edgecrack_runtime.sources import Source
from edgecrack_runtime.statistics import Statistics

LONGEST_SIDE_PX = 1280
MOST_PICTURES_A_SECOND = 10
"""However many viewers ask."""


class PreviewSink:
    def __init__(self, place: int | str, source: Source, statistics: Statistics) -> None:
        self._source, self._statistics = source, statistics
        self._newest: tuple[FrameResult, float] | None = None
        self._drawing = threading.Lock()
        self._jpeg, self._drawn_s, self._drawn_index = b"", 0.0, -1
        routes = {
            "/": ("text/html; charset=utf-8", Path(__file__).with_suffix(".html").read_bytes),
            "/status.json": ("application/json", self._status),
            "/frame.jpg": ("image/jpeg", self._picture),
        }
        self._server = WebServer(place, routes)
        self.url = self._server.url

    def __enter__(self) -> "PreviewSink":
        self._server.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.close()

    def write(self, result: FrameResult) -> None:
        self._newest = result, time.monotonic()

    def _status(self) -> bytes:
        status: dict[str, object] = {"source": self._source.label, "frames": 0}
        if newest := self._newest:
            status |= {
                "frames": self._statistics.frames,
                "fps": self._statistics.fps,
                "dropped_frames": self._source.dropped_frames,
                "gaps": len(self._source.gaps),
                "age_s": time.monotonic() - newest[1],
                "crack_fraction": newest[0].topology.crack_fraction,
                "length_px": newest[0].topology.length_px,
            }
        return json.dumps(status).encode()

    def _picture(self) -> bytes:
        with self._drawing:
            time.sleep(max(0, self._drawn_s + 1 / MOST_PICTURES_A_SECOND - time.monotonic()))
            if self._newest and (result := self._newest[0]).frame.index != self._drawn_index:
                self._drawn_s, self._drawn_index = time.monotonic(), result.frame.index
                self._jpeg = _as_jpeg(result)
            return self._jpeg


def _as_jpeg(result: FrameResult) -> bytes:
    image = result.frame.image
    if (scale := LONGEST_SIDE_PX / max(image.shape)) < 1:
        size = [max(1, round(side * scale)) for side in size_of(image)]
        image = cv2.resize(image, size).astype("uint8", copy=False)
    drawn = cv2.cvtColor(draw_cracks(image, result.mask, result.region), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", drawn, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
