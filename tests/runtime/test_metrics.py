import numpy as np
import pytest

from edgecrack_runtime.metrics import Confusion, PrecisionRecall, Ratio, match_skeletons


def row(text):
    return np.array([[each == "#" for each in text]])


def test_the_scores_follow_from_the_four_counts():
    """Two true positives, one false positive, three false negatives, four true negatives."""
    found = Confusion.from_masks(row("###......."), row(".#####...."))
    scores = found.precision, found.recall, found.f1, found.iou, found.miou
    expected = 2 / 3, 2 / 5, 4 / 8, 2 / 6, (2 / 6 + 4 / 8) / 2
    assert [score.item() for score in scores] == pytest.approx(expected)


def test_adding_pools_the_pixels_and_empty_masks_score_zero():
    empty = Confusion.from_masks(row("...."), row("...."))
    assert [empty.f1.item(), empty.iou.item(), empty.miou.item()] == [0, 0, 0]
    found = Confusion.from_masks(row("###."), row("###."))
    missed = Confusion.from_masks(row("...."), row("#..."))
    assert (Confusion.zeros() + empty + found + missed).recall.item() == 3 / 4


def test_each_skeleton_is_held_against_the_other_sides_mask():
    found = match_skeletons((row("##...."), row(".####.")), (row("###..."), row(".#####")))
    assert found == PrecisionRecall(precision=Ratio(1, 2), recall=Ratio(2, 4)) and found.f1 == 0.5
