"""In place of `pycuda.driver`: it raises on failure, and objects die with their last reference."""

from types import ModuleType, SimpleNamespace

import numpy as np

from tests.doubles.cuda_bindings import DEVICE, PINNED

DESCRIPTIONS = {
    "CUDA_ERROR_NO_DEVICE": "no CUDA-capable device is detected",
    "CUDA_ERROR_STUB_LIBRARY": "CUDA driver is a stub library",
}


class Error(Exception):
    pass


def _raise(name, code):
    raise Error(f"{name} failed: {DESCRIPTIONS.get(code, code)}")


def make_module(gpu):
    anywhere, native = gpu.native(_raise, needs_context=False), gpu.native(_raise)

    class Context:
        @anywhere
        def push(self):
            gpu.check(not gpu.is_current(), "the context was pushed twice")
            gpu.set_current(True)

        @staticmethod
        def pop():
            gpu.require_context("pop")
            gpu.set_current(False)

        @staticmethod
        def get_current():
            return primary if gpu.is_current() else None

    primary = Context()

    class Device:
        @anywhere
        def __init__(self, ordinal):
            pass

        @anywhere
        def name(self):
            return gpu.name

        @anywhere
        def compute_capability(self):
            return 8, 7

        @anywhere
        def retain_primary_context(self):
            return primary

    class Owner:
        _resource = None

        def __del__(self):
            gpu.finalise(self._resource)

    class DeviceAllocation(Owner):
        def __int__(self):
            return self._resource.handle

        def free(self):
            gpu.destroy(self._resource)

    class PagelockedHostAllocation(Owner):
        @property
        def __array_interface__(self):
            return self._resource.content.__array_interface__

        def free(self):
            gpu.destroy(self._resource)

    class Stream(Owner):
        @native
        def __init__(self, flags):
            self._resource = gpu.create_stream(flags)

        @property
        def handle(self):
            return self._resource.handle

        @native
        def synchronize(self):
            gpu.synchronize_stream(self._resource)

        @native
        def wait_for_event(self, event):
            gpu.stream_wait_event(event._resource, self._resource)

    class Event(Owner):
        @native
        def __init__(self, flags):
            self._resource = gpu.create_event()

        @native
        def record(self, stream):
            gpu.record(self._resource, stream._resource)

        @native
        def synchronize(self):
            gpu.synchronize_event(self._resource)

        @native
        def time_since(self, start):
            return gpu.elapsed_ms(start._resource, self._resource)

    @anywhere
    def init():
        gpu.init()

    def get_version():
        return 13, 0, 0

    @anywhere
    def get_driver_version():
        return gpu.driver_version

    @native
    def mem_get_info():
        return gpu.free_bytes(), None

    @native
    def mem_alloc(size):
        allocation = DeviceAllocation()
        allocation._resource = gpu.allocate(DEVICE, size)
        return allocation

    @native
    def pagelocked_empty(size, dtype):
        allocation = PagelockedHostAllocation()
        allocation._resource = gpu.allocate(PINNED, size)
        return np.asarray(allocation, dtype)

    @native
    def memcpy_htod_async(target, source, stream):
        gpu.copy(PINNED, source.ctypes.data, DEVICE, target, source.nbytes, stream._resource)

    @native
    def memcpy_dtoh_async(target, source, stream):
        gpu.copy(DEVICE, source, PINNED, target.ctypes.data, target.nbytes, stream._resource)

    @native
    def memcpy_dtod_async(target, source, size, stream):
        gpu.copy(DEVICE, source, DEVICE, target, size, stream._resource)

    module = ModuleType("pycuda.driver")
    module.event_flags = SimpleNamespace(BLOCKING_SYNC=1)
    for each in (
        *(Error, Context, Device, DeviceAllocation, PagelockedHostAllocation, Stream, Event),
        *(init, get_version, get_driver_version, mem_get_info, mem_alloc, pagelocked_empty),
        *(memcpy_htod_async, memcpy_dtoh_async, memcpy_dtod_async),
    ):
        setattr(module, each.__name__, each)
    return module
