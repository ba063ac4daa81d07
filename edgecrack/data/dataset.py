"""Opening a dataset: detect its format, read and check every file, and split it."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from edgecrack.data.corrections import merge_corrections
from edgecrack.data.crack_values import CrackValues
from edgecrack.data.files.metadata import read_metadata
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.files.paths import is_secondary
from edgecrack.data.findings import Findings, Purpose, format_list
from edgecrack.data.formats import FORMATS, detect_format, not_a_dataset_error
from edgecrack.data.labels.context import LabelContext
from edgecrack.data.provenance import Provenance
from edgecrack.data.samples import FileSample, ImageInfo, read_files, read_image_info
from edgecrack.data.splits.assignment import SplitItem, Splits, apply_split_file, assign_splits
from edgecrack.data.splits.near_duplicates import warn_of_near_duplicates
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Mask, RgbImage, Size
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)


class Sample(Protocol):
    @property
    def name(self) -> str:
        """Unique in its dataset. For a file, the image's POSIX path from the dataset's root."""

    def read(self) -> tuple[RgbImage, Mask]:
        """The upright image and its crack mask, at the same size. The caller owns both."""


@dataclass(frozen=True)
class Dataset:
    name: str
    root: Path | None
    """None for rendered roads."""
    format: str
    licence: str | None
    split_origin: str
    """`folders`, `split file` or `seeded`; the first two may end in `, seeded validation`."""
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]
    test: tuple[Sample, ...]
    model_labelled: frozenset[str] = frozenset()
    """The names of the samples whose label is a model's, and that no person has checked."""


@dataclass(frozen=True)
class Inspection:
    """Everything that reading a dataset found, whether or not the dataset can be used."""

    format: str
    licence: str | None
    split_origin: str
    splits: dict[str, list[str]]
    """The names of the samples in each split."""
    samples: dict[str, FileSample]
    """By name. If there are problems, some are missing or wrong."""
    images: dict[Path, ImageInfo]
    model_labelled: frozenset[str]
    findings: Findings


def open_dataset(
    root: Path,
    *,
    seed: int,
    split_file: Path | None = None,
    crack_values: CrackValues | None = None,
    for_training: bool = True,
) -> Dataset:
    """Reads every image and label once, and raises one error that lists all problems.

    A dataset that is not `for_training` needs neither a training split nor any cracks.
    """
    purpose: Purpose = "train" if for_training else "eval"
    found = inspect_dataset(
        root, purpose, seed=seed, split_file=split_file, crack_values=crack_values
    )
    found.findings.raise_problems()
    return Dataset(
        name=found.findings.root.name,
        root=found.findings.root,
        format=found.format,
        licence=found.licence,
        split_origin=found.split_origin,
        model_labelled=found.model_labelled,
        **{split: tuple(found.samples[n] for n in names) for split, names in found.splits.items()},
    )


def split_names(dataset: Dataset) -> dict[str, list[str]]:
    """The sample names of each split. Saved as JSON, this is a split file for the same split."""
    splits = {"train": dataset.train, "val": dataset.val, "test": dataset.test}
    return {split: [sample.name for sample in samples] for split, samples in splits.items()}


def inspect_dataset(
    root: Path,
    purpose: Purpose,
    *,
    seed: int,
    split_file: Path | None,
    crack_values: CrackValues | None,
) -> Inspection:
    """Logs the warnings and returns the problems. Raises only if no image can be found."""
    # Not resolve(): the user knows a linked folder by the link's own name.
    findings = Findings(root := Path(os.path.normpath(root.absolute())), purpose)
    try:
        return _inspect(
            findings, seed=seed, split_file=split_file, crack_values=crack_values or frozenset()
        )
    except OSError as error:
        raise EdgecrackError(
            f"{error.filename or root} cannot be read: {error.strerror}."
        ) from error
    finally:
        for warning in findings.warnings:
            log.warning(warning)


def _inspect(
    findings: Findings, *, seed: int, split_file: Path | None, crack_values: CrackValues
) -> Inspection:
    root = findings.root
    if not root.is_dir():
        found = "is a file, not a folder" if root.exists() else "does not exist"
        raise not_a_dataset_error(root, found)
    licence = read_metadata(root).licence
    name, pairs = detect_format(root, findings)
    pairs, proposed = merge_corrections(name, pairs, findings)
    pairs, items = _select_images(pairs, split_file, findings)
    items = _add_provenance(items, pairs, proposed, findings)

    images = dict(read_files([pair.image for pair in pairs], read_image_info, "images", findings))
    labels = FORMATS[name].read_labels(pairs, LabelContext(images, crack_values, findings))
    for index, item in enumerate(items):
        if image := images.get(root / item.name):
            item = replace(item, digest=image.digest, fingerprint=image.fingerprint)
        label = labels.get(root / item.name)
        items[index] = replace(item, has_cracks=bool(label and label.has_cracks))

    origin = "split file" if split_file else "folders"
    splits, origin = assign_splits(items, origin, seed=seed, findings=findings)
    # After another problem, the cracks may be in the labels that could not be read.
    if findings.purpose != "eval" and not findings.problems and splits["train"]:
        _check_for_cracks(splits, crack_values, findings)
    if origin == "seeded" and (root / "train.txt").is_file():
        findings.warn(
            "train.txt is not read, so the images are split at random. "
            "Pass --split-file to choose the split"
        )
    warn_of_near_duplicates(splits, findings)
    if findings.purpose != "eval":  # `eval` counts among the images that it scores.
        _warn_of_model_labels(splits, findings)

    samples = [FileSample(findings.name(image), image, label) for image, label in labels.items()]
    licences = {p.annotation.licence for p in pairs if p.annotation and p.annotation.licence}
    return Inspection(
        format=name,
        licence=licence or "; ".join(sorted(licences)) or None,
        split_origin=origin,
        splits={split: [item.name for item in some] for split, some in splits.items()},
        samples={sample.name: sample for sample in samples},
        images=images,
        model_labelled=frozenset(item.name for item in items if item.model_labelled),
        findings=findings,
    )


def _select_images(
    pairs: list[FilePair], split_file: Path | None, findings: Findings
) -> tuple[list[FilePair], list[SplitItem]]:
    """The pairs to read, and the images to split. A split file overrides the dataset's lists."""
    by_name = {findings.name(pair.image): pair for pair in pairs}
    items = [SplitItem(name, pair.split, digest=name) for name, pair in by_name.items()]
    if split_file is None:
        unlisted = [name for name, pair in by_name.items() if pair.unlisted]
        findings.warn_of("images that are in no image list are left out", unlisted, count=True)
        if len(unlisted) == len(pairs):
            found = "holds no labelled image that is in one of its image lists"
            raise not_a_dataset_error(findings.root, found)
        items = [item for item in items if not by_name[item.name].unlisted]
        return [by_name[item.name] for item in items], items
    items = apply_split_file(split_file, items, findings)
    chosen = {by_name[item.name].image for item in items}
    # The other labels are read too, because the whole dataset decides which values mean crack.
    pairs = [p for p in pairs if p.image in chosen or not (p.unlisted or is_secondary(p.image))]
    return pairs, items


def _add_provenance(
    items: list[SplitItem],
    pairs: list[FilePair],
    proposed: dict[Path, Provenance],
    findings: Findings,
) -> list[SplitItem]:
    by_name = {item.name: item for item in items}
    for pair in pairs:
        if (found := proposed.get(pair.image)) and (name := findings.name(pair.image)) in by_name:
            by_name[name] = replace(
                by_name[name],
                position=(found.source, found.frame),
                model_labelled=bool(pair.annotation and found.is_model_labelled(pair.annotation)),
            )
    return list(by_name.values())


def _warn_of_model_labels(splits: Splits, findings: Findings) -> None:
    counts = {split: sum(item.model_labelled for item in items) for split, items in splits.items()}
    if not (total := sum(counts.values())):
        return
    where = format_list(f"{count} in {split}" for split, count in counts.items() if count)
    effect = "Training on them repeats the model's mistakes"
    if total > counts["train"]:
        effect += ", and scores on them measure only agreement with that model"
    findings.warn(
        f"{total} of {sum(map(len, splits.values()))} labels are still model-labelled ({where}). "
        f"{effect}. Correct them, or mark them as checked"
    )


def _check_for_cracks(splits: Splits, crack_values: CrackValues, findings: Findings) -> None:
    train, val = splits["train"], splits["val"]
    if not any(item.has_cracks for item in train):
        values = format_list(sorted(crack_values, key=lambda v: (isinstance(v, str), v)))
        findings.problem(
            f"The labels of the {len(train)} training images mark no crack"
            f"{f' with --crack-values {values}' if values else ''}.",
            "Add images with labelled cracks, or say what means crack with --crack-values.",
        )
    elif val and not any(item.has_cracks for item in val):
        findings.warn(
            "no validation image has a crack, so validation measures only false positives"
        )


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
    """A dataset of synthetic roads. One in seven is uncracked, and no two seeds share a road.

    Every second road is rendered at twice the size, so that it has hairline cracks once resized.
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
        format="rendered",
        licence="MIT",
        split_origin="seeded",
        train=samples[2 * held_out :],
        val=samples[:held_out],
        test=samples[held_out : 2 * held_out],
    )
