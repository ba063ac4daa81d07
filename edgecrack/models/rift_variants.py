"""The branches that RIFT's paper tried and left out (Appendix A.7 and C), and its ablations."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_SOBEL = torch.outer(torch.tensor([1.0, 2.0, 1.0]), torch.tensor([-1.0, 0.0, 1.0])) / 8
_CENTRE = functional.pad(torch.ones(1, 1), (1, 1, 1, 1))
HIGH_PASSES = {
    "laplacian": torch.tensor([[[0.0, -1.0, 0.0], [-1.0, 4.0, -1.0], [0.0, -1.0, 0.0]]]),
    "sobel": torch.stack([_SOBEL, _SOBEL.T]),
    "average": (_CENTRE - 1 / 9)[None],
}

ABLATIONS: dict[str, dict[str, Any]] = {
    "local-only": {"directional": False, "decoder": "plain"},
    "local-gated-decoder": {"directional": False},
    "directional-plain-decoder": {"decoder": "plain"},
    "freq-laplacian": {"frequency_prior": "laplacian"},
    "freq-sobel": {"frequency_prior": "sobel"},
    "freq-average": {"frequency_prior": "average"},
    "context": {"context": True},
    "freq-context": {"frequency_prior": "laplacian", "context": True},
    "soft-direction-competition": {"competition": True},
    "multi-diagonal": {"multi_diagonal": True},
    "sk-7-9-13-13": {"kernel_size": [7, 9, 13, 13]},
    "sk-7-11-13-13": {"kernel_size": [7, 11, 13, 13]},
    "sk-7-11-13-17": {"kernel_size": [7, 11, 13, 17]},
    "sk-9-11-13-13": {"kernel_size": [9, 11, 13, 13]},
}
"""The rows of Tables 4, 5 and 9 to 11. The paper applies them to `rift-b`."""


class FrequencyPrior(nn.Module):
    """A fixed high-pass filter on each channel, then a learned projection."""

    filters: Tensor

    def __init__(self, channels: int, kind: str) -> None:
        super().__init__()
        filters = HIGH_PASSES[kind][:, None, None].repeat(1, channels, 1, 1, 1).flatten(0, 1)
        self.register_buffer("filters", filters, persistent=False)
        self.project = nn.Conv2d(channels, channels, 1, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        channels = self.project.in_channels
        response, *others = (
            functional.conv2d(hidden, each, padding=1, groups=channels)
            for each in self.filters.split(channels)
        )
        if others:
            # The root's slope is infinite at zero, and FP16 holds no smaller normal number.
            response = (response * response + others[0] * others[0] + 1e-4).sqrt()
        projected: Tensor = self.project(response)
        return projected


def global_context(channels: int) -> nn.Sequential:
    squeezed = max(1, channels // 4)
    return nn.Sequential(
        nn.AdaptiveAvgPool2d(1),
        nn.Conv2d(channels, squeezed, 1, bias=False),
        nn.SiLU(),
        nn.Conv2d(squeezed, channels, 1, bias=False),
    )


class Competition(nn.Module):
    """A softmax weighs the three directions at each pixel. The weights add up to 3."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.vote = nn.Conv2d(3 * channels, 3, 1)

    def forward(self, horizontal: Tensor, vertical: Tensor, diagonal: Tensor) -> Tensor:
        votes: Tensor = self.vote(torch.cat([horizontal, vertical, diagonal], dim=1))
        shares = 3 * votes.softmax(dim=1)
        return shares[:, :1] * horizontal + shares[:, 1:2] * vertical + shares[:, 2:] * diagonal


class SecondDiagonal(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.alpha = nn.Parameter(torch.zeros(1))

    def forward(self, hidden: Tensor) -> Tensor:
        response: Tensor = self.conv(hidden)
        return self.alpha.tanh() * response
