"""Labels made of shapes with classes: choosing the crack classes, and checking their shapes."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from edgecrack.data.crack_values import is_crack_name, normalise_name, parse_crack_values
from edgecrack.data.files.pairs import FilePair
from edgecrack.data.findings import Findings, format_list
from edgecrack.data.labels.context import AlignmentCheck, LabelContext, apply_orientation
from edgecrack.data.samples import Label
from edgecrack.data.shapes import NO_LABEL, Annotation, InvalidShape, Region, Shape
from edgecrack_runtime.arrays import Mask, Size

Class: TypeAlias = tuple[int | None, str]
"""An id, if the format has ids, and a name."""


@dataclass(frozen=True)
class ShapeLabel:
    layers: tuple[tuple[Region, bool], ...] = ()
    """The regions in drawing order, each with whether it erases."""
    orientation: int = 1

    @property
    def has_cracks(self) -> bool:
        return any(not erases for _, erases in self.layers)

    def read(self, size: Size) -> Mask:
        mask = np.zeros(size if self.orientation > 4 else size[::-1], bool)
        for region, erases in self.layers:
            if erases:
                region.draw(hole := np.zeros_like(mask))
                mask &= ~hole
            else:
                region.draw(mask)
        return apply_orientation(mask, self.orientation)


def read_annotations(pairs: Sequence[FilePair], context: LabelContext) -> dict[Path, Label]:
    """The label reader of every format whose pairs carry an `annotation`."""
    annotations = {pair.image: pair.annotation for pair in pairs if pair.annotation}
    findings, cracks = context.findings, _crack_classes(annotations.values(), context)
    labels: dict[Path, Label] = {}
    alignment, warnings = AlignmentCheck(context, "label"), defaultdict(list)
    for image, annotation in annotations.items():
        if (info := context.images.get(image)) is None:
            continue
        size = annotation.size
        orientation = alignment.orientation(image, label=annotation.location, size=size)
        shapes = [s for s in annotation.shapes if s.erases or (s.class_id, s.class_name) in cracks]
        layers = tuple(
            (region, shape.erases)
            for shape in shapes
            for region in _valid_regions(shape, size or info.size, findings)
        )
        for warning in {shape.warning for shape in shapes if shape.warning and not shape.erases}:
            warnings[warning].append(image)
        if annotation.tags:
            warnings["tags mark no area, and are passed over"].append(image)
            _check_tags(annotation, context)
        labels[image] = ShapeLabel(layers, orientation)
    alignment.warn()
    for warning in sorted(warnings):
        findings.warn_of(warning, warnings[warning])
    return labels


def _check_tags(annotation: Annotation, context: LabelContext) -> None:
    """An image that is tagged as cracked but has no shapes would be used as uncracked road."""
    for tag in () if annotation.shapes else annotation.tags:
        if is_crack_name(tag) or any(_matches((None, tag), v) for v in context.crack_values):
            context.findings.problem(
                f"{annotation.location} has the tag {tag!r:.60}, "
                "but no shape says where the crack runs.",
                "Draw the cracks of these images, or take the images out of the export.",
            )


def _valid_regions(shape: Shape, size: Size, findings: Findings) -> tuple[Region, ...]:
    if isinstance(shape.regions, InvalidShape):
        invalid = shape.regions
    elif error := next(filter(None, (region.fit_error(size) for region in shape.regions)), None):
        invalid = InvalidShape(error)
    else:
        return shape.regions
    findings.problem(f"{shape.location} {invalid.reason.removesuffix('.')}.", invalid.remedy)
    return ()


def _crack_classes(annotations: Collection[Annotation], context: LabelContext) -> set[Class]:
    """If they are unclear, the likeliest are returned, so that their shapes are checked too."""
    used = {(s.class_id, s.class_name) for a in annotations for s in a.shapes if not s.erases}
    known = used.union(*{annotation.classes for annotation in annotations})
    if crack_values := context.crack_values:
        unknown = (value for value in crack_values if not any(_matches(c, value) for c in known))
        context.warn_of_unknown_classes(unknown, _list_classes(known))
        chosen = {each for each in used if any(_matches(each, value) for value in crack_values)}
        if missed := {c for c in used - chosen if is_crack_name(c[1]) or c[1] == NO_LABEL}:
            context.findings.warn(f"--crack-values leaves {_list_classes(missed)} as background")
        return chosen
    # A declared crack class counts even if no shape has it: potholes alone are not cracks then.
    likely = {each for each in used if is_crack_name(each[1])}
    likely = likely or {each for each in known if is_crack_name(each[1])}
    if len({normalise_name(name) for _, name in used | likely}) > 1:
        example = ",".join(sorted({_as_option_value(c) for c in likely or [min(used, key=str)]}))
        found = f"The labels have the classes {_list_classes(used | likely)}"
        context.ask_for_crack_values(found, shlex.quote(example))
    elif used and not likely:
        context.findings.warn(f"the only class, {_list_classes(used)}, is taken as crack")
    return likely or used


def _matches(label_class: Class, value: int | str) -> bool:
    number, name = label_class
    if number is not None and not isinstance(value, str):
        return number == value
    return normalise_name(name) == normalise_name(value) or parse_crack_values(name) == [value]


def _as_option_value(label_class: Class) -> str:
    number, name = label_class
    can_be_typed = name.isprintable() and parse_crack_values(name) == [name]
    return name if can_be_typed or number is None else str(number)


def _list_classes(classes: set[Class]) -> str:
    ordered = sorted(classes, key=lambda each: (each[0] or 0, each[1]))
    shown = (n if n == str(i) else f"{n!r:.60}" + f" ({i})" * (i is not None) for i, n in ordered)
    return format_list(shown, limit=30)
