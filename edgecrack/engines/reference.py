"""What deployed models are compared with. It always runs on the CPU."""

from edgecrack.engines import EngineConfig, card_at, open_engine
from edgecrack_runtime.engines import Engine
from edgecrack_runtime.errors import has_extra
from edgecrack_runtime.store import StoredModel

TORCH = "torch fp32"
ONNX = "onnxruntime fp32"


def open_reference(model: StoredModel, size: int | None = None) -> tuple[str, Engine] | None:
    """PyTorch or, where torch or the weights are absent, the FP32 graph. With its name."""
    origin = model.origin()
    if origin.weights_file and has_extra("train"):
        from edgecrack.engines.pytorch import TorchEngine
        from edgecrack.models.weights import load_network

        return TORCH, TorchEngine(load_network(origin), card_at(model, size))
    return open_onnx_reference(model, size)


def open_cheapest_reference(
    model: StoredModel, beside: EngineConfig, size: int | None
) -> Engine | None:
    """FP32 from a library that is loaded anyway, if there is one. Export proved them all equal."""
    if beside.engine in ("openvino", "onnxruntime") and "fp32" in model.onnx_files:
        return open_engine(model, EngineConfig(beside.engine, "fp32"), size=size, streaming=False)
    opened = open_onnx_reference(model, size) or open_reference(model, size)
    return opened[1] if opened else None


def open_onnx_reference(model: StoredModel, size: int | None) -> tuple[str, Engine] | None:
    from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine

    if (onnx := fp32_onnx(model)) is None:
        return None
    return ONNX, OnnxRuntimeEngine(onnx, card_at(model, size), streaming=True)


def fp32_onnx(model: StoredModel) -> bytes | None:
    for holder in (model, model.origin()):
        if "fp32" in holder.onnx_files:
            return holder.read_onnx("fp32")
    if "int8" in model.onnx_files and has_extra("export"):
        from edgecrack_calibration.qdq import without_quantization
        from edgecrack_export.onnx_file import parse_onnx

        int8 = parse_onnx(model.read_onnx("int8"), model.onnx_files["int8"])
        content: bytes = without_quantization(int8).SerializeToString()
        return content
    return None
