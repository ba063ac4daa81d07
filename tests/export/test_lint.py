import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgecrack.io.folders import find_model
from edgecrack_export.lint import Int8Fusion, count_fusion, lint
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines.tensorrt.wrapper import wrap

FLOAT, HALF = TensorProto.FLOAT, TensorProto.FLOAT16
UINT8, BOOL = TensorProto.UINT8, TensorProto.BOOL


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs, [output], output, **attributes)


def model_of(nodes, constants=None, source=FLOAT, target=FLOAT, opset=18):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info("x", source, [1, 3, 8, 8])],
        [helper.make_tensor_value_info(nodes[-1].output[0], target, None)],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def convolution(dtype=np.float32, opset=18, axis=0, x_grid=("x_scale", "x_zero"), **changes):
    """Quantized as TensorRT requires, apart from the changes."""
    constants = {
        "w": np.ones((4, 3, 1, 1), dtype),
        "w_scale": np.ones(4, dtype),
        "w_zero": np.zeros(4, np.int8),
        "x_scale": dtype(1),
        "x_zero": np.int8(0),
    }
    nodes = [
        node("QuantizeLinear", ["x", *x_grid], "x_q"),
        node("DequantizeLinear", ["x_q", *x_grid], "x_dq"),
        node("QuantizeLinear", ["w", "w_scale", "w_zero"], "w_q", axis=axis),
        node("DequantizeLinear", ["w_q", "w_scale", "w_zero"], "w_dq", axis=axis),
        node("Conv", ["x_dq", "w_dq"], "y"),
    ]
    element = FLOAT if dtype == np.float32 else HALF
    return model_of(nodes, constants | changes, element, element, opset)


def group_norm(opset):
    norm = node("GroupNormalization", ["x", "scale", "bias"], "norm", num_groups=3)
    return model_of([norm], dict.fromkeys(["scale", "bias"], np.ones(3, np.float32)), opset=opset)


def casts(source, *types):
    names = ["x", *(f"cast{index}" for index in range(len(types)))]
    nodes = [node("Cast", [names[i]], names[i + 1], to=each) for i, each in enumerate(types)]
    return model_of(nodes, source=source, target=types[-1])


ACTIVATION, WEIGHTS = ["x_q", "x_dq"], ["w_q", "w_dq"]
BREACHES = {
    "FP16 scales at opset 18": (convolution(np.float16), "needs opset 19", ACTIVATION + WEIGHTS),
    "uint8 zero point": (convolution(x_zero=np.uint8(0)), "works in uint8", ACTIVATION),
    "no zero point": (convolution(x_grid=["x_scale"]), "works in uint8", ACTIVATION),
    "activation per channel": (
        convolution(x_scale=np.ones(3, np.float32), x_zero=np.zeros(3, np.int8)),
        "3 scales for an activation",
        ACTIVATION,
    ),
    "weights per tensor": (
        convolution(w_scale=np.float32(1), w_zero=np.int8(0)),
        "1 scale(s) for 4 channels",
        WEIGHTS,
    ),
    "no axis": (convolution(axis=None), "has no axis", WEIGHTS),
    "another axis": (convolution(axis=1), "has axis=1", WEIGHTS),
    "scale of another type": (
        convolution(np.float16, opset=19, x_scale=np.float32(1)),
        "a float scale for a float16 tensor",
        ACTIVATION,
    ),
    "bool to uint8": (casts(FLOAT, BOOL, UINT8), "from bool to uint8", ["cast1"]),
    "uint8 to bool": (casts(UINT8, BOOL, FLOAT), "from uint8 to bool", ["cast0"]),
    "uint8 inside": (casts(FLOAT, UINT8, FLOAT), "uint8 tensor 'cast0'", ["cast0", "cast1"]),
    "uint8 without a cast": (
        model_of([node("Shape", ["x"], "shape")], source=UINT8, target=TensorProto.INT64),
        "uint8 tensor 'x'",
        ["shape"],
    ),
}


@pytest.mark.parametrize(("model", "words", "nodes"), BREACHES.values(), ids=BREACHES)
def test_a_breach_gives_one_message_for_each_node_at_fault(model, words, nodes):
    messages = lint(model)
    assert [message.split("'")[1] for message in messages] == nodes
    assert all(words in message for message in messages)


@pytest.mark.parametrize("opset", [17, 20])
def test_another_opset_is_a_breach(opset):
    (message,) = lint(convolution(opset=opset))
    assert f"has opset {opset}" in message


def test_the_group_norm_of_opset_21_is_named():
    _, message = lint(group_norm(21))
    assert message.startswith("GroupNormalization 'norm'")
    assert "10.9" in message


@pytest.mark.parametrize(
    "model",
    [convolution(), convolution(np.float16, opset=19), group_norm(18), casts(UINT8, HALF, UINT8)],
    ids=["int8", "int8 with FP16 scales", "group norm", "uint8 at both ends"],
)
def test_a_graph_that_keeps_the_rules_is_clean(model):
    assert lint(model) == []


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_our_files_are_clean_bare_and_wrapped(precision):
    model = find_model("bundled")
    bare = model.read_onnx(precision)
    for content in (bare, wrap(bare, model.card, None), wrap(bare, model.card, Size(3840, 2160))):
        assert lint(onnx.load_from_string(content)) == []


def pair(tensor, scale="one", name=None):
    name = name or f"{tensor}_dq"
    return [
        node("QuantizeLinear", [tensor, scale, "x_zero"], f"{name}_q"),
        node("DequantizeLinear", [f"{name}_q", scale, "x_zero"], name),
    ]


def after_int8_convolution(*nodes):
    """From `x` to `y`, which `nodes` read. The last one's output goes on to a float output."""
    model = convolution(one=np.float32(1), two=np.float32(2), twice=np.float32([1, 1, 2, 2]))
    model.graph.node.extend(nodes)
    model.graph.output[0].name = nodes[-1].output[0]
    return model


def last(tensor):
    return node("Conv", [tensor, "w_dq"], "last")


RESIZE = node("Resize", ["y_dq", "", "twice"], "z")
# The convolutions that end in INT8, and the conversions, of which the input's is always one.
FLOWS = {
    "straight": ([*pair("y"), last("y_dq")], 1, 1),
    "Relu": ([node("Relu", ["y"], "z"), *pair("z"), last("z_dq")], 1, 1),
    "Sigmoid": ([node("Sigmoid", ["y"], "z"), *pair("z"), last("z_dq")], 0, 2),
    "quantized skip": ([node("Add", ["y", "x_dq"], "z"), *pair("z"), last("z_dq")], 1, 1),
    "float skip": ([node("Add", ["y", "x"], "z"), *pair("z"), last("z_dq")], 0, 2),
    "float reader too": ([*pair("y"), last("y_dq"), node("Add", ["last", "y"], "z")], 0, 2),
    "float reader of INT8": ([*pair("y"), last("y_dq"), node("Mul", ["last", "y_dq"], "z")], 1, 2),
    "two scales": (
        [*pair("y"), *pair("y", "two", "b"), last("y_dq"), node("Mul", ["last", "b"], "z")],
        0,
        4,
    ),
    "Resize": ([*pair("y"), RESIZE, *pair("z"), last("z_dq")], 1, 1),
    "Resize to another scale": ([*pair("y"), RESIZE, *pair("z", "two"), last("z_dq")], 1, 2),
}


@pytest.mark.parametrize(("nodes", "int8_to_int8", "conversions"), FLOWS.values(), ids=FLOWS)
def test_fusion_is_counted_by_tensorrts_rule(nodes, int8_to_int8, conversions):
    found = count_fusion(after_int8_convolution(*nodes))
    assert found == Int8Fusion(2, 2, int8_to_int8, conversions)


def test_most_of_the_bundled_int8_convolutions_end_in_int8():
    model = find_model("bundled")
    fusion = count_fusion(onnx.load_from_string(model.read_onnx("int8")))
    assert fusion.int8_to_int8 >= 0.8 * fusion.int8_convolutions > 0.7 * fusion.convolutions
