"""Rebuild the bundled model from public data whose licences allow shipping the weights.

    python -m tools.bundled_model.rebuild --roads DIR --walls DIR --data DIR --work DIR

`--roads` is `Dataset/` of github.com/biankatpas/Cracks-and-Potholes-in-Road-Images-Dataset, and
`--walls` is `datasets/crack-seg/` of github.com/laijin8078/crack-detection-system. `--data` holds
CrackSC and SUT-Crack, each with `images/` and `masks/`. It also holds DeepCrack, CrackForest,
CrackMap and `video/`, which are never trained on: DeepCrack's training half is a validation
set, and the rest is only scored.

It downloads the teacher's encoder, and needs 6 GB of disk in `--work` and 6 GB of memory. If it is
stopped, run the same command again to resume.
"""

import json
import logging
import shutil
from dataclasses import asdict, replace
from itertools import cycle
from pathlib import Path
from typing import Any

import click
import torch
from PIL import Image, ImageEnhance

import edgecrack
from edgecrack.io.folders import BUNDLED, find_model
from edgecrack.models import Network
from edgecrack.models.weights import load_network, save_model
from edgecrack.training.distributed import ProcessGroup, choose_device
from edgecrack.training.state import initial_state, resolve_architecture, resolve_preprocessing
from edgecrack_calibration.frames import evenly_spaced
from edgecrack_runtime.card import Card, TrainingData
from edgecrack_runtime.store import WEIGHTS_FILE
from tools.bundled_model.datasets import CrackSC, Datasets, Roads, SutCrack, Walls
from tools.bundled_model.library import write_library
from tools.bundled_model.scenes.sampling import render_test_scene
from tools.bundled_model.scores import choose_threshold, score_test_sets, validation_sets
from tools.bundled_model.teacher import ENCODER, ENCODER_LICENCE, Teacher
from tools.bundled_model.training import STUDENT, TEACHER, Recipe, train

UNUSED_SETTINGS = ("augmentation", "rendered_share", "choose_by")
"""Settings left out of the card: scenes replace the first two, and the last epoch is kept."""
STUDENT_SETTINGS = ("arch", "network", "encoder_weights", "size", "from_sha256")
CALIBRATION_IMAGES = 24
"""From each dataset, and of rendered scenes."""

folder = click.Path(exists=True, file_okay=False, path_type=Path)


def label_photographs(datasets: Datasets, work: Path, recipe: Recipe) -> None:
    """Train the teacher on the public labels, and let it label the library for the student."""
    write_library(datasets, work)
    torch.manual_seed(recipe.settings.seed)
    teacher, device = Teacher(pretrained=True), choose_device("auto")
    teacher.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    train(teacher, teacher.optimizer(recipe.settings.weight_decay), recipe, work / "teacher.pt")
    write_library(datasets, work, teacher)


def train_student(work: Path, recipe: Recipe, start: Network | None) -> Network:
    """Its weights end a fifth of the way back to those of `start` (arXiv 2109.01903)."""
    state = initial_state(recipe.settings, ProcessGroup(choose_device("auto")), resuming=False)
    if start:
        state.network.load_state_dict(start.state_dict())
    train(state.network, state.optimizer, recipe, work / "student.pt")
    if start:
        trained = state.network.cpu().state_dict()
        for name, weight in start.state_dict().items():
            trained[name].copy_(0.8 * trained[name] + 0.2 * weight)
    return state.network


def _card_settings(recipe: Recipe, *left_out: str) -> dict[str, Any]:
    every = asdict(recipe)
    every = every.pop("settings") | every
    return {name: each for name, each in every.items() if name not in UNUSED_SETTINGS + left_out}


def _write_calibration_images(datasets: Datasets, out: Path) -> Path:
    """Every other one gets more contrast, or harsh footage would be clipped and look cracked."""
    out.mkdir(exist_ok=True)
    images = {f"scene-{n}": render_test_scene(2000 + n)[0] for n in range(CALIBRATION_IMAGES)}
    for key, dataset in datasets._asdict().items():
        files = evenly_spaced(dataset.files("train"), CALIBRATION_IMAGES)
        images |= {f"{key}-{file.stem}": dataset.image(file) for file in files}
    for name, gain in zip(sorted(images), cycle((1, 1.6))):
        ImageEnhance.Contrast(Image.fromarray(images[name])).enhance(gain).save(out / f"{name}.bmp")
    return out


@click.command(help=__doc__)
@click.option("--roads", type=folder, required=True)
@click.option("--walls", type=folder, required=True)
@click.option("--data", type=folder, required=True)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--from", "start", help="A model whose weights the student starts from.")
@click.option("--install", is_flag=True, help="Replace the bundled files, whatever the scores.")
def main(
    roads: Path, walls: Path, data: Path, work: Path, start: str | None, install: bool
) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgecrack").setLevel(logging.INFO)
    torch.set_num_threads(1)  # Training and labelling have a thread of their own for each core.
    asphalt = CrackSC(data / CrackSC.name), SutCrack(data / SutCrack.name)
    datasets = Datasets(Roads(roads), Walls(walls), *asphalt)
    (model := work / "model").mkdir(parents=True, exist_ok=True)
    student = STUDENT
    sources = [
        TrainingData(d.name, len(d.files("train")), licence=d.licence, credit=d.credit)
        for d in datasets
    ]
    sources.append(TrainingData("rendered scenes", student.scenes, rendered=True, licence="MIT"))
    if first := find_model(start) if start else None:
        if {each.name for each in first.card.training_data} - {each.name for each in sources}:
            raise click.ClickException(f"{start} learnt from data that the bundled model may not.")
        if first.card.architecture != resolve_architecture(student.settings):
            raise click.ClickException(f"{start} does not have the student's architecture.")
        student = replace(student, from_sha256=first.card.weights_sha256)
    label_photographs(datasets, work, TEACHER)
    network = train_student(work, student, load_network(first) if first else None)

    preprocessing = resolve_preprocessing(student.settings)
    threshold, scores = choose_threshold(network, preprocessing, validation_sets(datasets, data))
    training = _card_settings(student)
    training["teacher"] = {"encoder": f"timm/{ENCODER}", "licence": ENCODER_LICENCE}
    training["teacher"] |= _card_settings(TEACHER, *STUDENT_SETTINGS)
    card = Card(resolve_architecture(student.settings), preprocessing, threshold)
    card = replace(card, training_data=tuple(sources), training=training, metrics={"val": scores})
    save_model(model, network, card)
    frames = _write_calibration_images(datasets, work / "calibration")
    if not edgecrack.export(model, int8=True, calibration=frames, overwrite=True).passed:
        raise click.ClickException(f"Nothing was installed, as {model} missed its parity budget.")
    click.echo(json.dumps(score_test_sets(model, datasets, data=data, work=work), indent=2))
    if install:
        for file in [*model.glob("model.*"), model / WEIGHTS_FILE]:
            shutil.copyfile(file, BUNDLED / file.name)


if __name__ == "__main__":
    main()
