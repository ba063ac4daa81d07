"""LabelMe: a JSON file of shapes for each image, beside it or in a folder nearby."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgecrack.data.crack_values import plain_name
from edgecrack.data.files.description import Description
from edgecrack.data.files.image_index import (
    ImageIndex,
    best_of,
    folders_below,
    shared_end,
    shared_start,
)
from edgecrack.data.files.pairs import FilePair, is_secondary, list_files, part_named_in
from edgecrack.data.findings import Findings, listing
from edgecrack.data.labels.drawings import read_drawings
from edgecrack.data.samples import embedded_picture, read_each
from edgecrack.data.shapes import (
    LINE_WIDTH_PX,
    LINES,
    Drawing,
    Outline,
    Patch,
    Region,
    Shape,
    ShapeError,
    Stroke,
    read_points,
    read_regions,
    read_size,
)
from edgecrack.io.text_files import LABELME, read_json
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import UNREADABLE_IMAGE, list_images, open_image

LOOKS_FOR = "images with a LabelMe file each, such as a.jpg and a.json"

BACKGROUND = "_background_"

_OWN_KEYS = re.compile(rb'"(shapes|imagePath|imageData)"\s*:')
_HEAD_BYTES = 16_384
_CAVEATS = {
    "line": LINES,
    "linestrip": LINES,
    "point": LINES,
    "rectangle": "rectangles are filled, so all the road in them counts as crack",
}

read_labels = read_drawings


@dataclass(frozen=True)
class _File:
    image_path: str
    embeds_image: bool
    drawing: Drawing


def find_pairs(root: Path, description: Description, findings: Findings) -> list[FilePair]:
    candidates = [path for folder in folders_below(root, 2) for path in list_files(folder, ".json")]
    own = {path for path in candidates if _starts_like_labelme(path)}
    if not own:
        return []
    index = ImageIndex(root)
    # One that is empty or not UTF-8 is known by its image or its neighbours.
    label_folders = {path.parent for path in own if not list_images(path.parent)}
    paths = [
        p for p in candidates if p in own or index.with_stem(p.stem) or p.parent in label_folders
    ]
    labelled = {_place(path) for path in paths}
    pairs: dict[Path, FilePair] = {}
    for path, file in read_each(paths, lambda p: _read(p, findings.name(p)), "labels", findings):
        if file is None:
            continue
        found = _images_of(path, file.image_path, index, labelled, root)
        if file.embeds_image and (len(found) != 1 or is_secondary(found[0])):
            found = [path]
        if len(found) != 1:
            fits = listing(map(findings.name, found))
            findings.problem(
                f"{findings.name(path)} names {file.image_path!r}, which "
                f"{f'fits {fits}' if found else 'is not in the folder'}.",
                "Put each image beside its LabelMe file, with the same stem.",
            )
        elif (image := found[0]) in pairs:
            findings.problem(
                f"{findings.name(image)} fits {findings.name(pairs[image].labels[0])} "
                f"and {findings.name(path)}.",
                "Keep one LabelMe file for each image.",
            )
        else:
            part = part_named_in(path.parent.relative_to(root))
            part = part or part_named_in(image.parent.relative_to(root))
            pairs[image] = FilePair(part, image, (path,), file.drawing)
    index.warn_of_others(pairs, "images without a LabelMe file", findings)
    return [pairs[image] for image in sorted(pairs)]


def _starts_like_labelme(path: Path) -> bool:
    """Without parsing what may be a COCO file of a gigabyte."""
    with path.open("rb") as file:
        return bool(_OWN_KEYS.search(file.read(_HEAD_BYTES)))


def _place(path: Path) -> tuple[Path, str]:
    return path.parent, plain_name(path.stem)


def _images_of(
    path: Path, written: str, index: ImageIndex, labelled: set[tuple[Path, str]], root: Path
) -> list[Path]:
    """The image beside the file comes first: renaming the two leaves `imagePath` behind."""
    namesakes = index.with_stem(path.stem)
    meant = Path(os.path.normpath(path.parent / written.replace("\\", "/")))
    part = part_named_in(path.parent.relative_to(root))

    def is_free(image: Path) -> bool:
        in_part = part is None or part_named_in(image.parent.relative_to(root)) in (part, None)
        return image == meant or (in_part and _place(image) not in labelled)

    def rank(image: Path) -> tuple[object, ...]:
        nearness = shared_start(image.parts, path.parts)
        return not is_secondary(image), image == meant, shared_end(image, written), nearness

    return best_of(
        [image for image in namesakes if image.parent == path.parent]
        or list(filter(is_free, index.named(written)))
        or list(filter(is_free, namesakes)),
        rank,
    )


def _read(path: Path, name: str) -> _File | None:
    content = read_json(path, LABELME)
    if not isinstance(content, dict) or not content.keys() & {"shapes", "imagePath"}:
        return None
    entries = content.get("shapes")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise EdgecrackError(f"In {name}, `shapes` is not a list of objects.")
    size = read_size(content.get("imageWidth"), content.get("imageHeight"), name)
    shapes = tuple(_shape(e, f"{name}, shape {number},") for number, e in enumerate(entries, 1))
    image_path = str(content.get("imagePath") or path.stem)
    return _File(image_path, bool(content.get("imageData")), Drawing(name, size, shapes))


def _shape(entry: dict[str, Any], place: str) -> Shape:
    kind, label = str(entry.get("shape_type") or "polygon"), str(entry.get("label", ""))
    regions = read_regions(lambda: (_region(kind, entry),))
    return Shape(place, None, label, regions, label == BACKGROUND, _CAVEATS.get(kind))


def _region(kind: str, entry: dict[str, Any]) -> Region:
    points = read_points(entry.get("points"))
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    match kind, len(points):
        case "polygon" | "oriented_rectangle" | "rotation", _:
            return Outline(points.tobytes())
        case "rectangle", 2 | 4:
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            return Outline(np.array(corners).tobytes())
        case "circle", 2:
            return Stroke(points[0].tobytes(), min(1e9, math.dist(*points)))
        case "line" | "linestrip" | "point", _:
            return Stroke(points.tobytes(), LINE_WIDTH_PX / 2)
        case "mask", _:
            return _patch(int(left), int(top), entry.get("mask"))
    plural = "s" * (len(points) > 1)
    raise ShapeError(f"is a {kind!r:.30} of {len(points)} point{plural}, which marks no area")


def _patch(left: int, top: int, encoded: Any) -> Patch:
    try:
        with open_image(embedded_picture(encoded, "has a mask that")) as stored:
            bits = np.packbits(np.asarray(stored.convert("L")) > 0)
            return Patch(left, top, Size(*stored.size), bits.tobytes())
    except (TypeError, *UNREADABLE_IMAGE) as error:
        raise ShapeError("has a mask that cannot be read") from error
