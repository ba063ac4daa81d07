from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from edgecrack import EdgecrackError, map_surveys
from edgecrack.mapping.corrections import read_corrections

HEADER = "road_id,road,direction,survey,start_m,end_m,correction,note\n"


def saved(text):
    Path("fixes.csv").write_text(text, encoding="utf-8")
    return Path("fixes.csv")


def test_corrections_are_marked_and_outlive_new_drives(town):
    rows = [
        "7,,forward,,100,,exclude,cobbles",
        ',Mäkitie,,,,,poor,"seen on foot, =bad"',
        "007,Main Street,forward,,290,420,fair,",
        ",,,1,10,60,exclude,wet",
    ]
    given = {"roads": town.roads(), "corrections": saved(HEADER + "\n".join(rows))}
    surveys = [town.survey("results/001", cracks=[(20, 40), (120, 160)])]
    result = map_surveys(surveys, **given)
    wet, cobbles, plain, rated = (town.section(result, m) for m in (0, 100, 200, 300))
    assert (wet.longitudinal_m, wet.note, wet.corrected) == (0, "wet", True)
    assert wet.coverage == pytest.approx(0.5, abs=0.03) and not plain.corrected
    assert (cobbles.status, cobbles.rank, cobbles.longitudinal_m) == ("excluded", None, None)
    assert (rated.rating, rated.corrected, rated.rank) == ("fair", True, 5)
    assert [each.road for each in result.sections[:4]] == ["Mäkitie"] * 4

    surveys.append(town.survey("results/009", cracks=[(20, 40), (120, 160)], seed=1, day=-1))
    result = map_surveys(surveys, **given)
    assert town.section(result, 100).status == "excluded"
    assert town.section(result, 0).survey == "results/009"


@pytest.mark.parametrize("units", ["metric", "us"])
def test_a_copy_of_the_table_with_one_more_column_is_a_file_of_corrections(town, units):
    given = {"roads": town.roads(), "units": units}
    header, *rows = (
        Path(map_surveys(town.survey("a"), **given).out, "sections.csv")
        .read_text("utf-8")
        .splitlines()
    )
    rows[1] += ",poor"
    result = map_surveys(
        "a", corrections=saved("\n".join([f"{header},correction", *rows])), **given
    )
    (corrected,) = [each for each in result.sections if each.corrected]
    assert (corrected.rating, corrected.direction) == ("poor", "forward")
    assert corrected.start_m == pytest.approx(result.section_m, abs=0.01)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("99,,,,,,exclude,", "no road_id '99'"),
        (",High Street,,,,,exclude,", "no road 'High Street'"),
        ("B2,Main Street,,,,,exclude,", "is 'Mäkitie'"),
        ("B2,,,,900,,exclude,", "covers no section"),
        ("B2,,,,90,20,exclude,", "beyond its start"),
        ("B2,,north,,,,exclude,", "forward, backward"),
        ("B2,,,,,,bad,", "good, fair or poor"),
        ("B2,,,,,,,a note alone", "good, fair or poor"),
        ("B2,,,,1.200,,poor,", "thousands or decimals"),
        ("B2,,,,-5,,poor,", "a number from 0"),
        ("B2,,,,,,poor,a note, with a comma", "more cells"),
        ("C3,,,,0,,good,", "line 2 is about the same section"),
        (",,,,,,exclude,", "names no road_id"),
        ("B2,,,a,0,50,exclude,", "but not both"),
        ("B2,,,,95,105,exclude,", "covers no section by half"),
        (",,,b,,,exclude,", "no survey 'b'"),
        (",,,a,500,600,exclude,", "ends at 1.. m"),
        (",,,a,5,60,poor,", "belongs to a section"),
    ],
)
def test_a_row_that_fits_nothing_is_an_error_that_names_it(town, row, cause):
    corrections = saved(f"{HEADER}C3,,,,,,exclude,\n{row}\n")
    with pytest.raises(EdgecrackError, match=f"fixes.csv, line 3.*{cause}"):
        map_surveys(town.survey("a", (0, 150)), roads=town.roads(), corrections=corrections)
    assert not Path("results").exists()


@pytest.mark.parametrize(
    "text",
    [
        "road_id,start_m,correction\n12,1200.5,poor",
        '\ufeffMy fixes\r\n\r\n"Road ID";Start (m);Correction;;\r\n12; 1.200,5;Poor;;\r\n;;;;\r\n',
        "road_id\tstart_km\tcorrection\twho\n12\t1.2005\tpoor\tme",
        'correction,road_id,start_m\npoor,12,"1,200.50"',
    ],
)
def test_a_file_as_spreadsheets_save_it_means_the_same(text):
    (row,) = read_corrections(saved(text))
    assert (row.road_id, row.action, row.start_m) == ("12", "poor", pytest.approx(1200.5))


@pytest.mark.parametrize("column", ["start", "from_m", "start_yd", "directon"])
def test_a_misspelt_column_does_not_widen_a_row_to_the_whole_road(column):
    with pytest.raises(EdgecrackError, match=f"line 1 has the .*column {column}"):
        read_corrections(saved(f"road_id,{column},correction\n1,5,exclude"))


@pytest.mark.parametrize(("corners", "start_m"), [((0, 140), 100), ((420, 270), 300)])
def test_a_short_drive_replaces_the_excluded_stretch_of_a_long_one(town, corners, start_m):
    is_forward = corners[0] == 0
    first_m = 100 if is_forward else 80
    surveys = [
        town.survey("wet", (0, 420) if is_forward else (420, 0), [(first_m + 5, first_m + 35)]),
        town.survey("again", corners, [(first_m + 10, first_m + 30)], seed=1, day=1),
    ]
    corrections = saved(f"{HEADER},,,wet,{first_m},{first_m + 40},exclude,")
    result = map_surveys(surveys, roads=town.roads(), corrections=corrections)
    section = town.section(result, start_m, "forward" if is_forward else "backward")
    assert section.longitudinal_m == pytest.approx(20, abs=2) and section.coverage > 0.9


def test_a_top_view_leaves_out_an_excluded_stretch(town):
    corrections = saved(f"{HEADER},,,a,115,165,exclude,")
    result = map_surveys(town.survey("a"), roads=town.roads(), corrections=corrections)
    picture = np.asarray(Image.open(Path(result.out, town.section(result, 100).picture)), int)
    assert not (picture[..., 2] - picture[..., 0] > 40).any()


@pytest.mark.parametrize(("corners", "sections"), [((0, 420), 4), ((420, 0), 8)])
def test_a_row_for_a_one_way_road_covers_whichever_way_it_was_driven(town, corners, sections):
    roads = town.roads([("Main Street", "1", "yes", [0, 420])], fields=("name", "id", "oneway"))
    corrections = saved(f"{HEADER}1,,,,,,exclude,")
    result = map_surveys(town.survey("a", corners), roads=roads, corrections=corrections)
    assert [row["status"] for row in town.rows(result)] == ["excluded"] * sections
