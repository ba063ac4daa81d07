"""The life of a results folder: it is claimed, filled, and given a summary however the work ends.

`run`, archives and `survey` share this. Each says for itself which files in a folder are its own.
"""

import csv
import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from edgecrack.io import folders
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json
from edgecrack_runtime.threads import defer_interrupts

log = logging.getLogger(__name__)

Summary = TypeVar("Summary", bound=Any)

SUMMARY_FILE = "summary.json"
UNFINISHED_FILE = ".unfinished"
_FAILED_WRITE = "Writing to"
"""How `cut_short_by` begins after a failed write. Stored summaries are matched against it."""
_RESERVED_BYTES = 256 << 10


LOGGERS = ("edgecrack", "edgecrack_export", "edgecrack_calibration", "edgecrack_runtime")
_current: ContextVar["_Collector"] = ContextVar("collector")
"""Separates the warnings of runs that one program makes at the same time."""


@contextmanager
def claim_results_folder(
    out: Path | None, earlier: Callable[[Path], Sequence[str]], overwrite: bool
) -> Iterator[Path]:
    """A folder cleared of the `earlier` results in it, which no other command can claim meanwhile.

    A marker file shows that it is ours until the summary exists, and reserves disk space for that.
    """
    # Listed before our marker exists, which `earlier` would take for that of a killed run.
    names = earlier(out) if out else ()
    folders.check_output(out, names, overwrite)
    folder = folders.claim_output(out, folders.RESULTS, (), overwrite)
    marker = folder / UNFINISHED_FILE
    with folders.locked(marker, keep=lambda: not (folder / SUMMARY_FILE).exists()) as file:
        folders.claim_output(folder, folders.RESULTS, names, overwrite)
        file.truncate(0)
        file.write(os.urandom(_RESERVED_BYTES))  # Some file systems compress zeros away.
        yield folder


class ResultWriter:
    """Ends the work in a claimed folder, also after Ctrl-C, a full disk or a bug.

    The sequence is `recording_errors` around the work, `finishing` around `write_summary`, and
    then `raise_error`.
    """

    def __init__(self, folder: Path, warnings: Sequence[str] = ()) -> None:
        self.folder, self._warnings = folder, warnings
        self.files = ExitStack()
        """What must be closed before the summary is written."""
        self.error: BaseException | None = None
        """The first thing that went wrong."""

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:  # Even a bug must not cost the summary.
            self.error = self.error or error

    @contextmanager
    def finishing(self) -> Iterator[None]:
        """Closes `files`, then runs a block that Ctrl-C cannot interrupt."""
        with defer_interrupts():
            with suppress(OSError):
                os.truncate(self.folder / UNFINISHED_FILE, 0)  # Frees the space that it reserved.
            with self.recording_errors():
                self.files.close()
            if isinstance(self.error, OSError):
                self.error = self._failed_write(self.error)
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A failure to write must not hide the error that ended the work, its likely cause."""
        try:
            yield
        except OSError as error:
            if self.error is None or isinstance(self.error, KeyboardInterrupt):
                self.error = self._failed_write(error)

    def write_summary(self, summary: Summary) -> Summary:
        """Fills in the dataclass's `complete`, `cut_short_by` and `warnings`, and returns it."""
        summary = replace(
            summary,
            complete=self.error is None,
            cut_short_by=_describe(self.error),
            warnings=list(dict.fromkeys([*self._warnings, *summary.warnings])),
        )
        with self.writing():
            write_json(self.folder / SUMMARY_FILE, asdict(summary))
        return summary

    def raise_error(self, kept: str | None = None) -> None:
        """Raises the recorded error, if any. `kept` tells the user what was saved."""
        if self.error is None:
            return
        if kept and isinstance(self.error, EdgecrackError):
            raise EdgecrackError(f"{self.error}\n{kept}") from self.error
        if kept:
            log.info(kept)
        raise self.error

    def _failed_write(self, error: OSError) -> EdgecrackError:
        return EdgecrackError(f"{_FAILED_WRITE} {self.folder} failed: {error.strerror}.")


def _describe(error: BaseException | None) -> str | None:
    if isinstance(error, KeyboardInterrupt):
        return "Ctrl-C or SIGTERM"
    if isinstance(error, EdgecrackError):
        return str(error)
    # Only the type is stored: the text may quote a camera's address, with its password.
    return f"A fault in edgecrack ({type(error).__name__})" if error else None


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return dict(json.loads((folder / SUMMARY_FILE).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}


def table_rows(table: Path, *columns: str) -> Iterator[dict[str, str]]:
    """The rows that have all those columns, up to where the file cannot be read."""
    with (
        suppress(OSError, ValueError, csv.Error),
        table.open(encoding="utf-8-sig", newline="") as f,
    ):
        for row in csv.DictReader(f):
            if all(row.get(column) is not None for column in columns):
                yield row


def may_lack_a_row(folder: Path) -> bool:
    """Whether the work may have ended between saving a picture and writing its table row."""
    failed = str(read_summary(folder).get("cut_short_by")).startswith(_FAILED_WRITE)
    return failed or (folder / UNFINISHED_FILE).exists()


def refuse_to_replace(paths: Sequence[Path], spare: int = 0) -> None:
    """`paths` are in the way, and the earlier table does not list them. `spare` are allowed."""
    if len(paths) > spare:
        raise EdgecrackError(
            f"{min(paths)} is not among the earlier results, and the new ones could replace it. "
            "Move it, or choose another --out."
        )


class _Collector(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if _current.get(self) is not self:
            return
        self.messages.append(record.getMessage())
        # Python prints a warning if there is no handler, and this one must not prevent that.
        if logging.lastResort and not _is_handled(logging.getLogger(record.name)):
            logging.lastResort.handle(record)


def _is_handled(logger: logging.Logger) -> bool:
    if any(not isinstance(handler, _Collector) for handler in logger.handlers):
        return True
    return bool(logger.propagate and logger.parent and _is_handled(logger.parent))


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yields a list that receives every warning that edgecrack logs inside the block."""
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
