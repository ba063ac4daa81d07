"""CVAT's own XML, as "CVAT for images" exports it: one file with the shapes of every image."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from edgecrack.data.crack_values import plain_name
from edgecrack.data.files.description import Description
from edgecrack.data.files.label_files import LabelFile, find_label_files, pair_up
from edgecrack.data.files.pairs import FilePair, part_named_in
from edgecrack.data.findings import Findings
from edgecrack.data.formats.rle import read_row_runs
from edgecrack.data.labels.drawings import read_drawings
from edgecrack.data.samples import UNREADABLE
from edgecrack.data.shapes import (
    DRAW_AGAIN,
    DRAWN_BOX,
    LINE_WIDTH_PX,
    LINES,
    NO_LABEL,
    Drawing,
    Fault,
    Outline,
    Region,
    Shape,
    ShapeError,
    Stroke,
    dots,
    ellipse,
    read_numbers,
    read_points,
    read_regions,
    read_size,
)
from edgecrack.io.text_files import CVAT, read_xml
from edgecrack_runtime.errors import EdgecrackError

LOOKS_FOR = "images with CVAT's annotations.xml"

BACKGROUND = "background"
"""CVAT's own masks have a hole where a shape of this label lies on top."""

_HEAD_BYTES = 16_384
_EXPORT_AGAIN = 'Export the labels again as "CVAT for images", with "Save images" on.'

read_labels = read_drawings


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    files: list[LabelFile] = []
    for path in filter(_is_cvat, find_label_files(root, ".xml")):
        try:
            files += _subsets(read_xml(path, CVAT), path, findings)
        except EdgecrackError as error:
            findings.problem(str(error), UNREADABLE)
    return pair_up(files, "CVAT", findings)


def _is_cvat(path: Path) -> bool:
    """Pascal VOC has an `<annotation>` an image. A damaged file is known by its name."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return path.name.lower() == "annotations.xml" or bool(re.search(rb"<annotations[\s>]", head))


def _subsets(content: Element, path: Path, findings: Findings) -> list[LabelFile]:
    name = findings.name(path)
    if content.find("track") is not None:
        findings.problem(f'{name} holds tracks, as "CVAT for video" writes them.', _EXPORT_AGAIN)
        return []
    if content.find("image") is None:
        findings.problem(f"{name} lists no image.", _EXPORT_AGAIN)
    labels = content.iterfind("meta/*/labels/label/name")
    classes = tuple((None, label.text.strip()) for label in labels if label.text)
    # A project names the subset of each image; a task or a job has one for all.
    whole = content.findtext("meta/task/subset") or content.findtext("meta/job/subset") or ""
    own_part = part_named_in(path.relative_to(findings.root))
    parts: dict[str | None, dict[str, Drawing]] = defaultdict(dict)
    for number, image in enumerate(content.iterfind("image"), 1):
        subset = image.get("subset")
        drawings = parts[part_named_in(Path(subset or whole)) or own_part]
        # A project's images lie in a folder for each subset.
        written = "/".join(filter(None, [subset, image.get("name")]))
        if not image.get("name"):
            findings.problem(f"{name}, image {number}, has no name.", _EXPORT_AGAIN)
        elif written in drawings:
            what = f"{name} lists {written!r} twice."
            findings.problem(what, "Give each of the project's tasks a subset of its own.")
        else:
            drawings[written] = _drawing(image, f"{written!r} in {name}", classes, findings)
    return [LabelFile(path, part, [*drawings.items()]) for part, drawings in parts.items()]


def _drawing(
    image: Element, where: str, classes: tuple[tuple[None, str], ...], findings: Findings
) -> Drawing:
    place, size = f"The label of {where}", None
    try:
        size = read_size(image.get("width"), image.get("height"), place)
    except EdgecrackError as error:
        findings.problem(str(error), DRAW_AGAIN)
    layers = [
        (_z_order(element), _shape(element, f"Shape {number} of {where}"))
        for number, element in enumerate(image, 1)
        if element.tag != "tag"
    ]
    layers.sort(key=lambda layer: (layer[0], not layer[1].erases))
    tags = tuple(tag.get("label", "") for tag in image.iterfind("tag"))
    return Drawing(place, size, tuple(shape for _, shape in layers), classes, tags=tags)


def _z_order(element: Element) -> int:
    written = element.get("z_order", "").strip()
    return int(written) if re.fullmatch("-?[0-9]{1,9}", written) else 0


def _shape(element: Element, place: str) -> Shape:
    label, regions = element.get("label") or NO_LABEL, read_regions(lambda: _regions(element))
    erases = plain_name(label) == BACKGROUND and not isinstance(regions, Fault)
    caveat = LINES if element.tag in ("polyline", "points") else None
    return Shape(place, None, label, regions, erases, caveat)


def _regions(element: Element) -> tuple[Region, ...] | Fault:
    values = element.attrib
    pairs = [pair.split(",") for pair in values.get("points", "").split(";") if pair.strip()]
    match element.tag:
        case "polygon":
            return (Outline(read_points(pairs).tobytes()),)
        case "polyline":
            return (Stroke(read_points(pairs).tobytes(), LINE_WIDTH_PX / 2),)
        case "points":
            return dots(read_points(pairs))
        case "ellipse":
            numbers = read_numbers(values, "cx", "cy", "rx", "ry", "rotation")
            return (ellipse(numbers[:2], numbers[2:4], numbers[4]),)
        case "mask":
            left, top, width, height = map(
                int, read_numbers(values, "left", "top", "width", "height")
            )
            if size := read_size(width, height, "has a mask that"):
                return read_row_runs(values.get("rle", ""), left, top, size)
            raise ShapeError("has a mask without a size")
        case "box":
            return DRAWN_BOX
    raise ShapeError(f"is a {element.tag!r:.30}, which marks no area")
