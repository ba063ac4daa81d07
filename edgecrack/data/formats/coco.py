"""COCO: a JSON file for the set or for each part, with polygons or run-length masks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgecrack.data.files.description import Description
from edgecrack.data.files.label_files import LabelFile, find_label_files, pair_up
from edgecrack.data.files.pairs import NOTHING_DRAWN, FilePair, part_named_in, path_in_address
from edgecrack.data.findings import Findings
from edgecrack.data.formats.rle import read_runs
from edgecrack.data.labels.drawings import read_drawings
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
    read_points,
    read_regions,
    read_size,
)
from edgecrack.io.text_files import COCO, read_json
from edgecrack_runtime.errors import EdgecrackError

LOOKS_FOR = "a COCO file, such as train/_annotations.coco.json or annotations/instances_train.json"

_NAMED_AS_LABELS = re.compile("annot|instances|coco|result|label", re.IGNORECASE)
_EXPORT_AGAIN = "Export the labels again, as COCO."

read_labels = read_drawings


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    files, damaged = [], {}
    for path in find_label_files(root, ".json"):
        try:
            content = read_json(path, COCO, object_hook=_compact)
            if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
                drawings = list(_drawings(content, findings.name(path), findings))
                files.append(LabelFile(path, part_named_in(path.relative_to(root)), drawings))
                if _is_label_studios(content):
                    findings.warn(
                        NOTHING_DRAWN,
                        (Path(path_in_address(n)).name for n, each in drawings if not each.shapes),
                    )
        except EdgecrackError as error:
            damaged[path] = str(error)
    for path, message in damaged.items():
        if not files or _NAMED_AS_LABELS.search(path.name) or part_named_in(Path(path.name)):
            findings.problem(message, UNREADABLE)
        else:
            findings.warn(f"a file that may hold labels is left out. {message.removesuffix('.')}")
    return pair_up(files, "COCO", findings)


def _is_label_studios(content: dict[str, Any]) -> bool:
    info = content.get("info")
    return isinstance(info, dict) and info.get("contributor") == "Label Studio"


def _compact(entry: dict[str, Any]) -> dict[str, Any]:
    """While the file is parsed: as Python's lists, its coordinates take four times the memory."""
    if "segmentation" in entry:
        entry["segmentation"] = read_regions(lambda: _regions(entry["segmentation"]))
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
