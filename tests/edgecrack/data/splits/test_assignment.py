import json
import shutil

import numpy as np
import pytest

from edgecrack.data.dataset import open_dataset, split_names
from edgecrack_runtime.errors import EdgecrackError


def names(build, seed=0, split=None):
    text = split if isinstance(split, str | bytes) else json.dumps(split)
    split_file = None if split is None else build.text("split.json", text)
    return split_names(open_dataset(build.root, seed=seed, split_file=split_file))


@pytest.mark.parametrize(("count", "sizes"), [(2, [1, 1, 0]), (9, [8, 1, 0]), (30, [24, 3, 3])])
def test_a_seeded_split_is_80_10_10_and_can_be_replayed(build, count, sizes):
    build.pairs(range(count))
    split = names(build)
    assert [len(part) for part in split.values()] == sizes
    assert len({name for part in split.values() for name in part}) == count
    assert names(build, seed=1, split=split) == split


def test_a_seeded_split_depends_on_the_seed_and_not_on_the_order_of_files(build):
    build.pairs(range(20))
    first = names(build)
    shutil.rmtree(build.root)
    build.pairs(reversed(range(20)))
    assert names(build) == first != names(build, seed=1)


def test_validation_comes_from_train_and_never_from_test(build):
    build.pairs(range(20), "train_img", "train_lab")
    build.pairs(range(3), "test_img", "test_lab")
    split = names(build)
    assert [name.split("/")[0] for name in split["val"]] == ["train_img"] * 2
    assert split["test"] == [f"test_img/{number}.png" for number in range(3)]
    assert names(build, split=split) == split


@pytest.mark.parametrize("cracked", [1, 2])
def test_training_gets_the_first_crack_and_validation_the_second(build, cracked):
    build.pairs(range(10), mask=np.zeros_like(build.crack))
    build.pairs(range(cracked))
    for seed in range(8):
        dataset = open_dataset(build.root, seed=seed)
        assert any(sample.read()[1].any() for sample in dataset.train)
        assert dataset.val[0].read()[1].any() == (cracked == 2)


def test_the_test_split_gets_the_third_crack(build):
    build.pairs(range(10), mask=np.zeros_like(build.crack))
    build.pairs(range(3))
    for seed in range(8):
        dataset = open_dataset(build.root, seed=seed)
        for split in dataset.train, dataset.val, dataset.test:
            assert any(sample.read()[1].any() for sample in split)


def test_copies_of_a_photograph_stay_on_one_side(build):
    build.pairs(f"{photo}_jpg.rf.{copy}f3a" for photo in range(10) for copy in range(2))
    build.pairs(f"{photo}_again" for photo in range(10))
    for photo in range(10):
        images = build.root / "images"
        shutil.copy(images / f"{photo}_jpg.rf.1f3a.png", images / f"{photo}_again.png")
    for part in names(build).values():
        assert len(part) == 3 * len({name.split("_")[0] for name in part}) > 0


@pytest.mark.parametrize("stems", [["a"], ["a.rf.01", "a.rf.02"]])
def test_one_photograph_is_too_few(build, stems):
    build.pairs(stems)
    with pytest.raises(EdgecrackError, match="at least 2 images"):
        names(build)


@pytest.mark.parametrize(
    "name", ["images/1.5.png", "1.5.png", "1.5", 1.5, "1.5.PNG ", "D:\\roads\\images\\1.5.png"]
)
def test_a_split_file_names_images_by_path_name_or_stem(build, name, caplog):
    build.pairs(["1", "1.5", "spare"])
    text = json.dumps({"seed": 4, "train": [1], "valid": [name]}, indent=1)
    split = names(build, split="\ufeff" + text.replace("\n", "\r\n\r\n"))
    assert split == {"train": ["images/1.png"], "val": ["images/1.5.png"], "test": []}
    assert "left out: images/spare.png" in caplog.text


def test_a_split_file_overrides_folders_and_prefers_the_training_folders_image(build):
    build.pairs("ab", "train_img", "train_lab")
    build.pairs("bc", "test_img", "test_lab")
    assert names(build, split={"train": ["c"], "val": ["a"], "test": ["b"]}) == {
        "train": ["test_img/c.png"],
        "val": ["train_img/a.png"],
        "test": ["train_img/b.png"],
    }


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ({"train": ["a", "b"], "test": ["b.png"]}, "images/b.png under both train and test"),
        ({"train": ["a", "b", "gone"]}, "'gone', which fits no image"),
        ({"train": "a"}, "'train' is not a list of names"),
        (["a", "b"], 'lists no image under "train"'),
        ('{\n"train": [a]}', "line 2, is not valid JSON"),
        ('{"train": ["a"]}'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_split_file_is_listed_with_the_other_problems(build, split, message):
    build.pairs("ab")
    build.image("images/c.png")
    with pytest.raises(EdgecrackError, match=f"(?s){message}.*c.png has no mask"):
        names(build, split=split)
