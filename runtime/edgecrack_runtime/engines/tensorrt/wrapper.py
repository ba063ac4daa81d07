"""Wraps a network in its preprocessing and its threshold, so that all three run on the GPU."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import NOT_FINITE
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.preprocess import BOX_BILINEAR, box_factor, to_logit

if TYPE_CHECKING:
    import onnx

INPUT = "frame"
OUTPUT = "mask"
LOGITS = "logits"
PREFIX = "wrapper/"
"""Starts the name of every added node and constant, by which the builder keeps them in FP32."""

_FLOAT, _UINT8 = 1, 2  # As in onnx.TensorProto.
_BILINEAR = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}


def wrap(onnx_bytes: bytes, card: Card, frame_size: Size | None, output: str = OUTPUT) -> bytes:
    """A graph from `frame`, 1×H×W×3, to `mask`, uint8 1×1×h×w at the network's input size.

    With a size, `frame` is the raw uint8 frame. Without one it is float32, of any size that the
    network takes, and has been through `Preprocessing.apply`. With LOGITS as the `output`, the
    graph ends where the network does.
    """
    require_extra("export", "Building a TensorRT engine")
    from onnx import helper

    model = _parse(onnx_bytes)
    # Engines are cached by these bytes, and a new parity record on the card must not cost a build.
    model.ClearField("metadata_props")
    graph = model.graph
    network = list(graph.node)
    for field in ("node", "input", "output", "value_info"):
        graph.ClearField(field)
    builder = _GraphBuilder(graph)
    sides: list[int | str]
    if frame_size is None:
        sides = ["height", "width"]
        graph.input.append(helper.make_tensor_value_info(INPUT, _FLOAT, [1, *sides, 3]))
        builder.add("Transpose", INPUT, output="image", perm=[0, 3, 1, 2])
    else:
        if card.preprocessing.resize != BOX_BILINEAR:
            raise ValueError(f"The {card.preprocessing.resize} resize runs on the CPU only.")
        target = card.preprocessing.input_size(frame_size)
        sides = [target.height, target.width]
        shape = [1, frame_size.height, frame_size.width, 3]
        graph.input.append(helper.make_tensor_value_info(INPUT, _UINT8, shape))
        _resize_box_bilinear(builder, frame_size, target)
    graph.node.extend(network)
    if output == LOGITS:
        graph.output.append(helper.make_tensor_value_info(LOGITS, _FLOAT, [1, 1, "y", "x"]))
    else:
        _threshold(builder, card)
        graph.output.append(helper.make_tensor_value_info(OUTPUT, _UINT8, [1, 1, *sides]))
    content: bytes = model.SerializeToString()
    return content


def _parse(onnx_bytes: bytes) -> "onnx.ModelProto":
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load_from_string(onnx_bytes)
    except DecodeError:
        model = onnx.ModelProto()
    if [each.name for each in (*model.graph.input, *model.graph.output)] != ["image", LOGITS]:
        raise EdgecrackError(
            "The model is damaged, or is not an ONNX file from `image` to `logits`. "
            "Use a file that `edgecrack export` wrote."
        )
    return model


class _GraphBuilder:
    def __init__(self, graph: "onnx.GraphProto") -> None:
        self._graph = graph

    def add(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        from onnx import helper

        name = f"{PREFIX}{op}_{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(op, inputs, [output or name], name, **attributes))
        return output or name

    def constant(self, values: NDArray[Any]) -> str:
        from onnx import numpy_helper

        name = f"{PREFIX}constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(values, name))
        return name

    def number(self, value: float) -> str:
        # Of full rank, or the parser would broadcast it in a layer that lacks the prefix.
        return self.constant(np.full((1, 1, 1, 1), value, np.float32))


def _resize_box_bilinear(builder: _GraphBuilder, frame_size: Size, target: Size) -> None:
    """Computes what `preprocess.resize_box_bilinear` computes on the CPU."""
    image = builder.add("Transpose", builder.add("Cast", INPUT, to=_FLOAT), perm=[0, 3, 1, 2])
    factor = box_factor(frame_size, target)
    if factor > 1:
        # Pooling leaves out the partial boxes at the right and the bottom by itself.
        mean = builder.add("AveragePool", image, kernel_shape=[factor] * 2, strides=[factor] * 2)
        image = _round_as_opencv(builder, mean, factor)
    sizes = builder.constant(np.array([1, 3, target.height, target.width], np.int64))
    builder.add("Resize", image, "", "", sizes, output="image", **_BILINEAR)


def _round_as_opencv(builder: _GraphBuilder, mean: str, factor: int) -> str:
    """Halves go up in a 2×2 box, and to the even level in any other."""
    if factor == 2:
        return builder.add("Floor", builder.add("Add", mean, builder.number(0.5)))
    # By way of the exact sum, so that the last bit of the GPU's mean cannot decide a tie.
    total = builder.add("Round", builder.add("Mul", mean, builder.number(factor**2)))
    return builder.add("Round", builder.add("Mul", total, builder.number(1 / factor**2)))


def _threshold(builder: _GraphBuilder, card: Card) -> None:
    """Computes what `preprocess.logits_to_mask` computes on the CPU."""
    scale = card.preprocessing.output_stride
    scales = builder.constant(np.array([1, 1, scale, scale], np.float32))
    logits = builder.add("Resize", LOGITS, "", scales, **_BILINEAR)
    # A weakly typed build may compare in FP16, which keeps the sign of an FP32 difference.
    margin = builder.add("Sub", logits, builder.number(to_logit(card.threshold)))
    crack = builder.add("Cast", builder.add("Greater", margin, builder.number(0)), to=_FLOAT)
    # False for NaN too. A test such as x - x == 0 is one that TensorRT may simplify away.
    largest = builder.number(float(np.finfo(np.float32).max))
    finite = builder.add("Less", builder.add("Abs", margin), largest)
    levels = builder.add("Where", finite, crack, builder.number(NOT_FINITE))
    builder.add("Cast", levels, output=OUTPUT, to=_UINT8)
