"""Files that name the classes: `classes.txt`, `obj.names`, `notes.json` and `labelmap.txt`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from edgecrack.data.description import Description, first_file
from edgecrack.data.findings import Findings
from edgecrack.data.folders import list_files
from edgecrack.data.limits import DESCRIPTION
from edgecrack.data.text import read_json, read_lines
from edgecrack_runtime.errors import EdgecrackError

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
