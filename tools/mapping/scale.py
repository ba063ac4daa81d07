"""Time `edgecrack map` on a large network, and on a tenth of it.

    python -m tools.mapping.scale --roads helsinki.osm.pbf --work DIR

The network is that file's streets, repeated side by side. Some of the copies each get the same
simulated survey of 10 km, with 30 cracks in every 100 m and top views of full size.
"""

import csv
import io
import json
import math
import shutil
import subprocess
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

import click
import msgspec
import numpy as np
import psutil
import pyogrio.raw
import shapely

from edgecrack.cli.printing import print_table
from edgecrack.mapping.network import Network
from edgecrack.mapping.road_files import Centreline, RoadFileOptions, read_centrelines
from edgecrack.surveying.cracks.classification import CrackType
from edgecrack.surveying.cracks.measuring import Crack
from edgecrack.surveying.report.results import GEOJSON_FILES, INTERVALS_FILE, REPORT_FILE
from edgecrack_runtime.sinks.table import csv_bytes
from tools.mapping.drives import Town, drive
from tools.mapping.surveys import write_survey

SURVEY_KM, CRACKS_PER_M, NETWORK_PER_SURVEYED = 10, 0.3, 10


def write_template(folder: Path, lines: list[Centreline]) -> None:
    rng, town = np.random.default_rng(0), Town(lines)
    driven = drive(town.route(rng, 1000 * SURVEY_KM + 200), rng, error_m=5)
    cracks = []
    for start_m in rng.uniform(0, 1000 * SURVEY_KM, round(CRACKS_PER_M * 1000 * SURVEY_KM)):
        steps = 0.05j + rng.normal(0, 0.015, rng.integers(8, 80))
        line = rng.uniform(-1.5, 1.5) + 1j * start_m + steps.cumsum()
        cracks.append(Crack(line, CrackType.LONGITUDINAL, None))
    write_survey(folder, driven, cracks, datetime(2026, 5, 1, tzinfo=timezone.utc), cell_m=0.01)


def copy_eastwards(template: Path, folder: Path, east_deg: float) -> None:
    """The pictures are linked, and the positions that `map` reads are moved."""
    shutil.copytree(template, folder, copy_function=lambda old, new: Path(new).hardlink_to(old))
    table, cracks = folder / INTERVALS_FILE, folder / GEOJSON_FILES[1]
    header, *rows = csv.reader(io.StringIO(table.read_text("utf-8")))
    at = header.index("longitude")
    moved = ([*row[:at], round(float(row[at]) + east_deg, 7), *row[at + 1 :]] for row in rows)
    collection = msgspec.json.decode(cracks.read_bytes())
    for geometry in filter(None, (each["geometry"] for each in collection["features"])):
        geometry["coordinates"] = np.add(geometry["coordinates"], (east_deg, 0)).round(8).tolist()
    for file, content in (
        (table, csv_bytes([header, *moved])),
        (cracks, msgspec.json.encode(collection)),
    ):
        file.unlink()
        file.write_bytes(content)


def write_network(file: Path, lines: list[Centreline], shifts_deg: list[float]) -> None:
    wkb = [
        shapely.LineString(line.degrees + np.array([east, 0])).wkb
        for east in shifts_deg
        for line in lines
    ]
    names = np.array([line.name for line in lines] * len(shifts_deg), object)
    one_way = np.array([line.one_way for line in lines] * len(shifts_deg))
    options = {"geometry_type": "LineString", "crs": "EPSG:4326"}
    pyogrio.raw.write(file, np.array(wkb, object), [names, one_way], ["name", "oneway"], **options)


def time_map(surveys: list[Path], roads: Path, out: Path) -> tuple[float, float]:
    """The seconds that the command takes, and its peak memory in MB."""
    command = [sys.executable, "-m", "edgecrack", "map", *surveys, "--roads", roads, "--out", out]
    started_s, peak = time.perf_counter(), 0
    process = psutil.Popen([*map(str, command), "--overwrite"], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    if process.poll():
        raise click.ClickException("The map failed.")
    return time.perf_counter() - started_s, peak / 1e6


def time_report(file: Path) -> float:
    """The seconds until Chromium has drawn the map and the table."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started_s = time.perf_counter()
        page.goto(file.absolute().as_uri())
        page.wait_for_selector("#sections tbody tr")
        page.screenshot(path=file.with_suffix(".png"))
        return time.perf_counter() - started_s


@click.command(help=__doc__)
@click.option("--roads", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--km", "sizes_km", multiple=True, default=(100, 1000), help="Of surveys.")
def main(roads: Path, work: Path, sizes_km: tuple[int, ...]) -> None:
    lines = read_centrelines(roads, RoadFileOptions())
    town_km = Network(lines).lengths_m.sum() / 1000
    width_deg = 1.1 * np.ptp(np.concatenate([line.degrees[:, 0] for line in lines]))
    if not (template := work / "template").exists():
        write_template(template, lines)
    rows = [
        ["Surveys, km", "Network, km", "Sections driven", "Seconds", "Peak, MB", "Report opens, s"]
    ]
    for size_km in sizes_km:
        towns = math.ceil(NETWORK_PER_SURVEYED * size_km / town_km)
        if not (network := work / f"roads-{size_km}.gpkg").exists():
            write_network(network, lines, [n * width_deg for n in range(towns)])
        surveys = [work / "surveys" / f"{n:03}" for n in range(size_km // SURVEY_KM)]
        for number, folder in enumerate(surveys):
            if not folder.exists():
                copy_eastwards(template, folder, number * (towns // len(surveys)) * width_deg)
        seconds, peak_mb = time_map(surveys, network, out := work / f"map-{size_km}")
        summary = json.loads((out / "summary.json").read_bytes())
        surveyed_km = sum(each["length_m"] for each in summary["surveys"]) / 1000
        figures = surveyed_km, towns * town_km, len(summary["sections"]), seconds, peak_mb
        rows.append(
            [*(f"{each:,.0f}" for each in figures), f"{time_report(out / REPORT_FILE):.1f}"]
        )
    print_table(rows, text_columns=0)


if __name__ == "__main__":
    main()
