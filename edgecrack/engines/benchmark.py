"""How each engine and precision does on this computer: measured once, then cached."""

import json
import logging
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from edgecrack.engines import BACKENDS, EngineConfig, card_at, file_for, open_engine
from edgecrack.engines.backends import WEIGHTS
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import RgbImage, Size, size_of
from edgecrack_runtime.engines import (
    Engine,
    NotFiniteError,
    UnbuildableError,
    ms_per_frame,
    predict_masks,
)
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import cache_folder, sha256, write_json
from edgecrack_runtime.jetson import offline_cores_warning
from edgecrack_runtime.parity import BUDGETS, Parity, Reference
from edgecrack_runtime.progress import track
from edgecrack_runtime.store import StoredModel

log = logging.getLogger(__name__)

WARNINGS_FILE = "warnings.txt"
"""Where the other process leaves its warnings, for this one to log."""


@dataclass(frozen=True)
class Workload:
    size: int | None = None
    """`--size`. An engine that wins at one size can lose by half at another."""
    frame_size: Size | None = None
    """None where frames may come in any size."""

    def for_engine(self, engine: str) -> "Workload":
        """Without what makes no difference to it, so that another video needs no new trial."""
        return self if BACKENDS[engine].builds_for_frame_size else Workload(self.size)


@dataclass(frozen=True)
class BenchmarkResult:
    ms_per_frame: float | None
    passed: bool | None
    problem: str | None = None
    """Why it could not run."""
    lasting: bool = True
    """False if it deserves another try at the next start, as after a GPU was out of memory."""


def benchmark_configs(
    model: StoredModel, choices: Sequence[EngineConfig], workload: Workload
) -> dict[EngineConfig, BenchmarkResult]:
    known = {choice: trial for choice in choices if (trial := _recall(model, choice, workload))}
    untried = [choice for choice in choices if choice not in known]
    engines = sorted({choice.engine for choice in untried})
    # A build draws a progress bar of its own.
    builds = any(BACKENDS[engine].builds_for_frame_size for engine in engines)
    for engine in engines if builds else track(engines, "Timing engines, once"):
        own = [choice for choice in untried if choice.engine == engine]
        known |= try_apart(model, own, workload.for_engine(engine))
    return known


def cache_result(
    model: StoredModel, choice: EngineConfig, workload: Workload, trial: BenchmarkResult
) -> None:
    file = _cache_file(model, choice, workload)
    with suppress(OSError):  # Without a cache, each start is merely slower.
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, asdict(trial))


def try_apart(
    model: StoredModel, choices: Sequence[EngineConfig], workload: Workload
) -> dict[EngineConfig, BenchmarkResult]:
    """In another process, so that the engines that lose take none of this one's memory."""
    request = {
        "model": str(model.path.absolute()),
        "choices": choices,
        "log_level": logging.getLogger("edgecrack_runtime").getEffectiveLevel(),
        **asdict(workload),
    }
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as empty:
        command = [sys.executable, "-m", "edgecrack.engines.trial_process", json.dumps(request)]
        status = subprocess.run(command, cwd=empty, stdout=subprocess.DEVNULL, check=False)
        reports = {file.stem: json.loads(file.read_bytes()) for file in Path(empty).glob("*.json")}
        for file in Path(empty).glob(WARNINGS_FILE):
            for line in file.read_text(encoding="utf-8").splitlines():
                log.warning(line)
    trials = {c: BenchmarkResult(**reports[c.precision]) for c in choices if c.precision in reports}
    for choice, trial in trials.items():
        if trial.lasting:
            cache_result(model, choice, workload, trial)
    if unreported := [choice for choice in choices if choice not in trials]:
        crashed, *untried = unreported
        problem = f"It crashed ({status.returncode}). {offline_cores_warning()}".strip()
        trials[crashed] = BenchmarkResult(None, None, problem, lasting=False)
        trials |= try_apart(model, untried, workload) if untried else {}
    return trials


def _recall(model: StoredModel, choice: EngineConfig, workload: Workload) -> BenchmarkResult | None:
    file = _cache_file(model, choice, workload)
    with suppress(OSError, ValueError, TypeError, RecursionError):
        match trial := BenchmarkResult(**json.loads(file.read_bytes())):
            case BenchmarkResult(int() | float() as ms, bool() | None, None) if 0 < ms < 1e9:
                return trial
            case BenchmarkResult(None, False | None, str()):
                return trial
    return None


def _cache_file(model: StoredModel, choice: EngineConfig, workload: Workload) -> Path:
    file = file_for(choice)
    key = (
        sha256(model.read_weights() if file == WEIGHTS else model.read_onnx(file)),
        card_at(model, workload.size).preprocessing.size,
        workload.for_engine(choice.engine).frame_size,
        choice,
        BACKENDS[choice.engine].identity(),
        (platform.node(), platform.machine(), cores()),
    )
    return cache_folder() / "trials" / f"{sha256(json.dumps(key).encode())[:32]}.json"


# Times an engine, and checks it on rendered roads.

FRAMES = 8
FULL_HD = Size(1920, 1080)


@dataclass(frozen=True)
class Outcome:
    trial: BenchmarkResult
    parity: Parity | None = None
    gpu_memory_mb: float | None = None


def trial_frames(model: StoredModel, workload: Workload) -> list[RgbImage]:
    """Of the workload's size; else of the size that the network gets from a 16:9 camera."""
    size = workload.frame_size or card_at(model, workload.size).preprocessing.input_size(FULL_HD)
    return [render_road(seed, size)[0] for seed in range(FRAMES)]


def reference_on(frames: Sequence[RgbImage], opened: tuple[str, Engine] | None) -> Reference | None:
    if opened is None:
        return None
    with opened[1] as engine:
        return Reference(opened[0], list(predict_masks(engine, frames)))


def try_out(
    model: StoredModel,
    choice: EngineConfig,
    workload: Workload,
    frames: Sequence[RgbImage],
    reference: Reference | None,
) -> Outcome:
    builds = BACKENDS[choice.engine].builds_for_frame_size
    try:
        with open_engine(model, choice, size=workload.size) as engine:
            if workload.frame_size or not builds:
                engine.prepare(size_of(frames[0]))
            masks = list(predict_masks(engine, frames))
            parity = reference.compare(masks, BUDGETS[choice.precision]) if reference else None
            trial = BenchmarkResult(ms_per_frame(engine, frames), parity.passed if parity else None)
            return Outcome(trial, parity, engine.gpu_memory_mb())
    except NotFiniteError as error:
        return Outcome(BenchmarkResult(None, False, str(error)))
    except EdgecrackError as error:
        lasting = isinstance(error, UnbuildableError) or not builds
        return Outcome(BenchmarkResult(None, None, str(error), lasting))
