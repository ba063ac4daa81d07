import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import edgecrack
from edgecrack.folders import BUNDLED
from edgecrack.training import trainer
from edgecrack.training.batches import Batches
from edgecrack.training.origin import Origin
from edgecrack.training.recipe import read_recipe
from edgecrack.training.settings import Settings
from edgecrack_runtime.store import open_model

QUICK = ("--epochs", 1, "--crop", 64, "--device", "cpu", "--rendered-share", 0)


def test_fine_tuning_keeps_what_the_model_knew_and_whom_it_credits(cli, small_dataset):
    tuned = cli.json("train", "--from", "bundled", "--data", small_dataset, *QUICK)
    scratch = cli.json("train", "--data", small_dataset, *QUICK)
    assert tuned["metrics"]["val"]["f1"] > 0.4 > 2 * scratch["metrics"]["val"]["f1"]

    card, bundled = (open_model(folder).card for folder in (Path(tuned["model"]), BUNDLED))
    assert card.weights_sha256 != card.training["from_weights_sha256"] == bundled.weights_sha256
    assert card.training_data[0].name == small_dataset.name
    assert card.training_data[1:] == bundled.training_data
    assert (card.preprocessing, card.exports) == (bundled.preprocessing, {})


def test_it_takes_the_network_of_any_model(cli, small_dataset):
    stored = Path(__file__).parents[1] / "fixtures/format-1/model"
    cli("train", "--from", stored / "model.int8.onnx", "--data", small_dataset, *QUICK)
    assert open_model(Path("runs/001")).card.architecture == open_model(stored).card.architecture
    before, after = (load_file(Path(each, "weights.safetensors")) for each in (stored, "runs/001"))
    assert 0 < max(abs(before[name] - after[name]).max() for name in before) < 0.1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--from", "nowhere"), "does not exist"),
        (("--from", "alone.onnx"), "without weights.safetensors"),
        (("--from", "bundled", "--arch", "rift-t"), "arch cannot be rift-t"),
        (("--from", "bundled", "--recipe", "rift"), "arch cannot be rift-t"),
        (("--from", "bundled", "--encoder", "resnet18"), "encoder cannot be resnet18"),
        (("--from", "mine", "--out", "mine", "--overwrite"), "another --out"),
    ],
)
def test_a_start_that_cannot_work_is_refused_and_nothing_is_lost(
    cli, small_dataset, arguments, cause
):
    shutil.copy(BUNDLED / "model.fp32.onnx", "alone.onnx")
    shutil.copytree(BUNDLED, "mine")
    assert cause in cli.error("train", "--data", small_dataset, *arguments)
    assert not Path("runs").exists() and open_model(Path("mine")).read_weights()


def test_two_images_get_a_warning_and_the_score_to_beat(cli, small_dataset):
    for kind in ("images", "masks"):
        Path("two", kind).mkdir(parents=True)
        for name in ("0.png", "1.png"):
            shutil.copy(small_dataset / kind / name, Path("two", kind))
    log = cli("train", "--from", "bundled", "--data", "two", *QUICK).stderr
    assert "may be worse than bundled" in log and "Before training: validation F1 0." in log


def test_one_training_image_still_gets_a_rendered_crop():
    assert Batches([None], [None], Settings(batch_size=1)).steps == 2


def test_the_fine_tuning_defaults_give_way_to_a_recipe():
    origin, recipe = Origin.of("bundled"), read_recipe("rift")
    del recipe["arch"]
    assert [origin.settings(each)["optimizer"] for each in ({}, recipe)] == ["muon", "adamw"]


def test_it_needs_data(cli):
    assert "--data" in cli.error("train", "--from", "bundled")


def test_a_run_killed_before_its_first_checkpoint_resumes_from_the_same_weights(
    cli, small_dataset, model_copy, monkeypatch
):
    def killed(*_):
        raise KeyboardInterrupt

    arguments = ("train", "--from", model_copy, "--data", small_dataset, *QUICK)
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "fit", killed)
        cli.error(*arguments)
        cli.error(*arguments)
    assert f"--from {model_copy}" in cli.error("train", "--resume", "--from", "bundled")
    resumed, unbroken = edgecrack.train(resume=True).model, cli.json(*arguments)["model"]
    assert open_model(Path(resumed)).card == open_model(Path(unbroken)).card

    shutil.copytree(unbroken, model_copy, dirs_exist_ok=True)
    assert "has changed" in cli.error("train", "--resume")
