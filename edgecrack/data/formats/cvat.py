"""CVAT's own XML, as "CVAT for images" exports it: one file with the shapes of every image."""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from edgecrack.data.crack_values import normalise_name
from edgecrack.data.files.image_index import AnnotationFile, find_annotation_files, pair_annotations
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.files.paths import read_head, split_in_path
from edgecrack.data.findings import Findings
from edgecrack.data.labels.rle import parse_cvat_rle
from edgecrack.data.shapes import (
    CHECKED,
    DRAW_AGAIN,
    DRAWN_BOX,
    LINE_WARNING,
    NO_LABEL,
    Annotation,
    InvalidShape,
    Polygon,
    Polyline,
    Regions,
    Shape,
    ShapeError,
    discs,
    ellipse,
    parse_numbers,
    parse_points,
    parse_size,
    try_regions,
)
from edgecrack.io.text_files import SizeLimit, read_xml

CVAT_LIMIT = SizeLimit(500, "a CVAT file")
BACKGROUND = "background"
"""A shape with this label erases those below it, as it does in the masks that CVAT exports."""

_EXPORT_AGAIN = 'Export the labels again as "CVAT for images", with "Save images" on.'


def find_pairs(root: Path, findings: Findings) -> list[FilePair]:
    files: list[AnnotationFile] = []
    for path in filter(_is_cvat, find_annotation_files(root, ".xml")):
        with findings.catch():
            files += _parse_subsets(read_xml(path, CVAT_LIMIT), path, findings)
    return pair_annotations(files, "CVAT", findings)


def _is_cvat(path: Path) -> bool:
    """Pascal VOC's files have `<annotation>` instead. A damaged file is recognised by its name."""
    has_root_element = re.search(rb"<annotations[\s>]", read_head(path))
    return path.name.lower() == "annotations.xml" or bool(has_root_element)


def _parse_subsets(content: Element, path: Path, findings: Findings) -> list[AnnotationFile]:
    name = findings.name(path)
    if content.find("track") is not None:
        findings.problem(f'{name} holds tracks, as "CVAT for video" writes them.', _EXPORT_AGAIN)
        return []
    if content.find("image") is None:
        findings.problem(f"{name} lists no image.", _EXPORT_AGAIN)
    labels = content.iterfind("meta/*/labels/label/name")
    classes = tuple((None, label.text.strip()) for label in labels if label.text)
    # A project names the subset of each image; a task or a job has one for all.
    task_subset = content.findtext("meta/task/subset") or content.findtext("meta/job/subset") or ""
    file_split = split_in_path(path, findings.root)
    by_split: dict[str | None, dict[str, Annotation]] = defaultdict(dict)
    for number, image in enumerate(content.iterfind("image"), 1):
        subset = image.get("subset")
        annotations = by_split[split_in_path(Path(subset or task_subset)) or file_split]
        # A project's images lie in a folder for each subset.
        written = "/".join(filter(None, [subset, image.get("name")]))
        if not image.get("name"):
            findings.problem(f"{name}, image {number}, has no name.", _EXPORT_AGAIN)
        elif written in annotations:
            found = f"{name} lists {written!r} twice."
            findings.problem(found, "Give each of the project's tasks a subset of its own.")
        else:
            where = f"{written!r} in {name}"
            annotations[written] = _parse_image(image, where, classes=classes, findings=findings)
    return [
        AnnotationFile(path, split, [*annotations.items()])
        for split, annotations in by_split.items()
    ]


def _parse_image(
    image: Element, where: str, *, classes: tuple[tuple[None, str], ...], findings: Findings
) -> Annotation:
    location, size = f"The label of {where}", None
    with findings.catch(DRAW_AGAIN):
        size = parse_size(image.get("width"), image.get("height"), location)
    layers = [
        (_z_order(element), _parse_shape(element, f"Shape {number} of {where}"))
        for number, element in enumerate(image, 1)
        if element.tag != "tag"
    ]
    layers.sort(key=lambda layer: (layer[0], not layer[1].erases))
    tags = [tag.get("label", "") for tag in image.iterfind("tag")]
    return Annotation(
        location,
        size,
        tuple(shape for _, shape in layers),
        classes=classes,
        tags=tuple(tag for tag in tags if tag != CHECKED),
        checked=CHECKED in tags,
    )


def _z_order(element: Element) -> int:
    written = element.get("z_order", "").strip()
    return int(written) if re.fullmatch("-?[0-9]{1,9}", written) else 0


def _parse_shape(element: Element, location: str) -> Shape:
    label, regions = element.get("label") or NO_LABEL, try_regions(_parse_regions, element)
    erases = normalise_name(label) == BACKGROUND and not isinstance(regions, InvalidShape)
    warning = LINE_WARNING if element.tag in ("polyline", "points") else None
    return Shape(location, None, label, regions=regions, erases=erases, warning=warning)


def _parse_regions(element: Element) -> Regions:
    values = element.attrib
    pairs = [pair.split(",") for pair in values.get("points", "").split(";") if pair.strip()]
    match element.tag:
        case "polygon":
            return (Polygon(parse_points(pairs).tobytes()),)
        case "polyline":
            return (Polyline(parse_points(pairs).tobytes()),)
        case "points":
            return discs(parse_points(pairs))
        case "ellipse":
            numbers = parse_numbers(values, "cx", "cy", "rx", "ry", "rotation")
            return (ellipse(numbers[:2], numbers[2:4], numbers[4]),)
        case "mask":
            left, top, width, height = map(
                int, parse_numbers(values, "left", "top", "width", "height")
            )
            if size := parse_size(width, height, "has a mask that"):
                return parse_cvat_rle(values.get("rle", ""), left=left, top=top, size=size)
            raise ShapeError("has a mask without a size")
        case "box":
            return DRAWN_BOX
    raise ShapeError(f"is a {element.tag!r:.30}, which marks no area")
