"""Measure accuracy against FPS, for networks that each train for the same time on DeepCrack.

    python -m tools.benchmarks.frontier train --data DIR --work DIR --peer PYTHON

    python -m tools.benchmarks.frontier measure --data DIR --work DIR --peer PYTHON

`--data` holds `DeepCrack` and `splits/DeepCrack.json`. RIFT-E trains for `--epochs`, and every
other network gets the time that this took. `train` skips networks that are finished. `measure`
needs an idle computer, and updates the plot and the table in docs/figures.md.
"""

import csv
import json
import logging
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

import edgecrack
from edgecrack.data.dataset import open_dataset
from edgecrack.evaluation.plots import figure_to_png
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.files import write_json
from tools.benchmarks.clip import write_clip
from tools.benchmarks.speed import peer_workload, run_rounds
from tools.benchmarks.workloads import time_run
from tools.papers.tables import FRONTIER, PAGES, write_tables

ARCHITECTURES = ("rift-e", "rift-t", "rift-b", "segformer-b0", "unet", "unet++")
PROBE_IMAGES = 12
DONE_FILE = "trained.json"
PEER = "yolo26n-sem"
PLOT = PAGES[0].with_name("frontier.png")


def _split_file(data: Path) -> Path:
    return data / "splits" / "DeepCrack.json"


def _fit(arch: str, epochs: int, *, data: Path, split: Path, out: Path) -> list[float]:
    """Train, and return the seconds that each epoch took."""
    edgecrack.train(
        data / "DeepCrack",
        arch=arch,
        encoder_weights="none",
        epochs=epochs,
        split_file=split,
        out=out,
        overwrite=True,
    )
    with (out / "history.csv").open(encoding="utf-8") as history:
        return [float(row["seconds"]) for row in csv.DictReader(history)]


def _epochs_within(minutes: float, arch: str, *, data: Path, work: Path) -> int:
    """Estimated from the second epoch on a few images, because the first also loads them."""
    lists = json.loads(_split_file(data).read_bytes())
    step = max(1, len(lists["train"]) // PROBE_IMAGES)
    subset = {part: lists[part][::step] for part in ("train", "val")}
    write_json(work / "probe.json", subset)
    _, probe_s = _fit(arch, 2, data=data, split=work / "probe.json", out=work / "probe")
    return max(1, round(60 * minutes / probe_s * len(subset["train"]) / len(lists["train"])))


def _train_and_export(arch: str, epochs: int, *, data: Path, out: Path) -> dict[str, float]:
    minutes = sum(_fit(arch, epochs, data=data, split=_split_file(data), out=out)) / 60
    edgecrack.export(out, int8=True, overwrite=True)
    return {"minutes": round(minutes, 1), "epochs": epochs}


def _train_peer(python: Path, minutes: float, *, data: Path, out: Path) -> dict[str, float]:
    dataset = open_dataset(data / "DeepCrack", seed=0, split_file=_split_file(data))
    for part in ("train", "val", "test"):
        for number, sample in enumerate(getattr(dataset, part)):
            image, label = sample.read()
            files = {f"images/{part}/{number}.png": image[..., ::-1]}
            files[f"masks/{part}/{number}.png"] = label.view(np.uint8)
            if part == "test":
                files[f"drawn-test/{number}_lab.png"] = 255 * label.view(np.uint8)
            for name, pixels in files.items():
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                cv2.imwrite(str(out / name), pixels)
    script = Path(__file__).resolve().with_name("peer.py")
    command = [python, "-I", script, "train", out, str(minutes)]
    # -I keeps this folder off sys.path, where clip.py would hide a package of the same name.
    subprocess.run(command, cwd=out, stdout=sys.stderr, check=True)  # type: ignore[arg-type]
    with (out / "run" / "results.csv").open(encoding="utf-8") as history:
        *_, last = csv.DictReader(history)
    return {"minutes": round(float(last["time"]) / 60, 1), "epochs": int(last["epoch"])}


def _plot(points: Mapping[str, Mapping[str, Any]]) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, score in zip(figure.subplots(1, 2), ("mIoU", "clDice"), strict=True):
        for name, point in points.items():
            place = point["fps"], 100 * point[score.lower()]
            colour = "C3" if name == "rift-e" else "0.3" if name == PEER else "C0"
            axes.plot(*place, "s" if name == PEER else "o", color=colour)
            axes.annotate(name, place, (0, 7), textcoords="offset points", ha="center", c=colour)
        axes.set(xscale="log", xlabel="FPS on 1080p video, on a CPU", ylabel=f"{score}, %")
        axes.set_xticks([1, 2, 5, 10, 20, 50, 100, 200])
        axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
        axes.autoscale()
        axes.margins(0.15)
        axes.grid(alpha=0.3)
    figure.suptitle("DeepCrack's test list, after about the same training time from scratch")
    PLOT.write_bytes(figure_to_png(figure))


def _common_options(command: Callable[..., None]) -> Callable[..., None]:
    folder = click.Path(file_okay=False, path_type=Path, resolve_path=True)
    python = click.Path(exists=True, dir_okay=False, path_type=Path)
    for name, kind in (("--peer", python), ("--work", folder), ("--data", folder)):
        command = click.option(name, type=kind, required=True)(command)
    return command


@click.group(help=__doc__)
def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgecrack").setLevel(logging.INFO)


@main.command()
@_common_options
@click.option(
    "--only",
    multiple=True,
    type=click.Choice([*ARCHITECTURES, PEER]),
    help="Train only these, and RIFT-E.",
)
@click.option(
    "--epochs",
    type=click.IntRange(1),
    default=TrainingSettings.epochs,
    show_default=True,
    help="RIFT-E's epochs.",
)
def train(data: Path, work: Path, peer: Path, only: tuple[str, ...], epochs: int) -> None:
    """Train and export each network, starting with RIFT-E."""
    for name in dict.fromkeys([ARCHITECTURES[0], *(only or [*ARCHITECTURES, PEER])]):
        if (done := work / name / DONE_FILE).exists():
            continue
        if name == ARCHITECTURES[0]:
            write_json(done, _train_and_export(name, epochs, data=data, out=done.parent))
            continue
        minutes = json.loads((work / ARCHITECTURES[0] / DONE_FILE).read_bytes())["minutes"]
        if name == PEER:
            write_json(done, _train_peer(peer.absolute(), minutes, data=data, out=done.parent))
        else:
            fitting_epochs = _epochs_within(minutes, name, data=data, work=work)
            write_json(done, _train_and_export(name, fitting_epochs, data=data, out=done.parent))


@main.command()
@_common_options
@click.option("--rounds", type=click.IntRange(1), default=3, show_default=True)
def measure(data: Path, work: Path, peer: Path, rounds: int) -> None:
    """Time and score every trained network."""
    names = [name for name in [*ARCHITECTURES, PEER] if (work / name / DONE_FILE).exists()]
    write_clip(clip := work / "clip.mp4", data / "DeepCrack" / "test_img", 120)
    timings = run_rounds(
        {
            name: peer_workload(clip, peer, work / name)["peer"]
            if name == PEER
            else partial(time_run, clip, str(work / name), "--no-overlay")
            for name in names
        },
        rounds,
    )
    points = {}
    for name, results in timings.items():
        variant = statistics.mode(result.note.partition(",")[0] for result in results)
        subject: dict[str, Any] = {"predictions": work / name / "drawn-test"}
        if name != PEER:
            subject = dict(zip(("engine", "precision"), variant.split(), strict=True))
            subject |= {"data": data / "DeepCrack", "model": work / name}
        scores = edgecrack.evaluate(**subject, out=work / name / "scores", overwrite=True)
        points[name] = json.loads((work / name / DONE_FILE).read_bytes()) | {
            "form": variant.removesuffix("_openvino_model").replace("_", ", "),
            "fps": round(statistics.median(result.fps for result in results), 1),
            "miou": round(scores.miou or 0, 4),
            "cldice": round(scores.cldice or 0, 4),
        }
    write_json(FRONTIER, points)
    _plot(points)
    write_tables()


if __name__ == "__main__":
    main()
