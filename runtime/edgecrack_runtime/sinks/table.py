"""`frames.csv`: a row a frame."""

import csv
import io
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import astuple, fields
from pathlib import Path

from edgecrack_runtime.files import synced_to_disk
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.topology import Topology

COLUMNS = ("frame", "name", "time_s", *(field.name for field in fields(Topology)))


def as_text(name: str) -> str:
    """A spreadsheet would run a file name such as `=1+1.jpg` as a formula.

    Where commas are decimals, it starts a new cell at each semicolon.
    """
    return re.sub(r"(^|[;\t\r\n])(?=\s*[=+\-@'])", r"\1'", name)


def csv_bytes(rows: Iterable[Iterable[object]]) -> bytes:
    """Every string is guarded, so numbers are passed as numbers."""
    text = io.StringIO()
    csv.writer(text).writerows([as_text(c) if isinstance(c, str) else c for c in r] for r in rows)
    return text.getvalue().encode(errors="backslashreplace")


class GrowingTable:
    """Each row is in the file as soon as it is made, whole or not at all."""

    def __init__(self, path: Path, columns: Iterable[str]) -> None:
        with ExitStack() as opened:
            self._whole_bytes = 0
            opened.enter_context(synced_to_disk(path))
            # After the file is closed, which tries a failed write once more.
            opened.callback(lambda: os.truncate(path, self._whole_bytes))
            self._file = opened.enter_context(path.open("wb"))
            self.add(columns)
            self.close = opened.pop_all().close

    def add(self, row: Iterable[object]) -> None:
        line = csv_bytes([row])
        self._file.write(line)
        self._file.flush()
        self._whole_bytes += len(line)


class TableSink:
    def __init__(self, path: Path) -> None:
        self._path = path

    def __enter__(self) -> "TableSink":
        self._table = GrowingTable(self._path, COLUMNS)
        return self

    def __exit__(self, *exception: object) -> None:
        self._table.close()

    def write(self, result: FrameResult) -> None:
        frame = result.frame
        time_s = "" if frame.time_s is None else round(float(frame.time_s), 6)
        fraction, *others = astuple(result.topology)
        measures = [f"{fraction:.8f}", *(round(value, 2) for value in others)]
        self._table.add([frame.index, frame.name, time_s, *measures])
