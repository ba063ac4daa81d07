"""Reading settings from TOML, and checking them against the fields of a dataclass.

A field's type is its rule: a `Literal` for a choice, and `Annotated[..., Range(...)]` for numbers.
Values are checked but never converted, so a 1 where a float is wanted is still stored as 1.
"""

import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, get_args, get_origin

from edgecrack.io.text_files import MAX_DEPTH, SizeLimit, check_nesting, nesting_error, read_text
from edgecrack_runtime.errors import EdgecrackError

SETTINGS_LIMIT = SizeLimit(0.1, "a rig or its thresholds")
# The parser's memory grows with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"^(?:[^.=#\n]*\.){{{MAX_DEPTH}}}", re.MULTILINE)
_TYPE_NAMES = {bool: "true or false", str: "text", dict: "a table of settings"}
_COUNTS = {1: "one", 2: "two", 3: "three", 4: "four", 5: "five"}


@dataclass(frozen=True)
class Range:
    """The limits of a number, or of each number in a list."""

    lowest: float
    highest: float
    example: object = None
    """A value that an error message suggests. Without one, it suggests the field's default."""
    shapes: Collection[tuple[int, ...]] = ((),)
    """The shapes allowed, as numpy writes them: () is one number, and (4, 2) is four pairs."""
    exclude_highest: bool = False
    odd: bool = False

    def constrain(self, number: Any) -> Iterator[Any]:
        """A msgspec type for each shape. `number` is int or float."""
        from msgspec import Meta

        upper: dict[str, Any] = {"lt" if self.exclude_highest else "le": self.highest}
        number = Annotated[number, Meta(ge=self.lowest, **upper)]
        if self.odd:
            number = Literal[tuple(range(int(self.lowest) | 1, int(self.highest) + 1, 2))]
        for shape in self.shapes:
            kind = number
            for n in reversed(shape):
                kind = Annotated[GenericAlias(list, kind), Meta(min_length=n, max_length=n)]
            yield kind

    def describe(self, number: type) -> str:
        noun = "odd number" if self.odd else "whole number" if number is int else "number"
        one = f"an {noun}" if self.odd else f"a {noun}"
        counts = [" lists of ".join(_COUNTS[n] for n in shape) for shape in self.shapes if shape]
        forms = [one] if () in self.shapes else []
        if counts:
            forms.append(f"a list of {' or '.join(counts)} {noun}s")
        below = "below " * self.exclude_highest
        return f"{' or '.join(forms)} from {self.lowest} to {below}{self.highest}"


@dataclass(frozen=True)
class Rule:
    """What one field accepts."""

    kind: Any
    limits: Range | None
    example: object
    description: str | None

    def accepts(self, value: object) -> bool:
        import msgspec

        if type(value).__module__ != "builtins" and not isinstance(value, str | dict):
            return False  # msgspec would take a Decimal, which cannot be stored as JSON.
        for kind in self.limits.constrain(self.kind) if self.limits else [self.kind]:
            with suppress(msgspec.ValidationError, UnicodeError):
                msgspec.convert(value, kind)
                return True
        return False

    def __str__(self) -> str:
        if self.limits:
            return self.limits.describe(self.kind)
        if get_origin(self.kind) is Literal:
            return f"one of {', '.join(get_args(self.kind))}"
        return self.description or _TYPE_NAMES[get_origin(self.kind) or self.kind]


def field_rules(schema: Any) -> dict[str, Rule]:
    """The rule of each field of a dataclass, by the field's name."""
    rules = {}
    for each in fields(schema):
        kind, limits, example = each.type, None, getattr(schema, each.name, None)
        if get_origin(kind) is Annotated:
            kind, limits = get_args(kind)
            while get_args(kind):  # From `list[float] | None` down to `float`.
                kind = get_args(kind)[0]
            example = limits.example or example
        elif kind is not str:
            example = None  # The message lists all choices, and the default may be the wrong one.
        rules[each.name] = Rule(kind, limits, example, each.metadata.get("description"))
    return rules


def check_keys(keys: Collection[str], known: Collection[str], origin: str | Path) -> None:
    for key in keys:
        if key not in known and isinstance(origin, Path):
            hints = ", ".join(get_close_matches(key.lower(), known, 1) or known)
            raise EdgecrackError(f"{origin} sets the unknown key {key!r}. Try {hints}.")
        if key not in known:
            raise EdgecrackError(f"{origin} has no setting {key!r}. It has {', '.join(known)}.")


def validate(settings: Mapping[str, Any], rules: Mapping[str, Rule], origin: str | Path) -> None:
    """Raise at the first unknown key or bad value. `origin` is named in the message."""
    check_keys(settings, rules, origin)
    for key, value in settings.items():
        if not (rule := rules[key]).accepts(value):
            advice = "" if rule.example is None else f" {_as_typed(rule.example)} would work."
            raise EdgecrackError(
                f"In {origin}, {key} must be {rule}, not {_as_typed(value)}.{advice}"
            )


def read_settings(file: Path, schema: type) -> dict[str, Any]:
    """The checked content of a TOML file without tables, whose keys are fields of `schema`."""
    settings = read_toml(file, SETTINGS_LIMIT)
    if tables := [name for name, value in settings.items() if isinstance(value, dict)]:
        raise EdgecrackError(
            f"In {file}, leave out the line [{tables[0]}]: the file has no tables."
        )
    validate(settings, field_rules(schema), file)
    return settings


def read_toml(file: Path, limit: SizeLimit) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    text = read_text(file, limit)
    if _DEEP_KEY.search(text):
        raise nesting_error(file)
    try:
        content = tomllib.loads(text)
    except RecursionError:
        raise nesting_error(file) from None
    except ValueError as error:
        comma = re.search(r"= *-?\d+,\d", text) and " Write decimals with a point, not a comma."
        raise EdgecrackError(f"{file} is not valid TOML: {error}.{comma or ''}") from error
    check_nesting(content, file)
    return content


def _as_typed(value: object) -> str:
    """As TOML spells it. A numpy number shows its type, which is why it was refused."""
    if type(value).__module__ != "builtins":
        return repr(value)
    return json.dumps(value, default=str, ensure_ascii=False, skipkeys=True)
