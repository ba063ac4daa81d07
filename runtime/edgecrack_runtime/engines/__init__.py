"""Engines run a network. Each takes raw frames, keeps several in flight, and returns masks.

This file defines the `Engine` protocol. `pooled` is the base class of the CPU engines,
`onnxruntime` and `openvino`. `tensorrt/` builds and runs engines on the GPU, which it reaches
through `cuda/`. The package `edgecrack.engines` registers them and selects one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from edgecrack_runtime.arrays import Floats, Mask, Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.yuv import Picture, YuvFormat

NOT_FINITE = 2
"""Marks NaN or infinity in a mask computed on a GPU, where 0 is road and 1 is crack."""


class NotFiniteError(EdgecrackError):
    """The network gave NaN or infinity, which a threshold would report as uncracked road."""

    def __init__(
        self,
        message: str = "The network gave NaN or infinity. Try --precision fp32; if that does "
        "the same, the model is damaged.",
    ) -> None:
        super().__init__(message)


class BuildError(EdgecrackError):
    """Building an engine failed for a reason that a second attempt would meet too."""


@dataclass(frozen=True)
class Prediction:
    mask: Mask
    """An engine gives it at the network's input size. Tiles and multiscale give a larger one."""
    stages_ms: dict[str, float]


class Predictor(Protocol):
    """Turns frames into masks, in the order of submission."""

    @property
    def slots(self) -> int:
        """How many frames may be submitted and not yet collected."""

    def submit(self, frame: Picture) -> None:
        """Start on a frame. The caller must not change it until its result is collected."""

    def collect(self) -> Prediction:
        """The oldest frame's result. The caller owns it."""


class Engine(Predictor, Protocol):
    """Runs one network. Use it as a context manager, from one thread; it owns its memory."""

    def __enter__(self) -> "Engine": ...

    def __exit__(self, *exception: object) -> None: ...

    def prepare(self, frame_size: Size, yuv: YuvFormat | None = None) -> None:
        """Compile and warm up for the size and format that most frames will have. Optional."""

    def logits(self, image: Floats) -> Floats:
        """The network's h×w output for a preprocessed H×W×3 image. Blocks until it is ready."""

    def gpu_memory_mb(self) -> float | None:
        """None where no GPU is used."""


def predict_masks(engine: Predictor, frames: Iterable[Picture]) -> Iterator[Mask]:
    return (prediction.mask for prediction in predict_all(engine, frames))


def predict_all(engine: Predictor, frames: Iterable[Picture]) -> Iterator[Prediction]:
    """Yields the frames' predictions in order, and keeps every slot busy."""
    in_flight = 0
    for frame in frames:
        if in_flight == engine.slots:
            yield engine.collect()
            in_flight -= 1
        engine.submit(frame)
        in_flight += 1
    for _ in range(in_flight):
        yield engine.collect()
