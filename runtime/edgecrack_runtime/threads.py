"""Threading for the pipeline: prefetching, OpenCV's thread count, and deferring Ctrl-C."""

import queue
import signal
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from types import FrameType
from typing import Generic, TypeVar

import cv2

T = TypeVar("T")

STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
"""Sent by a service manager and by a terminal that closes. Windows has no SIGHUP."""


class Prefetcher(Generic[T]):
    """Runs a generator in a thread, `ahead` items before its consumer, until the context is left.

    An error in the generator reaches the consumer after the items that came before it.
    """

    def __init__(self, items: Generator[T, None, None], name: str, ahead: int = 1) -> None:
        self._items = items
        self._queue: queue.SimpleQueue[tuple[T] | BaseException | None] = queue.SimpleQueue()
        self._taken: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(ahead - 1):
            self._taken.put(None)
        self._stop = threading.Event()
        self._polled: list[tuple[T] | BaseException | None] = []
        self._thread = threading.Thread(
            target=copy_context().run, args=[self._produce], name=name, daemon=True
        )

    def __enter__(self) -> "Prefetcher[T]":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._taken.put(None)
        self._thread.join()

    def poll(self, seconds: float) -> bool:
        """Whether the next item, the end or an error arrives in time. It is not consumed."""
        with suppress(queue.Empty):
            self._polled = self._polled or [self._queue.get(timeout=max(0, seconds))]
        return bool(self._polled)

    def peek(self, seconds: float) -> T | None:
        """The next item, if it arrives in time. It is not consumed, nor is the end or an error."""
        message = self._polled[0] if self.poll(seconds) else None
        return message[0] if isinstance(message, tuple) else None

    def __iter__(self) -> Iterator[T]:
        while (message := self._next_message()) is not None:
            if isinstance(message, BaseException):
                raise message
            self._taken.put(None)
            yield message[0]

    def _next_message(self) -> tuple[T] | BaseException | None:
        # Ctrl-C may be delivered to another thread. Python handles it only when this one wakes.
        while not self.poll(0.25):
            pass
        return self._polled.pop()

    def _produce(self) -> None:
        try:
            for item in self._items:
                self._queue.put((item,))
                # An item may be a 6 MB frame, so the next is produced only once there is room.
                self._taken.get()
                if self._stop.is_set():
                    self._items.close()
                    break
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)


@contextmanager
def limit_opencv_threads(stages: int) -> Iterator[None]:
    """Divide OpenCV's threads among the stages. Once these fill the cores, more only spin."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(max(1, before // stages))
    try:
        yield
    finally:
        cv2.setNumThreads(before)


@contextmanager
def defer_interrupts() -> Iterator[list[BaseException]]:
    """Delay Ctrl-C and other stop signals until the block ends, so that it is not left half done.

    Yields the exceptions that signal handlers have raised so far. The first is raised at the end.
    """
    raised: list[BaseException] = []

    def defer(handler: Callable[..., object], number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as interrupt:
            raised.append(interrupt)

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, *STOP_SIGNALS):
                if callable(handler := signal.getsignal(number)):
                    signal.signal(number, partial(defer, handler))
                    restore.callback(signal.signal, number, handler)
        yield raised
    if raised:
        raise raised[0]
