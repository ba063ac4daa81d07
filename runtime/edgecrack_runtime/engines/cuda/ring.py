"""A ring of pinned buffers, so that the upload, computation and download of frames overlap."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from numpy.typing import NDArray

from edgecrack_runtime.engines.cuda.driver import Address, Bytes, CudaError, Driver, Event, Stream
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

Work: TypeAlias = Callable[[Address, Address, Stream], None]
"""Enqueues, on the stream, what reads the first address and writes the second."""

STREAMING_SLOTS = 3
"""A slot each for uploading, computing and downloading."""


@dataclass
class _Slot:
    host_input: Bytes
    host_output: Bytes
    device_input: Address
    device_output: Address
    uploaded: Event
    started: Event
    computed: Event
    downloaded: Event
    replay: Callable[[], None] | None = None
    result_bytes: int = 0
    busy: bool = False
    """From the first enqueue until the GPU is known to be done with it."""


class Ring:
    """Use it inside the driver's `current()`, from one thread at a time.

    All work goes on one stream, so two frames never run at once. Whatever the work needs must be
    freed between `stop` and `close`.
    """

    def __init__(
        self, driver: Driver, work: Work, input_bytes: int, output_bytes: int, slots: int
    ) -> None:
        self._driver, self._work = driver, work
        self._input_bytes, self._output_bytes = input_bytes, output_bytes
        self._graphs = ExitStack()
        self._in_flight: deque[_Slot] = deque()
        with ExitStack() as stack:
            own = stack.enter_context
            self._streams = [own(driver.stream()) for _ in range(3)]
            self._up, self.work_stream, self._down = self._streams
            self._slots = deque(
                _Slot(
                    own(driver.pinned_memory(input_bytes)),
                    own(driver.pinned_memory(output_bytes)),
                    own(driver.device_memory(input_bytes)),
                    own(driver.device_memory(output_bytes)),
                    uploaded=own(driver.event()),
                    started=own(driver.event()),
                    computed=own(driver.event()),
                    downloaded=own(driver.event()),
                )
                for _ in range(slots)
            )
            self._resources = stack.pop_all()

    def capture(self) -> bool:
        """Turns the work into a CUDA graph for each slot, if it can. Call it after one frame.

        The work must be the same for every frame.
        """
        driver, stream, own = self._driver, self.work_stream, self._resources.enter_context
        # A graph belongs to the state that TensorRT's execution context had at its capture, and
        # addresses are part of that state. So every graph copies through one pair of buffers.
        source = own(driver.device_memory(self._input_bytes))
        target = own(driver.device_memory(self._output_bytes))

        def enqueue(slot: _Slot) -> None:
            driver.copy(slot.device_input, source, self._input_bytes, stream)
            self._work(source, target, stream)
            driver.copy(target, slot.device_output, self._output_bytes, stream)

        # New addresses make TensorRT update its state, which must happen outside the capture.
        enqueue(self._slots[-1])
        self._synchronize()
        try:
            graphs = [
                self._graphs.enter_context(driver.graph(stream, partial(enqueue, slot)))
                for slot in self._slots
            ]
        except EdgecrackError as error:
            log.debug(f"Running without CUDA graphs. {error}")
            self._graphs.close()
            return False
        for slot, replay in zip(self._slots, graphs, strict=True):
            slot.replay = replay
        return True

    def submit(self, arrays: Sequence[NDArray[Any]], result_bytes: int) -> None:
        """Copies the arrays end to end into pinned memory, so the caller may change them at once.

        That is the only copy on the host, whatever their strides.
        """
        input_bytes = sum(array.nbytes for array in arrays)
        if len(self._in_flight) == len(self._slots):
            raise RuntimeError("Every slot is in flight: collect a result first.")
        if input_bytes > self._input_bytes or result_bytes > self._output_bytes:
            raise ValueError(f"{input_bytes} bytes in and {result_bytes} out do not fit a slot.")
        driver, slot = self._driver, self._slots[0]
        if slot.busy:  # Its last submit or collect was cut short.
            self._synchronize()
        staged = rest = slot.host_input[:input_bytes]
        for array in arrays:
            rest[: array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
            rest = rest[array.nbytes :]
        slot.busy, slot.result_bytes = True, result_bytes

        driver.upload(staged, slot.device_input, self._up)
        driver.record(slot.uploaded, self._up)

        driver.stream_wait_event(slot.uploaded, self.work_stream)
        driver.record(slot.started, self.work_stream)
        if slot.replay:
            slot.replay()
        else:
            self._work(slot.device_input, slot.device_output, self.work_stream)
        driver.record(slot.computed, self.work_stream)

        driver.stream_wait_event(slot.computed, self._down)
        driver.download(slot.device_output, slot.host_output[:result_bytes], self._down)
        driver.record(slot.downloaded, self._down)
        self._slots.rotate(-1)
        self._in_flight.append(slot)

    def collect(self) -> tuple[Bytes, float]:
        """The oldest result, which the caller owns, and the work's milliseconds on the GPU."""
        slot = self._in_flight.popleft()
        self._driver.synchronize_event(slot.downloaded)
        slot.busy = False
        work_ms = self._driver.elapsed_ms(slot.started, slot.computed)
        return slot.host_output[: slot.result_bytes].copy(), work_ms

    def stop(self) -> None:
        """Waits for all that is in flight, and destroys the graphs."""
        with self._graphs, ExitStack() as waits:  # Ctrl-C in one wait must not skip the others.
            for stream in self._streams:
                waits.callback(self._synchronize_quietly, stream)

    def close(self) -> None:
        # The views of pinned memory must not outlive it.
        self._slots.clear()
        self._in_flight.clear()
        self._resources.close()

    def _synchronize(self) -> None:
        for stream in self._streams:
            self._driver.synchronize_stream(stream)

    def _synchronize_quietly(self, stream: Stream) -> None:
        try:
            self._driver.synchronize_stream(stream)
        except CudaError as error:  # Already reported, or from a frame that nobody waits for.
            log.debug(error)
