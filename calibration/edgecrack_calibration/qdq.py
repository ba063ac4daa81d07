"""Adds and removes Q/DQ pairs, in the form that TensorRT accepts: symmetric int8, FP32 scales."""

import copy
import math
from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

LEVELS = 127
# Without VNNI, an x86 CPU adds two products of a weight and a byte in 16 bits, which saturate.
WEIGHT_LEVELS = 64
# Large enough to stay above zero when an engine rounds it to FP16.
MIN_SCALE = 1e-7
# OpenVINO 2026.5 rounds a quantized Concat to whole numbers, unless a Clip stands before the pair.
# That is one more pass over the tensor, which pays only where each value is multiplied this often.
MIN_PRODUCTS_AFTER_CONCAT = 128
_CLIPPED = ".clipped"


def dense_convolutions(model: onnx.ModelProto) -> dict[str, str]:
    """The layers worth quantizing, each with its input. Depthwise ones gain no speed from INT8."""
    products = {
        tensor.name: math.prod([*tensor.dims[:1], *tensor.dims[2:]])
        for tensor in model.graph.initializer
    }
    concatenated = _concat_outputs(model)
    return {
        node.name: node.input[0]
        for node in model.graph.node
        if node.op_type == "Conv"
        and node.input[1] in products
        and (
            node.input[0] not in concatenated
            or products[node.input[1]] >= MIN_PRODUCTS_AFTER_CONCAT
        )
        and all(each.i == 1 for each in node.attribute if each.name == "group")
    }


def _concat_outputs(model: onnx.ModelProto) -> set[str]:
    return {node.output[0] for node in model.graph.node if node.op_type == "Concat"}


def quantize(
    model: onnx.ModelProto, ranges: Mapping[str, float], layers: Collection[str]
) -> onnx.ModelProto:
    """A copy in which `layers` take quantized inputs and weights. Outputs and biases stay float."""
    result = copy.deepcopy(model)
    graph = result.graph
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    nodes: list[onnx.NodeProto] = []
    paired: set[str] = set()
    concatenated = _concat_outputs(model)

    def add_clip(tensor: str, limit: np.typing.ArrayLike) -> str:
        bounds, name = [f"{tensor}.least", f"{tensor}.most"], tensor + _CLIPPED
        for bound, sign in zip(bounds, (-1, 1), strict=True):
            value = np.asarray(np.multiply(sign, limit), np.float32)
            graph.initializer.append(numpy_helper.from_array(value, bound))
        nodes.append(helper.make_node("Clip", [tensor, *bounds], [name], name))
        return name

    def add_qdq(tensor: str, limit: np.typing.ArrayLike, levels: int, **axis: int) -> str:
        if tensor not in paired:
            paired.add(tensor)
            scale = np.asarray(np.maximum(np.divide(limit, levels), MIN_SCALE), np.float32)
            grid = [f"{tensor}.scale", f"{tensor}.zero"]
            zero_point = np.zeros_like(scale, np.int8)
            graph.initializer.append(numpy_helper.from_array(scale, grid[0]))
            graph.initializer.append(numpy_helper.from_array(zero_point, grid[1]))
            first = add_clip(tensor, limit) if tensor in concatenated else tensor
            for op, source, target in (
                ("QuantizeLinear", first, f"{tensor}.q"),
                ("DequantizeLinear", f"{tensor}.q", f"{tensor}.dq"),
            ):
                nodes.append(helper.make_node(op, [source, *grid], [target], target, None, **axis))  # type: ignore[arg-type]
        return f"{tensor}.dq"

    for node in list(graph.node):
        if node.name in layers:
            limits = np.abs(numpy_helper.to_array(weights[node.input[1]])).max(axis=(1, 2, 3))
            node.input[0] = add_qdq(node.input[0], ranges[node.input[0]], LEVELS)
            node.input[1] = add_qdq(node.input[1], limits, WEIGHT_LEVELS, axis=0)
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
    return result


def remove_qdq(model: onnx.ModelProto) -> onnx.ModelProto:
    """The FP32 graph that `quantize` was given: an INT8 file holds its weights unrounded."""
    result = copy.deepcopy(model)
    graph = result.graph
    sources: dict[str, str] = {}
    nodes = []
    for node in list(graph.node):
        node.input[:] = [sources.get(tensor, tensor) for tensor in node.input]
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") or node.name.endswith(_CLIPPED):
            sources[node.output[0]] = node.input[0]
        else:
            nodes.append(node)
    used = {tensor for node in nodes for tensor in node.input}
    initializers = [tensor for tensor in graph.initializer if tensor.name in used]
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(initializers)
    return result
