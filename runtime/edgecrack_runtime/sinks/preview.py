"""The live preview: a web page with the latest overlay and the run's counters.

The pipeline only stores its latest result here. The overlay is drawn on request, in the web
server's threads, so a slow viewer does not slow the run.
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

from edgecrack_runtime.arrays import image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.sinks.drawing import draw_cracks
from edgecrack_runtime.sources import Source
from edgecrack_runtime.statistics import Statistics

MAX_SIDE_PX = 1280
MAX_FPS = 10
"""The most overlays that are drawn per second, for all viewers together."""

_HOST_AND_PORT = re.compile(r"(?:\[?(?P<host>[^\[\]\s]+?)\]?:)?(?P<port>[0-9]{1,5})")
_LOOPBACK_HOST = re.compile(r"(?i)(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src blob: data:; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'"
)

Routes = Mapping[str, tuple[str, Callable[[], bytes]]]
"""For each path, its media type and a function that makes its content. Empty content is a 404."""


class PreviewSink:
    def __init__(self, address: int | str, source: Source, statistics: Statistics) -> None:
        self._source, self._statistics = source, statistics
        self._latest: tuple[FrameResult, float] | None = None
        self._drawing = threading.Lock()
        self._jpeg, self._drawn_s, self._drawn_index = b"", 0.0, -1
        routes = {
            "/": ("text/html; charset=utf-8", Path(__file__).with_suffix(".html").read_bytes),
            "/status.json": ("application/json", self._status),
            "/frame.jpg": ("image/jpeg", self._overlay),
        }
        self._server = _Server(address, routes)
        self.url = self._server.url

    def __enter__(self) -> "PreviewSink":
        serve = self._server.serve_forever
        threading.Thread(target=serve, args=[0.2], name="web", daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def write(self, result: FrameResult) -> None:
        self._latest = result, time.monotonic()

    def _status(self) -> bytes:
        status: dict[str, object] = {"source": self._source.label, "frames": 0}
        if latest := self._latest:
            status |= {
                "frames": self._statistics.frames,
                "fps": self._statistics.fps,
                "dropped_frames": self._source.dropped_frames,
                "gaps": len(self._source.gaps),
                "age_s": time.monotonic() - latest[1],
                "crack_fraction": latest[0].topology.crack_fraction,
                "length_px": latest[0].topology.length_px,
            }
        return json.dumps(status).encode()

    def _overlay(self) -> bytes:
        with self._drawing:
            time.sleep(max(0, self._drawn_s + 1 / MAX_FPS - time.monotonic()))
            if self._latest and (result := self._latest[0]).frame.index != self._drawn_index:
                self._drawn_s, self._drawn_index = time.monotonic(), result.frame.index
                self._jpeg = _encode_overlay(result)
            return self._jpeg


def _encode_overlay(result: FrameResult) -> bytes:
    image = result.frame.image
    if (scale := MAX_SIDE_PX / max(image.shape)) < 1:
        size = [max(1, round(side * scale)) for side in image_size(image)]
        image = cv2.resize(image, size).astype("uint8", copy=False)
    drawn = cv2.cvtColor(draw_cracks(image, result.mask, result.region), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", drawn, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()


class _Server(ThreadingTCPServer):
    """A web server for a few fixed routes."""

    daemon_threads = True
    # On Windows, this option would allow binding to a port that is in use.
    allow_reuse_address = os.name == "posix"

    def __init__(self, address: int | str, routes: Routes) -> None:
        if not (parts := _HOST_AND_PORT.fullmatch(str(address))) or int(parts["port"]) > 65535:
            raise EdgecrackError(f"--preview takes PORT or HOST:PORT, such as 8080, not {address}.")
        host = parts["host"] or "127.0.0.1"
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, int(parts["port"])), _Handler)
        except OSError as error:
            raise EdgecrackError(
                f"The preview cannot listen on {address} ({error.strerror}). Choose another port."
            ) from error
        bound, port = self.socket.getsockname()[:2]
        self.routes, self.is_loopback = routes, ipaddress.ip_address(bound).is_loopback
        self.url = f"http://[{bound}]:{port}/" if ":" in bound else f"http://{bound}:{port}/"


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(OSError):  # The viewer has left.
            super().handle()

    def do_GET(self) -> None:
        # Against DNS rebinding: any web page could point its own host name at 127.0.0.1, and would
        # then be able to read the camera.
        if self.server.is_loopback and not _LOOPBACK_HOST.fullmatch(self.headers.get("Host", "")):
            return self.send_error(HTTPStatus.FORBIDDEN, "Open the preview as localhost")
        route = self.server.routes.get(self.path.partition("?")[0])
        if not route or not (content := route[1]()):
            return self.send_error(HTTPStatus.NOT_FOUND)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", route[0])
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.end_headers()
        self.wfile.write(content)
        return None

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing. Ten requests a second would bury the run's own messages."""
