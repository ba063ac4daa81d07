"""The package's loggers, and the warnings that a command gathers from them for its summary."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

LOGGERS = ("edgecrack", "edgecrack_export", "edgecrack_calibration", "edgecrack_runtime")
_current: ContextVar["_Collector"] = ContextVar("collector")
"""Keeps apart the warnings of runs that a program makes side by side."""


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if _current.get(self) is not self:
            return
        self.messages.append(record.getMessage())
        # Python prints a warning that no handler takes, and gathering it must not end that.
        if logging.lastResort and not _is_handled(logging.getLogger(record.name)):
            logging.lastResort.handle(record)


def _is_handled(logger: logging.Logger) -> bool:
    if any(not isinstance(handler, _Collector) for handler in logger.handlers):
        return True
    return bool(logger.propagate and logger.parent and _is_handled(logger.parent))


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """A list that grows until the context is left."""
    collector, loggers = _Collector(), [logging.getLogger(name) for name in LOGGERS]
    token = _current.set(collector)
    for logger in loggers:
        logger.addHandler(collector)
    try:
        yield collector.messages
    finally:
        for logger in loggers:
            logger.removeHandler(collector)
        _current.reset(token)
