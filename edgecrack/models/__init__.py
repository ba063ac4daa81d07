"""The networks, by name: `rift`, `rift_e` and the `baselines`.

`architecture` looks a name up in ARCHITECTURES and checks its `settings`. `Network` builds it, and
`weights` saves and loads it. `rift_checkpoints` reads the checkpoints of RIFT's authors.

A new network is one file, whose class has `rules` for its settings, and one line in ARCHITECTURES.
"""

import copy
from collections.abc import Mapping
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from edgecrack.io.settings_files import Rule
from edgecrack.models.baselines import SEGFORMER, UNET, UNET_PLUS_PLUS, Baseline
from edgecrack.models.rift import Rift
from edgecrack.models.rift_e import RiftE
from edgecrack.models.settings import check_settings
from edgecrack_runtime.card import Architecture
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import Preprocessing


class Constructor(Protocol):
    """Builds a network from keyword settings. It is usually the network's class."""

    @property
    def rules(self) -> Mapping[str, Rule]:
        """The settings that it takes, and the values that each may have."""

    def __call__(self, *args: Any, **settings: Any) -> nn.Module: ...


ARCHITECTURES: dict[str, tuple[Constructor, dict[str, Any]]] = {
    "rift-e": (RiftE, {"widths": [16, 32, 64, 128], "depths": [1, 2, 2, 1]}),
    "rift-t": (Rift, {"widths": [16, 32, 64, 128], "depths": [2, 2, 2, 1], "decoder_width": 48}),
    "rift-b": (Rift, {"widths": [32, 64, 128, 192], "depths": [2, 2, 3, 2], "decoder_width": 64}),
    "unet": (UNET, {"encoder": "resnet34"}),
    "unet++": (UNET_PLUS_PLUS, {"encoder": "densenet121"}),
    **{f"segformer-b{size}": (SEGFORMER, {"encoder": f"mit_b{size}"}) for size in range(6)},
}
"""Each name's constructor, and the default settings that it is called with."""
ENCODER_WEIGHTS = ("imagenet", "none")


def architecture(name: str, settings: Mapping[str, Any] | None = None) -> Architecture:
    """The named architecture, with `settings` checked and merged over its defaults."""
    if name not in ARCHITECTURES:
        raise EdgecrackError(
            f"The architecture {name!r} is not known. Choose from {', '.join(ARCHITECTURES)}."
        )
    build, defaults = ARCHITECTURES[name]
    merged = {**defaults, **(settings or {})}
    check_settings(name, merged, build.rules)
    if isinstance(build, Baseline):
        build.encoder(merged["encoder"])
    return Architecture(name, copy.deepcopy(merged))


def has_encoder(arch: Architecture) -> bool:
    """Whether it has an encoder that can be replaced, and can start from pretrained weights."""
    return _baseline(arch) is not None


def preprocessing_for(arch: Architecture, size: int, resize: str) -> Preprocessing:
    if (baseline := _baseline(arch)) is None:
        return Preprocessing(size, resize)
    encoder = baseline.encoder(arch.settings["encoder"])
    return Preprocessing(
        size,
        resize,
        stride=encoder.fixed_side or Preprocessing.stride,
        output_stride=baseline.output_stride,
        mean=tuple(round(255 * each, 4) for each in encoder.mean),
        std=tuple(round(255 * each, 4) for each in encoder.std),
        fixed_size=encoder.fixed_side is not None,
    )


def licence_notice(arch: Architecture) -> str | None:
    """A sentence for the card, where the network comes with terms that restrict its use."""
    baseline = _baseline(arch)
    return baseline.encoder(arch.settings["encoder"]).licence if baseline else None


def _baseline(arch: Architecture) -> Baseline | None:
    build, _ = ARCHITECTURES[arch.name]
    return build if isinstance(build, Baseline) else None


class Network(nn.Module):
    """An architecture with its input normalisation. Takes RGB from 0 to 255 and returns logits."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, arch: Architecture, preprocessing: Preprocessing, encoder_weights: str = "none"
    ) -> None:
        super().__init__()
        settings = architecture(arch.name, arch.settings).settings
        if encoder_weights not in ENCODER_WEIGHTS:
            raise EdgecrackError(
                f"The encoder's weights must be 'imagenet' or 'none', not {encoder_weights!r}."
            )
        if encoder_weights == "imagenet":
            if not has_encoder(arch):
                raise EdgecrackError(
                    f"{arch.name} has no pretrained encoder. Pass --encoder-weights none."
                )
            settings["pretrained"] = True
        build, _ = ARCHITECTURES[arch.name]
        self.body = build(**settings)
        for name, values in (("mean", preprocessing.mean), ("std", preprocessing.std)):
            self.register_buffer(name, torch.tensor(values).view(1, 3, 1, 1), persistent=False)

    @property
    def classifier(self) -> nn.Conv2d:
        """The convolution that gives the logits."""
        return [module for module in self.modules() if isinstance(module, nn.Conv2d)][-1]

    def forward(self, image: Tensor) -> Tensor:
        mean, std = self.mean, self.std
        if self.training:
            # Broadcasting over three interleaved channels is slow on a CPU, and would take a tenth
            # of RIFT-E's step. Whole rows are vectorised.
            row = torch.zeros_like(image[:1, :, :1])
            mean, std = row + mean, row + std
        logits: Tensor = self.body((image - mean) / std)
        return logits


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_macs(network: nn.Module, side: int) -> int:
    """The multiply-adds of the convolutions, linear layers and attention, for one square image."""
    # The counter does not know the CPU's fused attention, but knows its two matrix products.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.eval()(torch.zeros(1, 3, side, side))
    return int(counter.get_total_flops()) // 2
