"""Recipes: TOML files of settings, ours or a user's."""

import re
import sys
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from edgecrack.data.limits import MAX_DEPTH, RECIPE, check_nesting, too_deep
from edgecrack.data.text import read_text
from edgecrack.models.settings import BASELINE_RULES, RIFT_RULES
from edgecrack.training.settings import Settings
from edgecrack_runtime.errors import EdgecrackError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

BUILT_IN = {file.stem: file for file in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}
# The parser's memory grows with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"^(?:[^.=#\n]*\.){{{MAX_DEPTH}}}", re.MULTILINE)


def read_recipe(recipe: str | Path) -> dict[str, Any]:
    """The settings that it names, over those of the built-in recipe that is its `base`."""
    file = BUILT_IN.get(str(recipe), Path(recipe))
    if not file.is_file():
        raise EdgecrackError(
            f"The recipe {recipe} does not exist. Name {' or '.join(BUILT_IN)}, or a TOML file."
        )
    named = _read_toml(file)
    if not named:
        raise EdgecrackError(f"{file} holds no settings.")
    base = named.pop("base", None)
    if base is not None and str(base) not in BUILT_IN:
        raise EdgecrackError(f"In {file}, base must be {' or '.join(BUILT_IN)}, not {base!r}.")
    known = [each.name for each in fields(Settings)]
    for name in named:
        if name in RIFT_RULES | BASELINE_RULES:
            raise EdgecrackError(f"In {file}, {name} belongs below a line that says [network].")
        if name not in known:
            hints = get_close_matches(name.lower(), known, 1) or known
            raise EdgecrackError(
                f"{file} sets {name!r}, which is not known. Try {', '.join(hints)}."
            )
    network = named.get("network")
    if isinstance(network, dict) and (misplaced := network.keys() & {"base", *known}):
        raise EdgecrackError(f"In {file}, {min(misplaced)} belongs above the line [network].")
    return (read_recipe(base) if base else {}) | named


def _read_toml(file: Path) -> dict[str, Any]:
    text = read_text(file, RECIPE)
    if _DEEP_KEY.search(text):
        raise too_deep(file)
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise too_deep(file) from None
    except ValueError as error:
        raise EdgecrackError(f"{file} is not valid TOML: {error}.") from error
    check_nesting(content, file)
    return content
