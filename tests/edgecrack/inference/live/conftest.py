"""Network cameras on loopback, and `edgecrack run` as a process that watches them."""

import io
import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import av
import numpy as np
import pytest
from PIL import Image

from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size

PASSWORD = "hunter2"


class Webcam(BaseHTTPRequestHandler):
    """Motion JPEG at `/live`, while the server is `sending`. One picture at `/still`."""

    def do_GET(self):
        path, jpegs = self.path.partition("?")[0], self.server.jpegs
        if path not in ("/live", "/still"):
            return self.send_error(404)
        self.send_response(200)
        if path == "/still":
            self.send_header("Content-Length", len(jpegs[0]))
            self.end_headers()
            return self.wfile.write(jpegs[0])
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
        with suppress(ConnectionError):
            for number in count():
                if self.server.closed.wait(0.02):
                    break
                if self.server.sending:
                    jpeg = jpegs[number // 10 % len(jpegs)]
                    self.wfile.write(part % (len(jpeg), jpeg))
        return None

    def log_message(self, *arguments):
        pass


@pytest.fixture
def webcam():
    with ThreadingHTTPServer(("127.0.0.1", 0), Webcam) as server:
        server.jpegs, server.sending, server.closed = [], True, threading.Event()
        for seed in (1, 2, 3):
            picture = render_road(seed, Size(320, 192))[0]
            picture[:16, :16] = 255, 0, 0
            Image.fromarray(picture).save(jpeg := io.BytesIO(), "JPEG", quality=95)
            server.jpegs.append(jpeg.getvalue())
        server.password = PASSWORD
        server.address = f"http://admin:{PASSWORD}@127.0.0.1:{server.server_port}/live"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.closed.set()
        server.shutdown()


class RtspCamera:
    """MediaMTX, fed with H.264. Each picture carries its number, as bars along the top."""

    password = PASSWORD
    rate = 30

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.address = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self._port}/road"
        self.sent = 0
        user = {"user": "admin", "pass": PASSWORD}
        settings = {
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "rtspTransports": ["tcp"],
            "rtspAddress": f"127.0.0.1:{self._port}",
            "authInternalUsers": [
                user | {"permissions": [{"action": "publish"}, {"action": "read"}]}
            ],
            "paths": {"road": {}},
        }
        self._settings = folder / "mediamtx.yml"
        self._settings.write_text(json.dumps(settings))

    def start(self, size=(320, 192)):
        self._server = subprocess.Popen(
            ["mediamtx", self._settings], stdout=subprocess.PIPE, cwd=self._settings.parent
        )
        self._await_line(b"listener opened", b"started with listeners")
        self._feeder = threading.Thread(target=self._feed, args=[Size(*size)], daemon=True)
        self._feeder.start()
        self._await_line(b"is publishing")

    def kill(self):
        self._server.kill()
        self._server.communicate()
        self._feeder.join()

    @staticmethod
    def number_in(image):
        return sum(int(image[4, 16 * bit + 8, 1] > 127) << bit for bit in range(16))

    def _await_line(self, *marks):
        lines = []
        for line in self._server.stdout:
            if any(mark in line for mark in marks):
                return
            lines.append(line)
        pytest.fail(f"MediaMTX ended: {lines}")

    def _feed(self, size):
        road = render_road(1, size)[0]
        options = {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(self.address, "w", "rtsp", options) as out:
            x264 = {"preset": "ultrafast", "tune": "zerolatency", "g": "15"}
            stream = out.add_stream("libx264", self.rate, x264)
            stream.codec_context.width, stream.codec_context.height = size
            started_s = time.monotonic()
            for index in count():
                road[:8, :256] = np.repeat(255 * (self.sent >> np.arange(16) & 1), 16)[:, None]
                picture = av.VideoFrame.from_ndarray(road, "rgb24")
                picture.pts, picture.time_base = index, Fraction(1, self.rate)
                out.mux(stream.encode(picture))
                self.sent += 1
                time.sleep(max(0, started_s + index / self.rate - time.monotonic()))


@pytest.fixture
def rtsp(tmp_path):
    if not shutil.which("mediamtx"):
        pytest.skip("MediaMTX is not on the PATH")
    camera = RtspCamera(tmp_path)
    camera.start()
    yield camera
    camera.kill()
