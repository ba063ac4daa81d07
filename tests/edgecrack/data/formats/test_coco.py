import json
import shutil

import numpy as np
import pytest

from edgecrack.data.dataset import open_dataset, split_names

SQUARE = [[0, 0, 4, 0, 4, 4, 0, 4]]


@pytest.mark.parametrize(
    ("file", "folder", "written"),
    [
        ("{}/_annotations.coco.json", "{}", ""),
        ("annotations/instances_{}2017.json", "{}2017", ""),
        ("annotations/instances_{}.json", "images/{}", ""),
        ("{}/annotations/instances_default.json", "{}/images/default", ""),
        ("{}/result.json", "{}/images", "images\\"),
        ("{}/labels.json", "{}/data", "/home/me/upload/"),
        ("{}/labels/coco.json", "{}/images", ""),
        ("{}.json", "photos/{}", "D:\\roads\\photos\\{}\\"),
    ],
)
@pytest.mark.parametrize("parts", [("train", "valid", "test"), ("Training", "Validation", "Test")])
def test_each_split_finds_its_own_image_among_images_of_one_name(
    build, labels, file, folder, written, parts
):
    for part in parts:
        build.image(f"{folder.format(part)}/1.jpg")
        labels.coco(file.format(part), [f"{written.format(part)}1.jpg"])
    dataset = open_dataset(build.root, seed=0)
    assert (dataset.format, dataset.split_origin) == ("coco", "folders")
    assert list(split_names(dataset).values()) == [[f"{folder.format(p)}/1.jpg"] for p in parts]


@pytest.mark.parametrize(
    "written",
    [
        "images\\Straße\\裂缝 é.JPG",
        "C:\\Users\\me\\裂缝 é.jpg",
        "裂缝 e\u0301.JPG",
        "/data/local-files/?d=%E8%A3%82%E7%BC%9D%20%C3%A9.JPG",
    ],
)
def test_a_name_from_another_computer_is_found(build, labels, written):
    build.image("images/Straße/裂缝 é.JPG")
    build.text("._result.json", b"\0\5")
    labels.coco("result.json", [written])
    assert list(build.masks()) == ["images/Straße/裂缝 é.JPG"]


def test_only_images_in_the_dataset_are_read_and_none_is_guessed(build, labels):
    for name in "../outside.jpg", "monday/a.jpg", "tuesday/a.jpg", "b.jpg":
        build.image(name)
    outside = str(build.root.parent / "outside.jpg")
    labels.coco("coco.json", ["../outside.jpg", outside, "a.jpg", "1/b.jpg", "2/b.jpg"])
    error = build.error()
    assert error.count("outside.jpg', which is not in the folder") == 2
    assert "'a.jpg', which fits monday/a.jpg and tuesday/a.jpg" in error
    assert "'2/b.jpg' and '1/b.jpg', and only b.jpg fits both" in error


def test_a_listed_image_without_annotations_is_uncracked_and_an_unlisted_one_is_left_out(
    build, labels, caplog
):
    for stem in "abc":
        build.image(f"{stem}.jpg")
    content = labels.coco("coco.json", ["a.jpg", "b.jpg"])
    labels.json("coco.json", content | {"annotations": content["annotations"][:1]})
    assert {name: mask.any() for name, mask in build.masks().items()} == {"a.jpg": 1, "b.jpg": 0}
    assert "left out (1): c.jpg" in caplog.text


def test_the_whole_file_beside_its_splits_is_left_out_and_an_image_in_two_splits_is_not(
    build, labels, caplog
):
    for stem in "ab":
        build.image(f"images/{stem}.jpg")
    labels.coco("all.json", ["a.jpg", "b.jpg"])
    labels.coco("train.json", ["a.jpg"])
    labels.coco("val.json", ["b.jpg"])
    assert split_names(build.open())["val"] == ["images/b.jpg"]
    assert "all.json is left out" in caplog.text
    labels.coco("test.json", ["b.jpg"])
    assert "images/b.jpg is in both test.json and val.json" in build.error()


def test_several_categories_need_crack_values_by_name_or_id(build, labels, caplog):
    build.image("a.jpg")
    classes = ["pothole", "Längs crack", "box"]
    labels.coco("coco.json", ["a.jpg"], SQUARE, (2, [labels.FLAT]), (3, []), categories=classes)
    assert build.error().endswith(
        "'pothole' (1), 'Längs crack' (2) and 'box' (3), so it is unclear which mean crack.\n"
        "Pass --crack-values 'Längs crack', or list several."
    )
    for value in 2, "längs CRACK":
        assert (build.masks(value)["a.jpg"] == build.crack).all()
    assert build.masks("pothole", 2, "carck")["a.jpg"].sum() == build.crack.sum() + 16
    assert "has 'carck', but there is no such class" in caplog.text


def test_potholes_are_not_cracks_where_a_class_of_cracks_is_declared(build, labels):
    build.image("a.jpg")
    content = labels.coco("coco.json", ["a.jpg"], categories=["defect", "cracks"])
    assert "--crack-values cracks" in build.error()
    content["categories"][0]["supercategory"] = "cracks"  # As Roboflow names the project.
    labels.json("coco.json", content)
    assert (build.masks()["a.jpg"] == build.crack).all()


@pytest.mark.parametrize(
    ("segmentation", "message"),
    [
        ([], "is a box"),
        (None, "is a box"),
        ([[1, 2, 3, 4, 5]], "has 5 coordinates"),
        ([[1, 2, 3, 4, "x", 6]], "has points that are not pairs of numbers"),
        ([[1, 2, 3, 4, float("nan"), 6]], "has points that are not pairs of numbers"),
        ([[1, 2, 3, 4, 1e30, 6]], "has the point (1e+30, 6), far outside"),
        ([[0.1, 0.2, 0.3, 0.4, 0.5, 0.2]], "has coordinates from 0 to 1"),
        ({"size": [48, 64], "counts": [5, 5]}, "has run lengths that do not add up to 64×48"),
        ({"size": [48, 64], "counts": [3073, -1]}, "has run lengths that do not add up"),
        ({"size": [48, 64], "counts": "5 é"}, "has compressed run lengths that are damaged"),
        ({"size": [64, 48], "counts": [72, 3000]}, "is a mask of 48×64, not 64×48"),
        ({"counts": "1"}, "has a mask without `size`"),
    ],
)
def test_a_bad_annotation_is_named(build, labels, segmentation, message):
    build.image("a.jpg")
    labels.coco("coco.json", ["a.jpg"], SQUARE, segmentation)
    assert f"coco.json, annotation 1, {message}" in build.error()


def test_one_error_lists_what_does_not_add_up_in_a_file(build, labels):
    for stem in "abcd":
        build.image(f"train/{stem}.jpg")
    content = labels.coco("train/coco.json", [f"{stem}.jpg" for stem in "abcd"])
    content["images"][0]["width"] = 32
    content["images"][2]["id"] = 1
    content["annotations"][3]["category_id"] = 9
    labels.json("train/coco.json", content)
    build.text("valid/_annotations.coco.json", json.dumps(content)[:100])
    error = build.error()
    for expected in (
        "is 32×48, but train/a.jpg is 64×48",
        "gives the id 1 to both 'b.jpg' and 'c.jpg'",
        "annotation 2, is of image 2, which the file does not list",
        "annotation 3, has category 9",
        "_annotations.coco.json, line 1, is not valid JSON",
    ):
        assert expected in error


def test_a_string_that_pycocotools_wrote_gives_its_mask(build, labels):
    build.image("a.jpg")
    counts = "j78X1" + "0" * 76 + "f0ZO00ZOf000000fd0"
    labels.coco("coco.json", ["a.jpg"], {"size": [48, 64], "counts": counts})
    assert (build.masks()["a.jpg"] == build.crack).all()


def test_a_real_export_has_its_licence_and_fills_its_boxes(real_data, build):
    shutil.copytree(real_data / "formats/coco-export", build.root)
    dataset, masks = build.open(), build.masks()
    assert (dataset.format, dataset.licence, len(dataset.test)) == ("coco", "CC BY 4.0", 5)
    content = json.loads((build.root / "test/_annotations.coco.json").read_bytes())
    for image in content["images"]:
        boxes = np.array(
            [a["bbox"] for a in content["annotations"] if a["image_id"] == image["id"]]
        )
        drawn = np.argwhere(masks[f"test/{image['file_name']}"])[:, ::-1]
        assert drawn.min(axis=0) == pytest.approx(boxes[:, :2].min(axis=0), abs=2)
        assert drawn.max(axis=0) == pytest.approx((boxes[:, :2] + boxes[:, 2:]).max(axis=0), abs=3)
