"""`--crack-values`: the mask values, class numbers or class names that mean crack."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Integral
from typing import TypeAlias

from edgecrack_runtime.errors import EdgecrackError

CrackValues: TypeAlias = frozenset[int | str]

_NO_CRACK = re.compile(r"(?<![a-z])(no|non|not|un|without)[-_ ]?crack")


def parse_crack_values(text: str) -> list[int | str]:
    words = filter(None, (word.strip() for word in text.split(",")))
    return [int(word) if re.fullmatch(r"[0-9]{1,18}", word) else word for word in words]


def as_crack_values(value: object) -> CrackValues | None:
    """Accepts one value, several values, or the option's comma-separated text."""
    if value is None:
        return None
    listed = parse_crack_values(value) if isinstance(value, str) else value
    values: set[int | str] = set()
    for each in listed if isinstance(listed, Iterable) else [listed]:
        if not isinstance(each, str | Integral):
            raise EdgecrackError(f"crack_values must be whole numbers or names, not {each!r}.")
        values.add(each if isinstance(each, str) else int(each))
    return frozenset(values) or None


def normalise_name(name: object) -> str:
    """For comparing class and file names. People vary the case, and macOS decomposes accents."""
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def is_crack_name(name: str) -> bool:
    """True for `Crack` and `alligator_cracking`, false for `no-crack` and `uncracked`."""
    return "crack" in _NO_CRACK.sub("", name.lower())
