"""The driver through NVIDIA's cuda-bindings, 12 or 13."""

import ctypes
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from cuda.bindings import driver as cuda

from edgecrack_runtime.engines.cuda.driver import (
    Address,
    Bytes,
    CudaError,
    Event,
    Gpu,
    Stream,
    init_error,
    no_driver_error,
    require_version,
)
from edgecrack_runtime.jetson import is_jetson

log = logging.getLogger(__name__)

MAX_NAME_BYTES = 256


def _call(function: Any, *arguments: object) -> Any:
    """Each function returns its status, then its results. Gives the first result."""
    status, *results = function(*arguments)
    if status != cuda.CUresult.CUDA_SUCCESS:
        raise CudaError(f"The GPU failed in {function.__name__}: {status.name}.")
    return results[0] if results else None


class CudaDriver:
    def __init__(self) -> None:
        try:
            (status,) = cuda.cuInit(0)
        except RuntimeError as error:  # The driver's library is looked for at the first call.
            raise no_driver_error() from error
        if status != cuda.CUresult.CUDA_SUCCESS:
            raise init_error(status.name)
        require_version(
            _call(cuda.cuDriverGetVersion),
            "cuda-bindings",
            cuda.CUDA_VERSION // 1000,
            'install its match: pip install "cuda-bindings=={major}.*"'
            + ("" if is_jetson() else " tensorrt-cu{major}"),
        )
        self._device = _call(cuda.cuDeviceGet, 0)
        name = _call(cuda.cuDeviceGetName, MAX_NAME_BYTES, self._device)
        major, minor = (
            _call(cuda.cuDeviceGetAttribute, attribute, self._device)
            for attribute in (
                cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.gpu = Gpu(name.partition(b"\0")[0].decode(), (major, minor))
        self._context: object = None
        self._warned = False

    @contextmanager
    def current(self) -> Iterator[None]:
        if self._context is None:  # Not sooner: it takes memory, and naming the GPU needs none.
            self._context = _call(cuda.cuDevicePrimaryCtxRetain, self._device)
        # Set, not pushed: after Ctrl-C nobody knows whether a push happened.
        previous = _call(cuda.cuCtxGetCurrent)
        try:
            _call(cuda.cuCtxSetCurrent, self._context)
            yield
        finally:
            self._release(cuda.cuCtxSetCurrent, previous)

    def free_bytes(self) -> int:
        return int(_call(cuda.cuMemGetInfo))

    @contextmanager
    def device_memory(self, size: int) -> Iterator[Address]:
        with self._owned(_call(cuda.cuMemAlloc, size), cuda.cuMemFree) as address:
            yield Address(address)

    @contextmanager
    def pinned_memory(self, size: int) -> Iterator[Bytes]:
        with self._owned(_call(cuda.cuMemHostAlloc, size, 0), cuda.cuMemFreeHost) as address:
            yield np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address))

    @contextmanager
    def stream(self) -> Iterator[Stream]:
        flags = int(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)
        with self._owned(_call(cuda.cuStreamCreate, flags), cuda.cuStreamDestroy) as handle:
            yield Stream(handle)

    @contextmanager
    def event(self) -> Iterator[Event]:
        flags = int(cuda.CUevent_flags.CU_EVENT_BLOCKING_SYNC)
        with self._owned(_call(cuda.cuEventCreate, flags), cuda.cuEventDestroy) as handle:
            yield Event(handle)

    @contextmanager
    def graph(self, stream: Stream, enqueue: Callable[[], None]) -> Iterator[Callable[[], None]]:
        # The global mode would forbid other threads, such as PyTorch's, to allocate meanwhile.
        mode = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        try:
            _call(cuda.cuStreamBeginCapture, stream, mode)
            enqueue()
            graph = _call(cuda.cuStreamEndCapture, stream)
        except BaseException:
            with suppress(CudaError):  # A failed capture ends with an error, and gives no graph.
                self._release(cuda.cuGraphDestroy, _call(cuda.cuStreamEndCapture, stream))
            raise
        with (
            self._owned(graph, cuda.cuGraphDestroy),
            self._owned(_call(cuda.cuGraphInstantiate, graph, 0), cuda.cuGraphExecDestroy) as ready,
        ):
            yield lambda: _call(cuda.cuGraphLaunch, ready, stream)

    def upload(self, source: Bytes, target: Address, stream: Stream) -> None:
        _call(cuda.cuMemcpyHtoDAsync, target, source.ctypes.data, source.nbytes, stream)

    def download(self, source: Address, target: Bytes, stream: Stream) -> None:
        _call(cuda.cuMemcpyDtoHAsync, target.ctypes.data, source, target.nbytes, stream)

    def copy(self, source: Address, target: Address, size: int, stream: Stream) -> None:
        _call(cuda.cuMemcpyDtoDAsync, target, source, size, stream)

    def record(self, event: Event, stream: Stream) -> None:
        _call(cuda.cuEventRecord, event, stream)

    def stream_wait_event(self, event: Event, stream: Stream) -> None:
        _call(cuda.cuStreamWaitEvent, stream, event, 0)

    def synchronize_event(self, event: Event) -> None:
        _call(cuda.cuEventSynchronize, event)

    def synchronize_stream(self, stream: Stream) -> None:
        _call(cuda.cuStreamSynchronize, stream)

    def elapsed_ms(self, start: Event, end: Event) -> float:
        return float(_call(cuda.cuEventElapsedTime, start, end))

    @contextmanager
    def _owned(self, handle: Any, destroy: Any) -> Iterator[int]:
        try:
            yield int(handle)
        finally:
            self._release(destroy, handle)

    def _release(self, function: Any, handle: object) -> None:
        try:
            _call(function, handle)
        except CudaError as error:
            if not self._warned:
                log.warning(f"Not all of the GPU's resources were freed. {error}")
            self._warned = True
