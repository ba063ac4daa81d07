"""Text files that list the images of a part, perhaps by paths on another computer."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from edgecrack.data.crack_values import plain_name
from edgecrack.data.files.image_index import ImageIndex, best_of, shared_end, steps_of
from edgecrack.data.files.pairs import FilePair, list_files, subfolders, twins_in
from edgecrack.data.findings import Findings, listing
from edgecrack.data.samples import UNREADABLE
from edgecrack.io.text_files import IMAGE_LIST, read_lines
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import list_images

_ORDER = ("train", "val", "test", None)
_MAX_STEPS = 32


class ImageList(NamedTuple):
    name: str
    part: str | None
    """None for a list such as `trainval.txt`."""
    images: dict[str, Path | None]
    """By the line that names it. None, if it is not in the dataset."""


def read_list(path: Path, findings: Findings) -> list[str]:
    try:
        return read_lines(path, IMAGE_LIST)
    except EdgecrackError as error:
        findings.problem(str(error), UNREADABLE)
        return []


def parts_of(lists: Sequence[ImageList], findings: Findings) -> dict[Path, str | None]:
    """An image in two parts stays in the earlier one, so that none is scored after training."""
    parts: dict[Path, str | None] = {}
    for name, part, images in sorted(lists, key=lambda each: _ORDER.index(each.part)):
        missing = [f"{line!r:.200}" for line, image in images.items() if image is None]
        findings.warn(f"{name} lists images that are not in the folder ({len(missing)})", missing)
        taken = [i for i in images.values() if i and parts.setdefault(i, part) != part and part]
        findings.warn(
            f"{name} lists for {part} images that are used for an earlier part only ({len(taken)})",
            map(findings.name, taken),
        )
    return parts


def as_listed(pairs: Sequence[FilePair], parts: Mapping[Path, str | None]) -> list[FilePair]:
    return [
        replace(p, part=parts.get(p.image, p.part), unlisted=p.image not in parts) for p in pairs
    ]


def tails(steps: Sequence[str]) -> Iterator[Sequence[str]]:
    """Each end of a path, from the longest to the empty one, without a Windows drive."""
    steps = [step for step in steps[-_MAX_STEPS:] if not step.endswith(":")]
    return (steps[start:] for start in range(len(steps) + 1))


def is_folder(path: Path) -> bool:
    """`Path.is_dir` raises for a name that is too long, as a stray line of text may be."""
    return os.path.isdir(path)  # noqa: PTH112


def descend(folder: Path, steps: Sequence[str]) -> Path:
    """As on Windows and macOS, where neither capitals nor the form of an accent matter."""
    for at, step in enumerate(steps):
        if not is_folder(folder / step):
            inner = subfolders(folder).values()
            alike = (each for each in inner if plain_name(each.name) == plain_name(step))
            if (found := next(alike, None)) is None:
                return folder.joinpath(*steps[at:])
            step = found.name
        folder /= step
    return folder


class PathFinder:
    """Takes the longest end of a path that lies in the dataset. Nothing outside is found."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._root = findings, findings.root
        self._folders, self._images_in = cache(self._fitting_folders), cache(_by_name)

    def file(self, written: str) -> Path | None:
        *steps, name = steps_of(written)
        folders = self._folders(tuple(steps), self._root)
        files = (path for folder in folders for path in list_files(folder, ".txt"))
        return next((path for path in files if plain_name(path.name) == plain_name(name)), None)

    def listed_in(self, path: Path) -> dict[str, Path | None]:
        if not (lines := read_list(path, self._findings)):
            self._findings.warn(f"{self._findings.name(path)} lists no image")
        return self.images(lines, path.parent)

    def images(self, lines: Sequence[str], home: Path) -> dict[str, Path | None]:
        """By name alone only if no path fits: a deleted image's namesake is another picture."""
        found = {line: self._by_path(line, home) for line in lines}
        return found if any(found.values()) else {line: self._by_name(line) for line in lines}

    def _fitting_folders(self, steps: tuple[str, ...], home: Path) -> list[Path]:
        folders = (descend(start, tail) for tail in tails(steps) for start in (home, self._root))
        return list(dict.fromkeys(filter(is_folder, folders)))

    def _by_path(self, line: str, home: Path) -> Path | None:
        *steps, name = steps_of(line) or [""]
        for folder in self._folders(tuple(steps), home):
            images = self._images_in(folder)
            if image := images.get(name) or images.get(plain_name(name)):
                return image
        return None

    @cached_property
    def _index(self) -> ImageIndex:
        return ImageIndex(self._root)

    def _by_name(self, line: str) -> Path | None:
        def rank(image: Path) -> tuple[object, ...]:
            steps = map(plain_name, image.relative_to(self._root).parts)
            return shared_end(image, line)[0], "images" in steps

        found = best_of(self._index.named(line), rank)
        if len(found) > 1:
            self._findings.problem(
                f"The listed image {line!r:.200} fits {listing(map(self._findings.name, found))}.",
                "List each image by its path in the dataset.",
            )
        return found[0] if found else None


def _by_name(folder: Path) -> dict[str, Path]:
    images = list_images(folder)
    twins = twins_in(images)
    return {spell(i.name): twins.get(i, i) for spell in (plain_name, str) for i in images}
