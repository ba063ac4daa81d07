"""Where results go."""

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
    """It covers the region's box, at the network's input size or, from tiles, the box's own."""
    topology: Topology
    region: Region = WHOLE_FRAME


class Sink(Protocol):
    """Takes results in order, and changes none. Use it as a context manager; it owns its files."""

    def __enter__(self) -> "Sink": ...

    def __exit__(self, *exception: object) -> None: ...

    def write(self, result: FrameResult) -> None: ...
