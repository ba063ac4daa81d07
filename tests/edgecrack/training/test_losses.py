import math

import numpy as np
import pytest
import torch

from edgecrack.synthetic import render_road
from edgecrack.training.losses import IGNORE_INDEX, TERMS, Loss
from edgecrack.training.settings import CHOICES, DEFAULT_LOSS, TrainingSettings
from edgecrack_runtime.arrays import Size
from tools.papers.cldice_speed import cldice_loss

# With a half everywhere and one crack pixel in four: 0.5 shared, of 2 predicted and 1 true.
BCE, DICE, IOU = math.log(2), 1 - (1 + 1) / (3 + 1), 1 - (0.5 + 1) / (2.5 + 1)
HALVES, ONE_PIXEL = torch.zeros(1, 1, 2, 2), torch.tensor([[[[1.0, 0.0], [0.0, 0.0]]]])


def loss(name, **settings):
    return Loss(TrainingSettings(loss=name, **settings))


@pytest.mark.parametrize(
    ("name", "expected"),
    [("bce", BCE), ("dice", DICE), ("iou", IOU), ("dice+bce", DICE + BCE), ("iou+bce", IOU + BCE)],
)
def test_the_region_losses_have_their_known_values(name, expected):
    assert loss(name)(HALVES, ONE_PIXEL) == pytest.approx(expected)


def test_the_losses_that_can_be_chosen_use_every_term_and_no_other():
    assert {term for name in CHOICES["loss"] for term in name.split("+")} == set(TERMS)


def test_rifts_loss_is_weighted_and_takes_dice_per_image():
    rift = loss("dice+bce", bce_weight=0.87, overlap_weight=0.13, loss_per_image=True)
    found = rift(torch.cat([HALVES, HALVES]), torch.cat([ONE_PIXEL, 0 * ONE_PIXEL]))
    assert found == pytest.approx(0.87 * BCE + 0.13 * (DICE + 1 - 1 / 3) / 2)


def cracks(images):
    masks = [render_road(seed, Size(96, 64))[1] for seed in range(images)]
    target = torch.from_numpy(np.stack(masks))[:, None].double()
    target[0, 0, 10:40, 20:45] = 1  # A pothole, which outlasts a few iterations.
    return target


@pytest.mark.parametrize("iterations", [0, 3, 30])
@pytest.mark.parametrize("images", [1, 3])
@pytest.mark.parametrize("ties", [False, True])
def test_cldice_equals_algorithm_1_in_value_and_gradient(iterations, images, ties):
    torch.manual_seed(0)
    target = cracks(images)
    logits = 4 * target - 2 + torch.randn_like(target)
    probability = (logits.round() if ties else logits).sigmoid().requires_grad_()
    ours = loss("cldice+dice", cldice_iterations=iterations).cldice(probability, target)
    literal = cldice_loss(probability, target, iterations)
    gradients = [torch.autograd.grad(each, probability)[0] for each in (ours, literal)]
    assert ours.item() == pytest.approx(literal.item(), abs=1e-12)
    assert torch.allclose(*gradients, rtol=0, atol=1e-12) and gradients[0].abs().max() > 1e-4


@pytest.mark.parametrize("generic", ["dice", "iou"])
def test_cldice_is_added_with_its_weight_and_not_mixed(generic):
    target = cracks(2)
    logits = 3 * target.roll(1, 3) - 2
    both = loss(f"cldice+{generic}", cldice_weight=0.4, overlap_weight=0.13)(logits, target)
    expected = loss(generic)(logits, target) + 0.4 * cldice_loss(logits.sigmoid(), target, 30)
    assert both == pytest.approx(expected.item())


@pytest.mark.parametrize("name", CHOICES["loss"])
@pytest.mark.parametrize("level", [-200.0, 0.0, 200.0])
@pytest.mark.parametrize("per_image", [False, True])
def test_a_crack_free_batch_gives_a_finite_loss_and_gradient(name, level, per_image):
    logits = torch.full((2, 1, 16, 16), level, requires_grad=True)
    value = loss(name, loss_per_image=per_image)(logits, torch.zeros_like(logits))
    assert value.isfinite() and torch.autograd.grad(value, logits)[0].isfinite().all()


def test_cldice_punishes_a_cut_more_than_dice_does():
    """Dice counts pixels, so a cut through a hairline costs it no more than a frayed edge."""
    target = torch.zeros(1, 1, 40, 100)
    target[..., 10:19, :50] = target[..., 14, 50:] = 1
    cut, frayed = target.clone(), target.clone()
    cut[..., 14, 60:80] = frayed[..., 10, :20] = 0
    dice = [loss("dice")(100 * each - 50, target).item() for each in (cut, frayed)]
    cldice = [loss("cldice+dice").cldice(each, target).item() for each in (cut, frayed)]
    assert dice[0] == pytest.approx(dice[1])
    assert cldice[0] > 4 * max(dice[0], cldice[1])


def hairline(gap=slice(0)):
    """Logits at a quarter of the size, and their target."""
    target = torch.zeros(1, 1, 64, 128)
    target[..., 29:31, :] = 1
    logits = torch.full((1, 1, 16, 32), -30.0)
    logits[..., 7, :] = 30
    logits[..., 7, gap] = -30
    return logits, target


@pytest.mark.parametrize("stride", [1, 4])
def test_coarse_cldice_counts_the_cells_that_a_cut_takes_from_a_hairline(stride):
    def term(logits, target):
        logits = logits.repeat_interleave(4 // stride, 2).repeat_interleave(4 // stride, 3)
        return loss(DEFAULT_LOSS, cldice_weight=2)(logits, target) - loss("dice+bce")(
            logits, target
        )

    assert term(*hairline()) == pytest.approx(0, abs=1e-5)
    recall = 24 / 32
    assert term(*hairline(slice(8, 16))) == pytest.approx(2 * (1 - 2 * recall / (1 + recall)), 1e-4)


@pytest.mark.parametrize("name", CHOICES["loss"])
def test_what_is_predicted_where_the_label_is_unknown_costs_nothing(name):
    logits, target = hairline()
    logits = logits.repeat_interleave(4, 2).repeat_interleave(4, 3) / 10
    predicted = logits.clone()
    predicted[..., 52:56, :] = 3
    assert loss(name)(predicted, target) > loss(name)(logits, target) + 0.05
    target[..., 44:, :] = IGNORE_INDEX
    assert loss(name)(predicted, target) == pytest.approx(
        loss(name)(logits, target).item(), abs=1e-4
    )
