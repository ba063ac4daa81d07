"""`edgecrack bench`: a model's size, and its memory and speed in every engine and precision."""

import logging
from dataclasses import dataclass
from pathlib import Path

from edgecrack.engines import BACKENDS, available_configs, card_at_size
from edgecrack.engines.backends import tensorrt_unavailable_reason
from edgecrack.engines.benchmark import profile_configs
from edgecrack.engines.selection import announce
from edgecrack.io.folders import find_model, model_label
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.errors import EdgecrackError, require_extra

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Profile:
    engine: str
    precision: str
    peak_rss_mb: float | None
    gpu_memory_mb: float | None
    latency_ms: float | None
    fps: float | None
    problem: str | None
    """Why the engine could not run."""


@dataclass(frozen=True)
class BenchResult:
    format_version: int
    model: str
    arch: str
    input_size: list[int]
    cores: int
    parameters: int
    multiply_adds: int
    measurements: list[Profile]


def bench(model: str | Path = "bundled", *, size: int | None = None) -> BenchResult:
    """Count a model's parameters and multiply-adds, and profile it in every engine that works."""
    require_extra("train", "Benchmarking")
    from edgecrack.models import Network, count_macs, count_parameters

    stored = find_model(model)
    card = card_at_size(stored, size)
    side = card.preprocessing.size
    announce("Measuring", stored, "in every engine and precision")
    if not stored.onnx_files:
        log.info("It is not exported yet, so only PyTorch can run it.")
    elif reason := tensorrt_unavailable_reason():
        log.warning(f"TensorRT is not used. {reason}")

    # The counts need no weights, so one exported file is enough.
    network = Network(card.architecture, card.preprocessing)
    configs = [config for name in BACKENDS for config in available_configs(stored, name)]
    profiles = [
        Profile(
            *config,
            peak_rss_mb=result.peak_rss_mb,
            gpu_memory_mb=result.gpu_memory_mb,
            latency_ms=result.latency_ms,
            fps=result.fps,
            problem=result.problem,
        )
        for config, result in profile_configs(stored, configs, side).items()
    ]
    if all(profile.problem for profile in profiles):
        reason = f" {profiles[0].problem}" if profiles else ""
        raise EdgecrackError(f"No engine on this computer runs {model_label(stored)}.{reason}")
    return BenchResult(
        format_version=FORMAT_VERSION,
        model=model_label(stored),
        arch=card.architecture.name,
        input_size=[side, side],
        cores=cores(),
        parameters=count_parameters(network),
        multiply_adds=count_macs(network, side),
        measurements=profiles,
    )
