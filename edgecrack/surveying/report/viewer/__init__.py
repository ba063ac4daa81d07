"""What the reports of a survey and of a map share: the map, the table and a section's details.

A report's template extends base.html, and includes the other HTML files where it wants them. They
are filled in the browser by map.js and table.js, from the data that `Viewer` packs. Leaflet is
inlined, so a report loads nothing but its top views.
"""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from edgecrack.surveying.cracks.classification import CrackType, Thresholds
from edgecrack.surveying.report.pictures import COLOURS
from edgecrack.surveying.report.totals import RATINGS, density_class
from edgecrack.surveying.report.units import Units
from edgecrack_runtime.arrays import Doubles

_STEPS_PER_DEGREE = 10**6
_COMPASS = (
    "north",
    "north-east",
    "east",
    "south-east",
    "south",
    "south-west",
    "west",
    "north-west",
)


@dataclass(frozen=True)
class Symbol:
    """How a class of sections is drawn. Its width also tells it apart, for the colour-blind."""

    label: str
    colour: str
    width_px: float
    dashed: bool = False


@dataclass(frozen=True)
class Legend:
    title: str
    symbols: Sequence[Symbol]


@dataclass(frozen=True)
class Column:
    key: str
    label: str
    in_table: bool = False
    """Every column is among a section's details."""
    legend: int | None = None
    """The legend whose symbol stands before the value."""
    signed: bool = False


@dataclass(frozen=True)
class Picture:
    caption: str
    drawn: str
    plain: str | None


@dataclass(frozen=True)
class Entry:
    """One section."""

    title: str
    line: Doubles | None
    labels: Sequence[str]
    """Its symbol in each legend."""
    values: Mapping[str, object]
    pictures: Sequence[Picture]


RATING_SYMBOLS = [
    Symbol(label, *style)
    for label, style in zip(
        RATINGS[::-1], [("#a50f15", 8), ("#e69f00", 6), ("#3b8bc2", 4)], strict=True
    )
]
TOO_LITTLE_SEEN = Symbol("not surveyed, or too little to judge", "#6b6b6b", 3, dashed=True)
_DENSITY_STYLES = ("#3b8bc2", 4), ("#f0c94a", 5), ("#e07000", 6.5), ("#7f0a10", 8)

MEASURES = (
    Column("cracking_percent", "Cracking", in_table=True),
    Column("crack_m_per_100m2", "Cracks", in_table=True),
    Column("seen_percent", "Seen", in_table=True),
    Column("longitudinal_m", "Longitudinal"),
    Column("transverse_m", "Transverse"),
    Column("pattern_m2", "Pattern"),
    Column("left_edge_m", "Left edge"),
    Column("left_wheel_path_m", "Left wheel path"),
    Column("centre_m", "Centre"),
    Column("right_wheel_path_m", "Right wheel path"),
    Column("right_edge_m", "Right edge"),
    Column("mean_width_mm", "Mean width"),
    Column("low_m", "Low severity"),
    Column("moderate_m", "Moderate severity"),
    Column("high_m", "High severity"),
)


@dataclass(frozen=True)
class Viewer:
    units: Units
    columns: Sequence[Column]
    legends: Sequence[Legend]
    entries: Sequence[Entry]
    legend: int = 0
    """The one that colours the map at first."""
    streets: Sequence[tuple[str, Doubles]] = ()
    street_symbol: Symbol | None = None
    strays: Sequence[Doubles] = ()
    """Lines of drives that belong to no section."""
    stray_symbol: Symbol | None = None
    credit: str = ""

    @property
    def has_map(self) -> bool:
        return any(entry.line is not None for entry in self.entries)

    def pack(self) -> str:
        """As JSON that is safe inside a script element."""
        columns = [
            c for c in self.columns if any(e.values[c.key] is not None for e in self.entries)
        ]
        labels = [[symbol.label for symbol in legend.symbols] for legend in self.legends]
        lines = (entry.line for entry in self.entries if entry.line is not None)
        longitude = next((float(line[0, 0]) for line in lines), 0)
        data = {
            "imperial": self.units.name == "us",
            "credit": self.credit,
            "columns": [self._describe(column) for column in columns],
            "legends": [asdict(legend) for legend in self.legends],
            "legend": self.legend,
            "streetSymbol": self.street_symbol and asdict(self.street_symbol),
            "straySymbol": asdict(self.stray_symbol) if self.stray_symbol and self.strays else None,
            "streets": [(name, _pack_line(line, longitude)) for name, line in self.streets],
            "strays": [_pack_line(line, longitude) for line in self.strays],
            "entries": [
                (
                    entry.title,
                    None if entry.line is None else _pack_line(entry.line, longitude),
                    list(map(list.index, labels, entry.labels)),
                    [self.units.convert(c.key, entry.values[c.key]) for c in columns],
                    list(map(astuple, entry.pictures)),
                )
                for entry in self.entries
            ],
        }
        return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")

    def _describe(self, column: Column) -> dict[str, Any]:
        unit, is_percent = self.units.of(column.key), column.key.endswith("_percent")
        digits = unit.digits if unit else int(column.key == "cracking_percent")
        return asdict(column) | {
            "unit": unit.symbol if unit else "%" * is_percent,
            "digits": digits,
        }


def render(template: Path, viewer: Viewer, **values: object) -> bytes:
    import jinja2
    from markupsafe import Markup
    from xstatic.pkg import leaflet

    def inline(folder: Path | str, name: str) -> Markup:
        text = Path(folder, name).read_text(encoding="utf-8")
        return Markup(text.partition("//# sourceMappingURL")[0])

    here = Path(__file__).parent
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, here]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template(template.name).render(
        viewer=viewer,
        units=viewer.units,
        data=Markup(viewer.pack()),
        styles=[inline(leaflet.BASE_DIR, "leaflet.css"), inline(here, "viewer.css")],
        scripts=[
            inline(leaflet.BASE_DIR, "leaflet.js"),
            inline(here, "map.js"),
            inline(here, "table.js"),
        ],
        colours={kind.reported_as: f"rgb{COLOURS[kind]}" for kind in CrackType},
        version=version("edgecrack"),
        **values,
    )
    return page.encode(errors="replace")


def density_legend(thresholds: Thresholds, units: Units) -> Legend:
    symbols = map(Symbol, _density_labels(thresholds, units), *zip(*_DENSITY_STYLES, strict=True))
    return Legend(f"Cracks, {units.measures[0].symbol}", [*list(symbols)[::-1], TOO_LITTLE_SEEN])


def density_label(density: float | None, thresholds: Thresholds, units: Units) -> str:
    if density is None:
        return TOO_LITTLE_SEEN.label
    return _density_labels(thresholds, units)[density_class(density, thresholds)]


def _density_labels(thresholds: Thresholds, units: Units) -> list[str]:
    breaks = [
        f"{round(each * units.measures[0].factor, 1):g}" for each in thresholds.classes_m_per_100m2
    ]
    return [
        f"under {breaks[0]}",
        *(f"{a} to {b}" for a, b in pairwise(breaks)),
        f"{breaks[-1]} or more",
    ]


def compass(heading_deg: float | None) -> str | None:
    return None if heading_deg is None else _COMPASS[round(heading_deg / 45) % 8]


def video_time(video: str | None, time_s: float | None) -> str:
    if time_s is None:
        return "no video"
    minutes, tenths = divmod(round(10 * time_s), 600)
    return f"{minutes}:{tenths / 10:04.1f} in {video}"


def round_step(minimum: float) -> float:
    """Rounds up to the next of 1, 2, 5, 10, 20 and so on."""
    power = 10 ** math.floor(math.log10(max(minimum, 1e-9)))
    return float(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= minimum))


def _pack_line(degrees: Doubles, longitude: float) -> list[int]:
    """The steps between points. Longitudes stay near the given one, also across the date line."""
    near = np.column_stack(
        [(degrees[:, 0] - longitude + 180) % 360 - 180 + longitude, degrees[:, 1]]
    )
    steps = np.rint(near * _STEPS_PER_DEGREE).astype(np.int64)
    steps[1:] -= steps[:-1].copy()
    return list(steps.ravel().tolist())
