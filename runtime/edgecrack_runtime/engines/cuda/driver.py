"""The interface that both CUDA libraries are wrapped in, and the errors that they share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NewType, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.jetson import is_jetson

Address = NewType("Address", int)
"""In device memory."""
Stream = NewType("Stream", int)
"""CUDA's own handle, which TensorRT takes too."""
Event = NewType("Event", int)
Bytes: TypeAlias = NDArray[np.uint8]

MIN_CUDA_VERSION = 12


class CudaError(EdgecrackError):
    """A call to the driver failed."""


@dataclass(frozen=True)
class Gpu:
    name: str
    compute_capability: tuple[int, int]

    def __str__(self) -> str:
        major, minor = self.compute_capability
        return f"{self.name}, compute capability {major}.{minor}"


class Driver(Protocol):
    """One GPU's primary context. All but `gpu` must be used inside `current()`.

    The context lives until the process ends, because TensorRT keeps kernels in it from one engine
    to the next.

    A resource lives as long as its context manager. Failing to free one is logged, not raised:
    after a fault on the GPU every call fails, and would hide the first error.
    """

    gpu: Gpu

    def current(self) -> AbstractContextManager[None]:
        """Makes the context current on this thread, then leaves the thread as it was."""

    def free_bytes(self) -> int:
        """Free memory on the whole GPU, which other programs share."""

    def device_memory(self, size: int) -> AbstractContextManager[Address]: ...

    def pinned_memory(self, size: int) -> AbstractContextManager[Bytes]: ...

    def stream(self) -> AbstractContextManager[Stream]:
        """A stream that does not wait for the default stream."""

    def event(self) -> AbstractContextManager[Event]:
        """An event with blocking sync: a spinning thread would take a core from decoding."""

    def graph(
        self, stream: Stream, enqueue: Callable[[], None]
    ) -> AbstractContextManager[Callable[[], None]]:
        """Captures what `enqueue` puts on the stream, and gives a function that replays it."""

    def upload(self, source: Bytes, target: Address, stream: Stream) -> None: ...

    def download(self, source: Address, target: Bytes, stream: Stream) -> None: ...

    def copy(self, source: Address, target: Address, size: int, stream: Stream) -> None: ...

    def record(self, event: Event, stream: Stream) -> None: ...

    def stream_wait_event(self, event: Event, stream: Stream) -> None:
        """Later work on the stream waits for the event. The caller does not."""

    def synchronize_event(self, event: Event) -> None: ...

    def synchronize_stream(self, stream: Stream) -> None: ...

    def elapsed_ms(self, start: Event, end: Event) -> float: ...


def no_driver_error() -> EdgecrackError:
    return EdgecrackError(
        "No NVIDIA driver was found, so no GPU can be used. Install the driver (in a container, "
        "pass the GPU in), or use --engine auto."
    )


def init_error(reason: str) -> EdgecrackError:
    """`reason` is cuInit's: cuda-bindings gives the code's name, and pycuda its description."""
    words = reason.lower().replace("_", " ")
    if "stub" in words:
        return no_driver_error()
    if is_jetson():
        return EdgecrackError(
            f"The NVIDIA driver cannot reach the GPU ({reason}). On a Jetson the user must be in "
            "two groups: sudo usermod -aG video,render USER, then log in again."
        )
    if "no device" in words or "no cuda-capable device" in words:
        return EdgecrackError(
            "The NVIDIA driver finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, "
            "or use --engine auto."
        )
    return EdgecrackError(
        f"The NVIDIA driver cannot start ({reason}). If it was just updated, restart the "
        "computer; otherwise use --engine auto."
    )


def require_version(driver_version: int, library: str, library_major: int, advice: str) -> None:
    """`advice` says how to get the library for an older CUDA. {major} stands for that version."""
    major, minor = driver_version // 1000, driver_version % 1000 // 10
    needed = max(MIN_CUDA_VERSION, library_major)
    if major < needed:
        way_out = f", or {advice.format(major=major)}" if major >= MIN_CUDA_VERSION else "."
        raise EdgecrackError(
            f"The NVIDIA driver is too old: it runs CUDA {major}.{minor}, and this {library} "
            f"needs {needed}. Update the driver{way_out}"
        )
