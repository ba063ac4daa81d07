"""OpenVINO on an x86-64 CPU."""

import importlib
import logging
import sys
import threading
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np

from edgecrack_runtime.arrays import Floats, Size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines.pooled import PooledEngine, cores, stream_slots
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import cache_folder, read_with_checksum, sha256, write_with_checksum
from edgecrack_runtime.graphs.unsigned import to_unsigned
from edgecrack_runtime.preprocess import Preprocessing
from edgecrack_runtime.yuv import YuvFormat

MAX_CACHED_BYTES = 16 << 20
"""Larger models are not cached: each entry repeats the weights, and saves little time."""
_GROUP_NORM_OPS = ("Reshape", "Add", "Multiply", "MVN", "Reshape")
"""PyTorch's exported GroupNorm as OpenVINO reads it, from the last node back."""


def _import_without_telemetry() -> ModuleType:
    """Importing OpenVINO reports the import to Intel, unless its telemetry package is missing."""
    modules: dict[str, Any] = sys.modules
    hidden = modules.setdefault("openvino_telemetry", None) is None
    try:
        return importlib.import_module("openvino")
    finally:
        if hidden:
            del modules["openvino_telemetry"]


openvino = _import_without_telemetry()

# OpenVINO's bindings give up the GIL while they fill static tables on first use, so two threads
# that enter together can deadlock. Only the waiting is done outside this lock.
_BINDINGS_LOCK = threading.Lock()

# On Linux each Core gives its thread a stack for signals, and puts back the one before when it is
# freed. Two that are freed in the wrong order leave an unmapped one, and Ctrl-C then segfaults.
_CORE = openvino.Core()


class OpenVinoEngine(PooledEngine):
    """Compiles the prepared size, which is fastest, and one dynamic network for all others."""

    def __init__(self, onnx: bytes, card: Card, precision: str, streaming: bool) -> None:
        super().__init__(card, stream_slots() if streaming else 1)
        capabilities = _CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        if precision == "bf16" and "BF16" not in capabilities:
            raise EdgecrackError("This CPU has no BF16 instructions. Use --precision auto.")
        self._onnx = to_unsigned(onnx)
        # In an INT8 file of the first release, a float stem is one that could not be quantized.
        self._int8_stem = self._onnx != onnx
        self._cpu = _CORE.get_property("CPU", "FULL_DEVICE_NAME"), capabilities
        self._config = {
            # Left alone, OpenVINO would compute every precision in BF16 where it can.
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "NUM_STREAMS": self.slots,
            "INFERENCE_NUM_THREADS": cores(),
            "ENABLE_CPU_PINNING": False,
        }
        self._prepared: Size | None = None
        self._compiled: dict[Size | None, Any] = {}
        self._requests: dict[tuple[int, Size | None], Any] = {}

    def prepare(self, frame_size: Size, yuv: YuvFormat | None = None) -> None:
        self._prepared = self.card.preprocessing.input_size(frame_size)
        super().prepare(frame_size)

    def logits(self, image: Floats) -> Floats:
        size = self._prepared if self._prepared == image.shape[1::-1] else None
        key, batch = (threading.get_ident(), size), np.ascontiguousarray(image[None], np.float32)
        with _BINDINGS_LOCK:
            if key not in self._requests:
                if size not in self._compiled:
                    self._compiled[size] = self._load(size)
                self._requests[key] = self._compiled[size].create_infer_request()
            request = self._requests[key]
            request.start_async(openvino.Tensor(batch, shared_memory=True))
        request.wait()
        with _BINDINGS_LOCK:
            logits: Floats = request.get_output_tensor().data[0, 0].copy()
        return logits

    def _load(self, size: Size | None) -> Any:
        """A cached network loads in a third of the time of compiling, with 20 MB less memory."""
        if size is None or len(self._onnx) > MAX_CACHED_BYTES:
            return self._compile(size)
        key = sha256(self._onnx), size, self._config, self._cpu, openvino.get_version()
        path = cache_folder() / "openvino" / f"{sha256(repr(key).encode())[:32]}.compiled"
        if stored := read_with_checksum(path):
            with suppress(RuntimeError):
                return _CORE.import_model(stored[1], "CPU", self._config)
        compiled = self._compile(size)
        write_with_checksum(path, {}, compiled.export_model().getvalue(), logging.DEBUG)
        return compiled

    def _compile(self, size: Size | None) -> Any:
        try:
            model = _CORE.read_model(self._onnx)
        except RuntimeError as error:
            raise EdgecrackError(
                f"OpenVINO cannot read the model: {str(error).strip().splitlines()[-1]}"
            ) from error
        model.reshape([1, 3, size.height, size.width] if size else [1, 3, -1, -1])
        if size and self._config["INFERENCE_PRECISION_HINT"] == "f32":
            rewrite_group_norms(model, openvino.opset13)
        if self._int8_stem:
            quantize_stem(model, self.card.preprocessing, openvino.opset13)
        steps = openvino.preprocess.PrePostProcessor(model)
        steps.input().tensor().set_layout(openvino.Layout("NHWC"))
        steps.input().model().set_layout(openvino.Layout("NCHW"))
        return _CORE.compile_model(steps.build(), "CPU", self._config)


def quantize_stem(model: Any, preprocessing: Preprocessing, ops: Any) -> None:
    """Puts the convolution that reads the image in INT8.

    An INT8 file leaves it in floating point, which is faster in ONNX Runtime. Here that would cost
    a twelfth of RIFT-E's time. It needs no calibration, since the range of an image is known.
    """
    stem = next(op for op in model.get_ordered_ops() if op.get_type_name() == "Convolution")
    image, weights = stem.input_values()
    if image.get_node().get_type_name() != "Divide":  # It does not read the normalised image.
        return
    mean, std = np.array(preprocessing.mean), np.array(preprocessing.std)
    step = np.float32((np.maximum(mean, 255 - mean) / std).max() / 127.5)
    # Like the file's other weights, these stay within ±64.
    values = weights.get_node().data
    peaks = np.abs(values).max(axis=(1, 2, 3), keepdims=True).clip(min=1e-6)
    levels = ops.convert(ops.constant(np.rint(values * (64 / peaks)).astype(np.int8)), "f32")
    limits = [np.float32(-128 * step), np.float32(127 * step)] * 2
    stem.input(0).replace_source_output(ops.fake_quantize(image, *limits, 256).output(0))
    stem.input(1).replace_source_output(ops.multiply(levels, peaks / 64).output(0))


def rewrite_group_norms(model: Any, ops: Any) -> None:
    """Replaces each GroupNorm with a form that OpenVINO runs without copying the tensor.

    An exported GroupNorm reshapes its input into groups. OpenVINO keeps channels last, so it
    copies the tensor into another order before each norm and back after it, which is a quarter of
    RIFT-T's time. Sums along each channel's rows need no copy, and leave one scale and one shift.

    The model must have a static size. It must also compute in FP32, because the variance is taken
    as a difference of squares.
    """
    for last in model.get_ordered_ops():
        chain: list[Any] = []
        node = last
        while (
            len(chain) < len(_GROUP_NORM_OPS)
            and node.get_type_name() == _GROUP_NORM_OPS[len(chain)]
        ):
            chain.append(node)
            node = node.input_value(0).get_node()
        if len(chain) == len(_GROUP_NORM_OPS) and _is_group_norm(chain):
            last.output(0).replace(_from_channel_sums(chain, ops).output(0))


def _is_group_norm(chain: list[Any]) -> bool:
    last, *_, first = chain
    shape = first.input_value(0).shape
    return bool(
        len(shape) == 4
        and last.output(0).shape == shape
        and len(groups := first.output(0).shape) == 3
        and shape[1] % groups[1] == 0
        and last.get_element_type().get_type_name() == "f32"
    )


def _from_channel_sums(chain: list[Any], ops: Any) -> Any:
    _, add, multiply, norm, first = chain
    x = first.input_value(0)
    (_, channels, _, width), groups = x.shape, first.output(0).shape[1]
    by_group, last = np.array([1, groups, channels // groups]), np.array([-1])

    def group_mean(values: Any) -> Any:
        return ops.reduce_mean(ops.reshape(values, np.array([1, groups, -1]), False), last, True)

    def for_channels(values: Any) -> Any:
        return ops.reshape(ops.broadcast(values, by_group), np.array([1, channels, 1, 1]), False)

    # Rows are summed first: one long sum would round away the variance of a low-contrast image.
    mean, length = group_mean(ops.reduce_mean(x, last, True)), ops.reduce_l2(x, last, True)
    square = ops.divide(group_mean(length * length), np.float32(width))
    variance = ops.add(ops.relu(square - mean * mean), np.float32(norm.get_attributes()["eps"]))
    scale = ops.divide(multiply.input_value(1), ops.sqrt(variance))
    shift = ops.subtract(add.input_value(1), mean * scale)
    return ops.multiply(x, for_channels(scale)) + for_channels(shift)
