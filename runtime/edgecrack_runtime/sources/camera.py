"""A live camera as a source. It yields the latest frame, and records when there were none.

A receiver thread reads packets as they arrive and reconnects when the camera is lost. The
pipeline's thread decodes only the packets that the latest frame needs.
"""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

from edgecrack_runtime.arrays import Size, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources import AUTO, CPU, Frame, Gap, Source, connections
from edgecrack_runtime.sources.addresses import redact
from edgecrack_runtime.sources.appsink import AppsinkConnection
from edgecrack_runtime.sources.connections import Connection, ConnectionLostError
from edgecrack_runtime.sources.network import NetworkConnection
from edgecrack_runtime.sources.usb import CameraMode, UsbConnection
from edgecrack_runtime.yuv import Picture, yuv_format

log = logging.getLogger(__name__)

GAP_S = 2.0
"""A longer wait for a frame is recorded as a gap, even if the connection stays open."""
MIN_BACKOFF_S, MAX_BACKOFF_S = 0.5, 5.0
"""The pause before reconnecting doubles with each failure, between these limits."""
MAX_QUEUED_PACKETS = 600
"""This limits the queue when key frames are rare and the model is slow."""
_STALLED = "it stalled"


@dataclass(frozen=True)
class _Arrival:
    number: int
    arrived_s: float


@dataclass(frozen=True)
class _Packet(_Arrival):
    """A frame that is not yet decoded. It is dropped if a newer key frame arrives first."""

    data: Any
    connection: Connection


class CameraSource(Source):
    live = True

    def __init__(
        self,
        address: str,
        every: int = 1,
        duration_s: float | None = None,
        decoder: str = CPU,
        size: Size | None = None,
        fps: int | None = None,
    ) -> None:
        self.label, self._every, self._duration_s = redact(address), every, duration_s
        self._gaps: list[Gap] = []
        self._first: _Arrival | None = None
        """Not the packet, which would keep its connection's hardware decoder open."""
        self._last: _Packet | None = None
        self._waiting_since_s: float | None = None
        self._ended_s: float | None = None
        connect = _connector(address, self.label, decoder, CameraMode(size, fps))
        self._receiver = _Receiver(connect, self.label)
        try:
            with closing(connect()) as connection:
                first = _read_first_frame(connection)
        except ConnectionLostError as error:
            raise EdgecrackError(f"The camera {self.label} cannot be opened: {error}.") from None
        self.frame_size, self.yuv = image_size(first), yuv_format(first)
        if isinstance(connection, UsbConnection):
            connection.announce_mode(self.frame_size)
        # Some streams report their 90 kHz clock as the rate. Each frame has its own time anyway.
        nominal_fps = connection.nominal_fps
        self.rate = Fraction(round(nominal_fps) if 1 <= nominal_fps <= 240 else 30, every)

    def __enter__(self) -> "CameraSource":
        self._receiver.thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._receiver.stop()
        # A thread that is blocked on a dead camera is left to end when its read times out.
        self._receiver.thread.join(1)

    def stop(self) -> None:
        self._ended_s = self._ended_s or time.perf_counter()
        self._receiver.stop()

    @property
    def gaps(self) -> list[Gap]:
        """This includes a gap that is still open, up to now or to the end of the run."""
        now_s = self._ended_s or time.perf_counter()
        if self._last and (self._receiver.disconnect_cause or self._has_stalled(now_s)):
            return [*self._gaps, self._gap_until(now_s)]
        return list(self._gaps)

    def __iter__(self) -> Iterator[Frame]:
        started_s, taken = time.perf_counter(), 0
        self._waiting_since_s = started_s
        while (left_s := self._seconds_left(started_s)) is None or left_s > 0:
            packets = self._receiver.take(left_s)
            if self._receiver.stopped.is_set():
                return
            # The wait can end a moment late, with a frame from after the end.
            packets = [each for each in packets if self._is_within_duration(each)]
            if newest := self._decode(packets):
                index, packet, picture = newest
                self.dropped_frames, taken = index // self._every - taken, taken + 1
                name, time_s = f"{index:06}", Fraction(self._stream_time_s(packet.arrived_s))
                image = packet.connection.to_picture(picture)
                self._waiting_since_s, self.decoder = None, packet.connection.decoder
                yield Frame(index, name, name, time_s, image, packet.arrived_s)
                self._waiting_since_s = time.perf_counter()
        self.stop()
        if not taken:
            raise EdgecrackError(f"The camera {self.label} gave no frame within --duration.")

    def _decode(self, packets: list[_Packet]) -> tuple[int, _Packet, Any] | None:
        """Decode all, as later packets need earlier ones. Return the last that --every keeps."""
        newest = None
        for packet in packets:
            if (picture := packet.connection.decode(packet.data)) is None:
                continue
            self._track_gaps(packet)
            index = packet.number - self._first.number if self._first else 0
            if index % self._every == 0:
                newest = index, packet, picture
        if newest and not self._first:
            self._first = _Arrival(newest[1].number, newest[1].arrived_s)
        return newest

    def _track_gaps(self, packet: _Packet) -> None:
        stalls, ended = self._receiver.stalls, []
        while stalls and stalls[0][1] <= packet.arrived_s:
            ended.append(stalls.popleft())
        if not self._last or packet.connection is not self._last.connection:
            if self._first:
                self._record_gap(self._gap_until(packet.arrived_s))
            self._receiver.disconnect_cause = None
        elif self._first and self._has_stalled(packet.arrived_s):
            self._record_gap(self._gap_until(packet.arrived_s))
        elif self._first:  # A slow model was busy during the stall, so only the receiver timed it.
            for start_s, end_s in ended:
                self._record_gap(
                    Gap(self._stream_time_s(start_s), self._stream_time_s(end_s), _STALLED)
                )
        self._last, self._waiting_since_s = packet, time.perf_counter()

    def _record_gap(self, gap: Gap) -> None:
        self._gaps.append(gap)
        log.warning(f"The camera gave no frames from {gap.start_s:.1f} s to {gap.end_s:.1f} s.")

    def _has_stalled(self, now_s: float) -> bool:
        since_s = self._waiting_since_s
        return since_s is not None and now_s - since_s > GAP_S

    def _gap_until(self, end_s: float) -> Gap:
        assert self._last
        cause = self._receiver.disconnect_cause or _STALLED
        return Gap(self._stream_time_s(self._last.arrived_s), self._stream_time_s(end_s), cause)

    def _stream_time_s(self, clock_s: float) -> float:
        return round(clock_s - self._first.arrived_s, 6) if self._first else 0.0

    def _is_within_duration(self, packet: _Packet) -> bool:
        return self._duration_s is None or self._stream_time_s(packet.arrived_s) < self._duration_s

    def _seconds_left(self, started_s: float) -> float | None:
        if self._duration_s is None:
            return None
        zero_s = self._first.arrived_s if self._first else started_s + connections.OPEN_TIMEOUT_S
        return zero_s + self._duration_s - time.perf_counter()


class _Receiver:
    """A thread that keeps a camera connected and drained, so that no buffer holds stale frames."""

    def __init__(self, connect: Callable[[], Connection], label: str) -> None:
        self._connect, self._label = connect, label
        self.stalls: deque[tuple[float, float]] = deque()
        """The start and end of each wait over `GAP_S` in a connection. The consumer pops them."""
        self.disconnect_cause: str | None = None
        """Why the last connection ended. The consumer clears it."""
        self.stopped = threading.Event()
        self._changed = threading.Condition()
        self._queue: list[_Packet] = []
        self._received = 0
        self._bug: BaseException | None = None
        self.thread = threading.Thread(target=self._stay_connected, name="camera", daemon=True)

    def stop(self) -> None:
        with self._changed:
            self.stopped.set()
            self._changed.notify()

    def take(self, timeout_s: float | None) -> list[_Packet]:
        """The packets since the last call or the latest key frame. Empty on a stop or a timeout."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self.stopped.is_set(), timeout_s)
            packets, self._queue = self._queue, []
        if self._bug:
            raise self._bug
        return [] if self.stopped.is_set() else packets

    def _stay_connected(self) -> None:
        backoff_s = MIN_BACKOFF_S
        try:
            while not self.stopped.is_set():
                before = self._received
                try:
                    with closing(self._connect()) as connection:
                        self._drain(connection)
                except (ConnectionLostError, EdgecrackError) as error:
                    if self.disconnect_cause is None and not self.stopped.is_set():
                        log.warning(f"The camera {self._label} is lost ({error}). Reconnecting.")
                        self.disconnect_cause = str(error)
                worked = self._received > before
                backoff_s = MIN_BACKOFF_S if worked else min(2 * backoff_s, MAX_BACKOFF_S)
                self.stopped.wait(backoff_s)
        except BaseException as bug:
            self._bug = bug
            self.stop()

    def _drain(self, connection: Connection) -> None:
        decodable, last_s = False, None
        for data, is_key in connection.receive():
            if self.stopped.is_set():
                return
            now_s = time.perf_counter()
            if last_s and now_s - last_s > GAP_S:
                self.stalls.append((last_s, now_s))
            last_s = now_s
            with self._changed:
                if is_key:
                    self._queue = []
                decodable = is_key or (decodable and len(self._queue) < MAX_QUEUED_PACKETS)
                if decodable:
                    self._queue.append(_Packet(self._received, now_s, data, connection))
                    self._changed.notify()
            self._received += 1


def _connector(
    address: str, label: str, decoder: str, mode: CameraMode
) -> Callable[[], Connection]:
    """What it returns raises ConnectionLostError if another attempt may succeed."""
    if re.search("[\0\ud800-\udfff]", address):  # The encoding error would quote the address.
        raise EdgecrackError("The camera's address is not valid text. Write other bytes as %XX.")
    is_local = (address.isdecimal() and len(address) < 5) or address.startswith("/dev/")
    is_network = re.match(r"(rtsps?|https?)://", address)
    if not (is_local or is_network or "appsink" in address):
        raise EdgecrackError(
            f"{label} is not a camera. Give an index, a path in /dev, an RTSP or HTTP address, or "
            "a GStreamer pipeline that ends in appsink. For a file, use --video."
        )
    if not is_local and mode != CameraMode():
        place = "the camera's own settings" if is_network else "the pipeline's caps"
        raise EdgecrackError(
            f"--camera-size and --camera-fps are for USB cameras. For {label}, choose the mode in "
            f"{place}."
        )
    if is_network:
        return partial(NetworkConnection, address, label, decoder)
    if decoder not in (AUTO, CPU):
        raise EdgecrackError(
            f"--decoder {decoder} is for video files and network cameras. For {label}, leave it "
            "out: a GStreamer pipeline can name a decoder of its own."
        )
    if is_local:
        return partial(UsbConnection, address, mode)
    return partial(AppsinkConnection, address, label)


def _read_first_frame(connection: Connection) -> Picture:
    deadline_s, decodable = time.monotonic() + connections.OPEN_TIMEOUT_S, False
    for data, is_key in connection.receive():
        decodable |= is_key
        if decodable and (picture := connection.decode(data)) is not None:
            return connection.to_picture(picture)
        if time.monotonic() > deadline_s:
            break
    raise ConnectionLostError("it sends nothing that can be decoded")
