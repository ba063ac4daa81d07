"""A live camera: always its newest frame, and a record of the times when it gave none."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

from edgecrack_runtime.arrays import RgbImage, size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import Frame, Gap, connections
from edgecrack_runtime.sources.addresses import redact
from edgecrack_runtime.sources.connections import Connection, LostError, connect

log = logging.getLogger(__name__)

# A thread that keeps a camera connected and drained, so that no buffer fills with old frames.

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


GAP_S = 2.0
"""A longer wait for a picture is a gap, even if the connection holds."""
_STALLED = "it stalled"


class CameraSource:
    expected_frames = None

    def __init__(self, address: str, every: int = 1, duration_s: float | None = None) -> None:
        self.label, self._every, self._duration_s = redact(address), every, duration_s
        self.dropped_frames = 0
        self._gaps: list[Gap] = []
        self._first: Piece | None = None
        self._last: Piece | None = None
        self._waiting_since_s: float | None = None
        self._ended_s: float | None = None
        self._receiver = Receiver(partial(connect, address, self.label), self.label, GAP_S)
        try:
            with closing(connect(address, self.label)) as connection:
                self.frame_size = size_of(_first_picture(connection))
        except LostError as error:
            raise EdgecrackError(f"The camera {self.label} cannot be opened: {error}.") from None
        # Streams state nonsense, such as their clock's 90,000. Each frame has its own time anyway.
        stated = connection.stated_rate
        self.rate = Fraction(round(stated) if 1 <= stated <= 240 else 30, every)

    def __enter__(self) -> "CameraSource":
        self._receiver.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._receiver.close()

    def stop(self) -> None:
        self._ended_s = self._ended_s or time.perf_counter()
        self._receiver.stop()

    @property
    def gaps(self) -> list[Gap]:
        """With the one that lasts until now, or until the end."""
        now_s = self._ended_s or time.perf_counter()
        if self._last and (self._receiver.lost_because or self._has_stalled(now_s)):
            return [*self._gaps, self._gap_until(now_s)]
        return list(self._gaps)

    def __iter__(self) -> Iterator[Frame]:
        started_s, taken = time.perf_counter(), 0
        self._waiting_since_s = started_s
        while (left_s := self._seconds_left(started_s)) is None or left_s > 0:
            pieces = self._receiver.take(left_s)
            if self._receiver.stopped.is_set():
                return
            if newest := self._decode(pieces):
                index, piece, picture = newest
                self.dropped_frames, taken = index // self._every - taken, taken + 1
                name, time_s = f"{index:06}", Fraction(self._time_of(piece.arrived_s))
                image = piece.connection.to_rgb(picture)
                self._waiting_since_s = None
                yield Frame(index, name, name, time_s, image, piece.arrived_s)
                self._waiting_since_s = time.perf_counter()
        self.stop()
        if not taken:
            raise EdgecrackError(f"The camera {self.label} gave no frame in the time set.")

    def _decode(self, pieces: list[Piece]) -> tuple[int, Piece, Any] | None:
        """Each may need those before it. The newest that --every wants is kept."""
        newest = None
        for piece in pieces:
            if (picture := piece.connection.decode(piece.data)) is None:
                continue
            self._note_arrival(piece)
            index = piece.number - self._first.number if self._first else 0
            if index % self._every == 0:
                newest = index, piece, picture
        if newest and not self._first:
            self._first = newest[1]
        return newest

    def _note_arrival(self, piece: Piece) -> None:
        silences, ended = self._receiver.silences, []
        while silences and silences[0][1] <= piece.arrived_s:
            ended.append(silences.popleft())
        if not self._last or piece.connection is not self._last.connection:
            if self._first:
                self._record(self._gap_until(piece.arrived_s))
            self._receiver.lost_because = None
        elif self._first and self._has_stalled(piece.arrived_s):
            self._record(self._gap_until(piece.arrived_s))
        elif self._first:  # A slow model was busy, and so did not wait for all of it.
            for start_s, end_s in ended:
                self._record(Gap(self._time_of(start_s), self._time_of(end_s), _STALLED))
        self._last, self._waiting_since_s = piece, time.perf_counter()

    def _record(self, gap: Gap) -> None:
        self._gaps.append(gap)
        log.warning(f"The camera gave no frames from {gap.start_s:.1f} s to {gap.end_s:.1f} s.")

    def _has_stalled(self, now_s: float) -> bool:
        since_s = self._waiting_since_s
        return since_s is not None and now_s - since_s > GAP_S

    def _gap_until(self, end_s: float) -> Gap:
        assert self._last
        cause = self._receiver.lost_because or _STALLED
        return Gap(self._time_of(self._last.arrived_s), self._time_of(end_s), cause)

    def _time_of(self, clock_s: float) -> float:
        return round(clock_s - self._first.arrived_s, 6) if self._first else 0.0

    def _seconds_left(self, started_s: float) -> float | None:
        if self._duration_s is None:
            return None
        zero_s = self._first.arrived_s if self._first else started_s + connections.OPEN_S
        return zero_s + self._duration_s - time.perf_counter()


def _first_picture(connection: Connection) -> RgbImage:
    deadline_s, decodable = time.monotonic() + connections.OPEN_S, False
    for data, is_key in connection.receive():
        decodable |= is_key
        if decodable and (picture := connection.decode(data)) is not None:
            return connection.to_rgb(picture)
        if time.monotonic() > deadline_s:
            break
    raise LostError("it sends nothing that can be decoded")
