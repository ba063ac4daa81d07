import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely

from edgecrack import EdgecrackError
from edgecrack.mapping.network import Network
from edgecrack.mapping.road_files import RoadFileOptions, read_centrelines


def network(file, **options):
    return Network(read_centrelines(Path(file), RoadFileOptions(**options)))


def save(town, name, crs="EPSG:25832", fields=("STREET_NAME", "SEG_ID"), **options):
    transformer = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    names, ids, lines = zip(*town.STREETS, strict=True)
    lines = [np.column_stack(transformer.transform(*town.degrees(each).T)) for each in lines]
    wkb = np.array([shapely.LineString(each).wkb for each in lines], object)
    columns = [np.array(each, object) for each in (names, ids)]
    options |= {"driver": "KML"} if name.endswith(".kml") else {}
    pyogrio.raw.write(name, wkb, columns, fields, crs=crs, geometry_type="LineString", **options)
    return name


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("roads.gpkg", "EPSG:25832"),
        ("roads.gpkg", "EPSG:31468"),  # Northing comes first, and the datum is another.
        ("roads.shp", "EPSG:3857"),
        ("roads.geojson", "EPSG:25832"),
        ("roads.kml", "EPSG:4326"),
    ],
)
def test_every_format_and_coordinate_system_gives_the_same_roads(town, name, crs):
    found = network(save(town, name, crs, fields=("Name", "SEG_ID")))
    assert [(road.name, road.id) for road in found.roads] == [each[:2] for each in town.STREETS]
    assert found.lengths_m == pytest.approx([420, 210, 420], rel=0.003)
    assert found.line(1) == pytest.approx(town.degrees([200, 200 + 210j]), abs=1e-6)


def test_a_zipped_shapefile_is_read_and_one_without_its_prj_asks_for_it(town):
    save(town, "roads.shp", fields=("FULLNAME", "LINEARID"))
    with zipfile.ZipFile("download.zip", "w") as archive:
        for file in Path().glob("roads.*"):
            archive.write(file, f"folder/{file}")
    assert network("download.zip").roads[1].name == "Mäkitie"
    Path("roads.prj").unlink()
    with pytest.raises(EdgecrackError, match=r"no coordinate system.*roads\.prj"):
        network("roads.shp")
    assert network("roads.shp", crs="EPSG:25832").lengths_m[0] == pytest.approx(420, rel=0.003)
    with pytest.raises(EdgecrackError, match="is unknown"):
        network("roads.shp", crs="EPSG:1")


def test_projected_geojson_that_states_no_system_is_refused(town):
    content = json.loads(Path(save(town, "roads.geojson")).read_bytes())
    del content["crs"]
    Path("roads.geojson").write_text(json.dumps(content))
    with pytest.raises(EdgecrackError, match=r"states no coordinate system.*--crs"):
        network("roads.geojson")


def test_ambiguous_fields_and_layers_are_named_and_can_be_chosen(town):
    file = town.roads(fields=("name", "road_name"))
    with pytest.raises(EdgecrackError, match=r"--name-field: name \('Main Street'\), road_name"):
        network(file)
    assert network(file, name_field="NAME", id_field="road_name").roads[0].id == "007"
    with pytest.raises(EdgecrackError, match=r"no field 'x'.*name, road_name"):
        network(file, name_field="x")
    for layer in ("roads", "rivers"):
        save(town, "all.gpkg", layer=layer)
    with pytest.raises(EdgecrackError, match=r"roads, rivers\. Pass --layer"):
        network("all.gpkg")
    assert len(network("all.gpkg", layer="roads").roads) == 3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("roads.gpkg", b"nonsense", "cannot be read"),
        ("roads.osm.pbf", b"", "cannot be read"),
        ("roads.dxf", b"0", "takes a file that ends in"),
        ("roads.geojson", b'{"type": "Point", "coordinates": [1, 2]}', "no lines"),
        ("roads.geojson", b'{"type": "FeatureCollection", "features": []}', "no lines"),
    ],
)
def test_a_file_without_roads_says_so(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(EdgecrackError, match=cause):
        network(name)


def test_pieces_of_one_name_are_one_road_however_they_were_drawn(town):
    pieces = [[100, 250], [100, 0], [420, 250], [900, 1010]]
    found = network(town.roads([("High Street", line) for line in pieces], fields=("name",)))
    assert [road.id for road in found.roads] == ["1", "4"]
    assert found.line(0) == pytest.approx(town.degrees([0, 100, 250, 420]))
    assert found.section_edges_m(0, 100) == pytest.approx([0, 100, 200, 300, 420], rel=0.003)
    assert len(found.section_edges_m(1, 80)) == 3


def test_a_line_for_each_direction_is_one_road_and_a_change_of_name_or_rule_is_another(town):
    lines = [
        ("High Street", "A1", "yes", [0, 200]),
        ("High Street", "A1", "yes", [200, 0]),
        ("London Road", "A1", "no", [200, 300]),
        ("London Road", "A1", "yes", [300, 400]),
    ]
    found = network(town.roads(lines, fields=("name", "route_no", "oneway")))
    roads = [(road.name, road.one_way) for road in found.roads]
    assert roads == [("High Street", 0), ("London Road", 0), ("London Road", 1)]
    assert found.lengths_m == pytest.approx([200, 100, 100], rel=0.003)


def test_separate_roads_of_one_identifier_are_told_apart(town):
    found = network(
        town.roads([("A", "1", [0, 50]), ("A", "1", [90, 200]), ("B", None, [9j, 50j])])
    )
    assert [road.id for road in found.roads] == ["1", "1 (2)", "3"]


def test_openstreetmap_gives_the_roads_for_cars_with_their_rules():
    def way(number, nodes, **tags):
        inner = [f'<nd ref="{n}"/>' for n in nodes] + [
            f'<tag k="{k}" v="{v}"/>' for k, v in tags.items()
        ]
        return f'<way id="{number}">{"".join(inner)}</way>'

    nodes = [f'<node id="{n}" lat="48" lon="{11 + n / 1000}"/>' for n in range(1, 7)]
    ways = [
        way(10, [1, 2], highway="primary", name="A &quot;B&quot;", oneway="yes"),
        way(11, [3, 2], highway="primary", name="A &quot;B&quot;", oneway="-1"),
        way(12, [3, 4], highway="motorway", ref="E 45"),
        way(13, [4, 5], highway="footway"),
        way(14, [5, 6], highway="service", service="driveway"),
    ]
    Path("town.osm").write_text(f'<osm version="0.6">{"".join(nodes + ways)}</osm>')
    roads = [(road.id, road.name, road.one_way) for road in network("town.osm").roads]
    assert roads == [("10", 'A "B"', 1), ("12", "E 45", 1)]


def test_helsinki_has_its_streets_and_a_cut_off_copy_is_refused(real_data):
    found = network(shutil.copy(real_data / "roads/helsinki.osm.pbf", "town.osm.pbf"))
    assert {"Mannerheimintie", "Fabianinkatu"} <= {road.name for road in found.roads}
    assert len({road.id for road in found.roads}) == len(found.roads)
    whole = Path("town.osm.pbf").read_bytes()
    Path("town.osm.pbf").write_bytes(whole[: len(whole) * 9 // 10])
    with pytest.raises(EdgecrackError, match="cannot be read"):
        network("town.osm.pbf")
