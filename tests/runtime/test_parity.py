import numpy as np
import pytest

from edgecrack_runtime.parity import BUDGETS, ReferenceMasks, pooled_f1


def bar(length=800, top=20, width=6):
    mask = np.zeros((64, 900), bool)
    mask[top : top + width, 50 : 50 + length] = True
    return mask


def compare(mask, precision, reference=None):
    masks = [bar() if reference is None else reference]
    return ReferenceMasks("truth", masks).compare([mask], BUDGETS[precision])


@pytest.mark.parametrize("precision", BUDGETS)
def test_the_same_masks_pass_and_none_at_all_fail(precision):
    same = compare(bar(), precision)
    assert (same.iou, same.cldice, same.length_ratio, same.passed) == (1, 1, 1, True)
    nothing = compare(bar(0), precision)
    assert (nothing.iou, nothing.cldice, nothing.length_ratio, nothing.passed) == (0, 0, 0, False)


@pytest.mark.parametrize(
    ("length", "passing"),
    [
        (797, "fp32 fp16 bf16 int8"),
        (795, "fp16 bf16 int8"),
        (783, "int8"),
        (765, "int8"),
        (755, ""),
    ],
)
def test_each_budget_bites_where_it_should(length, passing):
    assert [p for p in BUDGETS if compare(bar(length), p).passed] == passing.split()


def test_int8_forgives_a_wider_crack_but_not_a_moved_one():
    wider = compare(bar(top=19, width=8), "int8")
    assert (wider.iou, wider.passed) == (0.75, True)
    moved = compare(bar(top=40), "int8")
    assert moved.length_ratio == pytest.approx(1) and moved.passed is False


def test_a_broken_crack_shows_in_the_components():
    broken = bar()
    broken[:, 400:410] = False
    assert compare(broken, "int8").components_ratio == 2


@pytest.mark.parametrize("length", [0, 490])
def test_too_little_crack_proves_nothing(length):
    assert compare(bar(length), "fp32", reference=bar(length)).passed is None


def test_a_crack_where_the_reference_has_none_is_a_miss():
    assert compare(bar(), "int8", reference=bar(0)).passed is False


def test_f1_is_pooled_over_pixels():
    assert pooled_f1([bar(400), bar(0)], [bar(400), bar(400)]) == pytest.approx(2 / 3)
