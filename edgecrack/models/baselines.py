"""U-Net, U-Net++ and SegFormer, through segmentation-models-pytorch.

That package takes seconds to import, so nothing imports it until a baseline is wanted.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch import nn

from edgecrack.models.layers import SamePaddedConv, StochasticDepth
from edgecrack.models.settings import BASELINE_RULES
from edgecrack_runtime.errors import EdgecrackError

if TYPE_CHECKING:
    from edgecrack.models.encoders import Encoder


@dataclass(frozen=True)
class Baseline:
    """A decoder. Calling it with an encoder's name builds the whole network."""

    rules = BASELINE_RULES

    smp_name: str
    output_stride: int = 1
    needs_stride_2: bool = False
    options: dict[str, Any] = field(default_factory=dict)

    def encoder(self, name: str) -> "Encoder":
        from edgecrack.models.encoders import find_encoder

        found = find_encoder(name)
        if self.needs_stride_2 and not found.has_stride_2:
            raise EdgecrackError(
                f"This decoder needs features at stride 2, and the encoder {name!r} starts at "
                "stride 4. Use it with unet, or choose an encoder such as 'densenet121'."
            )
        return found

    def __call__(self, encoder: str, pretrained: bool = False) -> nn.Module:
        import segmentation_models_pytorch as smp  # type: ignore[import-untyped]
        from timm.layers.conv2d_same import Conv2dSame
        from timm.layers.drop import DropPath

        found = self.encoder(encoder)
        network: nn.Module = smp.create_model(self.smp_name, found.smp_name, None, **self.options)
        if pretrained:
            network.get_submodule("encoder").load_state_dict(_download(encoder, found).state_dict())
        for name, module in list(network.named_modules()):
            if isinstance(module, DropPath):
                network.set_submodule(name, StochasticDepth(module.drop_prob))
            elif type(module) is Conv2dSame:
                network.set_submodule(name, SamePaddedConv(module))
        return network


UNET = Baseline("unet")
UNET_PLUS_PLUS = Baseline("unetplusplus", needs_stride_2=True)
# The engines upsample the logits with half-pixel centres, which this head would not use.
SEGFORMER = Baseline("segformer", output_stride=4, options={"upsampling": 1})


def _download(name: str, encoder: "Encoder") -> nn.Module:
    from segmentation_models_pytorch import encoders

    advice = "pass --encoder-weights none to train from scratch"
    if encoder.imagenet is None:
        raise EdgecrackError(
            f"The encoder {name!r} has no ImageNet weights. Choose another, or {advice}."
        )
    try:
        pretrained: nn.Module = encoders.get_encoder(encoder.smp_name, weights=encoder.imagenet)
    except Exception as error:  # The hub, HTTP, the disk and the reader share no exception.
        cause = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise EdgecrackError(
            f"The ImageNet weights of {name!r} could not be downloaded ({cause}). Check that "
            f"this computer reaches the Hugging Face Hub, or {advice}."
        ) from error
    return pretrained
