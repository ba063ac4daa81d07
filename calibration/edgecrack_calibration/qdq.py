"""Adds and removes Q/DQ pairs, in the form that TensorRT accepts: symmetric int8, FP32 scales."""

import copy
from collections.abc import Collection, Mapping

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import NodeProto, helper, numpy_helper

from edgecrack_calibration.placement import Dataflow, activations
from edgecrack_runtime.arrays import Floats
from edgecrack_runtime.graphs.int8 import CLIPPED, CPU_ONLY, DEQUANTIZE, QUANTIZE, bypass
from edgecrack_runtime.graphs.unsigned import RELU_SCALE, RELU_ZERO_POINT, ZERO_POINT

LEVELS = 127
# Without VNNI, an x86 CPU adds two products of a weight and a byte in 16 bits, which saturate.
WEIGHT_LEVELS = 64
# Engines keep a bias in int32, in steps of the input's scale times the weights'.
BIAS_LEVELS = 2**29
# Large enough to stay above zero when an engine rounds it to FP16.
MIN_SCALE = 1e-7
SCALE_FACTORS = np.linspace(1, 1.25, 64, dtype=np.float32)
"""Tried on the finest scale that an output channel's weights allow."""
MAX_TUNED_INPUTS = 64
"""Over more input channels, the rounding errors of every scale come to about the same."""
_CORRECTED = ".corrected"


def quantize(
    model: onnx.ModelProto,
    ranges: Mapping[str, float],
    layers: Collection[str],
    means: Mapping[str, Floats] | None = None,
) -> onnx.ModelProto:
    """A copy in which the convolutions `layers`, and the layers between them, run in INT8.

    `means` holds the mean of each channel of their inputs, from which the biases are corrected.
    """
    flow = Dataflow(model)
    placement = flow.place(layers)
    result = copy.deepcopy(model)
    writer = _Writer(result.graph)
    scales = {
        tensor: max(ranges[flow.range_source(tensor)] / LEVELS, MIN_SCALE)
        for tensor in placement.quantized
    }

    def dequantized(tensor: str) -> str:
        return writer.activation_pair(
            tensor,
            scales[tensor],
            after_relu=flow.op_before(flow.range_source(tensor)) == "Relu",
            # Behind a Concat of INT8 tensors, it is the Clip that OpenVINO computes wrongly.
            clipped=flow.op_before(tensor) == "Concat" and tensor not in placement.nodes,
            cpu_only=tensor in placement.cpu_only,
        )

    written_in_int8 = placement.results & placement.quantized
    for node in list(result.graph.node):
        if node.output[0] in placement.nodes:
            if node.op_type == "Conv":
                mean = (means or {}).get(node.input[0])
                writer.quantize_weights(node, scales[node.input[0]], mean)
            for place, tensor in enumerate(activations(node)):
                node.input[place] = dequantized(tensor)
        # ONNX Runtime would round the weights of a float convolution between a DQ and a Q.
        elif node.op_type != "Conv":
            node.input[:] = [dequantized(t) if t in written_in_int8 else t for t in node.input]
        writer.nodes.append(node)
    del result.graph.node[:]
    result.graph.node.extend(writer.nodes)
    return result


def remove_qdq(model: onnx.ModelProto) -> onnx.ModelProto:
    """The FP32 graph that `quantize` was given: an INT8 file still holds its weights and biases."""
    uncorrected = copy.deepcopy(model)
    for node in uncorrected.graph.node:
        node.input[:] = [tensor.removesuffix(_CORRECTED) for tensor in node.input]
    return bypass(
        uncorrected,
        lambda node: node.op_type in (QUANTIZE, DEQUANTIZE) or node.name.endswith(CLIPPED),
    )


class _Writer:
    """Adds constants to a graph, and collects its nodes in their new order."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes: list[NodeProto] = []
        self._graph = graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        self._paired: set[str] = set()

    def activation_pair(
        self, tensor: str, scale: float, *, after_relu: bool, clipped: bool, cpu_only: bool
    ) -> str:
        if tensor not in self._paired:
            self._paired.add(tensor)
            source = self._clip(tensor, LEVELS * scale) if clipped else tensor
            grid = (
                self._constant(tensor + (RELU_SCALE if after_relu else ".scale"), scale),
                self._constant(RELU_ZERO_POINT if after_relu else ZERO_POINT, 0, np.int8),
            )
            self._pair(tensor, source, grid, CPU_ONLY if cpu_only else "")
        return f"{tensor}.dq"

    def quantize_weights(self, conv: NodeProto, input_scale: float, mean: Floats | None) -> None:
        weights, *biases = (numpy_helper.to_array(self._constants[t]) for t in conv.input[1:] if t)
        scales = np.maximum(np.abs(weights).max(axis=(1, 2, 3)) / WEIGHT_LEVELS, MIN_SCALE)
        if biases:
            scales = np.maximum(scales, np.abs(biases[0]) / input_scale / BIAS_LEVELS)
        if weights.shape[1] <= MAX_TUNED_INPUTS:
            scales = _tune_scales(weights, scales)
        # The exporter merges equal constants, so two layers may share their weights or bias.
        name = conv.output[0]
        grid = (
            self._constant(f"{name}.weight.scale", scales),
            self._constant(f"{name}.weight.zero", np.zeros(len(scales)), np.int8),
        )
        conv.input[1] = self._pair(f"{name}.weight", conv.input[1], grid, axis=0)
        if biases and mean is not None and conv.input[2] + _CORRECTED not in self._constants:
            corrected = biases[0] - _rounding_bias(weights, scales, mean)
            conv.input[2] = self._constant(conv.input[2] + _CORRECTED, corrected)

    def _pair(
        self, name: str, source: str, grid: tuple[str, str], mark: str = "", **axis: int
    ) -> str:
        for op, target in ((QUANTIZE, f"{name}.q"), (DEQUANTIZE, f"{name}.dq")):
            self.nodes.append(helper.make_node(op, [source, *grid], [target], target + mark))
            self.nodes[-1].attribute.extend(helper.make_attribute(*each) for each in axis.items())
            source = target
        return source

    def _clip(self, tensor: str, limit: float) -> str:
        bounds = self._constant(f"{tensor}.least", -limit), self._constant(f"{tensor}.most", limit)
        name = tensor + CLIPPED
        self.nodes.append(helper.make_node("Clip", [tensor, *bounds], [name], name))
        return name

    def _constant(self, name: str, values: ArrayLike, dtype: type = np.float32) -> str:
        if name not in self._constants:
            self._constants[name] = numpy_helper.from_array(np.asarray(values, dtype), name)
            self._graph.initializer.append(self._constants[name])
        return name


def _tune_scales(weights: Floats, finest: Floats) -> Floats:
    """For each output channel, the scale at which rounding least changes its kernels' sums.

    Neighbouring inputs are alike, so an error in a sum moves the output with the input's level. The
    corrected bias cancels that only at the calibration frames' level, and not in darker footage.
    """
    candidates = SCALE_FACTORS[:, None] * finest
    errors = [np.square(_sum_errors(weights, scales)).sum(axis=1) for scales in candidates]
    best: Floats = candidates[np.argmin(errors, axis=0), np.arange(len(finest))]
    return best


def _sum_errors(weights: Floats, scales: Floats) -> Floats:
    """How far rounding moves the sum of each kernel, by output and input channel."""
    steps = scales[:, None, None, None]
    errors: Floats = (np.rint(weights / steps) * steps - weights).sum(axis=(2, 3))
    return errors


def _rounding_bias(weights: Floats, scales: Floats, mean: Floats) -> Floats:
    """How far the rounding of its weights moves the mean of each of a convolution's outputs."""
    errors = _sum_errors(weights, scales)
    by_group = mean.reshape(-1, weights.shape[1])
    shifts: Floats = (errors * by_group.repeat(len(weights) // len(by_group), axis=0)).sum(axis=1)
    return shifts
