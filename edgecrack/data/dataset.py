"""Opening a folder of labelled images: recognised, checked and split before any training."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.files.description import Description, read_description
from edgecrack.data.files.image_index import folders_below
from edgecrack.data.files.pairs import FilePair, is_secondary
from edgecrack.data.findings import Findings, Purpose, listing
from edgecrack.data.formats import FORMATS
from edgecrack.data.samples import FileSample, Photo, read_photos
from edgecrack.data.splits.assignment import Entry, split
from edgecrack.data.splits.near_duplicates import near_duplicates
from edgecrack.data.splits.split_file import apply_split_file
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Mask, RgbImage, Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import list_images

log = logging.getLogger(__name__)


class Sample(Protocol):
    @property
    def name(self) -> str:
        """Unique in its dataset. For a file, the image's POSIX path from the dataset's root."""

    def read(self) -> tuple[RgbImage, Mask]:
        """The upright image and its cracks, at one size. The caller owns both."""


@dataclass(frozen=True)
class Dataset:
    name: str
    root: Path | None
    """None for a rendered set."""
    layout: str
    licence: str | None
    split_origin: str
    """`folders`, `split file` or `seeded`; the first two may end in `, seeded validation`."""
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    test: tuple[Sample, ...]


@dataclass(frozen=True)
class Inspection:
    layout: str
    licence: str | None
    split_origin: str
    parts: dict[str, list[Entry]]
    samples: dict[str, FileSample]
    """By name. With problems, some are missing or wrong."""
    photos: dict[Path, Photo]
    findings: Findings


def open_dataset(
    root: Path,
    *,
    seed: int,
    split_file: Path | None = None,
    crack_values: CrackValues | None = None,
    for_training: bool = True,
) -> Dataset:
    """Reads every image and label once, and raises one error that lists all that is wrong.

    A set that is not for training needs no training part, and no cracks.
    """
    found = inspect(root, seed, split_file, crack_values, "train" if for_training else "eval")
    found.findings.raise_problems()
    train, val, test = (
        tuple(found.samples[entry.name] for entry in found.parts[part])
        for part in ("train", "val", "test")
    )
    root = found.findings.root
    return Dataset(
        root.name, root, found.layout, found.licence, found.split_origin, train, val, test
    )


def inspect(
    root: Path,
    seed: int,
    split_file: Path | None,
    crack_values: CrackValues | None,
    purpose: Purpose,
) -> Inspection:
    """Logs the warnings and keeps the problems. Raises only if no image can be found."""
    # Not resolve(): a link's own name is the one that the user knows.
    findings = Findings(root := Path(os.path.normpath(root.absolute())), purpose)
    try:
        return _inspect(root, seed, split_file, crack_values, findings)
    except OSError as error:
        raise EdgecrackError(
            f"{error.filename or root} cannot be read: {error.strerror}."
        ) from error
    finally:
        for warning in findings.warnings:
            log.warning(warning)


def split_names(dataset: Dataset) -> dict[str, list[str]]:
    """As JSON, this is a split file that gives the same split again."""
    parts = {"train": dataset.train, "val": dataset.val, "test": dataset.test}
    return {part: [sample.name for sample in samples] for part, samples in parts.items()}


def _inspect(
    root: Path,
    seed: int,
    split_file: Path | None,
    crack_values: CrackValues | None,
    findings: Findings,
) -> Inspection:
    if not root.is_dir():
        raise _not_a_dataset(root, "is a file, not a folder" if root.exists() else "does not exist")
    description = read_description(root)
    layout, pairs = _recognise(root, description, findings)
    pairs, entries = _choose(pairs, split_file, findings)
    photos = read_photos(pairs, findings)
    labels = FORMATS[layout].read_labels(pairs, photos, description, crack_values, findings)
    for at, entry in enumerate(entries):
        photo, label = photos.get(root / entry.name), labels.get(root / entry.name)
        digest = photo.digest if photo else entry.name
        entries[at] = replace(entry, digest=digest, has_cracks=bool(label and label.has_cracks))
    parts, origin = split(entries, "split file" if split_file else "folders", seed, findings)
    # After another problem, the cracks may be in the labels that could not be read.
    if not findings.problems and parts["train"]:
        _check_cracks(parts, crack_values, findings)
    if origin == "seeded" and (root / "train.txt").is_file():
        findings.warn("train.txt is not read, so the split is seeded. A --split-file sets another")
    _warn_of_lookalikes(parts, photos, findings)
    samples = {
        findings.name(image): FileSample(findings.name(image), image, labelled.label)
        for image, labelled in labels.items()
    }
    licences = sorted({p.drawing.licence for p in pairs if p.drawing and p.drawing.licence})
    licence = description.licence or "; ".join(licences) or None
    return Inspection(layout, licence, origin, parts, samples, photos, findings)


def _choose(
    pairs: list[FilePair], split_file: Path | None, findings: Findings
) -> tuple[list[FilePair], list[Entry]]:
    """What to read, and what to split. A split file overrules the layout's own lists."""
    named = {findings.name(pair.image): pair for pair in pairs}
    entries = [Entry(name, pair.part, name, False) for name, pair in named.items()]
    if split_file is None:
        others = [name for name, pair in named.items() if pair.unlisted]
        findings.warn(f"images that no list names are left out ({len(others)})", others)
        if len(others) == len(pairs):
            raise _not_a_dataset(findings.root, "holds no labelled image that its lists name")
        entries = [entry for entry in entries if not named[entry.name].unlisted]
        return [named[entry.name] for entry in entries], entries
    entries = apply_split_file(split_file, entries, findings)
    chosen = {named[entry.name].image for entry in entries}
    # The other labels are read too, because the whole set decides what means crack.
    pairs = [p for p in pairs if p.image in chosen or not (p.unlisted or is_secondary(p.image))]
    return pairs, entries


def _check_cracks(
    parts: dict[str, list[Entry]], crack_values: CrackValues | None, findings: Findings
) -> None:
    if not any(entry.has_cracks for entry in parts["train"]):
        values = listing(sorted(crack_values or (), key=lambda v: (isinstance(v, str), v)))
        findings.training_problem(
            f"The labels of the {len(parts['train'])} training images mark no crack"
            f"{f' with --crack-values {values}' if values else ''}.",
            "Add images with labelled cracks, or say what means crack with --crack-values.",
        )
    elif (
        findings.purpose != "eval" and parts["val"] and not any(e.has_cracks for e in parts["val"])
    ):
        findings.warn("no validation image has a crack, so validation shows false alarms only")


def _warn_of_lookalikes(
    parts: dict[str, list[Entry]], photos: dict[Path, Photo], findings: Findings
) -> None:
    """Images with the very same pixels are a problem, which the split has reported."""
    prints = [
        {
            (part, e): photos[path].fingerprint
            for e in some
            if (path := findings.root / e.name) in photos
        }
        for part, some in parts.items()
    ]
    alike = [
        f"{first.name} ({first_part}) is like {second.name} ({second_part})"
        for (first_part, first), (second_part, second) in near_duplicates(prints)
        if first.digest != second.digest
    ]
    findings.warn(
        f"turned, resized or recompressed copies in two parts flatter a model ({len(alike)})", alike
    )


def _recognise(
    root: Path, description: Description, findings: Findings
) -> tuple[str, list[FilePair]]:
    fallback = None
    for name, layout in FORMATS.items():
        pairs = layout.find_pairs(root, description, notes := Findings(root, findings.purpose))
        if any(pair.labels and not pair.tentative for pair in pairs):
            findings.add(notes)
            return name, pairs
        if pairs:
            fallback = fallback or (name, pairs, notes)
        elif not fallback:
            findings.add(notes)
            findings.raise_problems()
    if fallback:
        findings.add(fallback[2])
        return fallback[:2]
    content = listing(
        path.name + "/" * path.is_dir()
        for path in sorted(root.iterdir())
        if not path.name.startswith(".")
    )
    if not content:
        raise _not_a_dataset(root, "is empty")
    found = f"holds {content}, but no labelled images in a known layout"
    if any(root.glob("*_pre.*")):
        found += " (saved predictions go to `eval --predictions`)"
    if (root / "labels").is_dir() and not any(map(list_images, folders_below(root, 3))):
        found += " (if the labels were exported without their images, copy those into images/)"
    if entries := description.paths.get("train"):
        found += f" ({description.file_name} gives {entries[0].removeprefix('./')} for train)"
    raise _not_a_dataset(root, found)


def _not_a_dataset(root: Path, found: str) -> EdgecrackError:
    layouts = "".join(f"\n  {layout.LOOKS_FOR}" for layout in FORMATS.values())
    return EdgecrackError(f"{root} {found}. Name a folder that holds one of these:{layouts}")


# Rendered roads as a dataset, for when no photographs are at hand.


@dataclass(frozen=True)
class RenderedSample:
    seed: int
    size: Size
    cracked: bool = True

    @property
    def name(self) -> str:
        return f"rendered-{self.seed}"

    def read(self) -> tuple[RgbImage, Mask]:
        return render_road(self.seed, self.size, cracked=self.cracked)


def rendered_dataset(seed: int, images: int = 200, size: Size = Size(512, 320)) -> Dataset:  # noqa: B008
    """One road in seven is sound, and no two seeds share a road.

    Every other one is drawn at twice the size, so that shrinking gives it hairlines.
    """
    sizes = size, Size(2 * size.width, 2 * size.height)
    samples = tuple(
        RenderedSample((seed + 1) * 1_000_000 + index, sizes[index % 2], cracked=index % 7 != 6)
        for index in range(images)
    )
    held_out = max(1, images // 10)
    return Dataset(
        name="rendered roads",
        root=None,
        layout="rendered",
        licence="MIT",
        split_origin="seeded",
        train=samples[2 * held_out :],
        val=samples[:held_out],
        test=samples[held_out : 2 * held_out],
    )
