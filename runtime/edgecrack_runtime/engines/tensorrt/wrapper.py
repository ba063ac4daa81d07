"""Wraps a network in its preprocessing and its threshold, so that all three run on the GPU."""

import math
from itertools import accumulate, pairwise, product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import NOT_FINITE
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.preprocess import BOX_BILINEAR, box_factor, to_logit
from edgecrack_runtime.yuv import BT601, BT709, BT2020, Plane, YuvImage, rgb_from_yuv

if TYPE_CHECKING:
    import onnx

INPUT = "frame"
OUTPUT = "mask"
LOGITS = "logits"
PREFIX = "wrapper/"
"""Starts the name of every added node and constant, by which the builder keeps them in FP32."""

_FLOAT, _UINT8, _INT32 = 1, 2, 6  # As in onnx.TensorProto.
_BILINEAR = {"mode": "linear", "coordinate_transformation_mode": "half_pixel"}
_COLOUR_SPACES = list(product((BT601, BT709, BT2020), (False, True)))
"""Each is a matrix, and whether the range is full."""


def wrap(
    onnx_bytes: bytes, card: Card, frame_size: Size | None, *, yuv_bits: int | None = None
) -> bytes:
    """A graph from a raw uint8 `frame` to `mask`, uint8 1×1×h×w at the network's input size.

    `frame` is 1×H×W×3 RGB, or with `yuv_bits` the bytes of `pack_yuv`. Without a size it is
    float32, of any size that the network takes, and has been through `Preprocessing.apply`. The
    graph then ends with the network's `logits`.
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
    if frame_size is None:
        graph.input.append(helper.make_tensor_value_info(INPUT, _FLOAT, [1, "height", "width", 3]))
        builder.add("Transpose", INPUT, output="image", perm=[0, 3, 1, 2])
        graph.node.extend(network)
        graph.output.append(helper.make_tensor_value_info(LOGITS, _FLOAT, [1, 1, "y", "x"]))
    else:
        if card.preprocessing.resize != BOX_BILINEAR:
            raise ValueError(f"The {card.preprocessing.resize} resize runs on the CPU only.")
        target = card.preprocessing.input_size(frame_size)
        shape = input_shape(frame_size, yuv_bits)
        graph.input.append(helper.make_tensor_value_info(INPUT, _UINT8, shape))
        frame = builder.add("Cast", INPUT, to=_FLOAT)
        if yuv_bits:
            _resize_planes(builder, frame, frame_size, yuv_bits, target)
        else:
            _resize_rgb(builder, frame, frame_size, target)
        graph.node.extend(network)
        _threshold(builder, card)
        graph.output.append(helper.make_tensor_value_info(OUTPUT, _UINT8, [1, 1, *target[::-1]]))
    content: bytes = model.SerializeToString()
    return content


def input_shape(size: Size, yuv_bits: int | None = None) -> tuple[int, ...]:
    if yuv_bits:
        return 1, 1, 1, sum(_packed_lengths(size, yuv_bits))
    return 1, size.height, size.width, 3


def pack_yuv(frame: YuvImage) -> tuple[Plane, ...]:
    """The arrays whose bytes, one after another, are the input of a graph for YUV.

    The layout and the colour space follow the planes as two bytes. They are not part of the graph,
    because another decoder or another camera would then cost a build of minutes.
    """
    colour_space = _COLOUR_SPACES.index((frame.matrix, frame.full_range))
    return *frame.planes, np.array([frame.format.interleaved, colour_space], np.uint8)


def _packed_lengths(size: Size, bits: int) -> tuple[int, ...]:
    """The bytes of the luma, the chroma, the layout and the colour space."""
    sample_bytes = math.ceil(bits / 8)
    return sample_bytes * math.prod(size), 2 * sample_bytes * math.prod(_chroma_size(size)), 1, 1


def _chroma_size(size: Size) -> Size:
    return Size((size.width + 1) // 2, (size.height + 1) // 2)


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

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def reshape(self, tensor: str, *shape: int) -> str:
        return self.add("Reshape", tensor, self.integers(*shape))

    def split(self, tensor: str, lengths: tuple[int, ...], axis: int) -> list[str]:
        # Not a Split, whose layers the parser does not all give the node's name.
        return [
            self.add("Slice", tensor, *map(self.integers, (start, end, axis)))
            for start, end in pairwise(accumulate(lengths, initial=0))
        ]


def _resize_rgb(builder: _GraphBuilder, frame: str, size: Size, target: Size) -> None:
    """Computes what `preprocess.resize_box_bilinear` computes on the CPU."""
    image = builder.add("Transpose", frame, perm=[0, 3, 1, 2])
    _resize_box_bilinear(builder, image, 3, size, target, output="image")


def _resize_planes(builder: _GraphBuilder, frame: str, size: Size, bits: int, target: Size) -> None:
    """Computes what `preprocess.resize_planes` computes on the CPU."""
    luma, chroma, layout, colour_space = builder.split(frame, _packed_lengths(size, bits), axis=3)
    if bits > 8:
        luma, chroma = _join_bytes(builder, luma), _join_bytes(builder, chroma)
    luma = builder.reshape(luma, 1, 1, size.height, size.width)
    half = _chroma_size(size)
    pairs = builder.reshape(chroma, 1, half.height, half.width, 2)
    chroma = builder.add(
        "Where",
        builder.add("Greater", layout, builder.number(0)),
        builder.add("Transpose", pairs, perm=[0, 3, 1, 2]),
        builder.reshape(chroma, 1, 2, half.height, half.width),
    )
    y = _resize_box_bilinear(builder, luma, 1, size, target)
    u, v = builder.split(_resize_box_bilinear(builder, chroma, 2, half, target), (1, 1), axis=1)

    index = builder.add("Cast", builder.reshape(colour_space, 1), to=_INT32)
    matrices = np.stack([rgb_from_yuv(*each, bits) for each in _COLOUR_SPACES])[..., None, None]
    *weights, rgb = (
        builder.add("Gather", builder.constant(matrices[:, :, column]), index)
        for column in range(4)
    )
    # Not a convolution or a matrix product, which TensorRT may compute in TF32.
    for plane, weight in zip((y, u, v), weights, strict=True):
        rgb = builder.add("Add", builder.add("Mul", plane, weight), rgb)
    rgb = builder.add("Max", rgb, builder.number(0))
    builder.add("Min", rgb, builder.number(255), output="image")


def _join_bytes(builder: _GraphBuilder, values: str) -> str:
    """TensorRT has no 16-bit integers, so such samples arrive as their low and high bytes."""
    low, high = builder.split(builder.reshape(values, 1, 1, -1, 2), (1, 1), axis=3)
    return builder.add("Add", low, builder.add("Mul", high, builder.number(256)))


def _resize_box_bilinear(
    builder: _GraphBuilder, image: str, channels: int, size: Size, target: Size, output: str = ""
) -> str:
    factor = box_factor(size, target)
    if factor > 1:
        # Pooling leaves out the partial boxes at the right and the bottom by itself.
        mean = builder.add("AveragePool", image, kernel_shape=[factor] * 2, strides=[factor] * 2)
        image = _round_as_opencv(builder, mean, factor)
    sizes = builder.integers(1, channels, target.height, target.width)
    return builder.add("Resize", image, "", "", sizes, output=output, **_BILINEAR)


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
