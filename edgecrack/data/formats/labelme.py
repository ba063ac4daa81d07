"""LabelMe: a JSON file of shapes for each image, beside it or in a folder nearby."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgecrack.data.crack_values import normalise_name
from edgecrack.data.files.image_index import ImageIndex, best_matches, describe_mismatch
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.files.paths import (
    base_name,
    common_prefix_length,
    common_tail_length,
    is_secondary,
    list_files,
    path_parts,
    read_head,
    split_in_path,
    walk_folders,
)
from edgecrack.data.findings import Findings
from edgecrack.data.samples import LABELME_LIMIT, base64_image, read_files
from edgecrack.data.shapes import (
    CHECKED,
    LINE_WARNING,
    Annotation,
    MaskPatch,
    Polygon,
    Polyline,
    Region,
    Shape,
    ShapeError,
    is_list_of_objects,
    parse_points,
    parse_size,
    try_regions,
)
from edgecrack.io.text_files import read_json
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import IMAGE_ERRORS, open_image
from edgecrack_runtime.sources.listing import list_images

BACKGROUND = "_background_"
"""A shape with this label erases those before it."""

_LABELME_KEYS = re.compile(rb'"(shapes|imagePath|imageData)"\s*:')
_WARNINGS = {
    **dict.fromkeys(("line", "linestrip", "point"), LINE_WARNING),
    "rectangle": "rectangles are filled, so all the road in them counts as crack",
}


@dataclass(frozen=True)
class _LabelMeFile:
    image_path: str
    embeds_image: bool
    annotation: Annotation


def find_pairs(root: Path, findings: Findings) -> list[FilePair]:
    candidates = [path for folder in walk_folders(root, 2) for path in list_files(folder, ".json")]
    recognised = {path for path in candidates if _LABELME_KEYS.search(read_head(path))}
    if not recognised:
        return []
    index = ImageIndex(root)
    # A file that is empty or not UTF-8 is recognised by its image or by the files beside it.
    label_folders = {path.parent for path in recognised if not list_images(path.parent)}
    paths = [
        p
        for p in candidates
        if p in recognised or index.with_stem(p.stem) or p.parent in label_folders
    ]
    labelled = {_folder_and_stem(path) for path in paths}
    pairs: dict[Path, FilePair] = {}
    for path, file in read_files(
        paths, lambda p: _read_file(p, findings.name(p)), "labels", findings
    ):
        if file is None:
            continue
        found = _find_image(path, file.image_path, index=index, labelled=labelled, root=root)
        if file.embeds_image and (len(found) != 1 or is_secondary(found[0])):
            found = [path]
        if len(found) != 1:
            findings.problem(
                describe_mismatch(path, file.image_path, found, findings),
                "Put each image beside its LabelMe file, with the same stem.",
            )
        elif (image := found[0]) in pairs:
            findings.problem(
                f"{findings.name(image)} fits {findings.name(pairs[image].labels[0])} "
                f"and {findings.name(path)}.",
                "Keep one LabelMe file for each image.",
            )
        else:
            split = split_in_path(path.parent, root) or split_in_path(image.parent, root)
            pairs[image] = FilePair(split, image, (path,), annotation=file.annotation)
    index.warn_of_unused(pairs, "images without a LabelMe file", findings)
    return [pairs[image] for image in sorted(pairs)]


def _folder_and_stem(path: Path) -> tuple[Path, str]:
    return path.parent, normalise_name(path.stem)


def _find_image(
    path: Path, written: str, *, index: ImageIndex, labelled: set[tuple[Path, str]], root: Path
) -> list[Path]:
    """An image beside the file comes first, because renaming the two leaves `imagePath` stale."""
    same_stem = index.with_stem(path.stem)
    meant = Path(os.path.normpath(path.parent / written.replace("\\", "/")))
    split = split_in_path(path.parent, root)

    def is_unclaimed(image: Path) -> bool:
        in_split = split is None or split_in_path(image.parent, root) in (split, None)
        return image == meant or (in_split and _folder_and_stem(image) not in labelled)

    def rank(image: Path) -> tuple[object, ...]:
        by_path = common_tail_length(image, path_parts(written)), base_name(written) == image.name
        nearness = common_prefix_length(image.parts, path.parts)
        return not is_secondary(image), image == meant, by_path, nearness

    return best_matches(
        [image for image in same_stem if image.parent == path.parent]
        or list(filter(is_unclaimed, index.find(written)))
        or list(filter(is_unclaimed, same_stem)),
        rank,
    )


def _read_file(path: Path, name: str) -> _LabelMeFile | None:
    content = read_json(path, LABELME_LIMIT)
    if not isinstance(content, dict) or not content.keys() & {"shapes", "imagePath"}:
        return None
    entries = content.get("shapes")
    if not is_list_of_objects(entries):
        raise EdgecrackError(f"In {name}, `shapes` is not a list of objects.")
    size = parse_size(content.get("imageWidth"), content.get("imageHeight"), name)
    shapes = tuple(
        _parse_shape(e, f"{name}, shape {number},") for number, e in enumerate(entries, 1)
    )
    image_path = str(content.get("imagePath") or path.stem)
    checked = isinstance(flags := content.get("flags"), dict) and flags.get(CHECKED) is True
    annotation = Annotation(name, size, shapes, checked=checked)
    return _LabelMeFile(image_path, bool(content.get("imageData")), annotation)


def _parse_shape(entry: dict[str, Any], location: str) -> Shape:
    kind, label = str(entry.get("shape_type") or "polygon"), str(entry.get("label", ""))
    regions = try_regions(lambda: (_parse_region(kind, entry),))
    erases, warning = label == BACKGROUND, _WARNINGS.get(kind)
    return Shape(location, None, label, regions=regions, erases=erases, warning=warning)


def _parse_region(kind: str, entry: dict[str, Any]) -> Region:
    points = parse_points(entry.get("points"))
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    match kind, len(points):
        case "polygon" | "oriented_rectangle" | "rotation", _:
            return Polygon(points.tobytes())
        case "rectangle", 2 | 4:
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            return Polygon(np.array(corners).tobytes())
        case "circle", 2:
            return Polyline(points[0].tobytes(), min(1e9, math.dist(*points)))
        case "line" | "linestrip" | "point", _:
            return Polyline(points.tobytes())
        case "mask", _:
            return _parse_mask(int(left), int(top), entry.get("mask"))
    plural = "s" * (len(points) > 1)
    raise ShapeError(f"is a {kind!r:.30} of {len(points)} point{plural}, which marks no area")


def _parse_mask(left: int, top: int, encoded: Any) -> MaskPatch:
    try:
        with open_image(base64_image(encoded, "has a mask that")) as stored:
            bits = np.packbits(np.asarray(stored.convert("L")) > 0)
            return MaskPatch(left, top, Size(*stored.size), bits.tobytes())
    except (TypeError, *IMAGE_ERRORS) as error:
        raise ShapeError("has a mask that cannot be read") from error
