"""A finished run, held against the reference on the frames that it kept."""

import logging
from dataclasses import replace

from edgecrack.engines import Choice
from edgecrack.engines.reference import open_reference
from edgecrack.running.summary import RunResult
from edgecrack_runtime.engines import masks_of
from edgecrack_runtime.parity import BUDGETS, MIN_CENTRELINE_PX, Parity, Reference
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
    if (opened := open_reference(model, size)) is None:
        log.warning("Parity was not measured: that needs the weights or the FP32 file.")
        return replace(result, parity=Parity(None, None, None, None, None, 0, None))
    with opened[1] as engine:
        reference = Reference(opened[0], list(masks_of(view.through(engine), sample.images())))
    masks = list(sample.masks())
    budget = BUDGETS[deployed.precision]
    parity = reference.compare(masks, budget)
    if parity.passed is None:
        log.warning(
            f"Parity is unproven: the reference found under {MIN_CENTRELINE_PX} pixels of crack "
            f"centreline in the {parity.frames} frames compared."
        )
    elif not parity.passed:
        advice = "Use --precision fp32"
        if deployed.precision == "int8":
            advice += ", or export with --int8 and this footage as --calibration"
        log.warning(f"On this footage {deployed} misses its parity budget ({budget}). {advice}.")
    sample_topology = {
        name: TopologyMeans(map(view.measure, each, sample.frame_sizes)).per_frame()
        for name, each in (("deployed", masks), ("reference", reference.masks))
    }
    return replace(result, parity=parity, sample_topology=sample_topology)
