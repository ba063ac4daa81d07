"""`--crack-values`: the mask values, class numbers or class names that mean crack."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Integral
from typing import TypeAlias

from edgecrack.data.findings import Findings, format_list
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


def numeric_values(crack_values: CrackValues | None, findings: Findings) -> frozenset[int] | None:
    """For labels without class names. A name is no error: it may be meant for another `--data`."""
    given = crack_values or frozenset()
    if names := sorted(repr(value) for value in given if isinstance(value, str)):
        findings.warn(
            f"these labels hold numbers, so --crack-values {format_list(names)} is ignored"
        )
    return frozenset(value for value in given if not isinstance(value, str)) or None


def normalise_name(name: object) -> str:
    """For comparing class and file names. People vary the case, and macOS decomposes accents."""
    return unicodedata.normalize("NFC", str(name)).strip().casefold()


def is_crack_name(name: str) -> bool:
    """True for `Crack` and `alligator_cracking`, false for `no-crack` and `uncracked`."""
    return "crack" in _NO_CRACK.sub("", name.lower())


def ask_for_crack_values(found: str, example: object, findings: Findings) -> None:
    findings.problem(
        f"{found}, so it is unclear which mean crack.",
        f"Pass --crack-values {example}, or list several.",
    )


def warn_of_unknown_classes(unknown: Iterable[int | str], known: str, findings: Findings) -> None:
    if shown := format_list(sorted(map(repr, unknown))):
        findings.warn(
            f"--crack-values has {shown}, but there is no such class; "
            f"the labels have {known or 'none'}"
        )
