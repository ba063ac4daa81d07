"""What holds in every dataset format."""

import copy
import json
import pickle
import random
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.io import savemat
from skimage.measure import points_in_poly

from edgecrack.data.dataset import open_dataset, split_names
from edgecrack.data.formats import FORMATS
from edgecrack.training.settings import read_recipe
from edgecrack_runtime.errors import EdgecrackError

STEM = "Straße 裂缝.1"
MASK_FILES = {
    "images-masks": ("images/{}.jpg", "masks/{}.png"),
    "images-masks, EdmCrack600": ("images/{}.png", "annotations/{}.png"),
    "images-masks, CamCrack789": ("image/image-{}.png", "target/target-{}.png"),
    "img-lab": ("train_img/{}.jpg", "train_lab/{}.png"),
    "crack500": ("traincrop/{}.jpg", "traincrop/{}.png"),
    "crack500, folders": ("traincrop/img/{}.jpg", "traincrop/mask/{}.png"),
    "crack500, whole": ("traindata/traindata/{}.JPG", "traindata/traindata/{}_mask.png"),
    "side-by-side": ("{}.jpg", "{}.png"),
    "side-by-side, CamCrack789": ("train/image-{}.png", "train/target-{}.png"),
    "voc": ("JPEGImages/{}.jpg", "SegmentationClass/{}.png"),
}
JSON_FORMS = [
    *("coco", "coco, runs", "coco, compressed", "labelme", "labelme, mask"),
    *("label-studio", "label-studio, brush", "label-studio, min", "label-studio, min brush"),
]
TEXT_FORMS = ["yolo", "cvat", "cvat, mask", *JSON_FORMS]
FORMS = [*MASK_FILES, "crackforest", "crackforest, compressed", *TEXT_FORMS]


def write(form, labels, outline=None, mask=None):
    """One image, and its label. Returns the label's file."""
    build = labels.build
    outline, mask = (np.array(labels.CRACK), build.crack) if mask is None else (outline, mask)
    if form in MASK_FILES:
        image, label = (name.format(STEM) for name in MASK_FILES[form])
        build.image(image)
        build.image(label, mask)
        return build.path(label)
    if form.startswith("crackforest"):
        build.image(f"image/{STEM}.jpg")
        content = {"a": 1, "groundTruth": {"Boundaries": mask, "Segmentation": mask + np.uint16(1)}}
        savemat(file := build.path(f"groundTruth/{STEM}.mat"), content, do_compression="," in form)
        return file
    build.image(f"images/{STEM}.jpg")
    if form == "yolo":
        numbers = " ".join(map(str, (outline / (64, 48)).ravel().tolist()))
        return build.text(f"labels/{STEM}.txt", f"# é\n0 {numbers}\n")
    if form.startswith("coco"):
        drawn = (
            labels.runs(mask, "compressed" in form) if "," in form else [outline.ravel().tolist()]
        )
        labels.coco("coco.json", [f"{STEM}.jpg"], drawn)
        return build.path("coco.json")
    if form.startswith("cvat"):
        drawn = labels.cvat_mask(mask) if "," in form else labels.cvat_shape(points=outline)
        return labels.cvat({f"{STEM}.jpg": drawn})
    if form.startswith("label-studio"):
        result = labels.result(points=(outline / (0.64, 0.48)).tolist())
        if "brush" in form:
            result = labels.result("brushlabels", format="rle", rle=labels.brush(mask * 255))
        tasks = [labels.task(f"/data/upload/1/0a1b2c3d-{STEM.replace(' ', '_')}.jpg", [result])]
        return labels.json("project-1.json", labels.json_min(tasks) if "min" in form else tasks)
    shape = labels.shape(points=outline.tolist())
    if "mask" in form:
        (top, left), (bottom, right) = (f(np.argwhere(mask), 0).tolist() for f in (np.min, np.max))
        patch = labels.encoded(mask[top : bottom + 1, left : right + 1].astype(np.uint8))
        shape = labels.shape("mask", [(left, top), (right, bottom)], mask=patch)
    return labels.labelme(f"images/{STEM}.json", shape)


def only_mask(build):
    (mask,) = build.masks().values()
    return mask


def test_every_format_is_among_the_forms():
    assert {form.partition(",")[0] for form in FORMS} == set(FORMATS)


@pytest.mark.parametrize("form", FORMS)
def test_the_same_label_gives_the_same_mask_in_every_form(build, labels, form, caplog):
    rng = np.random.default_rng(0)
    centres = np.argwhere(np.ones((48, 64)))[:, ::-1] + 0.5
    for corners in 8, 12, 40:
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 6)
        star = rng.uniform(8, 20, (corners, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        outline = star + rng.uniform((18, 18), (46, 30))
        mask = points_in_poly(centres, outline).reshape(48, 64)
        label = write(form, labels, outline, mask)
        for litter in f"._{label.name}", ".DS_Store", "Thumbs.db":
            label.with_name(litter).write_bytes(b"\0\5\xff")
        dataset = pickle.loads(pickle.dumps(build.open()))
        assert dataset == build.open() and dataset.format == form.partition(",")[0]
        assert (dataset.train[0].read()[1] == mask).all()
    assert not caplog.text


@pytest.mark.parametrize("compressed", [False, True])
def test_any_mask_comes_back_from_its_run_lengths(build, labels, compressed):
    rng = np.random.default_rng(1)
    build.image("a.jpg")
    for density in 0, 0.001, 0.02, 0.5, 0.98, 1:
        mask = rng.random((48, 64)) < density
        labels.coco("coco.json", ["a.jpg"], labels.runs(mask, compressed))
        assert (only_mask(build) == mask).all()


def test_crack500s_crops_keep_their_splits_and_its_whole_photographs_are_left_out(build, caplog):
    for part in "train", "val", "test":
        for image, mask in ("crop/1.jpg", "crop/1.png"), ("data/1.jpg", "data/1_mask.png"):
            build.image(part + image)
            build.image(part + mask, build.crack)
    names = split_names(open_dataset(build.root, seed=0))
    assert names == {part: [f"{part}crop/1.jpg"] for part in ("train", "val", "test")}
    assert "left out: traindata, valdata and testdata" in caplog.text
    build.image("valcrop/2.jpg")
    assert "valcrop/2.jpg has no mask" in build.error()


def as_windows_saves(file):
    text = file.read_text(encoding="utf-8")
    file.write_text("\n" + text.replace("\n", " \n\n"), encoding="utf-8-sig", newline="\r\n")


@pytest.mark.parametrize("form", TEXT_FORMS)
def test_labels_as_windows_saves_them_are_the_same(build, labels, form):
    as_windows_saves(write(form, labels))
    assert (only_mask(build) == build.crack).all()


def test_settings_as_windows_saves_them_are_the_same(build, labels):
    write("yolo", labels)
    yaml = build.text("data.yaml", "train: images\nnames:\n  0: fissuré\n  1: nid\n")
    split = labels.json("split.json", {"test": [STEM]})
    recipe = build.text("mine.toml", "# é\nepochs = 3\n[network]\nwidth = 8\n")
    for file in yaml, split, recipe:
        as_windows_saves(file)
    values = frozenset({"fissuré"})
    found = open_dataset(
        build.root, seed=0, split_file=split, crack_values=values, for_training=False
    )
    assert (found.test[0].read()[1] == build.crack).all()
    assert read_recipe(recipe) == {"epochs": 3, "network": {"width": 8}}


@pytest.mark.parametrize("form", ["yolo", "coco", "labelme", "cvat", "label-studio"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_labels_that_are_not_utf8_are_reported(build, labels, form, encoding):
    file = write(form, labels)
    file.write_bytes(file.read_text(encoding="utf-8").encode(encoding, "replace"))
    assert f"{file.name} is not UTF-8 text" in build.error()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_recipe_that_is_not_utf8_is_reported(build, encoding):
    text = "epochs = 3" + " # é" * (encoding == "cp1252")
    with pytest.raises(EdgecrackError, match="is not UTF-8 text"):
        read_recipe(build.text("mine.toml", text.encode(encoding)))


@pytest.mark.parametrize(
    "form", ["coco", "coco, runs", "labelme", "crackforest", "cvat, mask", "label-studio", "voc"]
)
def test_labels_that_fit_only_the_stored_pixels_turn_with_the_photograph(
    build, labels, caplog, form
):
    write(form, labels)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    build.image(next(build.root.glob("*/*.jpg")).relative_to(build.root).as_posix(), exif=exif)
    assert (only_mask(build) == np.rot90(build.crack, -1)).all()
    assert "turned with them: " in caplog.text


@pytest.mark.parametrize("mode", ["L", "RGBA", "CMYK", "I;16", "turned"])
def test_a_photograph_in_another_mode_is_the_same_sample(build, mode):
    grey = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    if mode == "turned":
        build.image("images/a.png", np.rot90(grey), exif=exif)
    elif mode == "I;16":
        build.image("images/a.png", grey.astype(np.uint16) * 257)
    else:
        build.image("images/a.tif", Image.fromarray(grey).convert(mode))
    build.image("masks/a.png", build.crack)
    image, mask = build.open().train[0].read()
    assert (image == grey[..., None]).all() and (mask == build.crack).all()


def test_real_awkward_photographs_take_masks_of_their_upright_size(real_data, build):
    for path in (real_data / "formats").glob("*.[jp][pn]g"):
        shutil.copy(path, build.path(f"images/{path.name}"))
        with Image.open(path) as stored:
            width, height = stored.size[:: -1 if path.stem == "Landscape_6" else 1]
        build.image(f"masks/{path.stem}.png", np.eye(height, width, dtype=bool))
    masks = build.masks()
    assert len(masks) == 4
    assert all((mask == np.eye(*mask.shape)).all() for mask in masks.values())


def read_or_refused(build):
    """Anything but a mask of the right size, or an expected error, fails the test."""
    try:
        assert all(mask.shape == (48, 64) for mask in build.masks().values())
    except EdgecrackError:
        return "refused"
    return "read"


def places_in(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in list(keys)[:7]:
        yield value, key
        yield from places_in(value[key])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("form", JSON_FORMS)
def test_a_wrong_value_anywhere_in_a_label_file_never_crashes(build, labels, form):
    wrong = [None, True, -1, 0.5, 1e308, 10**400, "", "x\0\ud800", "7", [], [[]], [1], {}, {"a": 1}]
    file, rng = write(form, labels), random.Random(0)
    valid, outcomes = json.loads(file.read_bytes()), set()
    for _ in range(80):
        holder, key = rng.choice(list(places_in(content := copy.deepcopy(valid))))
        holder[key] = rng.choice(wrong)
        file.write_text(json.dumps(content))
        outcomes.add(read_or_refused(build))
    assert outcomes == {"read", "refused"}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "form",
    [
        "crackforest",
        "crackforest, compressed",
        "yolo",
        "coco, compressed",
        "cvat",
        "cvat, mask",
        "voc",
    ],
)
def test_damaged_bytes_never_crash(build, labels, form):
    file, rng = write(form, labels), random.Random(0)
    valid, outcomes = file.read_bytes(), set()
    for _ in range(80):
        content = bytearray(valid[: rng.randrange(len(valid))] if rng.random() < 0.2 else valid)
        if content:
            content[rng.randrange(min(400, len(content)))] = rng.choice(b"\0\1\7\x0e\xff019e-. ")
        file.write_bytes(content)
        outcomes.add(read_or_refused(build))
    assert outcomes == {"read", "refused"}
