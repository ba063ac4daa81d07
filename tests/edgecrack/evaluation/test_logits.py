"""The logits that GPU engines give for sweeps, against the CPU's."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from edgecrack.engines import BACKENDS, EngineConfig, open_engine
from edgecrack.io.folders import find_model
from edgecrack.synthetic import render_road
from edgecrack_export.lint import lint
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.engines.cuda import DRIVERS
from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine
from edgecrack_runtime.engines.tensorrt.builder import BuildOptions, build_engine
from edgecrack_runtime.engines.tensorrt.engine import TensorRtEngine
from edgecrack_runtime.engines.tensorrt.wrapper import wrap
from edgecrack_runtime.errors import EdgecrackError
from tests.doubles.install import fake_gpu
from tests.doubles.network import CARD, dark_boxes

MODEL = find_model("bundled")
SLOW = pytest.mark.slow


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize("driver", DRIVERS)
def test_tensorrt_gives_logits_of_any_size_from_one_build_and_still_gives_masks(driver):
    rng = np.random.default_rng(0)
    frames = [rng.integers(0, 256, (*shape, 3), np.uint8) for shape in ((32, 64), (96, 96)) * 2]
    with (
        fake_gpu(driver) as gpu,
        TensorRtEngine(dark_boxes(), CARD, "fp32", streaming=False) as engine,
        OnnxRuntimeEngine(dark_boxes(), CARD, streaming=False) as on_cpu,
    ):
        for image in map(CARD.preprocessing.apply, frames):
            np.testing.assert_allclose(engine.logits(image), on_cpu.logits(image), atol=1e-4)
        assert len(gpu.builds) == 1
        for mask, expected in zip(
            predict_masks(engine, frames), predict_masks(on_cpu, frames), strict=True
        ):
            assert (mask == expected).mean() > 0.999


def test_logits_larger_than_the_card_says_never_overrun_their_buffer():
    card = replace(CARD, preprocessing=replace(CARD.preprocessing, output_stride=8))
    with (
        fake_gpu(),
        TensorRtEngine(dark_boxes(), card, "fp32", streaming=False) as engine,
        pytest.raises(EdgecrackError, match="card does not describe it"),
    ):
        engine.logits(np.zeros((96, 96, 3), np.float32))


@pytest.mark.parametrize(
    "precision", ["int8", *(pytest.param(p, marks=SLOW) for p in ("fp32", "fp16"))]
)
def test_the_real_builder_builds_the_graph_for_logits(precision):
    tensorrt_rtx = pytest.importorskip("tensorrt_rtx")
    graph = wrap(MODEL.read_onnx(precision), MODEL.card, None)
    assert lint(onnx.load_from_string(graph)) == []
    options = BuildOptions(precision).sized_for(MODEL.card.preprocessing, None)
    assert len(build_engine(tensorrt_rtx, graph, options, None)) > len(MODEL.read_onnx("fp16"))


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name", ["tensorrt fp32", "tensorrt fp16", "tensorrt int8", "torch fp32", "torch fp16"]
)
def test_a_real_gpu_gives_the_cpus_logits(name):
    choice = EngineConfig(*name.split())
    if problem := BACKENDS[choice.engine].unavailable_reason():
        pytest.skip(problem)
    if choice.engine == "torch" and not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA device")
    with (
        open_engine(MODEL, choice, streaming=False) as engine,
        open_engine(MODEL, EngineConfig("onnxruntime", "fp32")) as on_cpu,
    ):
        for size in Size(640, 384), Size(333, 517):
            image = MODEL.card.preprocessing.apply(render_road(1, size)[0])
            error = np.abs(engine.logits(image) - on_cpu.logits(image)).mean()
            assert error < {"fp32": 0.001, "fp16": 0.05, "int8": 0.5}[choice.precision]
