from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgecrack.engines import EngineConfig, open_engine
from edgecrack.io.folders import find_model
from edgecrack.synthetic import render_road
from edgecrack_calibration import search
from edgecrack_calibration.frames import FramePool, InputFrame, farthest_point_sample, split_frames
from edgecrack_calibration.qdq import dense_convolutions, quantize, remove_qdq
from edgecrack_calibration.search import MAX_LAYER_GROUPS, calibrate, mse_clip_ratio
from edgecrack_export.gate import Gate
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import Preprocessing

MODEL = find_model("bundled")
RIFT_WITH_CONCAT = find_model(Path(__file__).parents[1] / "fixtures" / "format-1" / "model")


@pytest.fixture(scope="module")
def fp32():
    return onnx.load_from_string(MODEL.read_onnx("fp32"))


def frames(seeds, cracked=True):
    return [InputFrame(*render_road(seed, Size(192, 128), cracked=cracked)) for seed in seeds]


def test_the_three_sets_share_no_frame_and_all_have_cracks():
    cracked = frames(range(45))
    pool = FramePool("test", [*frames(range(50, 60), cracked=False), *cracked, *cracked[:5]])
    chosen = split_frames(pool, predict=None)
    sets = [chosen.calibration, chosen.search, [frame.image for frame in chosen.gate]]
    assert all(len(each) >= 8 for each in sets)
    used = sorted(image.tobytes() for each in sets for image in each)
    assert used == sorted(frame.image.tobytes() for frame in cracked)


def test_one_frame_repeated_is_too_few():
    with pytest.raises(EdgecrackError, match="only 1 of the 1 different"):
        split_frames(FramePool("test", frames([1]) * 30), predict=None)


def test_the_odd_frames_out_are_picked():
    levels = [100] * 20 + [10] + [101] * 20 + [240]
    images = [np.full((32, 32, 3), level, np.uint8) for level in levels]
    assert {10, 240} < {int(image[0, 0, 0]) for image in farthest_point_sample(images, 3)}


def test_a_rare_outlier_is_clipped_and_an_even_spread_is_not():
    assert mse_clip_ratio(np.full(2048, 1000)) > 0.98
    assert mse_clip_ratio(np.array([10**9] * 200 + [0] * 1847 + [1])) < 0.2


def test_q_and_dq_have_the_form_that_tensorrt_takes(fp32):
    layers = dense_convolutions(fp32)
    model = quantize(fp32, dict.fromkeys(layers.values(), 4.0), layers)
    onnx.checker.check_model(model, full_check=True)
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    makers = {node.output[0]: node for node in model.graph.node}
    for conv in (node for node in model.graph.node if node.name in layers):
        assert all(bias in constants for bias in conv.input[2:])
        for place, tensor in enumerate(conv.input[:2]):
            dq = makers[tensor]
            q = makers[dq.input[0]]
            assert (q.op_type, dq.op_type) == ("QuantizeLinear", "DequantizeLinear")
            scale, zero = (constants[name] for name in q.input[1:])
            assert (scale.data_type, zero.data_type) == (TensorProto.FLOAT, TensorProto.INT8)
            assert not numpy_helper.to_array(zero).any()
            assert (numpy_helper.to_array(scale).astype(np.float16) > 0).all()
            assert len(scale.dims) == place
            assert [(each.name, each.i) for each in q.attribute] == [("axis", 0)] * place


def test_two_products_of_a_weight_and_a_byte_fit_16_bits(fp32):
    """Else OpenVINO's sums saturate on a CPU without VNNI."""
    layers = dense_convolutions(fp32)
    graph = quantize(fp32, dict.fromkeys(layers.values(), 4.0), layers).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    largest = [
        np.abs(np.rint(constants[node.input[0]].T / constants[node.input[1]])).max()
        for node in graph.node
        if node.op_type == "QuantizeLinear" and node.input[0] in constants
    ]
    assert len(largest) == len(layers) and 2**14 < 2 * 255 * max(largest) < 2**15


def test_the_search_keeps_the_sensitive_layer_in_float(fp32, monkeypatch):
    culprit = list(dense_convolutions(fp32))[-2]
    true_ranges = search.measure_ranges

    def one_ruined(*arguments):
        return true_ranges(*arguments) | {dense_convolutions(fp32)[culprit]: 1e-3}

    monkeypatch.setattr(search, "measure_ranges", one_ruined)
    with open_engine(MODEL, EngineConfig("onnxruntime", "fp32")) as reference:
        gate = Gate(frames(range(8)), reference, "fp32")

    def score(candidate, budget):
        with OnnxRuntimeEngine(candidate.SerializeToString(), MODEL.card, True) as engine:
            return gate.check(engine, budget).parity

    result = search.calibrate(fp32, gate.images, MODEL.card.preprocessing, score)

    assert result.float_layers[0] == culprit and len(result.float_layers) <= 3
    assert score(result.model, search.TARGET_BUDGET).passed


def test_an_int8_file_still_holds_its_fp32_graph(fp32):
    restored = remove_qdq(onnx.load_from_string(MODEL.read_onnx("int8")))
    assert restored.graph == fp32.graph


@pytest.mark.parametrize("model", [MODEL, RIFT_WITH_CONCAT], ids=["bundled", "with Concat"])
def test_int8_is_as_exact_in_openvino_as_in_onnx_runtime(model):
    """A quantized Concat made OpenVINO's error half as large again."""
    pytest.importorskip("edgecrack_runtime.engines.openvino")
    from edgecrack_runtime.engines.openvino import OpenVinoEngine

    fp32 = onnx.load_from_string(model.read_onnx("fp32"))
    images = [frame.image for frame in frames(range(4))]
    int8 = search.calibrate(
        fp32, images, model.card.preprocessing, lambda *_: Mock(passed=True)
    ).model

    def logits(engine):
        with engine:
            return np.array([engine.logits(image.astype(np.float32)) for image in images])

    exact = logits(OnnxRuntimeEngine(fp32.SerializeToString(), model.card, False))
    expected = logits(OnnxRuntimeEngine(int8.SerializeToString(), model.card, False))
    found = logits(OpenVinoEngine(int8.SerializeToString(), model.card, "int8", False))
    assert np.abs(found - exact).mean() < 1.15 * np.abs(expected - exact).mean()


def chain(layers):
    tensors = ["image", *(f"after{n}" for n in range(layers - 1)), "logits"]
    identity = np.eye(3, dtype=np.float32)[:, :, None, None]
    graph = helper.make_graph(
        [
            helper.make_node("Conv", [tensors[n], f"weight{n}"], [tensors[n + 1]], f"conv{n}")
            for n in range(layers)
        ],
        "chain",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 32, 32])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 3, 32, 32])],
        [numpy_helper.from_array(identity, f"weight{n}") for n in range(layers)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def test_in_a_deep_network_the_sensitive_layer_is_found_in_a_bounded_number_of_tests():
    scored = []

    def score(candidate, budget):
        passed = all(
            node.input[0] != "weight100" or node.op_type == "Conv" for node in candidate.graph.node
        )
        scored.append(passed)
        return SimpleNamespace(
            passed=passed, iou=float(passed), cldice=float(passed), length_ratio=1
        )

    result = calibrate(chain(143), [np.ones((32, 32, 3), np.uint8)], Preprocessing(32), score)

    assert "conv100" in result.float_layers and len(result.float_layers) <= 3
    assert len(scored) <= MAX_LAYER_GROUPS + 2
