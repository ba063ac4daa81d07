"""`network.gpkg`: the sections, their cracks and what lies off the network, styled for QGIS."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, get_args
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import pyogrio.raw
import shapely
from pyogrio.errors import DataLayerError, DataSourceError, FeatureError

from edgecrack.mapping.outputs.legends import OFF_NETWORK, condition_legend
from edgecrack.mapping.outputs.tables import OFF_NETWORK_COLUMNS, batches, values_of
from edgecrack.mapping.passes import Part
from edgecrack.mapping.results import (
    GEOPACKAGE_FILE,
    NOT_RATED,
    MapSection,
    OffNetwork,
    section_columns,
)
from edgecrack.mapping.road_files import gdal_path
from edgecrack.mapping.sections import PlacedSection, SectionTable
from edgecrack.mapping.stored_surveys import Survey
from edgecrack.surveying.cracks.classification import CrackType
from edgecrack.surveying.report.geojson import cut_at_date_line
from edgecrack.surveying.report.pictures import COLOURS
from edgecrack.surveying.report.units import Units
from edgecrack.surveying.report.viewer import Symbol
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError

_SIMPLIFY_DEG = 1e-7
"""About a centimetre."""
_CONDITION = f"""coalesce("rating", if("coverage" > 0, '{NOT_RATED}', "status"))"""


@dataclass(frozen=True)
class _Crack:
    road: str
    road_id: str
    direction: str
    start_m: float
    """That of its section."""
    chainage_m: float
    kind: str
    length_m: float | None
    area_m2: float | None
    width_mm: float | None
    severity: str | None
    survey: str


_CRACK_COLUMNS = [each.name for each in fields(_Crack)]


def write_geopackage(
    folder: Path,
    table: SectionTable,
    off_network: Sequence[tuple[OffNetwork, Doubles]],
    units: Units,
    *,
    with_change: bool,
) -> None:
    unfinished = folder / f".{os.getpid()}.{GEOPACKAGE_FILE}"
    layers = _Layers(gdal_path(unfinished), units)
    try:
        columns = section_columns(with_change=with_change)
        for batch in batches(table):
            lines = _lines([each.line for each in batch])
            layers.add("sections", MapSection, columns, [each.row for each in batch], lines)
        layers.add("cracks", _Crack, _CRACK_COLUMNS, [], np.empty(0, object))
        layers.add("pattern_areas", _Crack, _CRACK_COLUMNS, [], np.empty(0, object))
        for survey, parts in _by_survey(table.known).items():
            _add_cracks(layers, survey, parts)
        lines = _lines(
            [line[np.r_[0 : len(line) : 4, -1]] if len(line) else line for _, line in off_network]
        )
        layers.add(
            "off_network", OffNetwork, OFF_NETWORK_COLUMNS, [gap for gap, _ in off_network], lines
        )
        layers.add_styles(_styles())
        unfinished.replace(folder / GEOPACKAGE_FILE)
    except (DataLayerError, DataSourceError, FeatureError) as error:
        raise EdgecrackError(f"Writing to {folder} failed: {error}.") from error
    finally:
        unfinished.unlink(missing_ok=True)


class _Layers:
    def __init__(self, file: str, units: Units) -> None:
        self._file, self._units, self._begun = file, units, set[str]()

    def add(
        self,
        layer: str,
        schema: type,
        columns: Sequence[str],
        rows: Sequence[object],
        geometries: Any,
    ) -> None:
        types = {each.name: (*get_args(each.type), each.type)[0] for each in fields(schema)}
        values = np.array(values_of(rows, columns, self._units), object).reshape(-1, len(columns)).T
        missing = np.equal(values, None)  # type: ignore[call-overload]
        typed = [
            column if types[name] is str else np.where(gaps, 0, column).astype(types[name])
            for name, column, gaps in zip(columns, values, missing, strict=True)
        ]
        self._write(
            layer,
            shapely.to_wkb(geometries),
            dict(zip(map(self._units.rename, columns), typed, strict=True)),
            field_mask=list(missing),
            geometry_type="MultiPolygon" if layer == "pattern_areas" else "MultiLineString",
            promote_to_multi=True,
            crs="EPSG:4326",
        )

    def add_styles(self, styles: Mapping[str, str]) -> None:
        """QGIS looks in this table for a layer's default style."""
        same = {"f_table_catalog": "", "f_table_schema": "", "f_geometry_column": "geom"}
        same |= dict.fromkeys(("styleSLD", "description", "owner", "ui", "update_time"), "")
        texts = {name: [value] * len(styles) for name, value in same.items()}
        texts |= {"f_table_name": [*styles], "styleName": [*styles], "styleQML": [*styles.values()]}
        columns = {name: np.array(values, object) for name, values in texts.items()}
        self._write("layer_styles", None, columns | {"useAsDefault": np.ones(len(styles), bool)})

    def _write(self, layer: str, wkb: Any, columns: Mapping[str, Any], **options: Any) -> None:
        pyogrio.raw.write(
            self._file,
            wkb,
            list(columns.values()),
            list(columns),
            layer=layer,
            driver="GPKG",
            append=layer in self._begun,
            dataset_options={"VERSION": "1.2"},  # An older GIS warns of a later version.
            **options,
        )
        self._begun.add(layer)


def _lines(lines: Sequence[Doubles]) -> Any:
    """A line without length has no geometry. One that crosses the date line is cut there."""
    geometries = np.full(len(lines), None)
    owners = np.arange(len(lines)).repeat([len(line) for line in lines])
    if len(owners):
        shapely.linestrings(np.concatenate(lines), indices=owners, out=geometries)
    west, _, east, _ = shapely.bounds(geometries).T
    for index in np.flatnonzero(east - west > 180).tolist():
        sides = cut_at_date_line(lines[index], area=False)
        geometries[index] = shapely.MultiLineString(sides)
    geometries[~shapely.is_valid(geometries)] = None
    return geometries


def _by_survey(sections: Iterable[PlacedSection]) -> dict[Survey, list[tuple[MapSection, Part]]]:
    found = defaultdict(list)
    for section in sections:
        for part in section.used.kept if section.used else ():
            found[part.survey].append((section.row, part))
    return found


def _add_cracks(layers: _Layers, survey: Survey, parts: Sequence[tuple[MapSection, Part]]) -> None:
    """A crack goes with the section that holds its middle, if that section used this pass."""
    found = list(_cracks_used(survey, parts))
    geometries = shapely.from_geojson([geometry for _, geometry in found], on_invalid="ignore")
    geometries = shapely.simplify(np.array(geometries, object), _SIMPLIFY_DEG)
    rows = np.array([row for row, _ in found], object)
    is_area = np.array([row.area_m2 is not None for row in rows], bool)
    is_sound = shapely.is_valid(geometries) & (shapely.get_dimensions(geometries) == 1 + is_area)
    geometries = np.where(is_sound, geometries, None)
    for layer, chosen in (("cracks", ~is_area), ("pattern_areas", is_area)):
        if chosen.any():
            layers.add(layer, _Crack, _CRACK_COLUMNS, list(rows[chosen]), geometries[chosen])


def _cracks_used(
    survey: Survey, parts: Sequence[tuple[MapSection, Part]]
) -> Iterator[tuple[_Crack, bytes]]:
    features = sorted(survey.cracks(), key=lambda each: each.properties.middle_m)
    middles_m = np.array([each.properties.middle_m for each in features])
    for row, part in parts:
        first, end = middles_m.searchsorted(part.drive_m)
        chainages_m = np.interp(middles_m[first:end], part.drive_m, part.road_m).round(2).tolist()
        for feature, chainage_m in zip(features[first:end], chainages_m, strict=True):
            crack = feature.properties
            place = row.road, row.road_id, row.direction, row.start_m, chainage_m
            size = crack.length_m, crack.area_m2, crack.width_mm, crack.severity
            yield _Crack(*place, crack.kind, *size, survey.name), bytes(feature.geometry)


def _styles() -> dict[str, str]:
    colours = {kind.reported_as: "#{:02x}{:02x}{:02x}".format(*COLOURS[kind]) for kind in CrackType}
    cracks = [Symbol(kind, colour, 2) for kind, colour in colours.items()]
    return {
        "sections": _qml(_CONDITION, condition_legend().symbols, offset_mm=0.9),
        "cracks": _qml("kind", cracks),
        "pattern_areas": _qml(
            "kind", [Symbol("pattern area", colours["pattern"], 1)], is_area=True
        ),
        "off_network": _qml("reason", [OFF_NETWORK]),
    }


def _qml(
    expression: str, symbols: Sequence[Symbol], *, offset_mm: float = 0, is_area: bool = False
) -> str:
    """A section's line runs with its traffic, so an offset sets the two directions side by side."""
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=expression)
    categories, drawn = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for index, each in enumerate(symbols):
        category = {
            "value": each.label,
            "label": each.label,
            "symbol": str(index),
            "render": "true",
        }
        SubElement(categories, "category", category)
        kind, alpha = ("fill", "0.3") if is_area else ("line", "1")
        symbol = SubElement(drawn, "symbol", name=str(index), type=kind, alpha=alpha)
        layer = SubElement(symbol, "layer", {"class": f"Simple{kind.title()}", "enabled": "1"})
        colour = ",".join(map(str, bytes.fromhex(f"{each.colour[1:]}ff")))
        settings = (
            {"color": colour}
            if is_area
            else {
                "line_color": colour,
                "line_width": f"{each.width_px / 5:g}",
                "line_style": "dash" if each.dashed else "solid",
                "offset": f"{offset_mm:g}",
                "capstyle": "flat",
            }
        )
        options = SubElement(layer, "Option", type="Map")
        for name, value in settings.items():
            SubElement(options, "Option", name=name, value=value, type="QString")
    return tostring(root, "unicode")
