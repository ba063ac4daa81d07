"""Metrics on shapes whose answers are known beforehand."""

import math

import cv2
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import directed_hausdorff

from edgecrack.evaluation import metrics
from edgecrack.evaluation.metrics import (
    THRESHOLDS,
    best_miou,
    bin_logits,
    resize_bins,
    rift_skeleton,
    soft_skeleton,
)
from edgecrack.evaluation.protocols import PROTOCOLS, rift_levels
from edgecrack.evaluation.scoring import ScoreAccumulator, score_image
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.metrics import Ratio
from edgecrack_runtime.preprocess import logits_to_mask, resize_mask

CROSS, SQUARE = ndimage.generate_binary_structure(2, 1), np.ones((3, 3), bool)
BLANK = np.zeros((100, 200), bool)


def bar(top=50, rows=1, left=20, right=120, shape=BLANK.shape):
    mask = np.zeros(shape, bool)
    mask[top : top + rows, left:right] = True
    return mask


def blobs(seed, shape=(90, 131)):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3) > 0.02


def accumulate(protocol, *pairs):
    """Of (prediction, label). A boolean prediction is a sure one."""
    rules = PROTOCOLS[protocol]
    sums = ScoreAccumulator(rules)
    for levels, label in pairs:
        levels = levels * np.uint8(255) if levels.dtype == bool else levels
        sums.add(score_image(rules.from_levels(levels, label), rules))
    return sums


def scores(protocol, *pairs):
    return accumulate(protocol, *pairs).metrics()


def by_erosions(mask, dilation, erosions):
    skeleton = np.zeros_like(mask)
    for _ in range(erosions + 1):
        eroded = ndimage.binary_erosion(mask, CROSS, border_value=1)
        skeleton |= mask & ~ndimage.binary_dilation(eroded, dilation)
        mask = eroded
    return skeleton


@pytest.mark.parametrize(
    "mask", [blobs(0), blobs(1), bar(5, 80), bar(0, 40, 0, 200), BLANK, ~BLANK], ids=range(6)
)
def test_the_one_pass_skeletons_equal_the_papers_loops(mask):
    assert np.array_equal(rift_skeleton(mask), by_erosions(mask, CROSS, 100))
    assert np.array_equal(soft_skeleton(mask), by_erosions(mask, SQUARE, 30))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_perfect_prediction_scores_one(protocol):
    for name, value in scores(protocol, (bar(rows=5), bar(rows=5))).items():
        if protocol == "rift" and name.startswith("connectivity"):
            continue  # B.4's skeleton is in fragments, even for the label itself.
        assert value == pytest.approx(0 if name.endswith(("_std", "hausdorff")) else 1), name


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_half_a_line_is_wholly_precise_and_half_recalled(protocol):
    found = scores(protocol, (bar(right=70), bar()))
    expected = {
        **dict.fromkeys(("f1", "dice", "ods", "ois", "cldice"), 2 / 3),
        "precision": 1,
        "recall": 0.5,
        "iou": 0.5,
        "miou": (0.5 + 19900 / 19950) / 2,
        "hausdorff": 50,
        "skeleton_f1": 2 * 0.55 / 1.55,
        "centreline_recall": 0.52,
        "connectivity": 0,
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_pooling_weighs_images_by_their_cracks_and_means_do_not():
    found = scores("fixed", (bar(right=110), bar(right=110)), (BLANK, bar(right=30)))
    assert (found["dice"], found["dice_std"]) == pytest.approx((0.5, 0.5))
    assert (found["recall"], found["centreline_recall"]) == pytest.approx((0.9, 0.9))
    assert (found["skeleton_f1"], found["skeleton_f1_micro"]) == pytest.approx((0.5, 1.8 / 1.9))


def test_connectivity_is_a_mean_of_images_or_a_share_of_all_segments():
    three = bar(10) | bar(40) | bar(70)
    found = scores("fixed", (three, three), (BLANK, bar()))
    assert (found["connectivity"], found["connectivity_global"]) == (0.5, 0.75)


def test_fixed_pools_false_positives_but_keeps_crack_free_images_out_of_the_means():
    pairs = (bar(), bar()), (bar(), BLANK), (BLANK, BLANK)
    fixed = accumulate("fixed", *pairs)
    assert (fixed.images, fixed.averaged_images) == (3, 1)
    assert [fixed.metrics()[name] for name in ("precision", "dice", "hausdorff")] == [0.5, 1, 0]
    free = fixed.crack_free()
    assert (free.images, free.with_false_alarms, free.false_alarm_fraction) == (2, 1, 100 / 40000)
    assert scores("cldice", *pairs)["dice"] == pytest.approx(1 / 3)
    assert set(scores("fixed", *pairs[1:]).values()) == {None}


def test_ods_takes_one_threshold_and_ois_one_for_each_image():
    faint = bar() * np.uint8(60)
    noisy = bar() * np.uint8(200) + bar(10) * np.uint8(100)
    sums = accumulate("fixed", (faint, bar()), (noisy, bar()))
    found = sums.metrics()
    assert (found["dice"], found["ods"], found["ois"]) == pytest.approx((0.5, (1 + 2 / 3) / 2, 1))
    assert sums.best_thresholds() == {"ods": 0}


def test_only_rift_gives_f1_and_miou_their_best_threshold():
    pair = bar() * np.uint8(60) + bar(10) * np.uint8(51), bar()
    assert scores("fixed", pair)["f1"] == 0
    rift = accumulate("rift", pair)
    assert [rift.metrics()[name] for name in ("f1", "miou", "cldice")] == [1, 1, 0]
    assert rift.best_thresholds() == dict.fromkeys(("ods", "miou", "f1"), 0.2)
    assert best_miou([pair]) == 1


@pytest.mark.parametrize(("protocol", "highest_road"), [("rift", 80), ("fixed", 127)])
def test_a_saved_level_is_crack_above_the_protocols_threshold(protocol, highest_road):
    dice = [scores(protocol, (bar() * np.uint8(highest_road + n), bar()))["dice"] for n in (0, 1)]
    assert dice == [0, 1]


def test_rifts_miou_gives_nearly_half_for_nothing_and_zero_for_a_correctly_blank_image():
    nothing = np.zeros(BLANK.shape, np.uint8)
    assert best_miou([(nothing, bar(rows=8))]) == pytest.approx(0.48)
    assert best_miou([(nothing, BLANK)]) == 0


def test_rift_levels_are_shares_of_the_highest_logit():
    logits = np.array([[-3, 0, 0.1, 0.5]], np.float32)
    assert rift_levels(logits).tolist() == [[0, 0, 51, 255]]
    assert not rift_levels(logits - 0.5).any() and not rift_levels(logits - 9).any()


@pytest.mark.parametrize("size", [Size(48, 32), Size(113, 70), Size(40, 30)])
def test_each_step_of_a_sweep_is_the_mask_that_a_run_would_write(size):
    logits = np.random.default_rng(0).normal(0, 3, (32, 48)).astype(np.float32)
    bins = resize_bins(bin_logits(logits), size)
    assert bins.min() >= 1
    for step, threshold in list(enumerate(THRESHOLDS))[1:]:
        written = resize_mask(logits_to_mask(logits, Size(48, 32), threshold), size)
        assert np.array_equal(bins > step, written)


def test_centreline_f1_forgives_the_width_of_a_label():
    found = scores("fixed", (bar(), bar(48, rows=5)))
    assert (found["dice"], found["centreline_f1"]) == pytest.approx((1 / 3, 1), abs=0.02)


@pytest.mark.parametrize(("shape", "tolerance_px"), [((100, 200), 2), ((700, 200), 7)])
def test_centrelines_match_within_a_hundredth_of_the_longer_side(shape, tolerance_px):
    shifted = [bar(50 + tolerance_px + n, shape=shape) for n in (0, 1)]
    assert [metrics.centreline_match(line, bar(shape=shape)).f1 for line in shifted] == [1, 0]


def test_skeletons_match_within_five_pixels():
    assert [metrics.skeleton_match(bar(top), bar(50)).f1 for top in (55, 56)] == [1, 0]


@pytest.mark.parametrize(
    ("predicted", "preserved"),
    [
        (bar(53), 1),
        (bar(right=115), 1),
        (bar(right=114), 0),
        (bar(right=70) | bar(left=71), 0),
        (bar() | bar(54, left=60, right=62), 0),
        (bar() | bar(56, left=60, right=62), 1),
    ],
    ids=["shifted", "end near", "end lost", "cut", "speck beside", "speck afar"],
)
def test_a_segment_is_preserved_only_whole_and_in_one_piece(predicted, preserved):
    assert metrics.preserved_segments(predicted, bar()) == Ratio(preserved, 1)


@pytest.mark.parametrize(("degrees", "preserved"), [(220, 0), (260, 1)])
def test_a_ring_has_no_ends_and_needs_seven_tenths_covered(degrees, preserved):
    ring, arc = (
        cv2.ellipse(BLANK.astype(np.uint8), (50, 50), (40, 40), 0, 0, end, 1) > 0
        for end in (360, degrees)
    )
    assert metrics.preserved_segments(arc, ring) == Ratio(preserved, 1)


@pytest.mark.parametrize("shape", [(90, 131), (7, 5000), (1, 40)])
def test_hausdorff_is_scipys_in_either_order(shape):
    rng = np.random.default_rng(1)
    first, second = np.zeros((2, *shape), bool)
    first.flat[rng.integers(0, first.size, 30)] = second.flat[rng.integers(0, first.size, 3)] = True
    a, b = np.argwhere(first), np.argwhere(second)
    expected = max(directed_hausdorff(a, b)[0], directed_hausdorff(b, a)[0])
    assert metrics.hausdorff_px(first, second) == pytest.approx(expected)
    assert metrics.hausdorff_px(second, first) == pytest.approx(expected)


def test_hausdorff_is_the_diagonal_for_one_empty_mask_and_zero_for_two():
    assert metrics.hausdorff_px(BLANK, bar()) == metrics.hausdorff_px(bar(), BLANK)
    assert metrics.hausdorff_px(BLANK, bar()) == math.hypot(100, 200)
    assert metrics.hausdorff_px(BLANK, BLANK) == 0


def test_only_the_cldice_protocol_loses_the_skeleton_of_a_crack_over_61_pixels_wide():
    band = bar(10, 63, 0, 200)
    assert [scores(name, (band, band))["cldice"] for name in ("cldice", "fixed")] == [0, 1]
