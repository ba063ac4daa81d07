"""Rewrites an FP32 graph, or the float layers of an INT8 graph, to compute in FP16.

The input and the output stay FP32. So do the Q/DQ pairs and the layers that they enclose: those run
in INT8 whatever their type, and TensorRT has failed to build INT8 with FP16 scales on an Orin.
"""

from collections.abc import Collection

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgecrack_runtime.graphs.int8 import DEQUANTIZE, QUANTIZE

FLOAT: int = TensorProto.FLOAT
HALF: int = TensorProto.FLOAT16

# FP16 tops out at 65,504 and a group sums 131,072 values, so norms stay in FP32.
SUMMING_OPS = frozenset(
    {"InstanceNormalization", "LayerNormalization", "GroupNormalization", "Softmax"}
    | {"GlobalAveragePool", "ReduceMean", "ReduceSum", "ReduceL2"}
)


def to_fp16(model: onnx.ModelProto, keep: Collection[str] = ()) -> onnx.ModelProto:
    """The nodes that write a tensor in `keep` stay FP32 as well."""
    result = onnx.shape_inference.infer_shapes(model)
    graph = result.graph
    constants = {each.name: each for each in graph.initializer if each.data_type == FLOAT}
    described = (*graph.input, *graph.value_info, *graph.output)
    types = {each.name: FLOAT for each in described if each.type.tensor_type.elem_type == FLOAT}
    types |= dict.fromkeys(constants, FLOAT)
    outputs = {each.name for each in graph.output}
    in_fp32 = outputs | _attention_scores(graph) | _int8_tensors(graph) | set(keep)
    nodes: list[onnx.NodeProto] = []

    def as_type(tensor: str, wanted: int) -> str:
        if types.get(tensor, wanted) == wanted:
            return tensor
        converted = f"{tensor}.{'fp16' if wanted == HALF else 'fp32'}"
        if converted not in types:
            types[converted] = wanted
            if tensor in constants:
                graph.initializer.append(_to_half(constants[tensor], converted))
            else:
                nodes.append(helper.make_node("Cast", [tensor], [converted], converted, to=wanted))
        return converted

    for node in list(graph.node):
        wanted = FLOAT if _stays_fp32(node, in_fp32, types) else HALF
        for place, tensor in enumerate(node.input):
            is_resize_scales = node.op_type == "Resize" and place > 0
            node.input[place] = as_type(tensor, FLOAT if is_resize_scales else wanted)
        types |= {tensor: wanted for tensor in node.output if tensor in types}
        nodes.append(node)

    used = {tensor for node in nodes for tensor in node.input}
    initializers = [tensor for tensor in graph.initializer if tensor.name in used]
    for field in ("node", "initializer", "value_info"):
        graph.ClearField(field)
    graph.node.extend(nodes)
    graph.initializer.extend(initializers)
    return result


def _attention_scores(graph: onnx.GraphProto) -> set[str]:
    """The tensors from a query-key product to its Softmax: one overflow there gives NaN."""
    scores = {node.input[0] for node in graph.node if node.op_type == "Softmax"}
    for node in reversed(graph.node):
        if node.op_type in ("Mul", "Div", "Add", "Reshape") and node.output[0] in scores:
            scores.add(node.input[0])
    return scores


def _int8_tensors(graph: onnx.GraphProto) -> set[str]:
    """What Q, DQ and INT8 layers write. A Cast inside such a layer would keep it from fusing."""
    paired = {node.output[0] for node in graph.node if node.op_type in (QUANTIZE, DEQUANTIZE)}
    tensors = set(paired)
    for node in graph.node:
        if node.op_type in ("Add", "Relu"):
            in_int8 = tensors.issuperset(node.input)
        elif node.op_type in ("Resize", "MaxPool"):
            in_int8 = node.input[0] in paired
        elif node.op_type == "Conv":
            in_int8 = node.input[1] in paired
        else:
            in_int8 = node.op_type == "Concat" and paired.issuperset(node.input)
        if in_int8:
            tensors.add(node.output[0])
    return tensors


def _stays_fp32(node: onnx.NodeProto, in_fp32: set[str], types: dict[str, int]) -> bool:
    if node.op_type in SUMMING_OPS or not in_fp32.isdisjoint(node.output):
        return True
    # These take their type from an attribute or from nothing, so no cast before them changes it.
    if node.op_type in ("Cast", "Constant", "ConstantOfShape"):
        return True
    return node.op_type in ("Shape", "Reshape") and types.get(node.input[0]) == FLOAT


def _to_half(tensor: TensorProto, name: str) -> TensorProto:
    largest = float(np.finfo(np.float16).max)
    values = np.clip(numpy_helper.to_array(tensor), -largest, largest)
    return numpy_helper.from_array(np.asarray(values, np.float16), name)
