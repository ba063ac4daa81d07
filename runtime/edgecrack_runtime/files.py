"""Stored files: written whole or not at all."""

import hashlib
import json
import logging
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgecrack"


def write_atomically(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, (json.dumps(value, indent=2, allow_nan=False) + "\n").encode())


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


# Files with a label and a checksum. An engine trusts what it loads, and may crash on damage.


def write_with_checksum(
    path: Path, label: dict[str, str], content: bytes, failure_level: int = logging.WARNING
) -> None:
    """A cache that cannot be written costs only time, so that is logged and no more."""
    body = json.dumps(label).encode() + b"\n" + content
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, sha256(body).encode() + b"\n" + body)
    except OSError as error:
        log.log(
            failure_level,
            f"{path} cannot be written ({error.strerror}), so the work will be done again next "
            "time. Set XDG_CACHE_HOME to a folder that can be written.",
        )


def read_with_checksum(path: Path) -> tuple[dict[str, str], bytes] | None:
    """The label and the content. None if the file is missing, unreadable or damaged."""
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != sha256(body).encode():
        return None
    label, _, content = body.partition(b"\n")
    return json.loads(label), content


# A file that grows during a run, and must be readable whenever the run ends.

SYNC_S = 1.0


@contextmanager
def synced_to_disk(path: Path) -> Iterator[None]:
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
