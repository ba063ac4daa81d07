"""What a dataset says about itself, in `data.yaml` and its licence file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from edgecrack.data.files.pairs import PART_OF, list_files
from edgecrack.data.findings import Findings
from edgecrack.io.text_files import DESCRIPTION, read_json, read_lines, read_text, read_yaml
from edgecrack_runtime.errors import EdgecrackError

YAML_NAMES = ["data.yaml", "data.yml", "dataset.yaml", "dataset.yml"]
LICENCE_NAMES = [stem + end for stem in ("license", "licence") for end in ("", ".txt", ".md")]


@dataclass(frozen=True)
class Description:
    file_name: str = YAML_NAMES[0]
    paths: dict[str, list[str]] = field(default_factory=dict)
    """The folders, list files and images of each part, as written."""
    class_names: dict[int, str] = field(default_factory=dict)
    licence: str | None = None


def read_description(root: Path) -> Description:
    path = first_file(root, YAML_NAMES)
    if path is None:
        return Description(licence=_licence_title(root))
    content = _read_keys(path)
    roboflow = content.get("roboflow")
    licence = roboflow.get("license") if isinstance(roboflow, dict) else None
    paths = {
        part: [
            f"{content.get('path') or '.'}/{entry}"
            for entry in (content[key] if isinstance(content[key], list) else [content[key]])
        ]
        for key, part in PART_OF.items()
        if content.get(key)
    }
    return Description(
        path.name,
        paths,
        _class_names(content.get("names") or [], path),
        " ".join(str(licence).split()) if licence else _licence_title(root),
    )


def first_file(root: Path, names: list[str]) -> Path | None:
    files = {path.name.lower(): path for path in root.iterdir() if path.is_file()}
    return next((files[name] for name in names if name in files), None)


def _licence_title(root: Path) -> str | None:
    path = first_file(root, LICENCE_NAMES)
    lines = read_text(path, DESCRIPTION).splitlines() if path else []
    return next(filter(None, (line.strip("#= \t") for line in lines)), None)


def _read_keys(path: Path) -> dict[Any, Any]:
    content = read_yaml(path)
    if not isinstance(content, dict | None):
        raise EdgecrackError(f"{path} holds no keys. Write lines such as `names: [crack]`.")
    # CVAT writes each subset under its own name, such as `Train`.
    return {str(key).lower(): value for key, value in (content or {}).items()} | (content or {})


def _class_names(names: object, path: Path) -> dict[int, str]:
    if isinstance(names, list):
        return dict(enumerate(map(str, names)))
    if isinstance(names, dict) and all(str(number).isdecimal() for number in names):
        return {int(number): str(name) for number, name in names.items()}
    if isinstance(names, str) and "," not in names:
        return {0: names}
    raise EdgecrackError(
        f"{path} gives the class names as {names!r}. Write a list: `names: [crack, pothole]`."
    )


# Files that name the classes: `classes.txt`, `obj.names`, `notes.json` and `labelmap.txt`.

Colour: TypeAlias = tuple[int, int, int]

NAME_FILES = ["classes.txt", "class_names.txt", "obj.names"]

_COLOUR = r"\s*([0-9]{1,3})[\s,;]+([0-9]{1,3})[\s,;]+([0-9]{1,3})\s*"


def read_names(path: Path) -> list[str]:
    """A name a line, from class 0 on. A line may start with its own number."""
    lines = read_lines(path, DESCRIPTION)
    numbered = [re.match(rf"{number}[\s:,;]+(.+)", line) for number, line in enumerate(lines)]
    return [match[1] for match in numbered if match] if all(numbered) else lines


def read_labelmap(path: Path) -> list[tuple[str, Colour | None]]:
    """Lines of `name:red,green,blue:parts:actions`, from class 0 on."""
    classes: list[tuple[str, Colour | None]] = []
    owners: dict[Colour, str] = {}
    for line in read_lines(path, DESCRIPTION):
        if line.startswith("#"):
            continue
        match = re.search(rf":{_COLOUR}(?::|#|$)", line)
        colour = (int(match[1]), int(match[2]), int(match[3])) if match else None
        name, _, rest = line.partition(":")
        if max(colour) > 255 if colour else rest.partition(":")[0].strip():
            raise EdgecrackError(
                f"{path} has the line {line!r:.80}. Write a class as `crack:255,0,0::`."
            )
        name = (line[: match.start()] if match else name).strip()
        if colour and (first := owners.setdefault(colour, name)) != name:
            raise EdgecrackError(
                f"{path} gives {first!r:.60} and {name!r:.60} the same colour, so the masks "
                "cannot tell them apart. Give each its own, and export the masks again."
            )
        classes.append((name, colour))
    return classes


def read_yolo_names(folders: Sequence[Path], findings: Findings) -> Description:
    """From the first folder that names any. Labels can be read without, so a fault only warns."""
    for folder in folders:
        found = []
        listed = first_file(folder, NAME_FILES) or next(iter(list_files(folder, ".names")), None)
        for path in filter(None, [listed, first_file(folder, ["notes.json"])]):
            try:
                names = dict(enumerate(read_names(path))) if path == listed else _categories(path)
                found += [Description(findings.name(path), class_names=names)] if names else []
            except EdgecrackError as error:
                findings.warn(f"a file of class names is left out. {str(error).removesuffix('.')}")
        if found:
            # Label Studio lets classes have numbers of their own, which only notes.json holds.
            names = found[-1].class_names
            return found[0] if list(names) == list(range(len(names))) else found[-1]
    return Description()


def _categories(path: Path) -> dict[int, str]:
    match read_json(path, DESCRIPTION):
        case {"categories": list(categories)}:
            return {
                int(float(each["id"])): str(each.get("name"))
                for each in categories
                if isinstance(each, dict) and re.fullmatch(r"[0-9]{1,9}(\.0)?", str(each.get("id")))
            }
    return {}
