"""RIFT-E: RIFT's local evidence plus directional continuity, in operations that engines fuse.

At export every norm folds into its convolution, and engines fuse each ReLU and sum into one.
"""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from edgecrack.models.layers import BatchRenorm
from edgecrack.models.rift import depthwise
from edgecrack.models.settings import RIFT_E_RULES

PLAIN_STAGES = 2
"""At strides 4 and 8, a depthwise convolution is memory-bound, and a plain one is faster."""


def _with_norm(conv: nn.Conv2d, gain: float = 1.0) -> nn.Sequential:
    norm = BatchRenorm(conv.out_channels)
    nn.init.constant_(norm.weight, gain)
    return nn.Sequential(conv, norm)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


def _conv_norm_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return _with_norm(_conv(inputs, outputs, kernel, stride)).append(nn.ReLU())


class LocalBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local = _with_norm(_conv(channels, channels, 3), gain=0.5)

    def forward(self, x: Tensor) -> Tensor:
        return functional.relu(x + self.local(x))


class DirectionalBlock(nn.Module):
    """RIFT's block without its expansion, and without its gate, which no engine fuses."""

    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__()
        self.local = _with_norm(depthwise(channels, (3, 3)))
        self.across = _with_norm(depthwise(channels, (1, kernel)))
        self.down = _with_norm(depthwise(channels, (kernel, 1)))
        self.diagonal = _with_norm(depthwise(channels, (3, 3), max(1, kernel // 4)))
        self.project = _with_norm(_conv(channels, channels, 1), gain=0.3)

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.local(x) + self.across(x) + self.down(x) + self.diagonal(x)
        return functional.relu(x + self.project(functional.relu(mixed)))


class Encoder(nn.Module):
    def __init__(self, widths: Sequence[int], depths: Sequence[int], kernel: int) -> None:
        super().__init__()
        self.stem = _conv_norm_relu(3, widths[0] // 2, stride=2)
        self.stages = nn.ModuleList()
        for index, (narrow, wide) in enumerate(pairwise([widths[0] // 2, *widths])):
            blocks = (
                LocalBlock(wide) if index < PLAIN_STAGES else DirectionalBlock(wide, kernel)
                for _ in range(depths[index])
            )
            self.stages.append(nn.Sequential(_conv_norm_relu(narrow, wide, stride=2), *blocks))

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = [self.stem(image)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]


class Fusion(nn.Module):
    def __init__(self, level: int, width: int, narrower: int) -> None:
        super().__init__()
        self.lateral = _with_norm(_conv(level, width, 1))
        self.refine = _conv_norm_relu(width, narrower)

    def forward(self, coarse: Tensor, level: Tensor) -> Tensor:
        upsampled = functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")
        fused: Tensor = self.refine(functional.relu(self.lateral(level) + upsampled))
        return fused


class RiftE(nn.Module):
    """Takes a normalised image whose sides are multiples of 32; returns logits at stride 4."""

    rules = RIFT_E_RULES

    def __init__(self, widths: Sequence[int], depths: Sequence[int], kernel_size: int = 13) -> None:
        super().__init__()
        self.encoder = Encoder(widths, depths, kernel_size)
        w4, w8, w16, w32 = widths
        self.top = _conv_norm_relu(w32, w16, 1)
        self.fusions = nn.ModuleList([Fusion(w16, w16, w8), Fusion(w8, w8, w4), Fusion(w4, w4, w4)])
        self.head = nn.Conv2d(w4, 1, 1)

    def forward(self, image: Tensor) -> Tensor:
        *levels, deepest = self.encoder(image)
        features = self.top(deepest)
        for fusion, level in zip(self.fusions, reversed(levels), strict=True):
            features = fusion(features, level)
        logits: Tensor = self.head(features)
        return logits
