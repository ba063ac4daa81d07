from pathlib import Path

import pytest

from edgecrack import EdgecrackError
from edgecrack.io import folders
from edgecrack.io.folders import locked

MARKER = Path(".lock")


def test_a_second_holder_is_refused_until_the_first_is_done():
    with locked(MARKER):
        with pytest.raises(EdgecrackError, match="Another command is writing"), locked(MARKER):
            pass
        assert MARKER.exists()
    assert not MARKER.exists()
    with locked(MARKER, keep=lambda: True) as file:
        file.write(b"kept")
    with locked(MARKER):
        assert MARKER.read_bytes() == b"kept"


def test_a_marker_removed_between_opening_and_locking_lets_in_no_second_holder(monkeypatch):
    try_to_lock = folders._try_to_lock

    def after_the_last_holder_left(file):
        monkeypatch.setattr(folders, "_try_to_lock", try_to_lock)
        MARKER.unlink()
        return try_to_lock(file)

    monkeypatch.setattr(folders, "_try_to_lock", after_the_last_holder_left)
    with locked(MARKER), pytest.raises(EdgecrackError, match="Another command"), locked(MARKER):
        pass
