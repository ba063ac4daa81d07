"""Keeps PyTorch's CPU threads from spinning while they wait for each other.

By default they spin for milliseconds, thousands of times a step. Beside a busy program, a spinning
thread holds the core that the thread it waits for needs, and training almost stops.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

WAIT_SETTINGS = ("OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "KMP_BLOCKTIME", "KMP_LIBRARY")


def wait_passively_by_default() -> None:
    """OpenMP reads its settings once, as torch is imported. After that, this does nothing."""
    if "torch" not in sys.modules and not _is_set():
        os.environ["OMP_WAIT_POLICY"] = "passive"


@contextmanager
def limit_spinning() -> Iterator[None]:
    """Shortens the spinning in a program that imported torch before edgecrack.

    GNU OpenMP has no call for this, but its manual promises 100 spins in place of 300,000 while
    it has more threads than there are CPUs. So this starts spare threads and leaves them asleep.
    """
    import torch

    workers = torch.get_num_threads() - 1
    if _is_set() or not workers or sys.platform != "linux":
        yield
        return
    started, done = threading.Semaphore(0), threading.Event()

    def keep_workers() -> None:
        # A thread gets workers of its own at its first large operation, and keeps them for life.
        try:
            torch.ones(1 << 17, device="cpu")
        finally:
            started.release()
        done.wait()

    count = len(os.sched_getaffinity(0)) // workers
    keepers = [threading.Thread(target=keep_workers, daemon=True) for _ in range(count)]
    try:
        for keeper in keepers:
            keeper.start()
            started.acquire()
        yield
    finally:
        done.set()


def _is_set() -> bool:
    return any(os.environ.get(name) for name in WAIT_SETTINGS)
