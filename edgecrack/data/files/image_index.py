"""Finding the image that a label file names, perhaps by a path on another computer."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from edgecrack.data.crack_values import plain_name
from edgecrack.data.files.pairs import (
    as_uploaded,
    is_export,
    is_secondary,
    path_in_address,
    without_upload_hash,
)
from edgecrack.data.findings import Findings
from edgecrack_runtime.sources.images import IMAGE_SUFFIXES, list_images


def folders_below(root: Path, levels: int) -> list[Path]:
    """The folder itself, and those in it that are not litter. A linked one is visited once."""
    found, level = {root.resolve(): root}, [root]
    for _ in range(levels):
        inner = (
            Path(entry.path)
            for folder in level
            for entry in sorted(os.scandir(folder), key=lambda e: (e.is_symlink(), e.name))
            if entry.is_dir() and not entry.name.startswith((".", "__MACOSX"))
        )
        level = [
            folder
            for folder in inner
            if os.access(folder, os.R_OK) and found.setdefault(folder.resolve(), folder) == folder
        ]
    return list(found.values())


def steps_of(written: str) -> list[str]:
    return [step for step in re.split(r"[\\/]", written) if step not in ("", ".", "..")]


class ImageIndex:
    """Only what lies in the dataset can be found, whatever a label file says."""

    LEVELS = 12

    def __init__(self, root: Path) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_upload: dict[str, list[Path]] = defaultdict(list)
        for folder in folders_below(root, self.LEVELS):
            for image in list_images(folder):
                self._by_name[plain_name(image.name)].append(image)
                self._by_stem[plain_name(image.stem)].append(image)
                self._by_upload[as_uploaded(image.name)].append(image)
        self._downloaded = is_export([image.name for image in self])

    def __iter__(self) -> Iterator[Path]:
        return (image for images in self._by_name.values() for image in images)

    def with_stem(self, stem: str) -> list[Path]:
        return self._by_stem.get(plain_name(stem), [])

    def named(self, written: str, uploaded: bool = False) -> list[Path]:
        """Label Studio writes the address of an upload, and CVAT a video frame's bare stem."""
        # The address may be escaped as a whole.
        paths = written, unquote(written).rpartition("?d=")[2], path_in_address(written)
        name, served, address = ("".join(steps_of(path)[-1:]) for path in paths)
        uploads = self._by_upload if uploaded or self._downloaded else {}
        return (
            self._by_name.get(plain_name(name))
            or self._by_name.get(plain_name(served))
            or self._by_name.get(plain_name(address))
            or uploads.get(as_uploaded(address))
            or uploads.get(without_upload_hash(address))
            or ([] if Path(name).suffix.lower() in IMAGE_SUFFIXES else self.with_stem(name))
        )

    def warn_of_others(self, used: Collection[Path], why: str, findings: Findings) -> None:
        """Of images beside the used ones."""
        folders = {image.parent for image in used}
        others = sorted(
            findings.name(image) for image in self if image.parent in folders and image not in used
        )
        findings.warn(f"{why} are left out ({len(others)})", others)


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def shared_end(image: Path, written: str) -> tuple[int, bool]:
    """How many steps at the end of the two paths agree, and whether the name does to the letter."""
    steps = steps_of(written)[::-1]
    ours, theirs = ([plain_name(step) for step in path] for path in (image.parts[::-1], steps))
    return shared_start(ours, theirs), steps[:1] == [image.name]


def best_of(images: list[Path], rank: Callable[[Path], tuple[object, ...]]) -> list[Path]:
    if len(images) < 2:
        return images
    ranks = [(rank(image), not is_secondary(image)) for image in images]
    best = max(ranks)
    return [image for image, each in zip(images, ranks, strict=True) if each == best]
