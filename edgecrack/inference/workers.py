"""Who runs an archive's videos: this computer's cores, or a Dask cluster."""

import logging
import os
import queue
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from edgecrack.inference.video_process import Outcome, run_in_subprocess, stop
from edgecrack_runtime.errors import EdgecrackError, require_extra

log = logging.getLogger(__name__)

T = TypeVar("T")
CONNECT_S = 10


class Workers(Protocol):
    def ask(self, question: Callable[[], T]) -> T:
        """Calls it where the videos will be run."""

    def run(self, videos: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Outcome]]:
        """Takes arguments for `run_in_subprocess`, and yields each outcome with its position."""

    def close(self) -> None:
        """Stops what is still running, in good order."""


class LocalWorkers:
    def __init__(self, jobs: int) -> None:
        self._jobs, self._id = jobs, uuid.uuid4().hex
        self._pool: ThreadPoolExecutor | None = None

    def ask(self, question: Callable[[], T]) -> T:
        return question()

    def run(self, videos: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Outcome]]:
        jobs = min(self._jobs, len(videos))
        places: queue.SimpleQueue[int] = queue.SimpleQueue()
        for place in range(jobs):
            places.put(place)
        self._pool = ThreadPoolExecutor(jobs, "job", lambda: _take_share(places.get(), jobs))
        futures = {
            self._pool.submit(run_in_subprocess, self._id, v): i for i, v in enumerate(videos)
        }
        for future in as_completed(futures):
            yield futures[future], future.result()

    def close(self) -> None:
        stop(self._id)
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def _take_share(place: int, jobs: int) -> None:
    """The processes that this thread starts inherit its cores, and size their threads by them."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[place % len(cores) :: jobs])


class DaskWorkers:
    """Dask gives a dead worker's video to another, which starts it again."""

    def __init__(self, scheduler: str) -> None:
        require_extra("cluster", "--scheduler")
        import distributed

        self._dask, self._id = distributed, uuid.uuid4().hex
        self._lost = f"The Dask scheduler at {scheduler} cannot be reached."
        self._futures: dict[Any, int] = {}
        try:
            self._client = distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise EdgecrackError(f"{self._lost} Give it as tcp://HOST:PORT.") from error
        if not self._client.nthreads():
            log.warning("The cluster has no workers yet. Waiting for one.")

    def ask(self, question: Callable[[], T]) -> T:
        try:
            answer: T = self._client.submit(question, pure=False).result()
        except EdgecrackError as error:
            raise EdgecrackError(f"On a worker: {error}") from error
        except Exception as error:
            raise EdgecrackError(
                f"The cluster cannot run edgecrack ({error}). Install the same version on the "
                "scheduler and on every worker."
            ) from error
        return answer

    def run(self, videos: Sequence[dict[str, Any]]) -> Iterator[tuple[int, Outcome]]:
        for position, video in enumerate(videos):
            future = self._client.submit(run_in_subprocess, self._id, video, pure=False)
            self._futures[future] = position
        for future in self._dask.as_completed(list(self._futures), loop=self._client.loop):
            if future.cancelled():
                raise EdgecrackError(f"{self._lost} Run again with --resume.")
            if error := future.exception():
                outcome = Outcome(f"The cluster gave up on it: {error}")
            else:
                outcome = future.result()
            position = self._futures.pop(future)
            # Held on to, it would be computed again if its worker died.
            future.release()
            yield position, outcome

    def close(self) -> None:
        if self._futures and self._client.status == "running":
            with suppress(OSError):
                self._client.run(stop, self._id, on_error="ignore")
        self._client.close()
