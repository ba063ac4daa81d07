"""Stochastic depth that drops the same samples however many processes share the batch."""

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

# Batch renormalisation (Ioffe, arXiv 1702.03275). Once trained, it is a BatchNorm, and folds.

PLAIN_STEPS, EASING_STEPS = 100, 400
"""The running statistics mean nothing at first, so the correction is let in slowly."""
MOST_RATIO, MOST_SHIFT = 3, 5
MOMENTUM = 0.05


class BatchRenorm(nn.BatchNorm2d):
    """Trains on the values that it will give when deployed, with BatchNorm's gradient.

    The statistics of four crops are far from the set's, and a network would learn to lean on them.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, batch: Tensor) -> Tensor:
        if not self.training:
            return super().forward(batch)
        with torch.no_grad():
            _, mean, variance = self._by_its_own(batch, self.weight, self.bias)
            self.num_batches_tracked += 1
            eased = ((self.num_batches_tracked - PLAIN_STEPS) / EASING_STEPS).clamp(0, 1)
            most_ratio, most_shift = 1 + eased * (MOST_RATIO - 1), eased * MOST_SHIFT
            deviation, offset = (self.running_var + self.eps).sqrt(), mean - self.running_mean
            ratio = ((variance + self.eps).sqrt() / deviation).clamp(1 / most_ratio, most_ratio)
            shift = (offset / deviation).clamp(-most_shift, most_shift)
            self.running_mean.lerp_(mean, MOMENTUM)
            self.running_var.lerp_(variance + offset.square(), MOMENTUM)
        return self._by_its_own(batch, self.weight * ratio, self.bias + self.weight * shift)[0]

    def _by_its_own(self, batch: Tensor, gain: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        """The batch normalised by its own statistics, and those."""
        mean, variance = torch.zeros_like(self.running_mean), torch.zeros_like(self.running_var)
        normed = functional.batch_norm(batch, mean, variance, gain, bias, True, 1.0, self.eps)
        return normed, mean, variance


# TensorFlow's "same" padding, which timm's tf_ models use, in a form that can be exported.


class SamePaddedConv(nn.Conv2d):
    """Takes over a layer that works its padding out from the size of each input.

    The exporter does not finish on those nested roundings. For sides that are multiples of the
    stride, as all of ours are, the padding is a constant.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__(conv.in_channels, conv.out_channels, 1, groups=conv.groups, device="meta")
        self.kernel_size, self.stride, self.dilation = conv.kernel_size, conv.stride, conv.dilation
        self.weight, self.bias = conv.weight, conv.bias
        self.margins: list[int] = []
        for axis in (1, 0):
            reach = (self.kernel_size[axis] - 1) * self.dilation[axis] + 1
            total = max(0, reach - self.stride[axis])
            self.margins += [total // 2, total - total // 2]

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(functional.pad(features, self.margins))


class StochasticDepth(nn.Module):
    """Every process must have the same seed and an equal, contiguous share of the batch."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, branch: Tensor) -> Tensor:
        if not self.training:
            return branch
        rank, processes = 0, 1
        if distributed.is_available() and distributed.is_initialized():
            rank, processes = distributed.get_rank(), distributed.get_world_size()
        everyone = branch.new_ones(processes, len(branch), *[1] * (branch.dim() - 1))
        return branch * functional.dropout(everyone, self.rate)[rank]
