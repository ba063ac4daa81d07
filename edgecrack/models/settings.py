"""The settings that each network takes, from a recipe's [network] table or a stored card.

Error messages suggest the defaults here. RIFT also uses them, where ARCHITECTURES sets no other.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from edgecrack.io.settings_files import Range, Rule, field_rules, validate
from edgecrack_runtime.errors import EdgecrackError

_PER_STAGE = (4,)


@dataclass(frozen=True)
class _Stages:
    widths: Annotated[Sequence[int], Range(2, 4096, shapes=[_PER_STAGE])] = (16, 32, 64, 128)
    depths: Annotated[Sequence[int], Range(0, 4096, shapes=[_PER_STAGE])] = (2, 2, 2, 1)


@dataclass(frozen=True)
class RiftSettings(_Stages):
    decoder_width: Annotated[int, Range(1, 4096)] = 48
    kernel_size: Annotated[int | list[int], Range(1, 4095, shapes=[(), _PER_STAGE], odd=True)] = 13
    expand_ratio: Annotated[float, Range(0, 64, exclude_highest=True)] = 2.0
    norm_groups: Annotated[int, Range(1, 4096)] = 8
    drop_path: Annotated[float, Range(0, 1, exclude_highest=True)] = 0.05
    directional: bool = True
    decoder: Literal["gated", "plain"] = "gated"
    frequency_prior: Literal["laplacian", "sobel", "average", "none"] = "none"
    context: bool = False
    competition: bool = False
    multi_diagonal: bool = False


@dataclass(frozen=True)
class RiftESettings(_Stages):
    kernel_size: Annotated[int, Range(1, 4095, odd=True)] = 13


@dataclass(frozen=True)
class BaselineSettings:
    encoder: str = field(default="resnet18", metadata={"description": "an encoder's name"})


RIFT_RULES = field_rules(RiftSettings)
RIFT_E_RULES = field_rules(RiftESettings)
BASELINE_RULES = field_rules(BaselineSettings)


def check_settings(name: str, settings: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    validate(settings, rules, name)
    if settings.get("directional") is False:
        for key in ("frequency_prior", "context", "competition", "multi_diagonal"):
            if settings.get(key, False) not in (False, "none"):
                raise EdgecrackError(
                    f"{key} = {json.dumps(settings[key])} acts on the directional branch, which "
                    "directional = false removes. Leave out one of the two."
                )
