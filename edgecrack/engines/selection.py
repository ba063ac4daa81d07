"""Selects the engine and precision that run a model. What the user names is never replaced."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from edgecrack.engines import BACKENDS, PRECISIONS, EngineConfig, available_configs, model_file
from edgecrack.engines.backends import tensorrt_unavailable_reason
from edgecrack.engines.benchmark import BenchmarkResult, Workload, benchmark_configs
from edgecrack.io.folders import model_label
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.store import StoredModel

log = logging.getLogger(__name__)

EAGER = EngineConfig("torch", "fp32")
MIN_SPEEDUP = 1.05
"""A lower precision must be this much faster. A smaller gain is within a benchmark's noise."""


@dataclass(frozen=True)
class Selection:
    config: EngineConfig
    missed_parity: bool = False
    """It is outside its parity budget, and runs only because the user named it."""
    warnings: tuple[str, ...] = ()
    """Why an engine for the GPU is not used."""


def select_engine(
    model: StoredModel,
    engine: str,
    precision: str,
    workload: Workload,
    *,
    after: EngineConfig | None = None,
) -> Selection:
    """`after` has missed parity on the user's footage, so only a higher precision is considered."""
    if after:
        matching = more_precise_configs(model, engine, after)
    else:
        matching = _matching_configs(model, engine, precision)
    selection = _select(model, matching, precision, workload)
    if engine == "auto" and model.onnx_files and (reason := tensorrt_unavailable_reason()):
        return replace(selection, warnings=(f"TensorRT is not used. {reason}",))
    return selection


def more_precise_configs(model: StoredModel, engine: str, than: EngineConfig) -> list[EngineConfig]:
    precisions = PRECISIONS[: PRECISIONS.index(than.precision)]
    return [
        config
        for config in available_configs(model, engine)
        if config.precision in precisions and not _missed_at_export(model, config)
    ]


def fastest(results: Mapping[EngineConfig, BenchmarkResult]) -> EngineConfig | None:
    """The fastest, unless a higher precision is within MIN_SPEEDUP of it."""
    times = {config: r.ms_per_frame for config, r in results.items() if r.ms_per_frame is not None}
    near_best = [c for c, ms in times.items() if ms <= MIN_SPEEDUP * min(times.values())]
    return min(near_best, key=lambda c: (PRECISIONS.index(c.precision), times[c]), default=None)


def announce(verb: str, model: StoredModel, how: str) -> None:
    """Logs the first line of a command, which names the model."""
    log.info(f"{verb} {model_label(model)} ({model.card.architecture.name}) {how}.")
    if model.card.rendered_only:
        log.warning("This model has seen rendered roads only, so do not trust it on real ones.")


def announce_run(model: StoredModel, selection: Selection) -> None:
    announce("Running", model, f"on {selection.config}")
    if selection.missed_parity:
        log.warning(f"{selection.config} missed its parity budget, but runs as you asked.")
    for reason in selection.warnings:
        log.warning(reason)


def _select(
    model: StoredModel, matching: list[EngineConfig], precision: str, workload: Workload
) -> Selection:
    passing = [config for config in matching if not _missed_at_export(model, config)]
    # Naming a precision, or the one file that holds it, overrides the parity gate.
    forced = precision != "auto" or model.path.is_file()
    candidates = passing or (matching if forced else [])
    if len(candidates) == 1 and forced:
        return Selection(candidates[0], missed_parity=not passing)

    results: dict[EngineConfig, BenchmarkResult] = {}
    for _, peers in groupby(sorted(candidates, key=_priority), key=_priority):
        if (group := list(peers)) == [EAGER]:
            return Selection(EAGER, warnings=_gpu_warnings(results))
        results |= benchmark_configs(model, group, workload)
        if best := fastest({c: r for c, r in results.items() if r.passed is not False}):
            return Selection(best, missed_parity=not passing, warnings=_gpu_warnings(results))
    if forced and (best := fastest(results)):
        return Selection(best, missed_parity=True)
    for config, result in results.items():
        if result.problem:
            raise EdgecrackError(f"{model_label(model)} cannot run as {config}. {result.problem}")
    raise EdgecrackError(
        f"Every exported file of {model_label(model)} missed its parity budget. Export it again, "
        "or pass --precision to run one anyway."
    )


def _priority(config: EngineConfig) -> int:
    return BACKENDS[config.engine].priority(config.precision)


def _gpu_warnings(results: Mapping[EngineConfig, BenchmarkResult]) -> tuple[str, ...]:
    """A user who has a GPU should be told why an engine for it is not used."""
    return tuple(
        f"{config} is not used. {result.problem or 'It missed its parity budget.'}"
        for config, result in results.items()
        if (result.problem or result.passed is False)
        and BACKENDS[config.engine].builds_for_frame_size
    )


def _missed_at_export(model: StoredModel, config: EngineConfig) -> bool:
    record = model.card.exports.get(model_file(config))
    return record is not None and record.parity.passed is False


def _matching_configs(model: StoredModel, engine: str, precision: str) -> list[EngineConfig]:
    for option, value, known in (
        ("engine", engine, BACKENDS),
        ("precision", precision, PRECISIONS),
    ):
        if value != "auto" and value not in known:
            raise EdgecrackError(
                f"The {option} {value!r} is not known. Choose from auto, {', '.join(known)}."
            )
    if engine != "auto":
        BACKENDS[engine].describe()
        if precision != "auto" and precision not in (offered := BACKENDS[engine].model_files()):
            raise EdgecrackError(
                f"The engine {engine} does not run {precision}; it offers {', '.join(offered)}."
            )
    matching = [c for c in available_configs(model, engine) if precision in ("auto", c.precision)]
    if not matching:
        raise EdgecrackError(_explain_no_match(model, engine, precision))
    return matching


def _explain_no_match(model: StoredModel, engine: str, precision: str) -> str:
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
