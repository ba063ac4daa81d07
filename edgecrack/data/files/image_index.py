"""Finding the images that label files name, as those of COCO, CVAT and Label Studio do."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from edgecrack.data.crack_values import normalise_name
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.files.paths import (
    base_name,
    common_tail_length,
    is_secondary,
    list_files,
    named_by_label_studio,
    path_parts,
    split_in_path,
    upload_name,
    url_path,
    walk_folders,
    without_upload_hash,
)
from edgecrack.data.findings import Findings
from edgecrack.data.shapes import Annotation
from edgecrack.io.text_files import SizeLimit
from edgecrack_runtime.sources.listing import IMAGE_SUFFIXES, list_images

JSON_LIMIT = SizeLimit(2000, "a COCO or Label Studio file")
MAX_FOLDER_DEPTH = 12

_LABEL_FOLDERS = ("annotations", "labels")


@dataclass(frozen=True)
class AnnotationFile:
    """A label file that describes many images, or the share of it that belongs to one split."""

    path: Path
    split: str | None
    annotations: list[tuple[str, Annotation]]
    """Each with the path of its image, as the file writes it."""


class ImageIndex:
    """Every image below a folder, by name. Nothing outside the folder can be found."""

    def __init__(self, root: Path) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._by_upload: dict[str, list[Path]] = defaultdict(list)
        for folder in walk_folders(root, MAX_FOLDER_DEPTH):
            for image in list_images(folder):
                self._by_name[normalise_name(image.name)].append(image)
                self._by_stem[normalise_name(image.stem)].append(image)
                self._by_upload[upload_name(image.name)].append(image)
        self._downloaded = named_by_label_studio([image.name for image in self])

    def __iter__(self) -> Iterator[Path]:
        return (image for images in self._by_name.values() for image in images)

    def with_stem(self, stem: str) -> list[Path]:
        return self._by_stem.get(normalise_name(stem), [])

    def find(self, written: str, *, uploaded: bool = False) -> list[Path]:
        """The images that a path may mean. Label Studio writes a URL, and CVAT a frame's stem."""
        # The URL may be percent-encoded as a whole.
        paths = written, unquote(written).rpartition("?d=")[2], url_path(written)
        name, served, in_url = map(base_name, paths)
        uploads = self._by_upload if uploaded or self._downloaded else {}
        return (
            self._by_name.get(normalise_name(name))
            or self._by_name.get(normalise_name(served))
            or self._by_name.get(normalise_name(in_url))
            or uploads.get(upload_name(in_url))
            or uploads.get(without_upload_hash(in_url))
            or ([] if Path(name).suffix.lower() in IMAGE_SUFFIXES else self.with_stem(name))
        )

    def warn_of_unused(self, used: Collection[Path], subject: str, findings: Findings) -> None:
        """Names the other images in the folders of the used ones."""
        folders = {image.parent for image in used}
        unused = (findings.name(i) for i in self if i.parent in folders and i not in used)
        findings.warn_of(f"{subject} are left out", sorted(unused), count=True)


def find_annotation_files(root: Path, suffix: str) -> list[Path]:
    """Searches one folder deep, or two if either of them is `annotations/` or `labels/`."""

    def is_searched(parts: tuple[str, ...]) -> bool:
        return len(parts) < 2 or any(part.lower() in _LABEL_FOLDERS for part in parts)

    folders = (f for f in walk_folders(root, 2) if is_searched(f.relative_to(root).parts))
    return [path for folder in folders for path in list_files(folder, suffix)]


def pair_annotations(files: list[AnnotationFile], tool: str, findings: Findings) -> list[FilePair]:
    """Finds the image of each annotation. `tool` is the format's name in messages."""
    if not files:
        return []
    index, pairs = ImageIndex(findings.root), dict[Path, FilePair]()
    split_files = {file.path for file in files if file.split}
    for file in sorted(files, key=lambda file: file.split is None):
        name, own = findings.name(file.path), _pair_file(file, index, tool=tool, findings=findings)
        repeated = [pairs[image] for image in own if image in pairs]
        # Tools that divide a file into splits leave the undivided file beside them.
        is_undivided = repeated and file.path not in split_files
        if is_undivided and all(pair.labels[0] in split_files for pair in repeated):
            findings.warn(f"{name} is left out, because the files of the splits list its images")
            continue
        for pair in repeated:
            first = findings.name(pair.labels[0])
            where = f"two subsets of {name}" if first == name else f"both {first} and {name}"
            findings.problem(
                f"{findings.name(pair.image)} is in {where}.",
                f"List each image in one {tool} file, and move older files out of the folder.",
            )
        pairs = own | pairs
    index.warn_of_unused(pairs, f"images that no {tool} file lists", findings)
    return [pairs[image] for image in sorted(pairs)]


def best_matches(images: list[Path], rank: Callable[[Path], tuple[object, ...]]) -> list[Path]:
    """The images with the highest rank. A preferred image format breaks a tie."""
    if len(images) < 2:
        return images
    ranks = [(rank(image), not is_secondary(image)) for image in images]
    best = max(ranks)
    return [image for image, each in zip(images, ranks, strict=True) if each == best]


def describe_mismatch(file: Path, written: str, found: Sequence[Path], findings: Findings) -> str:
    """The problem of a label file whose image path fits no image, or several."""
    outcome = f"fits {findings.names(found)}" if found else "is not in the folder"
    return f"{findings.name(file)} names {written!r}, which {outcome}."


def _pair_file(
    file: AnnotationFile, index: ImageIndex, *, tool: str, findings: Findings
) -> dict[Path, FilePair]:
    pairs: dict[Path, FilePair] = {}
    written_as: dict[Path, str] = {}
    root, name, joined = findings.root, findings.name(file.path), set()
    remedy = f"Put each image in the dataset's folder, under the path that the {tool} file gives."
    names = [base_name(written) for written, _ in file.annotations]
    uploaded = tool == "Label Studio" or named_by_label_studio(names)
    for written, annotation in file.annotations:
        rank = partial(_rank_image, file=file, written=written, root=root)
        found = best_matches(index.find(written, uploaded=uploaded), rank)
        if len(found) != 1:
            findings.problem(describe_mismatch(file.path, written, found, findings), remedy)
        elif written_as.setdefault(image := found[0], written) != written:
            findings.problem(
                f"{name} names {written!r} and {written_as[image]!r}, "
                f"and only {findings.name(image)} fits both.",
                remedy,
            )
        else:
            if image in pairs and (earlier := pairs[image].annotation):
                annotation = replace(earlier, shapes=earlier.shapes + annotation.shapes)
                joined.add(findings.name(image))
            split = file.split or split_in_path(image.parent, root)
            pairs[image] = FilePair(split, image, (file.path,), annotation=annotation)
    findings.warn_of(f"{name} lists these images twice, so their shapes are joined", sorted(joined))
    return pairs


def _rank_image(
    image: Path, *, file: AnnotationFile, written: str, root: Path
) -> tuple[object, ...]:
    """How well one of several images of the same name fits the file, strongest criterion first."""
    folder, home = image.parent.relative_to(root), file.path.parent
    if home.name.lower() in _LABEL_FOLDERS and home != root:
        home = home.parent
    split, stem = split_in_path(folder), normalise_name(file.path.stem)
    return (
        file.split is None or split in (file.split, None),
        image.is_relative_to(home),
        # Only the folders are compared, because the names may differ by a hash or a suffix.
        common_tail_length(image.parent, path_parts(written)[:-1]),
        file.split is not None and split == file.split,
        # `instances_day2.json` prefers the images in a folder `day2`.
        any(stem.endswith(f"_{normalise_name(part)}") for part in folder.parts),
        not any(re.search("mask|label|annot|visual", part.lower()) for part in folder.parts),
        image.parent in (home, home / "images"),
        base_name(written) == image.name,
    )
