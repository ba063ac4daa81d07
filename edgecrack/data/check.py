"""`edgecrack data check`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from io import BytesIO
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from PIL import Image

from edgecrack.data.dataset import Inspection, Sample, inspect
from edgecrack.data.samples import label_at_size
from edgecrack.data.splits.assignment import DEFAULT_SEED
from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path
from edgecrack_runtime.arrays import RgbImage, Size, size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_atomically, write_json
from edgecrack_runtime.progress import track
from edgecrack_runtime.sinks.images import draw_cracks
from edgecrack_runtime.sources.images import list_images

# A sheet of photographs, each beside itself with its label drawn in.

COLUMNS = 3
PICTURE = Size(312, 234)
MARGIN_PX = 6
CAPTION_PX = 22
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45


def contact_sheet(captioned: Sequence[tuple[str, Sample]]) -> RgbImage:
    tiles = [_tile(caption, sample) for caption, sample in captioned]
    columns = min(COLUMNS, len(tiles))
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[at : at + columns]) for at in range(0, len(tiles), columns)])


def _tile(caption: str, sample: Sample) -> RgbImage:
    image, label = sample.read()
    scale = min(np.divide(PICTURE, size_of(image)))
    size = Size(*(max(1, round(side * scale)) for side in size_of(image)))
    small = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
    pair = np.hstack([small, draw_cracks(small, label_at_size(label, size))])
    width = 2 * (PICTURE.width + MARGIN_PX)
    tile = np.full((CAPTION_PX + PICTURE.height + MARGIN_PX, width, 3), 255, np.uint8)
    tile[CAPTION_PX : CAPTION_PX + size.height, MARGIN_PX : MARGIN_PX + 2 * size.width] = pair
    # OpenCV's font has no other letters.
    name = sample.name.encode("ascii", "backslashreplace").decode()
    text = f"{caption}  {name}"
    while cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] > 2 * PICTURE.width:
        name = name[1:]
        text = f"{caption}  ...{name}"
    cv2.putText(
        tile, text, (MARGIN_PX, CAPTION_PX - 6), _FONT, _FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA
    )
    return tile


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
        DEFAULT_SEED,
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
