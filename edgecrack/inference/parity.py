"""A finished run's parity: its sample of frames, compared with the reference."""

import logging
from dataclasses import replace

from edgecrack.engines import EngineConfig
from edgecrack.engines.deployment import describe_miss
from edgecrack.engines.reference import open_reference
from edgecrack.inference.results import RunResult
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.parity import BUDGETS, MIN_CENTRELINE_PX, Agreement, Parity, SkeletonizedMask
from edgecrack_runtime.sinks.sample import SampleSink
from edgecrack_runtime.statistics import TopologyMeans
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.view import View

log = logging.getLogger(__name__)


def with_parity(
    result: RunResult,
    sample: SampleSink,
    model: StoredModel,
    deployed: EngineConfig,
    *,
    size: int | None,
    view: View,
) -> RunResult:
    """A miss is left to the caller, who may be able to mend it."""
    if (opened := open_reference(model, size)) is None:
        log.warning("Parity was not measured: that needs the weights or the FP32 file.")
        return replace(result, parity=Parity(None, None, None, None, None, 0, None))
    agreement, means = Agreement(), {"deployed": TopologyMeans(), "reference": TopologyMeans()}
    with opened[1] as engine:
        expected = predict_masks(view.through(engine), sample.images())
        for *masks, frame_size in zip(sample.masks(), expected, sample.frame_sizes, strict=True):
            agreement.add(*map(SkeletonizedMask, masks))
            for mean, mask in zip(means.values(), masks, strict=True):
                mean.add(view.measure(mask, frame_size))
    parity = agreement.parity(opened[0], BUDGETS[deployed.precision])
    sample_topology = {name: mean.per_frame() for name, mean in means.items()}
    return replace(result, parity=parity, sample_topology=sample_topology)


def warn_of_parity(parity: Parity, deployed: EngineConfig) -> None:
    if parity.reference and parity.passed is None:
        log.warning(
            f"Parity is unproven: there are under {MIN_CENTRELINE_PX} pixels of crack "
            f"centreline in the {parity.frames} frames compared."
        )
    elif parity.passed is False:
        advice = {
            "fp32": "Try another --engine",
            "int8": "Use --precision auto, or export with --int8 and this footage as --calibration",
        }.get(deployed.precision, "Use --precision auto")
        log.warning(f"{describe_miss(deployed)}. {advice}.")
