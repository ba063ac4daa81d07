"""COCO: a JSON file for the set or for each part, with polygons or run-length masks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from edgecrack.data.crack_values import plain_name
from edgecrack.data.description import Description
from edgecrack.data.drawings import read_drawings
from edgecrack.data.findings import Findings, listing
from edgecrack.data.folders import FilePair, list_files, part_named_in
from edgecrack.data.image_index import ImageIndex, best_of, folders_below, shared_end
from edgecrack.data.limits import COCO
from edgecrack.data.run_lengths import read_runs
from edgecrack.data.samples import UNREADABLE
from edgecrack.data.shapes import (
    BOXES,
    DRAW_AGAIN,
    IS_A_BOX,
    Drawing,
    Fault,
    Outline,
    Region,
    Shape,
    ShapeError,
    read_points,
    read_size,
)
from edgecrack.data.text import read_json
from edgecrack_runtime.errors import EdgecrackError

LOOKS_FOR = "a COCO file, such as train/_annotations.coco.json or annotations/instances_train.json"

_NAMED_AS_LABELS = re.compile("annot|instances|coco|result|label", re.IGNORECASE)
_LABEL_FOLDERS = ("annotations", "labels")
_EXPORT_AGAIN = "Export the labels again, as COCO."

read_labels = read_drawings


@dataclass(frozen=True)
class _File:
    path: Path
    part: str | None
    drawings: list[tuple[str, Drawing]]
    """Each with its image's `file_name`."""


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    files, damaged = [], {}
    for path in _json_files(root):
        try:
            content = read_json(path, COCO, object_hook=_compact)
            if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
                drawings = list(_drawings(content, findings.name(path), findings))
                files.append(_File(path, part_named_in(path.relative_to(root)), drawings))
        except EdgecrackError as error:
            damaged[path] = str(error)
    for path, message in damaged.items():
        if not files or _NAMED_AS_LABELS.search(path.name) or part_named_in(Path(path.name)):
            findings.problem(message, UNREADABLE)
        else:
            findings.warn(f"a file that may hold labels is left out. {message.removesuffix('.')}")
    return _pair_up(files, root, findings) if files else []


def _json_files(root: Path) -> list[Path]:
    def is_searched(steps: tuple[str, ...]) -> bool:
        return len(steps) < 2 or any(step.lower() in _LABEL_FOLDERS for step in steps)

    folders = (f for f in folders_below(root, 2) if is_searched(f.relative_to(root).parts))
    return [path for folder in folders for path in list_files(folder, ".json")]


def _compact(entry: dict[str, Any]) -> dict[str, Any]:
    """While the file is parsed: as Python's lists, its coordinates take four times the memory."""
    if "segmentation" in entry:
        try:
            entry["segmentation"] = _regions(entry["segmentation"])
        except (ShapeError, EdgecrackError) as error:
            entry["segmentation"] = Fault(str(error))
    return entry


def _regions(segmentation: Any) -> tuple[Region, ...] | Fault:
    if isinstance(segmentation, dict) and segmentation:
        return read_runs(segmentation)
    if not segmentation or segmentation == [[]]:
        return Fault(IS_A_BOX, BOXES)
    polygons = [segmentation]
    # Some tools leave out the outer list. No polygon has one point, so a pair is a point.
    if isinstance(segmentation, list) and any(
        isinstance(each, list) and len(each) != 2 for each in segmentation
    ):
        polygons = [each for each in segmentation if each != []]
    return tuple(Outline(read_points(polygon).tobytes()) for polygon in polygons)


def _entries(content: dict[str, Any], key: str, name: str) -> list[dict[str, Any]]:
    entries = content.get(key) or []
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise EdgecrackError(f"In {name}, `{key}` is not a list of objects.")
    return entries


def _id(value: Any) -> str:
    """Tools write one id as 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _drawings(
    content: dict[str, Any], name: str, findings: Findings
) -> Iterator[tuple[str, Drawing]]:
    images, categories = _entries(content, "images", name), _entries(content, "categories", name)
    names = {_id(c.get("id")): str(c.get("name", c.get("id"))) for c in categories}
    shapes = _shapes(_entries(content, "annotations", name), names, name, findings)
    # Roboflow adds a category that only heads the others.
    heads = {str(c.get("supercategory")) for c in categories}
    classes = tuple(
        (n, names[i]) for i in names if (n := _number(i)) is not None and names[i] not in heads
    )
    licences = content.get("licenses")
    licence_names = {
        _id(each.get("id")): " ".join(str(each.get("name") or "").split())
        for each in (licences if isinstance(licences, list) else ())
        if isinstance(each, dict)
    }
    file_names: dict[str, str] = {}
    for number, image in enumerate(images, 1):
        key, file_name = _id(image.get("id")), image.get("file_name")
        own = tuple(shapes.pop(key, ()))
        if not isinstance(file_name, str) or image.get("id") is None:
            findings.problem(f"{name}, image {number}, lacks `id` or `file_name`.", _EXPORT_AGAIN)
        elif (first := file_names.setdefault(key, file_name)) != file_name:
            what = f"{name} gives the id {key:.30} to both {first!r} and {file_name!r}."
            findings.problem(what, _EXPORT_AGAIN)
        else:
            place, size = f"The label of {file_name!r} in {name}", None
            try:
                size = read_size(image.get("width"), image.get("height"), place)
            except EdgecrackError as error:
                findings.problem(str(error), DRAW_AGAIN)
            licence = licence_names.get(_id(image.get("license")))
            yield file_name, Drawing(place, size, own, classes, licence)
    for key, (shape, *_) in shapes.items():
        what = f"{shape.place} is of image {key:.30}, which the file does not list."
        findings.problem(what, _EXPORT_AGAIN)
    if not images:
        findings.warn(f"{name} lists no image")


def _shapes(
    annotations: list[dict[str, Any]], names: dict[str, str], name: str, findings: Findings
) -> dict[str, list[Shape]]:
    """By the id of their image."""
    shapes = defaultdict(list)
    for number, annotation in enumerate(annotations, 1):
        place = f"{name}, annotation {_id(annotation.get('id', f'number {number}')):.30},"
        category = _id(annotation.get("category_id"))
        if names and category not in names:
            what = f"{place} has category {category:.30}, which the file does not list."
            findings.problem(what, _EXPORT_AGAIN)
            continue
        regions = annotation.get("segmentation", Fault(IS_A_BOX, BOXES))
        shape = Shape(place, _number(category), names.get(category, category), regions)
        shapes[_id(annotation.get("image_id"))].append(shape)
    return shapes


def _number(key: str) -> int | None:
    return int(key) if re.fullmatch(r"-?[0-9]{1,18}", key) else None


def _pair_up(files: list[_File], root: Path, findings: Findings) -> list[FilePair]:
    index, pairs = ImageIndex(root), dict[Path, FilePair]()
    for file in sorted(files, key=lambda file: file.part is None):
        name, own = findings.name(file.path), _own_pairs(file, index, root, findings)
        again = [pairs[image] for image in own if image in pairs]
        # Tools that split a COCO file leave the whole one beside its parts.
        if again and not file.part and all(pair.labels[0] in _of_parts(files) for pair in again):
            findings.warn(f"{name} is left out, because the files of the parts list its images")
            continue
        for pair in again:
            findings.problem(
                f"{findings.name(pair.image)} is in both {findings.name(pair.labels[0])} "
                f"and {name}.",
                "List each image in one COCO file, and move older files out of the folder.",
            )
        pairs = own | pairs
    index.warn_of_others(pairs, "images that no COCO file lists", findings)
    return [pairs[image] for image in sorted(pairs)]


def _of_parts(files: list[_File]) -> set[Path]:
    return {file.path for file in files if file.part}


def _own_pairs(
    file: _File, index: ImageIndex, root: Path, findings: Findings
) -> dict[Path, FilePair]:
    pairs: dict[Path, FilePair] = {}
    written: dict[Path, str] = {}
    for file_name, drawing in file.drawings:
        found = best_of(index.named(file_name), partial(_rank, file, file_name, root))
        says = f"{findings.name(file.path)} names {file_name!r}"
        if len(found) != 1:
            fits = listing(map(findings.name, found))
            findings.problem(
                f"{says}, which {f'fits {fits}' if found else 'is not in the folder'}.",
                "Put each image in the dataset's folder, under the path that `file_name` gives.",
            )
        elif written.setdefault(image := found[0], file_name) != file_name:
            findings.problem(
                f"{says} and {written[image]!r}, and only {findings.name(image)} fits both.",
                "Put each image in the dataset's folder, under the path that `file_name` gives.",
            )
        else:
            if image in pairs and (earlier := pairs[image].drawing):
                drawing = replace(earlier, shapes=earlier.shapes + drawing.shapes)
            part = file.part or part_named_in(image.parent.relative_to(root))
            pairs[image] = FilePair(part, image, (file.path,), drawing)
    return pairs


def _rank(file: _File, file_name: str, root: Path, image: Path) -> tuple[object, ...]:
    """Among images of one name. `instances_day2.json` prefers those in a folder `day2`."""
    folder = image.parent.relative_to(root)
    home = file.path.parent
    if home.name.lower() in _LABEL_FOLDERS and home != root:
        home = home.parent
    steps, exact = shared_end(image, file_name)
    return (
        file.part is None or part_named_in(folder) in (file.part, None),
        image.is_relative_to(home),
        steps,
        file.part is not None and part_named_in(folder) == file.part,
        any(plain_name(file.path.stem).endswith(f"_{plain_name(s)}") for s in folder.parts),
        not any(re.search("mask|label|annot|visual", step.lower()) for step in folder.parts),
        image.parent in (home, home / "images"),
        exact,
    )
