"""`edgecrack data check`."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from io import BytesIO
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image

from edgecrack import folders
from edgecrack.data.contact_sheet import COLUMNS, contact_sheet
from edgecrack.data.dataset import Inspection, Sample, inspect
from edgecrack.training.settings import Settings
from edgecrack.workflows.arguments import as_optional_path
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_atomically, write_json
from edgecrack_runtime.progress import track
from edgecrack_runtime.sources.images import list_images

FORMAT_VERSION = 1
SUMMARY, SHEET = RESULT_FILES = ("summary.json", "contact-sheet.png")
SHEET_ROWS = 6


@dataclass(frozen=True)
class DataCheck:
    """What `summary.json` holds. With problems, nothing is measured or written."""

    format_version: int
    data: str
    layout: str
    licence: str | None
    passed: bool
    images: int
    images_with_cracks: int | None
    crack_fraction: float | None
    split_origin: str
    splits: dict[str, dict[str, float | None]]
    problems: list[dict[str, str]]
    warnings: list[str]
    out: str | None


def check_data(
    data: str | Path,
    *,
    split_file: str | Path | None = None,
    crack_values: Iterable[int | str] | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> DataCheck:
    """Read a folder of labelled images as `train` would, count its cracks, and draw some of them.

    Problems raise nothing: read `passed`. A folder in which no image can be found is an error.
    """
    folder = as_optional_path("--out", out)
    folders.check_output(folder, RESULT_FILES, overwrite)
    found = inspect(
        Path(data),
        Settings.seed,
        None if split_file is None else Path(split_file),
        frozenset(crack_values or ()) or None,
        "check",
    )
    if found.findings.problems:
        return _result(found, {})
    if folder and _holds_pictures_of(folder, found):
        raise EdgecrackError(f"{folder} holds the dataset's images. Choose another --out.")
    names = [entry.name for entries in found.parts.values() for entry in entries]
    fractions = {name: _crack_fraction(found, name) for name in track(names, "Measuring labels")}
    sheet = BytesIO()
    Image.fromarray(contact_sheet(_examples(found, fractions))).save(sheet, "PNG", compress_level=1)

    folder = folders.claim_output(folder, folders.RESULTS, RESULT_FILES, overwrite)
    result = replace(_result(found, fractions), out=str(folder))
    write_atomically(folder / SHEET, sheet.getvalue())
    write_json(folder / SUMMARY, asdict(result))
    return result


def _holds_pictures_of(folder: Path, found: Inspection) -> bool:
    """There, the next check would take the sheet for one more."""
    inside = folder.is_dir() and folder.resolve().is_relative_to(found.findings.root.resolve())
    return inside and any(image.name != SHEET for image in list_images(folder))


def _crack_fraction(found: Inspection, name: str) -> float:
    sample = found.samples[name]
    mask = sample.label.read(found.photos[sample.image].size)
    return int(np.count_nonzero(mask)) / mask.size


def _examples(found: Inspection, fractions: dict[str, float]) -> list[tuple[str, Sample]]:
    """Of each part, from the most crack to the least: wrong labels are found at the two ends."""
    parts = {part: entries for part, entries in found.parts.items() if entries}
    examples: list[tuple[str, Sample]] = []
    for part, entries in parts.items():
        names = sorted((entry.name for entry in entries), key=lambda name: -fractions[name])
        count = min(len(names), SHEET_ROWS // len(parts) * COLUMNS)
        chosen = (names[round(at)] for at in np.linspace(0, len(names) - 1, count))
        examples += [(f"{part}  {fractions[name]:.2%}", found.samples[name]) for name in chosen]
    return examples


def _result(found: Inspection, fractions: dict[str, float]) -> DataCheck:
    def measures(names: list[str]) -> tuple[int, int | None, float | None]:
        shares = [fractions[name] for name in names if name in fractions]
        with_cracks = sum(share > 0 for share in shares) if fractions else None
        return len(names), with_cracks, fmean(shares) if shares else None

    parts = {part: [entry.name for entry in entries] for part, entries in found.parts.items()}
    images, with_cracks, fraction = measures([name for names in parts.values() for name in names])
    keys = ("images", "images_with_cracks", "crack_fraction")
    return DataCheck(
        format_version=FORMAT_VERSION,
        data=str(found.findings.root),
        layout=found.layout,
        licence=found.licence,
        passed=not found.findings.problems,
        images=images,
        images_with_cracks=with_cracks,
        crack_fraction=fraction,
        split_origin=found.split_origin,
        splits={part: dict(zip(keys, measures(some), strict=True)) for part, some in parts.items()},
        problems=[
            {"found": what, "remedy": remedy}
            for remedy, kind in found.findings.problems.items()
            for what in kind
        ],
        warnings=found.findings.warnings,
        out=None,
    )
