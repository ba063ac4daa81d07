"""Which engine and precision run a model. One that is named never changes."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from edgecrack.engines import BACKENDS, PRECISIONS, EngineConfig, available_configs, file_for
from edgecrack.engines.backends import gpu_unused_reason
from edgecrack.engines.benchmark import BenchmarkResult, Workload, benchmark_configs
from edgecrack.io.folders import model_label
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.store import StoredModel

log = logging.getLogger(__name__)

EAGER = EngineConfig("torch", "fp32")
WORTHWHILE_GAIN = 1.05
"""A less exact precision must be this much faster; less is within the noise of a trial."""


@dataclass(frozen=True)
class Selection:
    choice: EngineConfig
    missed_parity: bool = False
    passed_over: tuple[str, ...] = ()


def select_engine(
    model: StoredModel,
    engine: str,
    precision: str,
    workload: Workload,
    *,
    after: EngineConfig | None = None,
) -> Selection:
    """`after` has missed parity on the user's footage, so only a more exact precision will do."""
    matching = more_exact(model, engine, after) if after else _matching(model, engine, precision)
    decision = _decide(model, matching, precision, workload)
    if engine == "auto" and model.onnx_files and (reason := gpu_unused_reason()):
        return replace(decision, passed_over=(f"TensorRT is not used. {reason}",))
    return decision


def more_exact(model: StoredModel, engine: str, than: EngineConfig) -> list[EngineConfig]:
    precisions = PRECISIONS[: PRECISIONS.index(than.precision)]
    return [
        choice
        for choice in available_configs(model, engine)
        if choice.precision in precisions and not _missed_at_export(model, choice)
    ]


def _decide(
    model: StoredModel, matching: list[EngineConfig], precision: str, workload: Workload
) -> Selection:
    sound = [choice for choice in matching if not _missed_at_export(model, choice)]
    # Naming a precision, or the one file that holds it, overrules the gate.
    insisted = precision != "auto" or model.path.is_file()
    candidates = sound or (matching if insisted else [])
    if len(candidates) == 1 and insisted:
        return Selection(candidates[0], missed_parity=not sound)

    trials: dict[EngineConfig, BenchmarkResult] = {}
    for _, rank in groupby(sorted(candidates, key=_rank), key=_rank):
        if (equals := list(rank)) == [EAGER]:
            return Selection(EAGER, passed_over=_passed_over(trials))
        trials |= benchmark_configs(model, equals, workload)
        if best := fastest({c: trial for c, trial in trials.items() if trial.passed is not False}):
            return Selection(best, not sound, _passed_over(trials))
    if insisted and (best := fastest(trials)):
        return Selection(best, missed_parity=True)
    for choice, trial in trials.items():
        if trial.problem:
            raise EdgecrackError(f"{model_label(model)} cannot run as {choice}. {trial.problem}")
    raise EdgecrackError(
        f"Every exported file of {model_label(model)} missed its parity budget. Export it again, "
        "or name a --precision to run one all the same."
    )


def _rank(choice: EngineConfig) -> int:
    return BACKENDS[choice.engine].rank(choice.precision)


def _passed_over(trials: Mapping[EngineConfig, BenchmarkResult]) -> tuple[str, ...]:
    """A user who has a GPU should hear why an engine for it is left out."""
    return tuple(
        f"{choice} is not used. {trial.problem or 'It missed its parity budget.'}"
        for choice, trial in trials.items()
        if (trial.problem or trial.passed is False)
        and BACKENDS[choice.engine].builds_for_frame_size
    )


def fastest(trials: Mapping[EngineConfig, BenchmarkResult]) -> EngineConfig | None:
    times = {choice: t.ms_per_frame for choice, t in trials.items() if t.ms_per_frame is not None}
    near_best = [c for c, ms in times.items() if ms <= WORTHWHILE_GAIN * min(times.values())]
    return min(near_best, key=lambda c: (PRECISIONS.index(c.precision), times[c]), default=None)


def _missed_at_export(model: StoredModel, choice: EngineConfig) -> bool:
    record = model.card.exports.get(file_for(choice))
    return record is not None and record.parity.passed is False


def _matching(model: StoredModel, engine: str, precision: str) -> list[EngineConfig]:
    for kind, value, known in (("engine", engine, BACKENDS), ("precision", precision, PRECISIONS)):
        if value != "auto" and value not in known:
            raise EdgecrackError(
                f"The {kind} {value!r} is not known. Choose from auto, {', '.join(known)}."
            )
    if engine != "auto":
        BACKENDS[engine].identity()
        if precision != "auto" and precision not in (offered := BACKENDS[engine].runs_from()):
            raise EdgecrackError(
                f"The engine {engine} does not run {precision}; it offers {', '.join(offered)}."
            )
    matching = [
        choice
        for choice in available_configs(model, engine)
        if precision in ("auto", choice.precision)
    ]
    if not matching:
        raise EdgecrackError(_why_none(model, engine, precision))
    return matching


def _why_none(model: StoredModel, engine: str, precision: str) -> str:
    label = model_label(model)
    if engine == "torch" and model.weights_file:
        return f"PyTorch runs {precision} only on an NVIDIA GPU, and this computer has none."
    if engine == "torch":
        return f"The torch engine needs a model folder with its weights, and {label} has none."
    if model.path.is_file():
        return f"{label} holds {', '.join(model.onnx_files)}, and cannot run as {precision} here."
    if engine == "auto" and precision in ("auto", "fp32") and not model.onnx_files:
        require_extra("train", f"{label} is not exported yet, and running it from its weights")
    if precision == "bf16" and "fp32" in model.onnx_files:
        return "bf16 needs OpenVINO, which is not installed on this computer."
    wanted = precision if precision in ("fp16", "int8") else "fp32"
    flag = "" if wanted == "fp32" else f" --{wanted}"
    command = f"edgecrack export --model {shlex.quote(label)}{flag}"
    return f"{label} has no {wanted} ONNX file. Make it with `{command}`."


# What is said of a model before work with it starts.


def announce(verb: str, model: StoredModel, how: str) -> None:
    log.info(f"{verb} {model_label(model)} ({model.card.architecture.name}) {how}.")
    if model.card.rendered_only:
        log.warning("This model has seen rendered roads only, so do not trust it on real ones.")


def announce_run(model: StoredModel, decision: Selection) -> None:
    announce("Running", model, f"on {decision.choice}")
    if decision.missed_parity:
        log.warning(f"{decision.choice} missed its parity budget, and runs only as it was named.")
    for reason in decision.passed_over:
        log.warning(reason)
