import pickle
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from edgecrack.data.dataset import open_dataset, split_names
from edgecrack_runtime.errors import EdgecrackError


@pytest.mark.parametrize(
    ("images", "masks", "dataset_format"),
    [
        ("{}/images", "{}/masks", "images-masks"),
        ("images/{}", "masks/{}", "images-masks"),
        ("{}/Images", "{}/Masks", "images-masks"),
        ("{}/images", "{}/labels", "images-masks"),
        ("{}_img", "{}_lab", "img-lab"),
    ],
)
@pytest.mark.parametrize(
    "names", ["train val test", "train valid test", "Training Validation Testing"]
)
def test_split_folders_are_kept(build, images, masks, dataset_format, names):
    folders = dict(zip(("train", "val", "test"), names.split(), strict=True))
    for folder in folders.values():
        build.pairs(["1"], images.format(folder), masks.format(folder))
    dataset = open_dataset(build.root, seed=0)
    assert (dataset.name, dataset.format, dataset.split_origin) == (
        "roads",
        dataset_format,
        "folders",
    )
    assert split_names(dataset) == {p: [f"{images.format(f)}/1.png"] for p, f in folders.items()}


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("Straße 裂缝 1.JPG", "Straße 裂缝 1.PNG"),
        ("é.jpg", unicodedata.normalize("NFD", "é.png")),
        ("km.12.5.jpg", "km.12.5.png"),
        ("x.jpg", "x.jpg.png"),
        ("x.jpg", "x_mask.png"),
        ("IMG_7.jpg", "img_7-GT.png"),
        ("IMG_7.jpg", "mask_IMG_7.png"),
        ("image-1.jpg", "target-1.png"),
    ],
)
def test_an_image_finds_its_mask_among_stray_files(build, image, mask):
    build.pairs(["km.12", "x_2"], mask=build.crack[::-1])
    build.image(f"images/{image}")
    build.image(f"masks/{mask}", build.crack)
    for litter in "images/.DS_Store", "images/._x.jpg", "masks/Thumbs.db", "masks/._x.png":
        build.text(litter, b"\0\5")
    masks = build.masks_of(open_dataset(build.root, seed=0))
    assert len(masks) == 3
    assert (masks[f"images/{image}"] == build.crack).all()


def test_one_error_lists_every_kind_of_problem(build):
    build.pairs(["good", "small", "broken", "twin", "two"], "train/images", "train/masks")
    for number in range(30):
        build.image(f"train/images/alone{number}.png")
    build.image("train/masks/small.png", build.crack[:20])
    build.text("train/images/broken.png", b"not a picture")
    build.image("train/images/twin.jpg")
    build.image("train/masks/two.bmp", build.crack)
    build.pairs(["copy"], "test/images", "test/masks")
    shutil.copy(build.root / "train/images/good.png", build.root / "test/images/copy.png")
    with pytest.raises(EdgecrackError) as caught:
        open_dataset(build.root, seed=0)
    for expected in (
        "train/images/alone0.png has no mask",
        "22 more",
        "train/masks/small.png is 64×20, but train/images/small.png is 64×48",
        "broken.png cannot be read",
        "twin.jpg fits train/masks/twin.png, and so does another image",
        "two.png fits train/masks/two.bmp and train/masks/two.png",
        "train/images/good.png (train) and test/images/copy.png (test) are the same image",
    ):
        assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("file", "found"),
    [(None, "does not exist"), (".DS_Store", "is empty"), ("photos/a.png", "holds photos/")],
)
def test_a_folder_that_is_no_dataset_is_told_what_was_looked_for(build, file, found):
    if file:
        build.text(file, "")
    with pytest.raises(EdgecrackError, match=f"(?s)roads {found}.*masks/.*train_lab/.*YOLO"):
        open_dataset(build.root, seed=0)


def test_training_labels_without_a_crack_are_refused(build):
    build.pairs("ab", "train_img", "train_lab", mask=np.zeros_like(build.crack))
    build.pairs("c", "val_img", "val_lab")
    with pytest.raises(EdgecrackError, match="2 training images mark no crack"):
        open_dataset(build.root, seed=0)


def test_files_that_are_left_out_are_named(build, caplog):
    build.pairs(["a", "b", "monday/c"])
    build.image("masks/spare.png", build.crack)
    open_dataset(build.root, seed=0)
    assert "masks/spare.png" in caplog.text
    assert "images/monday" in caplog.text


@pytest.mark.parametrize("nesting", ["{part}/{kind}", "{kind}/{part}"])
def test_a_folder_beside_the_splits_is_named(build, caplog, nesting):
    for part in "train", "test2":
        build.pairs("ab", *(nesting.format(part=part, kind=k) for k in ("images", "masks")))
    build.image(nesting.format(part="train", kind="lanes") + "/a.png")
    assert len(build.masks()) == 2
    assert f"left out: {nesting.format(part='test2', kind='images')}.\n" in caplog.text


def test_the_licence_is_roboflows_or_the_first_line_of_the_file(build):
    build.pairs("ab")
    assert open_dataset(build.root, seed=0).licence is None
    build.text("LICENSE.md", "\ufeff\r\n# MIT License\r\n\r\nCopyright")
    assert open_dataset(build.root, seed=0).licence == "MIT License"
    build.text("data.yaml", "roboflow:\n  license: CC BY 4.0\n")
    assert open_dataset(build.root, seed=0).licence == "CC BY 4.0"


def test_samples_survive_pickling_and_a_change_of_directory(build, monkeypatch):
    build.pairs("ab")
    monkeypatch.chdir(build.root)
    dataset = open_dataset(Path(), seed=0)
    monkeypatch.chdir(build.root.parent)
    assert dataset.name == "roads"
    assert pickle.loads(pickle.dumps(dataset)) == dataset
    image, mask = dataset.train[0].read()
    assert (image.shape, image.dtype, mask.dtype) == ((48, 64, 3), np.uint8, bool)


def test_importing_needs_neither_torch_nor_yaml():
    code = "import sys, edgecrack.data.dataset; assert not {'torch', 'yaml'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("folder", "split_file", "sizes", "licence"),
    [
        ("CrackMap", None, (96, 12, 12), None),
        ("CrackMap", "splits/CrackMap.json", (84, 12, 24), None),
        ("DeepCrack", None, (270, 30, 237), None),
        ("DeepCrack", "splits/DeepCrack.json", (368, 53, 106), None),
        ("CracksAndPotholes", None, (193, 30, 30), "MIT License"),
        ("crack-seg", None, (200, 30, 30), None),
        ("formats/yolo-export", None, (3, 23, 7), "Public Domain"),
    ],
)
def test_public_sets_open(real_data, folder, split_file, sizes, licence):
    split_file = split_file and real_data / split_file
    dataset = open_dataset(real_data / folder, seed=0, split_file=split_file)
    assert (len(dataset.train), len(dataset.val), len(dataset.test)) == sizes
    assert dataset.licence == licence
    assert 0.001 < np.mean([sample.read()[1].mean() for sample in dataset.val]) < 0.1
