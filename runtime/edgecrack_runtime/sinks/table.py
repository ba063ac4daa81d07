"""`frames.csv`, with one row per frame, and the CSV writing that other results share."""

import csv
import io
import os
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

from edgecrack_runtime.files import synced_to_disk
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.sources import Frame
from edgecrack_runtime.topology import Topology

COLUMNS = ("frame", "name", "time_s", *(field.name for field in fields(Topology)))


class Position(NamedTuple):
    latitude: float
    longitude: float


Locator = Callable[[Frame], Position | None]


class TableSink:
    """With `locate`, each row ends in the frame's position."""

    def __init__(self, path: Path, locate: Locator | None = None) -> None:
        self._path, self._locate = path, locate

    def __enter__(self) -> "TableSink":
        self._table = CsvWriter(self._path, COLUMNS + (Position._fields if self._locate else ()))
        return self

    def __exit__(self, *exception: object) -> None:
        self._table.close()

    def write(self, result: FrameResult) -> None:
        frame = result.frame
        time_s = "" if frame.time_s is None else round(float(frame.time_s), 6)
        fraction, *others = vars(result.topology).values()
        measures = [f"{fraction:.8f}", *(round(value, 2) for value in others)]
        row = [frame.index, frame.name, time_s, *measures]
        if self._locate:
            position = self._locate(frame)
            row += [round(degrees, 7) for degrees in position] if position else ["", ""]
        self._table.add(row)


class CsvWriter:
    """A CSV file whose rows are flushed as they are added. Closing removes a partial last row."""

    def __init__(self, path: Path, columns: Iterable[str]) -> None:
        with ExitStack() as opened:
            self._complete_bytes = 0
            opened.enter_context(synced_to_disk(path))
            # This runs after the file is closed, because closing retries a failed write.
            opened.callback(lambda: os.truncate(path, self._complete_bytes))
            self._file = opened.enter_context(path.open("wb"))
            self.add(columns)
            self.close = opened.pop_all().close

    def add(self, *rows: Iterable[object]) -> None:
        lines = csv_bytes(rows)
        self._file.write(lines)
        self._file.flush()
        self._complete_bytes += len(lines)


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Encode rows as CSV. Strings are escaped, so pass a negative number as a number."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [escape_formula(c) if isinstance(c, str) else c for c in r] for r in rows
    )
    return text.getvalue().encode(errors="backslashreplace")


def escape_formula(name: str) -> str:
    """Prevent CSV injection: a spreadsheet would run a name such as `=1+1.jpg` as a formula.

    In locales with a decimal comma, each semicolon starts a new cell, so that is escaped too.
    """
    return re.sub(r"(^|[;\t\r\n])(?=\s*[=+\-@'])", r"\1'", name)


def unescape_formula(cell: str) -> str:
    return re.sub(r"(^|[;\t\r\n])'(?=\s*[=+\-@'])", r"\1", cell)
