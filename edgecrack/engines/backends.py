"""Each engine: what it runs, whether it can work here, and how it is opened."""

import ctypes
import importlib.util
import os
import platform
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib.metadata import packages_distributions, version

from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine
from edgecrack_runtime.engines.tensorrt.library import WEAK_TYPING
from edgecrack_runtime.errors import EdgecrackError, install_command, require_extra
from edgecrack_runtime.store import StoredModel

WEIGHTS = "weights"


def has_nvidia_driver() -> bool:
    """Cheap, so that a computer without one never loads a GPU library to find out."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


class Backend(ABC):
    builds_for_frame_size = False
    """Whether each frame size that it is prepared for gets an engine of its own."""

    def runs_from(self) -> Mapping[str, str]:
        """For each precision that it offers: WEIGHTS, or the precision of the ONNX file."""
        return {"fp32": "fp32", "fp16": "fp16", "int8": "int8"}

    def rank(self, precision: str) -> int:
        """`auto` times all of one rank, and goes on to the next only if none of them passes."""
        return 3

    def worth_trying(self, precision: str) -> bool:
        """A first look, which loads nothing."""
        return self.problem() is None

    def problem(self) -> str | None:
        """Why it cannot work here, with the remedy."""
        try:
            self.identity()
        except EdgecrackError as error:
            return str(error)
        return None

    @abstractmethod
    def identity(self) -> str:
        """Its version and device. Raises EdgecrackError, with the remedy, if it cannot work."""

    @abstractmethod
    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        """`card` is the model's, at the size in use."""


class TensorRtBackend(Backend):
    builds_for_frame_size = True

    def runs_from(self) -> Mapping[str, str]:
        # A weakly typed build takes FP32 tensors, and is told by a flag that FP16 is allowed.
        return {**super().runs_from(), **({"fp16": "fp32"} if _weakly_typed() else {})}

    def rank(self, precision: str) -> int:
        return 1 if precision == "fp32" else 0

    def worth_trying(self, precision: str) -> bool:
        return has_nvidia_driver() and super().worth_trying(precision)

    def identity(self) -> str:
        from edgecrack_runtime.engines.tensorrt.engine import gpu_identity

        identity = gpu_identity()
        require_extra("export", "Building a TensorRT engine")
        return identity + (", weakly typed" if _weakly_typed() else "")

    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        from edgecrack_runtime.engines.tensorrt.engine import TensorRtEngine

        onnx = model.read_onnx(self.runs_from()[precision])
        return TensorRtEngine(onnx, card, precision, streaming, weakly_typed=_weakly_typed())


class OpenVinoBackend(Backend):
    def runs_from(self) -> Mapping[str, str]:
        return {**super().runs_from(), "bf16": "fp32"}

    def identity(self) -> str:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            raise EdgecrackError("OpenVINO is used on x86-64 only. Use --engine auto.")
        return f"OpenVINO {_version_of('openvino')}"

    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        from edgecrack_runtime.engines.openvino import OpenVinoEngine

        onnx = model.read_onnx(self.runs_from()[precision])
        return OpenVinoEngine(onnx, card, precision, streaming)


class OnnxRuntimeBackend(Backend):
    def identity(self) -> str:
        return f"ONNX Runtime {_version_of('onnxruntime')}"

    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(model.read_onnx(precision), card, streaming)


class TorchBackend(Backend):
    def runs_from(self) -> Mapping[str, str]:
        return {"fp32": WEIGHTS, "fp16": WEIGHTS}

    def rank(self, precision: str) -> int:
        return 2 if precision == "fp16" else 4

    def worth_trying(self, precision: str) -> bool:
        return (precision == "fp32" or has_nvidia_driver()) and super().worth_trying(precision)

    def identity(self) -> str:
        require_extra("train", "The torch engine")
        return f"PyTorch {_version_of('torch')}"

    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        import torch

        from edgecrack.engines.pytorch import TorchCudaEngine, TorchEngine
        from edgecrack.models.weights import load_network

        if torch.cuda.is_available():
            return TorchCudaEngine(load_network(model), card, precision, streaming)
        if precision != "fp32":
            raise EdgecrackError(f"PyTorch finds no CUDA device, and runs {precision} only on one.")
        return TorchEngine(load_network(model), card)


def gpu_unused_reason() -> str | None:
    """None without an NVIDIA driver, or if TensorRT can work."""
    return TensorRtBackend().problem() if has_nvidia_driver() else None


def _weakly_typed() -> bool:
    return os.environ.get(WEAK_TYPING) == "1"


def _version_of(module: str) -> str:
    if importlib.util.find_spec(module) is None:
        raise EdgecrackError(
            f"{module} is not installed. Install it with: {install_command(module)}"
        )
    try:
        return version(module)
    except ModuleNotFoundError:  # Another distribution, such as onnxruntime-gpu, provides it.
        return "/".join(map(version, packages_distributions().get(module, [])))
