"""`edgecrack doctor`: what is installed, and the speed and parity of each engine that works."""

import logging
import platform
from dataclasses import dataclass
from importlib.metadata import distributions

import numpy as np

from edgecrack.engines import BACKENDS, EngineConfig, available_configs
from edgecrack.engines.benchmark import (
    FULL_HD,
    BenchmarkResult,
    Workload,
    benchmark_config,
    benchmark_frames,
)
from edgecrack.engines.isolated import IsolatedOnnxRuntime, ReferenceFailedError
from edgecrack.engines.reference import open_reference, predict_reference
from edgecrack.engines.selection import announce
from edgecrack.io.folders import find_model
from edgecrack_runtime import jetson
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import Parity
from edgecrack_runtime.store import StoredModel

PACKAGE_PREFIXES = ("edgecrack", "numpy", "av", "opencv", "onnx")
"""The packages to list, besides those that the backends name."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EngineStatus:
    works: bool
    detail: str
    """Its version and device, or why it does not work and what would fix that."""


@dataclass(frozen=True)
class Measurement:
    engine: str
    precision: str
    fps: float | None
    gpu_memory_mb: float | None
    parity: Parity | None
    passed: bool | None
    problem: str | None


@dataclass(frozen=True)
class DoctorResult:
    system: dict[str, str]
    packages: dict[str, str]
    engines: dict[str, EngineStatus]
    frame_size: list[int]
    input_size: list[int]
    measurements: list[Measurement]
    passed: bool | None
    """Nothing that ran missed its parity budget. None if the reference failed."""


def doctor() -> DoctorResult:
    """List what is installed, and run the bundled model in every engine that works."""
    model = find_model("bundled")
    announce("Checking", model, "in every engine and precision")
    if warning := jetson.offline_cores_warning():
        log.warning(warning)
    # As video comes, so that a run finds the TensorRT engines that are built here.
    workload = Workload(frame_size=FULL_HD, yuv_bits=8)
    frames, reference = benchmark_frames(model, workload), None
    crash = _onnxruntime_crash(model)
    try:
        reference = predict_reference(frames, open_reference(model))
    except ReferenceFailedError as error:
        log.warning(f"Parity was not measured. {error}")

    def measure(config: EngineConfig) -> Measurement:
        if crash and config.engine == "onnxruntime":
            result = BenchmarkResult(None, passed=None, problem=crash)
        else:
            result = benchmark_config(model, config, workload, frames=frames, reference=reference)
        return Measurement(
            *config,
            fps=result.fps,
            gpu_memory_mb=result.gpu_memory_mb,
            parity=result.parity,
            passed=result.passed,
            problem=result.problem,
        )

    measurements = [
        measure(config) for name in BACKENDS for config in available_configs(model, name)
    ]
    missed = any(each.passed is False for each in measurements)
    return DoctorResult(
        system=_system(),
        packages=_packages(),
        engines={name: _status(name, measurements) for name in BACKENDS},
        frame_size=list(FULL_HD),
        input_size=list(model.card.preprocessing.input_size(FULL_HD)),
        measurements=measurements,
        passed=not missed if reference or missed else None,
    )


def _onnxruntime_crash(model: StoredModel) -> str | None:
    """Tries it in another process first, because an abort in this one would end the report."""
    side = model.card.preprocessing.stride
    try:
        with IsolatedOnnxRuntime(model.read_onnx("fp32"), model.card) as engine:
            engine.logits(np.zeros((side, side, 3), np.float32))
    except ReferenceFailedError as error:
        return str(error)
    return None


def _status(engine: str, measurements: list[Measurement]) -> EngineStatus:
    try:
        description = BACKENDS[engine].describe()
    except EdgecrackError as error:
        return EngineStatus(False, str(error))
    problems = [each.problem for each in measurements if each.engine == engine]
    if problems and all(problems):
        return EngineStatus(False, f"{description}: {problems[0]}")
    return EngineStatus(True, description)


def _system() -> dict[str, str]:
    system = {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cores": str(cores()),
    }
    if jetson.is_jetson():
        system["jetson"] = jetson.release()
    return system


def _packages() -> dict[str, str]:
    """If a package is installed twice, gives the version that Python would import."""
    found = {
        str(each.name).lower().replace("_", "-"): each.version
        for each in reversed(list(distributions()))
    }
    prefixes = (*PACKAGE_PREFIXES, *(name for each in BACKENDS.values() for name in each.packages))
    return {name: found[name] for name in sorted(found) if name.startswith(prefixes)}
