"""Time edgecrack against Ultralytics (the peer), eager PyTorch and a plain loop, on a 1080p clip.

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
from tools.benchmarks.clip import write_clip
from tools.benchmarks.workloads import (
    Timing,
    in_subprocess,
    time_decoding,
    time_network,
    time_peer,
    time_plain_loop,
    time_run,
    time_tiling,
)

Workloads = dict[str, Callable[[], Timing]]
RATIOS = (
    ("fps", "network alone", "eager RIFT-T alone"),
    ("fps", "run --no-overlay", "peer"),
    ("fps", "run", "peer"),
    ("fps", "RIFT-T, run --no-overlay", "RIFT-T, plain loop"),
    ("fps", "run --no-overlay", "decoding alone"),
    ("fps", "tiles, 1080p", "tiles, 4K"),
    ("fps", "tiles, 4K", "tiles, 8K"),
    ("first_frame_s", "run", "peer"),
)
TILED_SIZES = {"1080p": Size(1920, 1080), "4K": Size(3840, 2160), "8K": Size(7680, 4320)}
COLUMNS = {"fps": "FPS", "first_frame_s": "s to the first frame", "peak_mb": "MB"}


def _model_workloads(clip: Path, model: str) -> Workloads:
    int8 = EngineConfig("openvino", "int8")
    return {
        "run --no-overlay": partial(time_run, clip, model, "--no-overlay"),
        "run": partial(time_run, clip, model),
        "network alone": partial(in_subprocess, time_network, model, int8),
        "decoding alone": partial(in_subprocess, time_decoding, clip),
        **{
            f"tiles, {name}": partial(in_subprocess, time_tiling, model, size)
            for name, size in TILED_SIZES.items()
        },
    }


def _rift_t_workloads(clip: Path, model: str) -> Workloads:
    eager = EngineConfig("torch", "fp32")
    return {
        "RIFT-T, run --no-overlay": partial(time_run, clip, model, "--no-overlay"),
        "RIFT-T, plain loop": partial(in_subprocess, time_plain_loop, clip, model),
        "eager RIFT-T alone": partial(in_subprocess, time_network, model, eager),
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
            if getattr(results[0], column) is not None
        ]
        lines.append(f"{name:26}{'; '.join(filter(None, [*figures, results[0].note]))}")
    for column, numerator, denominator in RATIOS:
        if numerator in timings and denominator in timings:
            pairs = zip(timings[numerator], timings[denominator], strict=True)
            ratios = [getattr(a, column) / getattr(b, column) for a, b in pairs]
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
@click.option("--frames", type=click.IntRange(8), default=300, show_default=True)
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
def main(
    photos: Path | None,
    model: str,
    rift_t: str | None,
    peer_at: tuple[Path, Path] | None,
    frames: int,
    rounds: int,
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_clip(clip := Path(folder, "clip.mp4"), photos, frames)
        workloads = (peer_workload(clip, *peer_at) if peer_at else {}) | _model_workloads(
            clip, model
        )
        workloads |= _rift_t_workloads(clip, rift_t) if rift_t else {}
        click.echo("\n".join(format_report(run_rounds(workloads, rounds))))


if __name__ == "__main__":
    main()
