"""Networks, by name. A new one is one file and one line in ARCHITECTURES."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from edgecrack.models.baselines import SEGFORMER, UNET, UNET_PLUS_PLUS, Baseline
from edgecrack.models.rift import Rift
from edgecrack.models.rift_e import RiftE
from edgecrack.models.rift_variants import ABLATIONS as ABLATIONS
from edgecrack.models.settings import BASELINE_RULES, RIFT_E_RULES, RIFT_RULES, check_settings
from edgecrack_runtime.card import Architecture
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import Preprocessing

ARCHITECTURES: dict[str, tuple[Callable[..., nn.Module], dict[str, Any]]] = {
    "rift-e": (RiftE, {"widths": [16, 32, 64, 128], "depths": [1, 2, 2, 1]}),
    "rift-t": (Rift, {"widths": [16, 32, 64, 128], "depths": [2, 2, 2, 1], "decoder_width": 48}),
    "rift-b": (Rift, {"widths": [32, 64, 128, 192], "depths": [2, 2, 3, 2], "decoder_width": 64}),
    "unet": (UNET, {"encoder": "resnet34"}),
    "unet++": (UNET_PLUS_PLUS, {"encoder": "densenet121"}),
    **{f"segformer-b{size}": (SEGFORMER, {"encoder": f"mit_b{size}"}) for size in range(6)},
}
ENCODER_WEIGHTS = ("imagenet", "none")


def architecture(name: str, settings: Mapping[str, Any] | None = None) -> Architecture:
    """The registry's entry, with `settings` in place of its own."""
    if name not in ARCHITECTURES:
        raise EdgecrackError(
            f"The architecture {name!r} is not known. Choose from {', '.join(ARCHITECTURES)}."
        )
    build, defaults = ARCHITECTURES[name]
    merged = {**defaults, **(settings or {})}
    if isinstance(build, Baseline):
        check_settings(name, merged, BASELINE_RULES)
        build.encoder(merged["encoder"])
    else:
        check_settings(name, merged, RIFT_E_RULES if build is RiftE else RIFT_RULES)
    return Architecture(name, copy.deepcopy(merged))


def has_encoder(chosen: Architecture) -> bool:
    """Whether it has an encoder that can be exchanged, and can start from pretrained weights."""
    return _baseline(chosen) is not None


def preprocessing_for(chosen: Architecture, size: int, resize: str) -> Preprocessing:
    if (baseline := _baseline(chosen)) is None:
        return Preprocessing(size, resize)
    encoder = baseline.encoder(chosen.settings["encoder"])
    return Preprocessing(
        size,
        resize,
        stride=encoder.fixed_side or Preprocessing.stride,
        output_stride=baseline.output_stride,
        mean=tuple(round(255 * each, 4) for each in encoder.mean),
        std=tuple(round(255 * each, 4) for each in encoder.std),
        fixed_size=encoder.fixed_side is not None,
    )


def licence_of(chosen: Architecture) -> str | None:
    """A sentence for the card, where the network comes with terms that restrict its use."""
    baseline = _baseline(chosen)
    return baseline.encoder(chosen.settings["encoder"]).licence if baseline else None


def _baseline(chosen: Architecture) -> Baseline | None:
    build, _ = ARCHITECTURES[chosen.name]
    return build if isinstance(build, Baseline) else None


class Network(nn.Module):
    """An architecture behind its normalisation: RGB from 0 to 255 in, logits out."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, chosen: Architecture, preprocessing: Preprocessing, encoder_weights: str = "none"
    ) -> None:
        super().__init__()
        settings = architecture(chosen.name, chosen.settings).settings
        if encoder_weights not in ENCODER_WEIGHTS:
            raise EdgecrackError(
                f"The encoder's weights must be 'imagenet' or 'none', not {encoder_weights!r}."
            )
        if encoder_weights == "imagenet":
            if not has_encoder(chosen):
                raise EdgecrackError(
                    f"{chosen.name} has no pretrained encoder. Pass --encoder-weights none."
                )
            settings["pretrained"] = True
        build, _ = ARCHITECTURES[chosen.name]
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
            # A CPU would go through interleaved channels three at a time: a tenth of RIFT-E's step.
            row = torch.zeros_like(image[:1, :, :1])
            mean, std = row + mean, row + std
        logits: Tensor = self.body((image - mean) / std)
        return logits


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def count_macs(network: nn.Module, side: int) -> int:
    """In the convolutions, linear layers and attention, for one square image."""
    # The counter does not know the CPU's fused attention, but knows its two matrix products.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.eval()(torch.zeros(1, 3, side, side))
    return int(counter.get_total_flops()) // 2
