"""Assigning images to train, val and test: by a split file, by their folders, or by a seed."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from edgecrack.data.files.paths import SPLIT_ALIASES, SPLITS
from edgecrack.data.findings import Findings, format_list
from edgecrack.io.text_files import SizeLimit, read_json
from edgecrack_runtime.errors import EdgecrackError

DEFAULT_SEED = 0
HELD_OUT_FRACTION = 0.1
MIN_PHOTOGRAPHS_FOR_TEST = 10
SPLIT_FILE_LIMIT = SizeLimit(100, "a split file")

_ROBOFLOW_COPY = re.compile(r"\.rf\.[0-9a-z]+$", re.IGNORECASE)
_SPLIT_FILE_FORM = 'Write it as {"train": ["a.jpg", "b.jpg"], "val": ["c.jpg"], "test": ["d.jpg"]}.'


@dataclass(frozen=True)
class SplitItem:
    """What splitting needs to know about one image."""

    name: str
    split: str | None
    """The split that its folder, a list or the split file gives it, if any."""
    digest: str
    """A hash of the pixels, or the name if the image has not been read."""
    fingerprint: bytes = b""
    has_cracks: bool = False
    position: tuple[str, int] | None = None
    """For a proposed frame, its source and its number there."""
    model_labelled: bool = False


Splits: TypeAlias = dict[str, list[SplitItem]]
Copies: TypeAlias = list[SplitItem]
"""The images that are one photograph."""


def assign_splits(
    items: Sequence[SplitItem], origin: str, *, seed: int, findings: Findings
) -> tuple[Splits, str]:
    """The three splits, sorted by name, and the dataset's `split_origin`.

    `origin` says what gave the items their `split`: `folders` or `split file`.
    """
    splits = {split: [i for i in items if (i.split or "train") == split] for split in SPLITS}
    _report_duplicates(splits, findings)
    if not splits["train"]:
        findings.too_few_to_train(
            f"There is no training image, according to the {origin}.",
            'Add a train folder, or list images under "train" in a --split-file.',
        )
    elif not splits["val"]:
        with_test = origin == "folders" and all(item.split is None for item in items)
        splits |= _hold_out(splits["train"], seed, with_test=with_test, findings=findings)
        origin = "seeded" if with_test else f"{origin}, seeded validation"
    return {split: sorted(splits[split], key=lambda item: item.name) for split in SPLITS}, origin


def _hold_out(
    items: Sequence[SplitItem], seed: int, *, with_test: bool, findings: Findings
) -> Splits:
    """Model-labelled images are held out only if no label is a person's."""
    photographs = _group_copies(items)
    if len(photographs) < 2:
        findings.too_few_to_train(
            f"{items[0].name} is the only photograph to train on"
            f"{', apart from copies of it' * (len(items) > 1)}.",
            "Add more: training needs at least 2 images, one of them for validation.",
        )
        return {}
    photographs = [p for p in photographs if not any(i.model_labelled for i in p)] or photographs
    count = max(1, round(HELD_OUT_FRACTION * len(photographs)))
    # A hash, unlike a shuffle, gives the same order in every version of Python and NumPy.
    groups = sorted(
        _group_neighbours(photographs, count),
        key=lambda group: hashlib.sha256(
            f"{seed}/{group[0][0].name}".encode(errors="replace")
        ).digest(),
    )
    # The last group is always in train and the first in val. Each gets a crack, train first.
    # Test gets one if a third group has any.
    for index in len(groups) - 1, 0:
        if cracked := list(filter(_has_cracks, groups[: None if index else -1])):
            chosen = cracked[-1 if index else 0]
            groups.remove(chosen)
            groups.insert(index, chosen)
    splits: Splits = {}
    with_test = with_test and len(photographs) >= MIN_PHOTOGRAPHS_FOR_TEST
    for split in ("val", "test") if with_test else ("val",):
        held: list[Copies] = []
        while len(held) < count:
            held += groups.pop(0)
        if not _has_cracks(held) and (spare := next(filter(_has_cracks, groups[:-1]), None)):
            groups.remove(spare)
            held += spare
        splits[split] = [item for copies in held for item in copies]
    held_out = {item.name for some in splits.values() for item in some}
    train = [item for item in items if item.name not in held_out]
    are_mixed = not all(item.model_labelled for item in items)
    if findings.purpose != "eval" and are_mixed and all(item.model_labelled for item in train):
        findings.warn("your only label is held out for validation, so none is trained on")
    return {"train": train, **splits}


def _has_cracks(photographs: Sequence[Copies]) -> bool:
    return any(item.has_cracks for copies in photographs for item in copies)


def _group_neighbours(photographs: Sequence[Copies], most: int) -> list[list[Copies]]:
    """Joins the proposed frames of one source into stretches of at most `most`, the nearest first.

    Neighbours may show the same cracks. Splits then meet only at the widest gaps between frames.
    """
    placed = sorted((p[0].position, at) for at, p in enumerate(photographs) if p[0].position)
    gaps = sorted(
        (later[1] - earlier[1], first, second)
        for (earlier, first), (later, second) in pairwise(placed)
        if earlier[0] == later[0]
    )
    stretches = [[at] for at in range(len(photographs))]
    for _, first, second in gaps:
        if len(joined := stretches[first] + stretches[second]) <= most:
            for at in joined:
                stretches[at] = joined
    return [[photographs[i] for i in each] for at, each in enumerate(stretches) if each[0] == at]


def _group_copies(items: Sequence[SplitItem]) -> list[Copies]:
    """Groups identical images and Roboflow's augmented copies of one photograph, by union-find."""
    parent: dict[str, str] = {}

    def find(key: str) -> str:
        while parent.setdefault(key, key) != key:
            key = parent[key]
        return key

    for item in items:
        path = PurePosixPath(item.name)
        source = str(path.parent / _ROBOFLOW_COPY.sub("", path.stem))
        parent[find(item.digest)] = find(source)
    groups = defaultdict(list)
    for item in sorted(items, key=lambda item: item.name):
        groups[find(item.digest)].append(item)
    return list(groups.values())


def _report_duplicates(splits: Splits, findings: Findings) -> None:
    first: dict[str, tuple[str, str]] = {}
    leaks = []
    for split, items in splits.items():
        for item in items:
            other_split, other = first.setdefault(item.digest, (split, item.name))
            if other_split != split:
                leaks.append(f"{other} ({other_split}) and {item.name} ({split})")
    if findings.purpose == "eval":
        findings.warn_of(
            "some images are in two splits, which inflates the scores of a model trained here",
            leaks,
        )
    else:
        remedy = "Keep each image in one split only, because a copy in another inflates the scores."
        for leak in leaks:
            findings.problem(f"{leak} are the same image.", remedy)


def apply_split_file(path: Path, items: Sequence[SplitItem], findings: Findings) -> list[SplitItem]:
    """The items that the JSON file lists, each in the split that the file gives it."""
    try:
        listed = _read_split_file(path, findings)
    except EdgecrackError as error:
        findings.problem(str(error), _SPLIT_FILE_FORM)
        return list(items)
    index = _NameIndex(items)
    chosen: dict[str, SplitItem] = {}
    gone = []
    for split, name in listed:
        matches = index.find(name)
        if not matches and split == "train" and findings.purpose == "eval":
            gone.append(name)  # A model can still be scored after a training image was dropped.
            continue
        matches = [item for item in matches if item.split == "train"] or matches
        if len(matches) != 1:
            fits = format_list(item.name for item in matches) or "no image"
            findings.problem(
                f"{path} lists {name!r}, which fits {fits}.",
                f"Name each image by its path in the dataset, such as {items[0].name}, "
                "or by a file name or stem that no other image has.",
            )
            continue
        first = chosen.setdefault(matches[0].name, replace(matches[0], split=split))
        if first.split != split:
            findings.problem(
                f"{path} lists {first.name} under both {first.split} and {split}.",
                "List each image once. If two images have the same name, give their paths.",
            )
    findings.warn_of(f"training images that {path.name} lists are gone", gone, count=True)
    findings.warn_of(
        f"images that {path.name} does not list are left out",
        (item.name for item in items if item.name not in chosen),
    )
    return list(chosen.values())


def _read_split_file(path: Path, findings: Findings) -> list[tuple[str, str]]:
    """Pairs of a split and an image name. Numbers count as names, and a key may be repeated."""

    def number_keys(pairs: list[tuple[str, Any]]) -> dict[tuple[int, str], Any]:
        return {(number, key): value for number, (key, value) in enumerate(pairs)}

    content = read_json(
        path, SPLIT_FILE_LIMIT, object_pairs_hook=number_keys, parse_int=str, parse_float=str
    )
    listed = []
    for (_, key), names in content.items() if isinstance(content, dict) else ():
        if (split := SPLIT_ALIASES.get(key.strip().lower())) is None:
            if isinstance(names, list):
                findings.warn(f"{path.name} has a list {key!r}, which is not train, val or test")
        elif isinstance(names, list) and all(isinstance(name, str) for name in names):
            listed += [(split, name) for name in names]
        elif names is not None:
            raise EdgecrackError(f"In {path}, {key!r} is not a list of names.")
    if findings.purpose == "train" and not any(split == "train" for split, _ in listed):
        raise EdgecrackError(f'{path} lists no image under "train".')
    if not listed:
        raise EdgecrackError(f"{path} lists no image.")
    return listed


class _NameIndex:
    """Finds the items that a split file may mean by a path, a file name or a stem."""

    def __init__(self, items: Sequence[SplitItem]) -> None:
        self.exact = {item.name: item for item in items}
        self.paths: dict[str, list[SplitItem]] = defaultdict(list)
        self.names: dict[str, list[SplitItem]] = defaultdict(list)
        self.stems: dict[str, list[SplitItem]] = defaultdict(list)
        for item in items:
            path = _normalise_path(item.name)
            self.paths[str(path)].append(item)
            self.paths[str(path.with_suffix(""))].append(item)
            self.names[path.name].append(item)
            self.stems[path.stem].append(item)

    def find(self, name: str) -> list[SplitItem]:
        if name in self.exact:
            return [self.exact[name]]
        path = _normalise_path(name)
        # The start of the path may be a folder on another computer.
        for start in range(len(path.parts)):
            if found := self.paths.get("/".join(path.parts[start:])):
                return found
        return self.names.get(str(path)) or self.stems.get(str(path), [])


def _normalise_path(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFKC", name).strip().casefold().replace("\\", "/"))
