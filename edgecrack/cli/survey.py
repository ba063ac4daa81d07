"""`edgecrack survey`."""

from pathlib import Path
from typing import Any

import click

from edgecrack.cli import options
from edgecrack.cli.options import PATH, POSITIVE
from edgecrack.cli.printing import figure, print_json, print_table
from edgecrack.io.folders import default_model_for_footage
from edgecrack.surveying.check_rig import RigCheck, check_rig
from edgecrack.surveying.gps.logs import FORMATS
from edgecrack.surveying.report.results import REPORT_FILE, SurveyResult
from edgecrack.surveying.survey import survey

_MAX_LISTED_SECTIONS = 20
_CHECK_RIG_OPTIONS = ("rig", "thresholds", "size", "out", "overwrite")


@click.command("survey", cls=options.TakesManyVideos)
@click.option(
    "--video",
    type=PATH,
    multiple=True,
    required=True,
    metavar="FILE...",
    help="The videos of one drive, in the order of recording.",
)
@click.option(
    "--rig",
    type=PATH,
    required=True,
    metavar="FILE",
    help="A TOML file with the camera's height_m, pitch_deg (90 is straight down) and hfov_deg.",
)
@click.option(
    "--gps",
    type=PATH,
    metavar="FILE",
    help=f"A GPS track ({', '.join(FORMATS)} or CSV), which places the sections on a map.",
)
@click.option(
    "--clock-offset-s",
    type=float,
    default=0.0,
    metavar="S",
    help="Seconds to add to the camera's clock to get the GPS track's clock.",
)
@click.option(
    "--start",
    metavar="TIME",
    help="When the first frame was taken.  [default: the video's own timestamp]",
)
@click.option(
    "--frame-spacing-m",
    type=float,
    metavar="X",
    help="Metres between frames, for a camera that is triggered by distance.",
)
@click.option(
    "--section-m",
    type=float,
    default=100.0,
    show_default=True,
    metavar="X",
    help="The length of a section in metres.",
)
@click.option(
    "--thresholds",
    type=PATH,
    metavar="FILE",
    help="A TOML file with your own limits for crack types and severity.",
)
@click.option(
    "--check-rig",
    "only_check_rig",
    is_flag=True,
    help="Do not survey, but draw a metre grid on the first frame to check the rig.",
)
@options.model
@options.engine
@options.precision
@click.option(
    "--size",
    type=POSITIVE,
    metavar="N",
    help="The width of the network's input, in pixels across the lane.",
)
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
        check = check_rig(video, model=model, **{k: arguments[k] for k in _CHECK_RIG_OPTIONS})
        (print_json if as_json else _print_check)(check)
    else:
        (print_json if as_json else print_survey)(survey(video, model=model, **arguments))


def _print_check(check: RigCheck) -> None:
    click.echo(
        f"The survey sees {check.width_m} m across the lane, from {check.near_m} to "
        f"{check.far_m} m away. The green outline marks that area.\n"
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
    grid, birds_eye = (Path(check.out, name) for name in check.files)
    click.echo(
        f"\nIn {grid}, the squares should measure 1 m on the road. "
        f"In {birds_eye}, the lane markings should be parallel."
    )


def print_survey(result: SurveyResult) -> None:
    rows = [
        [
            f"{s.start_m:.0f}–{s.end_m:.0f}",
            f"{s.coverage:.0%}" if s.coverage else s.status,
            *(figure(value, ".1f") for value in (s.longitudinal_m, s.transverse_m, s.pattern_m2)),
        ]
        for s in result.sections[:_MAX_LISTED_SECTIONS]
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
    click.echo(
        f"No widths or severity: {reason}"
        if reason
        else "Pixels are fine enough to measure crack widths."
    )
