"""Results go to standard output and logs to standard error. Users' text is never markup."""

import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import click

from edgecrack.io.results import LOGGERS
from edgecrack_runtime.progress import console

PARITY_MISSED = 3
VERDICTS = {True: "passed", False: "MISSED", None: "unproven"}


class _ConsoleHandler(logging.Handler):
    """Through the console that draws the progress bars, so that lines appear above them."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        console.print(prefix + record.getMessage(), soft_wrap=True)


@contextmanager
def show_logs(level: int) -> Iterator[None]:
    handler = _ConsoleHandler()
    loggers = [logging.getLogger(name) for name in LOGGERS]
    for logger in loggers:
        logger.setLevel(level)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


def print_json(result: Any) -> None:
    click.echo(json.dumps(asdict(result), indent=2, allow_nan=False))


def print_table(rows: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    """Text is set to the left and figures to the right. Nothing is cut to fit a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        click.echo("  ".join(cells).rstrip())


def figure(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)
