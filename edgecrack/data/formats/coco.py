"""COCO: one JSON file for the dataset or for each split, with polygons or RLE masks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgecrack.data.files.image_index import (
    JSON_LIMIT,
    AnnotationFile,
    find_annotation_files,
    pair_annotations,
)
from edgecrack.data.files.pairs import EMPTY_LABEL_STUDIO_TASKS, FilePair
from edgecrack.data.files.paths import split_in_path, url_path
from edgecrack.data.findings import REPLACE_UNREADABLE, Findings
from edgecrack.data.labels.rle import parse_coco_rle
from edgecrack.data.shapes import (
    DRAW_AGAIN,
    EXPORTED_BOX,
    Annotation,
    Polygon,
    Regions,
    Shape,
    is_list_of_objects,
    parse_points,
    parse_size,
    try_regions,
)
from edgecrack.io.text_files import read_json
from edgecrack_runtime.errors import EdgecrackError

_NAMED_AS_LABELS = re.compile("annot|instances|coco|result|label", re.IGNORECASE)
_EXPORT_AGAIN = "Export the labels again, as COCO."


def find_pairs(root: Path, findings: Findings) -> list[FilePair]:
    files, damaged = [], {}
    for path in find_annotation_files(root, ".json"):
        try:
            content = read_json(path, JSON_LIMIT, object_hook=_compact)
            if isinstance(content, dict) and {"images", "annotations"} <= content.keys():
                annotations = list(_parse_images(content, findings.name(path), findings))
                files.append(AnnotationFile(path, split_in_path(path, root), annotations))
                if _is_from_label_studio(content):
                    empty = (Path(url_path(n)).name for n, each in annotations if not each.shapes)
                    findings.warn_of(EMPTY_LABEL_STUDIO_TASKS, empty)
        except EdgecrackError as error:
            damaged[path] = str(error)
    for path, message in damaged.items():
        if not files or _NAMED_AS_LABELS.search(path.name) or split_in_path(path, path.parent):
            findings.problem(message, REPLACE_UNREADABLE)
        else:
            findings.warn(f"a file that may hold labels is left out. {message.removesuffix('.')}")
    return pair_annotations(files, "COCO", findings)


def _is_from_label_studio(content: dict[str, Any]) -> bool:
    info = content.get("info")
    return isinstance(info, dict) and info.get("contributor") == "Label Studio"


def _compact(entry: dict[str, Any]) -> dict[str, Any]:
    """Packs coordinates during parsing, because Python's lists take four times the memory."""
    if "segmentation" in entry:
        entry["segmentation"] = try_regions(_parse_segmentation, entry["segmentation"])
    return entry


def _parse_segmentation(segmentation: Any) -> Regions:
    if isinstance(segmentation, dict) and segmentation:
        return parse_coco_rle(segmentation)
    if not segmentation or segmentation == [[]]:
        return EXPORTED_BOX
    polygons = [segmentation]
    # Some tools leave out the outer list. No polygon has one point, so a pair is a point.
    if isinstance(segmentation, list) and any(
        isinstance(each, list) and len(each) != 2 for each in segmentation
    ):
        polygons = [each for each in segmentation if each != []]
    return tuple(Polygon(parse_points(polygon).tobytes()) for polygon in polygons)


def _entries(content: dict[str, Any], key: str, name: str) -> list[dict[str, Any]]:
    entries = content.get(key) or []
    if not is_list_of_objects(entries):
        raise EdgecrackError(f"In {name}, `{key}` is not a list of objects.")
    return entries


def _normalise_id(value: Any) -> str:
    """Tools write the same id as 7, 7.0 and "7"."""
    return str(value).removesuffix(".0")


def _parse_images(
    content: dict[str, Any], name: str, findings: Findings
) -> Iterator[tuple[str, Annotation]]:
    images, categories = _entries(content, "images", name), _entries(content, "categories", name)
    names = {_normalise_id(c.get("id")): str(c.get("name", c.get("id"))) for c in categories}
    shapes = _parse_shapes(
        _entries(content, "annotations", name), names, name=name, findings=findings
    )
    # Roboflow adds a category that is only the supercategory of the others.
    supercategories = {str(c.get("supercategory")) for c in categories}
    declared = (
        (_class_number(key), each) for key, each in names.items() if each not in supercategories
    )
    classes = tuple((number, each) for number, each in declared if number is not None)
    licences = content.get("licenses")
    licence_names = {
        _normalise_id(each.get("id")): " ".join(str(each.get("name") or "").split())
        for each in (licences if isinstance(licences, list) else ())
        if isinstance(each, dict)
    }
    file_names: dict[str, str] = {}
    for number, image in enumerate(images, 1):
        key, file_name = _normalise_id(image.get("id")), image.get("file_name")
        own = tuple(shapes.pop(key, ()))
        if not isinstance(file_name, str) or image.get("id") is None:
            findings.problem(f"{name}, image {number}, lacks `id` or `file_name`.", _EXPORT_AGAIN)
        elif (first := file_names.setdefault(key, file_name)) != file_name:
            found = f"{name} gives the id {key:.30} to both {first!r} and {file_name!r}."
            findings.problem(found, _EXPORT_AGAIN)
        else:
            location, size = f"The label of {file_name!r} in {name}", None
            with findings.catch(DRAW_AGAIN):
                size = parse_size(image.get("width"), image.get("height"), location)
            licence = licence_names.get(_normalise_id(image.get("license")))
            yield file_name, Annotation(location, size, own, classes=classes, licence=licence)
    for key, (shape, *_) in shapes.items():
        found = f"{shape.location} is of image {key:.30}, which the file does not list."
        findings.problem(found, _EXPORT_AGAIN)
    if not images:
        findings.warn(f"{name} lists no image")


def _parse_shapes(
    annotations: list[dict[str, Any]], names: dict[str, str], *, name: str, findings: Findings
) -> dict[str, list[Shape]]:
    """The shapes of COCO's `annotations`, by image id."""
    shapes = defaultdict(list)
    for number, annotation in enumerate(annotations, 1):
        location = (
            f"{name}, annotation {_normalise_id(annotation.get('id', f'number {number}')):.30},"
        )
        category = _normalise_id(annotation.get("category_id"))
        if names and category not in names:
            found = f"{location} has category {category:.30}, which the file does not list."
            findings.problem(found, _EXPORT_AGAIN)
            continue
        regions = annotation.get("segmentation", EXPORTED_BOX)
        shape = Shape(
            location, _class_number(category), names.get(category, category), regions=regions
        )
        shapes[_normalise_id(annotation.get("image_id"))].append(shape)
    return shapes


def _class_number(key: str) -> int | None:
    return int(key) if re.fullmatch(r"-?[0-9]{1,18}", key) else None
