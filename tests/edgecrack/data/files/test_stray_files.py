"""Files that lie in a dataset and only look like its images, labels or lists."""

import json

import pytest

from edgecrack.data.dataset import open_dataset, split_names

POLYGON = "0 0 0 0.25 0 0.25 1 0 1"
BOX = "0 0.5 0.5 0.2 0.2"
FORMATS = ["images-masks", "yolo", "side-by-side", "labelme", "coco", "voc"]


def write(dataset_format, labels, suffix="jpg"):
    """The images a, b and c with their labels. Returns the start of the images' names."""
    build, folder = labels.build, "" if dataset_format == "side-by-side" else "images/"
    masks = {"images-masks": "masks/", "side-by-side": "", "voc": "SegmentationClass/"}
    for stem in "abc":
        build.image(f"{folder}{stem}.{suffix}")
        if dataset_format in masks:
            build.image(f"{masks[dataset_format]}{stem}_mask.png", build.crack)
        elif dataset_format == "yolo":
            build.text(f"labels/{stem}.txt", POLYGON)
        elif dataset_format == "labelme":
            labels.labelme(f"images/{stem}.json", imagePath=f"{stem}.avif")
    if dataset_format == "coco":
        labels.coco("coco.json", "abc")
    return folder


def opened_with(build, parts):
    file = build.text("split.json", json.dumps(parts))
    return split_names(open_dataset(build.root, seed=0, split_file=file))


@pytest.mark.parametrize("dataset_format", FORMATS)
@pytest.mark.parametrize("extra", ["a.avif", "preview.gif", "other.avif"])
def test_secondary_copies_and_previews_are_left_out_by_name(
    build, labels, caplog, dataset_format, extra
):
    folder = write(dataset_format, labels)
    before = split_names(build.open())
    build.image(folder + extra)
    assert split_names(build.open()) == before
    assert extra in caplog.text
    assert opened_with(build, before) == before


@pytest.mark.parametrize("dataset_format", FORMATS)
@pytest.mark.parametrize("suffix", ["avif", "gif"])
def test_a_set_wholly_in_a_secondary_format_is_read(build, labels, dataset_format, suffix):
    folder = write(dataset_format, labels, suffix)
    assert sorted(build.masks()) == [f"{folder}{stem}.{suffix}" for stem in "abc"]


def test_an_unlabelled_image_in_the_format_of_labelled_ones_is_a_sample(build, labels):
    write("yolo", labels, "avif")
    build.image("images/d.avif")
    assert not build.masks()["images/d.avif"].any()


@pytest.mark.parametrize("name", ["a_mask.gif", "a.gif"])
def test_a_png_mask_comes_before_a_gif(build, labels, caplog, name):
    write("images-masks", labels)
    build.image(f"masks/{name}", build.crack[::-1])
    assert (build.masks()["images/a.jpg"] == build.crack).all()
    assert name in caplog.text


@pytest.mark.parametrize("gif", ["labels/preview.gif", "masks/a.gif", "val/images/demo.gif"])
def test_a_gif_does_not_change_the_format(build, labels, gif):
    write("yolo", labels)
    build.image(gif, build.crack)
    assert (build.open().format, len(build.masks())) == ("yolo", 3)


def test_a_list_that_names_a_secondary_copy_means_the_image_that_is_read(build, labels):
    write("yolo", labels)
    build.image("images/c.avif")
    build.text("train.txt", "images/a.jpg\nimages/b.jpg")
    build.text("val.txt", "images/c.avif")
    assert split_names(build.open())["val"] == ["images/c.jpg"]


def test_a_split_file_overrules_lists_and_brings_in_only_what_it_names(build, labels):
    write("yolo", labels)
    build.text("images/damaged.jpg", "")
    build.image("val/images/d.jpg")
    build.text("val/labels/d.txt", POLYGON)
    build.text("data.yaml", "train: train.txt\nval: val.txt")
    build.text("train.txt", "images/a.jpg")
    build.text("val.txt", "images/b.jpg")
    assert sorted(build.masks()) == ["images/a.jpg", "images/b.jpg"]
    parts = {"train": ["images/b.jpg", "images/c.jpg"], "val": ["val/images/d.jpg"], "test": []}
    assert opened_with(build, parts) == parts


@pytest.mark.parametrize("dataset_format", ["side-by-side", "labelme", "coco"])
@pytest.mark.parametrize("yaml", ["", "train: images\nnames: [crack]"])
def test_text_files_beside_the_images_yield_to_other_labels(build, labels, dataset_format, yaml):
    folder = write(dataset_format, labels)
    for stem in "abc":
        build.text(f"{folder}{stem}.txt", BOX)
    build.text("train.txt", f"{folder}a.jpg\n{folder}b.jpg")
    build.text("val.txt", f"{folder}c.jpg")
    build.text("data.yaml", yaml)
    assert (build.open().format, len(build.masks())) == (dataset_format, 3)


@pytest.mark.parametrize("dated", ["20240101-", "20240101__"])
@pytest.mark.parametrize("others", ["", "20240102-"])
def test_a_date_is_no_upload_hash(build, dated, others):
    for stem in f"{others}a", "road", "clean":
        build.image(f"images/{stem}.jpg")
    for name in f"{others}a.jpg", f"{dated}road":
        build.text(f"labels/{name}.txt", POLYGON)
    cracked = {name: mask.any() for name, mask in build.masks().items()}
    assert cracked == {
        f"images/{others}a.jpg": True,
        "images/road.jpg": False,
        "images/clean.jpg": False,
    }


def test_a_dated_mask_or_coco_entry_does_not_fit_another_image(build, labels):
    build.image("images/road.jpg")
    labels.coco("coco.json", ["20240101-road.jpg"])
    assert "'20240101-road.jpg', which is not in the folder" in build.error()
    build.pairs("a")
    build.image("masks/20240101-road.png", build.crack)
    assert "images/road.jpg has no mask" in build.error()


def test_an_export_may_hold_a_hash_without_a_letter(build):
    for prefix, stem in ("0a1b2c3d", "a"), ("20240101", "b"):
        build.image(f"images/{stem}.jpg")
        build.text(f"labels/{prefix}-{stem}.txt", POLYGON)
    assert [mask.any() for mask in build.masks().values()] == [True, True]


def test_a_folder_of_png_masks_comes_before_one_of_gifs(build):
    build.pairs("a", masks="gt")
    build.image("masks/a.gif", build.crack[::-1])
    assert (build.masks()["images/a.png"] == build.crack).all()
