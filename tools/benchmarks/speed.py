"""Time edgecrack against Ultralytics (the peer), eager PyTorch and a plain loop, on an H.264 clip.

    python -m tools.benchmarks.speed [--photos DIR] [--rift-t MODEL] [--peer PYTHON DIR]

Each program runs once in every round. Use an idle computer, and quote the ratios, because the FPS
figures hold only for that computer.
"""

import statistics
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from edgecrack.engines import EngineConfig
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.progress import track
from tools.benchmarks.clip import FRAME, UHD, write_clip
from tools.benchmarks.workloads import (
    SIZE,
    Timing,
    in_subprocess,
    time_decoding,
    time_network,
    time_peer,
    time_plain_loop,
    time_run,
    time_streamed_network,
    time_tiling,
)

Workloads = dict[str, Callable[[], Timing]]
RATIOS = (
    ("fps", "network, 512×512", "eager RIFT-T, 512×512"),
    ("fps", "run --no-overlay", "peer"),
    ("fps", "run", "peer"),
    ("fps", "RIFT-T, run --no-overlay", "RIFT-T, plain loop"),
    ("fps", "run --no-overlay", "decoding alone"),
    ("fps", "--tile, 1080p", "--tile, 4K"),
    ("fps", "--tile, 4K", "--tile, 8K"),
    ("first_frame_s", "run", "peer"),
    ("cpu_ms", "run --no-overlay", "decoding alone + network alone"),
    ("cpu_ms", "run --no-overlay, tiled", "decoding alone + network alone, tiled"),
    ("fps", "ONNX Runtime int8", "ONNX Runtime fp32"),
    ("fps", "run --no-overlay", "other, run --no-overlay"),
    ("fps", "run", "other, run"),
)
INT8 = EngineConfig("openvino", "int8")
TILED_SIZES = {"1080p": FRAME, "4K": UHD, "8K": Size(7680, 4320)}
COLUMNS = {
    "fps": "FPS",
    "cpu_ms": "ms of CPU",
    "first_frame_s": "s to the first frame",
    "peak_mb": "MB",
}


def _run_workloads(clip: Path, model: str, frame: Size) -> Workloads:
    def network(config: EngineConfig, size: int | None = SIZE) -> Callable[[], Timing]:
        return partial(in_subprocess, time_streamed_network, model, config, frame, size)

    workloads: Workloads = {
        "run --no-overlay": partial(time_run, clip, model, "--no-overlay"),
        "decoding alone": partial(in_subprocess, time_decoding, clip),
        "network alone": network(INT8),
        "run": partial(time_run, clip, model),
    }
    if frame == UHD:
        return workloads | {
            "run --no-overlay, tiled": partial(time_run, clip, model, "--no-overlay", size=None),
            "network alone, tiled": network(INT8, None),
        }
    return workloads | {
        f"ONNX Runtime {precision}": network(EngineConfig("onnxruntime", precision))
        for precision in ("int8", "fp32")
    }


def _other_checkout_workloads(clip: Path, model: str, checkout: Path) -> Workloads:
    return {
        "other, run --no-overlay": partial(
            time_run, clip, model, "--no-overlay", checkout=checkout
        ),
        "other, run": partial(time_run, clip, model, checkout=checkout),
    }


def _tile_workloads(model: str) -> Workloads:
    return {
        f"--tile, {name}": partial(in_subprocess, time_tiling, model, size)
        for name, size in TILED_SIZES.items()
    }


def _rift_t_workloads(clip: Path, model: str, compared_model: str) -> Workloads:
    eager = EngineConfig("torch", "fp32")
    return {
        "RIFT-T, run --no-overlay": partial(time_run, clip, model, "--no-overlay"),
        "RIFT-T, plain loop": partial(in_subprocess, time_plain_loop, clip, model),
        "eager RIFT-T, 512×512": partial(in_subprocess, time_network, model, eager),
        "network, 512×512": partial(in_subprocess, time_network, compared_model, INT8),
    }


def peer_workload(clip: Path, python: Path, folder: Path) -> Workloads:
    """Try each of the peer's variants. One trial is noisy, so every round repeats the best few."""
    if not (models := sorted(folder.glob("*_openvino_model"))):
        raise click.ClickException(
            f"{folder} holds no *_openvino_model folder. "
            "Train the peer with `python -m tools.benchmarks.frontier train`."
        )
    trials = {model: time_peer(clip, python, model) for model in track(models, "Trying the peer")}
    click.echo("; ".join(f"{each.note}: {each.fps:.1f} FPS" for each in trials.values()))
    fastest = sorted(trials, key=lambda model: trials[model].fps)[-2:]
    first_to_start = min(trials, key=lambda model: trials[model].first_frame_s or 0)

    def best() -> Timing:
        results = [
            time_peer(clip, python, model) for model in dict.fromkeys([*fastest, first_to_start])
        ]
        first_frame_s = min(result.first_frame_s or 0 for result in results)
        return replace(max(results, key=lambda result: result.fps), first_frame_s=first_frame_s)

    return {"peer": best}


def run_rounds(workloads: Workloads, rounds: int) -> dict[str, list[Timing]]:
    """Time each workload once a round, after an untimed run that fills edgecrack's caches.

    The peer's caches were filled when its variants were tried.
    """
    for workload in workloads.values():
        if isinstance(workload, partial) and workload.func is time_run:
            workload()
    timings: dict[str, list[Timing]] = {name: [] for name in workloads}
    for name in track([*workloads] * rounds, "Timing"):
        timings[name].append(workloads[name]())
    return timings


def format_report(timings: Mapping[str, Sequence[Timing]]) -> list[str]:
    """Ratios are taken within each round, so that a slow minute affects both sides alike."""
    lines = []
    for name, results in timings.items():
        figures = [
            f"{_median_and_range([getattr(each, column) for each in results])} {unit}"
            for column, unit in COLUMNS.items()
            if all(getattr(each, column) is not None for each in results)
        ]
        lines.append(f"{name:26}{'; '.join(filter(None, [*figures, results[0].note]))}")
    for column, numerator, denominator in RATIOS:
        names = [numerator, *denominator.split(" + ")]
        values = [[getattr(each, column) for each in timings.get(name, ())] for name in names]
        if all(each and all(each) for each in values):
            ratios = [first / sum(others) for first, *others in zip(*values, strict=True)]
            lines.append(
                f"{COLUMNS[column]}, {numerator} / {denominator}: {_median_and_range(ratios)}"
            )
    return lines


def _median_and_range(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


@click.command(help=__doc__)
@click.option(
    "--photos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Photographs of cracked road to scroll over.  [default: a rendered drive]",
)
@click.option(
    "--model", default="bundled", show_default=True, help="A model that has an exported INT8 file."
)
@click.option("--rift-t", help="Also time this exported RIFT-T, which needs its weights too.")
@click.option(
    "--peer",
    "peer_at",
    type=click.Path(exists=True, path_type=Path),
    nargs=2,
    metavar="PYTHON DIR",
    help="Also time the peer: the Python of its environment, and the folder of its models.",
)
@click.option(
    "--other",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Also time `run` of this other checkout, such as the last release.",
)
@click.option("--tiles", is_flag=True, help="Also time --tile on frames of 1080p, 4K and 8K.")
@click.option("--4k", "uhd", is_flag=True, help="Use a 4K clip.")
@click.option(
    "--profile",
    type=click.Choice(["high", "baseline"]),
    default="high",
    show_default=True,
    help="The clip's H.264 profile.",
)
@click.option("--frames", type=click.IntRange(8), default=300, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
def main(
    photos: Path | None,
    model: str,
    rift_t: str | None,
    peer_at: tuple[Path, Path] | None,
    other: Path | None,
    tiles: bool,
    uhd: bool,
    profile: str,
    frames: int,
    rounds: int,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_clip(
            clip := Path(folder, "clip.mp4"),
            photos,
            frames,
            frame := UHD if uhd else FRAME,
            profile,
        )
        workloads = peer_workload(clip, *peer_at) if peer_at else {}
        workloads |= _run_workloads(clip, model, frame)
        workloads |= _other_checkout_workloads(clip, model, other) if other else {}
        workloads |= _tile_workloads(model) if tiles else {}
        workloads |= _rift_t_workloads(clip, rift_t, model) if rift_t else {}
        click.echo("\n".join(format_report(run_rounds(workloads, rounds))))


if __name__ == "__main__":
    main()
