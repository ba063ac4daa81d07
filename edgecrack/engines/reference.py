"""The reference that parity is measured against: the model in FP32, on the CPU.

PyTorch is the reference proper. The FP32 graph stands in for it where torch is absent or too slow
to import, because `export` has checked that the two agree.
"""

from collections.abc import Sequence

from edgecrack.engines import BACKENDS, EngineConfig, card_at_size, open_engine
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.engines import Engine, predict_masks
from edgecrack_runtime.errors import has_extra
from edgecrack_runtime.parity import ReferenceMasks
from edgecrack_runtime.store import StoredModel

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
    own_file = EngineConfig("onnxruntime", precision)
    return str(own_file), open_engine(model, own_file, size=size)


def open_monitor_reference(
    model: StoredModel, running: EngineConfig, size: int | None
) -> Engine | None:
    """The reference for checks during a run. If it can, it uses the library that is running."""
    if BACKENDS[running.engine].cpu_only and "fp32" in model.onnx_files:
        return open_engine(model, EngineConfig(running.engine, "fp32"), size=size, streaming=False)
    opened = _open_onnx_reference(model, size) or open_reference(model, size)
    return opened[1] if opened else None


def predict_reference(
    frames: Sequence[RgbImage], opened: tuple[str, Engine] | None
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
        from edgecrack_calibration.qdq import remove_qdq
        from edgecrack_export.graphs import parse_onnx

        int8 = parse_onnx(model.read_onnx("int8"), model.onnx_files["int8"])
        content: bytes = remove_qdq(int8).SerializeToString()
        return content
    return None


def _open_onnx_reference(model: StoredModel, size: int | None) -> tuple[str, Engine] | None:
    from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine

    if (onnx := read_fp32_onnx(model)) is None:
        return None
    return ONNX, OnnxRuntimeEngine(onnx, card_at_size(model, size), streaming=True)
