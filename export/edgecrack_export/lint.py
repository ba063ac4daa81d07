"""Finds what TensorRT on a device may refuse or get wrong, even if TensorRT-RTX builds it.

`count_fusion` tells whether an INT8 graph that it accepts will also be fast.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
from onnx import NodeProto, TensorProto, numpy_helper

from edgecrack_runtime.graphs.int8 import DEQUANTIZE, QUANTIZE, remove_cpu_nodes

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)
_CARRIERS = ("Add", "Concat", "Resize", "MaxPool")
_FUSED_BEHIND: dict[str, list[tuple[str, ...]]] = {
    "Conv": [("Add",), ("Relu", "Clip")],
    "Add": [("Relu", "Clip")],
}


@dataclass(frozen=True)
class Int8Fusion:
    """How far INT8 flows through a graph, by TensorRT's rules."""

    convolutions: int
    int8_convolutions: int
    int8_to_int8: int
    """The INT8 convolutions that also write INT8."""
    conversions: int
    """The passes over a tensor that only change its type or its scale."""


def lint(model: onnx.ModelProto) -> list[str]:
    """One message for each violation of a rule."""
    graph = _Graph(model)
    messages = []
    if graph.opset not in (18, 19):
        messages.append(f"The file has opset {graph.opset}. Use 18, or 19 where scales are FP16.")
    qdq_rules = (_check_int8, _check_scale_type, _check_scale_count)
    for node in model.graph.node:
        quantizes = node.op_type in (QUANTIZE, DEQUANTIZE)
        for rule in qdq_rules if quantizes else (_check_group_norm, _check_uint8):
            name = f"{node.op_type} {node.name or node.output[0]!r}"
            messages += [f"{name} {violation}" for violation in rule(node, graph)]
    return messages


def count_fusion(model: onnx.ModelProto) -> Int8Fusion:
    """Counts in the graph as TensorRT is given it.

    A layer runs from INT8 to INT8 if its inputs come from DQ nodes, and its output feeds nothing
    but Q nodes of one scale. An activation may stand before those, and behind a convolution so may
    an Add whose other input is quantized. Every other Q or DQ of an activation is a conversion.
    """
    graph = _Graph(remove_cpu_nodes(model))
    convolutions = [node for node in graph.nodes if node.op_type == "Conv"]
    int8 = [node for node in convolutions if all(map(graph.is_dequantized, node.input[:2]))]
    chains = [chain for node in int8 if (chain := _fused_chain(node, graph))]
    int8_to_int8, rescaled = len(chains), 0
    for node in graph.nodes:
        inputs = node.input if node.op_type in ("Add", "Concat") else node.input[:1]
        carries = node.op_type in _CARRIERS and all(map(graph.is_dequantized, inputs))
        if carries and (chain := _fused_chain(node, graph)):
            chains.append(chain)
            if node.op_type != "Add":  # The others copy values, and cannot scale them on the way.
                scale = graph.scale(graph.readers[chain[-1].output[0]][0])
                rescaled += sum(graph.scale(graph.producers[each]) != scale for each in inputs)

    in_int8 = {node.output[0] for nodes in (int8, *chains) for node in nodes}
    fused_outputs = {chain[-1].output[0] for chain in chains}
    activations = [node for node in graph.nodes if node.output[0] not in graph.weights]
    to_int8 = {
        (node.input[0], graph.scale(node))
        for node in activations
        if node.op_type == QUANTIZE and node.input[0] not in fused_outputs
    }
    to_float = {
        node.input[0]
        for node in activations
        if node.op_type == DEQUANTIZE
        and (
            node.output[0] in graph.ends
            or any(each.output[0] not in in_int8 for each in graph.readers[node.output[0]])
        )
    }
    conversions = len(to_int8) + len(to_float) + rescaled
    return Int8Fusion(len(convolutions), len(int8), int8_to_int8, conversions)


def _fused_chain(node: NodeProto, graph: "_Graph") -> list[NodeProto]:
    """The node and those that fuse into it, or nothing if they write floating point."""
    chain = [node]
    for ops in _FUSED_BEHIND.get(node.op_type, ()):
        tensor = chain[-1].output[0]
        readers = graph.readers[tensor]
        if len(readers) == 1 and readers[0].op_type in ops and tensor not in graph.ends:
            skips = [each for each in readers[0].input if each != tensor]
            if readers[0].op_type != "Add" or any(map(graph.is_dequantized, skips)):
                chain.append(readers[0])
    readers = graph.readers[chain[-1].output[0]]
    if chain[-1].output[0] in graph.ends or any(each.op_type != QUANTIZE for each in readers):
        return []
    return chain if len(set(map(graph.scale, readers))) == 1 else []


class _Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        graph = onnx.shape_inference.infer_shapes(model).graph
        opsets = {each.domain or "ai.onnx": each.version for each in model.opset_import}
        self.opset = opsets.get("ai.onnx", 0)
        self.ends = {each.name for each in (*graph.input, *graph.output)}
        self.producers = {tensor: node for node in graph.node for tensor in node.output}
        self.nodes = list(graph.node)
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input if node.op_type != "Shape" else ():
                self.readers[name].append(node)
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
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

    def is_dequantized(self, tensor: str) -> bool:
        return tensor in self.producers and self.producers[tensor].op_type == DEQUANTIZE

    def scale(self, pair: NodeProto) -> bytes:
        return numpy_helper.to_array(self._constants[pair.input[1]]).tobytes()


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
    quantized = node.output[0] if node.op_type == QUANTIZE else node.input[0]
    # ONNX's default, without a zero point, is uint8.
    if (found := graph.types.get(quantized, TensorProto.UINT8)) != TensorProto.INT8:
        yield f"works in {_type_name(found)}. Give it an int8 zero point."


def _check_scale_type(node: NodeProto, graph: _Graph) -> Iterator[str]:
    scale = graph.types.get(node.input[1])
    if scale == TensorProto.FLOAT16 and graph.opset < 19:
        yield f"has an FP16 scale at opset {graph.opset}. That needs opset 19."
    first = node if node.op_type == QUANTIZE else graph.producers.get(node.input[0])
    if first is not None and first.op_type == QUANTIZE:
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
