"""Recipes: TOML files of settings, ours or a user's."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from edgecrack.io.settings_files import check_known, read_toml
from edgecrack.io.text_files import RECIPE
from edgecrack.models.settings import BASELINE_RULES, RIFT_RULES
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.errors import EdgecrackError

BUILT_IN = {file.stem: file for file in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}


def read_recipe(recipe: str | Path) -> dict[str, Any]:
    """The settings that it names, over those of the built-in recipe that is its `base`."""
    file = BUILT_IN.get(str(recipe), Path(recipe))
    if not file.is_file():
        raise EdgecrackError(
            f"The recipe {recipe} does not exist. Name {' or '.join(BUILT_IN)}, or a TOML file."
        )
    named = read_toml(file, RECIPE)
    if not named:
        raise EdgecrackError(f"{file} holds no settings.")
    base = named.pop("base", None)
    if base is not None and str(base) not in BUILT_IN:
        raise EdgecrackError(f"In {file}, base must be {' or '.join(BUILT_IN)}, not {base!r}.")
    known = [each.name for each in fields(TrainingSettings)]
    for name in named:
        if name in RIFT_RULES | BASELINE_RULES:
            raise EdgecrackError(f"In {file}, {name} belongs below a line that says [network].")
        check_known(file, name, known)
    network = named.get("network")
    if isinstance(network, dict) and (misplaced := network.keys() & {"base", *known}):
        raise EdgecrackError(f"In {file}, {min(misplaced)} belongs above the line [network].")
    return (read_recipe(base) if base else {}) | named
