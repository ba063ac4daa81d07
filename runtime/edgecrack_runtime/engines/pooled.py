"""The base class of the CPU engines: each frame in flight has a thread of its own."""

import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2
import numpy as np

from edgecrack_runtime.arrays import Floats, Size, image_size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine, NotFiniteError, Prediction
from edgecrack_runtime.preprocess import logits_to_mask
from edgecrack_runtime.yuv import Picture, YuvFormat

T = TypeVar("T")
MAX_SLOTS = 4


def cores() -> int:
    """How many cores this process may use, given its affinity mask and a container's quota."""
    return cv2.getNumberOfCPUs()


def stream_slots() -> int:
    """A small network is faster with one frame on each core than with all cores on one frame."""
    return min(cores(), MAX_SLOTS)


class PooledEngine(ABC):
    """Does the preprocessing, the threshold and the threads. A subclass implements `logits`."""

    def __init__(self, card: Card, slots: int) -> None:
        self.card = card
        self.slots = slots
        self._pool = ThreadPoolExecutor(slots, thread_name_prefix="engine")
        self._in_flight: deque[Future[Prediction]] = deque()

    @abstractmethod
    def logits(self, image: Floats) -> Floats:
        """The h×w logits of a preprocessed H×W×3 image. Several threads call it at once."""

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def prepare(self, frame_size: Size, yuv: YuvFormat | None = None) -> None:
        width, height = self.card.preprocessing.input_size(frame_size)
        blank = np.zeros((height, width, 3), np.float32)
        list(self._pool.map(self.logits, [blank] * self.slots))

    def submit(self, frame: Picture) -> None:
        self._in_flight.append(self._pool.submit(self._predict, frame))

    def collect(self) -> Prediction:
        return self._in_flight.popleft().result()

    def map(self, function: Callable[[T], Floats], items: Iterable[T]) -> Iterator[Floats]:
        """Runs a function that calls `logits` on the engine's threads, one item in each slot."""
        return self._pool.map(function, items)

    def gpu_memory_mb(self) -> float | None:
        return None

    def _predict(self, frame: Picture) -> Prediction:
        started = time.perf_counter()
        image = self.card.preprocessing.apply(frame)
        preprocessed = time.perf_counter()
        logits = self.logits(image)
        if not np.isfinite(logits).all():
            raise NotFiniteError
        mask = logits_to_mask(logits, image_size(image), self.card.threshold)
        stages_ms = {
            "preprocess": 1000 * (preprocessed - started),
            "inference": 1000 * (time.perf_counter() - preprocessed),
        }
        return Prediction(mask, stages_ms)
