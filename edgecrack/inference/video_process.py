"""One video of an archive, in a process of its own: a file that crashes a decoder stops no other.

The process watches its standard input. A byte asks it to stop in good order. The end of the input
means that its parent is dead, and that the video may already be another worker's.
"""

import _thread
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgecrack.engines import EngineConfig
from edgecrack.inference.options import RunOptions
from edgecrack.inference.run import RunRequest, run_request
from edgecrack.io.folders import PACKAGE
from edgecrack_runtime.errors import EdgecrackError

_lock = threading.Lock()
_inputs: defaultdict[str, set[int]] = defaultdict(set)
"""Of the processes that are running, by archive run."""
_stopped: set[str] = set()


@dataclass(frozen=True)
class Outcome:
    problem: str | None = None
    warnings: tuple[str, ...] = ()


def run_in_subprocess(archive_run: str, arguments: dict[str, Any]) -> Outcome:
    """`arguments` are `out` and the fields of a RunRequest, as plain values with absolute paths."""
    watched, held = os.pipe()
    try:
        with _lock:
            if archive_run in _stopped:
                return Outcome()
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
    warnings = tuple(done.stderr.decode(errors="replace").splitlines())
    if done.returncode:
        return Outcome(f"The run on {arguments['video']} crashed ({done.returncode}).", warnings)
    return Outcome(json.loads(done.stdout.splitlines()[-1]), warnings)


def stop(archive_run: str) -> None:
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

    logging.basicConfig(format="%(message)s")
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
    print(json.dumps(problem))
