"""ONNX Runtime in a process of its own, as the parity reference of another engine.

On a Jetson whose power mode keeps cores offline, some releases abort the process that imports them.
No handler catches that, and the run must outlive its reference.
"""

import pickle
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from edgecrack_runtime.arrays import Floats
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines.pooled import PooledEngine
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.jetson import offline_cores_warning

_ERRORS_FILE = "errors.txt"
_PROGRAM = """
import os, pickle, sys
requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)  # What a library prints must not get among the replies.
from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine
engine = OnnxRuntimeEngine(*pickle.load(requests), streaming=False)
while requests.peek(1):
    pickle.dump(engine.logits(pickle.load(requests)), replies)
    replies.flush()
"""


class ReferenceFailedError(EdgecrackError):
    """Parity cannot be measured. The engine whose parity it would be is not at fault."""


class IsolatedOnnxRuntime(PooledEngine):
    """Once the process has died, every call raises ReferenceFailedError."""

    def __init__(self, onnx: bytes, card: Card) -> None:
        super().__init__(card, slots=1)
        self._unsent: list[object] = [(onnx, card)]
        self._lock = threading.Lock()
        with ExitStack() as stack:
            # Python would import from the user's working folder, and leave a core dump there.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="edgecrack-"))
            self._errors = Path(folder, _ERRORS_FILE)
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(self._errors.open("wb")),
                start_new_session=True,  # Ctrl-C is for the run, and is no failure of ours.
            )
            self._resources = stack.pop_all()

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        super().__exit__()
        with self._resources, suppress(OSError), self._process:  # Closes the pipes, and waits.
            pass

    def logits(self, image: Floats) -> Floats:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with self._lock:
            try:
                for request in (*self._unsent, image):
                    pickle.dump(request, requests)
                requests.flush()
                self._unsent.clear()
                logits: Floats = pickle.load(replies)
            except (OSError, EOFError, pickle.UnpicklingError) as error:
                raise ReferenceFailedError(self._describe_failure()) from error
        return logits

    def _describe_failure(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        self._process.kill()
        status = self._process.wait()
        last_line = self._errors.read_text("utf-8", "replace").strip().rpartition("\n")[2]
        cause = f"{status}: {last_line}" if last_line else status
        return f"ONNX Runtime crashed ({cause}). {offline_cores_warning()}".strip()
