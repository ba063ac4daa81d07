"""A file that grows during a run, and must be readable whenever the run ends."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

SYNC_S = 1.0


@contextmanager
def kept_on_disk(path: Path) -> Iterator[None]:
    """Against a power cut, which loses what the system has not stored: up to half a minute.

    In a thread of its own, since a memory card can take longer over it than many frames.
    """
    done = threading.Event()
    with path.open("ab") as file, ThreadPoolExecutor(1, "sync") as thread:

        def sync() -> None:
            while not done.wait(SYNC_S):
                os.fsync(file.fileno())
            os.fsync(file.fileno())

        syncing = thread.submit(sync)
        try:
            yield
        finally:
            done.set()
        syncing.result()
