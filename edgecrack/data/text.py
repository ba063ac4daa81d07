"""Label and settings files that are text, read within their limits."""

import json
from pathlib import Path
from typing import Any

from edgecrack.data.limits import (
    DESCRIPTION,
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
