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
from edgecrack_calibration.placement import Dataflow
from edgecrack_calibration.qdq import quantize, remove_qdq
from edgecrack_calibration.search import MAX_LAYER_GROUPS, calibrate, mse_clip_ratio
from edgecrack_export.gate import Gate
from edgecrack_export.lint import Int8Fusion, count_fusion
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine, open_session
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import Preprocessing

MODEL = find_model("bundled")
RIFT_WITH_CONCAT = find_model(Path(__file__).parents[1] / "fixtures" / "format-1" / "model")


@pytest.fixture(scope="module")
def fp32():
    return onnx.load_from_string(MODEL.read_onnx("fp32"))


def frames(seeds, cracked=True):
    return [InputFrame(*render_road(seed, Size(192, 128), cracked=cracked)) for seed in seeds]


def quantized(fp32, layers):
    return quantize(fp32, dict.fromkeys(Dataflow(fp32).measured_tensors(), 4.0), layers)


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
    layers = Dataflow(fp32).layers()
    model = quantized(fp32, layers)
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
    layers = Dataflow(fp32).layers()
    graph = quantized(fp32, layers).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    largest = [
        np.abs(np.rint(constants[node.input[0]].T / constants[node.input[1]])).max()
        for node in graph.node
        if node.op_type == "QuantizeLinear" and node.input[0] in constants
    ]
    assert len(largest) == len(layers) and 2**14 < 2 * 255 * max(largest) < 2**15


def test_the_search_keeps_the_sensitive_layer_in_float(fp32, monkeypatch):
    culprit = list(Dataflow(fp32).layers())[-2]
    true_ranges = search.measure_ranges

    def one_ruined(*arguments):
        return true_ranges(*arguments) | {Dataflow(fp32).layers()[culprit]: 1e-3}

    monkeypatch.setattr(search, "measure_ranges", one_ruined)
    with open_engine(MODEL, EngineConfig("onnxruntime", "fp32")) as reference:
        gate = Gate(frames(range(8)), reference, "fp32")

    def score(candidate, budget):
        with OnnxRuntimeEngine(candidate.SerializeToString(), MODEL.card, True) as engine:
            return gate.check(engine, budget).parity

    result = search.calibrate(fp32, gate.images, MODEL.card.preprocessing, score)

    assert result.float_layers[0] == culprit and len(result.float_layers) <= 3
    assert score(result.model, search.TARGET_BUDGET).passed


@pytest.mark.parametrize("model", [MODEL, RIFT_WITH_CONCAT], ids=["bundled", "first release"])
def test_an_int8_file_still_holds_its_fp32_graph(model):
    fp32, int8 = (onnx.load_from_string(model.read_onnx(each)) for each in ("fp32", "int8"))
    assert remove_qdq(int8).graph == fp32.graph


def test_int8_flows_through_all_of_rift_e_behind_its_stem(fp32):
    """Of 31 convolutions, the stem is in floating point and the head writes the logits."""
    assert count_fusion(quantized(fp32, Dataflow(fp32).layers())) == Int8Fusion(31, 30, 29, 1)


@pytest.mark.parametrize("seed", range(6))
def test_with_any_choice_of_layers_the_others_read_nothing_that_was_rounded_for_them(fp32, seed):
    graph = onnx.load_from_string(RIFT_WITH_CONCAT.read_onnx("fp32")) if seed % 2 else fp32
    rng = np.random.default_rng(seed)
    layers = {name for name in Dataflow(graph).layers() if rng.random() < 0.7}

    model = quantized(graph, layers)

    onnx.checker.check_model(model)
    assert remove_qdq(model).graph == graph.graph
    makers = {node.output[0]: node.op_type for node in model.graph.node}
    for conv in (node for node in model.graph.node if node.op_type == "Conv"):
        rounded = [makers.get(tensor) == "DequantizeLinear" for tensor in conv.input[:2]]
        assert rounded == [conv.name in layers] * 2


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_a_corrected_bias_cancels_the_rounding_of_the_weights(groups, monkeypatch):
    monkeypatch.setattr("edgecrack_calibration.qdq.MAX_TUNED_INPUTS", 0)
    weights = np.random.default_rng(0).normal(size=(8, 4 // groups, 3, 3))
    model = one_convolution(weights, np.ones(8), group=groups)
    mean = np.array([10, -40, 90, 127], np.float32)
    image = {"image": np.tile(mean[:, None, None], (1, 1, 3, 3))}

    def error(means):
        int8 = quantize(model, {"image": 127.0}, ["conv"], means)
        exact, found = (open_session(m.SerializeToString()).run(None, image) for m in (model, int8))
        return np.abs(found[0] - exact[0]).max()

    assert error({"image": mean}) < 0.05 < 1 < error(None)


def test_the_rounding_of_the_weights_moves_the_output_little_in_a_darker_frame():
    weights = np.random.default_rng(0).normal(size=(32, 4, 3, 3))
    model = one_convolution(weights, np.ones(32))
    int8 = quantize(model, {"image": 127.0}, ["conv"], {"image": np.full(4, 120, np.float32)})
    dark = {"image": np.full((1, 4, 3, 3), 20, np.float32)}
    exact, found = (open_session(m.SerializeToString()).run(None, dark)[0] for m in (model, int8))

    finest = np.abs(weights).max(axis=(1, 2, 3), keepdims=True) / 64
    untuned = (20 - 120) * (np.rint(weights / finest) * finest - weights).sum(axis=(1, 2, 3))
    assert np.linalg.norm(found - exact) < 0.5 * np.linalg.norm(untuned)


def test_the_bias_of_a_channel_without_weights_fits_32_bits():
    model = one_convolution(np.zeros((4, 4, 1, 1)), np.full(4, 5.0))
    graph = quantize(model, {"image": 0.1}, ["conv"]).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    scales = [constants[node.input[1]] for node in graph.node if node.op_type == "QuantizeLinear"]
    # A CPU may halve the input's scale.
    assert (5.0 / (scales[0] * scales[1] / 2) < 2**31).all()


def one_convolution(weights, bias, **attributes):
    node = helper.make_node("Conv", ["image", "weight", "bias"], ["logits"], "conv", **attributes)
    return model_of([node], {"weight": weights, "bias": bias}, [1, 4, 3, 3])


def model_of(nodes, constants, shape):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        [
            numpy_helper.from_array(each.astype(np.float32), name)
            for name, each in constants.items()
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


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


def test_openvino_computes_every_convolution_of_the_bundled_file_in_integers():
    openvino = pytest.importorskip("edgecrack_runtime.engines.openvino")
    with openvino.OpenVinoEngine(MODEL.read_onnx("int8"), MODEL.card, "int8", False) as engine:
        layers = engine._compile(Size(64, 64)).get_runtime_model().get_ops()
    kinds = [
        [layer.get_rt_info()[key].astype(str) for key in ("layerType", "runtimePrecision")]
        for layer in layers
    ]
    precisions = [precision for kind, precision in kinds if kind == "Convolution"]
    assert len(precisions) == 31 and set(precisions) <= {"u8", "i8"}


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_int8_flows_through_a_unets_skip_connection_and_openvino_gets_it_right(mode):
    openvino = pytest.importorskip("edgecrack_runtime.engines.openvino")
    rng = np.random.default_rng(0)
    constants = {"twice": np.array([1, 1, 2, 2])}

    def conv(name, source, inputs, outputs=16, **attributes):
        constants[f"{name}.w"] = rng.normal(0, 0.1, (outputs, inputs, 3, 3))
        return helper.make_node(
            "Conv", [source, f"{name}.w"], [name], name, pads=[1] * 4, **attributes
        )

    nodes = [
        conv("stem", "image", 3),
        conv("fine", "stem", 16),
        helper.make_node("Relu", ["fine"], ["skip"]),
        conv("coarse", "skip", 16, strides=[2, 2]),
        helper.make_node("Relu", ["coarse"], ["deep"]),
        helper.make_node("Resize", ["deep", "", "twice"], ["enlarged"], mode=mode),
        helper.make_node("Concat", ["enlarged", "skip"], ["joined"], axis=1),
        conv("logits", "joined", 32),
    ]
    fp32 = model_of(nodes, constants, [1, 3, 32, 32])
    image = rng.random((32, 32, 3), np.float32)
    flow = Dataflow(fp32)
    ranges = search.measure_ranges(fp32, flow.measured_tensors(), [image], Preprocessing(32))
    int8 = quantize(fp32, ranges, flow.layers())

    assert count_fusion(int8).int8_to_int8 == 2
    with (
        OnnxRuntimeEngine(fp32.SerializeToString(), MODEL.card, False) as reference,
        openvino.OpenVinoEngine(int8.SerializeToString(), MODEL.card, "int8", False) as engine,
    ):
        exact = reference.logits(image)
        assert (engine.logits(image) - exact).std() < 0.1 * exact.std()


def chain(layers):
    tensors = ["image", *(f"after{n}" for n in range(layers - 1)), "logits"]
    identity = np.eye(4, dtype=np.float32)[:, :, None, None]
    graph = helper.make_graph(
        [
            helper.make_node("Conv", [tensors[n], f"weight{n}"], [tensors[n + 1]], f"conv{n}")
            for n in range(layers)
        ],
        "chain",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, 32, 32])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, 4, 32, 32])],
        [
            numpy_helper.from_array(identity[:, : 4 if n else 3], f"weight{n}")
            for n in range(layers)
        ],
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
    assert len(scored) <= MAX_LAYER_GROUPS + len(search.RANGE_FACTORS) + 1
