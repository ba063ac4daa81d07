"""How large and how deeply nested a label or settings file may be. docs/data.md states them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from edgecrack_runtime.errors import EdgecrackError


class Limit(NamedTuple):
    megabytes: float
    kind: str

    @property
    def bytes(self) -> int:
        return round(self.megabytes * 10**6)

    def refusal(self, found: str) -> EdgecrackError:
        return EdgecrackError(
            f"{found}, over the limit of {self.megabytes:,g} MB for {self.kind}. "
            "Check that it is the right file, or divide it."
        )


COCO = LABEL_STUDIO = Limit(2000, "a COCO or Label Studio file")
MATLAB = Limit(1000, "a MATLAB file")
LABELME = Limit(500, "a LabelMe file")
CVAT = Limit(500, "a CVAT file")
SPLIT_FILE = Limit(100, "a split file")
IMAGE_LIST = Limit(100, "a list of images")
YOLO = Limit(20, "a YOLO label file")
DESCRIPTION = Limit(1, "data.yaml, a file of class names or a licence")
RECIPE = Limit(0.1, "a recipe")

MAX_DEPTH = 64
MAX_YAML_VALUES = 100_000
MAX_POINTS = 200_000
"""Of one polygon or line."""


def check_size(path: Path, limit: Limit) -> None:
    if path.is_char_device():
        raise EdgecrackError(f"{path} is a device, not a file.")
    if (size := path.stat().st_size) > limit.bytes:
        raise limit.refusal(f"{path} is {size / 10**6:,.1f} MB")


def too_deep(path: Path) -> EdgecrackError:
    return EdgecrackError(
        f"{path} nests its values deeper than the limit of {MAX_DEPTH} levels. "
        "Check that it is the right file."
    )


def _containers_in(value: Any) -> Iterable[Any]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return (each for each in inner if isinstance(each, dict | list))


def check_nesting(
    content: Any, path: Path, inside: Callable[[Any], Iterable[Any]] = _containers_in
) -> None:
    """Python's parsers give up at a depth of their own, which differs between versions."""
    level = [content]
    for _ in range(MAX_DEPTH):
        level = [each for value in level for each in inside(value)]
    if level:
        raise too_deep(path)
