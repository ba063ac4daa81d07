import cv2
import numpy as np
import pytest
import torch
from torch import distributed

from edgecrack.models import Network, architecture
from edgecrack.models.rift import DirectionalBlock
from edgecrack.models.rift_variants import ABLATIONS, Competition, FrequencyPrior
from edgecrack.models.settings import RiftSettings
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import Preprocessing
from tests.export.networks import TINY


def build(settings, name="rift-b"):
    torch.manual_seed(0)
    return Network(architecture(name, settings), Preprocessing(512)).eval()


@pytest.mark.parametrize("name", ABLATIONS)
def test_every_ablation_changes_the_logits_and_every_weight_of_it_learns(name):
    plain, variant = build(TINY), build(TINY | ABLATIONS[name])
    shapes = {key: tensor.shape for key, tensor in variant.state_dict().items()}
    shared = {key: t for key, t in plain.state_dict().items() if shapes.get(key) == t.shape}
    variant.load_state_dict(shared, strict=False)
    image = 255 * torch.rand(1, 3, 256, 256)
    starts_the_same = torch.allclose(variant(image), plain(image), atol=1e-4)
    assert starts_the_same == (name in ("soft-direction-competition", "multi-diagonal"))

    optimizer = torch.optim.SGD(variant.parameters(), lr=0.01)
    for _ in range(2):
        optimizer.zero_grad()
        variant(image).square().mean().backward()
        optimizer.step()
    assert [key for key, each in variant.named_parameters() if not each.grad.any()] == []


def reach(kernel=13, **settings):
    """The pixels that a block's output at the centre depends on, without the norms' pooling."""
    block = DirectionalBlock(4, kernel, 0.0, RiftSettings(**settings))
    block.norm = block.mix_norm = torch.nn.Identity()
    if block.second_diagonal:
        torch.nn.init.ones_(block.second_diagonal.alpha)
    features = torch.rand(1, 4, 21, 21, requires_grad=True)
    block(features)[0, :, 10, 10].sum().backward()
    return {(y - 10, x - 10) for y, x in features.grad[0].any(dim=0).nonzero().tolist()}


def square(step):
    return {(y * step, x * step) for y in (-1, 0, 1) for x in (-1, 0, 1)}


def cross(arm):
    return {point for n in range(-arm, arm + 1) for point in ((0, n), (n, 0))}


def test_each_branch_sees_the_pixels_that_the_paper_says():
    assert reach(directional=False) == square(1)
    assert reach() == square(1) | cross(6) | square(3)
    assert reach(kernel=9) == square(1) | cross(4) | square(2)
    assert reach(multi_diagonal=True) == reach() | square(6)
    assert len(reach(context=True)) == 21 * 21


def test_kernels_go_to_the_stages_from_shallow_to_deep():
    stages = build({"kernel_size": [7, 11, 13, 17]}).body.encoder.stages
    sizes = [{block.h_conv.kernel_size for block in stage} for stage in stages]
    assert sizes == [{(1, 7)}, {(1, 11)}, {(1, 13)}, {(1, 17)}]


@pytest.mark.parametrize(
    ("kind", "in_opencv"),
    [
        ("laplacian", lambda x: -cv2.Laplacian(x, -1)),
        ("sobel", lambda x: np.hypot(cv2.Sobel(x, -1, 1, 0), cv2.Sobel(x, -1, 0, 1)) / 8),
        ("average", lambda x: x - cv2.blur(x, (3, 3))),
    ],
)
def test_a_frequency_prior_filters_each_channel_as_opencv_does(kind, in_opencv):
    prior, hidden = FrequencyPrior(3, kind), 100 * torch.rand(1, 3, 12, 12)
    prior.project = torch.nn.Conv2d(3, 3, 1, bias=False)
    torch.nn.init.dirac_(prior.project.weight)
    expected = np.array([in_opencv(channel) for channel in hidden[0].numpy()])
    assert np.abs(prior(hidden)[0].detach().numpy() - expected)[:, 1:-1, 1:-1].max() < 0.01

    flat = torch.zeros(1, 3, 4, 4, requires_grad=True)
    prior(flat).sum().backward()
    assert flat.grad.isfinite().all()


@pytest.mark.parametrize("winner", range(3))
def test_the_direction_that_wins_the_competition_counts_three_times(winner):
    competition, directions = Competition(2), torch.rand(3, 1, 2, 4, 4)
    with torch.no_grad():
        competition.vote.bias[winner] = 100
    assert torch.allclose(competition(*directions), 3 * directions[winner])


@pytest.mark.parametrize(
    ("name", "settings"), [("rift-b", TINY | {"drop_path": 0.5}), ("segformer-b0", {})]
)
def test_two_processes_drop_the_blocks_that_one_would(name, settings, monkeypatch):
    encoder, images = build(settings, name).train().body.encoder, torch.rand(8, 3, 32, 32)

    def deepest(batch, seed=1):
        torch.manual_seed(seed)
        return encoder(batch)[-1]

    whole = deepest(images)
    assert not torch.allclose(whole, deepest(images, seed=2), atol=1e-3)
    monkeypatch.setattr(distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(distributed, "get_world_size", lambda: 2)
    for rank in range(2):
        monkeypatch.setattr(distributed, "get_rank", lambda rank=rank: rank)
        share = slice(4 * rank, 4 * rank + 4)
        assert torch.allclose(deepest(images[share]), whole[share], atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kernel": 7}, "no setting 'kernel'.*kernel_size"),
        ({"encoder": "resnet18"}, "no setting 'encoder'"),
        ({"kernel_size": 8}, "odd number.*not 8. 13 would work"),
        ({"kernel_size": True}, "not true"),
        ({"kernel_size": [7, 9, 13]}, r"four.*not \[7, 9, 13\]"),
        ({"widths": "16,32,64,128"}, r"four whole numbers.*\[16, 32, 64, 128\] would work"),
        ({"depths": [1, 1, -1, 1]}, "from 0"),
        ({"drop_path": 1}, "below 1, not 1"),
        ({"expand_ratio": float("nan")}, "not NaN"),
        ({"context": "yes"}, 'true or false, not "yes"'),
        ({"frequency_prior": ["sobel"]}, "laplacian, sobel, average, none"),
        ({"directional": False, "context": True}, "context = true acts on the directional branch"),
    ],
    ids=str,
)
def test_a_bad_setting_names_the_value_and_the_rule(settings, message):
    with pytest.raises(EdgecrackError, match=message):
        architecture("rift-t", settings)


def test_settings_leave_the_registry_as_it_was():
    architecture("rift-t", {"decoder_width": 8}).settings["widths"][0] = 2
    assert architecture("rift-t").settings["widths"][0] == 16
    assert architecture("rift-t").settings["decoder_width"] == 48
