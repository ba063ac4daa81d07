"""Checks the driver layer and the ring on a real GPU, with copies in place of a network.

    python -m tools.gpu.ring cuda-bindings|pycuda

Needs neither TensorRT nor PyAV. Prints one line of JSON.
"""

import json
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from typing import Any

import numpy as np

from edgecrack_runtime.engines.cuda import open_driver
from edgecrack_runtime.engines.cuda.driver import Address, Bytes, Driver, Stream, no_driver_error
from edgecrack_runtime.engines.cuda.ring import STREAMING_SLOTS, Ring
from edgecrack_runtime.errors import EdgecrackError

MODULES = {"cuda-bindings": "cuda", "pycuda": "pycuda"}
FRAMES = 300
FRAME_BYTES = 1920 * 1080 * 3
RESULT_BYTES = 672 * 384
PASSES = 32
"""Copies of the frame on the GPU, so that the stand-in takes about as long as an upload."""


def check_ring(driver_name: str | None) -> dict[str, Any]:
    """The speeds are the ring's around a stand-in, and say nothing of any network."""
    # Windows onto one run of noise: all differ, and making them costs nothing.
    noise = np.random.default_rng(0).integers(0, 256, FRAME_BYTES + 64 * FRAMES, np.uint8)
    frames = [noise[64 * index :][:FRAME_BYTES] for index in range(FRAMES)]
    driver = open_driver(driver_name)
    before_mb = _free_mb(driver)
    runs = [
        _run(driver, frames, slots, graphs)
        for graphs in (False, True)
        for slots in (1, STREAMING_SLOTS)
    ]
    return {
        "driver": driver_name,
        "gpu": str(driver.gpu),
        "frames": FRAMES,
        "passed": not any(run["wrong_results"] for run in runs),
        "capture_worked": all(run["captured"] for run in runs if run["graphs_asked"]),
        "runs": runs,
        "free_mb_before": before_mb,
        "free_mb_after": _free_mb(driver),
    }


def _run(driver: Driver, frames: Sequence[Bytes], slots: int, graphs: bool) -> dict[str, Any]:
    def stand_in(source: Address, target: Address, stream: Stream) -> None:
        """Shared scratch memory, like an execution context's, reveals frames that run at once."""
        for _ in range(PASSES):
            driver.copy(source, scratch, FRAME_BYTES, stream)
        # The tail is the last to arrive, so it shows work that starts before its upload ends.
        driver.copy(Address(scratch + FRAME_BYTES - RESULT_BYTES), target, RESULT_BYTES, stream)

    with driver.current(), ExitStack() as stack:
        scratch = stack.enter_context(driver.device_memory(FRAME_BYTES))
        ring = Ring(driver, stand_in, FRAME_BYTES, RESULT_BYTES, slots)
        stack.callback(ring.close)
        stack.callback(ring.stop)
        _push(driver, ring, frames[:slots], slots)
        captured = graphs and ring.capture()
        with ThreadPoolExecutor(1) as thread:
            started_s = time.perf_counter()
            wrong, work_ms = thread.submit(_push, driver, ring, frames, slots).result()
            seconds = time.perf_counter() - started_s
        return {
            "slots": slots,
            "graphs_asked": graphs,
            "captured": captured,
            "wrong_results": wrong,
            "fps": round(len(frames) / seconds, 1),
            "work_ms": round(work_ms, 3),
            "free_mb": _free_mb(driver),
        }


def _push(driver: Driver, ring: Ring, frames: Sequence[Bytes], slots: int) -> tuple[int, float]:
    """How many results are wrong or out of order, and the work's mean time on the GPU."""
    wrong, total_ms = 0, 0.0
    for index in range(len(frames) + slots):
        with driver.current():
            if index >= slots:
                result, work_ms = ring.collect()
                wrong += not np.array_equal(result, frames[index - slots][-RESULT_BYTES:])
                total_ms += work_ms
            if index < len(frames):
                ring.submit([frames[index]], RESULT_BYTES)
    return wrong, total_ms / len(frames)


def _free_mb(driver: Driver) -> float:
    with driver.current():
        return round(driver.free_bytes() / 2**20, 1)


def check_if_present(name: str) -> dict[str, Any]:
    if not find_spec(MODULES[name]):
        return {"passed": None, "problem": f"{name} is not installed."}
    try:
        return check_ring(name)
    except EdgecrackError as error:
        no_gpu = str(error) == str(no_driver_error())
        return {"passed": None if no_gpu else False, "problem": str(error)}


if __name__ == "__main__":
    print(json.dumps(check_if_present(sys.argv[1])))
