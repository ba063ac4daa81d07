"""What RIFT-E's speed rests on, and the BatchNorm that it brings to training."""

import copy
from collections import Counter

import pytest
import torch
from timm.layers import BatchNormAct2d

from edgecrack import EdgecrackError
from edgecrack.models import architecture
from edgecrack.models.layers import BATCH_NORM_STEPS, RAMP_STEPS, BatchRenorm
from edgecrack.training.distributed import ProcessGroup, SyncBatchNorm
from tests.export.networks import stepped, traced


@pytest.mark.slow
def test_its_graph_holds_only_what_engines_fuse():
    operations = Counter(node.op_type for node in traced("rift-e").graph.node)
    assert operations.keys() == {"Sub", "Div", "Conv", "Relu", "Add", "Resize"}
    assert operations["Sub"] == operations["Div"] == 1


def test_its_depthwise_convolutions_are_at_strides_16_and_32():
    network, strides = stepped("rift-e").load(), set()
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d) and module.groups > 1:
            module.register_forward_hook(lambda _, __, out: strides.add(256 // out.shape[-1]))
    network(torch.zeros(1, 3, 256, 256))
    assert strides == {16, 32}


def test_a_setting_of_rift_that_it_lacks_is_refused():
    with pytest.raises(EdgecrackError, match="rift-e has no setting 'decoder_width'"):
        architecture("rift-e", {"decoder_width": 8})


def test_the_norm_starts_as_batchnorm_and_ends_up_training_on_what_it_deploys():
    torch.manual_seed(0)
    norm, batch = BatchRenorm(4), 1 + 2 * torch.randn(4, 4, 32, 32)
    torch.testing.assert_close(norm(batch), torch.nn.BatchNorm2d(4)(batch))
    norm.num_batches_tracked += BATCH_NORM_STEPS + RAMP_STEPS
    deployed, trained = norm.eval()(batch), norm.train()(batch.requires_grad_())
    assert deployed.mean() > 0.5
    torch.testing.assert_close(trained, deployed, atol=2e-3, rtol=0)
    assert torch.autograd.grad(trained.sum(), batch)[0].abs().max() < 1e-4


@pytest.mark.parametrize("kind", [torch.nn.BatchNorm2d, BatchNormAct2d, BatchRenorm])
def test_sync_batch_norm_is_pytorchs_in_value_gradient_and_running_statistics(kind):
    class Counting(ProcessGroup):
        def all_reduce(self, own):
            sums.append(own)
            return own

    torch.manual_seed(0)
    batch, weights, sums = 5 + torch.randn(3, 4, 6, 5), torch.randn(3, 4, 6, 5), []
    plain = kind(4)
    torch.nn.init.normal_(plain.weight)
    shared = copy.deepcopy(plain)

    def step(norm):
        normed = norm(given := batch.clone().requires_grad_())
        return normed, torch.autograd.grad(normed, [given, *norm.parameters()], weights)

    with SyncBatchNorm(Counting(torch.device("cpu"))):
        found = step(shared)
    assert len(sums) >= 2
    torch.testing.assert_close(found, step(plain), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(shared.state_dict(), plain.state_dict())
