from pathlib import Path
from typing import Any

import click

from edgecrack.cli import options
from edgecrack.cli.printing import figure, print_json, print_table
from edgecrack.mapping.map_surveys import map_surveys
from edgecrack.mapping.results import OFF_NETWORK_FILE, MapResult
from edgecrack.surveying.report.results import REPORT_FILE
from edgecrack.surveying.report.units import UNITS
from edgecrack_runtime.errors import EdgecrackError

_LISTED_SECTIONS = 10


class _TakesManyBefore(click.Command):
    """`--before a b` is `--before a --before b`, so that a shell's `2026/*` works."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, options.repeat_flag("--before", args))


@click.command("map", cls=_TakesManyBefore)
@click.argument("surveys", nargs=-1, required=True, type=options.PATH, metavar="SURVEY...")
@click.option(
    "--roads",
    type=options.PATH,
    required=True,
    metavar="FILE",
    help="The roads' centrelines: OpenStreetMap, GeoPackage, Shapefile, GeoJSON or KML.",
)
@click.option(
    "--before",
    type=options.PATH,
    multiple=True,
    metavar="SURVEY...",
    help="Earlier surveys, to find what has changed.",
)
@click.option(
    "--corrections",
    type=options.PATH,
    metavar="FILE",
    help="A CSV file that excludes sections or stretches of drives, or sets ratings.",
)
@click.option(
    "--section-m",
    type=float,
    metavar="X",
    help="The length of a section.  [default: 100, or 0.1 mile with --units us]",
)
@click.option("--units", type=click.Choice(list(UNITS)), default="metric", show_default=True)
@click.option(
    "--thresholds",
    type=options.PATH,
    metavar="FILE",
    help="A TOML file with your agency's limits for ratings and change.",
)
@click.option("--layer", metavar="NAME", help="The layer of --roads, if it has several.")
@click.option("--name-field", metavar="NAME", help="The field of --roads with the roads' names.")
@click.option("--id-field", metavar="NAME", help="The field of --roads with their identifiers.")
@click.option(
    "--crs", metavar="EPSG:N", help="The coordinate system of --roads, if it states none."
)
@options.results_out
@options.overwrite
@options.as_json
def map_command(
    surveys: tuple[Path, ...], before: tuple[Path, ...], as_json: bool, **keywords: Any
) -> None:
    """Rank and map the sections of a road network, from the folders that `survey` wrote."""
    result = map_surveys(surveys, before=before or None, **keywords)
    (print_json if as_json else print_map)(result)
    if damaged := [each.survey for each in result.left_out if each.damaged]:
        raise EdgecrackError(
            f"The map lacks the surveys that cannot be read: {', '.join(damaged)}."
        )


def print_map(result: MapResult) -> None:
    units, worst = UNITS[result.units], [each for each in result.sections if each.rank]
    head = ["Road", "Direction", "Section", "Rating", "Change", "Cracking, %"]
    rows = [[*head, f"Cracks, {units.measures[0].symbol}"]]
    for row in worst[:_LISTED_SECTIONS]:
        place = row.road or row.road_id, row.direction, units.span(row.start_m, row.end_m)
        measured = row.cracking_percent, units.convert("crack_m_per_100m2", row.crack_m_per_100m2)
        rows.append(
            [*place, row.condition, row.change or "", *(figure(x, ".1f") for x in measured)]
        )
    if worst:
        click.echo("The worst sections:\n")
        kept = rows if result.before else [row[:4] + row[5:] for row in rows]
        print_table(kept, text_columns=len(kept[0]) - 2)
        click.echo()
    for lengths_m in (result.length_m, result.change_length_m):
        if parts := [f"{units.network_length(m)} {name}" for name, m in lengths_m.items() if m]:
            click.echo(", ".join(parts) + ".")
    if off_m := sum(each.off_network_m for each in result.surveys):
        click.echo(
            f"{units.network_length(off_m)} driven is in no section: see {OFF_NETWORK_FILE}."
        )
    click.echo(f"\nOpen {Path(result.out, REPORT_FILE)}. Results: {', '.join(result.files)}")
