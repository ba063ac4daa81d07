"""Finds what TensorRT on a device may refuse or get wrong, even if TensorRT-RTX builds it."""

import math
from collections.abc import Iterator

import onnx
from onnx import NodeProto, TensorProto

_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


def lint(model: onnx.ModelProto) -> list[str]:
    """One message for each violation of a rule."""
    graph = _Graph(model)
    messages = []
    if graph.opset not in (18, 19):
        messages.append(f"The file has opset {graph.opset}. Use 18, or 19 where scales are FP16.")
    qdq_rules = (_check_int8, _check_scale_type, _check_scale_count)
    for node in model.graph.node:
        quantizes = node.op_type in (_QUANTIZE, _DEQUANTIZE)
        for rule in qdq_rules if quantizes else (_check_group_norm, _check_uint8):
            name = f"{node.op_type} {node.name or node.output[0]!r}"
            messages += [f"{name} {violation}" for violation in rule(node, graph)]
    return messages


class _Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        graph = onnx.shape_inference.infer_shapes(model).graph
        opsets = {each.domain or "ai.onnx": each.version for each in model.opset_import}
        self.opset = opsets.get("ai.onnx", 0)
        self.ends = {each.name for each in (*graph.input, *graph.output)}
        self.producers = {tensor: node for node in graph.node for tensor in node.output}
        self.types: dict[str, int] = {}
        self.shapes: dict[str, list[int]] = {}
        for value in (*graph.input, *graph.value_info, *graph.output):
            self.types[value.name] = value.type.tensor_type.elem_type
            self.shapes[value.name] = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for tensor in graph.initializer:
            self.types[tensor.name], self.shapes[tensor.name] = tensor.data_type, list(tensor.dims)
        self.weights = {tensor.name for tensor in graph.initializer}
        for node in graph.node:
            if self.weights.issuperset(filter(None, node.input)):
                self.weights.update(node.output)


def _check_group_norm(node: NodeProto, graph: _Graph) -> Iterator[str]:
    if node.op_type == "GroupNormalization" and graph.opset >= 21:
        yield "has its opset-21 form, which needs TensorRT 10.9. Export at opset 18."


def _check_uint8(node: NodeProto, graph: _Graph) -> Iterator[str]:
    tensors = (*node.input, *node.output)
    for tensor in dict.fromkeys(tensors):
        if graph.types.get(tensor) != TensorProto.UINT8:
            continue
        if node.op_type != "Cast" or tensor not in graph.ends:
            yield f"uses the uint8 tensor {tensor!r}. Only a Cast at an input or an output may."
        elif not any(graph.types.get(each) in _FLOATS for each in tensors):
            source, target = (_type_name(graph.types.get(each)) for each in tensors)
            yield f"goes from {source} to {target}. uint8 converts only to and from float."


def _check_int8(node: NodeProto, graph: _Graph) -> Iterator[str]:
    quantized = node.output[0] if node.op_type == _QUANTIZE else node.input[0]
    # ONNX's default, without a zero point, is uint8.
    if (found := graph.types.get(quantized, TensorProto.UINT8)) != TensorProto.INT8:
        yield f"works in {_type_name(found)}. Give it an int8 zero point."


def _check_scale_type(node: NodeProto, graph: _Graph) -> Iterator[str]:
    scale = graph.types.get(node.input[1])
    if scale == TensorProto.FLOAT16 and graph.opset < 19:
        yield f"has an FP16 scale at opset {graph.opset}. That needs opset 19."
    first = node if node.op_type == _QUANTIZE else graph.producers.get(node.input[0])
    if first is not None and first.op_type == _QUANTIZE:
        tensor = graph.types.get(first.input[0])
        if tensor and tensor != scale:
            yield (
                f"has a {_type_name(scale)} scale for a {_type_name(tensor)} tensor. "
                "They must have one type."
            )


def _check_scale_count(node: NodeProto, graph: _Graph) -> Iterator[str]:
    scales = math.prod(graph.shapes.get(node.input[1], []))
    if node.input[0] not in graph.weights:
        if scales != 1:
            yield f"has {scales} scales for an activation, which takes one."
        return
    channels = math.prod(graph.shapes.get(node.input[0], [])[:1])
    axis = next((each.i for each in node.attribute if each.name == "axis"), None)
    if axis != 0:
        found = "no axis" if axis is None else f"axis={axis}"
        yield f"has {found}. Weights take a scale for each channel, with axis=0 written out."
    elif scales != channels:
        yield f"has {scales} scale(s) for {channels} channels. Weights take one for each channel."


def _type_name(element_type: int | None) -> str:
    return str(TensorProto.DataType.Name(element_type or TensorProto.UNDEFINED)).lower()
