"""A JSON file that lists the images of each part."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from edgecrack.data.files.pairs import PART_OF
from edgecrack.data.findings import Findings, listing
from edgecrack.data.splits.assignment import Entry
from edgecrack.io.text_files import SPLIT_FILE, read_json
from edgecrack_runtime.errors import EdgecrackError

_FORM = 'Write it as {"train": ["a.jpg", "b.jpg"], "val": ["c.jpg"], "test": ["d.jpg"]}.'


def apply_split_file(path: Path, entries: Sequence[Entry], findings: Findings) -> list[Entry]:
    """The entries that the file lists, each in the part that it gives."""
    try:
        listed = _read(path, findings)
    except EdgecrackError as error:
        findings.problem(str(error), _FORM)
        return list(entries)
    index = _Index(entries)
    chosen: dict[str, Entry] = {}
    for part, name in listed:
        matches = index.find(name)
        if len(matches) > 1:
            matches = [entry for entry in matches if entry.part == "train"] or matches
        if len(matches) != 1:
            fits = listing(entry.name for entry in matches) or "no image"
            findings.problem(
                f"{path} lists {name!r}, which fits {fits}.",
                f"Name each image by its path in the dataset, such as {entries[0].name}, "
                "or by a file name or stem that no other image has.",
            )
        elif (
            first := chosen.setdefault(matches[0].name, replace(matches[0], part=part))
        ).part != part:
            findings.problem(
                f"{path} lists {first.name} under both {first.part} and {part}.",
                "List each image once. Tell images with one name apart by their paths.",
            )
    findings.warn(
        f"images that {path.name} does not list are left out",
        (entry.name for entry in entries if entry.name not in chosen),
    )
    return list(chosen.values())


def _numbered(pairs: list[tuple[str, Any]]) -> dict[tuple[int, str], Any]:
    """So that a repeated key loses nothing."""
    return {(number, key): value for number, (key, value) in enumerate(pairs)}


def _read(path: Path, findings: Findings) -> list[tuple[str, str]]:
    content = read_json(
        path, SPLIT_FILE, object_pairs_hook=_numbered, parse_int=str, parse_float=str
    )
    listed = []
    for (_, key), names in content.items() if isinstance(content, dict) else ():
        if (part := PART_OF.get(key.strip().lower())) is None:
            if isinstance(names, list):
                findings.warn(f"{path.name} has a list {key!r}, which is not train, val or test")
        elif isinstance(names, list) and all(isinstance(name, str) for name in names):
            listed += [(part, name) for name in names]
        elif names is not None:
            raise EdgecrackError(f"In {path}, {key!r} is not a list of names.")
    if findings.purpose == "train" and not any(part == "train" for part, _ in listed):
        raise EdgecrackError(f'{path} lists no image under "train".')
    if not listed:
        raise EdgecrackError(f"{path} lists no image.")
    return listed


class _Index:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.exact = {entry.name: entry for entry in entries}
        self.paths: dict[str, list[Entry]] = defaultdict(list)
        self.names: dict[str, list[Entry]] = defaultdict(list)
        self.stems: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            path = _plain(entry.name)
            self.paths[str(path)].append(entry)
            self.paths[str(path.with_suffix(""))].append(entry)
            self.names[path.name].append(entry)
            self.stems[path.stem].append(entry)

    def find(self, name: str) -> list[Entry]:
        if name in self.exact:
            return [self.exact[name]]
        path = _plain(name)
        # What comes before the dataset's own folders may be another computer's.
        for start in range(len(path.parts)):
            if found := self.paths.get("/".join(path.parts[start:])):
                return found
        return self.names.get(str(path)) or self.stems.get(str(path), [])


def _plain(name: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFKC", name).strip().casefold().replace("\\", "/"))
