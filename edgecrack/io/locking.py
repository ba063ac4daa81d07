"""One command at a time writes to a folder."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from edgecrack_runtime.errors import EdgecrackError


class FolderLockedError(EdgecrackError):
    """Another command holds the folder's lock."""


@contextmanager
def locked(marker: Path, keep: Callable[[], bool] = lambda: False) -> Iterator[BinaryIO]:
    """Holds an exclusive lock on `marker`, and gives it open for appending, without a buffer.

    The marker is made if need be, and removed at the end unless `keep()`. The system drops the
    lock of a process that is killed, so a marker that is left behind stands in nobody's way.
    """
    with _open_locked(marker) as file:
        try:
            yield file
        finally:
            if not keep():
                # Elsewhere it goes while still locked, or it might be the next holder's by then.
                if sys.platform == "win32":
                    file.close()
                with suppress(OSError):
                    marker.unlink()


def _open_locked(marker: Path) -> BinaryIO:
    while True:
        file = marker.open("ab", buffering=0)
        if not _try_to_lock(file):
            file.close()
            raise FolderLockedError(
                f"Another command is writing to {marker.parent}. Wait for it, or choose another "
                "--out."
            )
        # The last holder may have removed the file since we opened it. That lock stops nobody.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), marker.stat()):
                return file
        file.close()


def _try_to_lock(file: BinaryIO) -> bool:
    """False only if it is taken. Some network disks have no locks, and are written without."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError | PermissionError)
    return True
