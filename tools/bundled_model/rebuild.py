"""Rebuild the bundled model from public data whose licences allow shipping the weights.

    python -m tools.bundled_model.rebuild --roads DIR --walls DIR --data DIR --work DIR

`--roads` is `Dataset/` of github.com/biankatpas/Cracks-and-Potholes-in-Road-Images-Dataset, and
`--walls` is `datasets/crack-seg/` of github.com/laijin8078/crack-detection-system. `--data` holds
DeepCrack, CrackForest, CrackMap and `video/`. Those are never trained on: DeepCrack's training half
helps to choose the threshold, and the rest is only scored.

It needs 10 GB of disk in `--work`, and 2 GB of memory for the images alone. If it is stopped, run
the same command again to resume.
"""

import json
import logging
import shutil
from dataclasses import asdict
from functools import partial
from pathlib import Path

import click
from PIL import Image

import edgecrack
from edgecrack.io.folders import BUNDLED
from edgecrack.models import Network
from edgecrack.models.weights import save_model
from edgecrack.training.distributed import choose_device
from edgecrack.training.state import resolve_architecture, resolve_preprocessing
from edgecrack_calibration.frames import evenly_spaced
from edgecrack_runtime.card import Card, TrainingData
from edgecrack_runtime.store import WEIGHTS_FILE
from tools.bundled_model.datasets import build_library, list_road_frames, list_wall_images
from tools.bundled_model.scenes.photographs import open_library
from tools.bundled_model.scenes.sampling import render_test_scene
from tools.bundled_model.scores import choose_threshold, score_test_sets
from tools.bundled_model.training import (
    FIRST_ROUND,
    NORM_BATCHES,
    SECOND_ROUND,
    SECOND_ROUND_WEIGHT,
    Round,
    average_weights,
    load_batches,
    predict_probabilities,
    train,
)

NORM_SEED = 5
UNUSED_SETTINGS = ("augmentation", "rendered_share", "choose_by")
"""Settings left out of the card: scenes replace the first two, and the last epoch is kept."""

folder = click.Path(exists=True, file_okay=False, path_type=Path)


def _train_both_rounds(
    roads: Path, walls: Path, work: Path, *, first: Round, second: Round
) -> Network:
    build_library(roads, walls, work / "cleaned")
    device = choose_device("auto")
    teacher = train(first, work / "cleaned", work / "first").to(device)
    build_library(roads, walls, work / "agreed", partial(predict_probabilities, teacher))
    student = train(second, work / "agreed", work / "second", start=teacher)
    batches = load_batches(work / "agreed", NORM_SEED, range(NORM_BATCHES), device=device)
    return average_weights(teacher, student, batches)


def _training_data(work: Path, scenes: int) -> tuple[TrainingData, ...]:
    library = open_library(work / "agreed")
    return (
        TrainingData(
            "CracksAndPotholes",
            len(library.roads),
            licence="MIT",
            credit="Passos, Cassaniga, Fernandes, Medeiros and Comunello (2020)",
        ),
        TrainingData(
            "crack-seg",
            len(library.walls),
            licence="Public domain",
            credit='Roboflow user "University" (2022)',
        ),
        TrainingData("rendered scenes", scenes, rendered=True, licence="MIT"),
    )


def _card_settings(config: Round) -> dict[str, object]:
    settings = {
        name: each for name, each in asdict(config.settings).items() if name not in UNUSED_SETTINGS
    }
    return settings | {"steps_per_lot": config.steps_per_lot}


def _write_calibration_images(roads: Path, walls: Path, out: Path) -> Path:
    out.mkdir(exist_ok=True)
    frames = [
        frame / f"{frame.name}_RAW.jpg"
        for frame in evenly_spaced(list_road_frames(roads, "train"), 40)
    ]
    for file in (*frames, *evenly_spaced(list_wall_images(walls, "train"), 40)):
        shutil.copyfile(file, out / file.name)
    for number in range(2000, 2040):
        Image.fromarray(render_test_scene(number)[0]).save(out / f"scene-{number}.png")
    return out


@click.command(help=__doc__)
@click.option("--roads", type=folder, required=True)
@click.option("--walls", type=folder, required=True)
@click.option("--data", type=folder, required=True)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option(
    "--share",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="The fraction of the epochs to train. Use 0.02 for a quick test. Below 1, the bundled "
    "files are not replaced.",
)
@click.option("--install/--no-install", default=True, help="Whether to replace the bundled files.")
def main(roads: Path, walls: Path, data: Path, work: Path, share: float, install: bool) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgecrack").setLevel(logging.INFO)
    first, second = FIRST_ROUND.shorten(share), SECOND_ROUND.shorten(share)
    network = _train_both_rounds(roads, walls, work, first=first, second=second)
    model = work / "model"
    preprocessing = resolve_preprocessing(second.settings)

    threshold, validation = choose_threshold(network, preprocessing, walls=walls, data=data)
    card = Card(
        resolve_architecture(second.settings),
        preprocessing,
        threshold,
        training_data=_training_data(work, first.scenes + second.scenes),
        training=_card_settings(second)
        | {"share": SECOND_ROUND_WEIGHT, "first_round": _card_settings(first)},
        metrics={"val": validation},
    )
    model.mkdir(exist_ok=True)
    save_model(model, network, card)
    frames = _write_calibration_images(roads, walls, work / "calibration")
    if not edgecrack.export(model, int8=True, calibration=frames, overwrite=True).passed:
        raise click.ClickException(
            f"An exported file in {model} missed its parity budget, so nothing was installed."
        )
    if install and share >= 1:
        for file in [*model.glob("model.*"), model / WEIGHTS_FILE]:
            shutil.copyfile(file, BUNDLED / file.name)
    click.echo(json.dumps(score_test_sets(model, roads=roads, data=data, work=work), indent=2))


if __name__ == "__main__":
    main()
