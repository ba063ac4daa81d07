import torch
from torch import nn

from edgecrack.training.optimizer import MUON_LR_SCALE, Muon


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(3, 8, 1), nn.Conv2d(8, 8, 1), nn.Conv2d(8, 1, 1))


def step(model, optimizer, seed):
    optimizer.zero_grad()
    batch = torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    model(batch).square().mean().backward()
    optimizer.step()


def test_a_step_goes_about_as_far_in_a_weak_direction_as_in_a_strong_one():
    model = network()
    optimizer, weight = Muon(model, weight_decay=0), model[1].weight
    before = weight.detach().clone()
    weight.grad = torch.logspace(0, -2, 8).diag()[..., None, None]
    optimizer.step()
    moved = (before - weight)[..., 0, 0].diag() / (MUON_LR_SCALE * optimizer.param_groups[0]["lr"])
    assert moved.min() > 0.6 and moved.max() < 1.3


def test_the_first_and_last_layers_take_adamws_step():
    ours, theirs = network(), network()
    step(ours, Muon(ours, 0.01), 0)
    step(theirs, torch.optim.AdamW(theirs.parameters(), weight_decay=0.01), 0)
    same = [torch.equal(a.weight, b.weight) for a, b in zip(ours, theirs, strict=True)]
    assert same == [True, False, True]
