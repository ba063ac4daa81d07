"""What `summary.json` holds."""

from dataclasses import dataclass, field

from edgecrack.engines.deployment import ParityMissedError
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import Parity
from edgecrack_runtime.sources import Gap

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunResult:
    format_version: int
    source: str
    out: str
    files: list[str]
    complete: bool
    model: str
    engine: str
    precision: str
    input_size: list[int] | None
    frames: int
    dropped_frames: int
    fps: float
    latency_ms: dict[str, float]
    stages_ms: dict[str, float]
    peak_rss_mb: float
    gpu_memory_mb: float | None
    topology: dict[str, float]
    parity: Parity | None = None
    sample_topology: dict[str, dict[str, float]] | None = None
    roi: list[list[float]] | None = None
    tile: bool = False
    every: int = 1
    duration_s: float | None = None
    cut_short_by: str | None = None
    gaps: list[Gap] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


def in_words(stopped_by: BaseException | None) -> str | None:
    if isinstance(stopped_by, KeyboardInterrupt):
        return "Ctrl-C or SIGTERM"
    if isinstance(stopped_by, EdgecrackError | ParityMissedError):
        return str(stopped_by)
    # Its text may quote a camera's address.
    return f"A fault in edgecrack ({type(stopped_by).__name__})" if stopped_by else None
