"""A run's speed, latency, memory and mean topology, accumulated in constant memory."""

import math
from collections import Counter, defaultdict
from dataclasses import fields

import psutil

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.topology import Topology

_BIN_RATIO = 1.005
"""The ratio between neighbouring bins of the latency histogram. It bounds the percentile error."""


class TopologyMeans:
    def __init__(self) -> None:
        self._sums = dict.fromkeys((field.name for field in fields(Topology)), 0.0)
        self._frames = self._frames_with_cracks = 0

    def add(self, topology: Topology) -> None:
        for name, value in vars(topology).items():
            self._sums[name] += value
        self._frames += 1
        self._frames_with_cracks += topology.components > 0

    def per_frame(self) -> dict[str, float]:
        means = {name: total / max(1, self._frames) for name, total in self._sums.items()}
        return {**means, "frames_with_cracks": self._frames_with_cracks}


class Statistics:
    def __init__(self) -> None:
        self.frames = 0
        self.seconds = 0.0
        self.first_frame_size: Size | None = None
        self.peak_rss_mb = 0.0
        self.topology = TopologyMeans()
        self._latency_bins: Counter[int] = Counter()
        self._stage_sums_ms: defaultdict[str, float] = defaultdict(float)
        self._process = psutil.Process()

    def add(
        self,
        topology: Topology,
        frame_size: Size,
        *,
        latency_ms: float,
        stages_ms: dict[str, float],
    ) -> None:
        self.frames += 1
        self.first_frame_size = self.first_frame_size or frame_size
        self.topology.add(topology)
        self._latency_bins[round(math.log(max(latency_ms, 1e-3), _BIN_RATIO))] += 1
        for stage, milliseconds in stages_ms.items():
            self._stage_sums_ms[stage] += milliseconds
        self.peak_rss_mb = max(self.peak_rss_mb, self._process.memory_info().rss / 1e6)

    @property
    def fps(self) -> float:
        return self.frames / self.seconds if self.seconds else 0.0

    def stages_ms(self) -> dict[str, float]:
        """The mean time per frame of each stage."""
        return {stage: total / self.frames for stage, total in self._stage_sums_ms.items()}

    def latency_ms(self) -> dict[str, float]:
        return {f"p{percent}": self._percentile(percent) for percent in (50, 95, 99)}

    def _percentile(self, percent: int) -> float:
        seen = 0
        for index, frames in sorted(self._latency_bins.items()):
            seen += frames
            if 100 * seen >= percent * self.frames:
                return math.pow(_BIN_RATIO, index)
        return 0.0
