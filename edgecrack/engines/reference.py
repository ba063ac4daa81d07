"""The reference that parity is measured against: the model in FP32, on the CPU.

PyTorch is the reference proper. The FP32 graph stands in for it where torch is absent or too slow
to import, because `export` has checked that the two agree. A reference in ONNX Runtime may raise
`ReferenceFailedError` at any frame.
"""

import sys
from collections.abc import Sequence

from edgecrack.engines import BACKENDS, EngineConfig, card_at_size, open_engine
from edgecrack.engines.isolated import IsolatedOnnxRuntime
from edgecrack_runtime.engines import Engine, predict_masks
from edgecrack_runtime.errors import has_extra
from edgecrack_runtime.parity import ReferenceMasks
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.yuv import Picture

TORCH = "torch fp32"
ONNX = "onnxruntime fp32"


def open_reference(model: StoredModel, size: int | None = None) -> tuple[str, Engine] | None:
    """The reference's name and engine: PyTorch, or without torch or weights the FP32 graph."""
    origin = model.origin()
    if origin.weights_file and has_extra("train"):
        from edgecrack.engines.pytorch import TorchEngine
        from edgecrack.models.weights import load_network

        return TORCH, TorchEngine(load_network(origin), card_at_size(model, size))
    return _open_onnx_reference(model, size)


def open_benchmark_reference(
    model: StoredModel, precision: str, size: int | None
) -> tuple[str, Engine] | None:
    """Avoids importing torch. A single file without FP32 is its own reference, in ONNX Runtime."""
    if opened := _open_onnx_reference(model, size):
        return opened
    if model.weights_file:
        return open_reference(model, size)
    return f"onnxruntime {precision}", _open_in_onnxruntime(model.read_onnx(precision), model, size)


def open_monitor_reference(
    model: StoredModel, running: EngineConfig, size: int | None
) -> Engine | None:
    """The reference for checks during a run. If it can, it uses the library that is running."""
    if BACKENDS[running.engine].cpu_only and "fp32" in model.onnx_files:
        return open_engine(model, EngineConfig(running.engine, "fp32"), size=size, streaming=False)
    opened = _open_onnx_reference(model, size) or open_reference(model, size)
    return opened[1] if opened else None


def predict_reference(
    frames: Sequence[Picture], opened: tuple[str, Engine] | None
) -> ReferenceMasks | None:
    """Runs an opened reference on the frames, and closes it."""
    if opened is None:
        return None
    with opened[1] as engine:
        return ReferenceMasks(opened[0], list(predict_masks(engine, frames)))


def read_fp32_onnx(model: StoredModel) -> bytes | None:
    """The FP32 file of the model or of its folder, or else the graph inside its INT8 file."""
    for holder in (model, model.origin()):
        if "fp32" in holder.onnx_files:
            return holder.read_onnx("fp32")
    if "int8" in model.onnx_files and has_extra("export"):
        import onnx

        from edgecrack_calibration.qdq import remove_qdq

        int8 = onnx.load_from_string(model.read_onnx("int8"))
        content: bytes = remove_qdq(int8).SerializeToString()
        return content
    return None


def _open_onnx_reference(model: StoredModel, size: int | None) -> tuple[str, Engine] | None:
    if (onnx := read_fp32_onnx(model)) is None:
        return None
    return ONNX, _open_in_onnxruntime(onnx, model, size)


def _open_in_onnxruntime(onnx: bytes, model: StoredModel, size: int | None) -> Engine:
    """In this process only if it uses ONNX Runtime anyway."""
    if "onnxruntime" not in sys.modules:
        return IsolatedOnnxRuntime(onnx, card_at_size(model, size))
    from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine

    return OnnxRuntimeEngine(onnx, card_at_size(model, size), streaming=True)
