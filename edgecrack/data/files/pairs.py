"""Pairing each image with the label file of the same stem, for formats with a file per image."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse, product
from operator import attrgetter
from pathlib import Path

from edgecrack.data.files.paths import (
    SPLIT_ALIASES,
    folded_stem,
    has_hash_prefix,
    is_secondary,
    named_by_label_studio,
    preferred_versions,
    subfolders,
    upload_name,
    without_upload_hash,
)
from edgecrack.data.findings import Findings
from edgecrack.data.shapes import Annotation
from edgecrack_runtime.sources.listing import list_images, list_unsupported_images

ORPHAN_LABELS = "labels without an image are left out"
EMPTY_LABEL_STUDIO_TASKS = (
    "these images count as free of cracks, but Label Studio exports a task that nobody has "
    "labelled in the same way; its JSON export tells them apart"
)

_ROLE = r"(?:image|img|mask|label|lab|gt|seg|target)"
_ROLE_SUFFIX, _ROLE_PREFIX = re.compile(rf"[-_ .]{_ROLE}$"), re.compile(rf"^{_ROLE}[-_ .]")


@dataclass(frozen=True)
class FolderPair:
    split: str | None
    """`train`, `val` or `test`; None if the folder's path names no split."""
    images: Path
    labels: Path
    """This folder may not exist."""


@dataclass(frozen=True)
class FilePair:
    split: str | None
    image: Path
    labels: tuple[Path, ...]
    """The label file. There are none if it is missing, and several if they fit equally well."""
    annotation: Annotation | None = None
    """The label's content, for formats in which it has to be read to find the image."""
    unlisted: bool = False
    """The dataset's own image lists leave the image out, so only a split file can include it."""
    tentative: bool = False
    """The label file may be a by-product in a dataset of another format."""


def find_folder_pairs(
    root: Path, label_folder: str, image_folder: str = "images"
) -> list[FolderPair]:
    """`images/`, `train/images/` and `images/train/`, each with its folder of labels."""
    listed = cache(subfolders)

    def child(folder: Path, name: str) -> Path:
        return listed(folder).get(name, folder / name)

    images, labels = child(root, image_folder), child(root, label_folder)
    pairs = []
    for name, split in SPLIT_ALIASES.items():
        folder = child(root, name)
        pairs.append(FolderPair(split, child(folder, image_folder), child(folder, label_folder)))
        pairs.append(FolderPair(split, child(images, name), child(labels, name)))
    pairs.append(FolderPair(None, images, labels))
    return [pair for pair in pairs if pair.images.is_dir() and list_images(pair.images)]


def pair_files(
    folders: Sequence[FolderPair], list_labels: Callable[[Path], list[Path]], findings: Findings
) -> list[FilePair]:
    """One pair for every image, even one without a label. Warns of every file that is left out."""
    pairs: list[FilePair] = []
    label_files = [list_labels(f.labels) if f.labels.is_dir() else [] for f in folders]
    uploaded = named_by_label_studio([label.stem for labels in label_files for label in labels])
    for folder, labels in zip(folders, label_files, strict=True):
        images = sorted(set(list_images(folder.images)) - set(labels))
        superseded = preferred_versions(images) | preferred_versions(labels)
        findings.warn_of(
            "these files are left out, because a file of the same stem in another format is read",
            superseded,
            count=True,
        )
        images, labels = ([p for p in paths if p not in superseded] for paths in (images, labels))
        found = match_stems(images, labels, uploaded=uploaded)
        for image in images:
            own = tuple(found.get(image, ()))
            pairs.append(FilePair(folder.split, image, own, tentative=any(map(is_secondary, own))))
        uses = Counter(label for matches in found.values() for label in matches)
        for image, matches in found.items():
            if len(matches) > 1 or uses[matches[0]] > 1:
                findings.problem(
                    f"{findings.name(image)} fits {findings.names(matches)}"
                    + ("." if len(matches) > 1 else ", and so does another image."),
                    "Rename or remove files, so that one image and one label share a stem.",
                )
        findings.warn_of(ORPHAN_LABELS, (label for label in labels if label not in uses))
        findings.warn_of(
            "these pictures are left out, until they are converted to PNG or JPEG",
            list_unsupported_images(folder.images),
        )
    read = {path for folder in folders for path in (folder.images, folder.labels)}
    nearby = {other for f in folders for other in _nearby_folders(f.images, findings.root)}
    unread = (folder for folder in sorted(nearby - read) if _has_images(folder))
    findings.warn_of("the images in these folders are left out", unread)
    return _without_previews(pairs, findings)


def match_stems(
    images: list[Path], labels: list[Path], *, uploaded: bool = False
) -> dict[Path, list[Path]]:
    """The labels of each image that has any. Preferred formats and closer spellings match first.

    `uploaded` says that Label Studio named the labels.
    """
    stem = attrgetter("stem")
    # How to spell an image and a label, so that the two are equal if they belong together.
    spellings: list[tuple[Callable[[Path], str], Callable[[Path], str]]] = [
        (attrgetter("name"), stem),  # a.jpg, a.jpg.png
        (stem, stem),
        (folded_stem, folded_stem),
        (folded_stem, _without_role_suffix),  # a.jpg, a_mask.png
        (folded_stem, _without_role_prefix),  # a.jpg, mask_a.png
        (_without_role_suffix, _without_role_suffix),  # a_img.jpg, a_gt.png
        (_without_role_prefix, _without_role_prefix),  # image-1.jpg, target-1.png
    ]
    if uploaded:  # road 1.jpg, 1a2b3c4d-road_1.txt
        spellings.append((lambda image: upload_name(image.stem), _without_hash))
    found: dict[Path, list[Path]] = {}
    preferred = [list(filterfalse(is_secondary, paths)) for paths in (images, labels)]
    rounds = [preferred] + [[images, labels]] * (preferred != [images, labels])
    for (some_images, some_labels), (spell_image, spell_label) in product(rounds, spellings):
        taken = {label for matches in found.values() for label in matches}
        free = defaultdict(list)
        for label in some_labels:
            if label not in taken:
                free[spell_label(label)].append(label)
        for image in some_images:
            if image not in found and spell_image(image) in free:
                found[image] = free[spell_image(image)]
    return found


def _without_role_suffix(path: Path) -> str:
    return _ROLE_SUFFIX.sub("", folded_stem(path))


def _without_role_prefix(path: Path) -> str:
    return _ROLE_PREFIX.sub("", folded_stem(path))


def _without_hash(path: Path) -> str:
    """A file that Label Studio did not name gets `/`, which no image's stem can equal."""
    return without_upload_hash(path.stem) if has_hash_prefix(path.stem) else "/"


def _without_previews(pairs: list[FilePair], findings: Findings) -> list[FilePair]:
    """Drops unlabelled GIFs, and images in a secondary format in which no image has a label."""
    labelled_formats = {pair.image.suffix.lower() for pair in pairs if pair.labels} - {".gif"}
    unlabelled = (pair.image for pair in pairs if not pair.labels and is_secondary(pair.image))
    previews = {image for image in unlabelled if image.suffix.lower() not in labelled_formats}
    findings.warn_of("these pictures have no label, and are left out", sorted(previews), count=True)
    return [pair for pair in pairs if pair.image not in previews]


def _nearby_folders(images: Path, root: Path) -> Iterator[Path]:
    """Its subfolders, and those placed like a split, as `extra/images` beside `train/images`."""
    yield from subfolders(images).values()
    parts = images.relative_to(root).parts
    for index, part in enumerate(parts):
        if part.lower() in SPLIT_ALIASES:
            for other in subfolders(root.joinpath(*parts[:index])).values():
                yield other.joinpath(*parts[index + 1 :])


def _has_images(folder: Path) -> bool:
    """False for a folder that the user may not read, such as a drive's `lost+found`."""
    return os.access(folder, os.R_OK) and folder.is_dir() and bool(list_images(folder))
