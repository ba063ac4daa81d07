"""Every warning that a run prints is in its summary too."""

import json
import logging
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from PIL import Image

from tests.edgecrack.inference.test_run import QUICK

TOY = Path(__file__).parents[2] / "fixtures/format-1/model"


def printed_warnings(result):
    lines = result.stderr.splitlines()
    return [line.partition("Warning: ")[2] for line in lines if "Warning: " in line]


def test_those_from_before_and_after_the_frames_are_stored(cli):
    Image.new("RGB", (64, 64), "grey").save("uncracked.png")
    result = cli("run", "--images", "uncracked.png", "--model", TOY, *QUICK, "--json")
    stored = json.loads(Path("results/001/summary.json").read_text())["warnings"]
    assert stored == printed_warnings(result) == json.loads(result.stdout)["warnings"]
    assert "rendered roads only" in stored[0] and "unproven" in stored[1]


def test_those_of_a_run_that_is_cut_short_and_of_its_threads_are_stored(cli, clip, monkeypatch):
    from edgecrack_runtime.errors import EdgecrackError
    from edgecrack_runtime.sources.video import VideoSource

    frames = VideoSource.__iter__

    def breaking(source):
        yield next(frames(source))
        logging.getLogger("edgecrack_runtime.sources").warning("The clock jumps.")
        raise EdgecrackError("It is cut off.")

    monkeypatch.setattr(VideoSource, "__iter__", breaking)
    cli.error("run", "--video", clip, *QUICK, "--no-reference")
    stored = json.loads(Path("results/001/summary.json").read_text())
    assert stored["warnings"] == ["The clock jumps."]


@pytest.mark.slow
def test_an_archive_stores_its_own_and_its_videos(cli, clip):
    Path("bad.mp4").write_text("text")
    arguments = ("--video", clip, "bad.mp4", "--model", TOY, "--every", 10, "--no-reference")
    result = cli("run", *arguments, *QUICK, "--json", code=1)
    stored = json.loads(result.stdout)["warnings"]
    assert stored == printed_warnings(result) and "cannot be read" in stored[-1]


def test_two_runs_in_one_program_keep_theirs_apart():
    from edgecrack.io.results import collect_warnings

    both_in, gathered = threading.Barrier(2), {}

    def work(name):
        with collect_warnings() as gathered[name]:
            both_in.wait()
            logging.getLogger("edgecrack.running").warning(name)
            both_in.wait()

    other = threading.Thread(target=work, args=["other"])
    other.start()
    work("own")
    other.join()
    assert gathered == {"own": ["own"], "other": ["other"]}


def test_a_program_that_sets_up_no_logging_still_sees_them_once(clip):
    program = (
        f"import edgecrack; edgecrack.run({str(clip)!r}, model={str(TOY)!r}, every=20, "
        "engine='onnxruntime', precision='fp32', reference=False)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("rendered roads only")) == (0, 1)
