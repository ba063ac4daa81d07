"""A strict stand-in for a GPU and its driver. No figure from it is a GPU's.

Work is done as late as CUDA allows: at a synchronisation, and only what that waits for. Every
piece of work knows what is ordered before it, so a race is found even if its result is right.
"""

import functools
import itertools
import threading
import traceback
from collections import Counter
from dataclasses import dataclass

import numpy as np

POISON = 0xCD
TOTAL_BYTES = 8 << 30
WORK_MS = 1.0


class Fault(AssertionError):
    """What would corrupt a result, crash or leak on a real GPU."""


class DriverError(Exception):
    """A return code other than success, by its name."""


class Resource:
    def __init__(self, gpu, kind, needs=(), size=0):
        self.kind, self.needs, self.size = kind, set(needs), size
        self.handle = next(gpu.handles)
        self.alive = True
        self.last_write, self.reads = None, []
        gpu.resources.append(self)


@dataclass(eq=False)
class Work:
    stream: Resource
    number: int
    action: object
    uses: set

    def is_in(self, clock):
        return self.number <= clock[self.stream]


class Gpu:
    """A clock counts, for each stream, the pieces of work that are ordered before some point."""

    def __init__(self):
        self.name, self.driver_version, self.init_error = "Test double", 13000, None
        self.calls, self.faults, self.resources, self.pending = [], [], [], []
        self.handles = itertools.count(1 << 40, 1 << 32)
        self.threads_in_context = set()
        self.capture_failure = None
        """One of "refused" by TensorRT, "invalidated" by the driver, "foreseen" by RTX."""
        self.builds = []
        self._fails, self._error = lambda index, name: False, None

    def fail(self, when, error=None):
        """Each call for which `when(index, name)` holds takes effect, and then fails.

        That is the worst case, and how Ctrl-C arrives. What the call created is lost to its caller.
        """
        self._fails, self._error = when, error or DriverError("CUDA_ERROR_ILLEGAL_ADDRESS")

    def native(self, on_error, needs_context=True):
        """Makes a function behave like one of a library. `on_error` says how that one fails."""

        def decorate(function):
            @functools.wraps(function)
            def call(*arguments):
                index, known = len(self.calls), len(self.resources)
                self.calls.append(function.__name__)
                try:
                    if needs_context:
                        self.require_context(function.__name__)
                    result = function(*arguments)
                    if self._fails(index, function.__name__):
                        for lost in self.resources[known:]:
                            lost.alive = False
                        raise type(self._error)(*self._error.args)
                    return result
                except BaseException as error:
                    # Compiled code leaves no frames that would keep its arguments alive.
                    traceback.clear_frames(error.__traceback__)
                    del arguments
                    if not isinstance(error, DriverError):
                        raise
                    return on_error(function.__name__, str(error))

            return call

        return decorate

    def check(self, condition, message):
        if not condition:
            # Kept too, because a destructor or an `except` may swallow it.
            self.faults.append(message)
            raise Fault(message)

    def live(self, kind=None):
        return [each for each in self.resources if each.alive and kind in (None, each.kind)]

    def find(self, kind, handle):
        found = [each for each in self.live(kind) if each.handle == int(handle)]
        self.check(found, f"an unknown or destroyed {kind} was used")
        return found[0]

    def destroy(self, resource):
        self.check(resource.alive, f"the {resource.kind} was freed twice")
        resource.alive = False
        self.require_context(f"freeing the {resource.kind}")
        busy = any(resource in work.uses for work in self.pending)
        self.check(not busy, f"wrong shutdown order: the {resource.kind} was freed in flight")
        for other in self.live():
            self.check(
                resource not in other.needs,
                f"wrong shutdown order: the {resource.kind} was freed before its {other.kind}",
            )

    def finalise(self, resource):
        """For destructors, which cannot raise."""
        if resource is not None and resource.alive:
            try:
                self.destroy(resource)
            except Fault as fault:
                traceback.clear_frames(fault.__traceback__)

    def require_clean(self):
        self.check(not self.faults, self.faults and self.faults[0])
        self.check(not self.threads_in_context, "the context was left current")
        leaked = Counter(each.kind for each in self.live())
        self.check(not leaked, f"leaked: {dict(leaked)}")

    # The context

    def init(self):
        if self.init_error:
            raise DriverError(self.init_error)

    def is_current(self):
        return threading.get_ident() in self.threads_in_context

    def set_current(self, current):
        change = self.threads_in_context.add if current else self.threads_in_context.discard
        change(threading.get_ident())

    def require_context(self, what):
        self.check(self.is_current(), f"the context is not current in {what}")

    # Memory

    def free_bytes(self):
        return TOTAL_BYTES - sum(each.size for each in self.live() if each.kind != "pinned buffer")

    def allocate(self, kind, size):
        self._forbid_in_capture("an allocation")
        buffer = Resource(self, kind, size=size)
        buffer.content = np.full(size, POISON, np.uint8)
        if kind == "pinned buffer":
            buffer.handle = buffer.content.ctypes.data
        return buffer

    def span(self, kind, address, size):
        """A buffer, and the bytes of it that are meant."""
        for buffer in self.resources:
            if buffer.kind == kind and 0 <= (start := int(address) - buffer.handle) < buffer.size:
                self.check(buffer.alive, f"a freed address was used: a {kind}")
                self.check(
                    0 < size <= buffer.size - start,
                    f"wrong size: {size} bytes of a {kind} that has {buffer.size - start}",
                )
                return buffer, buffer.content[start : start + size]
        return self.check(False, f"an address is not in any {kind}")

    def copy(self, source_kind, source, target_kind, target, size, stream):
        read, source_bytes = self.span(source_kind, source, size)
        written, target_bytes = self.span(target_kind, target, size)
        if target_kind == "pinned buffer":
            target_bytes[:] = POISON  # What a host that reads too early gets.
        pinned = {source_kind: source_bytes, target_kind: target_bytes}.get("pinned buffer")
        before = None if pinned is None else pinned.copy()

        def action():
            unchanged = pinned is None or np.array_equal(pinned, before)
            self.check(unchanged, "a pinned buffer was reused in flight")
            target_bytes[:] = source_bytes

        self.enqueue(stream, action, [read], [written])

    # Streams and events

    def create_stream(self, flags):
        self.check(flags == 1, "a stream waits for the default stream")
        stream = Resource(self, "stream")
        stream.clock, stream.captured = Counter(), None
        return stream

    def create_event(self):
        event = Resource(self, "event")
        event.clock = None
        return event

    def enqueue(self, stream, action, reads=(), writes=()):
        self.check(stream.alive, "a destroyed stream was used")
        if stream.captured is not None:
            stream.captured.append((action, reads, writes))
            return
        stream.clock[stream] += 1
        work = Work(stream, stream.clock[stream], action, {stream, *reads, *writes})
        for resource in (*reads, *writes):
            self.check(resource.alive, f"a freed address was used: a {resource.kind}")
            for other in (resource.last_write, *(resource.reads if resource in writes else ())):
                self.check(
                    other not in self.pending or other.is_in(stream.clock),
                    f"a race: nothing orders two uses of the {resource.kind} in flight",
                )
        for resource in reads:
            resource.reads.append(work)
        for resource in writes:
            resource.last_write, resource.reads = work, []
        self.pending.append(work)

    def record(self, event, stream):
        self.enqueue(stream, lambda: None)
        event.clock = stream.clock.copy()

    def stream_wait_event(self, event, stream):
        stream.clock |= self._clock_of(event)

    def synchronize_event(self, event):
        self._finish(self._clock_of(event))

    def synchronize_stream(self, stream):
        self._finish(stream.clock)

    def elapsed_ms(self, start, end):
        for event in (start, end):
            if any(work.is_in(self._clock_of(event)) for work in self.pending):
                raise DriverError("CUDA_ERROR_NOT_READY")
        return WORK_MS

    def _clock_of(self, event):
        self.check(event.clock is not None, "an event was used before it was recorded")
        return event.clock

    def _finish(self, clock):
        self._forbid_in_capture("a synchronisation")
        for work in [work for work in self.pending if work.is_in(clock)]:
            self.pending.remove(work)
            work.action()
            work.action = None

    # Graphs

    def begin_capture(self, stream):
        self._forbid_in_capture("another capture")
        stream.captured = []

    def end_capture(self, stream):
        steps, stream.captured = stream.captured, None
        if steps is None:
            raise DriverError("CUDA_ERROR_ILLEGAL_STATE")
        if self.capture_failure == "invalidated":
            raise DriverError("CUDA_ERROR_STREAM_CAPTURE_INVALIDATED")
        graph = Resource(self, "graph", [each for _, r, w in steps for each in (*r, *w)])
        graph.steps = steps
        return graph

    def instantiate(self, graph):
        ready = Resource(self, "executable graph", graph.needs)
        ready.steps = graph.steps
        return ready

    def launch(self, ready, stream):
        for action, reads, writes in ready.steps:
            self.enqueue(stream, action, [*reads, ready], writes)

    def _forbid_in_capture(self, what):
        capturing = any(stream.captured is not None for stream in self.live("stream"))
        self.check(not capturing, f"{what} during a capture")
