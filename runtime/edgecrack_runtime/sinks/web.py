"""A web server for a few fixed routes."""

import ipaddress
import os
import re
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from edgecrack_runtime.errors import EdgecrackError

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
