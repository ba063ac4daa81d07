"""Reading text, JSON and XML files, with limits on their size and on how deeply they nest.

Each caller passes the size limit for its kind of file. docs/data.md lists the limits.
"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from edgecrack_runtime.errors import EdgecrackError

MAX_DEPTH = 64


class SizeLimit(NamedTuple):
    megabytes: float
    kind: str
    """The kind of file, as the error message calls it: `a YOLO label file`."""

    @property
    def bytes(self) -> int:
        return round(self.megabytes * 10**6)

    def too_large_error(self, found: str) -> EdgecrackError:
        return EdgecrackError(
            f"{found}, over the limit of {self.megabytes:,g} MB for {self.kind}. "
            "Check that it is the right file, or divide it."
        )


def read_text(path: Path, limit: SizeLimit) -> str:
    not_utf8 = EdgecrackError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    try:
        check_size(path, limit)
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise not_utf8 from error
    except OSError as error:
        raise EdgecrackError(f"{path} cannot be read: {error.strerror}.") from error
    if "\0" in text:  # UTF-16 without a byte-order mark decodes, with a zero after each letter.
        raise not_utf8
    return text


def read_lines(path: Path, limit: SizeLimit) -> list[str]:
    """Skips blank lines and comments, and strips the quotes that Windows' "Copy as path" adds."""
    lines = (line.strip().strip('"') for line in read_text(path, limit).split("\n"))
    return [line for line in lines if line and not line.startswith("# ")]


def read_json(path: Path, limit: SizeLimit, **hooks: Any) -> Any:
    try:
        content = json.loads(read_text(path, limit), **hooks)
    except RecursionError:
        raise nesting_error(path) from None
    except json.JSONDecodeError as error:
        raise EdgecrackError(
            f"{path}, line {error.lineno}, is not valid JSON: "
            f"{error.msg.removesuffix(' at')} at column {error.colno}."
        ) from error
    except ValueError as error:
        raise EdgecrackError(f"{path} holds a number with thousands of digits.") from error
    check_nesting(content, path)
    return content


def read_xml(path: Path, limit: SizeLimit) -> Element:
    """A DOCTYPE is refused before it is read, so no entity is ever expanded or fetched."""
    parser, tree, depth = expat.ParserCreate(), TreeBuilder(), 0

    def refuse_doctype(*_: object) -> None:
        raise EdgecrackError(
            f"{path} has a DOCTYPE, whose entities could expand without limit. Remove it."
        )

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise nesting_error(path)
        tree.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        tree.end(tag)

    parser.StartDoctypeDeclHandler, parser.CharacterDataHandler = refuse_doctype, tree.data
    parser.StartElementHandler, parser.EndElementHandler = start, end
    text = read_text(path, limit)
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        line = error.lineno + text.count("\n", 0, len(text) - len(text.lstrip()))
        raise EdgecrackError(
            f"{path}, line {line}, is not valid XML: {expat.ErrorString(error.code)}."
        ) from error
    return tree.close()


def check_size(path: Path, limit: SizeLimit) -> None:
    if path.is_char_device():
        raise EdgecrackError(f"{path} is a device, not a file.")
    if (size := path.stat().st_size) > limit.bytes:
        raise limit.too_large_error(f"{path} is {size / 10**6:,.1f} MB")


def nesting_error(path: Path) -> EdgecrackError:
    return EdgecrackError(
        f"{path} nests its values deeper than the limit of {MAX_DEPTH} levels. "
        "Check that it is the right file."
    )


def _child_containers(value: Any) -> Iterable[Any]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (each for each in inner if isinstance(each, dict | list))


def check_nesting(
    content: Any, path: Path, children: Callable[[Any], Iterable[Any]] = _child_containers
) -> None:
    """Applies `MAX_DEPTH`, because the depth at which Python's parsers fail differs by version."""
    level = [content]
    for _ in range(MAX_DEPTH):
        level = [each for value in level for each in children(value)]
    if level:
        raise nesting_error(path)
