"""What a dataset says about itself: `data.yaml`, files of class names, and its licence."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgecrack.data.files.paths import SPLIT_ALIASES, find_file
from edgecrack.io.text_files import SizeLimit, check_nesting, nesting_error, read_lines, read_text
from edgecrack_runtime.errors import EdgecrackError

YAML_FILES = ["data.yaml", "data.yml", "dataset.yaml", "dataset.yml"]
CLASS_NAME_FILES = ["classes.txt", "class_names.txt", "obj.names"]
LICENCE_FILES = [stem + end for stem in ("license", "licence") for end in ("", ".txt", ".md")]

METADATA_LIMIT = SizeLimit(1, "data.yaml, a file of class names or a licence")
MAX_YAML_VALUES = 100_000


@dataclass(frozen=True)
class Metadata:
    file_name: str = YAML_FILES[0]
    """The file that messages name as the source of `paths` and `class_names`."""
    paths: dict[str, list[str]] = field(default_factory=dict)
    """The folders, image lists and images of each split, as written."""
    class_names: dict[int, str] = field(default_factory=dict)
    licence: str | None = None


def read_metadata(root: Path) -> Metadata:
    path = find_file(root, YAML_FILES)
    if path is None:
        return Metadata(licence=_licence_title(root))
    content = _read_yaml(path)
    if not isinstance(content, dict | None):
        raise EdgecrackError(f"{path} holds no keys. Write lines such as `names: [crack]`.")
    # CVAT writes each subset under its own name, such as `Train`.
    content = {str(key).lower(): value for key, value in (content or {}).items()} | (content or {})
    roboflow = content.get("roboflow")
    licence = roboflow.get("license") if isinstance(roboflow, dict) else None
    paths = {
        split: [
            f"{content.get('path') or '.'}/{entry}"
            for entry in (content[key] if isinstance(content[key], list) else [content[key]])
        ]
        for key, split in SPLIT_ALIASES.items()
        if content.get(key)
    }
    return Metadata(
        file_name=path.name,
        paths=paths,
        class_names=_parse_class_names(content.get("names") or [], path),
        licence=" ".join(str(licence).split()) if licence else _licence_title(root),
    )


def read_class_names(path: Path) -> list[str]:
    """One name on each line, starting with class 0. The lines may be numbered."""
    lines = read_lines(path, METADATA_LIMIT)
    numbered = [re.match(rf"{number}[\s:,;]+(.+)", line) for number, line in enumerate(lines)]
    return [match[1] for match in numbered if match] if all(numbered) else lines


def _licence_title(root: Path) -> str | None:
    path = find_file(root, LICENCE_FILES)
    lines = read_text(path, METADATA_LIMIT).splitlines() if path else []
    return next(filter(None, (line.strip("#= \t") for line in lines)), None)


def _parse_class_names(names: object, path: Path) -> dict[int, str]:
    if isinstance(names, list):
        return dict(enumerate(map(str, names)))
    if isinstance(names, dict) and all(str(number).isdecimal() for number in names):
        return {int(number): str(name) for number, name in names.items()}
    if isinstance(names, str) and "," not in names:
        return {0: names}
    raise EdgecrackError(
        f"{path} gives the class names as {names!r}. Write a list: `names: [crack, pothole]`."
    )


def _read_yaml(path: Path) -> Any:
    import yaml

    text, values = read_text(path, METADATA_LIMIT), 0

    def child_nodes(node: yaml.Node) -> list[yaml.Node]:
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
        # Checked before any value is built: nine lines of aliases can expand to a billion values.
        check_nesting(yaml.compose(text, yaml.SafeLoader), path, child_nodes)
        return yaml.safe_load(text)
    except RecursionError:
        raise nesting_error(path) from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise EdgecrackError(
            f"{path}{f', line {mark.line + 1},' if mark else ''} is not valid YAML: "
            f"{getattr(error, 'problem', error)}. "
            "Indent with spaces, and put Windows paths in single quotes or none."
        ) from error
