"""`edgecrack data check`: list a dataset's problems, count its cracks and draw a contact sheet."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from io import BytesIO
from pathlib import Path
from statistics import fmean
from typing import Any

import cv2
import numpy as np
from PIL import Image

from edgecrack.data.crack_values import as_crack_values
from edgecrack.data.dataset import Inspection, Sample, inspect_dataset
from edgecrack.data.samples import resize_label
from edgecrack.data.splits.assignment import DEFAULT_SEED
from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path
from edgecrack_runtime.arrays import RgbImage, Size, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_atomically, write_json
from edgecrack_runtime.progress import track
from edgecrack_runtime.sinks.drawing import draw_cracks
from edgecrack_runtime.sources.listing import list_images

FORMAT_VERSION = 1
SUMMARY, CONTACT_SHEET = RESULT_FILES = ("summary.json", "contact-sheet.png")

SHEET_ROWS, SHEET_COLUMNS = 6, 3
THUMBNAIL = Size(312, 234)
MARGIN_PX = 6
CAPTION_PX = 22
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45


@dataclass(frozen=True)
class DataCheck:
    """The content of `summary.json`. If there are problems, nothing is measured or written."""

    format_version: int
    data: str
    layout: str
    """The name of the dataset format."""
    licence: str | None
    passed: bool
    images: int
    images_with_cracks: int | None
    crack_fraction: float | None
    model_labelled: int
    """How many labels are a model's, which no person has changed or checked."""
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
    """Read a dataset as `train` would, count its cracks, and draw a contact sheet of its labels.

    Problems in the dataset do not raise an error: look at `passed` and `problems` in the result.
    A folder in which no labelled image can be found does raise one.
    """
    folder = as_optional_path("--out", out)
    folders.check_output(folder, RESULT_FILES, overwrite)
    found = inspect_dataset(
        Path(data),
        "check",
        seed=DEFAULT_SEED,
        split_file=None if split_file is None else Path(split_file),
        crack_values=as_crack_values(crack_values),
    )
    if found.findings.problems:
        return _summarise(found, {})
    if folder and _holds_dataset_images(folder, found.findings.root):
        raise EdgecrackError(f"{folder} holds the dataset's images. Choose another --out.")
    names = [name for names in found.splits.values() for name in names]
    fractions = {name: _crack_fraction(found, name) for name in track(names, "Measuring labels")}
    sheet = _draw_contact_sheet(_choose_examples(found, fractions))
    Image.fromarray(sheet).save(png := BytesIO(), "PNG", compress_level=1)

    folder = folders.claim_output(folder, folders.RESULTS, RESULT_FILES, overwrite)
    result = replace(_summarise(found, fractions), out=str(folder))
    write_atomically(folder / CONTACT_SHEET, png.getvalue())
    write_json(folder / SUMMARY, asdict(result))
    return result


def _holds_dataset_images(folder: Path, root: Path) -> bool:
    """In such a folder, the next check would take the contact sheet for one of the images."""
    inside = folder.is_dir() and folder.resolve().is_relative_to(root.resolve())
    return inside and any(image.name != CONTACT_SHEET for image in list_images(folder))


def _crack_fraction(found: Inspection, name: str) -> float:
    sample = found.samples[name]
    mask = sample.label.read(found.images[sample.image].size)
    return int(np.count_nonzero(mask)) / mask.size


def _summarise(found: Inspection, fractions: dict[str, float]) -> DataCheck:
    def measure(names: list[str]) -> dict[str, Any]:
        shares = [fractions[name] for name in names if name in fractions]
        return {
            "images": len(names),
            "images_with_cracks": sum(share > 0 for share in shares) if fractions else None,
            "crack_fraction": fmean(shares) if shares else None,
            "model_labelled": len(found.model_labelled.intersection(names)),
        }

    return DataCheck(
        format_version=FORMAT_VERSION,
        data=str(found.findings.root),
        layout=found.format,
        licence=found.licence,
        passed=not found.findings.problems,
        **measure([name for names in found.splits.values() for name in names]),
        split_origin=found.split_origin,
        splits={split: measure(names) for split, names in found.splits.items()},
        problems=[
            {"found": problem, "remedy": remedy}
            for remedy, problems in found.findings.problems.items()
            for problem in problems
        ],
        warnings=found.findings.warnings,
        out=None,
    )


def _choose_examples(found: Inspection, fractions: dict[str, float]) -> list[tuple[str, Sample]]:
    """Captioned samples, from the most cracked to the least. Wrong labels show at the extremes."""
    splits = {split: names for split, names in found.splits.items() if names}
    examples: list[tuple[str, Sample]] = []
    for split, names in splits.items():
        names = sorted(names, key=lambda name: -fractions[name])
        count = min(len(names), SHEET_ROWS // len(splits) * SHEET_COLUMNS)
        chosen = (names[round(at)] for at in np.linspace(0, len(names) - 1, count))
        examples += [(f"{split}  {fractions[name]:.2%}", found.samples[name]) for name in chosen]
    return examples


def _draw_contact_sheet(examples: Sequence[tuple[str, Sample]]) -> RgbImage:
    tiles = [_draw_tile(caption, sample) for caption, sample in examples]
    columns = min(SHEET_COLUMNS, len(tiles))
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[at : at + columns]) for at in range(0, len(tiles), columns)])


def _draw_tile(caption: str, sample: Sample) -> RgbImage:
    """The image, beside a copy of it with the label drawn in."""
    image, label = sample.read()
    scale = min(np.divide(THUMBNAIL, image_size(image)))
    size = Size(*(max(1, round(side * scale)) for side in image_size(image)))
    small = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
    pair = np.hstack([small, draw_cracks(small, resize_label(label, size))])
    width = 2 * (THUMBNAIL.width + MARGIN_PX)
    tile = np.full((CAPTION_PX + THUMBNAIL.height + MARGIN_PX, width, 3), 255, np.uint8)
    tile[CAPTION_PX : CAPTION_PX + size.height, MARGIN_PX : MARGIN_PX + 2 * size.width] = pair
    # OpenCV's font has only ASCII letters.
    name = sample.name.encode("ascii", "backslashreplace").decode()
    text = f"{caption}  {name}"
    while cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] > 2 * THUMBNAIL.width:
        name = name[1:]
        text = f"{caption}  ...{name}"
    cv2.putText(
        tile, text, (MARGIN_PX, CAPTION_PX - 6), _FONT, _FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA
    )
    return tile
