"""The end of work that writes to a results folder: whatever stops it, its summary is written."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from edgecrack.running.results import FAILED_WRITE, make_room
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.interrupts import held_interrupts

log = logging.getLogger(__name__)


class Ending:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.cause: BaseException | None = None
        """The first thing that went wrong."""

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:  # Even a bug must not cost the summary.
            self.cause = self.cause or error

    @contextmanager
    def closing(self, files: ExitStack) -> Iterator[None]:
        """Closes `files`, for a block that writes the summary and that no Ctrl-C can tear."""
        with held_interrupts():
            make_room(self._folder)
            with self.noting():
                files.close()
            if isinstance(self.cause, OSError):
                self.cause = self._failed_write(self.cause)
            yield

    @contextmanager
    def storing(self) -> Iterator[None]:
        """A failure to write must not hide the one that ended the work, its likely cause."""
        try:
            yield
        except OSError as error:
            if self.cause is None or isinstance(self.cause, KeyboardInterrupt):
                self.cause = self._failed_write(error)

    def _failed_write(self, error: OSError) -> EdgecrackError:
        return EdgecrackError(f"{FAILED_WRITE} {self._folder} failed: {error.strerror}.")

    def raise_cause(self, kept: str | None) -> None:
        """If there is one. `kept` tells the user what was saved, if anything."""
        if self.cause is None:
            return
        if kept and isinstance(self.cause, EdgecrackError):
            raise EdgecrackError(f"{self.cause}\n{kept}") from self.cause
        if kept:
            log.info(kept)
        raise self.cause
