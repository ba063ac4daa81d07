"""Label and settings files that are text, read within their limits."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from edgecrack_runtime.errors import EdgecrackError

# How large and how deeply nested a label or settings file may be. docs/data.md states them.


class Limit(NamedTuple):
    megabytes: float
    kind: str

    @property
    def bytes(self) -> int:
        return round(self.megabytes * 10**6)

    def refusal(self, found: str) -> EdgecrackError:
        return EdgecrackError(
            f"{found}, over the limit of {self.megabytes:,g} MB for {self.kind}. "
            "Check that it is the right file, or divide it."
        )


COCO = LABEL_STUDIO = Limit(2000, "a COCO or Label Studio file")
MATLAB = Limit(1000, "a MATLAB file")
LABELME = Limit(500, "a LabelMe file")
CVAT = Limit(500, "a CVAT file")
SPLIT_FILE = Limit(100, "a split file")
IMAGE_LIST = Limit(100, "a list of images")
YOLO = Limit(20, "a YOLO label file")
DESCRIPTION = Limit(1, "data.yaml, a file of class names or a licence")
RECIPE = Limit(0.1, "a recipe")

MAX_DEPTH = 64
MAX_YAML_VALUES = 100_000
MAX_POINTS = 200_000
"""Of one polygon or line."""


def check_size(path: Path, limit: Limit) -> None:
    if path.is_char_device():
        raise EdgecrackError(f"{path} is a device, not a file.")
    if (size := path.stat().st_size) > limit.bytes:
        raise limit.refusal(f"{path} is {size / 10**6:,.1f} MB")


def too_deep(path: Path) -> EdgecrackError:
    return EdgecrackError(
        f"{path} nests its values deeper than the limit of {MAX_DEPTH} levels. "
        "Check that it is the right file."
    )


def _containers_in(value: Any) -> Iterable[Any]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (each for each in inner if isinstance(each, dict | list))


def check_nesting(
    content: Any, path: Path, inside: Callable[[Any], Iterable[Any]] = _containers_in
) -> None:
    """Python's parsers give up at a depth of their own, which differs between versions."""
    level = [content]
    for _ in range(MAX_DEPTH):
        level = [each for value in level for each in inside(value)]
    if level:
        raise too_deep(path)


def read_text(path: Path, limit: Limit) -> str:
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


def read_lines(path: Path, limit: Limit) -> list[str]:
    """A name a line, without blank lines, comments, or the quotes of Windows' "Copy as path"."""
    lines = (line.strip().strip('"') for line in read_text(path, limit).split("\n"))
    return [line for line in lines if line and not line.startswith("# ")]


def read_json(path: Path, limit: Limit, **hooks: Any) -> Any:
    try:
        content = json.loads(read_text(path, limit), **hooks)
    except RecursionError:
        raise too_deep(path) from None
    except json.JSONDecodeError as error:
        raise EdgecrackError(
            f"{path}, line {error.lineno}, is not valid JSON: "
            f"{error.msg.removesuffix(' at')} at column {error.colno}."
        ) from error
    except ValueError as error:
        raise EdgecrackError(f"{path} holds a number with thousands of digits.") from error
    check_nesting(content, path)
    return content


def read_xml(path: Path, limit: Limit) -> Element:
    """A DOCTYPE is refused before it is read, so no entity is ever expanded or fetched."""
    parser, tree, depth = expat.ParserCreate(), TreeBuilder(), 0

    def refuse_doctype(*_: object) -> None:
        raise EdgecrackError(
            f"{path} has a DOCTYPE, whose entities could expand without limit. Remove it."
        )

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise too_deep(path)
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


def read_yaml(path: Path) -> Any:
    import yaml

    text, values = read_text(path, DESCRIPTION), 0

    def nodes_in(node: yaml.Node) -> list[yaml.Node]:
        nonlocal values
        if not isinstance(node, yaml.CollectionNode):
            return []
        inner = [n for v in node.value for n in (v if isinstance(v, tuple) else [v])]
        if (values := values + len(inner)) > MAX_YAML_VALUES:
            raise EdgecrackError(
                f"{path} holds more than the limit of {MAX_YAML_VALUES:,} values, with each "
                "alias written out. Keep only the paths and the class names."
            )
        return [each for each in inner if isinstance(each, yaml.CollectionNode)]

    try:
        # Before any value is built: nine lines of aliases can stand for a billion.
        check_nesting(yaml.compose(text, yaml.SafeLoader), path, nodes_in)
        return yaml.safe_load(text)
    except RecursionError:
        raise too_deep(path) from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise EdgecrackError(
            f"{path}{f', line {mark.line + 1},' if mark else ''} is not valid YAML: "
            f"{getattr(error, 'problem', error)}. "
            "Indent with spaces, and put Windows paths in single quotes or none."
        ) from error
