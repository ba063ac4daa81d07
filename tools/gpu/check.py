"""Everything that only a real NVIDIA GPU can show, in one command.

    python -m tools.gpu.check [--model M] > report.json

It runs the ring buffer on both CUDA libraries, with and without CUDA graphs, then PyTorch on
CUDA and TensorRT, if present, in each precision: parity against PyTorch on the CPU, and speed and
memory against eager PyTorch on the same GPU. What cannot run is reported with the reason.
Exits 1 if there is no GPU, or if something that ran failed.
"""

import json
import logging
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from typing import Any

import click
import torch

from edgecrack.engines import BACKENDS, EngineConfig, available_configs, open_engine
from edgecrack.engines.benchmark import FULL_HD, Workload, benchmark_frames
from edgecrack.engines.reference import open_reference, predict_reference
from edgecrack.io.folders import find_model
from edgecrack.models.weights import load_network
from edgecrack_runtime.arrays import RgbImage, Size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import BUDGETS
from edgecrack_runtime.store import StoredModel
from tools.gpu.ring import check_ring

DRIVER_MODULES = {"cuda-bindings": "cuda", "pycuda": "pycuda"}
SQUARE = Workload(512, Size(512, 512))
CAMERA = Workload(672, FULL_HD)
FRAMES = 400


def median_fps(push: Callable[[], object]) -> float:
    push()
    rates = []
    for _ in range(5):
        started_s = time.perf_counter()
        push()
        rates.append(FRAMES / (time.perf_counter() - started_s))
    return statistics.median(rates)


def time_eager(model: StoredModel, frame: RgbImage) -> dict[str, float]:
    """As papers time it: the network alone, on a tensor that is already on the GPU."""
    network = load_network(model).cuda()
    image = torch.from_numpy(frame).cuda().permute(2, 0, 1)[None].float().contiguous()

    def push() -> None:
        with torch.inference_mode():
            for _ in range(FRAMES):
                network(image)
        torch.cuda.synchronize()

    return {"fps": median_fps(push), "gpu_memory_mb": torch.cuda.max_memory_reserved() / 1e6}


def measure(
    model: StoredModel, configs: Sequence[EngineConfig], workload: Workload
) -> dict[str, Any]:
    """An engine's time includes the upload, the preprocessing and the mask's download."""
    frames = benchmark_frames(model, workload)
    reference = predict_reference(frames, open_reference(model, workload.size))
    assert reference and workload.frame_size
    many = [frames[index % len(frames)] for index in range(FRAMES)]
    report: dict[str, Any] = {}
    for config in configs:
        torch.cuda.empty_cache()
        try:
            with open_engine(model, config, size=workload.size) as engine:
                unprepared = list(predict_masks(engine, frames))
                engine.prepare(workload.frame_size)
                prepared = list(predict_masks(engine, frames))
                parities = [
                    reference.compare(masks, BUDGETS[config.precision])
                    for masks in (prepared, unprepared)
                ]
                report[str(config)] = {
                    "passed": all(parity.passed for parity in parities),
                    "parity": asdict(parities[0]),
                    "parity_unprepared": asdict(parities[1]),
                    "fps": median_fps(lambda: sum(1 for _ in predict_masks(engine, many))),
                    "gpu_memory_mb": engine.gpu_memory_mb(),
                }
        except EdgecrackError as error:
            report[str(config)] = {"passed": False, "problem": str(error)}
    return report


def check_driver(name: str) -> dict[str, Any]:
    if not find_spec(DRIVER_MODULES[name]):
        return {"passed": None, "problem": "It is not installed."}
    try:
        return check_ring(name)
    except EdgecrackError as error:
        return {"passed": False, "problem": str(error)}


@click.command(help=__doc__)
@click.option("--model", "model_name", default="bundled", show_default=True)
def main(model_name: str) -> None:
    if not torch.cuda.is_available():
        raise click.ClickException("PyTorch finds no CUDA device. `edgecrack doctor` says more.")
    logging.basicConfig(format="%(message)s")
    for name in ("edgecrack", "edgecrack_runtime"):
        logging.getLogger(name).setLevel(logging.INFO)
    model = find_model(model_name)
    try:
        tensorrt = BACKENDS["tensorrt"].describe()
    except EdgecrackError as error:
        tensorrt = f"Not run. {error}"
    configs = [*available_configs(model, "torch"), *available_configs(model, "tensorrt")]
    baseline = time_eager(model, benchmark_frames(model, SQUARE)[0])
    sections = {
        "drivers": {name: check_driver(name) for name in DRIVER_MODULES},
        "512x512": measure(model, configs, SQUARE),
        "1080p_at_672": measure(model, configs, CAMERA),
    }
    for result in sections["512x512"].values():
        result["times_eager"] = result.get("fps", 0) / baseline["fps"]
    passed = all(r["passed"] is not False for part in sections.values() for r in part.values())
    about = {"gpu": torch.cuda.get_device_name(), "torch": torch.__version__, "tensorrt": tensorrt}
    click.echo(json.dumps({**about, "eager": baseline, **sections, "passed": passed}, indent=2))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
