import shutil
from pathlib import Path

import pytest

from edgecrack import map_surveys

NAME = "</script><img src=x onerror=alert(1)> é"


@pytest.mark.parametrize("size", [(1280, 800), (390, 844)], ids=["desktop", "phone"])
def test_the_report_works_offline_from_a_folder_that_was_moved(town, open_report, size):
    roads = town.roads([(NAME, "1", [0, 200, 420]), *town.STREETS[1:]])
    now = [
        town.survey("east", cracks=[(105, 195), (230, 260)]),
        town.survey("west", (420, 200, 200 + 210j), cracks=[]),
    ]
    before = town.survey("before", cracks=[(230, 260)], day=-365)
    map_surveys(now, before=before, roads=roads, out="map")
    for folder in (*now, before):
        shutil.rmtree(folder)
    page = open_report(Path("map").rename("sent on") / "report.html", size)

    def column(number):
        return page.locator(f"#sections tbody td:nth-child({number})").all_inner_texts()

    def click_on_the_map(title):
        find = "t => viewer.map.pointOf(viewer.sections.find(each => each.title.endsWith(t)))"
        page.locator("#map").click(position=page.evaluate(find, title))
        return page.inner_text("#details h3")

    assert page.evaluate("document.documentElement.scrollWidth") == size[0]
    assert "0.10 km\npoor" in page.inner_text("#by-rating")
    assert {"Back Lane", "Mäkitie"} <= set(page.evaluate("viewer.map.names()"))
    assert (column(2)[0], column(3)[:3]) == (NAME, ["poor", "fair", "good"])

    assert click_on_the_map("west, 200–300 m") == f"{NAME}, west, 200–300 m"
    assert click_on_the_map("east, 200–300 m") == f"{NAME}, east, 200–300 m"
    page.locator("#sections tbody tr").first.click()
    details = page.inner_text("#details")
    assert all(each in details for each in ("worse", "2027-05-01: 0:", "2026-05-01", "drive.mp4"))
    page.uncheck("#draw-cracks")
    loaded = "[...document.querySelectorAll('img[src*=plain]')].filter(each => each.naturalWidth)"
    page.wait_for_function(f"{loaded}.length === 2")

    page.click("#sections th:has-text('Rank') button")
    assert column(1)[:2] == ["8", "7"]
    page.fill("#find", "makitie")
    assert column(2) == ["Mäkitie"] * 2
    page.fill("#find", "")
    page.select_option("#filters label:has-text('Change') select", label="worse")
    assert column(1) == ["1"]
    page.select_option("#colour-by", label="Change")
    assert "unchanged" in page.inner_text("#legend")
    zoom = page.evaluate("viewer.map.leaflet.getZoom()")
    page.click(".leaflet-control-zoom-in")
    page.wait_for_function(f"viewer.map.leaflet.getZoom() === {zoom + 1}")

    assert page.complaints == []
    with page.expect_request("https://tile.openstreetmap.org/**"):
        page.check("#background")
