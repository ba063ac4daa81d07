"""Sinks, the last stage of the pipeline. Each one receives every frame's result.

- `table` writes `frames.csv`.
- `drawing` draws the overlay for the next three.
- `images` writes `masks/` and `overlays/`.
- `video` writes `overlay.mp4`, with one of the `encoders`.
- `preview` serves the latest overlay to a browser.
- `sample` keeps some frames for the parity check.
"""

from dataclasses import dataclass
from typing import Protocol

from edgecrack_runtime.arrays import Mask
from edgecrack_runtime.sources import Frame
from edgecrack_runtime.topology import Topology
from edgecrack_runtime.view.region import WHOLE_FRAME, Region


@dataclass(frozen=True)
class FrameResult:
    frame: Frame
    mask: Mask
    """It covers the region's bounding box, at the resolution at which it was predicted."""
    topology: Topology
    region: Region = WHOLE_FRAME


class Sink(Protocol):
    """Receives results in order, and never modifies them. A context manager that owns its files."""

    def __enter__(self) -> "Sink": ...

    def __exit__(self, *exception: object) -> None: ...

    def write(self, result: FrameResult) -> None: ...
