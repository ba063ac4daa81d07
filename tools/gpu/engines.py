"""Checks one engine on a real GPU: its parity with the CPU, its speed and its memory.

    python -m tools.gpu.engines tensorrt|torch fp32|fp16|int8 [--model M]

`torch eager` times the baseline of the papers instead. Prints one line of JSON.
"""

import json
import logging
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from importlib.util import find_spec
from logging.handlers import BufferingHandler
from typing import Any

import click
import numpy as np

from edgecrack.engines import BACKENDS, EngineConfig, available_configs, backends, open_engine
from edgecrack.engines.benchmark import FULL_HD, Workload, benchmark_frames
from edgecrack.engines.reference import open_reference, predict_reference
from edgecrack.io.folders import find_model
from edgecrack_runtime.arrays import Size, image_size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.errors import EdgecrackError, has_extra
from edgecrack_runtime.parity import BUDGETS
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.yuv import BT709, Picture, YuvImage, to_rgb, yuv_format

WORKLOADS = {
    "1080p_yuv_at_672": Workload(672, FULL_HD, yuv_bits=8),
    "512x512_rgb": Workload(512, Size(512, 512)),
}
ROUNDS, ROUND_S, BATCH = 5, 0.5, 48


def time_batches(push: Callable[[], object]) -> dict[str, float]:
    """Medians over the rounds. `push` finishes BATCH frames."""
    rates, cpu_ms = [], []
    for _ in range(ROUNDS):
        frames, started_s, cpu_s = 0, time.perf_counter(), time.process_time()
        while not frames or time.perf_counter() < started_s + ROUND_S:
            push()
            frames += BATCH
        rates.append(frames / (time.perf_counter() - started_s))
        cpu_ms.append(1000 * (time.process_time() - cpu_s) / frames)
    return {"fps": statistics.median(rates), "host_cpu_ms": statistics.median(cpu_ms)}


def time_eager(model: StoredModel) -> dict[str, Any]:
    """As papers time it: the network alone, on a tensor that is already on the GPU."""
    import torch

    from edgecrack.models.weights import load_network

    network, image = load_network(model).cuda(), 255 * torch.rand(1, 3, 512, 512).cuda()

    def push() -> None:
        with torch.inference_mode():
            for _ in range(BATCH):
                network(image)
        torch.cuda.synchronize()

    speed = time_batches(push) | {"gpu_memory_mb": torch.cuda.max_memory_reserved() / 1e6}
    return {"passed": True, "gpu": torch.cuda.get_device_name(), "512x512_rgb": speed}


def as_nv12(frame: Picture) -> YuvImage:
    """With another matrix and range too, which the same engine must follow."""
    luma, *chroma = YuvImage.from_rgb(to_rgb(frame), BT709, full_range=True).planes
    return YuvImage((luma, np.dstack(chroma)), BT709, full_range=True)


def measure(model: StoredModel, config: EngineConfig, workload: Workload) -> dict[str, Any]:
    """The time includes the upload, the preprocessing and the mask's download."""
    frames = benchmark_frames(model, workload)
    with open_engine(model, config, size=workload.size) as engine:

        def parity(pictures: Sequence[Picture]) -> dict[str, Any]:
            reference = predict_reference(pictures, open_reference(model, workload.size))
            if reference is None:
                raise EdgecrackError("Parity needs the model's weights or its FP32 file.")
            masks = list(predict_masks(engine, pictures))
            return asdict(reference.compare(masks, BUDGETS[config.precision]))

        parities = {"unprepared": parity(frames)} if workload.yuv_bits else {}
        engine.prepare(image_size(frames[0]), yuv_format(frames[0]))
        parities["prepared"] = parity(frames)
        many = [frames[index % len(frames)] for index in range(BATCH)]
        speed = time_batches(lambda: sum(1 for _ in predict_masks(engine, many)))
        memory_mb = engine.gpu_memory_mb()
        if workload.yuv_bits:
            nv12 = [as_nv12(frame) for frame in frames]
            engine.prepare(image_size(nv12[0]), nv12[0].format)
            parities["nv12"] = parity(nv12)
    passed = all(each["passed"] for each in parities.values())
    return {"passed": passed, **speed, "gpu_memory_mb": memory_mb, "parity": parities}


def why_not_run(engine: str) -> str | None:
    """Only what is absent. A library that is present and does not work is a failure."""
    if not backends.has_nvidia_driver():
        return "There is no NVIDIA driver."
    if engine == "tensorrt":
        installed = find_spec("tensorrt") or find_spec("tensorrt_rtx")
        return None if installed else "TensorRT is not installed."
    if not has_extra("train"):
        return "The [train] extra is not installed."
    import torch

    return None if torch.cuda.is_available() else "PyTorch finds no CUDA device."


def check_engine(model_name: str, config: EngineConfig) -> dict[str, Any]:
    if reason := why_not_run(config.engine):
        return {"passed": None, "problem": reason}
    try:
        model = find_model(model_name)
        if config.precision == "eager":
            return time_eager(model)
        if config not in available_configs(model, config.engine):
            BACKENDS[config.engine].describe()
            return {"passed": None, "problem": f"The model has no file for {config}."}
        results = {name: measure(model, config, each) for name, each in WORKLOADS.items()}
    except EdgecrackError as error:
        return {"passed": False, "problem": str(error)}
    passed = all(each["passed"] for each in results.values())
    return {"passed": passed, "library": BACKENDS[config.engine].describe(), **results}


@click.command(help=__doc__)
@click.argument("engine", type=click.Choice(["tensorrt", "torch"]))
@click.argument("precision", type=click.Choice(["fp32", "fp16", "int8", "eager"]))
@click.option("--model", default="bundled", show_default=True)
def main(engine: str, precision: str, model: str) -> None:
    # An engine whose CUDA graph cannot be captured carries on, and says so only in its log.
    printed, kept = logging.StreamHandler(), BufferingHandler(sys.maxsize)
    printed.setLevel(logging.INFO)
    kept.addFilter(lambda record: "without CUDA graphs" in record.getMessage())
    logging.basicConfig(format="%(message)s", handlers=[printed, kept])
    for name in ("edgecrack", "edgecrack_runtime"):
        logging.getLogger(name).setLevel(logging.DEBUG)
    report = check_engine(model, EngineConfig(engine, precision))
    report["failed_captures"] = [record.getMessage() for record in kept.buffer]
    click.echo(json.dumps(report))


if __name__ == "__main__":
    main()
