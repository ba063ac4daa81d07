"""The commands on a computer with a GPU, simulated by the double. Its figures mean nothing."""

import json
import shutil
from dataclasses import replace

import pytest
from PIL import Image

from edgecrack.engines import EngineConfig, benchmark, open_engine
from edgecrack.engines.benchmark import BenchmarkResult, Workload
from edgecrack.engines.selection import select_engine
from edgecrack.synthetic import render_road
from edgecrack_runtime import jetson
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.store import open_model, write_card
from edgecrack_runtime.yuv import BT709, YuvFormat
from tests.doubles.install import fake_gpu
from tests.doubles.tensorrt_api import INT8_ERROR

FP32, FP16, INT8 = (EngineConfig("tensorrt", precision) for precision in ("fp32", "fp16", "int8"))
CAMERA = Workload(frame_size=Size(320, 180))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "edgecrack"


@pytest.fixture
def model(model_copy):
    """At a small size, to be quick."""
    card = open_model(model_copy).card
    write_card(model_copy, replace(card, preprocessing=card.preprocessing.with_size(320)))
    return open_model(model_copy)


def test_run_times_both_engines_once_and_streams_through_one(cli, clip, model, cache):
    arguments = ("run", "--video", clip, "--model", model.path, "--no-overlay", "--size", 256)
    with fake_gpu() as gpu:
        summary = cli.json(*arguments)
    assert (summary["engine"], summary["frames"]) == ("tensorrt", 20)
    assert summary["parity"]["passed"] is True and summary["gpu_memory_mb"] > 0
    assert not gpu.builds, "the benchmark's engine was not taken from the cache"
    assert sorted(file.suffixes[0] for file in cache.glob("*/*.engine")) == [".fp16", ".int8"]
    yuv_bytes = b"[1, 1, 1, %d]" % (640 * 360 * 3 // 2 + 2)
    assert all(yuv_bytes in file.read_bytes() for file in cache.glob("*/*.engine"))
    cached = [json.loads(file.read_bytes()) for file in cache.glob("benchmarks/*")]
    assert [result["passed"] for result in cached] == [True, True]


@pytest.mark.parametrize("bits", [None, 8, 10])
def test_the_benchmark_builds_the_engine_that_the_footage_needs(model, monkeypatch, bits):
    monkeypatch.setattr(benchmark, "BENCHMARK_FRAMES", 1)
    workload = Workload(32, Size(101, 67), bits)
    with fake_gpu() as gpu:
        frames = benchmark.benchmark_frames(model, workload)
        assert benchmark.benchmark_config(model, FP32, workload, frames=frames).fps
        with open_engine(model, FP32, size=32) as engine:
            engine.prepare(Size(101, 67), bits and YuvFormat(BT709, True, True, bits))
    assert len(gpu.builds) == 1


def test_a_large_picture_takes_one_engine_and_gives_what_the_cpu_gives(cli, model, cache):
    Image.fromarray(render_road(1, Size(1440, 320))[0]).save("large.png")
    run = ("run", "--images", "large.png", "--model", model.path, "--no-reference")
    with fake_gpu():
        on_gpu = cli.json(*run, "--engine", "tensorrt", "--precision", "fp32")
    on_cpu = cli.json(*run, "--engine", "onnxruntime", "--precision", "fp32")
    assert on_gpu["input_size"] == [540, 120] and on_cpu["topology"]["length_px"] > 100
    assert on_gpu["topology"] == pytest.approx(on_cpu["topology"], rel=0.01)
    assert len(list(cache.glob("*/*.engine"))) == 1


def test_one_int8_file_is_built_gated_and_run(cli, clip, model):
    file = shutil.copy(model.onnx_files["int8"], "road.onnx")
    with fake_gpu(tensorrt="10.3.0"):
        ran = cli("run", "--video", clip, "--model", file, "--size", 320, "--json")
    summary = json.loads(ran.stdout)
    assert (summary["engine"], summary["precision"]) == INT8
    assert summary["parity"]["passed"] is True


@pytest.mark.parametrize(
    ("fp16", "int8", "chosen", "warnings"),
    [
        (BenchmarkResult(2, True), BenchmarkResult(1, True), INT8, 0),
        (BenchmarkResult(1, True), BenchmarkResult(2, True), FP16, 0),
        (BenchmarkResult(2, True), BenchmarkResult(1, False), FP16, 1),
        (BenchmarkResult(None, False, "NaN"), BenchmarkResult(1, False), FP32, 2),
    ],
)
def test_the_faster_engine_that_passed_wins(model, fp16, int8, chosen, warnings):
    with fake_gpu():
        for config, result in ((FP32, BenchmarkResult(0.5, True)), (FP16, fp16), (INT8, int8)):
            benchmark.cache_result(model, config, CAMERA, result)
        selection = select_engine(model, "auto", "auto", CAMERA)
    assert (selection.config, len(selection.warnings)) == (chosen, warnings)


@pytest.mark.parametrize(
    ("error", "lasts"), [("Could not find any implementation.", True), ("Out of memory.", False)]
)
@pytest.mark.slow
def test_a_failed_build_is_told_and_is_tried_again_only_if_it_may_pass(
    model, monkeypatch, error, lasts
):
    with fake_gpu(tensorrt="10.3.0"):
        monkeypatch.setenv(INT8_ERROR, error)
        first = select_engine(model, "auto", "auto", CAMERA)
        monkeypatch.delenv(INT8_ERROR)
        second = select_engine(model, "auto", "auto", CAMERA)
    (warning,) = first.warnings
    assert first.config == FP16 and error in warning
    assert ("EDGECRACK_WEAKLY_TYPED=1" in warning) == lasts
    assert second.warnings == (first.warnings if lasts else ())


@pytest.mark.slow
def test_a_gpu_that_stays_idle_is_explained(model):
    with fake_gpu(tensorrt=None):
        (warning,) = select_engine(
            open_model(model.onnx_files["fp16"]), "auto", "auto", CAMERA
        ).warnings
    assert "TensorRT is not installed" in warning


def test_a_crash_costs_one_result_and_is_not_cached(model, cache, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n'fp16' in sys.orig_argv[-1] and os._exit(9)"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(jetson, "RELEASE_FILE", tmp_path / "release")
    monkeypatch.setattr(jetson, "CPU_FOLDER", tmp_path)
    for name, text in (("release", "# R36"), ("online", "0-3"), ("present", "0-7")):
        (tmp_path / name).write_text(text)
    configs = [EngineConfig("onnxruntime", "fp16"), EngineConfig("onnxruntime", "int8")]
    crashed, survivor = map(benchmark.benchmark_configs(model, configs, Workload()).get, configs)
    assert "crashed (9)" in crashed.problem and "nvpmodel" in crashed.problem
    assert survivor.passed is True
    assert len(list(cache.glob("benchmarks/*"))) == 1


@pytest.mark.slow
def test_export_builds_and_gates_engines_where_there_is_tensorrt(cli, model, cache):
    with fake_gpu() as gpu:
        result = cli.json("export", "--model", model.path, "--int8")
    gated = {e["precision"]: e["parity"] for e in result["engines"] if e["engine"] == "tensorrt"}
    assert [gated[precision]["passed"] for precision in ("fp32", "fp16", "int8")] == [True] * 3
    assert len(gpu.builds) == 3 and result["auto"].startswith("tensorrt")


def test_doctor_runs_tensorrt_in_every_precision(cli, model, monkeypatch):
    monkeypatch.setattr("edgecrack.deploy.doctor.find_model", lambda _: model)
    monkeypatch.setattr("edgecrack.deploy.doctor.FULL_HD", Size(640, 360))
    with fake_gpu():
        report = cli.json("doctor")
    assert report["engines"]["tensorrt"]["works"]
    rows = [each for each in report["measurements"] if each["engine"] == "tensorrt"]
    assert [each["passed"] and each["gpu_memory_mb"] > 0 for each in rows] == [True] * 3
