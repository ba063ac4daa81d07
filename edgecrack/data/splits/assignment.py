"""Which images train, which validate and which test."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from edgecrack.data.findings import Findings

DEFAULT_SEED = 0
HELD_OUT = 0.1
MIN_PHOTOGRAPHS_FOR_TEST = 10
_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-z]+$", re.IGNORECASE)


@dataclass(frozen=True)
class Entry:
    name: str
    part: str | None
    digest: str
    has_cracks: bool


def split(
    entries: Sequence[Entry], origin: str, seed: int, findings: Findings
) -> tuple[dict[str, list[Entry]], str]:
    """The three parts, each by name, and how they came about. `origin` gave entries their part."""
    parts = {
        part: [entry for entry in entries if (entry.part or "train") == part]
        for part in ("train", "val", "test")
    }
    _report_leaks(parts, findings)
    if not parts["train"]:
        findings.too_few_to_train(
            f"No image is in the training part, going by the {origin}.",
            'Add a train folder, or list images under "train" in a --split-file.',
        )
    elif not parts["val"]:
        unsplit = not parts["test"] and origin == "folders"
        with_test = unsplit and all(entry.part is None for entry in entries)
        parts.update(_hold_out(parts["train"], seed, with_test, findings))
        origin = "seeded" if with_test else f"{origin}, seeded validation"
    return {part: sorted(some, key=lambda e: e.name) for part, some in parts.items()}, origin


def _hold_out(
    entries: Sequence[Entry], seed: int, with_test: bool, findings: Findings
) -> dict[str, list[Entry]]:
    # A hash, unlike a shuffle, gives the same order in every version of Python and NumPy.
    groups = sorted(
        _photographs(entries),
        key=lambda group: hashlib.sha256(
            f"{seed}/{group[0].name}".encode(errors="replace")
        ).digest(),
    )
    if len(groups) < 2:
        findings.too_few_to_train(
            f"{entries[0].name} is the only photograph to train on"
            f"{', apart from copies of it' * (len(entries) > 1)}.",
            "Add more: training needs at least 2 images, one of them for validation.",
        )
        return {}
    # Training needs a crack first; the next one goes to validation.
    for place in len(groups) - 1, 0:
        cracked = [g for g in groups[: None if place else -1] if any(e.has_cracks for e in g)]
        if cracked:
            chosen = cracked[-1 if place else 0]
            groups.remove(chosen)
            groups.insert(place, chosen)
    count = max(1, round(HELD_OUT * len(groups)))
    end = 2 * count if with_test and len(groups) >= MIN_PHOTOGRAPHS_FOR_TEST else count
    chosen_groups = {"train": groups[end:], "val": groups[:count], "test": groups[count:end]}
    return {
        part: [entry for group in some for entry in group]
        for part, some in chosen_groups.items()
        if some
    }


def _photographs(entries: Sequence[Entry]) -> list[list[Entry]]:
    """Groups Roboflow's augmented copies of a photograph, and images with the same pixels."""
    parent: dict[str, str] = {}

    def leader(key: str) -> str:
        while parent.setdefault(key, key) != key:
            key = parent[key]
        return key

    for entry in entries:
        path = PurePosixPath(entry.name)
        source = str(path.parent / _ROBOFLOW_COPY.sub("", path.stem))
        parent[leader(entry.digest)] = leader(source)
    groups = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.name):
        groups[leader(entry.digest)].append(entry)
    return list(groups.values())


def _report_leaks(parts: dict[str, list[Entry]], findings: Findings) -> None:
    first: dict[str, tuple[str, str]] = {}
    leaks = []
    for part, entries in parts.items():
        for entry in entries:
            other_part, other = first.setdefault(entry.digest, (part, entry.name))
            if other_part != part:
                leaks.append(f"{other} ({other_part}) and {entry.name} ({part})")
    for leak in leaks:
        findings.training_problem(
            f"{leak} are the same image.",
            "Keep each image in one part, or its scores will flatter the model.",
        )
    if findings.purpose == "eval":
        findings.warn("some images are in two parts, which flatters a model trained here", leaks)
