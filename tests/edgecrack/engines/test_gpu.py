"""Real GPU engines against PyTorch on the CPU, and what is said where there is no GPU."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from edgecrack.engines import BACKENDS, EngineConfig, open_engine
from edgecrack.engines.backends import has_nvidia_driver
from edgecrack.engines.pytorch import (
    ChannelsLastGroupNorm,
    FrameToMask,
    TorchCudaEngine,
    host_inputs,
)
from edgecrack.engines.reference import open_reference, predict_reference
from edgecrack.io.folders import find_model
from edgecrack.models.weights import load_network
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import NOT_FINITE, predict_masks
from edgecrack_runtime.parity import BUDGETS
from edgecrack_runtime.yuv import BT709, BT2020, YuvFormat, YuvImage
from tests.doubles.pictures import I420, noise_in_yuv
from tests.doubles.torch_cuda import cuda_on_the_cpu

MODEL = find_model("bundled")
HD = Size(1280, 720)
without_a_gpu = pytest.mark.skipif(has_nvidia_driver(), reason="this computer has a GPU")


@pytest.fixture(scope="module")
def frames():
    sizes = [HD, HD, Size(1920, 1080), HD, Size(333, 517), Size(2800, 900), HD, HD]
    return [render_road(700 + seed, size)[0] for seed, size in enumerate(sizes)]


@pytest.fixture(scope="module")
def reference(frames):
    return predict_reference(frames, open_reference(MODEL))


def skip_without(engine):
    if reason := BACKENDS[engine].unavailable_reason():
        pytest.skip(reason)
    if engine == "torch" and not torch.cuda.is_available():
        pytest.skip("PyTorch finds no CUDA device")


@pytest.mark.gpu
@pytest.mark.parametrize("engine", ["tensorrt", "torch"])
def test_a_video_runs_on_the_gpu_in_its_planes(engine, cli, request):
    skip_without(engine)
    video = request.getfixturevalue("clip")
    summary = cli.json("run", "--video", video, "--engine", engine, "--size", 256, "--no-overlay")
    assert (summary["frames"], summary["parity"]["passed"]) == (20, True)
    assert summary["gpu_memory_mb"] > 0


@pytest.mark.gpu
@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize(
    "name", ["tensorrt fp32", "tensorrt fp16", "tensorrt int8", "torch fp32", "torch fp16"]
)
def test_a_gpu_engine_is_inside_its_budget_while_the_size_changes(name, streaming, request):
    config = EngineConfig(*name.split())
    skip_without(config.engine)
    frames, reference = map(request.getfixturevalue, ("frames", "reference"))
    with open_engine(MODEL, config, streaming=streaming) as engine:
        engine.prepare(HD)
        parity = reference.compare(list(predict_masks(engine, frames)), BUDGETS[config.precision])
        assert engine.gpu_memory_mb() > 0
    assert parity.passed is True, parity


def test_the_tensor_path_for_gpus_gives_the_masks_of_the_cpu_path(frames, reference):
    frame_to_mask = FrameToMask(load_network(MODEL), MODEL.card, torch.float32)
    masks = [frame_to_mask(torch.from_numpy(frame)).numpy() == 1 for frame in frames]
    assert reference.compare(masks, BUDGETS["fp32"]).iou > 0.999


@pytest.mark.parametrize(
    "size", [(128, 128), (165, 151), (259, 131), (421, 410), (100, 71)], ids=str
)
def test_the_tensor_path_gives_the_cpus_pixels_for_yuv(size):
    card = replace(MODEL.card, preprocessing=MODEL.card.preprocessing.with_size(64))
    frame_to_mask = FrameToMask(load_network(MODEL), card, torch.float32)
    for yuv in (
        I420,
        YuvFormat(BT709, True, True),
        YuvFormat(BT2020, False, True),
        YuvFormat(bits=10),
    ):
        frame = noise_in_yuv(Size(*size), yuv)
        image = frame_to_mask.preprocess(*map(torch.tensor, host_inputs(frame, card.preprocessing)))
        assert np.abs(image.numpy() - card.preprocessing.to_batch(frame)).max() < 0.01


def test_the_cuda_engine_replays_its_graph_for_planes_of_any_matrix_and_range():
    card = replace(MODEL.card, preprocessing=MODEL.card.preprocessing.with_size(256))
    roads = [render_road(seed, Size(640, 360))[0] for seed in range(3)]
    frames = [YuvImage.from_rgb(roads[0]), roads[1], YuvImage.from_rgb(roads[2], BT709, True)] * 2
    reference = predict_reference(frames, open_reference(MODEL, 256))
    with (
        cuda_on_the_cpu() as replays,
        TorchCudaEngine(load_network(MODEL), card, "fp32", streaming=True) as engine,
    ):
        engine.prepare(Size(640, 360), I420)
        assert reference.compare(list(predict_masks(engine, frames)), BUDGETS["fp32"]).passed
    assert len(replays) == 4


def test_the_tensor_path_gives_them_with_group_norms_too():
    stored = Path(__file__).parents[2] / "fixtures" / "format-1"
    model, image = find_model(stored / "model"), np.array(Image.open(stored / "road.png"))
    frame_to_mask = FrameToMask(load_network(model), model.card, torch.float32)
    assert any(isinstance(each, ChannelsLastGroupNorm) for each in frame_to_mask.modules())
    with open_reference(model)[1] as engine:
        (expected,) = predict_masks(engine, [image])
    found = frame_to_mask(torch.from_numpy(image)).numpy() == 1
    assert (found & expected).sum() / (found | expected).sum() > 0.99


def test_the_tensor_path_marks_nan():
    network = load_network(MODEL)
    network.std.zero_()
    card = replace(MODEL.card, preprocessing=MODEL.card.preprocessing.with_size(64))
    mask = FrameToMask(network, card, torch.float32)(torch.zeros(64, 64, 3, dtype=torch.uint8))
    assert (mask == NOT_FINITE).all()


def test_the_channels_last_norm_equals_group_norm_and_does_not_overflow_in_fp16():
    torch.manual_seed(0)
    norm = torch.nn.GroupNorm(8, 48)
    for parameter in norm.parameters():
        torch.nn.init.normal_(parameter)
    features = (600 * torch.randn(1, 48, 20, 30) + 100).half()
    found = ChannelsLastGroupNorm(norm)(features.contiguous(memory_format=torch.channels_last))
    assert found.dtype == torch.float16
    assert torch.allclose(found.float(), norm(features.float()), atol=1e-2)


@without_a_gpu
def test_tensorrt_without_a_gpu_is_one_message_that_names_the_cause(cli, clip):
    assert "NVIDIA driver" in cli.error("run", "--video", clip, "--engine", "tensorrt")
    assert "GPU" in cli.error("run", "--video", clip, "--engine", "torch", "--precision", "fp16")


@without_a_gpu
@pytest.mark.slow
def test_doctor_runs_what_works_and_gives_the_remedy_for_the_rest(cli):
    done = cli.without(("torch", "onnx"), "doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["passed"]) == (0, True)
    works = {name: status["works"] for name, status in report["engines"].items()}
    assert works == {"tensorrt": False, "openvino": True, "onnxruntime": True, "torch": False}
    assert 'pip install "edgecrack[train]"' in report["engines"]["torch"]["detail"]
    ran = [each for each in report["measurements"] if each["precision"] != "bf16"]
    assert len(ran) == 6 and all(each["passed"] and each["fps"] > 0 for each in ran)
    assert "onnxruntime" in report["packages"]


@without_a_gpu
def test_doctor_exits_3_on_a_miss(cli, monkeypatch):
    monkeypatch.setitem(BUDGETS, "int8", BUDGETS["fp32"])
    monkeypatch.setattr("edgecrack.deploy.doctor.available_configs", lambda _, name: int8_in(name))
    assert "MISSED" in cli("doctor", code=3).stdout


def int8_in(engine):
    return [EngineConfig(engine, "int8")] if engine == "onnxruntime" else []
