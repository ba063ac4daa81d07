"""Rebuild the bundled model from the public data that may shape shipped weights.

    python tools/train_bundled.py --roads DIR --walls DIR --data DIR --work DIR

`--roads` is `Dataset/` of github.com/biankatpas/Cracks-and-Potholes-in-Road-Images-Dataset, and
`--walls` is `datasets/crack-seg/` of github.com/laijin8078/crack-detection-system. `--data` holds
DeepCrack, CrackForest, CrackMap and `video/`. No weight learns from those: DeepCrack's training
half helps to choose the threshold, and the rest is only scored.

`--work` needs 5 GB. Run the command again to resume.
"""

import json
import logging
import shutil
from dataclasses import asdict, replace
from pathlib import Path

import click
from PIL import Image

import edgecrack
from bundled_scores import choose_threshold, report
from bundled_training import LOTS_IN_AN_EPOCH, SETTINGS, second_round, train
from edgecrack.folders import BUNDLED
from edgecrack.models.weights import save_model
from edgecrack.training.settings import Settings
from edgecrack.training.start import architecture_of, preprocessing_of
from edgecrack_calibration.frames import spread
from edgecrack_runtime.card import Card, TrainingData
from edgecrack_runtime.store import WEIGHTS_FILE
from scenes.exam import question
from scenes.lots import SCENES_IN_A_LOT
from scenes.sources import gather, open_library, road_frames, wall_photographs

UNUSED = ("augmentation", "rendered_share", "choose_by")
"""Scenes take the place of the first two, and the last epoch is kept."""

folder = click.Path(exists=True, file_okay=False, path_type=Path)


def _credits(work: Path, settings: Settings) -> tuple[TrainingData, ...]:
    library, epochs = open_library(work), settings.epochs + second_round(settings)["epochs"]
    scenes = epochs * LOTS_IN_AN_EPOCH * SCENES_IN_A_LOT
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


def _calibration(roads: Path, walls: Path, out: Path) -> Path:
    out.mkdir(exist_ok=True)
    frames = [frame / f"{frame.name}_RAW.jpg" for frame in spread(road_frames(roads, "train"), 40)]
    for file in (*frames, *spread(wall_photographs(walls, "train"), 40)):
        shutil.copyfile(file, out / file.name)
    for number in range(2000, 2040):
        Image.fromarray(question(number)[0]).save(out / f"scene-{number}.png")
    return out


@click.command(help=__doc__)
@click.option("--roads", type=folder, required=True)
@click.option("--walls", type=folder, required=True)
@click.option("--data", type=folder, required=True)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option(
    "--epochs", type=click.IntRange(1), default=SETTINGS.epochs, help="Of the first round."
)
@click.option("--install/--no-install", default=True, help="Replace the bundled files, or not.")
def main(roads: Path, walls: Path, data: Path, work: Path, epochs: int, install: bool) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgecrack").setLevel(logging.INFO)
    settings, model = replace(SETTINGS, epochs=epochs), work / "model"
    gather(roads, walls, work)
    network, sizing = train(work, settings), preprocessing_of(settings)

    threshold, validation = choose_threshold(network, sizing, walls, data)
    card = Card(
        architecture_of(settings),
        sizing,
        threshold,
        training_data=_credits(work, settings),
        training={name: value for name, value in asdict(settings).items() if name not in UNUSED}
        | {"second_round": second_round(settings)},
        metrics={"val": validation},
    )
    model.mkdir(exist_ok=True)
    save_model(model, network, card)
    frames = _calibration(roads, walls, work / "calibration")
    if not edgecrack.export(model, int8=True, calibration=frames, overwrite=True).passed:
        raise click.ClickException("A file missed its parity budget.")
    if install:
        for file in [*model.glob("model.*"), model / WEIGHTS_FILE]:
            shutil.copyfile(file, BUNDLED / file.name)
    click.echo(json.dumps(report(model, roads, data, work), indent=2))


if __name__ == "__main__":
    main()
