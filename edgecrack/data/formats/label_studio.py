"""Label Studio's JSON and JSON-MIN exports: polygons in percent, and brush masks."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from edgecrack.data.files.image_index import (
    JSON_LIMIT,
    AnnotationFile,
    find_annotation_files,
    pair_annotations,
)
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.files.paths import is_brush_png, split_in_path, url_path, walk_folders
from edgecrack.data.findings import Findings
from edgecrack.data.labels.rle import parse_brush_rle
from edgecrack.data.shapes import (
    DRAW_AGAIN,
    DRAWN_BOX,
    LINE_WARNING,
    NO_LABEL,
    Annotation,
    InvalidShape,
    Polygon,
    Regions,
    Shape,
    ShapeError,
    discs,
    ellipse,
    fill_polygon,
    is_list_of_objects,
    parse_numbers,
    parse_points,
    parse_size,
    try_regions,
)
from edgecrack.io.text_files import read_json
from edgecrack_runtime.arrays import Mask, Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.listing import IMAGE_SUFFIXES, list_images

JsonObject: TypeAlias = dict[str, Any]

_REGION_TYPES = {
    "points": "polygon",
    "rle": "brush mask",
    "radiusX": "ellipse",
    "height": "box",
    "x": "key point",
    "vertices": "vector",
    "imageDataURL": "bitmask",
    "sequence": "video track",
}
"""JSON-MIN does not give a region's type, so the first of these keys that it has decides."""
_GEOMETRY = (*_REGION_TYPES, "y", "width", "radiusY", "rotation")
_JSON_MIN_KEYS = ("annotator", "annotation_id", "created_at", "updated_at")
_EXPORT_AGAIN = "Export the project from Label Studio as JSON, and put that file beside the images."


class PercentPolygon(Polygon):
    def fit_error(self, size: Size) -> str | None:
        far = self.points[(np.abs(self.points - 50) > 150).any(axis=1)]
        return f"has the point ({far[0, 0]:g}, {far[0, 1]:g}), not in percent" if len(far) else None

    def draw(self, mask: Mask) -> None:
        fill_polygon(mask, self.points * mask.shape[::-1] / 100)


@dataclass(frozen=True)
class _Task:
    data: JsonObject
    submissions: list[JsonObject]
    """The annotations that were not skipped. Each `result` is flat, as in JSON-MIN."""
    cancelled: bool = False


def find_pairs(root: Path, findings: Findings) -> list[FilePair]:
    files = []
    for path in find_annotation_files(root, ".json"):
        # The COCO format is tried first, and has reported the files that cannot be read.
        with suppress(EdgecrackError):
            entries = read_json(path, JSON_LIMIT, object_hook=_compact)
            entries = entries if isinstance(entries, list) else [entries]
            if any(_is_task(entry) or _is_json_min_row(entry) for entry in entries):
                annotations = _parse_export(entries, findings.name(path), findings)
                files.append(AnnotationFile(path, split_in_path(path, root), annotations))
    pictures = (path for folder in walk_folders(root, 2) for path in list_images(folder))
    if not files and (mask := next(filter(is_brush_png, pictures), None)):
        findings.problem(
            f'{findings.name(mask)} is from Label Studio\'s "Brush labels to PNG", '
            "which does not say which image a mask belongs to. The JSON export has both.",
            _EXPORT_AGAIN,
        )
    return pair_annotations(files, "Label Studio", findings)


def _compact(entry: JsonObject) -> JsonObject:
    """Packs a brush mask during parsing, because a list takes eight times the memory."""
    if isinstance(entry.get("rle"), list):
        with suppress(ValueError, TypeError):
            entry["rle"] = bytes(entry["rle"])
    return entry


def _is_task(entry: Any) -> bool:
    match entry:
        case {"data": dict(), "annotations": list()} | {"data": dict(), "completions": list()}:
            return True
    return False


def _is_json_min_row(entry: Any) -> bool:
    """JSON-MIN has a row for each annotation, and one for a task that has none."""
    return isinstance(entry, dict) and {"annotation_id", "annotator"} <= entry.keys()


def _rank(annotation: JsonObject) -> tuple[bool, str]:
    changed = annotation.get("updated_at") or annotation.get("created_at") or ""
    return bool(annotation.get("ground_truth")), str(changed)


def _parse_task(entry: Any) -> _Task:
    if _is_task(entry):
        every = entry.get("annotations", entry.get("completions"))
        kept = [a for a in _objects(every) if not a.get("was_cancelled") and not a.get("skipped")]
        submissions = [a | {"result": [*map(_flatten, _objects(a.get("result")))]} for a in kept]
        cancelled = bool(every or entry.get("cancelled_annotations"))
        return _Task(entry["data"], submissions, cancelled)
    if not _is_json_min_row(entry):
        raise ShapeError("has no `data` with `annotations`")
    data = {key: value for key, value in entry.items() if key not in _JSON_MIN_KEYS}
    lists = (value for value in data.values() if isinstance(value, list))
    results = [each for some in lists for each in some if isinstance(each, dict)]
    # One choice is written as a bare word, which cannot be told from the task's other data.
    results += [{"choices": [data[key]]} for key in ("choice", "choices") if data.get(key)]
    submitted = results or entry["annotation_id"] not in (None, "")
    return _Task(data, [entry | {"result": results}] if submitted else [])


def _objects(value: Any) -> list[JsonObject]:
    if value is not None and not is_list_of_objects(value):
        raise ShapeError("has annotations or results that are not a list of objects")
    return value or []


def _flatten(result: JsonObject) -> JsonObject:
    value = result.get("value")
    return result | value if isinstance(value, dict) else result


def _image_path(task: _Task) -> str:
    paths = {k: url_path(v) for k, v in task.data.items() if isinstance(v, str)}
    images = [key for key, path in paths.items() if Path(path).suffix.lower() in IMAGE_SUFFIXES]
    targets = {str(r["to_name"]) for a in task.submissions for r in a["result"] if "to_name" in r}
    if len(images) == 1:
        return paths[images[0]]
    if "image" in paths and targets <= {"image"}:
        return paths["image"]
    raise ShapeError("has several images" if images else "names no single image")


def _parse_export(
    entries: list[Any], name: str, findings: Findings
) -> list[tuple[str, Annotation]]:
    tasks: dict[str, list[_Task]] = defaultdict(list)
    for number, entry in enumerate(entries, 1):
        try:
            tasks[_image_path(task := _parse_task(entry))].append(task)
        except ShapeError as error:
            remedy = "Export a project that has one image in each task, as JSON."
            findings.problem(f"{name}, entry {number}, {error}.", remedy)
    annotations, notes = [], defaultdict(list)
    for image, some in tasks.items():
        submissions = [submission for task in some for submission in task.submissions]
        if not submissions:
            why = "were skipped" if any(task.cancelled for task in some) else "nobody has labelled"
            notes[f"tasks in {name} that {why} are left out"].append(image)
            continue
        if len(submissions) > 1:
            taken = "the ground truth or else the latest is taken"
            notes[f"of several annotations of an image in {name}, {taken}"].append(image)
        results = max(submissions, key=_rank)["result"]
        with findings.catch(DRAW_AGAIN):
            annotations.append((image, _parse_results(results, f"{image!r} in {name}")))
    for note, images in notes.items():
        findings.warn_of(note, (image.rpartition("/")[2] for image in images), count=True)
    if tasks and not annotations and not findings.problems:
        found = f"No task in {name} has a submitted annotation."
        findings.problem(found, "Submit the annotations in Label Studio, and export them again.")
    return annotations


def _parse_results(results: list[JsonObject], where: str) -> Annotation:
    """A result's `image_rotation` is ignored, because it only says how the image was shown."""
    location = f"The label of {where}"
    sizes = {
        parse_size(r.get("original_width"), r.get("original_height"), location) for r in results
    }
    # 1×1 is written for an image that had not loaded yet.
    size, *others = sizes - {None, Size(1, 1)} or {None}
    if others:
        raise EdgecrackError(
            f"{location} has regions that were drawn on images of different sizes."
        )
    shapes = []
    for number, (region, labels) in enumerate(_group_by_region(results), 1):
        kind = next(kind for key, kind in _REGION_TYPES.items() if key in region)
        regions = try_regions(_parse_regions, kind, region, size)
        warning = LINE_WARNING if kind == "key point" else None
        shapes += [
            Shape(f"Region {number} of {where}", None, label, regions=regions, warning=warning)
            for label in labels or [NO_LABEL]
        ]
    tags = (
        tag for r in results if not r.keys() & _REGION_TYPES for tag in _strings(r.get("choices"))
    )
    return Annotation(location, size, tuple(shapes), tags=tuple(tags))


def _group_by_region(results: list[JsonObject]) -> Iterator[tuple[JsonObject, list[str]]]:
    """Each region with its labels. Every control gives a result of its own for the same region."""
    regions: dict[str, JsonObject] = {}
    labels: dict[str, list[str]] = defaultdict(list)
    keys: dict[str, str] = {}
    for result in sorted(results, key=lambda result: not result.keys() & _REGION_TYPES):
        if result.keys() & _REGION_TYPES:
            key = keys[str(result.get("id"))] = repr([result.get(name) for name in _GEOMETRY])
            regions.setdefault(key, result)
        else:
            key = keys.get(str(result.get("id")), "")
        labels[key] += (
            w for name in result if name.endswith("labels") for w in _strings(result[name])
        )
    return ((region, sorted(set(labels[key]))) for key, region in regions.items())


def _strings(value: Any) -> list[str]:
    return [str(word) for word in (value if isinstance(value, list) else [value]) if word]


def _parse_regions(kind: str, region: JsonObject, size: Size | None) -> Regions:
    if kind == "polygon":
        return (PercentPolygon(parse_points(region["points"]).tobytes()),)
    if kind == "box":
        return DRAWN_BOX
    if kind not in ("brush mask", "ellipse", "key point"):
        return InvalidShape(
            f"is a {kind}, which is not read", "Draw these as polygons or with the brush."
        )
    if size is None:
        raise ShapeError("lacks `original_width` or `original_height`")
    if kind == "brush mask":
        if not isinstance(region["rle"], bytes):
            raise ShapeError("has an `rle` that is not a list of bytes")
        return parse_brush_rle(region["rle"], size)
    centre = parse_numbers(region, "x", "y") * size / 100
    if kind == "key point":
        return discs(centre[None])
    radii = parse_numbers(region, "radiusX", "radiusY") * size / 100
    return (ellipse(centre, radii, parse_numbers(region, "rotation")[0]),)
