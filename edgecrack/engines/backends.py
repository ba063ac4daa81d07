"""One `Backend` for each engine: which files it runs, whether it works here, how it is opened."""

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
from edgecrack_runtime.engines.tensorrt.library import WEAK_TYPING_VARIABLE
from edgecrack_runtime.errors import EdgecrackError, install_command, require_extra
from edgecrack_runtime.store import StoredModel

WEIGHTS = "weights"
"""In `Backend.model_files`: the engine runs the PyTorch weights, not an ONNX file."""


class Backend(ABC):
    """Stands for an engine without importing its library. The defaults suit a CPU engine."""

    packages: tuple[str, ...] = ()
    """`doctor` lists the installed packages whose names start with one of these."""
    cpu_only = True
    """Its FP32 can then serve as the reference for its other precisions."""
    builds_for_frame_size = False
    """Whether it builds an engine for each frame size, which takes minutes."""

    def model_files(self) -> Mapping[str, str]:
        """For each precision that it offers: WEIGHTS, or the precision of the ONNX file."""
        return {"fp32": "fp32", "fp16": "fp16", "int8": "int8"}

    def priority(self, precision: str) -> int:
        """`auto` benchmarks all of priority 0, then of 1 and so on, until one passes parity.

        0 and 1 are TensorRT, 2 is PyTorch on a GPU, 3 the CPU engines, and 4 eager PyTorch in FP32.
        """
        return 3

    def is_available(self, precision: str) -> bool:
        """A quick test that loads no model. Opening the engine may still fail."""
        return self.unavailable_reason() is None

    def unavailable_reason(self) -> str | None:
        """Why the engine cannot work on this computer and how to fix that, or None."""
        try:
            self.describe()
        except EdgecrackError as error:
            return str(error)
        return None

    @abstractmethod
    def describe(self) -> str:
        """The library's version and the device. Raises EdgecrackError if the engine cannot work."""

    @abstractmethod
    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        """Imports the library and opens the engine. `card` is the model's, at the size in use."""


class TensorRtBackend(Backend):
    packages = ("tensorrt", "cuda-bindings", "pycuda")
    cpu_only = False
    builds_for_frame_size = True

    def model_files(self) -> Mapping[str, str]:
        # A weakly typed build takes FP32 tensors, and is told by a flag that FP16 is allowed.
        return {**super().model_files(), **({"fp16": "fp32"} if _weakly_typed() else {})}

    def priority(self, precision: str) -> int:
        return 1 if precision == "fp32" else 0

    def is_available(self, precision: str) -> bool:
        return has_nvidia_driver() and super().is_available(precision)

    def describe(self) -> str:
        from edgecrack_runtime.engines.tensorrt.engine import describe_gpu

        description = describe_gpu()
        require_extra("export", "Building a TensorRT engine")
        return description + (", weakly typed" if _weakly_typed() else "")

    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        from edgecrack_runtime.engines.tensorrt.engine import TensorRtEngine

        onnx = model.read_onnx(self.model_files()[precision])
        return TensorRtEngine(onnx, card, precision, streaming, weakly_typed=_weakly_typed())


class OpenVinoBackend(Backend):
    packages = ("openvino",)

    def model_files(self) -> Mapping[str, str]:
        return {**super().model_files(), "bf16": "fp32"}

    def describe(self) -> str:
        if platform.machine().lower() not in ("x86_64", "amd64"):
            raise EdgecrackError("OpenVINO is used on x86-64 only. Use --engine auto.")
        return f"OpenVINO {_package_version('openvino')}"

    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        from edgecrack_runtime.engines.openvino import OpenVinoEngine

        onnx = model.read_onnx(self.model_files()[precision])
        return OpenVinoEngine(onnx, card, precision, streaming)


class OnnxRuntimeBackend(Backend):
    packages = ("onnxruntime",)

    def describe(self) -> str:
        return f"ONNX Runtime {_package_version('onnxruntime')}"

    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(model.read_onnx(precision), card, streaming)


class TorchBackend(Backend):
    packages = ("torch",)
    cpu_only = False

    def model_files(self) -> Mapping[str, str]:
        return {"fp32": WEIGHTS, "fp16": WEIGHTS}

    def priority(self, precision: str) -> int:
        return 2 if precision == "fp16" else 4

    def is_available(self, precision: str) -> bool:
        return (precision == "fp32" or has_nvidia_driver()) and super().is_available(precision)

    def describe(self) -> str:
        require_extra("train", "The torch engine")
        return f"PyTorch {_package_version('torch')}"

    def open(self, model: StoredModel, card: Card, precision: str, streaming: bool) -> Engine:
        import torch

        from edgecrack.engines.pytorch import TorchCudaEngine, TorchEngine
        from edgecrack.models.weights import load_network

        if torch.cuda.is_available():
            return TorchCudaEngine(load_network(model), card, precision, streaming)
        if precision != "fp32":
            raise EdgecrackError(f"PyTorch finds no CUDA device, and runs {precision} only on one.")
        return TorchEngine(load_network(model), card)


def has_nvidia_driver() -> bool:
    """A cheap test, so that a computer without a GPU never imports a GPU library."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def tensorrt_unavailable_reason() -> str | None:
    """Why TensorRT cannot work although there is an NVIDIA driver, or None."""
    return TensorRtBackend().unavailable_reason() if has_nvidia_driver() else None


def _weakly_typed() -> bool:
    return os.environ.get(WEAK_TYPING_VARIABLE) == "1"


def _package_version(module: str) -> str:
    if importlib.util.find_spec(module) is None:
        raise EdgecrackError(
            f"{module} is not installed. Install it with: {install_command(module)}"
        )
    try:
        return version(module)
    except ModuleNotFoundError:  # Another distribution, such as onnxruntime-gpu, provides it.
        return "/".join(map(version, packages_distributions().get(module, [])))
