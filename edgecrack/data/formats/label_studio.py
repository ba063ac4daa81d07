"""Label Studio's JSON and JSON-MIN exports: polygons in percent, and brush masks."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from edgecrack.data.files.description import Description
from edgecrack.data.files.image_index import folders_below
from edgecrack.data.files.label_files import LabelFile, find_label_files, pair_up
from edgecrack.data.files.pairs import FilePair, is_brush_png, part_named_in, path_in_address
from edgecrack.data.findings import Findings
from edgecrack.data.formats.rle import read_brush
from edgecrack.data.labels.drawings import read_drawings
from edgecrack.data.shapes import (
    DRAW_AGAIN,
    DRAWN_BOX,
    LINES,
    NO_LABEL,
    Drawing,
    Fault,
    Outline,
    Region,
    Shape,
    ShapeError,
    dots,
    ellipse,
    paint_polygon,
    read_numbers,
    read_points,
    read_regions,
    read_size,
)
from edgecrack.io.text_files import LABEL_STUDIO, read_json
from edgecrack_runtime.arrays import Mask, Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import IMAGE_SUFFIXES, list_images

LOOKS_FOR = "images with Label Studio's JSON or JSON-MIN export"

Entry: TypeAlias = dict[str, Any]

_KINDS = {
    "points": "polygon",
    "rle": "brush mask",
    "radiusX": "ellipse",
    "height": "box",
    "x": "key point",
    "vertices": "vector",
    "imageDataURL": "bitmask",
    "sequence": "video track",
}
"""By the first of these keys that a region has: JSON-MIN does not say its type."""
_GEOMETRY = (*_KINDS, "y", "width", "radiusY", "rotation")
_MIN_KEYS = ("annotator", "annotation_id", "created_at", "updated_at")
_EXPORT_AGAIN = "Export the project from Label Studio as JSON, and put that file beside the images."

read_labels = read_drawings


class PercentOutline(Outline):
    def misfit(self, size: Size) -> str | None:
        far = self.points[(np.abs(self.points - 50) > 150).any(axis=1)]
        return f"has the point ({far[0, 0]:g}, {far[0, 1]:g}), not in percent" if len(far) else None

    def paint(self, mask: Mask) -> None:
        paint_polygon(mask, self.points * mask.shape[::-1] / 100)


@dataclass(frozen=True)
class _Annotation:
    rank: tuple[bool, str]
    """Whether it is the ground truth, and when it was last changed."""
    results: list[Entry]
    """Each with the keys of its `value`, as JSON-MIN has them."""


@dataclass(frozen=True)
class _Task:
    data: Entry
    annotations: list[_Annotation]
    """Those that were submitted."""
    cancelled: bool = False


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    files = []
    for path in find_label_files(root, ".json"):
        # COCO's reader has named the files that cannot be read.
        with suppress(EdgecrackError):
            entries = read_json(path, LABEL_STUDIO, object_hook=_compact)
            entries = entries if isinstance(entries, list) else [entries]
            if any(_is_task(entry) or _is_row(entry) for entry in entries):
                drawings = _drawings(entries, findings.name(path), findings)
                files.append(LabelFile(path, part_named_in(path.relative_to(root)), drawings))
    pictures = (path for folder in folders_below(root, 2) for path in list_images(folder))
    if not files and (mask := next(filter(is_brush_png, pictures), None)):
        findings.problem(
            f'{findings.name(mask)} is from Label Studio\'s "Brush labels to PNG", '
            "which does not say which image a mask belongs to. The JSON export has both.",
            _EXPORT_AGAIN,
        )
    return pair_up(files, "Label Studio", findings)


def _compact(entry: Entry) -> Entry:
    """While the file is parsed: as a list, a brush mask takes eight times the memory."""
    if isinstance(entry.get("rle"), list):
        with suppress(ValueError, TypeError):
            entry["rle"] = bytes(entry["rle"])
    return entry


def _is_task(entry: Any) -> bool:
    match entry:
        case {"data": dict(), "annotations": list()} | {"data": dict(), "completions": list()}:
            return True
    return False


def _is_row(entry: Any) -> bool:
    """Of JSON-MIN, which has a row for each annotation, and one for a task that has none."""
    return isinstance(entry, dict) and {"annotation_id", "annotator"} <= entry.keys()


def _rank(annotation: Entry) -> tuple[bool, str]:
    changed = annotation.get("updated_at") or annotation.get("created_at") or ""
    return bool(annotation.get("ground_truth")), str(changed)


def _task(entry: Any) -> _Task:
    if _is_task(entry):
        every = entry.get("annotations", entry.get("completions"))
        kept = [a for a in _objects(every) if not a.get("was_cancelled") and not a.get("skipped")]
        annotations = [
            _Annotation(_rank(a), [*map(_flat, _objects(a.get("result")))]) for a in kept
        ]
        cancelled = bool(every or entry.get("cancelled_annotations"))
        return _Task(entry["data"], annotations, cancelled)
    if not _is_row(entry):
        raise ShapeError("has no `data` with `annotations`")
    data = {key: value for key, value in entry.items() if key not in _MIN_KEYS}
    lists = (value for value in data.values() if isinstance(value, list))
    results = [each for some in lists for each in some if isinstance(each, dict)]
    # One choice is written as a bare word, which cannot be told from the task's other data.
    results += [{"choices": [data[key]]} for key in ("choice", "choices") if data.get(key)]
    submitted = results or entry["annotation_id"] not in (None, "")
    return _Task(data, [_Annotation(_rank(entry), results)] if submitted else [])


def _objects(value: Any) -> list[Entry]:
    if not isinstance(value, list | None) or not all(isinstance(v, dict) for v in value or ()):
        raise ShapeError("has annotations or results that are not a list of objects")
    return value or []


def _flat(result: Entry) -> Entry:
    value = result.get("value")
    return result | value if isinstance(value, dict) else result


def _image_of(task: _Task) -> str:
    paths = {k: path_in_address(v) for k, v in task.data.items() if isinstance(v, str)}
    images = [key for key, path in paths.items() if Path(path).suffix.lower() in IMAGE_SUFFIXES]
    targets = {str(r["to_name"]) for a in task.annotations for r in a.results if "to_name" in r}
    if len(images) == 1:
        return paths[images[0]]
    if "image" in paths and targets <= {"image"}:
        return paths["image"]
    raise ShapeError("has several images" if images else "names no single image")


def _drawings(entries: list[Any], name: str, findings: Findings) -> list[tuple[str, Drawing]]:
    tasks: dict[str, list[_Task]] = defaultdict(list)
    for number, entry in enumerate(entries, 1):
        try:
            tasks[_image_of(task := _task(entry))].append(task)
        except ShapeError as error:
            remedy = "Export a project that has one image a task, as JSON."
            findings.problem(f"{name}, entry {number}, {error}.", remedy)
    drawings, notes = [], defaultdict(list)
    for image, some in tasks.items():
        annotations = [annotation for task in some for annotation in task.annotations]
        if not annotations:
            why = "were skipped" if any(task.cancelled for task in some) else "nobody has labelled"
            notes[f"tasks in {name} that {why} are left out"].append(image)
            continue
        if len(annotations) > 1:
            taken = "the ground truth or else the latest is taken"
            notes[f"of several annotations of an image in {name}, {taken}"].append(image)
        results = max(annotations, key=lambda annotation: annotation.rank).results
        try:
            drawings.append((image, _drawing(results, f"{image!r} in {name}")))
        except EdgecrackError as error:
            findings.problem(str(error), DRAW_AGAIN)
    for note, images in notes.items():
        findings.warn(f"{note} ({len(images)})", (image.rpartition("/")[2] for image in images))
    if tasks and not drawings and not findings.problems:
        what = f"No task in {name} has a submitted annotation."
        findings.problem(what, "Submit the annotations in Label Studio, and export them again.")
    return drawings


def _drawing(results: list[Entry], where: str) -> Drawing:
    """The `image_rotation` of a result only says how the image was shown."""
    place = f"The label of {where}"
    sizes = {read_size(r.get("original_width"), r.get("original_height"), place) for r in results}
    # 1×1 is written for an image that had not loaded yet.
    size, *others = sizes - {None, Size(1, 1)} or {None}
    if others:
        raise EdgecrackError(f"{place} has regions that were drawn on images of different sizes.")
    shapes = []
    for number, (region, labels) in enumerate(_regions_in(results), 1):
        kind = next(kind for key, kind in _KINDS.items() if key in region)
        regions = read_regions(partial(_regions, kind, region, size))
        caveat = LINES if kind == "key point" else None
        shapes += [
            Shape(f"Region {number} of {where}", None, label, regions, caveat=caveat)
            for label in labels or [NO_LABEL]
        ]
    tags = (tag for r in results if not r.keys() & _KINDS for tag in _words(r.get("choices")))
    return Drawing(place, size, tuple(shapes), tags=tuple(tags))


def _regions_in(results: list[Entry]) -> Iterator[tuple[Entry, list[str]]]:
    """Each control that speaks of a region has a result of its own, with the same id and shape."""
    regions: dict[str, Entry] = {}
    labels: dict[str, list[str]] = defaultdict(list)
    keys: dict[str, str] = {}
    for result in sorted(results, key=lambda result: not result.keys() & _KINDS):
        if result.keys() & _KINDS:
            key = keys[str(result.get("id"))] = repr([result.get(name) for name in _GEOMETRY])
            regions.setdefault(key, result)
        else:
            key = keys.get(str(result.get("id")), "")
        labels[key] += (
            w for name in result if name.endswith("labels") for w in _words(result[name])
        )
    return ((region, sorted(set(labels[key]))) for key, region in regions.items())


def _words(value: Any) -> list[str]:
    return [str(word) for word in (value if isinstance(value, list) else [value]) if word]


def _regions(kind: str, region: Entry, size: Size | None) -> tuple[Region, ...] | Fault:
    if kind == "polygon":
        return (PercentOutline(read_points(region["points"]).tobytes()),)
    if kind == "box":
        return DRAWN_BOX
    if kind not in ("brush mask", "ellipse", "key point"):
        return Fault(f"is a {kind}, which is not read", "Draw these as polygons or with the brush.")
    if size is None:
        raise ShapeError("lacks `original_width` or `original_height`")
    if kind == "brush mask":
        if not isinstance(region["rle"], bytes):
            raise ShapeError("has an `rle` that is not a list of bytes")
        return read_brush(region["rle"], size)
    centre = read_numbers(region, "x", "y") * size / 100
    if kind == "key point":
        return dots(centre[None])
    radii = read_numbers(region, "radiusX", "radiusY") * size / 100
    return (ellipse(centre, radii, read_numbers(region, "rotation")[0]),)
