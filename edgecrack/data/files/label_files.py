"""Label files that list many images, as those of COCO, CVAT and Label Studio do."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from edgecrack.data.crack_values import plain_name
from edgecrack.data.files.image_index import (
    ImageIndex,
    best_of,
    folders_below,
    shared_end,
    steps_of,
)
from edgecrack.data.files.pairs import FilePair, is_export, list_files, part_named_in
from edgecrack.data.findings import Findings, listing
from edgecrack.data.shapes import Drawing

_LABEL_FOLDERS = ("annotations", "labels")


@dataclass(frozen=True)
class LabelFile:
    """Or what a file lists of one part."""

    path: Path
    part: str | None
    drawings: list[tuple[str, Drawing]]
    """Each with its image's path, as written."""


def find_label_files(root: Path, suffix: str) -> list[Path]:
    """At the top, one folder down, or in its `annotations/` or `labels/`."""

    def is_searched(steps: tuple[str, ...]) -> bool:
        return len(steps) < 2 or any(step.lower() in _LABEL_FOLDERS for step in steps)

    folders = (f for f in folders_below(root, 2) if is_searched(f.relative_to(root).parts))
    return [path for folder in folders for path in list_files(folder, suffix)]


def pair_up(files: list[LabelFile], tool: str, findings: Findings) -> list[FilePair]:
    """Finds each listed image in the dataset. Messages speak of a "`tool` file"."""
    if not files:
        return []
    index, pairs = ImageIndex(findings.root), dict[Path, FilePair]()
    of_parts = {file.path for file in files if file.part}
    for file in sorted(files, key=lambda file: file.part is None):
        name, own = findings.name(file.path), _own_pairs(file, tool, index, findings)
        again = [pairs[image] for image in own if image in pairs]
        # Tools that split a file leave the whole one beside its parts.
        if again and file.path not in of_parts and all(p.labels[0] in of_parts for p in again):
            findings.warn(f"{name} is left out, because the files of the parts list its images")
            continue
        for pair in again:
            first = findings.name(pair.labels[0])
            where = f"two subsets of {name}" if first == name else f"both {first} and {name}"
            findings.problem(
                f"{findings.name(pair.image)} is in {where}.",
                f"List each image in one {tool} file, and move older files out of the folder.",
            )
        pairs = own | pairs
    index.warn_of_others(pairs, f"images that no {tool} file lists", findings)
    return [pairs[image] for image in sorted(pairs)]


def _own_pairs(
    file: LabelFile, tool: str, index: ImageIndex, findings: Findings
) -> dict[Path, FilePair]:
    pairs: dict[Path, FilePair] = {}
    written: dict[Path, str] = {}
    root, name, joined = findings.root, findings.name(file.path), set()
    remedy = f"Put each image in the dataset's folder, under the path that the {tool} file gives."
    names = ["".join(steps_of(file_name)[-1:]) for file_name, _ in file.drawings]
    uploaded = tool == "Label Studio" or is_export(names)
    for file_name, drawing in file.drawings:
        found = best_of(index.named(file_name, uploaded), partial(_rank, file, file_name, root))
        says = f"{name} names {file_name!r}"
        if len(found) != 1:
            fits = listing(map(findings.name, found))
            what = f"{says}, which {f'fits {fits}' if found else 'is not in the folder'}."
            findings.problem(what, remedy)
        elif written.setdefault(image := found[0], file_name) != file_name:
            what = f"{says} and {written[image]!r}, and only {findings.name(image)} fits both."
            findings.problem(what, remedy)
        else:
            if image in pairs and (earlier := pairs[image].drawing):
                drawing = replace(earlier, shapes=earlier.shapes + drawing.shapes)
                joined.add(findings.name(image))
            part = file.part or part_named_in(image.parent.relative_to(root))
            pairs[image] = FilePair(part, image, (file.path,), drawing)
    findings.warn(f"{name} lists these images twice, so their shapes are joined", sorted(joined))
    return pairs


def _rank(file: LabelFile, file_name: str, root: Path, image: Path) -> tuple[object, ...]:
    """Among images of one name. `instances_day2.json` prefers those in a folder `day2`."""
    folder = image.parent.relative_to(root)
    home = file.path.parent
    if home.name.lower() in _LABEL_FOLDERS and home != root:
        home = home.parent
    # The names themselves may differ, by a hash or a suffix.
    steps, _ = shared_end(image.parent, "/".join(steps_of(file_name)[:-1]))
    _, exact = shared_end(image, file_name)
    return (
        file.part is None or part_named_in(folder) in (file.part, None),
        image.is_relative_to(home),
        steps,
        file.part is not None and part_named_in(folder) == file.part,
        any(plain_name(file.path.stem).endswith(f"_{plain_name(s)}") for s in folder.parts),
        not any(re.search("mask|label|annot|visual", step.lower()) for step in folder.parts),
        image.parent in (home, home / "images"),
        exact,
    )
