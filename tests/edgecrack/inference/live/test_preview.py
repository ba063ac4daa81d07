"""`run --preview`."""

import json
import re
import shutil
import signal
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
from playwright.sync_api import expect, sync_playwright

QUICK = ["--engine", "onnxruntime", "--precision", "fp32", "--no-reference"]
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
MARKUP = "<b>bold</b>"


@pytest.fixture
def previewed(background, webcam):
    run = background("--camera", f"{webcam.address}?name=yard", "--preview", 0, *QUICK)
    run.wait_for_rows(1)
    run.port = int(re.search(r"preview is at http://127\.0\.0\.1:(\d+)/", run.printed)[1])
    return run


def get(port, path, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_a_browser_shows_changing_frames_and_says_when_they_stop(previewed, webcam):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page, problems = browser.new_page(viewport={"width": 480, "height": 480}), []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.goto(f"http://127.0.0.1:{previewed.port}/")
        expect(page.locator("#state")).to_have_text("Live")
        picture, frames = page.locator("#overlay"), int(page.inner_text("#frames"))
        first = picture.screenshot()
        previewed.wait_until(lambda: picture.screenshot() != first)
        expect(picture).to_have_js_property("naturalWidth", 320)  # It is 0 while a frame loads.
        expect(page.locator("#frames")).not_to_have_text(str(frames))
        assert page.inner_text("#source").endswith("/live?name=***")
        assert webcam.password not in page.content()

        def as_a_file_named_in_markup(route):
            route.fulfill(json=route.fetch().json() | {"source": MARKUP})

        page.route("**/status*", as_a_file_named_in_markup)
        expect(page.locator("#source")).to_have_text(MARKUP)
        page.unroute_all(behavior="wait")

        webcam.sending = False
        expect(page.locator("#state")).to_contain_text("No frame for")
        assert problems == []
        previewed.end(signal.SIGINT)
        expect(page.locator("#state")).to_contain_text("has ended")


def test_viewers_that_never_read_hold_up_neither_the_run_nor_its_end(previewed):
    with ExitStack() as viewers:
        for request in [b"GET /frame.jpg HTTP/1.0\r\nHost: localhost\r\n\r\n", b"GET /"] * 4:
            viewer = viewers.enter_context(socket.socket())
            viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
            viewer.connect(("127.0.0.1", previewed.port))
            viewer.sendall(request)
        previewed.wait_for_rows(20)
        assert json.loads(get(previewed.port, "/status.json")[1])["frames"] >= 20
        assert get(previewed.port, "/frame.jpg")[1].startswith(b"\xff\xd8")
        assert get(previewed.port, "/summary.json")[0] == 404
        assert get(previewed.port, "/frame.jpg", Host="elsewhere.test")[0] == 403
        previewed.end(signal.SIGINT)


def test_a_port_that_cannot_be_used_is_one_message(cli, clip, webcam):
    assert "in use" in cli.error("run", "--video", clip, "--preview", webcam.server_port)
    for place in ("eighty", "70000"):
        assert "PORT or HOST:PORT" in cli.error("run", "--video", clip, "--preview", place)
