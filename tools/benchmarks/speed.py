"""edgecrack against the fastest peer, eager PyTorch and a plain loop, on one 1080p H.264 clip.

    python tools/benchmark.py [--photos DIR] [--rift-t MODEL] [--peer PYTHON DIR]

In each round, all take their turn. Run it on an idle computer, and quote the ratios: the rates are
that computer's own.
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
from tools.benchmarks.contestants import (
    Timing,
    apart,
    decoding,
    network_alone,
    ours,
    peer,
    plain_loop,
    tiled,
)

Contestants = dict[str, Callable[[], Timing]]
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
TILED = {"1080p": Size(1920, 1080), "4K": Size(3840, 2160), "8K": Size(7680, 4320)}
COLUMNS = {"fps": "FPS", "first_frame_s": "s to the first frame", "peak_mb": "MB"}


def _of_model(clip: Path, model: str) -> Contestants:
    return {
        "run --no-overlay": partial(ours, clip, model, "--no-overlay"),
        "run": partial(ours, clip, model),
        "network alone": partial(apart, network_alone, model, EngineConfig("openvino", "int8")),
        "decoding alone": partial(apart, decoding, clip),
        **{f"tiles, {name}": partial(apart, tiled, model, size) for name, size in TILED.items()},
    }


def _of_rift_t(clip: Path, model: str) -> Contestants:
    return {
        "RIFT-T, run --no-overlay": partial(ours, clip, model, "--no-overlay"),
        "RIFT-T, plain loop": partial(apart, plain_loop, clip, model),
        "eager RIFT-T alone": partial(apart, network_alone, model, EngineConfig("torch", "fp32")),
    }


def of_peer(clip: Path, python: Path, folder: Path) -> Contestants:
    """Every form is tried. One trial is noisy, so in each round the best of the leaders counts."""
    if not (models := sorted(folder.glob("*_openvino_model"))):
        raise click.ClickException(f"{folder} holds no model. `tools/frontier.py` trains the peer.")
    trials = {model: peer(clip, python, model) for model in track(models, "Trying the peer")}
    click.echo("; ".join(f"{each.remark}: {each.fps:.1f} FPS" for each in trials.values()))
    fastest = sorted(trials, key=lambda model: trials[model].fps)[-2:]
    quickest = min(trials, key=lambda model: trials[model].first_frame_s or 0)

    def best() -> Timing:
        turns = [peer(clip, python, model) for model in dict.fromkeys([*fastest, quickest])]
        first_frame_s = min(turn.first_frame_s or 0 for turn in turns)
        return replace(max(turns, key=lambda turn: turn.fps), first_frame_s=first_frame_s)

    return {"peer": best}


def in_turn(contestants: Contestants, rounds: int) -> dict[str, list[Timing]]:
    """A first turn, not counted, fills edgecrack's caches. The peer's trials filled its own."""
    for contestant in contestants.values():
        if isinstance(contestant, partial) and contestant.func is ours:
            contestant()
    timings: dict[str, list[Timing]] = {name: [] for name in contestants}
    for name in track([*contestants] * rounds, "Timing"):
        timings[name].append(contestants[name]())
    return timings


def report(timings: Mapping[str, Sequence[Timing]]) -> list[str]:
    """A ratio is taken within each round, so that a slow minute weighs on both of its sides."""
    lines = []
    for name, turns in timings.items():
        figures = [
            f"{_spread([getattr(turn, column) for turn in turns])} {unit}"
            for column, unit in COLUMNS.items()
            if getattr(turns[0], column) is not None
        ]
        lines.append(f"{name:26}{'; '.join(filter(None, [*figures, turns[0].remark]))}")
    for column, above, below in RATIOS:
        if above in timings and below in timings:
            pairs = zip(timings[above], timings[below], strict=True)
            ratios = [getattr(a, column) / getattr(b, column) for a, b in pairs]
            lines.append(f"{COLUMNS[column]}, {above} / {below}: {_spread(ratios)}")
    return lines


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.median(values):.3g} ({min(values):.3g} to {max(values):.3g})"


@click.command(help=__doc__)
@click.option(
    "--photos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Photographs of cracked road to scroll over.  [default: a rendered drive]",
)
@click.option("--model", default="bundled", show_default=True, help="Exported, with INT8.")
@click.option("--rift-t", help="An exported RIFT-T, with its weights.")
@click.option(
    "--peer",
    "peer_at",
    type=click.Path(exists=True, path_type=Path),
    nargs=2,
    metavar="PYTHON DIR",
    help="The peer's Python, and the folder of its models.",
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
        contestants = (of_peer(clip, *peer_at) if peer_at else {}) | _of_model(clip, model)
        contestants |= _of_rift_t(clip, rift_t) if rift_t else {}
        click.echo("\n".join(report(in_turn(contestants, rounds))))


if __name__ == "__main__":
    main()
