"""Ctrl-C, put off until a step that must not be torn is over."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FrameType

REQUESTS_TO_STOP = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
"""From a service manager, and from a terminal that has gone. Windows lacks the second."""


@contextmanager
def held_interrupts() -> Iterator[list[BaseException]]:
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
