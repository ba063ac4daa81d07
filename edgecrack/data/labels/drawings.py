"""Labels that are shapes with class names: which classes mean crack, and whether they fit."""

import shlex
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgecrack.data.crack_values import (
    CrackValues,
    parse_crack_values,
    plain_name,
    sounds_like_crack,
)
from edgecrack.data.files.description import Description
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.findings import Findings, listing
from edgecrack.data.labels.alignment import Alignment, turn_upright
from edgecrack.data.samples import Labelled, Photo
from edgecrack.data.shapes import NO_LABEL, Drawing, Fault, Region, Shape
from edgecrack_runtime.arrays import Mask, Size

Class = tuple[int | None, str]


@dataclass(frozen=True)
class Painting:
    layers: tuple[tuple[Region, bool], ...]
    """In the order of drawing, each with whether it erases."""
    orientation: int

    def read(self, size: Size) -> Mask:
        mask = np.zeros(size if self.orientation > 4 else size[::-1], bool)
        for region, erases in self.layers:
            if erases:
                region.paint(hole := np.zeros_like(mask))
                mask &= ~hole
            else:
                region.paint(mask)
        return turn_upright(mask, self.orientation)


def read_drawings(
    pairs: Sequence[FilePair],
    photos: Mapping[Path, Photo],
    description: Description,
    crack_values: CrackValues | None,
    findings: Findings,
) -> dict[Path, Labelled]:
    drawings = {pair.image: pair.drawing for pair in pairs if pair.drawing}
    cracks = _crack_classes(list(drawings.values()), crack_values, findings)
    alignment, caveats, labelled = Alignment(findings, "label"), defaultdict(list), {}
    for image, drawing in drawings.items():
        if (photo := photos.get(image)) is None:
            continue
        orientation = alignment.orientation(drawing.place, drawing.size, image, photo)
        shapes = [s for s in drawing.shapes if s.erases or (s.class_id, s.class_name) in cracks]
        layers = tuple(
            (region, shape.erases)
            for shape in shapes
            for region in _sound_regions(shape, drawing.size or photo.size, findings)
        )
        for caveat in {shape.caveat for shape in shapes if shape.caveat and not shape.erases}:
            caveats[caveat].append(findings.name(image))
        if drawing.tags:
            caveats["tags mark no area, and are passed over"].append(findings.name(image))
            _check_tags(drawing, crack_values or frozenset(), findings)
        has_cracks = any(not erases for _, erases in layers)
        labelled[image] = Labelled(Painting(layers, orientation), has_cracks)
    alignment.warn()
    for caveat in sorted(caveats):
        findings.warn(caveat, caveats[caveat])
    return labelled


def _check_tags(drawing: Drawing, crack_values: CrackValues, findings: Findings) -> None:
    """Such an image would pass for uncracked road."""
    for tag in () if drawing.shapes else drawing.tags:
        if sounds_like_crack(tag) or any(_is((None, tag), value) for value in crack_values):
            findings.problem(
                f"{drawing.place} has the tag {tag!r:.60}, but no shape says where the crack runs.",
                "Draw the cracks of these images, or take the images out of the export.",
            )


def _sound_regions(shape: Shape, size: Size, findings: Findings) -> tuple[Region, ...]:
    if isinstance(shape.regions, Fault):
        fault = shape.regions
    elif misfit := next(filter(None, (region.misfit(size) for region in shape.regions)), None):
        fault = Fault(misfit)
    else:
        return shape.regions
    findings.problem(f"{shape.place} {fault.what.removesuffix('.')}.", fault.remedy)
    return ()


def _crack_classes(
    drawings: Sequence[Drawing], crack_values: CrackValues | None, findings: Findings
) -> set[Class]:
    """Where that is unclear, the likeliest, so that their faults are listed in the same message."""
    drawn = {(s.class_id, s.class_name) for d in drawings for s in d.shapes if not s.erases}
    known = drawn.union(*{drawing.classes for drawing in drawings})
    if crack_values:
        if absent := sorted(repr(v) for v in crack_values if not any(_is(c, v) for c in known)):
            findings.warn(
                f"no class is {listing(absent)} of --crack-values; "
                f"the labels have {_listing(known) or 'none'}"
            )
        chosen = {each for each in drawn if any(_is(each, value) for value in crack_values)}
        if rest := {c for c in drawn - chosen if sounds_like_crack(c[1]) or c[1] == NO_LABEL}:
            findings.warn(f"--crack-values leaves {_listing(rest)} as background")
        return chosen
    # A class of cracks counts even where none is drawn: the potholes beside it are not cracks.
    likely = {each for each in drawn if sounds_like_crack(each[1])}
    likely = likely or {each for each in known if sounds_like_crack(each[1])}
    if len({plain_name(name) for _, name in drawn | likely}) > 1:
        example = {_as_typed(each) for each in likely or [min(drawn, key=str)]}
        findings.problem(
            f"The labels have the classes {_listing(drawn | likely)}, "
            "so it is unclear which mean crack.",
            f"Pass --crack-values {shlex.quote(','.join(sorted(example)))}, or list several.",
        )
    elif drawn and not likely:
        findings.warn(f"the only class, {_listing(drawn)}, is taken as crack")
    return likely or drawn


def _is(each: Class, value: int | str) -> bool:
    number, name = each
    if number is not None and not isinstance(value, str):
        return number == value
    return plain_name(name) == plain_name(value) or parse_crack_values(name) == [value]


def _as_typed(each: Class) -> str:
    number, name = each
    can_be_typed = name.isprintable() and parse_crack_values(name) == [name]
    return name if can_be_typed or number is None else str(number)


def _listing(classes: set[Class]) -> str:
    ordered = sorted(classes, key=lambda each: (each[0] or 0, each[1]))
    shown = (n if n == str(i) else f"{n!r:.60}" + f" ({i})" * (i is not None) for i, n in ordered)
    return listing(shown, limit=30)
