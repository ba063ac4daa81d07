"""A TOML file of numbers, each with the range in which it makes sense."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgecrack.data.limits import Limit
from edgecrack.toml_files import check_known, read_toml
from edgecrack_runtime.errors import EdgecrackError

SETTINGS = Limit(0.1, "a rig or its thresholds")


class Numbers(NamedTuple):
    lowest: float
    highest: float
    example: object
    shapes: tuple[tuple[int, ...], ...] = ((),)

    def allow(self, value: object) -> bool:
        numbers = np.array(value, dtype=object)
        return numbers.shape in self.shapes and all(
            type(each) in (int, float) and self.lowest <= each <= self.highest
            for each in numbers.flat
        )


def read_settings(file: Path, rules: Mapping[str, Numbers | list[str]]) -> dict[str, Any]:
    settings = read_toml(file, SETTINGS)
    for name, value in settings.items():
        if isinstance(value, dict):
            raise EdgecrackError(f"In {file}, leave out the line [{name}]: the file has no tables.")
        check_known(file, name, rules)
        rule = rules[name]
        if isinstance(rule, list):
            if value not in rule:
                choices = " or ".join(f'"{each}"' for each in rule)
                raise EdgecrackError(f"In {file}, {name} must be {choices}, not {value!r}.")
        elif not rule.allow(value):
            what = "a number" if rule.shapes == ((),) else "numbers"
            raise EdgecrackError(
                f"In {file}, {name} is {value!r}. It takes {what} from {rule.lowest:g} to "
                f"{rule.highest:g}, as in: {name} = {rule.example}"
            )
    return settings
