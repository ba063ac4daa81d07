import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import edgecrack
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size


def test_it_counts_and_takes_the_mean_share_over_images(cli, build):
    build.pairs("ab", "train_img", "train_lab")
    build.pairs("c", "val_img", "val_lab")
    build.image("test_img/d.png", np.zeros((200, 300), np.uint8))
    build.image("test_lab/d.png", np.zeros((200, 300), bool))
    printed = cli.json("data", "check", build.root)
    share = (8 * 45 + 22 * 2) / (48 * 64)
    assert printed["crack_fraction"] == pytest.approx(share * 3 / 4)
    assert (printed["layout"], printed["images"], printed["images_with_cracks"]) == (
        "img-lab",
        4,
        3,
    )
    assert printed["splits"]["train"] == pytest.approx(
        {"images": 2, "images_with_cracks": 2, "crack_fraction": share, "model_labelled": 0}
    )
    assert printed == json.loads(Path("results/001/summary.json").read_bytes())
    assert printed | {"out": "mine"} == asdict(edgecrack.check_data(build.root, out="mine"))
    assert "4 images in the img-lab format" in cli("data", "check", build.root).stdout


def test_the_sheet_shows_a_hairline_where_it_was_drawn(build):
    mask = np.zeros((1200, 1600), bool)
    mask[:, 400] = True
    build.image(f"images/{'裂缝' * 30}.png", np.full(mask.shape, 90, np.uint8))
    build.image(f"masks/{'裂缝' * 30}.png", mask)
    with Image.open(Path(edgecrack.check_data(build.root).out, "contact-sheet.png")) as sheet:
        red, green, _ = np.asarray(sheet, int).transpose(2, 0, 1)
    rows, columns = np.nonzero(red - green > 100)
    pair = np.flatnonzero(red[len(red) // 2] < 255)
    assert len(set(rows)) == (red[:, pair[0]] == 90).sum()
    assert (columns.mean() - pair[0]) / len(pair) == pytest.approx(0.5 + 0.25 / 2, abs=0.005)


def test_every_problem_is_listed_as_train_would_and_nothing_is_written(cli, build):
    build.pairs("ab", "train_img", "train_lab")
    build.pairs("c", "test_img", "test_lab")
    shutil.copy(build.root / "train_img/a.png", build.root / "test_img/c.png")
    for number in range(12):
        build.image(f"train_img/{number}.png")
    done = cli("data", "check", build.root, code=1)
    assert "img-lab format" in done.stdout
    assert done.stderr.count("has no mask") == 12
    leak = "test_img/c.png (test) are the same image"
    assert leak in done.stderr and leak in cli.error("train", "--data", build.root)
    printed = cli.json("data", "check", build.root, code=1)
    assert (printed["passed"], len(printed["problems"]), printed["out"]) == (False, 13, None)
    assert not list(Path().iterdir())


def test_several_classes_stop_it_until_crack_values_are_given(cli, build, labels):
    values = build.crack * np.uint8(255)
    values[30:40, 8:32] = 204
    build.pairs("ab", mask=values)
    assert "Pass --crack-values 255" in cli("data", "check", build.root, code=1).stderr
    printed = cli.json("data", "check", build.root, "--crack-values", "255")
    assert printed["crack_fraction"] == build.crack.mean()
    assert edgecrack.check_data(build.root, crack_values="255").crack_fraction == build.crack.mean()

    shutil.rmtree(build.root / "masks")
    labels.coco("coco.json", ["a.png", "b.png"], (1, []), (2, [labels.FLAT]), categories="xy")
    printed = cli.json("data", "check", build.root, "--crack-values", "y, 7")
    assert printed["crack_fraction"] == build.crack.mean()


def test_a_set_for_scoring_passes_with_a_warning(build):
    build.pairs("ab", "test_img", "test_lab")
    result = edgecrack.check_data(build.root)
    assert result.passed and "scored, but not trained on" in result.warnings[0]


def test_a_rotated_smaller_copy_in_another_split_is_reported(build):
    roads = [Image.fromarray(render_road(seed, Size(160, 128))[0]) for seed in range(3)]
    copy = roads[0].transpose(Image.Transpose.ROTATE_90).resize((96, 120))
    for name, road in zip(["train/a", "train/b", "val/c", "test/d"], [*roads, copy], strict=True):
        build.image(f"{name}.jpg", road, quality=90)
        build.image(f"{name}.png", np.eye(*road.size[::-1], dtype=bool))
    (warning,) = edgecrack.check_data(build.root).warnings
    assert warning.endswith("(1): train/a.jpg (train) is like test/d.jpg (test).")


def test_earlier_results_and_the_images_are_kept(cli, build):
    build.pairs("ab")
    check = ("data", "check", build.root, "--out")
    cli(*check, "mine")
    assert "holds earlier results" in cli.error(*check, "mine")
    assert cli.json(*check, "mine", "--overwrite")["out"] == "mine"
    assert "holds the dataset's images" in cli.error(*check, build.root / "images")
    assert "holds the dataset's images" in cli.error(*check, build.root / "masks")
    assert "does not exist" in cli.error("data", "check", "nowhere")


def test_it_needs_neither_torch_nor_scipy(cli, build):
    from scipy.io import savemat

    build.image("image/a.jpg")
    savemat(build.path("groundTruth/a.mat"), {"groundTruth": {"Segmentation": build.crack + 1.0}})
    absent = ("torch", "scipy", "skimage", "matplotlib", "onnx")
    done = cli.without(absent, "data", "check", build.root, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["crack_fraction"] == build.crack.mean()


def test_deepcracks_official_split_has_one_photograph_on_both_sides(real_data, build):
    for image in (real_data / "DeepCrack").glob("*/11[12][15][0-9].*"):
        shutil.copy(image, build.path(f"{image.parent.name}/{image.name}"))
    result = edgecrack.check_data(build.root)
    assert result.passed and result.images > 20
    assert "(1): train_img/11158.jpg (train) is like test_img/11216.jpg" in result.warnings[0]


def test_a_picture_in_a_format_that_is_not_read_is_named(cli, small_dataset):
    shutil.copytree(small_dataset, "set")
    Path("set/images/DSC_1.NEF").touch()
    assert "images/DSC_1.NEF" in "".join(cli.json("data", "check", "set")["warnings"])
