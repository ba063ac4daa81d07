from pathlib import Path
from typing import Any

import click

from edgecrack.cli import options
from edgecrack.cli.options import PATH, POSITIVE
from edgecrack.cli.printing import figure, print_json, print_table
from edgecrack.io.folders import default_model_for_footage
from edgecrack.surveying.check_rig import RigCheck, check_rig
from edgecrack.surveying.report.page import REPORT_FILE
from edgecrack.surveying.report.sections import SurveyResult
from edgecrack.surveying.survey import survey

MOST_LISTED = 20
_FOR_THE_CHECK = ("rig", "thresholds", "size", "out", "overwrite")


@click.command("survey", cls=options.TakesManyVideos)
@click.option(
    "--video",
    type=PATH,
    multiple=True,
    required=True,
    metavar="FILE...",
    help="One drive, in order.",
)
@click.option(
    "--rig",
    type=PATH,
    required=True,
    metavar="FILE",
    help="TOML with the camera's height_m, pitch_deg (90 is straight down) and hfov_deg.",
)
@click.option("--gps", type=PATH, metavar="FILE", help="A GPX, NMEA or CSV track, for the map.")
@click.option(
    "--clock-offset-s",
    type=float,
    default=0.0,
    metavar="S",
    help="Add this to the camera's clock to get the track's.",
)
@click.option(
    "--start", metavar="TIME", help="When the first frame was taken.  [default: the video's]"
)
@click.option(
    "--frame-spacing-m", type=float, metavar="X", help="For a camera that fires by distance."
)
@click.option(
    "--section-m",
    type=float,
    default=100.0,
    show_default=True,
    metavar="X",
    help="A section's length.",
)
@click.option("--thresholds", type=PATH, metavar="FILE", help="TOML with an agency's own rules.")
@click.option(
    "--check-rig", "only_check_rig", is_flag=True, help="Only draw a metre grid on the first frame."
)
@options.model
@options.engine
@options.precision
@click.option("--size", type=POSITIVE, metavar="N", help="The network's pixels across the lane.")
@options.results_out
@options.overwrite
@options.as_json
def survey_command(
    video: tuple[Path, ...],
    model: str | None,
    only_check_rig: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Measure the cracking of each section of a road, and map it."""
    model = model or default_model_for_footage()
    if only_check_rig:
        check = check_rig(video, model=model, **{k: arguments[k] for k in _FOR_THE_CHECK})
        (print_json if as_json else _print_check)(check)
    else:
        (print_json if as_json else print_survey)(survey(video, model=model, **arguments))


def _print_check(check: RigCheck) -> None:
    click.echo(
        f"The survey sees {check.width_m} m across the lane, from {check.near_m} to "
        f"{check.far_m} m away: the green outline.\n"
    )
    rows = [
        [f"{row['distance_m']:.2f}", *(f"{row[k]:.1f}" for k in ("across", "along"))]
        for row in check.mm_per_pixel
    ]
    print_table([["Distance, m", "mm a pixel, across", "along"], *rows], text_columns=0)
    click.echo(f"\nThe network gets {check.network_mm_per_pixel:.1f} mm a pixel.")
    _print_widths(check.no_widths_because)
    click.echo(
        f"Frames overlap enough to be matched up to about {check.fastest_km_per_h:.0f} km/h."
    )
    grid, top_view = (Path(check.out, name) for name in check.files)
    click.echo(
        f"\nIn {grid} the squares should be 1 m; in {top_view} lane lines should be parallel."
    )


def print_survey(result: SurveyResult) -> None:
    rows = [
        [
            f"{s.start_m:.0f}–{s.end_m:.0f}",
            f"{s.coverage:.0%}" if s.coverage else s.status,
            *(figure(value, ".1f") for value in (s.longitudinal_m, s.transverse_m, s.pattern_m2)),
        ]
        for s in result.sections[:MOST_LISTED]
    ]
    if more := len(result.sections) - len(rows):
        rows.append([f"and {more} more", "", "", "", ""])
    totals = result.longitudinal_m, result.transverse_m, result.pattern_m2
    rows.append(["All", f"{result.surveyed_m:.0f} m", *(f"{value:.1f}" for value in totals)])
    print_table([["Section, m", "Seen", "Longitudinal, m", "Transverse, m", "Pattern, m²"], *rows])
    click.echo(
        f"\n{result.distance_m:.1f} m driven in {result.video_s:.1f} s of video, "
        f"surveyed in {result.seconds:.1f} s."
    )
    _print_widths(result.no_widths_because)
    click.echo(f"\nOpen {Path(result.out, REPORT_FILE)}. Results: {', '.join(result.files)}")


def _print_widths(reason: str | None) -> None:
    click.echo(f"No widths or severity: {reason}" if reason else "That is fine enough for widths.")
