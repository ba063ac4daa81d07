"""What `--crack-values` names: mask values, class numbers or class names."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Integral
from typing import TypeAlias

from edgecrack.data.findings import Findings, listing
from edgecrack_runtime.errors import EdgecrackError

CrackValues: TypeAlias = frozenset[int | str]

_NO_CRACK = re.compile(r"(?<![a-z])(no|non|not|un|without)[-_ ]?crack")


def parse_crack_values(text: str) -> list[int | str]:
    words = filter(None, (word.strip() for word in text.split(",")))
    return [int(word) if re.fullmatch(r"[0-9]{1,18}", word) else word for word in words]


def plain_name(name: object) -> str:
    """People type one class with and without capitals, and macOS stores accents apart."""
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def sounds_like_crack(name: str) -> bool:
    return "crack" in _NO_CRACK.sub("", name.lower())


def numbers_in(crack_values: CrackValues | None, findings: Findings) -> frozenset[int] | None:
    """For labels without class names. The names may be meant for another `--data`."""
    given = crack_values or frozenset()
    if names := sorted(repr(value) for value in given if isinstance(value, str)):
        findings.warn(f"these labels hold numbers, so --crack-values {listing(names)} is ignored")
    return frozenset(value for value in given if not isinstance(value, str)) or None


def as_crack_values(value: object) -> CrackValues | None:
    """From one value, from several, or from the command's text."""
    if value is None:
        return None
    listed = parse_crack_values(value) if isinstance(value, str) else value
    values: set[int | str] = set()
    for each in listed if isinstance(listed, Iterable) else [listed]:
        if not isinstance(each, str | Integral):
            raise EdgecrackError(f"crack_values must be whole numbers or names, not {each!r}.")
        values.add(each if isinstance(each, str) else int(each))
    return frozenset(values) or None
