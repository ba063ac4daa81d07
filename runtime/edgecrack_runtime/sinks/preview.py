"""The newest overlay and the run's counters, for a browser.

Viewers ask for each picture, and their own threads draw it. The run only leaves its newest
result here, so a slow viewer costs it nothing.
"""

import ipaddress
import json
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

import cv2

from edgecrack_runtime.arrays import size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.sinks.images import draw_cracks
from edgecrack_runtime.sources import Source
from edgecrack_runtime.statistics import Statistics

# A web server for a few fixed routes.

Routes = Mapping[str, tuple[str, Callable[[], bytes]]]
"""By path: the media type, and what makes the content. No content is a 404."""

_PLACE = re.compile(r"(?:\[?(?P<host>[^\[\]\s]+?)\]?:)?(?P<port>[0-9]{1,5})")
_OWN_NAME = re.compile(r"(?i)(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")
_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src blob: data:; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'"
)


class WebServer(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # On Windows it would share a port in use.

    def __init__(self, place: int | str, routes: Routes) -> None:
        if not (parts := _PLACE.fullmatch(str(place))) or int(parts["port"]) > 65535:
            raise EdgecrackError(f"--preview takes PORT or HOST:PORT, such as 8080, not {place}.")
        host = parts["host"] or "127.0.0.1"
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, int(parts["port"])), _Handler)
        except OSError as error:
            raise EdgecrackError(
                f"The preview cannot listen on {place} ({error.strerror}). Choose another port."
            ) from error
        bound, port = self.socket.getsockname()[:2]
        self.routes, self.is_private = routes, ipaddress.ip_address(bound).is_loopback
        self.url = f"http://[{bound}]:{port}/" if ":" in bound else f"http://{bound}:{port}/"

    def start(self) -> None:
        threading.Thread(target=self.serve_forever, args=[0.2], name="web", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    timeout = 10

    def handle(self) -> None:
        with suppress(OSError):  # The viewer has left.
            super().handle()

    def do_GET(self) -> None:
        # Any web page can point a name of its own at 127.0.0.1, and would then read the camera.
        if self.server.is_private and not _OWN_NAME.fullmatch(self.headers.get("Host", "")):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open the preview as localhost")
        route = self.server.routes.get(self.path.partition("?")[0])
        if not route or not (content := route[1]()):
            return self.send_error(HTTPStatus.NOT_FOUND)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", route[0])
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.end_headers()
        self.wfile.write(content)
        return None

    def log_message(self, format: str, *args: object) -> None:
        """Ten lines a second would bury the run's own."""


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
