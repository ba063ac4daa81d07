"""The driver through pycuda, which has no CUDA graphs."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np
import pycuda.driver as cuda

from edgecrack_runtime.engines.cuda.driver import (
    Address,
    Bytes,
    CudaError,
    Event,
    Gpu,
    Stream,
    init_error,
    require_version,
)

STREAM_NON_BLOCKING = 1
"""From cuda.h: pycuda has no name for it."""


@contextmanager
def _checked() -> Iterator[None]:
    """pycuda checks each return code itself, and only warns when freeing fails."""
    try:
        yield
    except cuda.Error as error:
        raise CudaError(f"The GPU failed: {error}.") from error


@cache
def _primary_context() -> Any:
    return cuda.Device(0).retain_primary_context()


def _is_current(context: Any) -> bool:
    current = cuda.Context.get_current()
    return current is not None and bool(current == context)


class CudaDriver:
    def __init__(self) -> None:
        try:
            cuda.init()
        except cuda.Error as error:
            raise init_error(str(error)) from error
        with _checked():
            require_version(
                cuda.get_driver_version(),
                "pycuda",
                cuda.get_version()[0],
                "build pycuda against CUDA {major}.",
            )
            device = cuda.Device(0)
            self.gpu = Gpu(device.name(), device.compute_capability())
        # pycuda destroys these with their last reference, so they are held here alone.
        self._streams: dict[Stream, Any] = {}
        self._events: dict[Event, Any] = {}
        self._numbers = itertools.count()

    @contextmanager
    def current(self) -> Iterator[None]:
        with _checked():
            context = _primary_context()
            nested = _is_current(context)
            try:
                if not nested:
                    context.push()
                yield
            finally:
                # pycuda aborts the process if a thread ends with a context still pushed.
                if not nested and _is_current(context):
                    cuda.Context.pop()

    @_checked()
    def free_bytes(self) -> int:
        return int(cuda.mem_get_info()[0])

    @contextmanager
    def device_memory(self, size: int) -> Iterator[Address]:
        with _checked():
            allocation = cuda.mem_alloc(size)
        try:
            yield Address(int(allocation))
        finally:
            allocation.free()

    @contextmanager
    def pinned_memory(self, size: int) -> Iterator[Bytes]:
        with _checked():
            array = cuda.pagelocked_empty(size, np.uint8)
        try:
            yield array
        finally:
            array.base.free()

    @contextmanager
    def stream(self) -> Iterator[Stream]:
        with _checked():
            created = cuda.Stream(STREAM_NON_BLOCKING)
        handle = Stream(created.handle)
        self._streams[handle] = created
        del created
        try:
            yield handle
        finally:
            del self._streams[handle]

    @contextmanager
    def event(self) -> Iterator[Event]:
        number = Event(next(self._numbers))
        with _checked():
            self._events[number] = cuda.Event(cuda.event_flags.BLOCKING_SYNC)
        try:
            yield number
        finally:
            del self._events[number]

    def graph(
        self, stream: Stream, enqueue: Callable[[], None]
    ) -> AbstractContextManager[Callable[[], None]]:
        raise CudaError("pycuda has no CUDA graphs.")

    @_checked()
    def upload(self, source: Bytes, target: Address, stream: Stream) -> None:
        cuda.memcpy_htod_async(target, source, self._streams[stream])

    @_checked()
    def download(self, source: Address, target: Bytes, stream: Stream) -> None:
        cuda.memcpy_dtoh_async(target, source, self._streams[stream])

    @_checked()
    def copy(self, source: Address, target: Address, size: int, stream: Stream) -> None:
        cuda.memcpy_dtod_async(target, source, size, self._streams[stream])

    @_checked()
    def record(self, event: Event, stream: Stream) -> None:
        self._events[event].record(self._streams[stream])

    @_checked()
    def stream_wait_event(self, event: Event, stream: Stream) -> None:
        self._streams[stream].wait_for_event(self._events[event])

    @_checked()
    def synchronize_event(self, event: Event) -> None:
        self._events[event].synchronize()

    @_checked()
    def synchronize_stream(self, stream: Stream) -> None:
        self._streams[stream].synchronize()

    @_checked()
    def elapsed_ms(self, start: Event, end: Event) -> float:
        return float(self._events[end].time_since(self._events[start]))
