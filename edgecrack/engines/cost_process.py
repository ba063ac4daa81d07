"""The program that `costs` starts. Its frames and its result lie in its working folder."""

import json
import logging
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from edgecrack.engines import EngineConfig, open_engine
from edgecrack.engines.costs import COST_FILE, FRAMES_FILE, Cost
from edgecrack_runtime.arrays import RgbImage, size_of
from edgecrack_runtime.engines import Engine, predict_masks
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json
from edgecrack_runtime.store import StoredModel, open_model

ROUNDS = 4
"""The best counts: the first warms up, and other programs only ever add time."""


def measure(
    model: StoredModel, choice: EngineConfig, frames: Sequence[RgbImage], round_s: float
) -> Cost:
    size = size_of(frames[0])
    with open_engine(model, choice, size=size.width) as engine:
        engine.prepare(size)
        fps = max(_fps(engine, frames, round_s) for _ in range(ROUNDS))
        peak_rss_mb, gpu_memory_mb = peak_rss_bytes() / 1e6, engine.gpu_memory_mb()
    with open_engine(model, choice, size=size.width, streaming=False) as engine:
        engine.prepare(size)
        latency_ms = min(_latency_ms(engine, frames, round_s) for _ in range(ROUNDS))
    return Cost(choice.engine, choice.precision, peak_rss_mb, gpu_memory_mb, latency_ms, fps)


def peak_rss_bytes() -> int:
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    elif sys.platform == "linux":  # noqa: RET505  (mypy needs the chain.)
        # Not getrusage, whose figure starts at the size of the parent process.
        status = Path("/proc/self/status").read_bytes()
        peak_kib = status.partition(b"VmHWM:")[2].split()[:1]
        return 1024 * int(peak_kib[0]) if peak_kib else psutil.Process().memory_info().rss
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _fps(engine: Engine, frames: Sequence[RgbImage], round_s: float) -> float:
    started_s = time.perf_counter()
    done = sum(1 for _ in predict_masks(engine, _for_a_while(frames, round_s, engine.slots)))
    return done / (time.perf_counter() - started_s)


def _latency_ms(engine: Engine, frames: Sequence[RgbImage], round_s: float) -> float:
    times_s = []
    for frame in _for_a_while(frames, round_s, 1):
        started_s = time.perf_counter()
        engine.submit(frame)
        engine.collect()
        times_s.append(time.perf_counter() - started_s)
    return 1000 * statistics.median(times_s)


def _for_a_while(frames: Sequence[RgbImage], seconds: float, slots: int) -> Iterator[RgbImage]:
    """A whole number of frames for each slot, so that none idles at the end."""
    end_s = time.perf_counter() + seconds
    for count, frame in enumerate(cycle(frames), start=1):
        yield frame
        if count % slots == 0 and time.perf_counter() >= end_s:
            return


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgecrack_runtime").setLevel(request["log_level"])
    chosen = EngineConfig(*request["choice"])
    with suppress(KeyboardInterrupt):
        try:
            stored = open_model(Path(request["model"]))
            cost = measure(stored, chosen, list(np.load(FRAMES_FILE)), request["round_s"])
        except EdgecrackError as error:
            cost = Cost(chosen.engine, chosen.precision, problem=str(error))
        write_json(Path(COST_FILE), asdict(cost))
