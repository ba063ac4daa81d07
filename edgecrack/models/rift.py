"""RIFT (Liu, Zhao, Chen and Zhang, arXiv 2605.31048), from the paper's Appendix A.

Attributes are named as in the authors' checkpoints, so that those load without a translation.
"""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from edgecrack.models.layers import StochasticDepth
from edgecrack.models.rift_variants import (
    Competition,
    FrequencyPrior,
    SecondDiagonal,
    global_context,
)
from edgecrack.models.settings import RIFT_RULES, RiftSettings


def group_norm(channels: int, max_groups: int) -> nn.GroupNorm:
    groups = max(count for count in range(1, max_groups + 1) if channels % count == 0)
    return nn.GroupNorm(groups, channels)


def conv_norm_act(
    inputs: int, outputs: int, kernel: int, norm_groups: int, stride: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(
        OrderedDict(conv=conv, norm=group_norm(outputs, norm_groups), act=nn.SiLU())
    )


def depthwise(channels: int, kernel: tuple[int, int], dilation: int = 1) -> nn.Conv2d:
    padding = (kernel[0] // 2 * dilation, kernel[1] // 2 * dilation)
    return nn.Conv2d(channels, channels, kernel, 1, padding, dilation, channels, bias=False)


class DirectionalBlock(nn.Module):
    """The paper's SDM: local evidence, plus gated continuity along three directions."""

    def __init__(
        self, channels: int, kernel: int, drop_rate: float, settings: RiftSettings
    ) -> None:
        super().__init__()
        hidden = max(channels, round(settings.expand_ratio * channels))
        self.directional = settings.directional
        self.norm = group_norm(channels, settings.norm_groups)
        self.expand = nn.Conv2d(channels, hidden, 1, bias=False)
        self.local = depthwise(hidden, (3, 3))
        dilation = max(1, kernel // 4)
        if settings.directional:
            self.h_conv = depthwise(hidden, (1, kernel))
            self.v_conv = depthwise(hidden, (kernel, 1))
            self.diag_conv = depthwise(hidden, (3, 3), dilation)
            self.gate = nn.Sequential(nn.Conv2d(hidden, hidden, 1))
        self.mix_norm = group_norm(hidden, settings.norm_groups)
        self.project = nn.Conv2d(hidden, channels, 1, bias=False)
        self.drop_path = StochasticDepth(drop_rate)

        self.competition = Competition(hidden) if settings.competition else None
        self.second_diagonal = None
        if settings.multi_diagonal:
            self.second_diagonal = SecondDiagonal(depthwise(hidden, (3, 3), 2 * dilation))
        self.priors = nn.ModuleDict()
        if settings.frequency_prior != "none":
            self.priors["frequency"] = FrequencyPrior(hidden, settings.frequency_prior)
        if settings.context:
            self.priors["context"] = global_context(hidden)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.expand(self.norm(features))
        mixed = structure = self.local(hidden)
        if self.directional:
            direction = self._direction(hidden)
            gate = self.gate(structure + direction)
            for prior in self.priors.values():
                gate = gate + prior(hidden)
            mixed = structure + gate.sigmoid() * direction
        branch: Tensor = self.drop_path(self.project(functional.silu(self.mix_norm(mixed))))
        return features + branch

    def _direction(self, hidden: Tensor) -> Tensor:
        h, v, d = self.h_conv(hidden), self.v_conv(hidden), self.diag_conv(hidden)
        direction: Tensor = self.competition(h, v, d) if self.competition else h + v + d
        if self.second_diagonal:
            direction = direction + self.second_diagonal(hidden)
        return direction


class Encoder(nn.Module):
    def __init__(self, settings: RiftSettings) -> None:
        super().__init__()
        widths, depths, norm_groups = settings.widths, settings.depths, settings.norm_groups
        size = settings.kernel_size
        kernels = [size] * len(widths) if isinstance(size, int) else size
        self.stem = nn.Sequential(
            conv_norm_act(3, widths[0] // 2, 3, norm_groups, stride=2),
            conv_norm_act(widths[0] // 2, widths[0], 3, norm_groups, stride=2),
        )
        rates = iter(torch.linspace(0, settings.drop_path, sum(depths)).tolist())
        self.stages = nn.ModuleList(
            nn.Sequential(
                *(DirectionalBlock(width, kernel, next(rates), settings) for _ in range(depth))
            )
            for width, depth, kernel in zip(widths, depths, kernels, strict=True)
        )
        self.downsamples = nn.ModuleList(
            nn.Sequential(OrderedDict(proj=conv_norm_act(narrow, wide, 3, norm_groups, stride=2)))
            for narrow, wide in pairwise(widths)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        levels: list[Tensor] = []
        for downsample, stage in zip([self.stem, *self.downsamples], self.stages, strict=True):
            levels.append(stage(downsample(levels[-1] if levels else image)))
        return levels


class Fusion(nn.Module):
    """The paper's MSF: the coarser level decides how much of the finer one is added."""

    def __init__(self, settings: RiftSettings) -> None:
        super().__init__()
        width, norm_groups = settings.decoder_width, settings.norm_groups
        self.gate = None
        if settings.decoder == "gated":
            self.gate = nn.Sequential(
                nn.Conv2d(2 * width, width, 1, bias=False),
                group_norm(width, norm_groups),
                nn.SiLU(),
                nn.Conv2d(width, width, 1),
                nn.Sigmoid(),
            )
        self.refine = conv_norm_act(width, width, 3, norm_groups)

    def forward(self, coarse: Tensor, lateral: Tensor) -> Tensor:
        upsampled = functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")
        if self.gate:
            lateral = self.gate(torch.cat([upsampled, lateral], dim=1)) * lateral
        fused: Tensor = self.refine(upsampled + lateral)
        return fused


class Decoder(nn.Module):
    def __init__(self, settings: RiftSettings) -> None:
        super().__init__()
        widths, width, norm_groups = settings.widths, settings.decoder_width, settings.norm_groups
        self.laterals = nn.ModuleList(conv_norm_act(w, width, 1, norm_groups) for w in widths)
        self.fuse43, self.fuse32, self.fuse21 = (Fusion(settings) for _ in range(3))
        self.head = nn.Sequential(
            conv_norm_act(width, width, 3, norm_groups), nn.Conv2d(width, 1, 1)
        )

    def forward(self, levels: Sequence[Tensor]) -> Tensor:
        f1, f2, f3, f4 = (conv(level) for conv, level in zip(self.laterals, levels, strict=True))
        logits: Tensor = self.head(self.fuse21(self.fuse32(self.fuse43(f4, f3), f2), f1))
        return logits


class Rift(nn.Module):
    """Takes a normalised image whose sides are multiples of 32; returns logits at stride 4."""

    rules = RIFT_RULES

    def __init__(
        self, widths: Sequence[int], depths: Sequence[int], decoder_width: int, **options: Any
    ) -> None:
        super().__init__()
        settings = RiftSettings(widths, depths, decoder_width=decoder_width, **options)
        self.encoder, self.decoder = Encoder(settings), Decoder(settings)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
                if module.bias is not None:
                    nn.init.zeros_(module.bias)
        for module in self.modules():
            if isinstance(module, Competition):  # So that it starts as the plain sum.
                nn.init.zeros_(module.vote.weight)

    def forward(self, image: Tensor) -> Tensor:
        logits: Tensor = self.decoder(self.encoder(image))
        return logits
