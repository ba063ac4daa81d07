"""What each setting of a network may be. They come from users' files and from stored cards."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from edgecrack.models.rift_variants import HIGH_PASSES
from edgecrack_runtime.errors import EdgecrackError


@dataclass(frozen=True)
class Rule:
    accepts: Callable[[Any], bool]
    wording: str
    example: Any


def _whole(value: Any, least: int = 1) -> bool:
    return type(value) is int and least <= value <= 4096


def _odd(value: Any) -> bool:
    return _whole(value) and value % 2 == 1


def _four(value: Any, accepts: Callable[[Any], bool]) -> bool:
    return isinstance(value, list | tuple) and len(value) == 4 and all(map(accepts, value))


def _number(least: float, below: float, example: float) -> Rule:
    return Rule(
        lambda value: type(value) in (int, float) and least <= value < below,
        f"a number from {least} to below {below}",
        example,
    )


def _one_of(*choices: str) -> Rule:
    return Rule(lambda value: value in choices, f"one of {', '.join(choices)}", choices[0])


_SWITCH = Rule(lambda value: isinstance(value, bool), "true or false", True)

RIFT_RULES = {
    "widths": Rule(
        lambda value: _four(value, lambda width: _whole(width, least=2)),
        "four whole numbers from 2 to 4096",
        [16, 32, 64, 128],
    ),
    "depths": Rule(
        lambda value: _four(value, lambda depth: _whole(depth, least=0)),
        "four whole numbers from 0 to 4096",
        [2, 2, 2, 1],
    ),
    "decoder_width": Rule(_whole, "a whole number from 1 to 4096", 48),
    "kernel_size": Rule(
        lambda value: _odd(value) or _four(value, _odd),
        "a positive odd number, or four of them, one for each stage",
        13,
    ),
    "expand_ratio": _number(0, 64, 2.0),
    "norm_groups": Rule(_whole, "a whole number from 1 to 4096", 8),
    "drop_path": _number(0, 1, 0.05),
    "directional": _SWITCH,
    "decoder": _one_of("gated", "plain"),
    "frequency_prior": _one_of(*HIGH_PASSES, "none"),
    "context": _SWITCH,
    "competition": _SWITCH,
    "multi_diagonal": _SWITCH,
}
RIFT_E_RULES = {
    "widths": RIFT_RULES["widths"],
    "depths": RIFT_RULES["depths"],
    "kernel_size": Rule(_odd, "a positive odd number", 13),
}
BASELINE_RULES = {
    "encoder": Rule(lambda value: isinstance(value, str), "an encoder's name", "resnet18")
}


def check_settings(name: str, settings: Mapping[str, Any], rules: Mapping[str, Rule]) -> None:
    for key, value in settings.items():
        if key not in rules:
            raise EdgecrackError(f"{name} has no setting {key!r}. It has {', '.join(rules)}.")
        if not (rule := rules[key]).accepts(value):
            raise EdgecrackError(
                f"The setting {key} of {name} must be {rule.wording}, not {_as_typed(value)}. "
                f"{_as_typed(rule.example)} would work."
            )
    if settings.get("directional") is False:
        for key in ("frequency_prior", "context", "competition", "multi_diagonal"):
            if settings.get(key, False) not in (False, "none"):
                raise EdgecrackError(
                    f"{key} = {_as_typed(settings[key])} acts on the directional branch, which "
                    "directional = false removes. Leave out one of the two."
                )


def _as_typed(value: Any) -> str:
    return json.dumps(value, default=str)
