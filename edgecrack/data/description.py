"""What a dataset says about itself, in `data.yaml` and its licence file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgecrack.data.folders import PART_OF
from edgecrack.data.limits import DESCRIPTION
from edgecrack.data.text import read_text, read_yaml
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
