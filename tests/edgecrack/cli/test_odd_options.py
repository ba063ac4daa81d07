"""Whatever an option is given, the end is a result or one message, and never a traceback."""

import json
import random
import shutil
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from PIL import Image

import edgecrack
from edgecrack.cli import main
from edgecrack.engines import EngineConfig, benchmark
from edgecrack.engines.benchmark import BenchmarkResult, Workload
from edgecrack.engines.selection import select_engine
from edgecrack.io.folders import find_model
from edgecrack.synthetic.filming import write_gpx
from tests.edgecrack.surveying.conftest import Lane

HUGE = "99999999999999999999"
NUMBERS = [
    HUGE,
    f"-{HUGE}",
    "9" * 400,
    "2147483648",
    "1000000",
    "-1",
    "1e-320",
    "1e308",
    "nan",
    "inf",
]
TIMES = ["9999-01-01", "0001-01-01", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00+23:59", "24:00"]
PLACES = ["", ".", "empty", "binary", "binary/x", "a" * 300, "loop", "\udcff", "%s{0}\n"]
LISTS = ["0,0,1e-320,1", "0,0,0.002,0.002", f"1,{HUGE}", ",", "²", "٣"]
ODD = [*NUMBERS, *TIMES, *PLACES, *LISTS]
REACHING_OUT = {"--camera", "--scheduler"}
"""Any text may be a host's name or a device's number."""
QUICK = {"--engine": "onnxruntime", "--precision": "fp32", "--size": "64"}
RUN = {**QUICK, "--no-reference": None}
COMMANDS = {
    "video": (["run"], {"--video": "drive.mp4", **RUN}),
    "images": (["run"], {"--images": "a.png", **RUN}),
    "survey": (
        ["survey"],
        {"--video": "drive.mp4", "--rig": "drive.toml", "--gps": "drive.gpx", **QUICK},
    ),
    "check rig": (["survey"], {"--video": "drive.mp4", "--rig": "drive.toml", "--check-rig": None}),
    "data check": (["data", "check"], {"set": None}),
    "data propose": (["data", "propose"], {"--images": "set/images/0.png"}),
    "eval": (["eval"], {"--data": "set", **QUICK}),
}


@pytest.fixture
def inputs(tool, small_dataset):
    drives, lane = tool("survey.drives"), Lane()
    poses = drives.poses(1.2, 5, 0.8, 10, 0, sway=0)
    drives.film(Path("drive.mp4"), lane.rows, lane.texel_m, lane.mount, poses)
    write_gpx(Path("drive.gpx"), drives.fixes(poses))
    Image.new("RGB", (64, 48)).save("a.png")
    shutil.copytree(small_dataset, "set")
    Path("empty").touch()
    Path("binary").write_bytes(bytes(range(255, -1, -1)))
    Path("loop").symlink_to("loop")


def odd_options(words):
    command = main
    for word in words:
        command = command.commands[word]
    return [
        (option.opts[0], value)
        for option in command.params
        if isinstance(option, click.Option)
        if not (option.is_flag or isinstance(option.type, click.Choice))
        if option.opts[0] not in REACHING_OUT
        for value in ODD
        # A folder of videos is an archive, which takes a process for each. A time is not a port.
        if (option.opts[0], value) not in {("--video", "."), ("--video", "")}
        if option.opts[0] != "--preview" or ":" not in value
    ]


def faults_with(name, changes):
    words, usual = COMMANDS[name]
    if name == "eval":
        pytest.importorskip("torch")
    for change in changes:
        options = usual | dict(change)
        arguments = [key if value is None else f"{key}={value}" for key, value in options.items()]
        result = CliRunner().invoke(main, [*words, *arguments])
        if not isinstance(result.exception, SystemExit | None):
            yield f"{str(change)[:80]}: {result.exception!r:.100}"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_draw_of_odd_options_ends_without_a_traceback(inputs, name):
    assert not list(faults_with(name, [[]]))
    draw, options = random.Random(0), odd_options(COMMANDS[name][0])
    changes = [draw.sample(options, draw.choice([1, 1, 2])) for _ in range(25)]
    assert not list(faults_with(name, changes))


@pytest.mark.slow
@pytest.mark.parametrize("name", COMMANDS)
def test_every_odd_option_ends_without_a_traceback(inputs, name):
    assert not list(faults_with(name, [[each] for each in odd_options(COMMANDS[name][0])]))


def test_a_huge_count_and_a_far_date_are_named(cli, inputs):
    for source in (("--video", "drive.mp4"), ("--images", "a.png")):
        assert "--every" in cli.error("run", *source, "--every", HUGE)
    quick = [f"{option}={value}" for option, value in QUICK.items()]
    assert cli.json("run", "--video", "drive.mp4", "--every", 10**6, *quick)["complete"]
    survey = ("survey", "--video", "drive.mp4", "--rig", "drive.toml", "--gps", "drive.gpx")
    assert "--start" in cli.error(*survey, "--start", "9999-01-01")


@pytest.mark.parametrize(
    "odd", [{"roi": [10**400, 0, 1, 1]}, {"out": "a\0b"}, {"out": 5}, {"duration": -(10**400)}]
)
def test_python_refuses_an_odd_option(clip, odd):
    for function in (edgecrack.run, edgecrack.run_archive):
        with pytest.raises(edgecrack.EdgecrackError, match=next(iter(odd))):
            function(clip, **odd)


@pytest.mark.parametrize("size", [0, -32, 64.5, "672", 10**20, float("nan")])
def test_python_refuses_an_odd_size(size):
    with pytest.raises(edgecrack.EdgecrackError, match="--size"):
        edgecrack.Segmenter(size=size)


@pytest.mark.parametrize("content", [b"\xff\xfe\x00\x01", b"a\x00b", b"", b"x" * 5000])
def test_a_damaged_pointer_to_the_latest_model_is_named(cli, clip, content):
    Path("runs").mkdir()
    Path("runs/latest").write_bytes(content)
    assert "runs/latest" in cli.error("run", "--video", clip)


@pytest.mark.parametrize(
    "damage",
    [
        {"ms_per_frame": "fast"},
        {"ms_per_frame": [1]},
        {"ms_per_frame": float("nan")},
        {"ms_per_frame": -1},
        {"ms_per_frame": 10**400},
        {"ms_per_frame": None},
        {"passed": "no"},
        {"problem": 5},
        "[" * 100_000,
        "null",
    ],
    ids=lambda damage: str(damage)[:30],
)
def test_a_damaged_timing_in_the_cache_is_measured_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model, int8 = find_model("bundled"), EngineConfig("onnxruntime", "int8")
    benchmark.cache_result(model, int8, Workload(), BenchmarkResult(50, True))
    (file,) = tmp_path.rglob("*.json")
    sound = json.loads(file.read_text())
    file.write_text(damage if isinstance(damage, str) else json.dumps(sound | damage))
    for precision in ("fp32", "fp16"):
        benchmark.cache_result(
            model, EngineConfig("onnxruntime", precision), Workload(), BenchmarkResult(20, True)
        )
    measured = []
    again = {int8: BenchmarkResult(10, True)}
    monkeypatch.setattr(
        benchmark, "measure_in_subprocess", lambda _, own, __: measured.extend(own) or again
    )
    assert select_engine(model, "onnxruntime", "auto", Workload()).config == int8
    assert measured == [int8]
