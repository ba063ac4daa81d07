"""Train, export and run, typed as a user types them."""

import csv
import json
import subprocess
import sys
from contextlib import closing
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

import pytest

from edgecrack.synthetic import render_drive
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.sinks.video import VideoWriter


def test_train_then_export_then_run(cli, clip):
    trained = cli("train", "--epochs", 5, "--size", 256, "--crop", 128)
    assert "short run on rendered roads" in trained.stderr

    before_export = cli.json("run", "--video", clip, "--model", "runs/001")
    assert (before_export["model"], before_export["engine"]) == ("runs/001", "torch")

    exported = cli.json("export", "--int8")
    assert [file["parity"]["passed"] for file in exported["files"].values()] == [True] * 3
    assert exported["files"]["int8"]["parity"]["reference"] == "torch fp32"

    assert "Running bundled" in cli("run", "--video", clip, "--no-reference", "--every", 10).stderr
    ran = cli("run", "--video", clip, "--model", "runs/latest")
    first_line, second_line, *_ = ran.stderr.splitlines()
    assert "runs/001" in first_line and exported["auto"] in first_line
    assert "rendered roads only" in second_line
    for word in ("FPS", "Latency", "Memory", "Parity", "Length", "torch fp32"):
        assert word in ran.stdout
    assert Path("results/003/overlay.mp4").exists()


@pytest.mark.slow
def test_the_three_commands_on_real_data(cli, real_data):
    assert cli.json("train", "--data", real_data / "CrackMap")["metrics"]["test"]["f1"] > 0.68
    assert cli.json("export", "--int8")["passed"]
    summary = cli.json("run", "--video", real_data / "video/road.mp4")
    assert summary["frames"] == 63
    assert summary["topology"]["frames_with_cracks"] > 40
    # Hairlines, not the paint and the verge, which are tens of pixels wide.
    assert summary["topology"]["mean_width_px"] < 12


@pytest.mark.slow
def test_memory_is_under_500_mb_and_flat_over_ten_times_the_frames():
    size = Size(1920, 1080)
    images = [image for image, _ in render_drive(0, size, 20)]
    peaks = []
    for frames in (100, 1000):
        with closing(VideoWriter(Path(f"{frames}.mp4"), size, Fraction(30))) as writer:
            for index, image in enumerate(islice(cycle(images), frames)):
                writer.write(image, Fraction(index, 30))
        command = ["run", "--video", f"{frames}.mp4", "--no-reference", "--json"]
        printed = subprocess.check_output([sys.executable, "-m", "edgecrack", *command])
        summary = json.loads(printed)
        with Path(summary["out"], "frames.csv").open() as table:
            assert len(list(csv.DictReader(table))) == frames
        peaks.append(summary["peak_rss_mb"])
    assert max(peaks) < 500
    assert peaks[1] == pytest.approx(peaks[0], rel=0.1)
