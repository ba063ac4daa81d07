"""The pipeline's threads."""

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

# Ctrl-C, put off until a step that must not be torn is over.

REQUESTS_TO_STOP = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
"""From a service manager, and from a terminal that has gone. Windows lacks the second."""


@contextmanager
def defer_interrupts() -> Iterator[list[BaseException]]:
    """Collects what signal handlers raise, and raises it at the end."""
    raised: list[BaseException] = []

    def hold(handler: Callable[..., object], number: int, frame: FrameType | None) -> None:
        try:
            handler(number, frame)
        except BaseException as interrupt:
            raised.append(interrupt)

    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, *REQUESTS_TO_STOP):
                if callable(handler := signal.getsignal(number)):
                    signal.signal(number, partial(hold, handler))
                    restore.callback(signal.signal, number, handler)
        yield raised
    if raised:
        raise raised[0]


T = TypeVar("T")


@contextmanager
def opencv_shared_among(stages: int) -> Iterator[None]:
    """Where the stages already fill the cores, OpenCV's own threads would only spin and wait."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(max(1, before // stages))
    try:
        yield
    finally:
        cv2.setNumThreads(before)


class Prefetcher(Generic[T]):
    """A generator, run one item ahead of its consumer until the context is left.

    An error reaches the consumer after the items before it.
    """

    def __init__(self, items: Generator[T, None, None], name: str) -> None:
        self._items = items
        self._queue: queue.SimpleQueue[tuple[T] | BaseException | None] = queue.SimpleQueue()
        self._taken: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._early: list[tuple[T] | BaseException | None] = []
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

    def comes_within(self, seconds: float) -> bool:
        """Waits that long for the next item, the end or an error, and leaves it to be taken."""
        with suppress(queue.Empty):
            self._early = self._early or [self._queue.get(timeout=max(0, seconds))]
        return bool(self._early)

    def __iter__(self) -> Iterator[T]:
        while (message := self._next_message()) is not None:
            if isinstance(message, BaseException):
                raise message
            self._taken.put(None)
            yield message[0]

    def _next_message(self) -> tuple[T] | BaseException | None:
        # Ctrl-C may reach another thread, and is then handled only when this one wakes.
        while not self.comes_within(0.25):
            pass
        return self._early.pop()

    def _produce(self) -> None:
        try:
            for item in self._items:
                self._queue.put((item,))
                # An item may be a frame of 6 MB, so the next is not made while this one waits.
                self._taken.get()
                if self._stop.is_set():
                    self._items.close()
                    break
            self._queue.put(None)
        except BaseException as error:
            self._queue.put(error)
