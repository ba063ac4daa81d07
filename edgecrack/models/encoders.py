"""What is known about an encoder of segmentation-models-pytorch or timm, without a download."""

import difflib
from dataclasses import dataclass
from functools import cache
from typing import Any

import timm
import torch
from segmentation_models_pytorch import encoders as smp  # type: ignore[import-untyped]
from timm.data import constants

from edgecrack_runtime.errors import EdgecrackError

_PERMISSIVE = (None, "apache-2.0", "mit", "bsd-3-clause")
_USABLE_STRIDES = ([4, 8, 16, 32], [2, 4, 8, 16, 32], [1, 2, 4, 8, 16, 32])


@dataclass(frozen=True)
class Encoder:
    smp_name: str
    imagenet: str | bool | None
    """The `weights` argument that loads its ImageNet weights, or None if it has none."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """Both for pixels from 0 to 1."""
    has_stride_2: bool
    fixed_side: int | None = None
    licence: str | None = None


@cache
def find_encoder(name: str) -> Encoder:
    if name in smp.encoders:
        return _smp_encoder(name)
    timm_name = name.removeprefix("timm/").removeprefix("tu-")
    # timm's own models only: for a name such as hf-hub:..., merely building one downloads.
    if timm.is_model(timm_name):
        return _timm_encoder(timm_name)
    known = [*smp.encoders, *(f"timm/{each}" for each in timm.list_models())]
    nearest = difflib.get_close_matches(name, known, n=1) or ["resnet18"]
    raise EdgecrackError(
        f"The encoder {name!r} is not known. It must be one of segmentation-models-pytorch, or "
        f"timm/ and a model of timm. {nearest[0]!r} would work."
    )


def _smp_encoder(name: str) -> Encoder:
    # segmentation-models-pytorch keeps these beside the weights, where reading them is a download.
    mean, std = constants.IMAGENET_DEFAULT_MEAN, constants.IMAGENET_DEFAULT_STD
    if name.startswith("dpn"):
        mean, std = constants.IMAGENET_DPN_MEAN, constants.IMAGENET_DPN_STD  # type: ignore[assignment]
    elif name.startswith(("inception", "xception")):
        mean, std = constants.IMAGENET_INCEPTION_MEAN, constants.IMAGENET_INCEPTION_STD
    licence = None
    if name.startswith("mit_"):
        licence = (
            f"The encoder {name} is under the NVIDIA Source Code License for SegFormer, which "
            "allows non-commercial use only."
        )
    entry = smp.encoders[name]
    imagenet = next((tag for tag in entry["pretrained_settings"] if "imagenet" in tag), None)
    has_stride_2 = entry["params"]["out_channels"][1] > 0
    return Encoder(name, imagenet, mean, std, has_stride_2, licence=licence)


def _timm_encoder(name: str) -> Encoder:
    model, _, tag = name.partition(".")
    tagged = timm.list_pretrained(f"{model}.*")
    if tag and name not in tagged:
        raise EdgecrackError(
            f"timm has no weights {tag!r} for {model}. 'timm/{[*tagged, model][0]}' would work."
        )
    if (strides := _feature_strides(name)) not in _USABLE_STRIDES:
        raise EdgecrackError(
            f"timm/{name} cannot be an encoder: a decoder needs features at strides 4, 8, 16 "
            f"and 32, and it gives {strides or 'none'}. 'timm/resnet18' would work."
        )
    config = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    licence = None
    if config.has_weights and config.license not in _PERMISSIVE:
        licence = f"The pretrained weights of timm/{name} are under the licence {config.license}."
    return Encoder(
        f"tu-{name}",
        True if config.has_weights else None,
        config.mean,
        config.std,
        has_stride_2=2 in strides,
        fixed_side=config.input_size[-1] if config.fixed_input_size else None,
        licence=licence,
    )


def _feature_strides(name: str) -> list[int]:
    # The meta device takes no memory, but not every model can be built there.
    for device in ("meta", "cpu"):
        try:
            with torch.random.fork_rng(devices=[]), torch.device(device):
                model: Any = timm.create_model(name, features_only=True)
                return list(model.feature_info.reduction())
        except Exception:  # Each family of models refuses in its own way.
            continue
    return []
