import json
import pickle

import numpy as np
import pytest

from edgecrack.data.dataset import open_dataset, split_names
from edgecrack_runtime.errors import EdgecrackError

LEFT = "0 0 0 0.25 0 0.25 1 0 1"
RIGHT = "1 0.5 0 1 0 1 1 0.5 1"


def write(build, text, images="images", labels="labels", stems="ab"):
    for stem in stems:
        build.image(f"{images}/{stem}.jpg")
        build.text(f"{labels}/{stem}.txt", text)


def crack_columns(dataset):
    return np.flatnonzero(dataset.train[0].read()[1].all(axis=0)).tolist()


@pytest.mark.parametrize("nesting", ["{part}/{kind}", "{kind}/{part}"])
@pytest.mark.parametrize(
    "text", [LEFT, f"\ufeff{LEFT}\r\n\r\n", f"\n{LEFT} \n{LEFT}", LEFT.replace(" ", "\t")]
)
def test_polygons_are_read(build, nesting, text):
    for part in "train", "valid":
        write(build, text, *(nesting.format(part=part, kind=k) for k in ("images", "labels")))
    dataset = open_dataset(build.root, seed=0)
    assert (dataset.format, len(dataset.train), len(dataset.val)) == ("yolo", 2, 2)
    assert crack_columns(pickle.loads(pickle.dumps(dataset))) == list(range(16))


def test_an_empty_or_missing_label_file_is_a_crack_free_image(build, caplog):
    write(build, LEFT)
    write(build, "", stems="c")
    build.image("images/d.jpg")
    build.text("labels/classes.txt", "crack")
    masks = build.masks_of(open_dataset(build.root, seed=0))
    assert [masks[name].any() for name in sorted(masks)] == [True, True, False, False]
    assert "count as free of cracks (1): images/d.jpg" in caplog.text


def test_labels_in_another_format_do_not_pass_for_uncracked_road(build):
    build.image("images/a.jpg")
    build.text("labels/a.xml", "<annotation/>")
    assert "no labelled images in a known format" in build.error()


@pytest.mark.parametrize(("name", "told"), [("pothole", True), ("Cracks", False)])
def test_a_single_class_with_another_name_is_reported(build, caplog, name, told):
    write(build, LEFT)
    build.text("data.yaml", f"names: [{name}]")
    assert crack_columns(build.open()) == list(range(16))
    assert (f"the only class, '{name}' (0), is taken as crack" in caplog.text) == told


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"0 0.5 0.5 0.2 0.1", "line 3, is a box"),
        (b"0 0.1 0.1 0.2 0.2 0.3", "line 3, has 5 coordinates"),
        (b"0 0,1 0,1 0,2 0,2 0,3 0,1", "line 3, holds '0,1'"),
        (b"0 12 30 40 30 40 35", "line 3, has the coordinate 12"),
        (b"0 nan 0 1 1 0 1", "line 3, has the coordinate nan"),
        (b"0.1 0.1 0.2 0.2 0.3 0.1", "line 3, starts with 0.1"),
        (b"7 0 0 1 1 0 1", "line 3, has class 7"),
        (LEFT.encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_bad_line_is_named(build, line, message):
    write(build, LEFT)
    write(build, f"{LEFT}\r\n\r\n".encode() + line, stems="c")
    build.text("data.yaml", "names: [crack]")
    with pytest.raises(EdgecrackError, match=f"c.txt,? {message}"):
        open_dataset(build.root, seed=0)


@pytest.mark.parametrize(
    "names", ["[pothole, Crack]", "{0: no-crack, 1: alligator_cracking}", "{'0': a, '1': crack}"]
)
def test_class_names_say_which_class_is_crack(build, names):
    write(build, f"{LEFT}\n0 0.5 0.5 0.1 0.1\n{RIGHT}")
    build.text("data.yaml", f"\ufeffnames: {names}\r\n")
    assert crack_columns(open_dataset(build.root, seed=0)) == list(range(32, 64))


@pytest.mark.parametrize("yaml", ["", "names: [D00, D40]"])
def test_classes_without_a_telling_name_need_crack_values(build, yaml):
    write(build, f"{LEFT}\n{RIGHT}")
    build.text("data.yaml", yaml)
    with pytest.raises(EdgecrackError, match="--crack-values"):
        open_dataset(build.root, seed=0)
    dataset = open_dataset(build.root, seed=0, crack_values=frozenset({0}))
    assert crack_columns(dataset) == list(range(16))


@pytest.mark.parametrize(
    "yaml",
    [
        "train: C:\\Users\\me\\set\\2023\\images\nval: C:\\Users\\me\\set\\2024\\images",
        "path: /content/set\ntrain: [2023/images]\nval: 2024",
        "train: ../set/2023/images/\nval: ../set/2024/images/\ntest: ../set/test/images",
    ],
)
def test_paths_from_another_computer_are_resolved_beside_the_file(build, yaml):
    for year in 2023, 2024:
        write(build, LEFT, f"set/{year}/images", f"set/{year}/labels", stems="a")
    build.text("data.yaml", yaml)
    assert split_names(open_dataset(build.root, seed=0)) == {
        "train": ["set/2023/images/a.jpg"],
        "val": ["set/2024/images/a.jpg"],
        "test": [],
    }


@pytest.mark.parametrize("written", ["e\u0301te\u0301/Images", "C:\\Roads\\ÉTÉ\\images", "Été"])
def test_a_path_fits_whatever_its_capitals_and_the_form_of_its_accents(build, written):
    write(build, LEFT, "été/Images", "été/Labels")
    build.text("data.yaml", f"train: {written}")
    assert crack_columns(build.open()) == list(range(16))


@pytest.mark.parametrize("yaml", ["val: images\ntrain: images", "train: images\nval: D:/v/images"])
def test_training_images_are_never_the_validation_split(build, yaml):
    write(build, LEFT)
    build.text("data.yaml", yaml)
    dataset = open_dataset(build.root, seed=0)
    assert (len(dataset.train), len(dataset.val)) == (1, 1)


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ('nc: 1\ntrain: "C:\\Users\\me"', "line 2, is not valid YAML"),
        ("names: [Straße]".encode("cp1252"), "is not UTF-8"),
        ("train: D:/gone/images", "gives D:/gone/images for train"),
    ],
)
def test_a_data_yaml_that_cannot_be_followed_is_named(build, yaml, message):
    build.text("data.yaml", yaml)
    with pytest.raises(EdgecrackError, match=f"data.yaml,? {message}"):
        open_dataset(build.root, seed=0)


def notes(*categories):
    return json.dumps({"categories": [{"id": i, "name": name} for i, name in categories]})


@pytest.mark.parametrize(
    "files",
    [
        {"classes.txt": "pothole\nRiss\n"},
        {"Classes.TXT": "\ufeff\r\npothole \r\n\r\nRiss"},
        {"labels/classes.txt": "0 pothole\n1 Riss"},
        {"obj.names": "pothole\nRiss"},
        {"roads.names": "pothole\nRiss", "data.yaml": "nc: 2"},
        {"notes.json": notes(("0", "pothole"), (1.0, "Riss"))},
        {"classes.txt": "Riss\npothole", "notes.json": notes((1, "Riss"), (0, "pothole"))},
        {"classes.txt": "pothole\nRiss", "notes.json": "[1]"},
        {"classes.txt": "Riss\npothole", "data.yaml": "names: [pothole, Riss]"},
    ],
)
def test_class_names_come_from_the_files_that_editors_write(build, files):
    write(build, f"{LEFT}\n{RIGHT}")
    for name, text in files.items():
        build.text(name, text)
    assert "0 (pothole) and 1 (Riss)" in build.error()
    assert crack_columns(build.open("riss")) == list(range(32, 64))


def test_potholes_alone_are_not_the_cracks_that_classes_txt_names(build):
    write(build, RIGHT)
    build.text("classes.txt", "crack\npothole")
    assert not any(mask.any() for mask in build.masks().values())


@pytest.mark.parametrize("names", [b"crack", b"D00\nD10\nD20", "Straße\nRiss".encode("cp1252")])
def test_one_drawn_class_needs_no_option_whatever_an_editor_left_behind(build, names):
    write(build, RIGHT)
    build.text("classes.txt", names)
    assert crack_columns(build.open()) == list(range(32, 64))


def stems_by_part(build):
    names = split_names(build.open()).values()
    return ["".join(name[-5] for name in part) for part in names]


@pytest.mark.parametrize(
    "line",
    [
        "./images/{}.jpg",
        "data/images/{}.jpg",
        "/content/drive/My Drive/roads/images/{}.jpg ",
        '"C:\\Users\\me\\Images\\{}.JPG"\r',
        "/old/photos/{}.jpg",
        "{}",
    ],
)
@pytest.mark.parametrize(
    "yaml",
    [
        "train: {0}train.txt\nval: {0}val.txt\ntest: {0}test.txt",
        "path: D:/set\nTrain: [{0}train.txt]\nValidation: {0}VAL.txt\nTest: {0}test.txt",
        None,
    ],
)
def test_list_files_give_the_splits(build, caplog, yaml, line):
    write(build, LEFT, stems="abcdef")
    folder = "lists/" if yaml and "path" in yaml else ""
    for part, stems in ("train", "ad"), ("val", "be"), ("test", "c"):
        build.text(f"{folder}{part}.txt", "\ufeff" + "\n\n".join(map(line.format, stems)))
    if yaml:
        build.text("data.yaml", yaml.format(folder))
    assert stems_by_part(build) == ["ad", "be", "c"]
    assert caplog.messages == [
        f"{build.root}: images that are in no image list are left out (1): images/f.jpg."
    ]


def test_data_yaml_may_list_folders_list_files_and_images(build):
    for folder, stems in ("one", "ab"), ("two", "c"), ("three", "def"):
        write(build, LEFT, f"{folder}/images", f"{folder}/labels", stems)
    build.text("three/held.txt", "./images/e.jpg\n../one/images/b.jpg")
    yaml = "train: [one, two/images, /x/three/images/d.jpg]\nval: three/held.txt\ntest:\n"
    build.text("data.yaml", yaml + "- C:\\set\\three\\images\\f.jpg")
    assert stems_by_part(build) == ["adc", "be", "f"]


def test_a_list_keeps_images_of_one_name_apart_and_names_what_it_cannot_use(build, caplog):
    write(build, LEFT, "one/images", "one/labels", "abc")
    write(build, LEFT, "two/images", "two/labels", "a")
    build.text("train.txt", "one/images/a.jpg\none/images/b.jpg")
    build.text("val.txt", f"two/images/a.jpg\ntwo/images/c.jpg\none/images/b.jpg\n{'x' * 999}/y")
    assert split_names(build.open())["val"] == ["two/images/a.jpg"]
    assert "val.txt lists images that are not in the folder (2): 'two/images/c.jpg'" in caplog.text
    assert "already in another split, where they stay (1): one/images/b.jpg" in caplog.text
    build.text("val.txt", "a.jpg")
    assert "'a.jpg' fits one/images/a.jpg and two/images/a.jpg" in build.error()
    build.text("val.txt", "a.jpg".encode("utf-16"))
    assert "val.txt is not UTF-8" in build.error()


def test_darknets_folders_as_cvat_exports_it(build):
    for part, stems in ("train", "ab"), ("valid", "c"):
        write(build, f"{LEFT}\n{RIGHT}", *[f"obj_{part}_data"] * 2, stems)
        build.text(f"{part}.txt", "".join(f"data/obj_{part}_data/{s}.jpg\n" for s in stems))
    build.text("obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n")
    build.text("obj.names", "pothole\ncrack\n")
    assert stems_by_part(build) == ["ab", "c", ""]
    assert crack_columns(build.open()) == list(range(32, 64))
    build.text("obj_train_data/a.txt", "1 0.5 0.5 0.2 0.1")
    assert "obj_train_data/a.txt, line 1, is a box" in build.error()


def test_another_formats_train_txt_does_not_make_it_yolo(build, labels):
    build.image("photos/a.jpg")
    labels.coco("coco.json", ["a.jpg"])
    for text in b"photos/a.jpg", b"\xff":
        build.text("train.txt", text)
        assert build.open().format == "coco"


@pytest.mark.parametrize(
    "label", ["0a1b2c3d-road_1", "0a1b2c3d__road%20(1)", "12345678__0a1b2c3d-road_1"]
)
def test_label_studios_hashed_labels_fit_the_original_photographs(build, label):
    build.image("images/road (1).jpg")
    build.text(f"labels/{label}.txt", LEFT)
    assert crack_columns(build.open()) == list(range(16))


def test_a_photograph_that_label_studio_skipped_is_not_uncracked_road(build, caplog):
    for stem in "abc":
        build.image(f"images/{stem}.jpg")
    build.text("labels/0a1b2c3d-a.txt", LEFT)
    build.text("labels/1a1b2c3d-b.txt", "")
    build.text("notes.json", notes((0, "crack")))
    assert sorted(build.masks()) == ["images/a.jpg", "images/b.jpg"]
    assert "did not export are left out (1): images/c.jpg" in caplog.text
    assert "its JSON export tells them apart: images/b.jpg" in caplog.text


def test_an_export_without_its_images_is_reported(build):
    build.text("labels/a.txt", LEFT)
    assert "exported without their images" in build.error()
