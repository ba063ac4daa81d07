"""Settings that users write in TOML."""

import re
import sys
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from edgecrack.data.limits import MAX_DEPTH, Limit, check_nesting, too_deep
from edgecrack.data.text import read_text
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
