"""What runs a network. An engine takes raw frames, and keeps several in flight."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Protocol

from edgecrack_runtime.arrays import Floats, Mask, RgbImage, Size
from edgecrack_runtime.errors import EdgecrackError

NOT_FINITE = 2
"""In a mask that comes down from a GPU, beside 0 for road and 1 for crack."""


class NotFiniteError(EdgecrackError):
    """The network gave NaN or infinity, which a threshold would turn into sound road."""

    def __init__(
        self,
        message: str = "The network gave NaN or infinity. Try --precision fp32; if that does "
        "the same, the model is damaged.",
    ) -> None:
        super().__init__(message)


class UnbuildableError(EdgecrackError):
    """A build failed, and would fail again."""


@dataclass(frozen=True)
class Prediction:
    mask: Mask
    """At the network's input size."""
    stages_ms: dict[str, float]


class Predictor(Protocol):
    """From frames to masks, in order."""

    @property
    def slots(self) -> int:
        """How many frames may be submitted and not yet collected."""

    def submit(self, frame: RgbImage) -> None:
        """Start on a frame, which the caller leaves alone until it is collected."""

    def collect(self) -> Prediction:
        """The oldest frame's result. The caller owns it."""


class Engine(Predictor, Protocol):
    """Runs one network. Use it as a context manager, from one thread; it owns its memory."""

    def __enter__(self) -> "Engine": ...

    def __exit__(self, *exception: object) -> None: ...

    def prepare(self, frame_size: Size) -> None:
        """Compile and warm up for the size that most frames will have. Optional."""

    def logits(self, image: Floats) -> Floats:
        """From a preprocessed H×W×3 image to the network's own h×w output. It waits for it."""

    def gpu_memory_mb(self) -> float | None:
        """None where no GPU is used."""


def predict_masks(engine: Predictor, frames: Iterable[RgbImage]) -> Iterator[Mask]:
    return (prediction.mask for prediction in predict_all(engine, frames))


def predict_all(engine: Predictor, frames: Iterable[RgbImage]) -> Iterator[Prediction]:
    """In order, with every slot kept busy."""
    in_flight = 0
    for frame in frames:
        if in_flight == engine.slots:
            yield engine.collect()
            in_flight -= 1
        engine.submit(frame)
        in_flight += 1
    for _ in range(in_flight):
        yield engine.collect()


# How fast an engine streams.


def ms_per_frame(engine: Engine, frames: Sequence[RgbImage]) -> float:
    """With every slot busy. The best of three rounds: other programs only ever add time."""
    batch = list(islice(cycle(frames), 4 * engine.slots))
    rounds_s = []
    for _ in range(3):
        started_s = time.perf_counter()
        for _ in predict_masks(engine, batch):
            pass
        rounds_s.append(time.perf_counter() - started_s)
    return 1000 * min(rounds_s) / len(batch)
