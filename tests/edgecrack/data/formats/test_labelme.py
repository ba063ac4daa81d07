import json
import math
from pathlib import Path

import numpy as np
import pytest

from edgecrack.data.dataset import split_names


@pytest.mark.parametrize(
    ("kind", "points", "area", "centre", "warns"),
    [
        ("rectangle", [(40, 30), (10, 20)], 300, (25, 25), "filled"),
        ("rectangle", [(10, 20), (40, 20), (40, 30), (10, 30)], 300, (25, 25), "filled"),
        ("circle", [(30, 24), (39, 36)], math.pi * 15**2, (30, 24), ""),
        ("line", [(10, 10), (50, 40)], 50 * 10 + math.pi * 25, (30, 25), "10 px wide"),
        ("linestrip", [(10, 20), (30, 20), (50, 20)], 400 + math.pi * 25, (30, 20), "10 px wide"),
        ("point", [(20, 20)], math.pi * 25, (20, 20), "10 px wide"),
        (None, [(0, 0), (60, 0), (0, 45)], 60 * 45 / 2, (20, 15), ""),
    ],
)
def test_a_shape_has_its_area_and_place(build, labels, caplog, kind, points, area, centre, warns):
    build.image("a.jpg")
    labels.labelme("a.json", labels.shape(kind, points))
    mask = build.masks()["a.jpg"]
    assert mask.sum() == pytest.approx(area, rel=0.03)
    assert np.argwhere(mask).mean(axis=0)[::-1] + 0.5 == pytest.approx(centre, abs=0.3)
    assert warns in caplog.text if warns else not caplog.text


def test_background_cuts_a_hole_in_what_was_drawn_before_it(build, labels):
    build.image("a.jpg")
    squares = [[(n, n), (40 - n, 40 - n)] for n in (0, 10, 15)]
    names = "crack", "_background_", "Crack"
    labels.labelme("a.json", *map(labels.shape, ["rectangle"] * 3, squares, names))
    assert build.masks()["a.jpg"].sum() == 40**2 - 20**2 + 10**2


@pytest.mark.parametrize(
    ("image", "file", "written"),
    [
        ("Straße/裂缝 1.5.JPG", "Straße/裂缝 1.5.json", "裂缝 1.5.JPG"),
        ("renamed.jpg", "renamed.json", "DSC_0001.jpg"),
        ("images/a.jpg", "labels/a.json", "..\\images\\a.jpg"),
        ("images/a.png", "annotations/a.json", "D:\\old\\b.jpg"),
        ("images/a.jpg", "json/1.json", "/home/me/a.jpg"),
    ],
)
def test_a_file_finds_its_image(build, labels, image, file, written):
    build.image(image)
    labels.labelme(file, imagePath=written)
    labels.json("split.json", {"train": []})
    assert build.open().format == "labelme"
    assert (build.masks()[image] == build.crack).all()


def test_split_folders_are_kept_and_a_missing_image_is_not_taken_from_another(build, labels):
    for part in "train", "val", "test":
        build.image(f"{part}/images/1.jpg")
        labels.labelme(f"{part}/labels/1.json")
    assert split_names(build.open()) == {p: [f"{p}/images/1.jpg"] for p in ("train", "val", "test")}
    build.path("val/images/1.jpg").unlink()
    assert "val/labels/1.json names '1.jpg', which is not in the folder" in build.error()


def test_the_embedded_image_stands_in_for_an_absent_one(build, labels):
    picture = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    labels.labelme("a.json", imageData=labels.encoded(picture))
    image, mask = build.open().train[0].read()
    assert (image == picture).all() and (mask == build.crack).all()
    labels.labelme("b.json", imageData="bm8gcGljdHVyZQ==")
    assert f"The imageData in {build.root / 'b.json'} cannot be read" in build.error()


def test_a_file_without_shapes_is_uncracked_road_and_an_image_without_a_file_is_left_out(
    build, labels, caplog
):
    for stem in "abc":
        build.image(f"{stem}.jpg")
    labels.labelme("a.json")
    labels.labelme("b.json", shapes=[])
    assert {name: mask.any() for name, mask in build.masks().items()} == {"a.jpg": 1, "b.jpg": 0}
    assert "left out (1): c.jpg" in caplog.text


@pytest.mark.parametrize(("label", "value"), [("fissure é", "Fissure É"), ("1", 1)])
def test_several_labels_need_crack_values(build, labels, label, value):
    build.image("a.jpg")
    labels.labelme("a.json", labels.shape(label=label), labels.shape("point", [(9, 9)], "patch"))
    assert f"{label!r} and 'patch', so it is unclear" in build.error()
    assert (build.masks(value)["a.jpg"] == build.crack).all()


def test_one_error_lists_every_bad_file_and_shape(build, labels):
    for stem in "abcd":
        build.image(f"{stem}.jpg")
    bad = [("circle", [(1, 1)]), ("cuboid", [(1, 1)]), ("polygon", []), ("mask", [(1, 1)])]
    labels.labelme("a.json", *(labels.shape(*each) for each in bad))
    labels.labelme("b.json", imageWidth=640)
    labels.labelme("c.json", shapes="none")
    build.text("d.json", "")
    error = build.error()
    for expected in (
        "a.json, shape 1, is a 'circle' of 1 point",
        "a.json, shape 2, is a 'cuboid'",
        "a.json, shape 3, has no points",
        "a.json, shape 4, has a mask that cannot be read",
        "b.json is 640×48, but b.jpg is 64×48",
        "In c.json, `shapes` is not a list",
        "d.json, line 1, is not valid JSON",
    ):
        assert expected in error


def test_training_takes_the_names_of_labels(cli, build, labels):
    for number in range(4):
        build.image(f"{number}.jpg")
        labels.labelme(
            f"{number}.json", labels.shape(label="riss"), labels.shape("point", [(9, 9)], "x")
        )
    quick = "--epochs", 1, "--crop", 64, "--rendered-share", 0
    model = cli.json("train", "--data", build.root, "--crack-values", "riss,7", *quick)["model"]
    assert json.loads(Path(model, "training.json").read_bytes())["crack_values"] == [7, "riss"]
