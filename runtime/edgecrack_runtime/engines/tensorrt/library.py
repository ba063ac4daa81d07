"""Imports TensorRT or TensorRT-RTX, whichever is installed, and collects its log messages."""

import importlib
import logging
from functools import cache
from types import ModuleType
from typing import Protocol

from edgecrack_runtime.errors import EdgecrackError, install_command
from edgecrack_runtime.jetson import is_jetson

MIN_VERSION = (10, 3)
WEAK_TYPING_VARIABLE = "EDGECRACK_WEAKLY_TYPED"

log = logging.getLogger(__name__)


class Logger(Protocol):
    """An ILogger. TensorRT's calls fail with None or False, and give their reason only here."""

    def first_error(self) -> str | None:
        """The first error since `clear`. Later ones mostly follow from it."""

    def clear(self) -> None: ...


def load_tensorrt() -> ModuleType:
    problems = []
    for name in ("tensorrt", "tensorrt_rtx"):
        try:
            trt = importlib.import_module(name)
        except (ImportError, OSError) as error:
            if not (isinstance(error, ModuleNotFoundError) and error.name == name):
                problems.append(f"{name} is installed, but does not load: {error}.")
            continue
        # A folder called tensorrt in the working directory imports too, as an empty package.
        if not hasattr(trt, "__version__"):
            continue
        if is_rtx(trt) or library_version(trt) >= MIN_VERSION:
            return trt
        problems.append(f"TensorRT {trt.__version__} is too old: 10.3 or later is needed.")
    raise EdgecrackError(
        f"{' '.join(problems) or 'TensorRT is not installed.'} {_install_advice()}"
    )


def _install_advice() -> str:
    if is_jetson():
        return (
            "On a Jetson it comes with JetPack 6.1 or later: sudo apt install python3-libnvinfer. "
            "A virtual environment sees it only if made with --system-site-packages."
        )
    return (
        f"Install it with: {install_command('edgecrack[tensorrt]')} "
        '(or "edgecrack[rtx]", which is smaller, for an RTX card)'
    )


def is_rtx(trt: ModuleType) -> bool:
    return trt.__name__.startswith("tensorrt_rtx")


def library_version(trt: ModuleType) -> tuple[int, int]:
    major, minor = trt.__version__.split(".")[:2]
    return int(major), int(minor)


def library_name(trt: ModuleType) -> str:
    return f"{'TensorRT-RTX' if is_rtx(trt) else 'TensorRT'} {trt.__version__}"


def has_weak_typing(trt: ModuleType) -> bool:
    return not is_rtx(trt) and library_version(trt) < (11, 0)


def tensorrt_error(trt: ModuleType, what: str, reason: str | None = None) -> EdgecrackError:
    """Without a `reason`, it quotes the first error that TensorRT logged."""
    if reason is None:
        reason = make_logger(trt).first_error()
    return EdgecrackError(f"{library_name(trt)} {what}: {reason or 'it gave no reason.'}")


def is_follow_up_error(message: str) -> bool:
    """After any error TensorRT asks CUDA for its last one, and without a driver logs that too."""
    return "catchCudaError" in message


@cache
def make_logger(trt: ModuleType) -> Logger:
    """Always the same one: TensorRT keeps a bare pointer to the first logger of a process."""

    class Collector(trt.ILogger):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self._errors: list[str] = []

        def log(self, severity: int, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.ERROR):
                self._errors.append(" ".join(message.split()))
            if int(severity) <= int(trt.ILogger.Severity.INFO):
                log.debug("TensorRT: %s", message)

        def first_error(self) -> str | None:
            return min(self._errors, key=is_follow_up_error, default=None)

        def clear(self) -> None:
            self._errors.clear()

    return Collector()
