"""A model folder holds a whole model at every moment, and has one writer."""

import errno
import json
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

import edgecrack
from edgecrack.deploy import frames
from edgecrack.io.folders import find_model
from edgecrack.models.rift import Rift
from edgecrack.training import loop, trainer

STORED = Path(__file__).parents[2] / "fixtures/format-1/model"
QUICK = ("--size", 64, "--crop", 64, "--device", "cpu", "--rendered-share", 0, "--epochs", 2)
USERS_FILES = {"notes.txt": "mine", "split-7.json": "[]", "scores/eval.json": "{}"}
CHANGES = ("os.rename", "os.remove", "os.link", "os.symlink", "os.mkdir", "os.rmdir")
watchers = []
sys.addaudithook(lambda event, _: watchers and event in CHANGES and watchers[0]())


@pytest.fixture
def old(small_dataset):
    """An exported model that runs/latest points at, among its user's own files."""
    folder = Path(shutil.copytree(STORED, "runs/001"))
    Path("runs/latest").write_text("001\n")
    for name, text in USERS_FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    shutil.copytree(small_dataset, "roads")
    return folder


@pytest.fixture
def authors_checkpoint():
    torch.save(Rift([8, 8, 16, 16], [1, 1, 1, 1], 8).state_dict(), "authors.pth")
    return "authors.pth"


def names(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*")}


def model_in(folder):
    """All that a reader gets. Each file is checked against the card as it is read."""
    model = find_model(folder)
    onnx = {precision: model.read_onnx(precision) for precision in model.card.exports}
    assert {path for path in model.path.glob("*.onnx") if path.exists()} == {
        *model.onnx_files.values()
    }
    return model.card, model.read_weights(), onnx


@contextmanager
def every_moment(folder):
    """Copies of `folder` as a kill would leave it, one for each change to its names."""
    copies, seen = [], []

    def copy():
        watchers.clear()
        state = {path: path.lstat().st_ino for path in folder.rglob("*")}
        if state not in seen[-1:]:
            seen.append(state)
            copies.append(shutil.copytree(folder, Path("runs", f"at-{len(copies)}"), symlinks=True))
        watchers.append(copy)

    watchers.append(copy)
    try:
        yield copies
    finally:
        watchers.clear()


def assert_old_then_new(moments, before, after):
    models = [model_in(each) for each in moments]
    swapped = models.index(after)
    assert before != after and swapped > 0
    assert models == [before] * swapped + [after] * (len(models) - swapped)
    for each in moments:
        assert {name: (each / name).read_text() for name in USERS_FILES} == USERS_FILES
    return swapped


def stop(*_, **__):
    raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize("every", [9, pytest.param(1, marks=pytest.mark.slow)])
def test_a_training_killed_at_any_moment_leaves_a_whole_model_and_resumes(cli, old, every):
    before, arguments = model_in(old), ("train", "--data", "roads", *QUICK, "--overwrite")
    with every_moment(old) as moments:
        cli(*arguments, "--out", old)
    after = model_in(old)
    assert_old_then_new(moments, before, after)
    assert json.loads((old / "training.json").read_text())["data"] == ["../../roads"]
    assert not list(old.glob(".*")) and not list(old.glob("*.onnx"))

    under_way = [each for each in moments if list(each.rglob("checkpoint.safetensors"))]
    assert len(under_way) > 20
    for each in under_way[::every]:
        cli(*arguments, "--out", each, "--resume")
        assert model_in("runs/latest") == after and find_model("runs/latest").path == each
        assert names(each) == names(old)
        assert not [path for path in each.iterdir() if path.is_symlink()]


@pytest.mark.slow
def test_a_stopped_replacement_leaves_the_old_model_in_use_until_a_bare_resume_ends_it(
    cli, old, monkeypatch
):
    before, arguments = model_in(old), ("train", "--data", "roads", *QUICK, "--out", old)
    with monkeypatch.context() as patch:
        patch.setattr(loop, "_log_epoch", stop)
        cli.error(*arguments, "--overwrite")
    assert model_in("runs/latest") == before
    assert "--resume" in cli.error(*arguments)
    cli("export", "--model", old, "--calibration", "roads")

    assert "Resuming after epoch 1" in cli("train", "--resume").stderr
    assert find_model("runs/latest").card.architecture.name == "rift-e"
    assert not list(old.glob("*.onnx"))


@pytest.mark.parametrize(
    "arguments",
    [
        ("import", "authors.pth"),
        pytest.param(
            ("export", "--model", "bundled", "--calibration", "roads"), marks=pytest.mark.slow
        ),
        pytest.param(
            ("export", "--model", "runs/001", "--fp16", "--calibration", "roads"),
            marks=pytest.mark.slow,
        ),
    ],
    ids=["import", "export to another folder", "export in place"],
)
def test_an_import_or_export_killed_at_any_moment_leaves_a_whole_model(
    cli, old, authors_checkpoint, arguments
):
    before = model_in(old)
    with every_moment(old) as moments:
        cli(*arguments, "--out", old, "--overwrite")
    assert_old_then_new(moments, before, model_in(old))
    assert not list(old.glob(".*"))
    assert (old / "history.csv").exists() == (str(old) in arguments)

    cli("import", authors_checkpoint, "--out", "fresh")
    for each in moments[::3]:
        cli("import", authors_checkpoint, "--out", each, "--overwrite")
        assert names(each) == {*names(Path("fresh")), *USERS_FILES, "scores"}


def test_a_disk_without_links_gets_the_new_model_too(cli, old, authors_checkpoint, monkeypatch):
    def as_on_exfat(*_, **__):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", as_on_exfat)
    before = model_in(old)
    with every_moment(old) as moments:
        cli("import", authors_checkpoint, "--out", old, "--overwrite")
    after = model_in(old)
    for each in moments:
        cli.error("train", "--resume", "--out", each)
        assert model_in(each) in (before, after)


def test_only_the_files_of_the_replaced_run_are_removed(cli, old, authors_checkpoint):
    cli("train", "--data", "roads", "--data", "roads", *QUICK, "--out", "two")
    assert Path("two/split-2.json").exists()
    cli("import", authors_checkpoint, "--out", "two", "--overwrite")
    assert names(Path("two")) == {"model.json", "weights.safetensors"}

    Path("two/split.json").write_text("mine")
    cli("import", authors_checkpoint, "--out", "two", "--overwrite")
    assert Path("two/split.json").read_text() == "mine"
    Path("two/curves.png").mkdir()
    assert "is a folder" in cli.error("import", authors_checkpoint, "--out", "two", "--overwrite")


def refusals(folder, authors_checkpoint):
    """What each command that would write to `folder` is told."""
    quick = {"size": 64, "crop": 64, "epochs": 1, "rendered_share": 0}
    told = []
    for command in (
        lambda: edgecrack.train("roads", out=folder, overwrite=True, **quick),
        lambda: edgecrack.export("bundled", calibration="roads", out=folder, overwrite=True),
        lambda: edgecrack.import_checkpoint(authors_checkpoint, out=folder, overwrite=True),
    ):
        with pytest.raises(edgecrack.EdgecrackError) as error:
            command()
        told.append(str(error.value).partition(".")[0])
    return told


def meanwhile(monkeypatch, module, name, action):
    """`action` is done once, when the function of that name is first called."""
    function, results = getattr(module, name), []

    def wrapped(*arguments, **options):
        monkeypatch.setattr(module, name, function)
        results.append(action())
        return function(*arguments, **options)

    monkeypatch.setattr(module, name, wrapped)
    return results


@pytest.mark.parametrize("folder", ["runs/001", "runs/002"], ids=["a replacement", "a new folder"])
def test_nothing_else_writes_where_a_training_does(
    cli, old, authors_checkpoint, monkeypatch, folder
):
    def others():
        for more in ({"out": folder}, {}):
            with pytest.raises(edgecrack.EdgecrackError, match=f"is writing to {folder}"):
                edgecrack.train(resume=True, **more)
        with pytest.raises(edgecrack.EdgecrackError, match=r"is writing to|unfinished run"):
            edgecrack.export(folder, calibration="roads")
        return refusals(folder, authors_checkpoint)

    told = meanwhile(monkeypatch, loop, "_log_epoch", others)
    cli("train", "--data", "roads", *QUICK, "--out", folder, "--overwrite")
    assert told == [[f"Another command is writing to {folder}"] * 3]


def test_nothing_else_writes_where_an_export_does(cli, old, authors_checkpoint, monkeypatch):
    told = meanwhile(monkeypatch, frames, "frame_pool", lambda: refusals(old, authors_checkpoint))
    cli("export", "--model", old, "--calibration", "roads")
    assert told == [[f"Another command is writing to {old}"] * 3]


def test_a_bare_resume_passes_over_a_run_that_is_going_for_one_that_has_stopped(
    cli, small_dataset, monkeypatch
):
    arguments = ("train", "--data", small_dataset, *QUICK)
    with monkeypatch.context() as patch:
        patch.setattr(trainer, "fit", stop)
        cli.error(*arguments)
    resumed = meanwhile(monkeypatch, trainer, "fit", lambda: edgecrack.train(resume=True).model)
    assert cli.json(*arguments)["model"] == "runs/002"
    assert resumed == ["runs/001"]
