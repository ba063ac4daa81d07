"""What each engine and precision costs in memory and time, each in a process of its own."""

import json
import logging
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgecrack.engines import BACKENDS, EngineConfig
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.progress import track
from edgecrack_runtime.store import StoredModel

FRAMES = 4
ROUND_S = 0.5
FRAMES_FILE, COST_FILE = "frames.npy", "cost.json"


@dataclass(frozen=True)
class Cost:
    engine: str
    precision: str
    peak_rss_mb: float | None = None
    gpu_memory_mb: float | None = None
    latency_ms: float | None = None
    fps: float | None = None
    problem: str | None = None
    """Why it could not run."""


def costs_of(model: StoredModel, choices: Sequence[EngineConfig], side: int) -> list[Cost]:
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as name:
        folder = Path(name)
        # Rendered here, so that the renderer's memory is not the peak of a small model.
        np.save(folder / FRAMES_FILE, [render_road(n, Size(side, side))[0] for n in range(FRAMES)])

        def cost(choice: EngineConfig) -> Cost:
            # A build takes far more memory than running does, so a first process fills the cache.
            builds = BACKENDS[choice.engine].builds_for_frame_size
            if builds and (built := _measure_apart(model, choice, 0, folder)).problem:
                return built
            return _measure_apart(model, choice, ROUND_S, folder)

        # A build draws a progress bar of its own.
        quiet = any(BACKENDS[choice.engine].builds_for_frame_size for choice in choices)
        return [cost(choice) for choice in (choices if quiet else track(choices, "Measuring"))]


def _measure_apart(model: StoredModel, choice: EngineConfig, round_s: float, folder: Path) -> Cost:
    request = {
        "model": str(model.path.absolute()),
        "choice": choice,
        "round_s": round_s,
        "log_level": logging.getLogger("edgecrack_runtime").getEffectiveLevel(),
    }
    report = folder / COST_FILE
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", "edgecrack.engines.cost_process", json.dumps(request)]
    status = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False)
    if not report.exists():
        return Cost(choice.engine, choice.precision, problem=f"It crashed ({status.returncode}).")
    return Cost(**json.loads(report.read_bytes()))
