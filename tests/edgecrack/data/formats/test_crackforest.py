import numpy as np
import pytest
from scipy.io import savemat

from edgecrack.data.dataset import open_dataset
from edgecrack.data.samples import preprocess_label
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import SQUARE_CUBIC, Preprocessing

REGIONS = np.repeat(np.arange(1, 5, dtype=np.uint8), 16)[None].repeat(48, axis=0)


def forest(build, stems):
    for stem in stems:
        build.image(f"image/{stem}.jpg")
        savemat(build.path(f"groundTruth/{stem}.mat"), {"groundTruth": {"Segmentation": REGIONS}})


@pytest.mark.parametrize(("given", "cracks"), [(None, [2, 4]), (frozenset({2}), [2])])
def test_enclosed_pavement_is_not_crack_and_unlabelled_images_are_left_out(
    build, caplog, given, cracks
):
    forest(build, "ab")
    build.image("image/c.jpg")
    masks = build.masks_of(open_dataset(build.root, seed=0, crack_values=given))
    assert sorted(masks) == ["image/a.jpg", "image/b.jpg"]
    assert np.array_equal(masks["image/a.jpg"], np.isin(REGIONS, cracks))
    assert "left out (1 of 3): image/c.jpg" in caplog.text


def test_crack_values_that_no_label_holds_are_reported(build, caplog):
    forest(build, "ab")
    open_dataset(build.root, seed=0, crack_values=frozenset({255}), for_training=False)
    assert "no mask holds 255 of --crack-values; they hold 1, 2, 3 and 4" in caplog.text


def test_every_bad_label_is_named(build):
    forest(build, "abcdefg")
    build.text("groundTruth/a.mat", "not MATLAB's")
    wrong = {"other": 1}, {"groundTruth": REGIONS}, {"groundTruth": {"Segmentation": "text"}}
    turned = {"groundTruth": {"Segmentation": REGIONS.T}}
    for stem, content in zip("bcde", (*wrong, turned), strict=True):
        savemat(build.path(f"groundTruth/{stem}.mat"), content)
    with pytest.raises(EdgecrackError, match="5 problems") as raised:
        open_dataset(build.root, seed=0)
    assert all(f"{stem}.mat" in str(raised.value) for stem in "abcde")


def test_the_real_set_has_118_labelled_images(real_data):
    dataset = open_dataset(real_data / "CrackForest", seed=0)
    samples = {s.name: s for s in dataset.train + dataset.val + dataset.test}
    assert len(samples) == 118
    # Three tenths of this image are pavement that its cracks enclose.
    assert 0.02 < samples["image/101.jpg"].read()[1].mean() < 0.1


def test_a_papers_resize_loses_the_hairline_that_the_box_keeps():
    label = np.zeros((256, 512), bool)
    label[:, 96] = label[:, 200:240] = True
    boxed, square = (
        preprocess_label(label, Preprocessing(64, *how)) for how in ((), (SQUARE_CUBIC,))
    )
    assert (boxed.shape, square.shape) == ((32, 64), (64, 64))
    assert np.flatnonzero(square.all(axis=0)).tolist() == [25, 26, 27, 28, 29]
    assert np.flatnonzero(boxed.all(axis=0)).tolist() == [12, 25, 26, 27, 28, 29]
