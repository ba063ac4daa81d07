"""A finished run, held against the reference on the frames that it kept."""

import logging
from dataclasses import replace

from edgecrack.engines import Choice
from edgecrack.engines.reference import open_reference
from edgecrack.running.summary import RunResult
from edgecrack_runtime.engines import masks_of
from edgecrack_runtime.parity import BUDGETS, MIN_CENTRELINE_PX, Agreement, Parity, Traced
from edgecrack_runtime.sinks.sample import SampleSink
from edgecrack_runtime.statistics import TopologyMeans
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.view import View

log = logging.getLogger(__name__)


def with_parity(
    result: RunResult,
    model: StoredModel,
    deployed: Choice,
    size: int | None,
    view: View,
    sample: SampleSink,
) -> RunResult:
    """A miss is left to the caller, who may be able to mend it."""
    if (opened := open_reference(model, size)) is None:
        log.warning("Parity was not measured: that needs the weights or the FP32 file.")
        return replace(result, parity=Parity(None, None, None, None, None, 0, None))
    agreement, means = Agreement(), {"deployed": TopologyMeans(), "reference": TopologyMeans()}
    with opened[1] as engine:
        expected = masks_of(view.through(engine), sample.images())
        for *masks, frame_size in zip(sample.masks(), expected, sample.frame_sizes, strict=True):
            agreement.add(*map(Traced, masks))
            for mean, mask in zip(means.values(), masks, strict=True):
                mean.add(view.measure(mask, frame_size))
    parity = agreement.parity(opened[0], BUDGETS[deployed.precision])
    sample_topology = {name: mean.per_frame() for name, mean in means.items()}
    return replace(result, parity=parity, sample_topology=sample_topology)


def warn_of(parity: Parity, deployed: Choice) -> None:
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
        budget = BUDGETS[deployed.precision]
        log.warning(f"On this footage {deployed} misses its parity budget ({budget}). {advice}.")
