"""Rebuild the bundled model from the public data that may shape shipped weights.

    python tools/train_bundled.py --roads DIR --walls DIR --data DIR --work DIR

`--roads` is `Dataset/` of github.com/biankatpas/Cracks-and-Potholes-in-Road-Images-Dataset, and
`--walls` is `datasets/crack-seg/` of github.com/laijin8078/crack-detection-system. `--data` holds
DeepCrack, CrackForest, CrackMap and `video/`. No weight learns from those: DeepCrack's training
half helps to choose the threshold, and the rest is only scored.

It needs 10 GB in `--work`, and 2 GB of memory for pictures alone. Run the command again to resume.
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
from edgecrack.training.devices import choose_device
from edgecrack.training.initialization import architecture_of, preprocessing_of
from edgecrack_calibration.frames import spread
from edgecrack_runtime.card import Card, TrainingData
from edgecrack_runtime.store import WEIGHTS_FILE
from tools.bundled_model.scenes.exam import question
from tools.bundled_model.scenes.sources import gather, open_library, road_frames, wall_photographs
from tools.bundled_model.scores import choose_threshold, report
from tools.bundled_model.training import (
    FIRST,
    LOTS,
    SECOND,
    SECOND_SHARE,
    Course,
    blend,
    lots,
    opinion,
    train,
)

BLEND_SEED = 5
UNUSED = ("augmentation", "rendered_share", "choose_by")
"""Scenes take the place of the first two, and the last epoch is kept."""

folder = click.Path(exists=True, file_okay=False, path_type=Path)


def _taught(roads: Path, walls: Path, work: Path, first: Course, second: Course) -> Network:
    gather(roads, walls, work / "cleaned")
    device = choose_device("auto")
    teacher = train(first, work / "cleaned", work / "first").to(device)
    gather(roads, walls, work / "agreed", partial(opinion, teacher))
    pupil = train(second, work / "agreed", work / "second", teacher)
    return blend(teacher, pupil, lots(work / "agreed", BLEND_SEED, range(LOTS), device))


def _credits(work: Path, scenes: int) -> tuple[TrainingData, ...]:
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


def _described(course: Course) -> dict[str, object]:
    settings = {name: each for name, each in asdict(course.settings).items() if name not in UNUSED}
    return settings | {"steps_per_lot": course.steps_per_lot}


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
    "--share",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Of the full training. 0.02 tries the command out. Under 1, nothing is installed.",
)
@click.option("--install/--no-install", default=True, help="Replace the bundled files, or not.")
def main(roads: Path, walls: Path, data: Path, work: Path, share: float, install: bool) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgecrack").setLevel(logging.INFO)
    first, second = FIRST.shortened(share), SECOND.shortened(share)
    network, model = _taught(roads, walls, work, first, second), work / "model"
    sizing = preprocessing_of(second.settings)

    threshold, validation = choose_threshold(network, sizing, walls, data)
    card = Card(
        architecture_of(second.settings),
        sizing,
        threshold,
        training_data=_credits(work, first.scenes + second.scenes),
        training=_described(second) | {"share": SECOND_SHARE, "first_round": _described(first)},
        metrics={"val": validation},
    )
    model.mkdir(exist_ok=True)
    save_model(model, network, card)
    frames = _calibration(roads, walls, work / "calibration")
    if not edgecrack.export(model, int8=True, calibration=frames, overwrite=True).passed:
        raise click.ClickException("A file missed its parity budget.")
    if install and share >= 1:
        for file in [*model.glob("model.*"), model / WEIGHTS_FILE]:
            shutil.copyfile(file, BUNDLED / file.name)
    click.echo(json.dumps(report(model, roads, data, work), indent=2))


if __name__ == "__main__":
    main()
