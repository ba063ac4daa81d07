"""No secret of a camera's address is printed or stored."""

import base64
import re
import signal
from itertools import islice
from pathlib import Path
from urllib.request import urlopen

import av
import numpy as np
import pytest

import edgecrack
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.addresses import redact
from edgecrack_runtime.sources.camera import CameraSource
from edgecrack_runtime.sources.images import ImageSource
from edgecrack_runtime.sources.video import VideoSource

QUERY = "?psw=sesame1&sig=sesame2&_sid=sesame3&X-Amz-Signature=sesame4&hmac=sesame5&sesame6"
JETSON = (
    "nvarguscamerasrc sensor-id=0 ! video/x-raw(memory:NVMM), width=(int)1920,height=1080,"
    "framerate=30/1 ! nvvidconv flip-method=2 ! video/x-raw,format=BGR ! appsink drop=true"
)


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:p@ss/w:rd@camera.test/1", "rtsp://***@camera.test/1"),
        ("rtsp://admin:two words@camera.test/1", "rtsp://***@camera.test/1"),
        ("rtsp://admin:my_key=1@c.test/1", "rtsp://***@c.test/1"),
        ("rtsp://token@c.test:554/1", "rtsp://***@c.test:554/1"),
        ("rtsp://admin:hunter2/1", "rtsp://admin:***/1"),
        ("admin:hunter2@c.test/1", "***@c.test/1"),
        ("rtsp:/admin:hunter2@c.test/1", "rtsp:/***@c.test/1"),
        ("http://c.test/v?psw=a&x=1&bare&YQ==#top", "http://c.test/v?psw=***&x=***&***&***#***"),
        ("http://c.test/v?user=a&pwd=Admin@123", "http://c.test/v?user=***&pwd=***"),
        ("rtsp://c.test/user=a_psw=b/c_channel=1.sdp?real", "rtsp://c.test/user=***"),
        ("rtsp://c.test/live;sid=a", "rtsp://c.test/***"),
        ("rtsps://c.test:7441/k3Jd92LmQx7TbW0a", "rtsps://c.test:7441/***"),
        ("rtspsrc user-id=a user-pw='b c' ! appsink", "rtspsrc user-id=*** user-pw=*** ! appsink"),
        ("rtspsrc user-pw = b ! appsink", "rtspsrc user-pw = *** ! appsink"),
        ("rtspsrc location=rtsp://a:b@c.test ! x", "rtspsrc location=rtsp://***@c.test ! x"),
        ('srtsrc uri="srt://c.test:1?k=a" ! x', "srtsrc uri=srt://c.test:1?k=*** ! x"),
        ("x ! application/x-srtp,srtp-key=(buffer)01 ! y", "x ! application/x-srtp,*** ! y"),
        (r'x extra-headers="h,A=\"Bearer a ! b\"" ! y', "x extra-headers=*** ! y"),
        ("rtspsrc user-pw b ! appsink", "rtspsrc *** *** ! appsink"),
        ("x passphrase=two words ! y", "x passphrase=*** *** ! y"),
        ('x passphrase="never closed ! y', "x passphrase=***"),
    ],
)
def test_secrets_are_redacted(address, shown):
    assert redact(address) == shown


@pytest.mark.parametrize(
    "address",
    [
        "0",
        "/dev/v4l/by-path/platform-usb-0:1.2:1.0-video-index0",
        "rtsp://[::1]:554/h264Preview_01_main",
        "http://c.test/v.cgi",
        JETSON,
    ],
)
def test_what_is_safe_is_shown(address):
    assert redact(address) == address


@pytest.mark.parametrize(
    "form",
    [
        "rtsp://admin:{}@c.test:554/1",
        "rtsp://c.test/user=admin&psw={}&channel=1",
        "http://c.test:80/v?a={}&b=1",
        "http://a:b@c.test/v#{}",
        "c.test/v?a={}",
        'rtspsrc user-pw="{}" latency=0 ! appsink',
        'rtspsrc location="rtsp://admin:{}@c.test/1" ! appsink',
    ],
)
def test_a_secret_of_any_characters_is_redacted(form):
    random = np.random.default_rng(0)
    # After a `&` in a query, a word before a `=` is the next name.
    alphabet = list("QQQQQ77@/?#:;!%+ '_=" if "?a=" in form else "QQQQQ77@/?#:;!%+ '_=&")
    for _ in range(3000):
        address = form.format("".join(random.choice(alphabet, random.integers(1, 10))))
        assert not re.search("[Q7]", redact(address)), address


def test_a_run_prints_stores_and_serves_no_secret(background, webcam):
    quick = ["--engine", "onnxruntime", "--precision", "fp32", "--no-reference"]
    run = background("--camera", webcam.address + QUERY, "--preview", 0, *quick)
    run.wait_for_rows(2)
    page = re.search(r"http://127\.0\.0\.1:\d+/(?!live)", run.printed)[0]
    for route in ("", "status.json"):
        with urlopen(page + route) as answer:
            Path(f"served-{route}").write_bytes(answer.read())
    webcam.closed.set()
    run.wait_until(lambda: "is lost" in run.printed)
    run.end(signal.SIGINT)
    assert "psw=***" in Path("out/summary.json").read_text()
    for path in Path().rglob("*"):
        assert path.is_dir() or not re.search(b"sesame|hunter2", path.read_bytes()), path


@pytest.mark.parametrize("to_stderr", [False, True])
def test_ffmpegs_log_holds_no_secret_though_the_program_asks_for_it(
    webcam, caplog, capfd, request, to_stderr
):
    request.addfinalizer(lambda: av.logging.set_level(None))
    caplog.set_level(1)
    av.logging.set_level(av.logging.DEBUG)
    if to_stderr:
        request.addfinalizer(lambda: av.logging.set_libav_level(av.logging.INFO))
        av.logging.set_libav_level(av.logging.DEBUG)
        av.logging.restore_default_callback()
    with CameraSource(webcam.address + QUERY) as camera:
        assert len(list(islice(camera, 3))) == 3
    said = caplog.text + capfd.readouterr().err
    sent = base64.b64encode(f"admin:{webcam.password}".encode()).decode()
    assert not any(secret in said for secret in ("sesame", webcam.password, sent))


@pytest.mark.parametrize("ending", ["x" + QUERY, "?psw=sesame\udcff"], ids=["404", "not text"])
def test_no_error_in_the_chain_holds_a_secret(webcam, ending):
    with pytest.raises(EdgecrackError) as raised:
        CameraSource(webcam.address + ending)
    error = raised.value
    while error:
        assert not re.search("sesame|hunter2", f"{error} {error!r}")
        error = error.__cause__ or error.__context__


@pytest.mark.parametrize("source", ["video", "images"])
@pytest.mark.parametrize("address", ["c.test/v?psw=sesame", "rtspsrc user-pw=sesame ! appsink"])
def test_an_address_given_as_a_file_is_redacted_too(source, address):
    with pytest.raises(EdgecrackError) as raised:
        edgecrack.run(**{source: address})
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize("source", [VideoSource, ImageSource])
@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:sesame@127.0.0.1:1/s",
        "admin:sesame@c.test/s",
        "camera/live?psw=sesame",
        "camera/user=admin_password=sesame",
        "c.test/key=sesame",
        "rtspsrc user-pw = sesame ! appsink",
    ],
)
def test_a_source_redacts_an_address_whichever_command_opens_it(source, address):
    with pytest.raises(EdgecrackError, match="does not exist") as raised:
        source(Path(address))
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize("source", ["video", "images"])
@pytest.mark.parametrize("path", ["date=2024/day 1/road.mp4", "me@work/12:30.mp4", "../a=1/b=2"])
def test_a_missing_file_is_named_as_it_was_typed(source, path):
    with pytest.raises(EdgecrackError, match=re.escape(f"{Path(path)} does not exist")):
        edgecrack.run(**{source: path})
