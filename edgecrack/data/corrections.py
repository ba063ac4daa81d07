"""Finding a person's corrections of proposed frames, whichever tool has saved them.

An ordinary dataset has one format. A folder from `data propose` starts with LabelMe files, and may
gain CVAT's export. Reading only the first would train on the model's own masks and ignore the
corrections, so every label of a frame is either compared with the others or reported.
"""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from edgecrack.data.files.image_index import MAX_FOLDER_DEPTH, ImageIndex, find_annotation_files
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.files.paths import SPLIT_ALIASES, list_files, split_in_path, walk_folders
from edgecrack.data.findings import Findings
from edgecrack.data.formats import FORMATS
from edgecrack.data.labels.annotations import read_annotations
from edgecrack.data.provenance import Provenance, read_provenance, shapes_digest
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import IMAGE_ERRORS, open_image

OWN_ARCHIVE_COMMENT = b"Written by edgecrack data propose"
_LABEL_DEPTH = 2
"""How many folders down an export is looked for."""

_EXPORT_FILE = "annotations.xml"
_MAX_MASK_COLOURS = 32


def merge_corrections(
    name: str, pairs: list[FilePair], findings: Findings
) -> tuple[list[FilePair], dict[Path, Provenance]]:
    """The pairs to read, and the provenance of the proposed frames among their images.

    `pairs` are what the detected format, `name`, has found.
    """
    proposed = {pair.image: found for pair in pairs if (found := read_provenance(pair.image))}
    if not proposed:
        return pairs, {}
    every = list(pairs)
    if FORMATS[name].read_labels is read_annotations:
        if others := _pairs_of_other_formats(name, findings):
            every += others
            # So far they only name images that this format has no label for, and another may have.
            findings.warnings.clear()
            images = {pair.image for pair in every}
            ImageIndex(findings.root).warn_of_unused(images, "images without a label", findings)
    else:
        findings.warn(
            f"the {name} format does not show which labels are still model-labelled, so all count "
            "as a person's. LabelMe's files and \"CVAT for images\" do show it"
        )
    _report_unread_labels(every, {image.stem for image in proposed}, findings)
    _report_packed_exports(findings)
    _report_buried_exports(findings)

    versions: dict[object, list[FilePair]] = defaultdict(list)
    for pair in every:
        if pair.image not in proposed and (found := read_provenance(pair.image)):
            proposed[pair.image] = found
        # An export may bring its own copy of the image.
        key = (pair.image.stem, proposed[pair.image]) if pair.image in proposed else pair.image
        versions[key].append(_without_accidental_split(pair, findings.root))
    return [_choose_version(each, proposed, findings) for each in versions.values()], proposed


def is_own_archive(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == OWN_ARCHIVE_COMMENT
    return False


def _pairs_of_other_formats(name: str, findings: Findings) -> list[FilePair]:
    pairs = []
    for other, dataset_format in FORMATS.items():
        if other != name and dataset_format.read_labels is read_annotations:
            own = Findings(findings.root, findings.purpose)
            pairs += dataset_format.find_pairs(findings.root, own)
            # Its warnings are dropped: they call the frames that it does not list "left out".
            known = {problem for problems in findings.problems.values() for problem in problems}
            for remedy, problems in own.problems.items():
                for problem in problems:
                    if problem not in known:
                        findings.problem(problem, remedy)
    return pairs


def _without_accidental_split(pair: FilePair, root: Path) -> FilePair:
    """An export's folder is named after its project, and `road-test` is no test split."""
    export = pair.labels[0] if pair.labels else pair.image
    is_accident = (
        export.name == _EXPORT_FILE
        and export.parent.name.lower() not in SPLIT_ALIASES
        and pair.split == split_in_path(export, root)
    )
    return replace(pair, split=None) if is_accident else pair


def _choose_version(
    versions: Sequence[FilePair], proposed: Mapping[Path, Provenance], findings: Findings
) -> FilePair:
    """A correction comes first, then a label that was only checked, and last the model's."""
    first, provenance = versions[0], proposed.get(versions[0].image)
    if len(versions) == 1:
        return first
    edits = {
        digest: pair
        for pair in versions
        if pair.annotation
        if (digest := shapes_digest(pair.annotation)) != (provenance and provenance.polygons_sha256)
    }
    if len(edits) > 1:
        files = findings.names(pair.labels[0] for pair in edits.values())
        findings.problem(
            f"{findings.name(first.image)} was corrected differently in {files}.",
            "Keep one correction of each frame: delete its LabelMe file, or move an export away.",
        )
    checked = (pair for pair in versions if pair.annotation and pair.annotation.checked)
    best = next(iter(edits.values()), None) or next(checked, first)
    # The first image keeps its name, which a model's split.json may hold.
    return replace(best, image=first.image, split=best.split or first.split)


def _report_unread_labels(pairs: Sequence[FilePair], stems: set[str], findings: Findings) -> None:
    read = {path for pair in pairs for path in (pair.image, *pair.labels)}
    unread = [
        path
        for folder in walk_folders(findings.root, _LABEL_DEPTH)
        if not (folder.parent / "frames.csv").exists()  # The masks of a run are no labels.
        for path in sorted(folder.iterdir())
        if path.stem in stems and path not in read and _may_be_a_label(path)
    ]
    # A file that cannot be read is in no pair either, and has been reported.
    if unread and not findings.problems:
        findings.problem(
            f"These labels are in a second format, and not read: {findings.names(unread)}.",
            'Move one of the two out of the folder. From CVAT, export as "CVAT for images".',
        )


def _may_be_a_label(path: Path) -> bool:
    """A PNG file with a frame's name may also be the photograph that it was made from."""
    if path.suffix.lower() == ".png":
        with suppress(EdgecrackError, *IMAGE_ERRORS), open_image(path) as stored:
            return stored.getcolors(_MAX_MASK_COLOURS) is not None
    return path.suffix.lower() in (".json", ".txt", ".xml")


def _report_buried_exports(findings: Findings) -> None:
    read = find_annotation_files(findings.root, ".xml")
    for folder in walk_folders(findings.root, MAX_FOLDER_DEPTH):
        if (path := folder / _EXPORT_FILE).is_file() and path not in read:
            findings.problem(
                f"{findings.name(path)} lies too deep to be read.",
                "Move it into a folder directly below the dataset's, such as round-2.",
            )


def _report_packed_exports(findings: Findings) -> None:
    folders = walk_folders(findings.root, _LABEL_DEPTH)
    archives = [p for f in folders for p in list_files(f, ".zip") if not is_own_archive(p)]
    if not archives:
        return
    unpacked = {zlib.crc32(path.read_bytes()) for f in folders for path in list_files(f, ".xml")}
    for path in archives:
        try:
            with zipfile.ZipFile(path) as archive:
                checksum = archive.getinfo(_EXPORT_FILE).CRC
        except (KeyError, zipfile.BadZipFile):
            findings.warn(f"{findings.name(path)} is not read. If it holds labels, unpack it")
            continue
        if checksum not in unpacked:
            findings.problem(
                f"{findings.name(path)} holds labels from CVAT that are not unpacked.",
                "Unpack each round's newest export into a folder of its own in this one, such as "
                "round-2, and move that round's older exports away.",
            )
