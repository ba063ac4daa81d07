"""The TensorRT engine: it uploads raw frames to the GPU, and downloads masks."""

import time
import weakref
from collections import deque
from contextlib import ExitStack, closing
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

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
from edgecrack_runtime.engines.tensorrt.wrapper import INPUT, LOGITS, OUTPUT
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import BOX_BILINEAR
from edgecrack_runtime.yuv import Picture, YuvFormat, YuvImage, to_rgb


def describe_gpu() -> str:
    """Raises EdgecrackError, with the cause, where there is no GPU or no TensorRT."""
    return f"{open_driver().gpu}, {library_name(load_tensorrt())}"


class _EngineKey(NamedTuple):
    raw_size: Size | None
    """None for the engine that takes preprocessed images of any size."""
    output: str = OUTPUT


@dataclass(frozen=True)
class _Runner:
    executor: "Executor"
    ring: Ring


class TensorRtEngine:
    """A prepared frame size is preprocessed on the GPU, by an engine built for it.

    All other sizes share one engine with dynamic shapes, behind the CPU's preprocessing.
    Logits come from a third engine, which also has dynamic shapes but no threshold.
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
        self._runners: dict[_EngineKey, _Runner] = {}
        self._in_flight: deque[tuple[Ring, Size, float]] = deque()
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
        on_gpu = self._card.preprocessing.resize == BOX_BILINEAR
        with self._driver.current():
            self._runner(_EngineKey(frame_size if on_gpu else None), frame_size)

    def submit(self, frame: Picture) -> None:
        frame_size, preprocessing = image_size(frame), self._card.preprocessing
        mask_size = preprocessing.input_size(frame_size)
        raw = _EngineKey(frame_size) in self._runners and not isinstance(frame, YuvImage)
        with self._driver.current():
            runner = self._runner(_EngineKey(frame_size if raw else None), frame_size)
            runner.executor.set_sizes(
                frame_size if raw else mask_size, mask_size, runner.ring.work_stream
            )
            started_s = time.perf_counter()
            tensor = to_rgb(frame) if raw else preprocessing.apply(frame)
            runner.ring.submit(tensor, mask_size.width * mask_size.height)
            preprocess_ms = 1000 * (time.perf_counter() - started_s)
            self._in_flight.append((runner.ring, mask_size, preprocess_ms))

    def collect(self) -> Prediction:
        """`preprocess` is the CPU's share, and `inference` all that the GPU computes."""
        with self._driver.current():
            ring, size, preprocess_ms = self._in_flight.popleft()
            levels, inference_ms = ring.collect()
        if levels.max() >= NOT_FINITE:
            raise NotFiniteError
        mask = levels.view(np.bool_).reshape(size.height, size.width)
        return Prediction(mask, {"preprocess": preprocess_ms, "inference": inference_ms})

    def logits(self, image: Floats) -> Floats:
        size, result_bytes = self._output_size(LOGITS, image_size(image))
        with self._driver.current():
            runner = self._runner(_EngineKey(None, LOGITS), image_size(image))
            runner.executor.set_sizes(image_size(image), size, runner.ring.work_stream)
            runner.ring.submit(image, result_bytes)
            return runner.ring.collect()[0].view(np.float32).reshape(size.height, size.width)

    def gpu_memory_mb(self) -> float:
        """How far the GPU's free memory fell while engines were loaded and warmed up.

        That is weights, activations, kernels and buffers, without the CUDA context or a build.
        Other programs' allocations in those moments count too. A Jetson's GPU has no memory of
        its own: there this is a part of the system's, with the pinned buffers in it, and must
        not be added to the process's resident size.
        """
        return self._memory_bytes / 1e6

    def _output_size(self, output: str, input_size: Size) -> tuple[Size, int]:
        """The output's size in pixels, and in bytes."""
        if output == OUTPUT:
            return input_size, input_size.width * input_size.height
        size = Size(*(side // self._card.preprocessing.output_stride for side in input_size))
        return size, size.width * size.height * np.float32().nbytes

    def _runner(self, key: _EngineKey, frame_size: Size) -> _Runner:
        if key not in self._runners:
            with ExitStack() as stack:
                self._runners[key] = self._open_runner(stack, key, frame_size)
                self._resources.push(stack.pop_all())
        return self._runners[key]

    def _open_runner(self, stack: ExitStack, key: _EngineKey, frame_size: Size) -> _Runner:
        driver, preprocessing = self._driver, self._card.preprocessing
        built_for, output = key
        raw = built_for is not None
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
            frame_size=built_for,
            options=self._options,
            gpu=str(driver.gpu),
            load=load,
            output=output,
        )

        input_size = preprocessing.input_size(frame_size)
        result_size, result_bytes = self._output_size(output, input_size)
        size = frame_size if raw else input_size
        blank = np.zeros((size.height, size.width, 3), np.uint8 if raw else np.float32)
        if raw:
            ring = Ring(driver, executor.enqueue, blank.nbytes, result_bytes, self.slots)
        else:
            side = preprocessing.size
            most_bytes = (
                side**2 * blank[0, 0].nbytes,
                self._output_size(output, Size(side, side))[1],
            )
            ring = Ring(driver, executor.enqueue, *most_bytes, self.slots)
        buffers.callback(ring.close)
        stack.callback(ring.stop)

        executor.set_sizes(size, result_size, ring.work_stream)
        ring.submit(blank, result_bytes)
        ring.collect()
        if raw and executor.can_be_captured(ring.work_stream):
            ring.capture()
        self._memory_bytes += max(0, free_before - driver.free_bytes())
        return _Runner(executor, ring)


def _shut_down(driver: Driver, runners: dict[_EngineKey, _Runner], resources: ExitStack) -> None:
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
        self._sizes: tuple[Size, Size] | None = None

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

    def set_sizes(self, frame: Size, result: Size, stream: Stream) -> None:
        """Sets the tensors' sizes for the work that is enqueued from now on."""
        if (frame, result) == self._sizes:
            return
        # NVIDIA does not promise that work in flight survives a change of shape.
        self._driver.synchronize_stream(stream)
        self._sizes = None
        self._logger.clear()
        if not self._context.set_input_shape(INPUT, (1, frame.height, frame.width, 3)):
            raise tensorrt_error(self._trt, f"cannot take {frame.width}×{frame.height} pixels")
        # TensorRT never learns how large a buffer is, and would write past its end.
        shape = tuple(self._context.get_tensor_shape(self._output))
        if shape != (1, 1, result.height, result.width):
            raise EdgecrackError(
                f"The model's output has the shape {shape}, not {result.width}×{result.height}, "
                "so its card does not describe it. Export it again."
            )
        self._sizes = frame, result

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
