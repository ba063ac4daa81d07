"""Labels that are mask images. Which values mean crack is decided for the dataset as a whole.

A mask is "soft" if JPEG compression or anti-aliasing has blended its edges into values that belong
to no class. Every other mask is "hard", and each of its values is a class.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from edgecrack.data.files.pairs import FilePair
from edgecrack.data.findings import Findings, format_list
from edgecrack.data.labels.context import AlignmentCheck, LabelContext, apply_orientation
from edgecrack.data.samples import Label, exif_orientation, read_files
from edgecrack_runtime.arrays import Mask, Size, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.images import IMAGE_ERRORS, open_image

Values: TypeAlias = NDArray[np.uint8] | NDArray[np.uint16]

TRUE_VALUES = frozenset({1, 255, 65535})
"""The ways to write "true" in a binary mask. One dataset may mix them."""
MIN_SOFT_CONTRAST = 16
"""Values closer than this are class numbers or noise, never the two sides of a blended edge."""
MIN_CLASS_AREA_PX = 32
"""In a soft mask, a value is a class if this many pixels have it and all their neighbours too."""
CLASS_TOLERANCE = 0.1
"""In a soft mask, values closer than this fraction of its contrast are one class."""


@dataclass(frozen=True)
class MaskStats:
    size: Size
    has_exif: bool
    """Whether the file has an EXIF orientation of its own."""
    counts: dict[int, int]
    """The number of pixels of each value, in ascending order of value."""
    soft: bool
    classes: tuple[int, ...]


@dataclass(frozen=True)
class ClassValues:
    """Each pixel belongs to the class with the nearest value. A tie goes to the crack."""

    crack: tuple[int, ...]
    other: tuple[int, ...]

    def lookup_table(self, highest: int) -> Mask:
        """Whether each value from 0 to `highest` is crack."""
        values = np.arange(highest + 1)
        classes = np.array([*self.crack, *self.other])
        return np.asarray(np.abs(values[:, None] - classes).argmin(axis=1) < len(self.crack))


@dataclass(frozen=True)
class MaskLabel:
    path: Path
    classes: ClassValues
    by_index: bool
    orientation: int
    has_cracks: bool

    def read(self, size: Size) -> Mask:
        values = read_mask_values(self.path, by_index=self.by_index)
        mask = self.classes.lookup_table(int(values.max()))[values]
        return apply_orientation(mask, self.orientation)


def read_masks(pairs: Sequence[FilePair], context: LabelContext) -> dict[Path, Label]:
    """The label reader of every format that has a mask image for each image."""
    findings = context.findings
    for pair in pairs:
        if not pair.labels:
            findings.problem(
                f"{findings.name(pair.image)} has no mask.",
                "Give each image a mask with the same stem (a blank one if it shows no crack), "
                "or remove the image.",
            )
    image_by_mask = {pair.labels[0]: pair.image for pair in pairs if pair.labels}
    given = context.numeric_values()
    by_index = bool(given)
    measure = partial(_measure_mask, by_index=by_index)
    stats = dict(read_files(list(image_by_mask), measure, "masks", findings))
    classes = _given_classes(stats, given, findings) if given else _infer_classes(stats, context)

    labels: dict[Path, Label] = {}
    mostly_crack, alignment = [], AlignmentCheck(context, "mask")
    for path, mask in stats.items():
        if (image := image_by_mask[path]) not in context.images:
            continue
        orientation = alignment.orientation(
            image, label=findings.name(path), size=mask.size, has_exif=mask.has_exif
        )
        is_crack = classes[path].lookup_table(max(mask.counts))
        crack_px = sum(n for value, n in mask.counts.items() if is_crack[value])
        if crack_px > sum(mask.counts.values()) / 2:
            mostly_crack.append(path)
        labels[image] = MaskLabel(
            path, classes[path], by_index=by_index, orientation=orientation, has_cracks=crack_px > 0
        )
    alignment.warn()
    findings.warn_of("these masks are more than half crack, and may be inverted", mostly_crack)
    return labels


def read_mask_values(path: Path, *, by_index: bool) -> Values:
    """One number a pixel: its brightness or, with `by_index`, its index in a colour palette."""
    with open_mask(path) as stored:
        return _pixel_values(ImageOps.exif_transpose(stored), by_index)


def is_coloured(path: Path) -> bool:
    """Whether the image has more colour than compression adds to a grey one."""
    with open_image(path) as stored:
        if stored.mode not in ("P", "PA", "RGB", "RGBA", "CMYK"):
            return False
        return bool(np.ptp(np.asarray(stored.convert("RGB")), axis=2).max() >= MIN_SOFT_CONTRAST)


@contextmanager
def open_mask(path: Path) -> Iterator[Image.Image]:
    """Pillow decodes lazily, so its errors inside the block become an `EdgecrackError` too."""
    try:
        with open_image(path) as stored:
            yield stored
    except IMAGE_ERRORS as error:
        raise EdgecrackError(f"{path} cannot be read as an image: {error}") from error


def _pixel_values(image: Image.Image, by_index: bool) -> Values:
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
    """Composited on black. If that leaves nothing, as for black on transparent, the alpha."""
    grey = np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY), np.uint8)
    # A colour such as (0, 0, 1) must not round to black.
    grey = np.maximum(grey, (rgba[..., 0] | rgba[..., 1] | rgba[..., 2]) > 0)
    alpha = rgba[..., 3]
    if not np.ptp(alpha):
        return np.asarray(grey if alpha.any() or np.ptp(grey) else np.zeros_like(grey), np.uint8)
    composited = ((grey.astype(np.uint16) * alpha + 254) // 255).astype(np.uint8)
    return composited if composited.any() else np.ascontiguousarray(alpha)


def _measure_mask(path: Path, *, by_index: bool) -> MaskStats:
    with open_mask(path) as stored:
        has_exif, lossy = exif_orientation(stored) != 1, stored.format in ("JPEG", "MPO")
        values = _pixel_values(ImageOps.exif_transpose(stored), by_index)
    counts = _histogram(values)
    soft, classes = False, tuple(counts)
    if len(counts) > (1 if lossy else 2):
        square = np.ones((3, 3), np.uint8)
        lowest, highest = cv2.erode(values, square), cv2.dilate(values, square)
        flat = lowest == highest
        between = ~flat & (values > min(counts)) & (values < max(counts))
        # A blended pixel has both darker and brighter neighbours. The edge of a class has one kind.
        on_slope = (between & (lowest < values) & (values < highest)).sum()
        contrast = max(counts) - min(counts)
        soft = lossy or bool(contrast >= MIN_SOFT_CONTRAST and on_slope > between.sum() / 2)
        if soft:
            classes = tuple(
                v for v, n in _histogram(values[flat]).items() if n >= MIN_CLASS_AREA_PX
            )
    return MaskStats(
        image_size(values), has_exif=has_exif, counts=counts, soft=soft, classes=classes
    )


def _histogram(values: Values) -> dict[int, int]:
    return {value: n for value, n in enumerate(np.bincount(values.ravel()).tolist()) if n}


def _infer_classes(stats: dict[Path, MaskStats], context: LabelContext) -> dict[Path, ClassValues]:
    """Without `--crack-values`, the masks must have just two classes: background and crack."""
    inverted = _is_dark_on_bright(stats.values())
    soft = _soft_levels(stats.values(), inverted)
    levels = {
        path: soft if mask.soft else (min(mask.counts), max(mask.counts))[:: -1 if inverted else 1]
        for path, mask in stats.items()
        if mask.soft or len(mask.counts) > 1
    }
    unclear = [
        path
        for path, mask in stats.items()
        if (_distinct_from(mask.classes, soft, soft) if mask.soft else len(mask.classes) > 2)
    ]
    # A dataset may have two classes although no single mask has both.
    first_with = {levels[path][1]: path for path in reversed(levels) if not stats[path].soft}
    if unclear:
        _report_several_classes([max(unclear, key=lambda path: len(stats[path].classes))], context)
    elif len(first_with) > 1 and not first_with.keys() <= TRUE_VALUES:
        _report_several_classes(sorted(first_with.values()), context)
    usual = Counter(levels.values()).most_common(1)[0][0] if levels else None
    classes = {}
    for path, mask in stats.items():
        pair = levels.get(path, usual)
        classes[path] = ClassValues(pair[1:], pair[:1]) if pair else ClassValues((), mask.classes)
    return classes


def _report_several_classes(paths: Sequence[Path], context: LabelContext) -> None:
    counts: Counter[int] = Counter()
    for path in paths:
        mask = _measure_mask(path, by_index=True)
        classes = list(mask.classes)
        if mask.soft:
            extremes = min(mask.counts), max(mask.counts)
            classes += _distinct_from(extremes, classes, extremes)
        counts.update({value: mask.counts[value] for value in classes})
    background = counts.most_common(1)[0][0]
    example = max(counts, key=lambda value: abs(value - background))
    values = format_list(sorted(counts), limit=12)
    found = f"{context.findings.names(paths)} hold{'s' * (len(paths) == 1)} the values {values}"
    context.ask_for_crack_values(found, example)


def _given_classes(
    stats: dict[Path, MaskStats], crack_values: frozenset[int], findings: Findings
) -> dict[Path, ClassValues]:
    crack = tuple(sorted(crack_values))
    present = {value for mask in stats.values() for value in mask.counts}
    findings.warn_of_absent_values(crack_values, present)
    soft = _soft_levels(stats.values(), _is_dark_on_bright(stats.values()))
    classes = {value for mask in stats.values() for value in mask.classes}
    blended = ClassValues(crack, tuple(_distinct_from(sorted({*classes, *soft}), crack, soft)))
    return {
        path: blended if mask.soft else ClassValues(crack, tuple(mask.counts.keys() - crack_values))
        for path, mask in stats.items()
    }


def _is_dark_on_bright(masks: Iterable[MaskStats]) -> bool:
    """Whether most pixels are bright, as cracks cover less than road. Blank masks are skipped."""
    bright_surplus_px = 0
    for mask in masks:
        low, high = min(mask.counts), max(mask.counts)
        if high - low >= (MIN_SOFT_CONTRAST if mask.soft else 1):
            bright_surplus_px += sum(
                n if 2 * v > low + high else -n for v, n in mask.counts.items()
            )
    return bright_surplus_px > 0


def _soft_levels(masks: Iterable[MaskStats], inverted: bool) -> tuple[int, ...]:
    """The background and crack values of all soft masks together: a hairline alone is too faint."""
    counts: Counter[int] = Counter()
    for mask in masks:
        if mask.soft:
            counts.update(mask.counts)
    low, high = min(counts, default=0), max(counts, default=0)
    if high - low < MIN_SOFT_CONTRAST:
        low, high = 0, 255
    else:
        # JPEG overshoots a colour, so the most common value is taken. Black and white are clipped.
        middle, commonest = (low + high) / 2, [value for value, _ in counts.most_common()]
        low = low and next(value for value in commonest if value < middle)
        high = high if high in TRUE_VALUES else next(v for v in commonest if v > middle)
    return (high, low) if inverted else (low, high)


def _distinct_from(
    values: Iterable[int], known: Collection[int], levels: Sequence[int]
) -> list[int]:
    """The values that are not merely one of `known` plus noise, at the contrast of `levels`."""
    noise = CLASS_TOLERANCE * abs(levels[1] - levels[0])
    return [value for value in values if all(abs(value - other) > noise for other in known)]
