"""Files with a label and a checksum. An engine trusts what it loads, and may crash on damage."""

import json
import logging
from pathlib import Path

from edgecrack_runtime.files import sha256, write_atomically

log = logging.getLogger(__name__)


def write_sealed(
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


def read_sealed(path: Path) -> tuple[dict[str, str], bytes] | None:
    """The label and the content. None if the file is missing, unreadable or damaged."""
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != sha256(body).encode():
        return None
    label, _, content = body.partition(b"\n")
    return json.loads(label), content
