import csv
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from edgecrack.cli import main
from edgecrack.io.folders import BUNDLED
from edgecrack.synthetic import render_drive, render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.gstreamer import GStreamerError, libraries
from edgecrack_runtime.sinks.video import VideoWriter


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("EDGECRACK_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("EDGECRACK_DATA does not name the folder of public data")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        if folder := os.environ.get("EDGECRACK_DATA"):
            patch.setenv("EDGECRACK_DATA", str(Path(folder).resolve()))
        yield


@pytest.fixture(autouse=True)
def empty_working_folder(own_cache, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("cwd"))


@pytest.fixture
def tool():
    """Imports a module of `tools/`."""
    return lambda name: importlib.import_module(f"tools.{name}")


@pytest.fixture
def open_report():
    """Opens a file in Chromium, offline. The page's `complaints` gathers errors and downloads."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    def opened(file, size=(1280, 800)):
        viewport = dict(zip(("width", "height"), size, strict=True))
        page = browser.new_page(offline=True, viewport=viewport)
        page.complaints = found = []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: found.append(what))
        page.on("request", lambda asked: asked.url.startswith("file:") or found.append(asked.url))
        page.route("http*://**", lambda route: route.abort())
        page.goto(Path(file).absolute().as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield opened


class Cli:
    def __call__(self, *arguments, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).stdout)

    def error(self, *arguments):
        """The one message of an expected failure."""
        result = self(*arguments, code=1)
        assert result.stdout == ""
        assert result.stderr.count("Error:") == 1
        return result.stderr.partition("Error:")[2]

    def without(self, modules, *arguments):
        """In a process where `modules` are not installed."""
        program = (
            f"import sys; sys.modules.update(dict.fromkeys({modules!r}));"
            "from edgecrack.cli import main; main()"
        )
        command = [sys.executable, "-c", program, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.fixture(scope="session")
def cli():
    return Cli()


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Twenty frames of cracked road at 640×360, ten a second."""
    path, size = tmp_path_factory.mktemp("clip") / "road.mp4", Size(640, 360)
    with closing(VideoWriter(path, size, Fraction(10))) as writer:
        for index, (image, _) in enumerate(list(render_drive(1, size, 80))[::4]):
            writer.write(image, Fraction(index, 10))
    return path


@pytest.fixture(scope="session")
def small_dataset(tmp_path_factory):
    root = tmp_path_factory.mktemp("roads")
    for kind in ("images", "masks"):
        (root / kind).mkdir()
    for seed in range(20):
        image, mask = render_road(seed, Size(128, 96))
        Image.fromarray(image).save(root / "images" / f"{seed}.png")
        Image.fromarray(mask.astype(np.uint8) * 255).save(root / "masks" / f"{seed}.png")
    return root


@pytest.fixture
def model_copy(tmp_path):
    """The bundled model, in a folder that a test may change."""
    return Path(shutil.copytree(BUNDLED, tmp_path / "model"))


class Background:
    """A command in a process of its own, writing to `out`."""

    def __init__(self, *arguments, command="run", set_up=lambda: None):
        def in_the_child():
            for number in (signal.SIGINT, signal.SIGHUP):
                signal.signal(number, signal.SIG_DFL)
            set_up()

        self._log = Path("printed.txt")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "edgecrack", command, "--out", "out", *map(str, arguments)],
                stdout=log,
                stderr=subprocess.STDOUT,
                preexec_fn=in_the_child,
            )

    @property
    def printed(self):
        return self._log.read_text()

    @property
    def summary(self):
        return json.loads(Path("out/summary.json").read_text())

    def rows(self, folder="out"):
        table = Path(folder, "frames.csv")
        return list(csv.DictReader(table.read_text().splitlines())) if table.exists() else []

    def wait_until(self, condition):
        deadline_s = time.monotonic() + 180
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline_s, self.printed
            time.sleep(0.02)

    def wait_for_rows(self, more, folder="out"):
        wanted = len(self.rows(folder)) + more
        self.wait_until(lambda: len(self.rows(folder)) >= wanted)

    def end(self, by=None, code=0):
        if by:
            self.process.send_signal(by)
        assert self.process.wait(180) == code, self.printed
        assert "Traceback" not in self.printed


@pytest.fixture
def background():
    started = []

    def start(*arguments, **options):
        started.append(Background(*arguments, **options))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()


@pytest.fixture(scope="session")
def long_clip(tmp_path_factory):
    """Fifty seconds at 320×192, thirty frames a second."""
    path, size = tmp_path_factory.mktemp("clip") / "long.mp4", Size(320, 192)
    images = [render_road(seed, size)[0] for seed in (1, 2, 3)]
    with closing(VideoWriter(path, size, Fraction(30))) as writer:
        for index in range(1500):
            writer.write(images[index // 10 % 3], Fraction(index, 30))
    return path


@pytest.fixture(scope="session")
def gstreamer(own_cache, tmp_path_factory):
    """Call it with the elements that a test needs. It borrows Debian's PyGObject if that fits."""
    if not importlib.util.find_spec("gi"):
        tag = f"{sys.version_info.major}{sys.version_info.minor}"
        for library in Path("/usr/lib/python3/dist-packages").glob(f"gi/_gi.cpython-{tag}-*.so"):
            (folder := tmp_path_factory.mktemp("gi")).joinpath("gi").symlink_to(library.parent)
            sys.path.append(str(folder))
    try:
        factory = libraries().Gst.ElementFactory
    except GStreamerError as error:
        pytest.skip(str(error))

    def need(*elements):
        if missing := [name for name in elements if not factory.find(name)]:
            pytest.skip(f"GStreamer lacks {', '.join(missing)}")

    return need
