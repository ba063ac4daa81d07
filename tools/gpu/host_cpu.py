"""The host's CPU time a frame on the TensorRT path, measured without a GPU.

    python -m tools.gpu.host_cpu VIDEO... [--before CHECKOUT] [--rounds 5]

It times `run --no-overlay --size 672` on the simulated GPU of tests/doubles, with the GPU's own
work left out: nothing is uploaded or computed, and the masks are replayed from a CPU engine's on
the same video. The time is that of all threads, while the stream is steady. It includes the
simulation's bookkeeping, and not what a real driver takes. CHECKOUT is another version to compare.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import wraps
from importlib import import_module
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import av
import click
import numpy as np

# This file also runs with another checkout's packages, so the functions import what they need.
ROOT = Path(__file__).resolve().parents[2]
SIZE = 672
MASK_EVERY = 10
UNSTEADY_FRAMES = 12
"""At each end, where the queues between the threads fill or drain."""


def record_masks(video: Path, file: Path) -> None:
    from edgecrack.engines import EngineConfig, open_engine
    from edgecrack.io.folders import find_model
    from edgecrack_runtime.engines import predict_masks

    with (
        av.open(str(video)) as container,
        open_engine(
            find_model("bundled"), EngineConfig("onnxruntime", "fp32"), size=SIZE
        ) as engine,
    ):
        frames = islice(container.decode(video=0), 0, None, MASK_EVERY)
        images = (np.asarray(frame.to_ndarray(format="rgb24"), np.uint8) for frame in frames)
        np.save(file, np.array(list(predict_masks(engine, images)), np.uint8))


def time_decoding(video: Path) -> dict[str, float]:
    """While it is steady, like the run. The benchmark's figure includes the decoder's start."""
    with av.open(str(video)) as container:
        container.streams.video[0].thread_type = "AUTO"
        return {"all": steady_ms([time.process_time() for _ in container.decode(video=0)])}


def steady_ms(times_s: list[float]) -> float:
    """The mean step from frame to frame."""
    if len(steady_s := times_s[UNSTEADY_FRAMES:-UNSTEADY_FRAMES]) < UNSTEADY_FRAMES:
        raise click.ClickException(f"A video needs {3 * UNSTEADY_FRAMES} frames or more.")
    return 1000 * (steady_s[-1] - steady_s[0]) / (len(steady_s) - 1)


def time_checkout(checkout: Path, video: Path, masks: Path) -> dict[str, float]:
    """In a fresh process that imports `checkout`'s packages and its simulated GPU."""
    from tools.benchmarks.workloads import checkout_environment

    program = f"import runpy, sys; runpy.run_path({__file__!r})['time_run'](*sys.argv[1:])"
    with tempfile.TemporaryDirectory() as folder:
        env = checkout_environment(checkout) | {"XDG_CACHE_HOME": folder}
        command = [sys.executable, "-c", program, str(video.resolve()), str(masks)]
        printed = subprocess.check_output(command, cwd=folder, env=env)
    times_ms: dict[str, float] = json.loads(printed)
    return times_ms


def time_run(video: str, masks_file: str) -> None:
    """Prints the CPU time a frame of the whole process, and of the engine's two calls alone."""
    import edgecrack
    from edgecrack_runtime.engines.tensorrt.engine import TensorRtEngine

    collected_at_s, engine_s = [], []

    def timed(method: Any) -> Any:
        @wraps(method)
        def call(*arguments: object) -> object:
            started_s = time.thread_time()
            result = method(*arguments)
            engine_s.append(time.thread_time() - started_s)
            if method.__name__ == "collect":
                collected_at_s.append(time.process_time())
            return result

        return call

    for name in ("submit", "collect"):
        setattr(TensorRtEngine, name, timed(getattr(TensorRtEngine, name)))
    with _hollow_gpu(np.load(masks_file)):
        edgecrack.run(
            video, engine="tensorrt", precision="fp16", size=SIZE, overlay=False, reference=False
        )
    engine_ms = 1000 * sum(engine_s) / len(collected_at_s)
    print(json.dumps({"all": steady_ms(collected_at_s), "engine": engine_ms}))


def _hollow_gpu(masks: Any) -> Any:
    """The context in which the simulated GPU computes and uploads nothing."""
    gpu, install, tensorrt = (
        import_module(f"tests.doubles.{name}") for name in ("gpu", "install", "tensorrt_api")
    )
    replayed = cycle(masks.reshape(len(masks), -1))

    def copy(self: Any, _: str, source: int, kind: str, target: int, size: int, on: Any) -> None:
        if kind == "pinned buffer":
            self.span(kind, target, size)[1][:] = next(replayed)

    session = SimpleNamespace(
        get_inputs=lambda: [SimpleNamespace(name="frame", type="uint8")],
        get_outputs=lambda: [SimpleNamespace(name="mask", shape=(1, 1, *masks.shape[1:]))],
        run=lambda *_: [np.zeros(1, np.uint8)],
    )
    gpu.Gpu.copy, vars(tensorrt)["_session"] = copy, lambda _: session
    return install.fake_gpu()


@click.command(help=__doc__)
@click.argument("videos", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--before", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
def main(videos: tuple[Path, ...], before: Path | None, rounds: int) -> None:
    checkouts = {**({"before": before} if before else {}), "now": ROOT}
    click.echo("| Video | Program | CPU ms a frame | Of it, in the engine |\n|---|---|---|---|")
    for video in videos:
        times_ms = defaultdict(list)
        with tempfile.TemporaryDirectory() as folder:
            record_masks(video, masks := Path(folder, "masks.npy"))
            for _ in range(rounds):
                times_ms["decoding alone"].append(time_decoding(video))
                for name, checkout in checkouts.items():
                    times_ms[name].append(time_checkout(checkout, video, masks))
        for name, each in times_ms.items():
            medians = [f"{statistics.median(one[key] for one in each):.2f}" for key in each[0]]
            medians += [""] * (2 - len(medians))
            click.echo(f"| {video.name} | {name} | {' | '.join(medians)} |")


if __name__ == "__main__":
    main()
