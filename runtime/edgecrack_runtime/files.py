"""Writing files so that they survive a crash or a power cut.

A result is written atomically, a cache entry also carries a checksum, and a file that grows during
a run is synced to disk once a second.
"""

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

SYNC_S = 1.0


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgecrack"


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    """Write to a temporary file and rename it, so that `path` is never partly written."""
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


def write_with_checksum(
    path: Path, label: dict[str, str], content: bytes, failure_level: int = logging.WARNING
) -> None:
    """Write a cache entry. The checksum is needed because an engine may crash on a damaged file.

    A cache that cannot be written only costs time, so the failure is logged and not raised.
    """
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
    """A cache entry's label and content, or None if it is missing, unreadable or damaged."""
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != sha256(body).encode():
        return None
    label, _, content = body.partition(b"\n")
    return json.loads(label), content


@contextmanager
def synced_to_disk(path: Path) -> Iterator[None]:
    """Sync a growing file periodically. Without this, a power cut loses up to 30 s of writes.

    The sync runs in its own thread, because on a memory card it can take as long as many frames.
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
