import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file

from edgecrack.training.optimizer import learning_rate
from edgecrack.training.settings import TrainingSettings, read_recipe

TINY = """
rendered_share = 0
size = 64
crop = 64
[network]
widths = [8, 8, 16, 16]
"""


def recipe(text):
    Path("mine.toml").write_text(text + TINY)
    return "mine.toml"


def card(folder="runs/001"):
    return json.loads(Path(folder, "model.json").read_text())


def test_our_schedule_is_poly_after_its_warm_up():
    settings = TrainingSettings(epochs=10, learning_rate=1e-3)
    assert learning_rate(settings, 500, 100) == pytest.approx(0.999e-3 * 0.5**0.9 + 1e-6)
    assert learning_rate(settings, 0, 100) < 1e-4


def test_rifts_schedule_steps_once_an_epoch_and_the_cldice_papers_never():
    rift, cldice = (TrainingSettings(**read_recipe(name)) for name in ("rift", "cldice"))
    assert learning_rate(rift, 0, 84) == learning_rate(rift, 83, 84) == pytest.approx(5e-4)
    assert learning_rate(rift, 25 * 84, 84) == pytest.approx(4.99e-4 * 0.5**0.9 + 1e-6)
    assert learning_rate(cldice, 0, 10) == learning_rate(cldice, 999, 10) == 1e-4


def test_a_users_recipe_builds_on_rifts_and_options_override_both(cli, small_dataset):
    file = recipe('base = "rift"\nepochs = 9\nlearning_rate = 0.01')
    result = cli.json("train", "--data", small_dataset, "--recipe", file, "--epochs", 3)
    training = card()["training"]
    assert [training[key] for key in ("epochs", "learning_rate", "seed")] == [3, 0.01, 42]
    assert card()["preprocessing"]["resize"] == "square-cubic"
    assert card()["architecture"]["settings"]["widths"] == [8, 8, 16, 16]
    with Path("runs/001/history.csv").open() as table:
        mious = [float(row["val_miou"]) for row in csv.DictReader(table)]
    assert mious[result["best_epoch"] - 1] == max(mious) > 0.2


@pytest.mark.slow
def test_the_cldice_recipe_trains_a_baseline(cli, small_dataset):
    options = ("--encoder", "resnet18", "--encoder-weights", "none", "--size", 64, "--epochs", 1)
    result = cli.json("train", "--data", small_dataset, "--recipe", "cldice", *options)
    assert (result["arch"], card()["training"]["loss"]) == ("unet++", "cldice+dice")
    assert card()["architecture"]["settings"]["encoder"] == "resnet18"


def test_a_recipe_saved_by_a_windows_editor_is_the_same_recipe():
    Path("windows.toml").write_text(TINY, encoding="utf-8-sig", newline="\r\n")
    assert read_recipe("windows.toml") == read_recipe(recipe(""))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch = 3", "Try epochs"),
        ('epochs = "3"', 'a whole number from 1 to 1000000, not "3"'),
        ("epochs = true", "a whole number"),
        ("learning_rate = nan", "from 1e-06 to 1"),
        ("weight_decay = 0,01", "line 1"),
        ('loss = "focal"', "cldice+iou"),
        ('base = "mine.toml"', "cldice or rift"),
        ('augmentation = "none"', "differ in shape"),
        ('encoder = "resnet18"', "belongs below"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(cli, text, cause):
    assert cause in cli.error("train", "--recipe", recipe(text))
    assert not Path("runs").exists()


def test_a_setting_below_the_network_table_is_sent_back_up(cli):
    Path("mine.toml").write_text(TINY + "epochs = 3")
    assert "epochs belongs above" in cli.error("train", "--recipe", "mine.toml")
    assert "--arch unet" in cli.error("train", "--recipe", "rift", "--encoder", "resnet18")


def test_options_without_effect_are_reported_and_rift_claims_no_pretraining(cli, small_dataset):
    options = ("--recipe", recipe('base = "rift"'), "--epochs", 1, "--data", small_dataset)
    told = cli("train", *options, "--cldice-weight", 0.9, "--crop", 128).stderr
    assert told.count("has no effect") == 2 and "the loss is dice+bce" in told
    assert card()["training"]["encoder_weights"] == "none"


def torchrun(*arguments, stderr=None):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--local-addr", "127.0.0.1"]
    launcher += ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0"]
    command = [sys.executable, *launcher, "-m", "edgecrack", "train", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True)


def difference(*folders):
    first, second = (load_file(Path(folder, "weights.safetensors")) for folder in folders)
    return max(np.abs(first[name] - second[name]).max() for name in first)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(TINY, id="BatchNorm", marks=pytest.mark.slow),
        pytest.param(f'arch = "rift-t"{TINY}drop_path = 0.3', id="RIFT", marks=pytest.mark.slow),
        pytest.param(f"loss_per_image = true{TINY}", id="per image", marks=pytest.mark.slow),
    ],
)
def test_two_processes_end_with_the_weights_of_one(cli, small_dataset, text):
    Path(file := "mine.toml").write_text(text)
    arguments = ("--data", small_dataset, "--recipe", file, "--epochs", 1, "--device", "cpu")
    printed = torchrun(*arguments, "--json").communicate(timeout=300)[0]
    assert json.loads(printed)["model"] == "runs/001"
    assert sorted(path.name for path in Path("runs").iterdir()) == ["001", "latest"]
    cli("train", *arguments, "--out", "alone")
    # AdamW moves a weight by about 2e-3 a step, and magnifies rounding where a gradient is tiny.
    assert difference("runs/001", "alone") < 2e-4


@pytest.mark.slow
def test_a_mistake_under_torchrun_is_reported_by_one_process(small_dataset):
    arguments = ("--data", small_dataset, "--recipe", "rift", "--device", "cpu")
    told = torchrun(*arguments, stderr=subprocess.PIPE).communicate(timeout=300)[1]
    assert told.count("cannot be shared among 2") == 1 and "[rank1]" not in told


@pytest.mark.slow
def test_two_processes_resume_after_a_kill(cli, small_dataset):
    arguments = ("--data", small_dataset, "--recipe", recipe("epochs = 20"), "--device", "cpu")
    process = torchrun(*arguments)
    while not Path("runs/001/checkpoint.safetensors").exists():
        assert process.poll() is None
        time.sleep(0.01)
    for each in (*psutil.Process(process.pid).children(), process):
        each.kill()
    process.communicate()
    for more in (["--resume"], ["--out", "unbroken"]):
        process = torchrun(*arguments, *more)
        process.communicate(timeout=300)
        assert process.returncode == 0
    assert difference("runs/001", "unbroken") == 0
