"""Counts an ONNX graph's parameters and multiply-adds, for `bench` on a device without torch."""

import math

import onnx
from onnx import TensorProto

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


def count_parameters(model: onnx.ModelProto) -> int:
    """The floating-point values in the file. Export folds some weights, and adds constants."""
    return sum(
        math.prod(each.dims) for each in model.graph.initializer if each.data_type in _FLOATS
    )


def count_macs(model: onnx.ModelProto, side: int) -> int | None:
    """For one square image. None where a layer's shape is only known once the graph runs."""
    sized = onnx.ModelProto()
    sized.CopyFrom(model)
    sized.graph.ClearField("value_info")
    sized.graph.output[0].type.tensor_type.ClearField("shape")
    dims = sized.graph.input[0].type.tensor_type.shape.dim
    for dim, length in zip(dims, (1, 3, side, side), strict=True):
        dim.dim_value = length
    graph = onnx.shape_inference.infer_shapes(sized, data_prop=True).graph
    shapes = {each.name: list(each.dims) for each in graph.initializer} | {
        each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in (*graph.input, *graph.value_info, *graph.output)
    }

    def shape(tensor: str) -> list[int]:
        return shapes.get(tensor) or [0, 0]

    counts = []
    for node in graph.node:
        outputs = math.prod(shape(node.output[0]))
        if node.op_type == "Conv":
            counts.append(outputs * math.prod(shape(node.input[1])[1:]))
        elif node.op_type == "MatMul":
            counts.append(outputs * shape(node.input[0])[-1])
        elif node.op_type == "Gemm":
            counts.append(math.prod(shape(node.input[0])) * shape(node.output[0])[-1])
    return sum(counts) if all(counts) else None
