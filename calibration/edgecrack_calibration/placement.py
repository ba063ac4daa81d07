"""Decides which tensors are quantized, so that INT8 flows from layer to layer.

TensorRT runs a layer from INT8 to INT8 only if its result feeds nothing but Q nodes of one scale. A
layer's *result* is its output, or that of the Relu behind it, which engines fuse. So each tensor
gets one Q/DQ pair for all its readers, and what lies between two INT8 convolutions is INT8 too.
"""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import onnx
from onnx import NodeProto

MIN_INPUT_CHANNELS = 4
"""Integer kernels take four channels at a time. On RGB, ONNX Runtime's is six times slower."""
# OpenVINO 2026.5 rounds a Concat of floats to whole numbers, unless a Clip stands before its pair.
# That is one more pass over the tensor, which pays only where each value is multiplied this often.
MIN_PRODUCTS_AFTER_CONCAT = 128
_KEEP_RANGE = ("Resize", "MaxPool")
_JOIN = ("Add", "Concat")


@dataclass(frozen=True)
class Placement:
    nodes: set[str]
    """The first outputs of the convolutions in INT8, and of the layers that carry INT8 on."""
    quantized: set[str]
    """The activations that get a Q/DQ pair."""
    cpu_only: set[str]
    """Those of them whose pair TensorRT is not given."""
    results: set[str]
    """The results of `nodes`."""


class Dataflow:
    """An FP32 graph, with each tensor's producer and readers."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._nodes = list(model.graph.node)
        self._shapes = {tensor.name: list(tensor.dims) for tensor in model.graph.initializer}
        self._outputs = {each.name for each in model.graph.output}
        self._producers = {tensor: node for node in self._nodes for tensor in node.output}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self._nodes:
            for tensor in node.input:
                self._readers[tensor].append(node)

    def layers(self) -> dict[str, str]:
        """The convolutions that gain speed from INT8, each with its input."""
        return {
            node.name: node.input[0]
            for node in self._nodes
            if node.op_type == "Conv" and node.input[1] in self._shapes and self._gains(node)
        }

    def place(self, layers: Collection[str]) -> Placement:
        convolutions = [n for n in self._nodes if n.op_type == "Conv" and n.name in layers]
        carriers = self._carriers(convolutions)
        nodes = [*convolutions, *carriers]
        quantized = {tensor for node in nodes for tensor in activations(node)}
        cpu_only = {
            result
            for result in map(self._result, convolutions)
            if result not in quantized | self._outputs
            # A convolution that the search left in floating point must get its input unrounded.
            and all(reader.op_type != "Conv" for reader in self._readers[result])
        }
        outputs = {node.output[0] for node in convolutions}
        for add in (node for node in carriers if node.op_type == "Add"):
            # A convolution can take the Add in, if the other input is quantized.
            branches = [t for t in add.input if t in outputs and len(self._readers[t]) == 1]
            cpu_only.update(branches[-1:])
        return Placement(
            nodes={node.output[0] for node in nodes},
            quantized=quantized | cpu_only,
            cpu_only=cpu_only,
            results=set(map(self._result, nodes)),
        )

    def range_source(self, tensor: str) -> str:
        """The tensor whose range `tensor` takes. A Resize then needs no change of scale."""
        while self.op_before(tensor) in _KEEP_RANGE:
            tensor = self._producers[tensor].input[0]
        return tensor

    def measured_tensors(self) -> list[str]:
        """Those whose ranges are needed, whichever of the layers are quantized."""
        placement = self.place(self.layers())
        tensors = (placement.quantized | placement.results) - self._outputs
        return sorted(set(map(self.range_source, tensors)))

    def op_before(self, tensor: str) -> str | None:
        return self._producers[tensor].op_type if tensor in self._producers else None

    def _gains(self, conv: NodeProto) -> bool:
        tensor = conv.input[0]
        outputs, inputs, *kernel = self._shapes[conv.input[1]]
        if any(each.i > 1 for each in conv.attribute if each.name == "group"):
            # It is bound by memory, so it gains only where its input arrives in INT8.
            while self.op_before(tensor) in ("Relu", "Clip", "Add", *_KEEP_RANGE):
                tensor = self._producers[tensor].input[0]
            return self.op_before(tensor) == "Conv"
        if self.op_before(tensor) == "Concat":
            return outputs * math.prod(kernel) >= MIN_PRODUCTS_AFTER_CONCAT
        return inputs >= MIN_INPUT_CHANNELS

    def _carriers(self, convolutions: list[NodeProto]) -> list[NodeProto]:
        """The layers without weights that lie on a path from one of `convolutions` to another."""
        arriving, reached = set(map(self._result, convolutions)), []
        for node in self._nodes:
            if (
                node.op_type in (*_KEEP_RANGE, *_JOIN)
                and not arriving.isdisjoint(activations(node))
                and self._shapes.keys().isdisjoint(activations(node))
            ):
                arriving.add(self._result(node))
                reached.append(node)
        wanted, carriers = {node.input[0] for node in convolutions}, []
        for node in reversed(reached):
            if self._result(node) in wanted:
                wanted.update(activations(node))
                carriers.append(node)
        return carriers

    def _result(self, node: NodeProto) -> str:
        readers = self._readers[node.output[0]]
        fuses = node.op_type in ("Conv", "Add") and [each.op_type for each in readers] == ["Relu"]
        result: str = (readers[0] if fuses else node).output[0]
        return result


def activations(node: NodeProto) -> list[str]:
    """The inputs that are quantized if the node runs in INT8, apart from weights."""
    return list(node.input if node.op_type in _JOIN else node.input[:1])
