"""In place of `cuda.bindings.driver`: each function returns its status, then its results."""

from enum import IntEnum
from types import ModuleType

DEVICE, PINNED = "device buffer", "pinned buffer"
CONTEXT = 0xC0


class CUresult(IntEnum):
    CUDA_SUCCESS = 0
    CUDA_ERROR_OUT_OF_MEMORY = 2
    CUDA_ERROR_STUB_LIBRARY = 34
    CUDA_ERROR_NO_DEVICE = 100
    CUDA_ERROR_ILLEGAL_STATE = 401
    CUDA_ERROR_NOT_READY = 600
    CUDA_ERROR_ILLEGAL_ADDRESS = 700
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803
    CUDA_ERROR_STREAM_CAPTURE_INVALIDATED = 901


class CUdevice_attribute(IntEnum):
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76


class CUstream_flags(IntEnum):
    CU_STREAM_NON_BLOCKING = 1


class CUevent_flags(IntEnum):
    CU_EVENT_BLOCKING_SYNC = 1


class CUstreamCaptureMode(IntEnum):
    CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1


def make_module(gpu):
    module = ModuleType("cuda.bindings.driver")
    module.CUDA_VERSION = 13000
    for enum in (CUresult, CUdevice_attribute, CUstream_flags, CUevent_flags, CUstreamCaptureMode):
        setattr(module, enum.__name__, enum)

    def define(needs_context, **bodies):
        for name, body in bodies.items():
            setattr(module, name, _as_function(gpu, name, body, needs_context))

    def stream(handle):
        return gpu.find("stream", handle)

    def event(handle):
        return gpu.find("event", handle)

    def destroyer(kind):
        return lambda handle: gpu.destroy(gpu.find(kind, handle))

    define(
        False,
        cuInit=lambda flags: gpu.init(),
        cuDriverGetVersion=lambda: gpu.driver_version,
        cuDeviceGet=lambda ordinal: ordinal,
        cuDeviceGetName=lambda length, device: (gpu.name.encode() + b"\0").ljust(length),
        cuDeviceGetAttribute=lambda attribute, device: {75: 8, 76: 7}[attribute],
        cuDevicePrimaryCtxRetain=lambda device: CONTEXT,
        cuCtxGetCurrent=lambda: CONTEXT if gpu.is_current() else 0,
        cuCtxSetCurrent=lambda context: gpu.set_current(context == CONTEXT),
    )
    define(
        True,
        cuMemGetInfo=lambda: gpu.free_bytes(),
        cuMemAlloc=lambda size: gpu.allocate(DEVICE, size).handle,
        cuMemFree=destroyer(DEVICE),
        cuMemHostAlloc=lambda size, flags: gpu.allocate(PINNED, size).handle,
        cuMemFreeHost=destroyer(PINNED),
        cuMemcpyHtoDAsync=lambda to, of, n, on: gpu.copy(PINNED, of, DEVICE, to, n, stream(on)),
        cuMemcpyDtoHAsync=lambda to, of, n, on: gpu.copy(DEVICE, of, PINNED, to, n, stream(on)),
        cuMemcpyDtoDAsync=lambda to, of, n, on: gpu.copy(DEVICE, of, DEVICE, to, n, stream(on)),
        cuStreamCreate=lambda flags: gpu.create_stream(flags).handle,
        cuStreamDestroy=destroyer("stream"),
        cuStreamSynchronize=lambda on: gpu.synchronize_stream(stream(on)),
        cuStreamWaitEvent=lambda on, which, flags: gpu.stream_wait_event(event(which), stream(on)),
        cuEventCreate=lambda flags: gpu.create_event().handle,
        cuEventDestroy=destroyer("event"),
        cuEventRecord=lambda which, on: gpu.record(event(which), stream(on)),
        cuEventSynchronize=lambda which: gpu.synchronize_event(event(which)),
        cuEventElapsedTime=lambda start, end: gpu.elapsed_ms(event(start), event(end)),
        cuStreamBeginCapture=lambda on, mode: gpu.begin_capture(stream(on)),
        cuStreamEndCapture=lambda on: gpu.end_capture(stream(on)).handle,
        cuGraphInstantiate=lambda graph, flags: gpu.instantiate(gpu.find("graph", graph)).handle,
        cuGraphDestroy=destroyer("graph"),
        cuGraphExecDestroy=destroyer("executable graph"),
        cuGraphLaunch=lambda ready, on: gpu.launch(gpu.find("executable graph", ready), stream(on)),
    )
    return module


def _as_function(gpu, name, body, needs_context):
    def function(*arguments):
        result = body(*arguments)
        return (CUresult.CUDA_SUCCESS,) if result is None else (CUresult.CUDA_SUCCESS, result)

    def on_error(name, code):
        return (CUresult[code],) if name == "cuInit" else (CUresult[code], None)

    function.__name__ = name
    return gpu.native(on_error, needs_context)(function)
