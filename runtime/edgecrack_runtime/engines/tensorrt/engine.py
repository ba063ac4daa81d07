"""The TensorRT engine: it uploads raw frames to the GPU, and downloads masks."""

import math
import time
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgecrack_runtime.arrays import Floats, Size, image_size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import NOT_FINITE, Engine, NotFiniteError, Prediction
from edgecrack_runtime.engines.cuda import open_driver
from edgecrack_runtime.engines.cuda.driver import Address, Driver, Stream
from edgecrack_runtime.engines.cuda.ring import STREAMING_SLOTS, Ring
from edgecrack_runtime.engines.tensorrt.builder import BuildOptions
from edgecrack_runtime.engines.tensorrt.cache import load_or_build_engine
from edgecrack_runtime.engines.tensorrt.library import (
    is_rtx,
    library_name,
    load_tensorrt,
    make_logger,
    tensorrt_error,
)
from edgecrack_runtime.engines.tensorrt.wrapper import INPUT, LOGITS, OUTPUT, input_shape, pack_yuv
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import BOX_BILINEAR, logits_to_mask
from edgecrack_runtime.yuv import Picture, YuvFormat, YuvImage, to_rgb, yuv_format


def describe_gpu() -> str:
    """Raises EdgecrackError, with the cause, where there is no GPU or no TensorRT."""
    return f"{open_driver().gpu}, {library_name(load_tensorrt())}"


class _Input(NamedTuple):
    """What an engine is built to take."""

    raw_size: Size | None = None
    """None for preprocessed images of any size."""
    yuv_bits: int | None = None
    """None for RGB."""
    blocking: bool = False
    """For `logits`, which needs a ring of its own because it overtakes the frames in flight."""


class _Tensor(NamedTuple):
    shape: tuple[int, ...]
    dtype: type[np.generic]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class _Runner:
    executor: "Executor"
    ring: Ring


class TensorRtEngine:
    """The prepared frame size is preprocessed on the GPU, by an engine built for it in RGB or YUV.

    All else shares one engine with dynamic shapes, which gives logits. The CPU then does the
    preprocessing and the threshold.
    Any thread may call, but only one at a time.
    """

    def __init__(
        self,
        onnx: bytes,
        card: Card,
        precision: str,
        streaming: bool,
        *,
        weakly_typed: bool = False,
    ) -> None:
        self._driver = open_driver()
        self._trt = load_tensorrt()
        self._onnx, self._card = onnx, card
        self._options = BuildOptions(precision, weakly_typed)
        self.slots = STREAMING_SLOTS if streaming else 1
        self._runners: dict[_Input, _Runner] = {}
        self._in_flight: deque[tuple[_Input, Size, float]] = deque()
        self._resources = ExitStack()
        self._memory_bytes = 0
        # If nobody closes it, Python would free the parts in any order, outside their context.
        weakref.finalize(self, _shut_down, self._driver, self._runners, self._resources)

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self._in_flight.clear()
        _shut_down(self._driver, self._runners, self._resources)

    def prepare(self, frame_size: Size, yuv: YuvFormat | None = None) -> None:
        key = self._best_input(frame_size, yuv)
        with self._driver.current():
            self._runner(key, self._card.preprocessing.input_size(frame_size))

    def submit(self, frame: Picture) -> None:
        frame_size, preprocessing = image_size(frame), self._card.preprocessing
        size = preprocessing.input_size(frame_size)
        if (key := self._best_input(frame_size, yuv_format(frame))) not in self._runners:
            key = _Input()
        with self._driver.current():
            runner = self._runner(key, size)
            started_s = time.perf_counter()
            arrays: Sequence[NDArray[Any]]
            if key.yuv_bits and isinstance(frame, YuvImage):
                arrays = pack_yuv(frame)
            else:
                arrays = [to_rgb(frame) if key.raw_size else preprocessing.apply(frame)]
            self._enqueue(runner, key, arrays, size)
            self._in_flight.append((key, size, 1000 * (time.perf_counter() - started_s)))

    def collect(self) -> Prediction:
        """`preprocess` is the CPU's share, and `inference` all that the GPU computes."""
        with self._driver.current():
            key, size, preprocess_ms = self._in_flight.popleft()
            result, inference_ms = self._read(key, size)
        if key.raw_size:
            if result.max() >= NOT_FINITE:
                raise NotFiniteError
            mask = result.view(np.bool_)
        else:
            if not np.isfinite(result).all():
                raise NotFiniteError
            mask = logits_to_mask(result, size, self._card.threshold)
        return Prediction(mask, {"preprocess": preprocess_ms, "inference": inference_ms})

    def logits(self, image: Floats) -> Floats:
        key, size = _Input(blocking=True), image_size(image)
        with self._driver.current():
            self._enqueue(self._runner(key, size), key, [image], size)
            return self._read(key, size)[0]

    def gpu_memory_mb(self) -> float:
        """How far the GPU's free memory fell while engines were loaded and warmed up.

        That is weights, activations, kernels and buffers, without the CUDA context or a build.
        Other programs' allocations in those moments count too. A Jetson's GPU has no memory of
        its own: there this is a part of the system's, with the pinned buffers in it, and must
        not be added to the process's resident size.
        """
        return self._memory_bytes / 1e6

    def _best_input(self, frame_size: Size, yuv: YuvFormat | None) -> _Input:
        preprocessing = self._card.preprocessing
        if yuv and preprocessing.resizes_planes(frame_size):
            return _Input(frame_size, yuv.bits)
        return _Input(frame_size) if preprocessing.resize == BOX_BILINEAR else _Input()

    def _tensors(self, key: _Input, size: Size) -> tuple[_Tensor, _Tensor]:
        """An engine's input and output. Here and below, `size` is that of the network's input."""
        if key.raw_size:
            frame = _Tensor(input_shape(key.raw_size, key.yuv_bits), np.uint8)
            return frame, _Tensor((1, 1, size.height, size.width), np.uint8)
        stride = self._card.preprocessing.output_stride
        logits = _Tensor((1, 1, size.height // stride, size.width // stride), np.float32)
        return _Tensor(input_shape(size), np.float32), logits

    def _enqueue(
        self, runner: _Runner, key: _Input, arrays: Sequence[NDArray[Any]], size: Size
    ) -> None:
        source, result = self._tensors(key, size)
        runner.executor.set_shapes(source.shape, result.shape, runner.ring.work_stream)
        runner.ring.submit(arrays, result.nbytes)

    def _read(self, key: _Input, size: Size) -> tuple[NDArray[Any], float]:
        """The oldest output of an engine, and its milliseconds on the GPU."""
        content, work_ms = self._runners[key].ring.collect()
        result = self._tensors(key, size)[1]
        return content.view(result.dtype).reshape(result.shape[2:]), work_ms

    def _runner(self, key: _Input, size: Size) -> _Runner:
        if key not in self._runners:
            with ExitStack() as stack:
                self._runners[key] = self._open_runner(stack, key, size)
                self._resources.push(stack.pop_all())
        return self._runners[key]

    def _open_runner(self, stack: ExitStack, key: _Input, size: Size) -> _Runner:
        driver, output = self._driver, OUTPUT if key.raw_size else LOGITS
        # Unwound in NVIDIA's order: wait, graphs, execution context, engine, buffers, streams.
        buffers = stack.enter_context(ExitStack())
        executor = stack.enter_context(closing(Executor(self._trt, driver, output)))

        def load(plan: bytes) -> int | None:
            free_bytes = driver.free_bytes()
            return free_bytes if executor.load(plan) else None

        free_before = load_or_build_engine(
            self._trt,
            self._onnx,
            self._card,
            frame_size=key.raw_size,
            yuv_bits=key.yuv_bits,
            options=self._options,
            gpu=str(driver.gpu),
            load=load,
        )

        side = self._card.preprocessing.size
        source, result = self._tensors(key, size if key.raw_size else Size(side, side))
        slots = 1 if key.blocking else self.slots
        ring = Ring(driver, executor.enqueue, source.nbytes, result.nbytes, slots)
        buffers.callback(ring.close)
        stack.callback(ring.stop)

        runner = _Runner(executor, ring)
        self._enqueue(runner, key, [np.zeros(*self._tensors(key, size)[0])], size)
        ring.collect()
        if key.raw_size and executor.can_be_captured(ring.work_stream):
            ring.capture()
        self._memory_bytes += max(0, free_before - driver.free_bytes())
        return runner


def _shut_down(driver: Driver, runners: dict[_Input, _Runner], resources: ExitStack) -> None:
    if runners:
        with driver.current(), resources:
            runners.clear()


class Executor:
    """A loaded engine with its one execution context. Use it inside the driver's `current()`.

    TensorRT frees an object with its last reference, and a traceback keeps local variables
    alive, so its objects are held in attributes only.
    """

    def __init__(self, trt: ModuleType, driver: Driver, output: str) -> None:
        self._output = output
        self._trt, self._driver, self._logger = trt, driver, make_logger(trt)
        self._runtime: Any = None
        self._engine: Any = None
        self._context: Any = None
        self._addresses: dict[str, Address] = {}
        self._shapes: tuple[tuple[int, ...], ...] = ()

    def load(self, plan: bytes) -> bool:
        """False if TensorRT refuses the plan, in which case a new build may work."""
        try:
            self._runtime = self._trt.Runtime(self._logger)
        except TypeError as error:  # The bindings raise this for a null pointer.
            raise tensorrt_error(self._trt, "cannot start") from error
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            return False
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise tensorrt_error(self._trt, "cannot set up its engine")
        return True

    def set_shapes(self, source: tuple[int, ...], result: tuple[int, ...], stream: Stream) -> None:
        """Sets the tensors' shapes for the work that is enqueued from now on."""
        if (source, result) == self._shapes:
            return
        # NVIDIA does not promise that work in flight survives a change of shape.
        self._driver.synchronize_stream(stream)
        self._shapes = ()
        self._logger.clear()
        if not self._context.set_input_shape(INPUT, source):
            raise tensorrt_error(self._trt, f"cannot take an input of the shape {source}")
        # TensorRT never learns how large a buffer is, and would write past its end.
        if (shape := tuple(self._context.get_tensor_shape(self._output))) != result:
            raise EdgecrackError(
                f"The model's output has the shape {shape}, not {result}, so its card does not "
                "describe it. Export it again."
            )
        self._shapes = source, result

    def enqueue(self, source: Address, target: Address, stream: Stream) -> None:
        self._logger.clear()
        for name, address in ((INPUT, source), (self._output, target)):
            # Only if it differs, so that the context is left alone once a graph is captured.
            if self._addresses.pop(name, None) != address:
                self._require(self._context.set_tensor_address(name, address))
            self._addresses[name] = address
        self._require(self._context.execute_async_v3(stream))

    def can_be_captured(self, stream: Stream) -> bool:
        """Only TensorRT-RTX can tell beforehand. With TensorRT, the capture is simply tried."""
        return not is_rtx(self._trt) or bool(self._context.is_stream_capturable(stream))

    def close(self) -> None:
        self._context = None
        self._engine = None
        self._runtime = None

    def _require(self, succeeded: bool) -> None:
        if not succeeded:
            raise tensorrt_error(self._trt, "cannot run its engine")
