"""Every engine and precision against PyTorch, and how `auto` selects among them."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

import edgecrack
from edgecrack.engines import (
    BACKENDS,
    EngineConfig,
    available_configs,
    benchmark,
    open_engine,
    selection,
)
from edgecrack.engines.benchmark import BenchmarkResult, Workload
from edgecrack.engines.reference import open_reference
from edgecrack.engines.selection import fastest
from edgecrack.io.folders import find_model
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.parity import BUDGETS, ReferenceMasks
from edgecrack_runtime.sources.images import read_image
from edgecrack_runtime.sources.listing import list_images
from edgecrack_runtime.store import open_model, write_card

BUNDLED = find_model("bundled")
EXACT = EngineConfig("torch", "fp32")
DEPLOYED = [config for config in available_configs(BUNDLED) if BACKENDS[config.engine].cpu_only]


def select(model, engine="auto", precision="auto"):
    return selection.select_engine(model, engine, precision, Workload())


def cache(model, config, result):
    benchmark.cache_result(model, config, Workload(), result)


def masks(config, frames):
    try:
        engine = open_reference(BUNDLED)[1] if config == EXACT else open_engine(BUNDLED, config)
    except edgecrack.EdgecrackError as error:
        if "no BF16 instructions" in str(error):
            pytest.skip(str(error))
        raise
    with engine:
        engine.prepare(Size(frames[0].shape[1], frames[0].shape[0]))
        return list(predict_masks(engine, frames))


@pytest.fixture(scope="module", params=["rendered", "photographs"])
def frames_and_reference(request):
    if request.param == "rendered":
        sizes = [Size(1280, 720)] * 4 + [Size(333, 517), Size(256, 256)]
        frames = [render_road(900 + seed, size)[0] for seed, size in enumerate(sizes)]
    else:
        root = request.getfixturevalue("real_data")
        files = list_images(root / "crack-seg/test/images")[:10]
        frames = [*map(read_image, files + list_images(root / "DeepCrack/test_img")[::24])]
    return frames, ReferenceMasks(str(EXACT), masks(EXACT, frames))


@pytest.mark.parametrize("config", DEPLOYED, ids=str)
def test_each_engine_and_precision_is_inside_its_budget(config, frames_and_reference):
    frames, reference = frames_and_reference
    parity = reference.compare(masks(config, frames), BUDGETS[config.precision])
    assert parity.passed is True, parity


def test_openvino_computes_fp32_in_fp32():
    image = render_road(3, Size(256, 192))[0].astype(np.float32)
    with (
        open_reference(BUNDLED)[1] as a,
        open_engine(BUNDLED, EngineConfig("openvino", "fp32")) as b,
    ):
        assert np.abs(a.logits(image) - b.logits(image)).max() < 2e-3


@pytest.fixture
def timed(model_copy, tmp_path, monkeypatch):
    """A model for which lower precisions are faster, and OpenVINO beats the others."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("edgecrack.engines.backends.has_nvidia_driver", lambda: False)
    model = open_model(model_copy)
    for config in DEPLOYED:
        ms = {"fp32": 40, "fp16": 30, "bf16": 20, "int8": 10}[config.precision]
        cache(model, config, BenchmarkResult(ms + (config.engine != "openvino"), True))
    return model


def test_auto_takes_the_fastest_that_is_left_to_it(timed):
    assert select(timed).config == ("openvino", "int8")
    assert select(timed, engine="onnxruntime").config == ("onnxruntime", "int8")
    assert select(timed, precision="fp32").config == ("openvino", "fp32")
    assert select(timed, engine="torch").config == EXACT


def test_auto_passes_over_an_engine_that_missed_parity_on_this_computer(timed):
    cache(timed, EngineConfig("openvino", "int8"), BenchmarkResult(1, False))
    assert select(timed).config == ("onnxruntime", "int8")


def test_a_time_taken_on_a_busy_computer_is_mended_and_the_best_is_kept(
    timed, tmp_path, monkeypatch
):
    def select_after(hours, ms):
        for file in tmp_path.glob("cache/*/benchmarks/*"):
            os.utime(file, (time.time() - 3600 * hours,) * 2)
        results = {EngineConfig("openvino", "int8"): BenchmarkResult(ms, True)}
        failed = BenchmarkResult(None, None, "It crashed.", transient=True)

        def measure(_, configs, workload):
            waits.add(hours)
            return {config: results.get(config, failed) for config in configs}

        monkeypatch.setattr(benchmark, "measure_in_subprocess", measure)
        return select(timed).config

    waits = set()
    cache(timed, EngineConfig("openvino", "int8"), BenchmarkResult(50, True))
    assert select_after(0.5, 10) == ("onnxruntime", "int8")
    for hours, ms in (2, 10), (3, 50), (25, 50), (200, 50), (9999, 50):
        assert select_after(hours, ms) == ("openvino", "int8")
    assert waits == {2, 25, 200}


def test_a_file_that_missed_the_gate_runs_only_when_named(timed):
    record = timed.card.exports["int8"]
    missed = replace(record, parity=replace(record.parity, passed=False))
    write_card(timed.path, replace(timed.card, exports={**timed.card.exports, "int8": missed}))
    model = open_model(timed.path)
    assert select(model).config == ("openvino", "bf16")
    named = select(model, precision="int8")
    assert (named.config.precision, named.missed_parity) == ("int8", True)


def test_a_gain_within_the_noise_does_not_buy_a_less_exact_precision():
    exact, rough = EngineConfig("openvino", "fp32"), EngineConfig("openvino", "int8")
    assert fastest({exact: BenchmarkResult(10.2, True), rough: BenchmarkResult(10, True)}) == exact


@pytest.mark.slow
def test_benchmarks_are_measured_once_and_a_damaged_cache_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    config = EngineConfig("onnxruntime", "fp16")
    first = benchmark.benchmark_configs(BUNDLED, [config], Workload())[config]
    assert first.passed is True and first.ms_per_frame > 0
    assert benchmark.benchmark_configs(BUNDLED, [config], Workload())[config] == first
    (file,) = tmp_path.rglob("*.json")
    file.write_text("{")
    benchmark.benchmark_configs(BUNDLED, [config], Workload())
    assert json.loads(file.read_text())["passed"] is True


def test_what_is_named_and_cannot_run_is_an_error_not_a_substitute(model_copy):
    with pytest.raises(edgecrack.EdgecrackError, match="does not run bf16"):
        select(BUNDLED, "onnxruntime", "bf16")
    with pytest.raises(edgecrack.EdgecrackError, match="holds fp16"):
        select(open_model(model_copy / "model.fp16.onnx"), precision="int8")
    (model_copy / "model.int8.onnx").unlink()
    with pytest.raises(edgecrack.EdgecrackError, match=r"export --model .* --int8"):
        select(open_model(model_copy), precision="int8")


@pytest.mark.skipif(
    EngineConfig("openvino", "int8") not in DEPLOYED, reason="OpenVINO is not installed"
)
def test_openvino_compiles_a_size_once_and_again_after_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    frames = [render_road(3, Size(256, 192))[0]]
    (compiled,) = masks(EngineConfig("openvino", "int8"), frames)
    (file,) = tmp_path.rglob("*.compiled")
    with monkeypatch.context() as patch:
        patch.delattr("edgecrack_runtime.engines.openvino.OpenVinoEngine._compile")
        (loaded,) = masks(EngineConfig("openvino", "int8"), frames)
    file.write_bytes(file.read_bytes()[:-100])
    (repaired,) = masks(EngineConfig("openvino", "int8"), frames)
    assert compiled.any() and (loaded == compiled).all() and (repaired == compiled).all()

    masks(EngineConfig("openvino", "fp32"), frames)
    masks(EngineConfig("openvino", "int8"), [frames[0][:128]])
    assert len(list(tmp_path.rglob("*.compiled"))) == 3


@pytest.mark.skipif(
    EngineConfig("openvino", "int8") not in DEPLOYED, reason="OpenVINO is not installed"
)
def test_ctrl_c_still_works_after_two_openvino_engines_were_freed_oldest_first():
    program = """
import gc, signal, edgecrack
signal.signal(signal.SIGINT, lambda *_: print("heard"))
segmenters = [edgecrack.Segmenter(engine="openvino", precision="int8") for _ in range(2)]
while segmenters:
    segmenters.pop(0).close()
    gc.collect()
signal.raise_signal(signal.SIGINT)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert (done.returncode, done.stdout.strip()) == (0, b"heard")
