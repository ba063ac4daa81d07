"""Rebuild the bundled model from public data whose licences allow shipping the weights.

    python -m tools.bundled_model.rebuild --roads DIR --walls DIR --data DIR --work DIR

`--roads` is `Dataset/` of github.com/biankatpas/Cracks-and-Potholes-in-Road-Images-Dataset, and
`--walls` is `datasets/crack-seg/` of github.com/laijin8078/crack-detection-system. `--data` holds
CrackSC and SUT-Crack, each with `images/` and `masks/`. It also holds DeepCrack, CrackForest,
CrackMap and `video/`, which are never trained on: DeepCrack's training half helps to choose the
threshold, and the rest is only scored.

It downloads the teacher's encoder, and needs 8 GB of disk in `--work` and 6 GB of memory. If it is
stopped, run the same command again to resume.
"""

import json
import logging
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import torch
from PIL import Image

import edgecrack
from edgecrack.io.folders import BUNDLED, find_model
from edgecrack.models import Network
from edgecrack.models.weights import load_network, save_model
from edgecrack.training.distributed import ProcessGroup, choose_device
from edgecrack.training.optimizer import Muon
from edgecrack.training.state import initial_state, resolve_architecture, resolve_preprocessing
from edgecrack_calibration.frames import evenly_spaced
from edgecrack_runtime.card import Card, TrainingData
from edgecrack_runtime.store import WEIGHTS_FILE
from tools.bundled_model.datasets import Datasets
from tools.bundled_model.library import write_photographs, write_teacher_labels
from tools.bundled_model.scenes.sampling import render_test_scene
from tools.bundled_model.scores import choose_threshold, score_test_sets, validation_sets
from tools.bundled_model.teacher import ENCODER, ENCODER_LICENCE, Teacher
from tools.bundled_model.training import FINISH, STUDENT, TEACHER, Recipe, settle_norms, train

UNUSED_SETTINGS = ("augmentation", "rendered_share", "choose_by")
"""Settings left out of the card: scenes replace the first two, and the last epoch is kept."""
CALIBRATION_IMAGES = 24
"""From each dataset, and of rendered scenes."""

folder = click.Path(exists=True, file_okay=False, path_type=Path)


def label_photographs(datasets: Datasets, work: Path, recipe: Recipe) -> None:
    """Train the teacher on the public labels, and let it label the library for the student."""
    library = work / "library"
    for key, dataset in datasets.by_key().items():
        write_photographs(dataset, library / key)
    torch.manual_seed(recipe.settings.seed)
    teacher, device = Teacher(pretrained=True), choose_device("auto")
    teacher.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = teacher.optimizer(recipe.settings.weight_decay)
    train(teacher, optimizer, recipe, library=library, checkpoint=work / "teacher.pt")
    for key, dataset in datasets.by_key().items():
        write_teacher_labels(dataset, library / key, teacher)


def train_student(work: Path, recipe: Recipe, start: Network | None) -> Network:
    state = initial_state(recipe.settings, ProcessGroup(choose_device("auto")), resuming=False)
    if start:
        state.network.load_state_dict(start.state_dict())
    checkpoint = work / "student.pt"
    train(state.network, state.optimizer, recipe, library=work / "library", checkpoint=checkpoint)
    settle_norms(state.network, recipe, library=work / "library")
    return state.network


def finish_student(work: Path, recipe: Recipe, network: Network) -> None:
    optimizer = Muon(network, recipe.settings.weight_decay)
    library, checkpoint = work / "library", work / "finish.pt"
    train(network, optimizer, recipe, library=library, checkpoint=checkpoint, frozen_norms=True)


def _card_settings(recipe: Recipe, *left_out: str) -> dict[str, Any]:
    every = asdict(recipe)
    every = every.pop("settings") | every
    return {name: each for name, each in every.items() if name not in UNUSED_SETTINGS + left_out}


def _write_calibration_images(datasets: Datasets, out: Path) -> Path:
    out.mkdir(exist_ok=True)
    for key, dataset in datasets.by_key().items():
        for file in evenly_spaced(dataset.files("train"), CALIBRATION_IMAGES):
            shutil.copyfile(file, out / f"{key}-{file.name}")
    for number in range(2000, 2000 + CALIBRATION_IMAGES):
        Image.fromarray(render_test_scene(number)[0]).save(out / f"scene-{number}.png")
    return out


@click.command(help=__doc__)
@click.option("--roads", type=folder, required=True)
@click.option("--walls", type=folder, required=True)
@click.option("--data", type=folder, required=True)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--from", "start", help="A model whose weights the student starts from.")
@click.option(
    "--share",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="The fraction of the epochs to train. Use 0.02 for a quick test. Below 1, the bundled "
    "files are not replaced.",
)
@click.option("--install/--no-install", default=True, help="Whether to replace the bundled files.")
def main(
    roads: Path, walls: Path, data: Path, work: Path, start: str | None, share: float, install: bool
) -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgecrack").setLevel(logging.INFO)
    torch.set_num_threads(1)  # Training and labelling have a thread of their own for each core.
    datasets = Datasets.open(roads=roads, walls=walls, data=data)
    first = find_model(start) if start else None
    teacher, student, finish = (each.shorten(share) for each in (TEACHER, STUDENT, FINISH))
    label_photographs(datasets, work, teacher)
    network = train_student(work, student, load_network(first) if first else None)
    finish_student(work, finish, network)

    preprocessing = resolve_preprocessing(student.settings)
    threshold, scores = choose_threshold(network, preprocessing, validation_sets(datasets, data))
    teacher_settings = {"encoder": f"timm/{ENCODER}", "licence": ENCODER_LICENCE}
    teacher_settings |= _card_settings(teacher, "arch", "network", "encoder_weights", "size")
    card = Card(
        resolve_architecture(student.settings),
        preprocessing,
        threshold,
        training_data=(
            *(each.training_data() for each in datasets.by_key().values()),
            TrainingData(
                "rendered scenes", student.scenes + finish.scenes, rendered=True, licence="MIT"
            ),
        ),
        training=_card_settings(student)
        | {"frozen_norm_epochs": finish.settings.epochs}
        | {"teacher": teacher_settings, "from_sha256": first and first.card.weights_sha256},
        metrics={"val": scores},
    )
    model = work / "model"
    model.mkdir(exist_ok=True)
    save_model(model, network, card)
    frames = _write_calibration_images(datasets, work / "calibration")
    if not edgecrack.export(model, int8=True, calibration=frames, overwrite=True).passed:
        raise click.ClickException(
            f"An exported file in {model} missed its parity budget, so nothing was installed."
        )
    if install and share >= 1:
        for file in [*model.glob("model.*"), model / WEIGHTS_FILE]:
            shutil.copyfile(file, BUNDLED / file.name)
    click.echo(json.dumps(score_test_sets(model, datasets, data=data, work=work), indent=2))


if __name__ == "__main__":
    main()
