"""A thread that keeps a camera connected and drained, so that no buffer fills with old frames."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.connections import Connection, LostError

log = logging.getLogger(__name__)

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 5.0
MOST_WAITING = 600
"""Undecoded frames, where key frames are rare and the model is slow."""


@dataclass(frozen=True)
class Piece:
    """A frame, not yet decoded: those that a newer key frame overtakes never are."""

    number: int
    arrived_s: float
    data: Any
    connection: Connection


class Receiver:
    def __init__(self, connect: Callable[[], Connection], label: str, gap_s: float) -> None:
        self._connect, self._label, self._gap_s = connect, label, gap_s
        self.silences: deque[tuple[float, float]] = deque()
        """Longer than `gap_s`, within one connection. For the consumer to take."""
        self.lost_because: str | None = None
        """Why the last connection ended. For the consumer to clear."""
        self.stopped = threading.Event()
        self._changed = threading.Condition()
        self._waiting: list[Piece] = []
        self._received = 0
        self._bug: BaseException | None = None
        self._thread = threading.Thread(target=self._stay_connected, name="camera", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._changed:
            self.stopped.set()
            self._changed.notify()

    def close(self) -> None:
        """A thread that is waiting for a dead camera ends by itself, when that wait times out."""
        self.stop()
        self._thread.join(1)

    def take(self, timeout_s: float | None) -> list[Piece]:
        """All since the last call, or since the newest key frame. Empty once stopped or late."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self.stopped.is_set(), timeout_s)
            pieces, self._waiting = self._waiting, []
        if self._bug:
            raise self._bug
        return [] if self.stopped.is_set() else pieces

    def _stay_connected(self) -> None:
        pause_s = FIRST_PAUSE_S
        try:
            while not self.stopped.is_set():
                before = self._received
                try:
                    with closing(self._connect()) as connection:
                        self._drain(connection)
                except (LostError, EdgecrackError) as error:
                    if self.lost_because is None and not self.stopped.is_set():
                        log.warning(f"The camera {self._label} is lost ({error}). Reconnecting.")
                        self.lost_because = str(error)
                worked = self._received > before
                pause_s = FIRST_PAUSE_S if worked else min(2 * pause_s, LONGEST_PAUSE_S)
                self.stopped.wait(pause_s)
        except BaseException as bug:
            self._bug = bug
            self.stop()

    def _drain(self, connection: Connection) -> None:
        decodable, last_s = False, None
        for data, is_key in connection.receive():
            if self.stopped.is_set():
                return
            now_s = time.perf_counter()
            if last_s and now_s - last_s > self._gap_s:
                self.silences.append((last_s, now_s))
            last_s = now_s
            with self._changed:
                if is_key:
                    self._waiting = []
                decodable = is_key or (decodable and len(self._waiting) < MOST_WAITING)
                if decodable:
                    piece = Piece(self._received, now_s, data, connection)
                    self._waiting.append(piece)
                    self._changed.notify()
            self._received += 1
