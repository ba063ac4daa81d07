import csv
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageFilter
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import edgecrack
from edgecrack.io.folders import BUNDLED
from edgecrack.training import loop, trainer
from edgecrack.training.batches import BatchLoader
from edgecrack.training.plan import Pretrained
from edgecrack.training.settings import TrainingSettings, read_recipe
from edgecrack_runtime.store import open_model

STORED = Path(__file__).parents[2] / "fixtures/format-1/model"
QUICK = ("--epochs", 1, "--crop", 64, "--device", "cpu", "--rendered-share", 0)


@pytest.fixture
def broad_labels(small_dataset):
    """Another way of labelling, which leaves a trained model something to learn."""
    root = Path(shutil.copytree(small_dataset, "broad"))
    for file in (root / "masks").iterdir():
        Image.open(file).filter(ImageFilter.MaxFilter(7)).save(file)
    return root


def history(folder):
    with Path(folder, "history.csv").open() as table:
        return list(csv.DictReader(table))


def test_fine_tuning_keeps_what_the_model_knew(cli, small_dataset):
    tuned = cli.json("train", "--from", "bundled", "--data", small_dataset, *QUICK)["model"]
    scratch = cli.json("train", "--data", small_dataset, *QUICK)
    assert float(history(tuned)[-1]["val_f1"]) > 0.4 > 2 * scratch["metrics"]["val"]["f1"]

    card, bundled = (open_model(folder).card for folder in (Path(tuned), BUNDLED))
    assert (card.preprocessing, card.exports) == (bundled.preprocessing, {})


def test_it_improves_the_network_of_any_model_and_keeps_whom_it_credits(cli, broad_labels):
    done = cli("train", "--from", STORED / "model.int8.onnx", "--data", broad_labels, *QUICK)
    assert f"fine-tuned from {STORED}, epoch 1 of 1" in done.stdout

    card, start = (open_model(folder).card for folder in (Path("runs/001"), STORED))
    assert card.architecture == start.architecture
    assert card.weights_sha256 != card.training["from_weights_sha256"] == start.weights_sha256
    assert card.training_data[0].name == broad_labels.name
    assert card.training_data[1:] == start.training_data
    before, after = (load_file(Path(each, "weights.safetensors")) for each in (STORED, "runs/001"))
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


def ruinous(dataset, start="bundled"):
    """A learning rate that undoes all that the model knew."""
    Path("ruinous.toml").write_text('learning_rate = 0.1\nschedule = "constant"')
    options = ("--recipe", "ruinous.toml", *QUICK, "--epochs", 2)
    return ("train", "--from", start, "--data", dataset, *options)


def test_starting_weights_that_no_epoch_beats_are_kept(cli, small_dataset):
    done = cli(*ruinous(small_dataset))

    model, bundled = open_model(Path("runs/001")), open_model(BUNDLED)
    assert model.card.weights_sha256 == bundled.card.weights_sha256
    start, *trained = history("runs/001")
    assert (start["epoch"], start["train_loss"], len(trained)) == ("0", "", 2)
    assert model.card.metrics["val"]["f1"] == float(start["val_f1"]) > 0.6
    assert all(float(row["val_f1"]) < float(start["val_f1"]) for row in trained)
    assert model.card.threshold == float(start["threshold"])
    assert model.card.training["best_epoch"] == 0
    assert model.card.training_data == bundled.card.training_data
    assert "unchanged weights of bundled" in done.stdout
    assert "did not improve bundled" in done.stderr and "(best)" not in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("has_epoch_0", [False, True])
def test_the_starting_weights_are_a_candidate_after_resume_too(
    cli, small_dataset, model_copy, monkeypatch, has_epoch_0
):
    def killed(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_log_epoch", killed)
        cli.error(*ruinous(small_dataset, model_copy))
    if not has_epoch_0:  # As the first release wrote it.
        file = "runs/001/checkpoint.safetensors"
        with safe_open(file, "numpy") as stored:
            notes = json.loads(stored.metadata()["edgecrack"])
        notes |= {"history": notes["history"][-1:]}
        tensors = load_file(file)
        tensors |= {f"best/{n[5:]}": t for n, t in tensors.items() if n.startswith("last/")}
        save_file(tensors, file, {"edgecrack": json.dumps(notes)})
    else:
        shutil.rmtree(model_copy)

    result = cli.json("train", "--resume")

    assert (result["best_epoch"], result["started_from"]) == (0, str(model_copy))
    assert open_model(Path("runs/001")).read_weights() == open_model(BUNDLED).read_weights()
    cli(*ruinous(small_dataset))
    resumed, unbroken = ([r["val_loss"] for r in history(f"runs/00{n}")] for n in (1, 2))
    assert resumed == unbroken


def test_one_training_image_still_gets_a_rendered_crop():
    assert BatchLoader([None], [None], TrainingSettings(batch_size=1)).steps == 2


def test_the_fine_tuning_defaults_give_way_to_a_recipe():
    pretrained, recipe = Pretrained.load("bundled"), read_recipe("rift")
    del recipe["arch"]
    assert [pretrained.settings(each)["optimizer"] for each in ({}, recipe)] == ["muon", "adamw"]


def test_it_needs_data(cli):
    assert "--data" in cli.error("train", "--from", "bundled")


def test_a_run_killed_before_its_first_checkpoint_resumes_from_the_same_weights(
    cli, small_dataset, model_copy, monkeypatch
):
    def killed(*_, **__):
        raise KeyboardInterrupt

    arguments = ("train", "--from", model_copy, "--data", small_dataset, *QUICK)
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "fit", killed)
        cli.error(*arguments)
        cli.error(*arguments)
    assert f"--from {model_copy}" in cli.error("train", "--resume", "--from", "bundled")
    resumed, unbroken = edgecrack.train(resume=True).model, cli.json(*arguments)["model"]
    assert open_model(Path(resumed)).card == open_model(Path(unbroken)).card
    assert history(resumed)[1]["val_loss"] == history(unbroken)[1]["val_loss"]

    shutil.copytree(STORED, model_copy, dirs_exist_ok=True)
    assert "has changed" in cli.error("train", "--resume")
