"""`edgecrack bench`."""

import logging
from dataclasses import dataclass
from pathlib import Path

from edgecrack.engines import BACKENDS, available_configs, card_at
from edgecrack.engines.backends import gpu_unused_reason
from edgecrack.engines.costs import Cost, costs_of
from edgecrack.engines.selection import announce
from edgecrack.io.folders import find_model, model_label
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.errors import EdgecrackError, require_extra

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


@dataclass(frozen=True)
class BenchResult:
    format_version: int
    model: str
    arch: str
    input_size: list[int]
    cores: int
    parameters: int
    multiply_adds: int
    measurements: list[Cost]


def bench(model: str | Path = "bundled", *, size: int | None = None) -> BenchResult:
    """Count a model's arithmetic, and measure it in every engine and precision that works."""
    require_extra("train", "Benchmarking")
    from edgecrack.models import Network, count_macs, count_parameters

    stored = find_model(model)
    card = card_at(stored, size)
    side = card.preprocessing.size
    announce("Measuring", stored, "in every engine and precision")
    if not stored.onnx_files:
        log.info("It is not exported yet, so only PyTorch can run it.")
    elif reason := gpu_unused_reason():
        log.warning(f"TensorRT is not used. {reason}")

    # The counts need no weights, so one exported file is enough.
    network = Network(card.architecture, card.preprocessing)
    choices = [choice for name in BACKENDS for choice in available_configs(stored, name)]
    costs = costs_of(stored, choices, side)
    if all(cost.problem for cost in costs):
        reason = f" {costs[0].problem}" if costs else ""
        raise EdgecrackError(f"No engine on this computer runs {model_label(stored)}.{reason}")
    return BenchResult(
        format_version=FORMAT_VERSION,
        model=model_label(stored),
        arch=card.architecture.name,
        input_size=[side, side],
        cores=cores(),
        parameters=count_parameters(network),
        multiply_adds=count_macs(network, side),
        measurements=costs,
    )
