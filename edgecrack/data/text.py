"""Label and settings files that are text, read within their limits."""

import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from edgecrack.data.limits import (
    DESCRIPTION,
    MAX_DEPTH,
    MAX_YAML_VALUES,
    Limit,
    check_nesting,
    check_size,
    too_deep,
)
from edgecrack_runtime.errors import EdgecrackError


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
