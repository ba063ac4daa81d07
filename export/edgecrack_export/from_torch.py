"""Traces a PyTorch module into an FP32 ONNX graph."""

import logging
import warnings

import onnx
import torch

from edgecrack_runtime.errors import EdgecrackError

OPSET = 18
_ADVICE = "It still runs with --engine torch; to deploy it, train with another encoder."


def to_onnx(network: torch.nn.Module, stride: int, fixed_size: bool = False) -> onnx.ModelProto:
    """A graph from `image` to `logits`, for any batch and any sides that `stride` divides.

    With `fixed_size`, the height and the width are `stride` itself.
    """
    dynamic = {0: torch.export.Dim("batch")}
    sides = (stride, stride)
    if not fixed_size:
        dynamic[2] = stride * torch.export.Dim("rows", max=1024)
        dynamic[3] = stride * torch.export.Dim("columns", max=1024)
        sides = (3 * stride, 4 * stride)
    exporter_log = logging.getLogger("torch.onnx")
    level = exporter_log.level
    exporter_log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                network.eval(),
                (torch.zeros(2, 3, *sides),),
                input_names=["image"],
                output_names=["logits"],
                dynamic_shapes=(dynamic,),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise EdgecrackError(f"PyTorch cannot export this network ({cause}). {_ADVICE}") from error
    finally:
        exporter_log.setLevel(level)
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    if not fixed_size:
        _name_dynamic_axes(model.graph)
    _clean_up(model.graph)
    return model


def _clean_up(graph: onnx.GraphProto) -> None:
    # The exporter's notes hold stack traces, with the paths of the computer that ran it.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    for node in graph.node:
        if node.op_type == "Conv" and node.input[1].endswith(".weight"):
            node.name = node.input[1].removeprefix("body.").removesuffix(".weight")


def _name_dynamic_axes(graph: onnx.GraphProto) -> None:
    # Where a network needs one size, the exporter silently fixes the size of its example.
    if any(dim.dim_value for dim in graph.output[0].type.tensor_type.shape.dim[2:]):
        raise EdgecrackError(f"PyTorch cannot export this network for every size. {_ADVICE}")
    names = {"image": ("height", "width"), "logits": ("logit_height", "logit_width")}
    for value in (*graph.input, *graph.output):
        dims = value.type.tensor_type.shape.dim
        dims[2].dim_param, dims[3].dim_param = names[value.name]
