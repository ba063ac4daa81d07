"""`network.kml`, for Google Earth: a folder for each rating, over all the roads in grey."""

import html
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edgecrack.mapping.network import Network
from edgecrack.mapping.outputs.legends import STREET, condition_legend
from edgecrack.mapping.outputs.tables import values_of
from edgecrack.mapping.results import KML_FILE, section_columns
from edgecrack.mapping.sections import PlacedSection
from edgecrack.surveying.report.units import Units
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.files import write_atomically

_OFFSET_DEG = 2.5 / 111_000
"""KML has no offset in pixels, so each direction is moved this far to its right."""
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_kml(
    folder: Path,
    network: Network,
    sections: Sequence[PlacedSection],
    units: Units,
    *,
    with_change: bool,
) -> None:
    parts = _document(network, sections, units, section_columns(with_change=with_change))
    write_atomically(folder / KML_FILE, b"\n".join(each.encode(errors="replace") for each in parts))


def _document(
    network: Network, sections: Sequence[PlacedSection], units: Units, columns: Sequence[str]
) -> Iterator[str]:
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>Road cracking</name>'
    symbols, names = condition_legend().symbols, list(map(units.rename, columns))
    for index, symbol in enumerate(symbols):
        colour = "ff" + bytes.fromhex(symbol.colour[1:])[::-1].hex()
        line = f"<LineStyle><color>{colour}</color><width>{symbol.width_px}</width></LineStyle>"
        # The default balloon would take a road's name for HTML.
        balloon = "<BalloonStyle><text>$[description]</text></BalloonStyle>"
        yield f'<Style id="style-{index}">{line}{balloon}</Style>'
    for index, symbol in enumerate(symbols):
        found = [each for each in sections if each.row.condition == symbol.label]
        if not found or symbol is STREET:
            continue
        yield f"<Folder><name>{symbol.label}</name>"
        for section in found:
            row, (values,) = section.row, values_of([section.row], columns, units)
            title = (
                f"{row.road or row.road_id}, {row.direction}, {units.span(row.start_m, row.end_m)}"
            )
            facts = [f"{n}: {v}" for n, v in zip(names, values, strict=True) if v is not None]
            yield _placemark(title, facts, index, _offset_right(section.line))
        yield "</Folder>"
    yield "<Folder><name>all roads</name>"
    for index, road in enumerate(network.roads):
        facts = [f"road: {road.name}", f"road_id: {road.id}"]
        yield _placemark(road.name or road.id, facts, symbols.index(STREET), network.line(index))
    yield "</Folder></Document></kml>\n"


def _placemark(name: str, facts: Sequence[str], style: int, line: Doubles) -> str:
    """A description is HTML inside XML, so its text is escaped twice."""
    description = "<br>".join(html.escape(fact) for fact in facts)
    name, description = (html.escape(_NOT_XML.sub(" ", each)) for each in (name, description))
    points = " ".join(f"{x:.7f},{y:.7f}" for x, y in line.tolist())
    return (
        f"<Placemark><name>{name}</name><description>{description}</description>"
        f"<styleUrl>#style-{style}</styleUrl><LineString><tessellate>1</tessellate>"
        f"<coordinates>{points}</coordinates></LineString></Placemark>"
    )


def _offset_right(line: Doubles) -> Doubles:
    line = line[np.r_[True, np.diff(line, axis=0).any(axis=1)]]  # A repeated point has no heading.
    squash = max(math.cos(math.radians(line[0, 1])), 0.01)
    ahead = np.gradient(np.unwrap(line[:, 0], period=360) * squash + 1j * line[:, 1])
    right = -1j * np.exp(1j * np.angle(ahead)) * _OFFSET_DEG
    return np.column_stack(
        [(line[:, 0] + right.real / squash + 180) % 360 - 180, line[:, 1] + right.imag]
    )
