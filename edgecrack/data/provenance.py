"""Telling a model's label from a person's.

`data propose` notes in each frame's JPEG comment where the frame is from, and a digest of the
model's polygons. The note is in the image because that is the one file which labelling tools pass
on unchanged. A label is model-labelled while its shapes have that digest, unless it is checked.
"""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from edgecrack.data.samples import image_source
from edgecrack.data.shapes import Annotation, InvalidShape, Points, Polygon
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import IMAGE_ERRORS, open_image

CRACK = "crack"
"""The class of the model's polygons."""
_PREFIX = b"edgecrack proposal "


@dataclass(frozen=True)
class Provenance:
    source: str
    """The name of the video, or of the folder of photographs."""
    frame: int
    """The position in that source."""
    polygons_sha256: str

    def to_comment(self) -> bytes:
        return _PREFIX + json.dumps(asdict(self)).encode()

    def is_model_labelled(self, annotation: Annotation) -> bool:
        return not annotation.checked and shapes_digest(annotation) == self.polygons_sha256


def read_provenance(image: Path) -> Provenance | None:
    """None unless `data propose` wrote the image. One that is unreadable is reported elsewhere."""
    if image.suffix.lower() not in (".jpg", ".jpeg", ".json"):
        return None
    with (
        suppress(EdgecrackError, TypeError, *IMAGE_ERRORS),
        open_image(image_source(image)) as stored,
    ):
        comment = stored.info.get("comment")
        if isinstance(comment, bytes) and comment.startswith(_PREFIX):
            note = json.loads(comment.removeprefix(_PREFIX))
            return Provenance(str(note["source"]), int(note["frame"]), str(note["polygons_sha256"]))
    return None


def polygons_digest(polygons: Iterable[Points]) -> str:
    """What `shapes_digest` gives for these polygons, as cracks."""
    return _digest((CRACK, _polygon_key(points)) for points in polygons)


def shapes_digest(annotation: Annotation) -> str:
    """The same for the same shapes, in any order and whichever tool has saved them."""
    return _digest(
        (shape.class_name, _polygon_key(each.points) if type(each) is Polygon else repr(each))
        for shape in annotation.shapes
        for each in ([shape.regions] if isinstance(shape.regions, InvalidShape) else shape.regions)
    )


def _polygon_key(points: Points) -> str:
    """CVAT keeps two decimals."""
    return str(np.rint(points.clip(-1e9, 1e9) * 100).astype(np.int64).tolist())


def _digest(regions: Iterable[tuple[str, str]]) -> str:
    return hashlib.sha256(json.dumps(sorted(regions)).encode()).hexdigest()
