"""Proposed frames on their way back from LabelMe and CVAT, saved as those tools save them."""

import json
import shutil
import zipfile
from contextlib import closing
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest

from edgecrack.data.dataset import open_dataset, split_names
from edgecrack.data.proposals.folder import ProposalWriter
from edgecrack_runtime.errors import EdgecrackError

BOX = np.array([(5, 10), (50, 10), (50, 18), (5, 18)], float)
BOX_PX = 45 * 8


def propose(root, frames=(0, 1, 2)):
    """Frame 1 has no crack."""
    root.mkdir(exist_ok=True)
    with closing(ProposalWriter(root, "drive.mp4")) as writer:
        for frame in frames:
            image = np.random.default_rng(frame).integers(0, 256, (48, 64, 3), np.uint8)
            polygons = [] if frame == 1 else [BOX, BOX + np.array([0, 20])]
            writer.add(f"{frame:03}", frame, image=image, polygons=polygons)
    return root


@pytest.fixture
def root(build):
    return propose(build.root)


def save_in_labelme(root, frame, change=lambda shapes: None, checked=False):
    path = root / "images" / f"{frame:03}.json"
    content = json.loads(path.read_bytes())
    for shape in content["shapes"]:
        shape |= {"points": np.array(shape["points"], float).tolist(), "group_id": None}
    change(content["shapes"])
    path.write_text(json.dumps(content | {"flags": {"checked": checked}}, indent=2))


def export_from_cvat(root, into, *, delete=(), check=(), with_images=False):
    """As a project's export: a subset, two decimals, and the shapes in another order."""
    with zipfile.ZipFile(root / "for-cvat.zip") as archive:
        content = ElementTree.fromstring(archive.read("annotations.xml"))
        into.mkdir(exist_ok=True)
        for frame, image in enumerate(content.iter("image")):
            image.set("subset", "default")
            image[:] = image[::-1][frame in delete :]
            for shape in image:
                points = (map(float, pair.split(",")) for pair in shape.get("points").split(";"))
                shape.set("points", ";".join(f"{x:.2f},{y:.2f}" for x, y in points))
            if frame in check:
                ElementTree.SubElement(image, "tag", label="checked", source="manual")
            if with_images:
                (copy := into / "images/default" / image.get("name")).parent.mkdir(
                    parents=True, exist_ok=True
                )
                copy.write_bytes(archive.read(f"images/{copy.name}"))
    ElementTree.ElementTree(content).write(into / "annotations.xml")


def read(root):
    """The crack pixels of each frame, and the frames that are model-labelled."""
    dataset = open_dataset(root, seed=0, for_training=False)
    samples = sorted(dataset.train + dataset.val + dataset.test, key=lambda sample: sample.name)
    unchecked = [at for at, sample in enumerate(samples) if sample.name in dataset.model_labelled]
    return [int(sample.read()[1].sum()) / BOX_PX for sample in samples], unchecked


def test_saving_without_a_change_leaves_the_labels_the_models(root, labels):
    assert read(root) == ([2, 0, 2], [0, 1, 2])
    save_in_labelme(root, 0, list.reverse)
    export_from_cvat(root, root)
    assert read(root) == ([2, 0, 2], [0, 1, 2])


@pytest.mark.parametrize(
    "change",
    [
        list.pop,
        list.clear,
        lambda shapes: shapes[0]["points"][0].__setitem__(0, 5.1),
        lambda shapes: shapes[0].update(label="_background_"),
        lambda shapes: shapes[0].update(shape_type="linestrip"),
    ],
)
def test_any_edit_makes_a_label_a_persons(root, change):
    save_in_labelme(root, 0, change)
    assert read(root)[1] == [1, 2]


def test_a_frame_without_cracks_is_confirmed_by_its_flag_even_after_renaming(root):
    save_in_labelme(root, 1, checked=True)
    for path in list(root.glob("images/*")):
        path.rename(path.with_stem(f"km {path.stem}"))
    assert read(root) == ([2, 0, 2], [0, 2])


@pytest.mark.parametrize(
    ("into", "with_images"), [(".", False), (".", True), ("cvat", False), ("cvat", True)]
)
def test_each_frame_takes_the_label_that_a_person_worked_on(root, into, with_images, caplog):
    save_in_labelme(root, 2, list.clear)
    export_from_cvat(root, root / into, delete=[0], check=[1, 2], with_images=with_images)
    assert read(root) == ([1, 0, 0], []) and not caplog.text
    assert split_names(open_dataset(root, seed=0))["train"][0].startswith("images/00")


def test_an_export_in_a_folder_of_its_own_still_tells_whose_labels_they_are(root, tmp_path):
    export_from_cvat(root, tmp_path / "export", delete=[0], with_images=True)
    assert read(tmp_path / "export") == ([1, 0, 2], [1, 2])


def test_two_different_corrections_of_a_frame_are_refused(root, build, caplog):
    save_in_labelme(root, 0, list.clear)
    export_from_cvat(root, root, delete=[0])
    assert "corrected differently in images/000.json and annotations.xml" in build.error()
    (root / "images/000.json").unlink()
    assert read(root) == ([1, 0, 2], [1, 2]) and not caplog.text


def test_an_export_that_is_still_packed_is_not_ignored(root, build, tmp_path):
    export_from_cvat(root, root)
    export_from_cvat(root, tmp_path / "newer", delete=[0])
    archive = shutil.make_archive(str(root / "project"), "zip", tmp_path / "newer")
    assert "project.zip holds labels from CVAT that are not unpacked" in build.error()
    shutil.unpack_archive(archive, root)
    assert read(root) == ([1, 0, 2], [1, 2])


@pytest.mark.parametrize("name", ["SegmentationClass/000.png", "labels/train/000.txt", "x/000.xml"])
def test_labels_in_a_format_that_cannot_be_compared_are_not_ignored(root, build, name):
    build.image(name, build.crack) if name.endswith(".png") else build.text(name, "")
    assert f"second format, and not read: {name}" in build.error()


def test_the_original_photographs_may_lie_in_the_folder(root, build):
    build.image("photos/000.png")
    build.image("photos/002.jpg")
    export_from_cvat(root, root, delete=[2])
    assert read(root) == ([2, 0, 1], [0, 1])


def test_masks_do_not_hide_the_labelme_files(root, build):
    for frame in range(3):
        build.image(f"masks/{frame:03}.png", build.crack)
    assert "second format, and not read: images/000.json" in build.error()


def test_an_export_of_tracks_is_not_ignored(root, build):
    build.text("annotations.xml", "<annotations><track/></annotations>")
    with pytest.raises(EdgecrackError, match="CVAT for video"):
        read(root)


@pytest.mark.parametrize(("checked", "held_out"), [(1, [1, 0]), (4, [1, 0]), (10, [1, 1])])
def test_only_checked_labels_are_held_out_and_most_of_them_train(build, checked, held_out, caplog):
    propose(build.root, range(2, 22))
    for frame in range(2, 2 + checked):
        save_in_labelme(build.root, frame, checked=True)
    dataset = open_dataset(build.root, seed=checked)
    assert [len(dataset.val), len(dataset.test)] == held_out
    assert dataset.model_labelled <= set(split_names(dataset)["train"])
    assert f"{20 - checked} of 20 labels are still model-labelled" in caplog.text
    assert ("none is trained on" in caplog.text) == (checked == 1)


def test_neighbouring_frames_stay_in_one_split(build):
    propose(build.root, [start + step for start in range(10, 700, 70) for step in (0, 1, 3)])
    for seed in range(3):
        names = split_names(open_dataset(build.root, seed=seed))
        frames = sorted((int(n[-7:-4]), split) for split, some in names.items() for n in some)
        assert [len(some) for some in names.values()] == [24, 3, 3]
        assert min(b[0] - a[0] for a, b in pairwise(frames) if a[1] != b[1]) == 67


def test_an_export_that_lies_too_deep_is_not_ignored(root, build):
    (root / "round-2").mkdir()
    export_from_cvat(root, root / "round-2" / "project", delete=[0])
    assert "round-2/project/annotations.xml lies too deep" in build.error()


@pytest.mark.parametrize(("folder", "tested"), [("project_road-test_annotations", 0), ("test", 3)])
def test_the_name_of_a_project_does_not_choose_the_split(root, folder, tested):
    export_from_cvat(root, root / folder, check=[0, 1, 2])
    assert len(open_dataset(root, seed=0, for_training=False).test) == tested


def test_a_model_is_still_scored_after_a_training_frame_was_dropped(root, tmp_path, caplog):
    split = {"train": ["000.jpg", "gone.jpg"], "val": ["001.jpg"], "test": ["002.jpg"]}
    (file := tmp_path / "split.json").write_text(json.dumps(split))
    assert len(open_dataset(root, seed=0, split_file=file, for_training=False).test) == 1
    assert "are gone (1): gone.jpg" in caplog.text
    with pytest.raises(EdgecrackError, match="fits no image"):
        open_dataset(root, seed=0, split_file=file)
