"""Layers that PyTorch and timm lack, or have in a form that does not serve here."""

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

BATCH_NORM_STEPS, RAMP_STEPS = 100, 400
"""The running statistics mean nothing at first, so the correction is ramped up slowly."""
R_MAX, D_MAX = 3, 5
"""The paper's limits on the correction of scale and of shift."""
MOMENTUM = 0.05


class BatchRenorm(nn.BatchNorm2d):
    """Batch renormalisation (Ioffe, arXiv 1702.03275). Once trained, it is a plain BatchNorm.

    It trains on the values that it will give when deployed, with BatchNorm's gradient. The
    statistics of four crops are far from the dataset's, and a network would learn to rely on them.
    """

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, batch: Tensor) -> Tensor:
        if not self.training:
            return super().forward(batch)
        with torch.no_grad():
            _, mean, variance = self._batch_norm(batch, self.weight, self.bias)
            self.num_batches_tracked += 1
            ramp = ((self.num_batches_tracked - BATCH_NORM_STEPS) / RAMP_STEPS).clamp(0, 1)
            r_max, d_max = 1 + ramp * (R_MAX - 1), ramp * D_MAX
            deviation, offset = (self.running_var + self.eps).sqrt(), mean - self.running_mean
            ratio = ((variance + self.eps).sqrt() / deviation).clamp(1 / r_max, r_max)
            shift = (offset / deviation).clamp(-d_max, d_max)
            self.running_mean.lerp_(mean, MOMENTUM)
            self.running_var.lerp_(variance + offset.square(), MOMENTUM)
        return self._batch_norm(batch, self.weight * ratio, self.bias + self.weight * shift)[0]

    def _batch_norm(self, batch: Tensor, gain: Tensor, bias: Tensor) -> tuple[Tensor, ...]:
        """Normalises the batch by its own mean and variance, and returns all three."""
        mean, variance = torch.zeros_like(self.running_mean), torch.zeros_like(self.running_var)
        normed = functional.batch_norm(batch, mean, variance, gain, bias, True, 1.0, self.eps)
        return normed, mean, variance


class SamePaddedConv(nn.Conv2d):
    """An exportable replacement for timm's Conv2dSame, which has TensorFlow's "same" padding.

    timm computes the padding from the size of each input, and the ONNX exporter never finishes on
    those nested roundings. For sides that are multiples of the stride, the padding is a constant.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__(conv.in_channels, conv.out_channels, 1, groups=conv.groups, device="meta")
        self.kernel_size, self.stride, self.dilation = conv.kernel_size, conv.stride, conv.dilation
        self.weight, self.bias = conv.weight, conv.bias
        self.pads: list[int] = []
        for axis in (1, 0):
            reach = (self.kernel_size[axis] - 1) * self.dilation[axis] + 1
            total = max(0, reach - self.stride[axis])
            self.pads += [total // 2, total - total // 2]

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(functional.pad(features, self.pads))


class StochasticDepth(nn.Module):
    """Like timm's DropPath, but it drops the same samples of a batch at any world size.

    Every rank must have the same seed and an equal, contiguous shard of the batch.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, branch: Tensor) -> Tensor:
        if not self.training:
            return branch
        rank, world_size = 0, 1
        if distributed.is_available() and distributed.is_initialized():
            rank, world_size = distributed.get_rank(), distributed.get_world_size()
        keep = branch.new_ones(world_size, len(branch), *[1] * (branch.dim() - 1))
        return branch * functional.dropout(keep, self.rate)[rank]
