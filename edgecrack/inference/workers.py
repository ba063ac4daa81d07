"""Runs an archive's videos on this computer's cores, or on a Dask cluster.

Each video gets a process of its own, so a file that crashes the decoder stops no other. That
process watches its standard input. A byte asks it to stop cleanly. The end of the input means that
its parent is dead, and that another worker may already have the video.
"""

import _thread
import io
import json
import logging
import os
import signal
import subprocess
import sys
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from edgecrack.engines import EngineConfig
from edgecrack.inference.options import RunOptions
from edgecrack.inference.run import RunRequest, run_request
from edgecrack.io.folders import PACKAGE
from edgecrack_runtime.errors import EdgecrackError, require_extra

log = logging.getLogger(__name__)

T = TypeVar("T")
CONNECT_S = 10

_lock = threading.Lock()
_inputs: defaultdict[str, set[int]] = defaultdict(set)
"""The write ends of the running processes' standard input, by archive run."""
_stopped: set[str] = set()


@dataclass(frozen=True)
class VideoOutcome:
    problem: str | None = None
    warnings: tuple[str, ...] = ()


class LocalWorkers:
    def __init__(self, jobs: int) -> None:
        self._jobs, self._id = jobs, uuid.uuid4().hex
        self._pool: ThreadPoolExecutor | None = None

    def call(self, function: Callable[[], T]) -> T:
        """Calls it where the videos will run."""
        return function()

    def run(self, videos: Sequence[dict[str, Any]]) -> Iterator[tuple[int, VideoOutcome]]:
        """Takes arguments for `run_in_subprocess`, and yields each outcome with its position."""
        jobs, places = min(self._jobs, len(videos)), count()
        self._pool = ThreadPoolExecutor(jobs, "job", lambda: _pin_to_cores(next(places), jobs))
        futures = {
            self._pool.submit(run_in_subprocess, self._id, v): i for i, v in enumerate(videos)
        }
        for future in as_completed(futures):
            yield futures[future], future.result()

    def close(self) -> None:
        """Stops what is still running, and lets each video write its summary."""
        stop_subprocesses(self._id)
        if self._pool:
            self._pool.shutdown(cancel_futures=True)


def _pin_to_cores(place: int, jobs: int) -> None:
    """The processes that this thread starts inherit its cores, and size their threads by them."""
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[place % len(cores) :: jobs])


class DaskWorkers:
    """Works like `LocalWorkers`. If a worker dies, its video starts again on another."""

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

    def call(self, function: Callable[[], T]) -> T:
        try:
            answer: T = self._client.submit(function, pure=False).result()
        except EdgecrackError as error:
            raise EdgecrackError(f"On a worker: {error}") from error
        except Exception as error:
            raise EdgecrackError(
                f"The cluster cannot run edgecrack ({error}). Install the same version on the "
                "scheduler and on every worker."
            ) from error
        return answer

    def run(self, videos: Sequence[dict[str, Any]]) -> Iterator[tuple[int, VideoOutcome]]:
        for position, video in enumerate(videos):
            future = self._client.submit(run_in_subprocess, self._id, video, pure=False)
            self._futures[future] = position
        for future in self._dask.as_completed(list(self._futures), loop=self._client.loop):
            if future.cancelled():
                raise EdgecrackError(f"{self._lost} Run again with --resume.")
            if error := future.exception():
                outcome = VideoOutcome(f"The cluster gave up on it: {error}")
            else:
                outcome = future.result()
            position = self._futures.pop(future)
            # Dask would compute a future that we still hold again, if its worker died.
            future.release()
            yield position, outcome

    def close(self) -> None:
        if self._futures and self._client.status == "running":
            with suppress(OSError):
                self._client.run(stop_subprocesses, self._id, on_error="ignore")
        self._client.close()


def run_in_subprocess(archive_run: str, arguments: dict[str, Any]) -> VideoOutcome:
    """`arguments` are `out` and the fields of a RunRequest, as plain values with absolute paths."""
    watched, held = os.pipe()
    try:
        with _lock:
            if archive_run in _stopped:
                return VideoOutcome()
            _inputs[archive_run].add(held)
        done = subprocess.run(
            [sys.executable, "-c", f"import {__name__} as m; m.main()", json.dumps(arguments)],
            stdin=watched,
            capture_output=True,
            cwd=PACKAGE.parent,  # Python imports from the working folder.
            start_new_session=True,
            check=False,
        )
    finally:
        with _lock:
            _inputs[archive_run].discard(held)
            os.close(held)
        os.close(watched)
    if done.returncode:
        printed = tuple(done.stderr.decode(errors="replace").splitlines())
        return VideoOutcome(
            f"The run on {arguments['video']} crashed ({done.returncode}).", printed
        )
    # Standard error would not do for the warnings: a Jetson's decoder chatters there.
    problem, warnings = json.loads(done.stdout.splitlines()[-1])
    return VideoOutcome(problem, tuple(warnings))


def stop_subprocesses(archive_run: str) -> None:
    with _lock:
        _stopped.add(archive_run)
        for held in _inputs[archive_run]:
            os.write(held, b".")


def _run(out: str, options: dict[str, Any], start_with: list[str], **others: Any) -> None:
    request = RunRequest(
        options=RunOptions(**options), start_with=EngineConfig(*start_with), **others
    )
    run_request(request, Path(out), overwrite=True)


def main() -> None:
    def interrupt_once(*_: object) -> None:
        if not interrupted.is_set():
            interrupted.set()
            raise KeyboardInterrupt

    def watch_parent() -> None:
        while os.read(0, 1):
            _thread.interrupt_main()
        os._exit(1)

    logged = io.StringIO()
    handlers = logging.StreamHandler(), logging.StreamHandler(logged)
    logging.basicConfig(format="%(message)s", handlers=handlers)
    problem, interrupted = None, threading.Event()
    with suppress(KeyboardInterrupt):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt_once)
        threading.Thread(target=watch_parent, daemon=True).start()
        try:
            _run(**json.loads(sys.argv[1]))
        except EdgecrackError as error:
            problem = str(error)
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}."
        interrupted.set()
    print(json.dumps([problem, logged.getvalue().splitlines()]))
