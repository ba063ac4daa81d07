"""`edgecrack bench`: a model's size, and its memory and speed in every engine and precision."""

import logging
from dataclasses import dataclass
from pathlib import Path

from edgecrack.engines import BACKENDS, available_configs, card_at_size
from edgecrack.engines.backends import tensorrt_unavailable_reason
from edgecrack.engines.benchmark import profile_configs
from edgecrack.engines.reference import read_fp32_onnx
from edgecrack.engines.selection import announce
from edgecrack.io.folders import find_model, model_label
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.errors import EdgecrackError, has_extra, require_extra
from edgecrack_runtime.store import StoredModel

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
    parameters: int | None
    multiply_adds: int | None
    """Both are None in the base install, which has neither torch nor onnx to count them with."""
    measurements: list[Profile]


def bench(model: str | Path = "bundled", *, size: int | None = None) -> BenchResult:
    """Count a model's parameters and multiply-adds, and profile it in every engine that works."""
    stored = find_model(model)
    card = card_at_size(stored, size)
    side = card.preprocessing.size
    announce("Measuring", stored, "in every engine and precision")
    if not stored.onnx_files:
        require_extra(
            "train", f"{model_label(stored)} is not exported yet, and running it from its weights"
        )
        log.info("It is not exported yet, so only PyTorch can run it.")
    elif reason := tensorrt_unavailable_reason():
        log.warning(f"TensorRT is not used. {reason}")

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
    parameters, multiply_adds = _count(stored, side)
    return BenchResult(
        format_version=FORMAT_VERSION,
        model=model_label(stored),
        arch=card.architecture.name,
        input_size=[side, side],
        cores=cores(),
        parameters=parameters,
        multiply_adds=multiply_adds,
        measurements=profiles,
    )


def _count(model: StoredModel, side: int) -> tuple[int | None, int | None]:
    """The parameters and multiply-adds of the PyTorch network, or without torch of the graph."""
    if has_extra("train"):
        from edgecrack.models import Network, count_macs, count_parameters

        # The counts need no weights, so one exported file is enough.
        network = Network(model.card.architecture, card_at_size(model, side).preprocessing)
        return count_parameters(network), count_macs(network, side)
    if not has_extra("export"):
        log.info("Counting parameters and multiply-adds needs the [export] extra.")
        return None, None
    import onnx

    from edgecrack.deploy import counting

    graph = onnx.load_from_string(read_fp32_onnx(model) or model.read_onnx("fp16"))
    return counting.count_parameters(graph), counting.count_macs(graph, side)
