import base64
import json
import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat

from edgecrack.data.dataset import open_dataset
from edgecrack.data.formats.crackforest import read_mat_field
from edgecrack.data.shapes import MAX_POINTS
from edgecrack.training.settings import read_recipe
from edgecrack_runtime.errors import EdgecrackError

PIXELS = "over the limit of 160 million"
DEEP = "deeper than the limit of 64 levels"


def refusal(build, file):
    with pytest.raises(EdgecrackError) as caught:
        if file.suffix == ".toml":
            read_recipe(file)
        open_dataset(build.root, seed=0, split_file=file if file.stem == "split" else None)
    assert file.name in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("image", "name", "megabytes"),
    [
        ("images/a.jpg", "coco.json", 2000),
        ("image/a.jpg", "groundTruth/a.mat", 1000),
        ("a.jpg", "a.json", 500),
        ("images/a.jpg", "annotations.xml", 500),
        ("train_img/a.jpg", "split.json", 100),
        ("images/a.jpg", "labels/a.txt", 20),
        ("images/a.jpg", "data.yaml", 1),
        ("images/a.jpg", "LICENSE", 1),
        ("images/a.jpg", "mine.toml", 0.1),
    ],
)
def test_a_file_past_its_size_is_refused_unread(build, image, name, megabytes):
    build.image(image)
    file = build.text(name, '{"shapes": [' if name == "a.json" else "{")
    os.truncate(file, int(megabytes * 10**6) + 1)
    assert f"over the limit of {megabytes:,} MB" in refusal(build, file)


@pytest.mark.parametrize("depth", [65, 2000])
@pytest.mark.parametrize("name", ["coco.json", "a.json", "split.json", "data.yaml", "mine.toml"])
def test_nesting_past_the_limit_is_refused(build, name, depth):
    build.image("train_img/a.jpg" if name == "split.json" else "a.jpg")
    nested = "[" * (depth - 1) + "]" * (depth - 1)
    text = f"a = {nested}" if name == "mine.toml" else f'{{"shapes": {nested}}}'
    assert DEEP in refusal(build, build.text(name, text))


def test_xml_is_held_to_the_limits(build, labels):
    build.image("a.jpg")
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
    for doctype in f'[<!ENTITY e0 "crack">{entities}]', 'SYSTEM "other.dtd"':
        text = f"<!DOCTYPE annotations {doctype}><annotations>&e12;</annotations>"
        assert "has a DOCTYPE" in refusal(build, build.text("annotations.xml", text))
    assert DEEP in refusal(build, labels.cvat({"a.jpg": ""}, meta="<a>" * 62 + "</a>" * 62))
    labels.cvat({"a.jpg": labels.cvat_shape()}, meta="<a>" * 61 + "</a>" * 61)
    assert (build.masks()["a.jpg"] == build.crack).all()
    mask = '<mask label="crack" rle="0, 1" left="0" top="0" width="100000" height="100000"/>'
    assert PIXELS in refusal(build, labels.cvat({"a.jpg": mask}))
    line = labels.cvat_shape("polyline", [(1, 1)] * (MAX_POINTS + 1))
    assert "200,001 points, over the limit" in refusal(build, labels.cvat({"a.jpg": line}))


def test_label_studios_regions_are_held_to_the_limits(build, labels):
    build.image("a.jpg")
    for result, message in [
        (labels.result() | {"original_width": 10**9}, PIXELS),
        (labels.result(points=[[1, 1]] * (MAX_POINTS + 1)), "200,001 points, over the"),
        (labels.result("brushlabels", rle=[255] * 20), "does not fit its `original_width`"),
    ]:
        assert message in refusal(build, labels.json("p.json", [labels.task("a.jpg", [result])]))


@pytest.mark.parametrize(
    ("name", "megabytes"), [("labelmap.txt", 1), ("ImageSets/Segmentation/train.txt", 100)]
)
def test_vocs_text_files_are_refused_past_their_size(build, name, megabytes):
    build.pairs("ab", "JPEGImages", "SegmentationClass")
    os.truncate(file := build.text(name, ""), megabytes * 10**6 + 1)
    assert f"over the limit of {megabytes} MB" in refusal(build, file)


def test_nesting_at_the_limit_is_read(build, labels):
    build.image("a.jpg")
    labels.labelme("a.json", flags=json.loads("[" * 63 + "]" * 63))
    assert (build.masks()["a.jpg"] == build.crack).all()


def test_a_long_dotted_key_is_nesting_too(build):
    assert DEEP in refusal(build, build.text("mine.toml", "a." * 40_000 + "a = 1"))


@pytest.mark.parametrize("form", ["[{}]", "{{<<: [{}]}}"])
def test_yaml_aliases_count_as_written_out(build, form):
    lines = [f"a{n + 1}: &a{n + 1} " + form.format(f"*a{n}, " * 10) for n in range(12)]
    file = build.text("data.yaml", "\n".join(["a0: &a0 {b: c}", *lines, "names: *a12"]))
    assert "limit of 100,000 values" in refusal(build, file)
    assert DEEP in refusal(build, build.text("data.yaml", "names: &itself [*itself]"))


def test_ordinary_aliases_are_read(build):
    build.pairs("ab")
    build.text("data.yaml", "terms: &terms {license: MIT}\nroboflow: {<<: *terms}")
    assert build.open().licence == "MIT"


def test_declared_sizes_are_held_against_the_limit_on_pixels(build, labels):
    build.image("a.jpg")
    labels.coco("coco.json", ["a.jpg"], size=(20_000, 10_000))
    assert f"is 20000×10000 pixels, {PIXELS}" in build.error()
    labels.coco("coco.json", ["a.jpg"], {"size": [10**5, 10**5], "counts": [0, 10**10]})
    assert f"has a mask that is 100000×100000 pixels, {PIXELS}" in build.error()
    labels.labelme("a.json", imageWidth=10**9)
    assert f"a.json is 1000000000×48 pixels, {PIXELS}" in build.error()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_mask_that_claims_too_many_pixels_is_refused(build, labels, side):
    Image.new("1", (1, 1)).save(file := build.path("masks/a.png"))
    png = bytearray(file.read_bytes())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    file.write_bytes(png)
    build.image("images/a.jpg")
    assert PIXELS in refusal(build, file)

    file.unlink()
    encoded = base64.b64encode(png).decode()
    patched = labels.labelme("images/a.json", labels.shape("mask", mask=encoded))
    assert PIXELS in refusal(build, patched)
    build.path("images/a.jpg").unlink()
    assert PIXELS in refusal(build, labels.labelme("images/a.json", imageData=encoded))


def test_a_polygon_has_a_limit_on_its_points(build, labels):
    numbers = [1] * (2 * MAX_POINTS + 2)
    build.image("images/a.jpg")
    labels.coco("coco.json", ["a.jpg"], [numbers])
    assert "200,001 points, over the limit of 200,000" in build.error()
    build.text("labels/a.txt", "0" + " 1" * len(numbers))
    assert "a.txt, line 1, has 200,001 points, over the limit" in build.error()


def test_a_matlab_file_is_refused_for_what_it_would_unpack_to(build):
    build.image("image/a.jpg")
    matrix = np.ones((48, 64), np.uint8)
    savemat(file := build.path("groundTruth/a.mat"), {"groundTruth": {"Segmentation": matrix}})
    valid = file.read_bytes()
    file.write_bytes(valid.replace(struct.pack("<II", 48, 64), struct.pack("<II", 10**5, 10**5)))
    assert PIXELS in build.error()
    packed = zlib.compress(struct.pack("<II", 14, 2**31))
    file.write_bytes(valid[:128] + struct.pack("<II", 15, len(packed)) + packed)
    assert "unpacks to 2,147.5 MB, over the limit of 1,000 MB" in build.error()


def test_real_matlab_files_are_read_as_scipy_reads_them(real_data):
    files = sorted((real_data / "CrackForest/groundTruth").glob("*.mat"))
    assert len(files) == 118
    for file in files:
        expected = loadmat(file)["groundTruth"]["Segmentation"].item()
        assert np.array_equal(read_mat_field(file, "groundTruth", "Segmentation"), expected)
