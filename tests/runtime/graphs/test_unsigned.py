from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from edgecrack.io.folders import find_model
from edgecrack_runtime.graphs.unsigned import to_unsigned

INT8 = find_model("bundled").read_onnx("int8")


def activation_ranges(content):
    """For each quantized activation, its type and the values of its lowest and highest level."""
    graph = onnx.load_from_string(content).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    ranges = {}
    for node in graph.node:
        if node.op_type == "QuantizeLinear" and node.input[0] not in constants:
            scale, zero = (constants[name] for name in node.input[1:])
            levels = np.iinfo(zero.dtype)
            ends = [float(scale) * (level - int(zero)) for level in (levels.min, levels.max)]
            ranges[node.input[0]] = zero.dtype, *ends
    return ranges


def test_activations_keep_their_range_and_those_of_a_relu_lose_its_negative_half():
    signed, unsigned = activation_ranges(INT8), activation_ranges(to_unsigned(INT8))
    makers = {node.output[0]: node.op_type for node in onnx.load_from_string(INT8).graph.node}
    assert {"Relu", "Resize", "Conv", "Add"} == set(map(makers.get, signed))
    for tensor, (_, low, high) in signed.items():
        # Each Resize of this network follows a Relu.
        least = 0 if makers[tensor] in ("Relu", "Resize") else low
        assert unsigned[tensor] == (np.uint8, least, pytest.approx(high, rel=0.005))


def test_other_files_are_left_as_they_are():
    first_release = find_model(Path(__file__).parents[2] / "fixtures" / "format-1" / "model")
    for content in (first_release.read_onnx("int8"), find_model("bundled").read_onnx("fp32")):
        assert to_unsigned(content) == content


def test_onnx_runtime_computes_all_but_the_stem_and_the_head_in_integers(tmp_path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    onnxruntime.InferenceSession(to_unsigned(INT8), options, providers=["CPUExecutionProvider"])
    ops = Counter(node.op_type for node in onnx.load(tmp_path / "optimized.onnx").graph.node)
    assert (ops["QLinearConv"], ops["QLinearAdd"], ops["Add"], ops["Relu"]) == (29, 18, 0, 0)
