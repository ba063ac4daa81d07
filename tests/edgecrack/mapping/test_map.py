import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from threading import Event
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import pytest
import shapely
from PIL import Image

from edgecrack import EdgecrackError, map_surveys
from edgecrack.synthetic.filming import Mount, write_gpx
from edgecrack.synthetic.lane import Road
from edgecrack_runtime.arrays import Size

RELEASED = Path(__file__).parents[2] / "fixtures/format-1/survey"


def layer(result, name):
    meta, _, wkb, columns = pyogrio.raw.read(Path(result.out, "network.gpkg"), layer=name)
    return dict(zip(meta["fields"], columns, strict=True)), shapely.from_wkb(wkb)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_each_direction_has_its_sections_and_each_crack_goes_by_its_own_position(town):
    surveys = [
        town.survey("east", (70, 420), [(50, 90)]),
        town.survey("west", (420, 0), [(30, 40)]),
    ]
    before = contents(".") | {town.roads(): town.roads().read_bytes()}
    result = map_surveys(surveys, roads="roads.geojson", out="map")
    worst, second = town.section(result, 100), town.section(result, 300, "backward")
    assert (worst.rank, worst.rating, worst.recorded_at[:10]) == (1, "fair", "2027-05-01")
    assert worst.longitudinal_m == worst.right_wheel_path_m == pytest.approx(40, abs=2)
    assert worst.cracking_percent == pytest.approx(100 * 40 / 375, abs=0.4)
    assert (second.rank, second.rating, second.heading_deg) == (
        2,
        "good",
        pytest.approx(270, abs=1),
    )
    assert town.section(result, 0).coverage == pytest.approx(0.3, abs=0.04)
    assert sum(each.longitudinal_m for each in result.sections) == pytest.approx(50, abs=2)
    assert (worst.video, worst.survey) == ("drive.mp4", "east") and 2 < worst.video_time_s < 60

    rows = town.rows(result)
    assert len(rows) == 2 * (4 + 2 + 4)
    assert {row["status"] for row in rows if row["road"] == "Mäkitie"} == {"not driven"}
    assert result.length_m["not driven"] == pytest.approx(2 * 630, rel=0.003)
    assert all(file.read_bytes() == content for file, content in before.items())

    # The crack lies from 20 to 60 m of its section: in the second and third of five lines.
    picture = np.asarray(Image.open(Path("map", worst.picture))).astype(int)
    blue = [
        (line[..., 2] - line[..., 0] > 40).any(axis=0).mean() for line in np.array_split(picture, 5)
    ]
    assert blue == pytest.approx([0, 1, 1, 0, 0], abs=0.2)


def test_gdal_opens_the_gis_files_and_finds_valid_geometry_and_a_style(town):
    surveys = [
        town.survey("a", (420, 0, -150j), [(30, 40)]),
        town.survey("b", (420, 0), seed=1, day=-90),
    ]
    result = map_surveys(surveys, roads=town.roads([('<b>&"', "=1", [0, 420])]))
    columns, lines = layer(result, "sections")
    assert list(columns) == list(town.rows(result)[0]) and shapely.is_valid(lines).all()
    assert set(columns["road"]) == {'<b>&"'} and town.rows(result)[0]["road_id"] == "'=1"
    runs_east = [np.diff(shapely.get_coordinates(line)[[0, -1], 0])[0] > 0 for line in lines]
    assert runs_east == [each == "forward" for each in columns["direction"]]
    cracks, lines = layer(result, "cracks")
    assert cracks["length_m"].sum() == pytest.approx(10, abs=1.1) and shapely.is_valid(lines).all()
    assert set(cracks["start_m"]) == {300} and cracks["chainage_m"] == pytest.approx(385, abs=9)
    assert shapely.is_valid(layer(result, "off_network")[1]).tolist() == [True]
    with closing(sqlite3.connect(Path(result.out, "network.gpkg"))) as database:
        styles = dict(database.execute("select f_table_name, styleQML from layer_styles"))
    categories = ElementTree.fromstring(styles["sections"]).iter("category")
    assert {"good", "fair", "poor", "not driven"} <= {each.get("value") for each in categories}
    kml = Path(result.out, "network.kml")
    assert pyogrio.read_info(kml, "good")["features"] == 4
    assert "road: &lt;b&gt;" in ElementTree.parse(kml).findtext(".//{*}description")


def test_a_road_with_repeated_ends_is_drawn_beside_itself_in_the_kml(town):
    roads = town.roads([("Rantatie", "1", (0, 0, 90j, 90j))])
    result = map_surveys(town.survey("a", (0, 90j), ()), roads=roads)
    drawn = ElementTree.parse(Path(result.out, "network.kml")).findtext(".//{*}coordinates")
    longitudes = [float(point.split(",")[0]) for point in drawn.split()]
    assert np.ptp(longitudes) < 1e-6 < longitudes[0] - town.degrees((0,))[0, 0]


def test_what_lies_off_the_network_is_listed_and_no_crack_is_lost(town):
    survey = town.survey("a", (0, 200, 200 - 300j), [(20, 50), (300, 380)])
    result = map_surveys(survey, roads=town.roads())
    (gap,) = result.off_network
    assert (gap.survey_start_m, gap.survey_end_m) == pytest.approx((200, 500), abs=20)
    assert (
        gap.longitudinal_m == pytest.approx(80, abs=3) and "off the network" in result.warnings[0]
    )
    stored = json.loads((survey / "summary.json").read_bytes())["sections"]
    mapped_m = sum(each.longitudinal_m for each in (gap, *result.sections))
    assert mapped_m == pytest.approx(sum(each["longitudinal_m"] for each in stored), abs=0.05)
    assert town.rows(result, "off-network.csv")[0]["reason"] == "off the network"


def test_passes_are_not_added_up_and_the_best_seen_of_the_newest_counts(town):
    surveys = [
        town.survey("last year", cracks=[(110, 190)], day=-300),
        town.survey("clear", cracks=[(120, 160)], seed=1),
        town.survey("again", cracks=[(120, 156)], seed=2, day=-1),
        town.survey("behind a lorry", cracks=[(120, 160)], seed=3, day=5, hidden_m=(100, 150)),
        town.survey("only the corner", (190, 420), cracks=[], seed=4, day=200),
    ]
    result = map_surveys(surveys, roads=town.roads())
    section = town.section(result, 100)
    assert (section.survey, section.passes) == ("clear", 4)
    assert section.longitudinal_m == pytest.approx(40, abs=2)
    assert section.spread_m_per_100m2 == pytest.approx(4 / 3.75, abs=0.4)
    assert town.section(result, 200).survey == "only the corner"
    assert result.agreement.sections == 2 and result.agreement.same_rating_share == 1


def test_a_drive_that_passes_twice_counts_twice_and_a_copy_does_not(town):
    shutil.copytree(town.survey("a", (0, 420, 0, 420), [(120, 160), (960, 1000)]), "b")
    result = map_surveys(["a", "b", "./a"], roads=town.roads())
    section = town.section(result, 100)
    assert section.passes == 2 and section.longitudinal_m == pytest.approx(40, abs=2)
    assert [each.reason for each in result.left_out] == ["it is a copy of a"]


def test_passes_that_each_drove_a_part_of_a_section_complete_it(town):
    halves = [
        town.survey("a", (0, 155), [(110, 130)]),
        town.survey("b", (140, 420), [(20, 50)], seed=1),
    ]
    result = map_surveys(halves, roads=town.roads())
    section = town.section(result, 100)
    assert (section.coverage, section.passes) == (1, 1)
    assert section.longitudinal_m == pytest.approx(50, abs=2)
    assert layer(result, "cracks")[0]["length_m"].sum() == pytest.approx(50, abs=2)


def test_a_round_that_ends_where_it_began_loses_no_crack(town):
    ring = [0, 200, 200 + 100j, 100j, 0]
    survey = town.survey("a", [45, *ring[1:], 45], [(10, 30), (565, 590)])
    result = map_surveys(survey, roads=town.roads([("Main Street", "1", ring)]))
    assert town.section(result, 0).longitudinal_m == pytest.approx(45, abs=2)


def test_a_later_glimpse_does_not_replace_a_whole_pass(town):
    surveys = [
        town.survey("whole", cracks=[(150, 198)]),
        town.survey("later", (0, 132), [], day=40),
    ]
    result = map_surveys(surveys, roads=town.roads())
    assert [town.section(result, m).survey for m in (0, 100)] == ["later", "whole"]


def test_a_crack_that_a_parked_car_hid_last_year_is_not_new(town):
    before = town.survey("before", cracks=[(141, 149)] * 2, hidden_m=(140, 150), day=-365)
    now = town.survey("now", cracks=[(141, 149)] * 2, seed=1)
    section = town.section(map_surveys(now, roads=town.roads(), before=before), 100)
    assert (
        section.before_m_per_100m2 < 1 < 3 < section.crack_m_per_100m2
        and section.change == "unchanged"
    )


def test_a_walk_of_a_few_metres_is_mapped(town):
    result = map_surveys(town.survey("a", (120, 135), [(2, 9)]), roads=town.roads())
    assert town.section(result, 100).longitudinal_m == pytest.approx(7, abs=1.1)


def test_a_new_crack_is_worse_in_its_section_only(town):
    before = town.survey("2026", cracks=[(60, 100), (230, 280), (320, 360)], day=-365)
    now = town.survey("2027", cracks=[(65, 105), (140, 160), (320, 364)], seed=1)
    result = map_surveys(now, roads=town.roads(), before=before)
    sections = [town.section(result, start_m) for start_m in (0, 100, 200, 300)]
    assert [each.change for each in sections] == ["unchanged", "worse", "better", "unchanged"]
    assert sections[2].change_m_per_100m2 == pytest.approx(-50 / 3.75, rel=0.05)
    assert Path(result.out, sections[1].before_picture).exists()


def test_cracks_that_gps_moved_across_a_sections_end_are_no_change(town):
    before = town.survey("2026", cracks=[(93, 99)] * 4, day=-365)
    now = town.survey("2027", cracks=[(98, 104)] * 4)
    result = map_surveys(now, roads=town.roads(), before=before)
    assert town.section(result, 100).crack_m_per_100m2 > 3
    assert {each.change for each in result.sections} == {"unchanged"}


def test_unchanged_covers_what_repeat_passes_disagree_by(town):
    now, roads = town.survey("now", cracks=[(120, 160)]), town.roads()
    before = [town.survey("before", cracks=[(120, 140)], day=-365)]
    assert town.section(map_surveys(now, roads=roads, before=before), 100).change == "worse"
    before.append(town.survey("repeat", cracks=[(120, 165)], day=-366, seed=1))
    assert town.section(map_surveys(now, roads=roads, before=before), 100).change == "unchanged"


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("model", {"model_sha256": "1" * 64}),
        ("model", {"model_sha256": None}),
        ("rig", {"mm_per_pixel": 20}),
        ("rig", {"rig": {"height_m": 2.0, "pitch_deg": 45, "facing": "rear"}}),
        ("thresholds", {"thresholds": {"shortest_m": 1}}),
        ("coverage", {"hidden_m": (100, 140)}),
        ("not earlier", {"day": 9}),
    ],
)
def test_what_is_not_comparable_is_not_passed_off_as_change(town, cause, options):
    before = town.survey("before", cracks=[], **{"day": -365} | options)
    section = town.section(map_surveys(town.survey("now"), roads=town.roads(), before=before), 100)
    assert (section.change, section.change_m_per_100m2) == ("not comparable", None)
    assert section.not_comparable_because == cause


def test_us_units_convert_every_column_that_they_rename(town, cli):
    survey, roads = town.survey("a", cracks=[(20, 120)]), town.roads()
    result = map_surveys(survey, roads=roads, units="us")
    row = town.rows(result)[0]
    assert not [name for name in row if name.endswith(("_m", "_m2", "_mm", "100m2"))]
    assert (row["start_mi"], row["end_mi"]) == ("0.0", "0.1")
    assert float(row["longitudinal_ft"]) == pytest.approx(328, abs=12)
    assert float(row["crack_ft_per_1000ft2"]) == pytest.approx(1000 * 328 / (528 * 12.3), rel=0.03)
    assert layer(result, "cracks")[0]["length_ft"].sum() == pytest.approx(328, abs=12)
    assert "0.000–0.100 mi" in cli("map", survey, "--roads", roads, "--units", "us").stdout


def test_an_agency_sets_its_own_ratings(town):
    Path("limits.toml").write_text("rating_percent = [2, 8]")
    result = map_surveys(town.survey("a"), roads=town.roads(), thresholds="limits.toml")
    assert town.section(result, 100).rating == "poor"


def test_a_survey_without_intervals_is_mapped_with_what_it_lacks_left_empty(town):
    result = map_surveys(
        RELEASED, roads=town.roads([("North Road", "1", [-100j, 100j])]), section_m=110
    )
    stored = json.loads((RELEASED / "summary.json").read_bytes())
    for name in ("longitudinal_m", "transverse_m", "pattern_m", "pattern_m2"):
        assert sum(getattr(s, name) for s in result.sections) == pytest.approx(
            stored[name], abs=0.02
        )
    lacking = {(s.recorded_at, s.cracking_percent, s.rating, s.centre_m) for s in result.sections}
    assert lacking == {(None,) * 4} and not result.warnings
    result = map_surveys(
        RELEASED, roads=town.roads([("North Road", "1", [-1j, 24j])]), section_m=12.5
    )
    assert result.ranked_by == "crack_m_per_100m2" and [s.rank for s in result.sections] == [1, 2]
    assert (
        result.sections[0].survey == "survey"
        and Path(result.out, result.sections[0].picture).exists()
    )


def cut_off(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def drop_a_row(file):
    rows = file.read_bytes().splitlines(keepends=True)
    file.write_bytes(b"".join(rows[:9] + rows[10:]))


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        *((name, cut_off) for name in ("summary.json", "intervals.csv", "cracks.geojson")),
        *((name, Path.unlink) for name in ("summary.json", "intervals.csv", "cracks.geojson")),
        ("intervals.csv", drop_a_row),
        ("intervals.csv", lambda file: file.write_bytes(b"\0" * 99)),
        ("summary.json", lambda file: file.write_text("[]")),
    ],
)
def test_a_damaged_survey_is_named_and_the_others_are_still_mapped(town, cli, name, spoil):
    town.survey("all/good", (0, 100))
    spoil(town.survey("all/bad", (100, 0)) / name)
    assert f"its {name} is damaged" in cli.error("map", "all/bad", "--roads", town.roads())
    assert not Path("results").exists()
    summary = cli.json("map", "all", "--roads", "roads.geojson", code=1)
    assert [each["survey"] for each in summary["left_out"]] == ["all/bad"]
    assert summary["sections"] and "all/bad is left out" in summary["warnings"][0]


@pytest.mark.parametrize("bytes_kept", [0, 1, 2000])
def test_a_damaged_picture_costs_only_that_picture(town, bytes_kept):
    picture = town.survey("a") / "top-views/00002.jpg"
    picture.write_bytes(picture.read_bytes()[:bytes_kept])
    result = map_surveys("a", roads=town.roads())
    assert "a/top-views/00002.jpg" in result.warnings[0] and town.section(result, 100).rank == 1


def test_bad_input_names_its_cause_and_writes_nothing(town, cli):
    survey, roads = town.survey("a", (0, 100)), town.roads()
    blind = town.survey("b", (0, 100), files=["summary.json", "intervals.csv"])
    later = town.survey("c", (0, 100), format_version=99)
    elsewhere = town.roads([("Far Road", "1", [50_000j, 50_300j])], "far.geojson")
    for arguments, cause in [
        ((survey, "--roads", elsewhere), "do not overlap the surveys"),
        ((survey, "--roads", elsewhere), "about 50 km"),
        ((blind, "--roads", roads), "no GPS track"),
        ((later, "--roads", roads), "Upgrade edgecrack"),
        ((roads, "--roads", roads), "no survey in roads.geojson"),
        (("absent", "--roads", roads), "absent does not exist"),
        ((survey, "--roads", "absent.gpkg"), "absent.gpkg is missing"),
        ((survey, "--roads", roads, "--before", survey), "both as a survey and after --before"),
        ((survey, "--roads", roads, "--out", "new!"), "has a '!'"),
        ((survey, "--roads", roads, "--section-m", 0), "--section-m"),
        ((survey, "--roads", roads, "--out", survey, "--overwrite"), "is a survey's folder"),
    ]:
        assert cause in cli.error("map", *arguments)
    assert not Path("results").exists()
    assert "edgecrack[map]" in cli.without(("pyogrio",), "map", survey, "--roads", roads).stderr


def test_the_shells_star_may_name_earlier_maps_and_no_torch_is_needed(town, cli):
    town.survey("results/001/drive-01", (0, 100))
    for year in (1, 2):
        town.survey(f"old/{year}", (0, 100), day=-365 * year, seed=year)
    map_surveys("results", roads=town.roads())
    arguments = *Path("results").iterdir(), "--before", "old/1", "old/2", "--roads", "roads.geojson"
    done = cli.without(("torch", "onnx", "mapillary_tools"), "map", *arguments, "--json")
    summary = json.loads(done.stdout)
    assert (len(summary["surveys"]), len(summary["before"]), summary["warnings"]) == (1, 2, [])


def test_overwriting_replaces_only_the_earlier_map(town):
    given = {"roads": town.roads(), "out": "map"}
    map_surveys(town.survey("long"), **given)
    Path("map/top-views/mine.jpg").write_text("mine")
    with pytest.raises(EdgecrackError, match="earlier results"):
        map_surveys("long", **given)
    with pytest.raises(EdgecrackError, match=r"would replace map/network\.gpkg"):
        map_surveys("long", roads="map/network.gpkg", out="map", overwrite=True)
    Path("map/sections.csv").write_text("saved;again")
    map_surveys(town.survey("short", (0, 90)), **given, overwrite=True)
    names = sorted(file.name for file in Path("map/top-views").iterdir())
    assert names == ["mine.jpg", "section-00001-plain.jpg", "section-00001.jpg"]


def test_an_interrupt_stops_the_top_views_that_are_being_cut(town, monkeypatch):
    drawing, interrupted, drawn = Event(), Event(), []

    def draw(view, *_):
        drawing.set()
        interrupted.wait(60)
        time.sleep(0.2)
        drawn.append(view.name)
        return b""

    def interrupt(*_, **__):
        drawing.wait(60)
        interrupted.set()
        raise KeyboardInterrupt

    monkeypatch.setattr("edgecrack.mapping.outputs.top_views._draw", draw)
    monkeypatch.setattr("edgecrack.mapping.pipeline.write_geopackage", interrupt)
    with pytest.raises(KeyboardInterrupt):
        map_surveys(town.survey("a"), roads=town.roads(), section_m=20, out="map")
    assert len(set(drawn)) < 10  # Of 21.


@pytest.mark.slow
def test_two_filmed_passes_agree_and_a_new_crack_shows_in_its_section_only(town, tool):
    drives, road = tool("survey.drives"), Road(4, 170, (0.9, 0.6, 0, 0, 0.7, 0.9))
    mount = Mount(Size(960, 540), 2.0, 50, 90)

    def film(name, start_m, step_m, day):
        poses = drives.poses(start_m, 162, step_m, 15)
        started = drives.STARTED.replace(year=2026 + day // 365, day=4 + day % 365)
        video = drives.film(Path(f"{name}.mp4"), road.rows, road.texel_m, mount, poses, started)
        north = start_m / drives.M_PER_DEGREE[0]
        fixes = [(t, y + north, x) for t, y, x in drives.fixes(poses, 1, day, started)]
        drives.survey(video, False, gps=write_gpx(video.with_suffix(".gpx"), fixes))
        return name

    slow, fast = film("slow", 0, 0.6, 0), film("fast", 7, 0.9, 1)
    road.wear(1, 80, 85)
    later = film("later", 3, 0.8, 365)
    given = {"roads": town.roads([("North Road", "1", [10j, 160j])]), "section_m": 50}

    def densities(*surveys):
        sections = sorted(map_surveys(surveys, **given).sections, key=lambda each: each.start_m)
        return [each.crack_m_per_100m2 for each in sections], {each.passes for each in sections}

    both, passes = densities(slow, fast)
    assert len(both) == 3 and passes == {2}
    singles = [densities(single)[0] for single in (slow, fast)]
    assert any(both == pytest.approx(single, rel=0.1) for single in singles)
    # In the almost uncracked section, the model's false specks add a metre to one pass.
    assert all(both == pytest.approx(single, rel=0.1, abs=0.8) for single in singles)
    result = map_surveys(later, before=[slow, fast], **given)
    changes = {each.start_m: each.change for each in result.sections}
    assert changes == {0: "unchanged", 50: "worse", 100: "unchanged"}


@pytest.mark.slow
def test_the_demo_finds_the_street_that_got_worse_and_the_one_that_was_repaired(cli):
    sections = cli.json("demo", "--map")["sections"]
    for change, road in (("worse", "Station Road"), ("better", "Mill Lane")):
        assert {each["road"] for each in sections if each["change"] == change} == {road}
