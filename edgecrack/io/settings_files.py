"""Settings that users write in TOML."""

import re
import sys
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgecrack.io.text_files import MAX_DEPTH, Limit, check_nesting, read_text, too_deep
from edgecrack_runtime.errors import EdgecrackError

# The parser's memory grows with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"^(?:[^.=#\n]*\.){{{MAX_DEPTH}}}", re.MULTILINE)


def read_toml(file: Path, limit: Limit) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    text = read_text(file, limit)
    if _DEEP_KEY.search(text):
        raise too_deep(file)
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise too_deep(file) from None
    except ValueError as error:
        comma = re.search(r"= *-?\d+,\d", text) and " Write decimals with a point, not a comma."
        raise EdgecrackError(f"{file} is not valid TOML: {error}.{comma or ''}") from error
    check_nesting(content, file)
    return content


def check_known(file: Path, name: str, known: Collection[str]) -> None:
    if name not in known:
        hints = get_close_matches(name.lower(), known, 1) or known
        raise EdgecrackError(f"{file} sets {name!r}, which is not known. Try {', '.join(hints)}.")


# A TOML file of numbers, each with the range in which it makes sense.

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
