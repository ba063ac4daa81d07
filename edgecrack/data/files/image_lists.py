"""Text files that list the images of a split, such as YOLO's and Pascal VOC's `train.txt`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from edgecrack.data.crack_values import normalise_name
from edgecrack.data.files.image_index import ImageIndex, best_matches
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.files.paths import (
    SPLITS,
    common_tail_length,
    is_folder,
    is_in_images_folder,
    join_ignoring_case,
    list_files,
    path_parts,
    path_tails,
    preferred_versions,
)
from edgecrack.data.findings import Findings
from edgecrack.io.text_files import SizeLimit, read_lines
from edgecrack_runtime.sources.listing import list_images

IMAGE_LIST_LIMIT = SizeLimit(100, "a list of images")


class ImageList(NamedTuple):
    name: str
    split: str | None
    """None for a list such as `trainval.txt`."""
    images: dict[str, Path | None]
    """The image that each line means, or None if it is not in the dataset."""


def read_image_list(path: Path, findings: Findings) -> list[str]:
    with findings.catch():
        return read_lines(path, IMAGE_LIST_LIMIT)
    return []


def listed_splits(lists: Sequence[ImageList], findings: Findings) -> dict[Path, str | None]:
    """The split of each listed image.

    An image in two lists stays in the earlier of train, val and test, so that a model is never
    scored on an image that it was trained on.
    """
    splits: dict[Path, str | None] = {}
    for name, split, images in sorted(lists, key=lambda each: (*SPLITS, None).index(each.split)):
        missing = (f"{line!r:.200}" for line, image in images.items() if image is None)
        findings.warn_of(f"{name} lists images that are not in the folder", missing, count=True)
        taken = [i for i in images.values() if i and splits.setdefault(i, split) != split and split]
        findings.warn_of(
            f"{name} lists images for {split} that are already in another split, where they stay",
            taken,
            count=True,
        )
    return splits


def apply_lists(pairs: Sequence[FilePair], splits: Mapping[Path, str | None]) -> list[FilePair]:
    """Gives each listed image its split, and marks the others as unlisted."""
    return [
        replace(pair, split=splits.get(pair.image, pair.split), unlisted=pair.image not in splits)
        for pair in pairs
    ]


class PathResolver:
    """Resolves a written path by the longest end of it that exists inside the dataset."""

    def __init__(self, findings: Findings) -> None:
        self._findings, self._root = findings, findings.root
        self._folders, self._images_in = cache(self._matching_folders), cache(_images_by_name)

    def find_list(self, written: str) -> Path | None:
        *parts, name = path_parts(written)
        folders = self._folders(tuple(parts), self._root)
        files = (path for folder in folders for path in list_files(folder, ".txt"))
        return next((p for p in files if normalise_name(p.name) == normalise_name(name)), None)

    def read_list(self, path: Path, split: str) -> ImageList:
        name = self._findings.name(path)
        if not (lines := read_image_list(path, self._findings)):
            self._findings.warn(f"{name} lists no image")
        return ImageList(name, split, self.find_images(lines, path.parent))

    def find_images(self, lines: Sequence[str], home: Path) -> dict[str, Path | None]:
        """The image of each line, whose path may start at `home` or at the dataset's root.

        Names alone are matched only if no path fits. Otherwise an image that was deleted would be
        replaced by another one of the same name.
        """
        found = {line: self._by_path(line, home) for line in lines}
        return found if any(found.values()) else {line: self._by_name(line) for line in lines}

    def _matching_folders(self, parts: tuple[str, ...], home: Path) -> list[Path]:
        starts = home, self._root
        folders = (join_ignoring_case(at, tail) for tail in path_tails(parts) for at in starts)
        return list(dict.fromkeys(filter(is_folder, folders)))

    def _by_path(self, line: str, home: Path) -> Path | None:
        *parts, name = path_parts(line) or [""]
        for folder in self._folders(tuple(parts), home):
            images = self._images_in(folder)
            if image := images.get(name) or images.get(normalise_name(name)):
                return image
        return None

    @cached_property
    def _index(self) -> ImageIndex:
        return ImageIndex(self._root)

    def _by_name(self, line: str) -> Path | None:
        def rank(image: Path) -> tuple[int, bool]:
            agreeing = common_tail_length(image, path_parts(line))
            return agreeing, is_in_images_folder(image, self._root)

        found = best_matches(self._index.find(line), rank)
        if len(found) > 1:
            self._findings.problem(
                f"The listed image {line!r:.200} fits {self._findings.names(found)}.",
                "List each image by its path in the dataset.",
            )
        return found[0] if found else None


def _images_by_name(folder: Path) -> dict[str, Path]:
    images = list_images(folder)
    preferred = preferred_versions(images)
    return {spell(i.name): preferred.get(i, i) for spell in (normalise_name, str) for i in images}
