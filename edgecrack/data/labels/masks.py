"""Labels that are mask images: which pixels mean crack, decided for the set as a whole."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from edgecrack.data.crack_values import CrackValues, numbers_in
from edgecrack.data.files.description import Description
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.findings import Findings, listing
from edgecrack.data.labels.alignment import Alignment, turn_upright
from edgecrack.data.samples import Labelled, Photo, exif_orientation, read_each
from edgecrack_runtime.arrays import Mask, Size, size_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import UNREADABLE_IMAGE, open_image

# One number a pixel from a mask file of any kind, and which of the numbers are classes.

Values: TypeAlias = NDArray[np.uint8] | NDArray[np.uint16]

MIN_SOFT_CONTRAST = 16
"""Values closer than this are class numbers or noise, never the two sides of a blended edge."""
MIN_FLAT_PX = 32


@dataclass(frozen=True)
class MaskSurvey:
    size: Size
    has_orientation: bool
    counts: dict[int, int]
    """Pixels of each value, in ascending order of value."""
    soft: bool
    """Whether compression or anti-aliasing has made values that nobody painted."""
    classes: tuple[int, ...]
    """The values that somebody painted. In a soft mask, only those that fill an area."""


def read_values(path: Path, *, by_index: bool) -> Values:
    """Brightness; with `by_index`, the index of a colour in a palette."""
    return _read(path, by_index)[0]


def is_coloured(path: Path) -> bool:
    """By more than compression tints a grey picture."""
    with open_image(path) as stored:
        if stored.mode not in ("P", "PA", "RGB", "RGBA", "CMYK"):
            return False
        return bool(np.ptp(np.asarray(stored.convert("RGB")), axis=2).max() >= MIN_SOFT_CONTRAST)


def survey_mask(path: Path, *, by_index: bool) -> MaskSurvey:
    values, lossy, has_orientation = _read(path, by_index)
    counts = _count(values)
    soft, classes = False, tuple(counts)
    if len(counts) > (1 if lossy else 2):
        square = np.ones((3, 3), np.uint8)
        lowest, highest = cv2.erode(values, square), cv2.dilate(values, square)
        flat = lowest == highest
        between = ~flat & (values > min(counts)) & (values < max(counts))
        # A blend lies on a slope. The edge of a class of its own has only one other side.
        on_slope = (between & (lowest < values) & (values < highest)).sum()
        contrast = max(counts) - min(counts)
        soft = lossy or bool(contrast >= MIN_SOFT_CONTRAST and on_slope > between.sum() / 2)
        if soft:
            classes = tuple(v for v, n in _count(values[flat]).items() if n >= MIN_FLAT_PX)
    return MaskSurvey(size_of(values), has_orientation, counts, soft, classes)


def _count(values: Values) -> dict[int, int]:
    return {value: n for value, n in enumerate(np.bincount(values.ravel()).tolist()) if n}


def _read(path: Path, by_index: bool) -> tuple[Values, bool, bool]:
    try:
        with open_image(path) as stored:
            has_orientation = exif_orientation(stored) != 1
            values = _values(ImageOps.exif_transpose(stored), by_index)
            return values, stored.format in ("JPEG", "MPO"), has_orientation
    except UNREADABLE_IMAGE as error:
        raise EdgecrackError(f"{path} cannot be read as an image: {error}") from error


def _values(image: Image.Image, by_index: bool) -> Values:
    if image.mode == "F" or image.mode.startswith("I"):
        numbers = np.nan_to_num(np.asarray(image))
        if image.mode == "F" and numbers.max() <= 1 and (numbers % 1).any():
            numbers = numbers * 255
        return np.asarray(numbers.round().clip(0, 65535), np.uint16)
    if image.mode in ("1", "L"):
        return np.asarray(image.convert("L"), np.uint8)
    rgba = np.asarray(image.convert("RGBA"))
    brightness = _brightness(rgba)
    if image.mode == "P":
        indices = np.asarray(image, np.uint8)
        # A grey palette is only a compressor's way to store grey values.
        coloured = (rgba[..., :2] != rgba[..., 1:3]).any()
        if (by_index and coloured) or not np.ptp(brightness):
            return indices if np.ptp(indices) else brightness
    return brightness


def _brightness(rgba: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """As seen on black, except that black paint on a transparent sheet is white."""
    grey = np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY), np.uint8)
    # A colour such as (0, 0, 1) must not round to black.
    grey = np.maximum(grey, (rgba[..., 0] | rgba[..., 1] | rgba[..., 2]) > 0)
    alpha = rgba[..., 3]
    if not np.ptp(alpha):
        return np.asarray(grey if alpha.any() or np.ptp(grey) else np.zeros_like(grey), np.uint8)
    seen = ((grey.astype(np.uint16) * alpha + 254) // 255).astype(np.uint8)
    return seen if seen.any() else np.ascontiguousarray(alpha)


FULL_SCALES = frozenset({1, 255, 65535})
"""Ways to write "true", which one set may mix."""
SAME_CLASS = 0.1
"""In a soft mask, values closer than this part of its contrast are one class."""


@dataclass(frozen=True)
class Classes:
    """Each value belongs to the nearest class; halfway between two, to the crack."""

    crack: tuple[int, ...]
    other: tuple[int, ...]

    def table(self, highest: int) -> Mask:
        """Whether each value from 0 to `highest` is crack."""
        values = np.arange(highest + 1)
        classes = np.array([*self.crack, *self.other])
        return np.asarray(np.abs(values[:, None] - classes).argmin(axis=1) < len(self.crack))


@dataclass(frozen=True)
class MaskFile:
    path: Path
    classes: Classes
    by_index: bool
    orientation: int
    """The photograph's EXIF orientation if the mask needs it too, else 1."""

    def read(self, size: Size) -> Mask:
        values = read_values(self.path, by_index=self.by_index)
        return turn_upright(self.classes.table(int(values.max()))[values], self.orientation)


def read_masks(
    pairs: Sequence[FilePair],
    photos: Mapping[Path, Photo],
    description: Description,
    crack_values: CrackValues | None,
    findings: Findings,
) -> dict[Path, Labelled]:
    for pair in pairs:
        if not pair.labels:
            findings.problem(
                f"{findings.name(pair.image)} has no mask.",
                "Give each image a mask with the same stem (a blank one if it shows no crack), "
                "or remove the image.",
            )
    image_of = {pair.labels[0]: pair.image for pair in pairs if pair.labels}
    given = numbers_in(crack_values, findings)
    by_index = given is not None
    survey = partial(survey_mask, by_index=by_index)
    surveys = dict(read_each(list(image_of), survey, "masks", findings))
    if given is None:
        classes = _infer_classes(surveys, findings)
    else:
        classes = _given_classes(surveys, given, findings)

    labelled, mostly_crack, alignment = {}, [], Alignment(findings, "mask")
    for path, mask in surveys.items():
        if (photo := photos.get(image := image_of[path])) is None:
            continue
        orientation = alignment.orientation(
            findings.name(path), mask.size, image, photo, tagged=mask.has_orientation
        )
        is_crack = classes[path].table(max(mask.counts))
        crack_px = sum(n for value, n in mask.counts.items() if is_crack[value])
        if crack_px > sum(mask.counts.values()) / 2:
            mostly_crack.append(findings.name(path))
        label = MaskFile(path, classes[path], by_index, orientation)
        labelled[image] = Labelled(label, crack_px > 0)
    alignment.warn()
    findings.warn("these masks are more than half crack, and may be inverted", mostly_crack)
    return labelled


def _infer_classes(surveys: Mapping[Path, MaskSurvey], findings: Findings) -> dict[Path, Classes]:
    on_white = _is_dark_on_bright(surveys.values())
    soft = _soft_ends(surveys.values(), on_white)
    ends = {
        path: soft if mask.soft else (min(mask.counts), max(mask.counts))[:: -1 if on_white else 1]
        for path, mask in surveys.items()
        if mask.soft or len(mask.counts) > 1
    }
    unclear = [
        path
        for path, mask in surveys.items()
        if (_apart(mask.classes, soft, soft) if mask.soft else len(mask.classes) > 2)
    ]
    # Two classes need not meet in any one mask.
    first_with = {ends[path][1]: path for path in reversed(ends) if not surveys[path].soft}
    if not unclear and len(first_with) > 1 and not first_with.keys() <= FULL_SCALES:
        unclear = sorted(first_with.values())
    elif unclear:
        unclear = [max(unclear, key=lambda path: len(surveys[path].classes))]
    if unclear:
        _ask_for_crack_values(unclear, findings)
    usual = Counter(ends.values()).most_common(1)[0][0] if ends else None
    classes = {}
    for path, mask in surveys.items():
        pair = ends.get(path, usual)
        classes[path] = Classes((pair[1],), (pair[0],)) if pair else Classes((), mask.classes)
    return classes


def _ask_for_crack_values(paths: Sequence[Path], findings: Findings) -> None:
    counts: Counter[int] = Counter()
    for path in paths:
        mask = survey_mask(path, by_index=True)
        painted = list(mask.classes)
        if mask.soft:
            extremes = min(mask.counts), max(mask.counts)
            painted += _apart(extremes, painted, extremes)
        counts.update({value: mask.counts[value] for value in painted})
    background = counts.most_common(1)[0][0]
    example = max(counts, key=lambda value: abs(value - background))
    findings.problem(
        f"{listing(map(findings.name, paths))} hold{'s' * (len(paths) == 1)} the values "
        f"{listing(sorted(counts), limit=12)}, so it is unclear which mean crack.",
        f"Pass --crack-values {example}, or list several.",
    )


def _given_classes(
    surveys: Mapping[Path, MaskSurvey], crack_values: frozenset[int], findings: Findings
) -> dict[Path, Classes]:
    crack = tuple(sorted(crack_values))
    present = {value for mask in surveys.values() for value in mask.counts}
    findings.warn_of_absent(crack_values, present)
    soft = _soft_ends(surveys.values(), _is_dark_on_bright(surveys.values()))
    painted = {value for mask in surveys.values() for value in mask.classes}
    blended = Classes(crack, tuple(_apart(sorted({*painted, *soft}), crack, soft)))
    return {
        path: blended if mask.soft else Classes(crack, tuple(mask.counts.keys() - crack_values))
        for path, mask in surveys.items()
    }


def _is_dark_on_bright(masks: Iterable[MaskSurvey]) -> bool:
    """Cracks cover less than the ground does. A blank mask cannot tell, and has no vote."""
    lead_px = 0
    for mask in masks:
        low, high = min(mask.counts), max(mask.counts)
        if high - low >= (MIN_SOFT_CONTRAST if mask.soft else 1):
            lead_px += sum(n if 2 * v > low + high else -n for v, n in mask.counts.items())
    return lead_px > 0


def _soft_ends(masks: Iterable[MaskSurvey], on_white: bool) -> tuple[int, ...]:
    """Background and crack of all soft masks together: one hairline may never reach either."""
    counts: Counter[int] = Counter()
    for mask in masks:
        if mask.soft:
            counts.update(mask.counts)
    low, high = min(counts, default=0), max(counts, default=0)
    if high - low < MIN_SOFT_CONTRAST:
        low, high = 0, 255
    else:
        # JPEG overshoots a colour, but not black or white.
        middle, commonest = (low + high) / 2, [value for value, _ in counts.most_common()]
        low = low and next(value for value in commonest if value < middle)
        high = high if high in FULL_SCALES else next(v for v in commonest if v > middle)
    return (high, low) if on_white else (low, high)


def _apart(values: Iterable[int], known: Collection[int], ends: Sequence[int]) -> list[int]:
    """The values that are not just one of `known` with noise."""
    noise = SAME_CLASS * abs(ends[1] - ends[0])
    return [value for value in values if all(abs(value - other) > noise for other in known)]
