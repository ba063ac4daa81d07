import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from edgecrack.data.dataset import rendered_dataset
from edgecrack.data.samples import resize_label
from edgecrack.training import plan
from edgecrack.training.batches import augment
from edgecrack.training.losses import Loss
from edgecrack.training.settings import TrainingSettings
from edgecrack.training.validation import best_scores, score_thresholds
from edgecrack_runtime.arrays import Size

QUICK = ("--size", 128, "--crop", 64, "--device", "cpu")


def weights(folder):
    return Path(folder, "weights.safetensors").read_bytes()


def test_a_run_leaves_a_model_its_split_and_pictures(cli, small_dataset):
    result = cli.json("train", "--data", small_dataset, "--epochs", 4, *QUICK)

    folder = Path("runs/001")
    assert Path("runs/latest").read_text().strip() == "001"
    with (folder / "history.csv").open() as table:
        history = list(csv.DictReader(table))
    best = max(history, key=lambda row: float(row["val_f1"]))
    card = json.loads((folder / "model.json").read_text())
    assert float(history[-1]["train_loss"]) < float(history[0]["train_loss"])
    assert card["threshold"] == result["threshold"] == float(best["threshold"])
    assert card["metrics"]["val"]["f1"] == pytest.approx(float(best["val_f1"]))
    assert [data["rendered"] for data in card["training_data"]] == [False, True]
    split = json.loads((folder / "split.json").read_text())
    assert [len(split[part]) for part in ("train", "val", "test")] == [16, 2, 2]
    for picture in ("curves.png", "predictions.png"):
        assert np.asarray(Image.open(folder / picture)).std() > 10
    assert not (folder / "checkpoint.safetensors").exists()


@pytest.mark.slow
def test_after_a_kill_resume_ends_with_the_weights_of_an_unbroken_run(cli, small_dataset):
    arguments = [*map(str, ("train", "--data", small_dataset, "--epochs", 10, *QUICK))]
    process = subprocess.Popen([sys.executable, "-m", "edgecrack", *arguments])
    while not Path("runs/001/checkpoint.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert not Path("runs/latest").exists()
    assert "--resume" in cli.error(*arguments, "--out", "runs/001")
    assert "--epochs 10" in cli.error("train", "--resume", "--epochs", 11)

    assert "--crack-values" in cli.error("train", "--resume", "--crack-values", 7)
    Path("other.json").write_text(json.dumps({"train": ["1.png"], "val": ["2.png"]}))
    assert "another split" in cli.error("train", "--resume", "--split-file", "other.json")
    assert "--resume" in cli.error("export", "--model", "runs/001")
    shutil.copy("runs/001/split.json", "same.json")
    arguments += ["--split-file", "same.json"]

    assert "Resuming after epoch" in cli(*arguments, "--resume").stderr

    assert Path("runs/latest").read_text().strip() == "001"
    cli(*arguments, "--out", "unbroken")
    assert weights("runs/001") == weights("unbroken")
    assert "no unfinished run" in cli.error("train", "--resume")


def test_the_seed_and_the_split_file_are_honoured(cli, small_dataset):
    split = {"train": [f"{n}.png" for n in range(6)], "val": ["18.png", "19.png"]}
    Path("mine.json").write_text(json.dumps(split))
    for seed in (1, 2):
        arguments = ("--split-file", "mine.json", "--seed", seed, "--rendered-share", 0)
        cli("train", "--data", small_dataset, "--epochs", 1, *arguments, *QUICK)
    recorded = json.loads(Path("runs/002/split.json").read_text())
    assert (recorded["val"], len(recorded["train"])) == (["images/18.png", "images/19.png"], 6)
    assert len(json.loads(Path("runs/002/model.json").read_text())["training_data"]) == 1
    assert weights("runs/001") != weights("runs/002")


def test_without_data_it_uses_the_data_folder(cli, small_dataset):
    shutil.copytree(small_dataset, "data")
    assert "./data" in cli("train", "--epochs", 1, *QUICK).stderr
    assert json.loads(Path("runs/001/training.json").read_text())["data"] == ["../../data"]


def test_only_a_run_on_rendered_roads_ends_by_saying_that_footage_keeps_its_model(
    cli, small_dataset, monkeypatch
):
    monkeypatch.setattr(plan, "rendered_dataset", lambda s: rendered_dataset(s, 10, Size(128, 96)))
    toy = cli("train", "--epochs", 1, *QUICK).stdout
    assert "use the bundled model" in toy and "--model runs/001" in toy
    real = cli("train", "--data", small_dataset, "--epochs", 1, *QUICK).stdout
    assert real.startswith("runs/002") and "bundled" not in real


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--data", "empty"), "empty"),
        (("--data", "nowhere"), "nowhere"),
        (("--out", "runs/latest"), "pointer"),
        (("--size", 500), "512 would work"),
        (("--crop", 100), "96 would work"),
        (("--arch", "vgg"), "rift-t"),
        (("--split-file", "x.json"), "exactly one --data"),
    ],
)
def test_bad_input_is_refused_before_a_folder_is_made(cli, arguments, cause):
    Path("empty").mkdir()
    assert cause in cli.error("train", *arguments)
    assert not Path("runs").exists()


def test_a_pointer_that_cannot_be_written_is_only_a_warning(cli, small_dataset):
    Path("runs").touch()
    done = cli("train", "--data", small_dataset, "--epochs", 1, "--out", "mine", *QUICK)
    assert "pass --model mine" in done.stderr and not Path("mine/checkpoint.safetensors").exists()


def test_an_earlier_model_is_kept(cli, model_copy, small_dataset):
    before = weights(model_copy)
    assert "--overwrite" in cli.error("train", "--data", small_dataset, "--out", model_copy)
    cli.error("train", "--data", "nowhere", "--out", model_copy, "--overwrite")
    assert weights(model_copy) == before


def test_overwriting_a_model_leaves_none_of_its_exports(cli, model_copy, small_dataset):
    cli("train", "--data", small_dataset, "--out", model_copy, "--overwrite", "--epochs", 1, *QUICK)
    assert not list(model_copy.glob("*.onnx"))


class RedIsTheLogit(torch.nn.Module):
    mean = torch.zeros(1)

    def forward(self, image):
        return (image[:, :1] - 100) / 50


def test_the_threshold_is_the_one_that_separates_crack_from_road():
    image, label = np.full((8, 8, 3), 150, np.uint8), np.zeros((8, 8), bool)
    image[:2], label[:2] = 200, True  # Probabilities of 0.73 and 0.88.
    scores = score_thresholds(RedIsTheLogit(), [(image, label)], Loss(TrainingSettings()))
    assert (best_scores(scores).threshold, best_scores(scores).f1) == (0.75, 1)
    assert (scores[0.5].precision, scores[0.5].recall, scores[0.9].f1) == (0.25, 1, 0)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", ["crops", "flip-turn-gamma"])
def test_a_picture_and_its_target_stay_aligned(kind, seed):
    label = np.zeros((90, 200), bool)
    label[:, 20::40] = label[:, 21::40] = label[:, 22::40] = label[40:44] = True
    image = np.repeat(np.where(label, 20, 220).astype(np.uint8)[..., None], 3, axis=2)
    settings = TrainingSettings(crop=128, augmentation=kind, batch_size=1)
    crop, target = augment(image, label, settings, np.random.default_rng(seed))
    assert np.corrcoef(crop.mean(axis=2).ravel(), target.ravel())[0, 1] < -0.75


@pytest.mark.parametrize("column", range(900, 908))
def test_a_hairline_label_survives_shrinking(column):
    label = np.zeros((1080, 1920), bool)
    label[:, column] = True
    assert resize_label(label, Size(512, 288)).any(axis=1).all()
