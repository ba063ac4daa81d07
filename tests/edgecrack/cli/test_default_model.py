"""A model that has seen rendered roads only is used on footage only when it is named."""

import shutil
from pathlib import Path

import pytest

from edgecrack.io.folders import BUNDLED
from tests.edgecrack.inference.test_run import QUICK
from tests.edgecrack.inference.test_warnings import TOY
from tests.edgecrack.surveying.conftest import Lane

RUN = ("run", *QUICK, "--no-reference", "--no-overlay", "--every", 10, "--video")


def make_latest(model):
    shutil.copytree(model, "runs/001")
    Path("runs/latest").write_text("001\n")


def test_a_run_takes_the_bundled_model_and_says_why(cli, clip):
    make_latest(TOY)
    result = cli(*RUN, clip)
    assert result.stdout.startswith("bundled on") and "--model runs/001" in result.stderr
    assert cli.json(*RUN, clip.parent)["model"] == "bundled"


def test_so_does_a_survey(cli, tool):
    make_latest(TOY)
    drives, lane = tool("survey.drives"), Lane()
    poses = drives.poses(1.2, 5, 0.8, 10, 0, sway=0)
    video = drives.film(Path("drive.mp4"), lane.rows, lane.texel_m, lane.mount, poses)
    assert cli.json("survey", "--video", video, "--rig", "drive.toml", *QUICK)["model"] == "bundled"


@pytest.mark.parametrize("name", ["runs/001", "runs/latest"])
def test_it_runs_when_named(cli, clip, name):
    make_latest(TOY)
    assert cli.json(*RUN, clip, "--model", name)["model"] == "runs/001"


def test_a_model_that_has_seen_real_roads_is_the_default(cli, clip):
    make_latest(BUNDLED)
    assert cli.json(*RUN, clip)["model"] == "runs/001"
