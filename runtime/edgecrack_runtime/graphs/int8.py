"""Takes out of an INT8 graph the nodes that only CPU engines need."""

import copy
from collections.abc import Callable

import onnx

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
CPU_ONLY = ".cpu"
"""Ends the names of a Q/DQ pair behind a convolution, where TensorRT is better off without one.

ONNX Runtime computes a convolution in integers only if a Q follows it. In TensorRT that Q would
keep a residual Add from fusing into the convolution, or round what a float layer reads next.
"""
CLIPPED = ".clipped"
"""Ends the name of a Clip that OpenVINO needs between a Concat of floats and a Q."""


def remove_cpu_nodes(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph as TensorRT is given it."""
    return bypass(model, lambda node: node.name.endswith((CPU_ONLY, CLIPPED)))


def bypass(model: onnx.ModelProto, unwanted: Callable[[onnx.NodeProto], bool]) -> onnx.ModelProto:
    """A copy without some nodes, whose readers get each one's first input instead."""
    result = copy.deepcopy(model)
    graph = result.graph
    sources: dict[str, str] = {}
    nodes = []
    for node in list(graph.node):
        node.input[:] = [sources.get(tensor, tensor) for tensor in node.input]
        if unwanted(node):
            sources[node.output[0]] = node.input[0]
        else:
            nodes.append(node)
    used = {tensor for node in nodes for tensor in node.input}
    initializers = [tensor for tensor in graph.initializer if tensor.name in used]
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(initializers)
    return result
