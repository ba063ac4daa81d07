"""Reads road centrelines, with their names and identifiers, from OpenStreetMap or a GIS file."""

import logging
import os
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import pyproj
import shapely
from pyogrio.errors import DataLayerError, DataSourceError

from edgecrack.io.text_files import SizeLimit, check_size
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError

log = logging.getLogger(__name__)

SIZE_LIMIT = SizeLimit(1000, "a road network")
MAX_LINES = 1_000_000
_SUFFIXES = (".pbf", ".osm", ".gpkg", ".shp", ".zip", ".geojson", ".json", ".kml", ".kmz")
_KML_DRIVERS = ("KML", "LIBKML")
_DRIVERS = ("OSM", "GPKG", "ESRI Shapefile", "GeoJSON", "ESRIJSON", *_KML_DRIVERS)

_MINOR_HIGHWAYS = ("service", "track", "pedestrian")
_HIGHWAYS = (
    *("motorway", "trunk", "primary", "secondary", "tertiary"),
    *("motorway_link", "trunk_link", "primary_link", "secondary_link", "tertiary_link"),
    *("unclassified", "residential", "living_street", "busway", "road"),
    *_MINOR_HIGHWAYS,
)
_PRIVATE_SERVICES = ("driveway", "parking_aisle", "drive-through")
_OSM_TAG = re.compile(r'"(oneway|junction|ref|service)"=>"((?:[^"\\]|\\.)*)"')

_NAME_FIELDS = (
    r"(full|road|street|st|rd|route|rte)(name|nam|nm)|full(street|st)(name)?|name1?",
    r"road|street|strasse|straße|strassenname|nom|nombre|nome|naam|straatnaam|nimi|namn|navn",
    r".*(name|nimi|naam|namn|navn).*|label|ref",
)
_ID_FIELDS = (
    r"(road|rd|route|rte|street|st)(id|no|num|number|code)|usrn",
    r"(segment|seg|link|linear|asset|centreline|centerline|facility)id",
    r"id|identifier",
)
"""Patterns of a field's name without its punctuation, the likeliest first."""
_ONE_WAY = dict.fromkeys(("yes", "y", "true", "1", "ft"), 1) | dict.fromkeys(("-1", "tf"), -1)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class RoadFileOptions:
    layer: str | None = None
    name_field: str | None = None
    id_field: str | None = None
    crs: str | None = None


@dataclass(frozen=True)
class Centreline:
    degrees: Doubles
    """Longitude and latitude in WGS 84, N×2."""
    name: str
    identifier: str
    """The agency's own, or empty."""
    number: int
    """The feature's number in its file, which for OpenStreetMap is the way's ID."""
    one_way: int = 0
    """1 if traffic may only follow the line, and -1 if it may only run against it."""
    is_minor: bool = False


def is_openstreetmap(file: Path) -> bool:
    return file.suffix.lower() in (".pbf", ".osm")


def gdal_path(path: Path) -> str:
    """pyogrio reads a path as a URI, in which these characters have a meaning."""
    if found := re.search("[!;]", str(path)):
        raise EdgecrackError(f"GDAL cannot use {path}, because it has a {found[0]!r}. Rename it.")
    return str(path) if path.anchor else f".{os.sep}{path}"


def _source(file: Path) -> str:
    """GDAL does not look into the folders of a zipped Shapefile."""
    if file.suffix.lower() != ".zip":
        return gdal_path(file)
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
    inner = {name.rpartition("/")[0] for name in names if name.lower().endswith(".shp")}
    return f"/vsizip/{gdal_path(file)}/{inner.pop() if len(inner) == 1 else ''}"


def read_centrelines(file: Path, options: RoadFileOptions) -> list[Centreline]:
    if not file.is_file():
        raise EdgecrackError(f"{file} is {'a folder' if file.is_dir() else 'missing'} (--roads).")
    if file.suffix.lower() not in _SUFFIXES:
        raise EdgecrackError(
            f"{file} is not a road network that edgecrack reads. --roads takes a file that ends in "
            f"{', '.join(_SUFFIXES)}."
        )
    check_size(file, SIZE_LIMIT)
    try:
        with warnings.catch_warnings(record=True) as complaints:
            warnings.simplefilter("always")
            lines = list((_read_osm if is_openstreetmap(file) else _read_gis)(file, options))
    except (DataSourceError, DataLayerError, UnicodeError, zipfile.BadZipFile) as error:
        cause = str(error).partition("; It might help")[0].rstrip(".")
        raise EdgecrackError(f"{file} cannot be read as a road network: {cause}.") from error
    for complaint in {str(each.message) for each in complaints if each.category is RuntimeWarning}:
        log.warning(f"{file.name}: {complaint.replace(_source(file), file.name)}")
    if not lines:
        raise EdgecrackError(f"{file} holds no lines of roads. --roads takes their centrelines.")
    return lines


def _read_osm(file: Path, options: RoadFileOptions) -> Iterator[Centreline]:
    if options != RoadFileOptions():
        raise EdgecrackError(
            f"{file} is OpenStreetMap, so it needs no --layer, --name-field, --id-field or --crs."
        )
    where = f"highway IN {_HIGHWAYS}"
    _, geometries, columns = _read_layer(file, "lines", where=where)
    for feature, degrees in _lines_of(geometries):
        tags = dict(_OSM_TAG.findall(columns["other_tags"][feature]))
        if tags.get("service") in _PRIVATE_SERVICES:
            continue
        highway = columns["highway"][feature]
        implied = highway == "motorway" or tags.get("junction") in ("roundabout", "circular")
        yield Centreline(
            degrees,
            name=columns["name"][feature] or tags.get("ref", ""),
            identifier="",
            number=int(columns["osm_id"][feature]),
            one_way=_ONE_WAY.get(tags.get("oneway", "yes" if implied else "no"), 0),
            is_minor=highway in _MINOR_HIGHWAYS,
        )


def _read_gis(file: Path, options: RoadFileOptions) -> Iterator[Centreline]:
    layers = [_read_layer(file, name) for name in _choose_layers(file, options.layer)]
    layers = [layer for layer in layers if (shapely.get_dimensions(layer[1]) == 1).any()]
    if not layers:
        return
    parts = [_to_wgs84(file, found, options.crs or crs) for crs, found, _ in layers]
    geometries = np.concatenate(parts)
    columns = {
        field: [text for _, found, own in layers for text in own.get(field, [""] * len(found))]
        for field in dict.fromkeys(field for *_, own in layers for field in own)
    }
    name = _choose_field(file, columns, options.name_field, "--name-field", _NAME_FIELDS)
    key = _choose_field(file, columns, options.id_field, "--id-field", _ID_FIELDS)
    if name is None:
        log.warning(
            f"No field of {file.name} looks like the roads' names. Pass --name-field. "
            f"Its fields are: {', '.join(columns) or 'none'}."
        )
    one_way = _one_way(columns) or [0] * len(geometries)
    for feature, degrees in _lines_of(geometries):
        text, identifier = (columns[field][feature] if field else "" for field in (name, key))
        yield Centreline(degrees, text, identifier, feature + 1, one_way[feature])


def _choose_layers(file: Path, wanted: str | None) -> list[str]:
    layers = dict(pyogrio.list_layers(_source(file)).tolist())
    if wanted is not None and wanted not in layers:
        raise EdgecrackError(f"{file} has no layer {wanted!r}. It has {', '.join(layers)}.")
    if wanted is not None:
        return [wanted]
    lines = [
        name for name, kind in layers.items() if re.search("Line|Unknown|Collection", kind or "")
    ]
    # A KML file's layers are only its folders.
    if len(lines) > 1 and file.suffix.lower() not in (".kml", ".kmz"):
        raise EdgecrackError(
            f"{file} has several layers of lines: {', '.join(lines)}. Pass --layer."
        )
    return lines


def _read_layer(
    file: Path, layer: str, where: str | None = None
) -> tuple[str | None, Any, dict[str, list[str]]]:
    """The coordinate system, the geometries, and each field as text."""
    # GDAL goes by a file's content, and some of its formats only point to other files and servers.
    if (driver := pyogrio.read_info(_source(file), layer)["driver"]) not in _DRIVERS:
        raise EdgecrackError(f"{file} is in the format {driver}, which --roads does not take.")
    meta, _, wkb, values = pyogrio.raw.read(
        _source(file),
        layer,
        where=where,
        force_2d=True,
        max_features=MAX_LINES + 1,
        datetime_as_string=True,
    )
    if len(wkb) > MAX_LINES:
        raise EdgecrackError(
            f"{file} has more than the limit of {MAX_LINES:,} lines. Clip it to your area."
        )
    columns = {
        name: list(map(_as_text, column.tolist()))
        for name, column in zip(meta["fields"], values, strict=True)
    }
    return meta["crs"], shapely.from_wkb(wkb, on_invalid="ignore"), columns


def _as_text(value: object) -> str:
    if isinstance(value, np.ndarray):
        return "; ".join(map(_as_text, value.tolist()))
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return ""
    # A column of whole numbers comes as floats if it has a gap.
    whole = int(value) if isinstance(value, float) and value.is_integer() else value
    return _UNPRINTABLE.sub(" ", str(whole)).strip()


def _to_wgs84(file: Path, geometries: Any, crs: str | None) -> Any:
    advice = "Pass it as --crs, such as --crs EPSG:3067"
    if not crs or "undefined" in crs.lower():
        prj = f", or put its {file.stem}.prj beside it" * (file.suffix.lower() == ".shp")
        raise EdgecrackError(f"{file} has no coordinate system. {advice}{prj}.")
    try:
        transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise EdgecrackError(
            f"The coordinate system {crs[:60]!r} of {file} is unknown, or not tied to the Earth. "
            f"{advice}."
        ) from error

    def transform(given: Doubles) -> Doubles:
        degrees = np.column_stack(transformer.transform(*given.T))
        if not (valid := (np.abs(degrees) <= (360, 90)).all(axis=1)).all():
            x, y = given[valid.argmin()]
            raise EdgecrackError(
                f"{file} has the point {x:.8g}, {y:.8g}, which does not exist in {crs[:60]}. So it "
                f"states no coordinate system, or the wrong one. {advice}."
            )
        return degrees

    return shapely.transform(geometries, transform)


def _choose_field(
    file: Path,
    columns: Mapping[str, list[str]],
    wanted: str | None,
    flag: str,
    patterns: Sequence[str],
) -> str | None:
    if wanted == "":
        return None
    if wanted is not None:
        for field in sorted(columns, key=lambda field: field != wanted):
            if field.casefold() == wanted.casefold():
                return field
        raise EdgecrackError(
            f"{file} has no field {wanted!r} ({flag}). It has {', '.join(columns)}."
        )
    filled = [field for field, values in columns.items() if any(values)]
    for pattern in patterns:
        found = [field for field in filled if re.fullmatch(pattern, _bare(field))]
        if any(columns[field] != columns[found[0]] for field in found):
            examples = (f"{each} ({next(filter(None, columns[each]))[:40]!r})" for each in found)
            raise EdgecrackError(
                f"{file} has several fields for {flag}: {', '.join(examples)}. Pass one."
            )
        if found:
            return found[0]
    return None


def _one_way(columns: Mapping[str, list[str]]) -> list[int] | None:
    for field, texts in columns.items():
        if _bare(field) == "oneway":
            values = [text.lower() for text in texts]
            # Beside B for both, F and T are the ends of the line, and not false and true.
            meanings = _ONE_WAY | ({"f": 1, "t": -1} if "b" in values else {})
            return [meanings.get(value, 0) for value in values]
    return None


def _bare(field: str) -> str:
    return re.sub(r"[\W_]", "", field.lower())


def _lines_of(geometries: Any) -> Iterator[tuple[int, Doubles]]:
    """Each line that has a length, with the index of its feature."""
    members, features = shapely.get_parts(geometries, return_index=True)
    parts, inner = shapely.get_parts(
        members, return_index=True
    )  # A collection may hold multi-lines.
    features = features[inner]
    is_line = (shapely.get_type_id(parts) == shapely.GeometryType.LINESTRING) & (
        shapely.length(parts) > 1e-8
    )
    points, owners = shapely.get_coordinates(parts[is_line], return_index=True)
    lines = np.split(points, np.flatnonzero(np.diff(owners)) + 1) if len(points) else []
    return zip(features[is_line].tolist(), lines, strict=True)
