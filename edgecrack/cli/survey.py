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
from edgecrack.surveying.options import SurveyOptions
from edgecrack.surveying.report.results import REPORT_FILE, SurveyResult
from edgecrack.surveying.survey import SurveyedDrives, survey_drive, survey_each
from edgecrack_runtime.errors import EdgecrackError

_MAX_LISTED_SECTIONS = 20


@click.command("survey", cls=options.TakesManyVideos)
@click.option(
    "--video",
    type=PATH,
    multiple=True,
    metavar="FILE|DIR...",
    help="A camera's card or another folder, or the videos of one drive in their order.",
)
@click.option("--images", type=PATH, metavar="DIR", help="A folder of geotagged photographs.")
@click.option("--height-m", type=float, metavar="X", help="The lens's height above the road.")
@click.option(
    "--hfov-deg",
    type=float,
    metavar="X",
    help="The horizontal field of view.  [default: from the file, or from the GPS track]",
)
@click.option(
    "--facing",
    type=click.Choice(["forward", "rear"]),
    help="Which way the camera looks.  [default: from the footage]",
)
@click.option(
    "--rig",
    type=PATH,
    metavar="FILE",
    help="A TOML file with what you know of the camera. The rest is found from the footage.",
)
@click.option("--channel", metavar="NAME", help="Which camera to take, if the card has several.")
@click.option(
    "--time-lapse",
    type=float,
    metavar="X",
    help="How many times as fast as the world the video plays.  [default: from the file, or 1]",
)
@click.option(
    "--gps",
    type=PATH,
    metavar="FILE",
    help=f"A GPS track: {', '.join(FORMATS)}, CSV or a video.  [default: the footage's own]",
)
@click.option(
    "--clock-offset-s",
    type=float,
    metavar="S",
    help="Seconds to add to the camera's clock to get the track's.  [default: from the speeds]",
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
def survey_command(model: str | None, only_check_rig: bool, as_json: bool, **keywords: Any) -> None:
    """Measure the cracking of each section of a road, and map it."""
    if bool(keywords["video"]) == bool(keywords["images"]):
        raise click.UsageError("Pass either --video or --images.")
    keywords["model"] = model or default_model_for_footage()
    if only_check_rig:
        (print_json if as_json else _print_check)(check_rig(**keywords))
        return
    given = SurveyOptions(**keywords)
    if len(drives := given.find_drives()) == 1:
        (print_json if as_json else print_survey)(survey_drive(drives[0], given, given.out))
        return
    surveyed = survey_each(drives, given)
    (print_json if as_json else _print_drives)(surveyed)
    if not surveyed.complete:
        raise EdgecrackError(f"{len(surveyed.failed)} of {len(drives)} drives failed.")


def _print_drives(surveyed: SurveyedDrives) -> None:
    rows = [
        [
            Path(each.out).name,
            *(f"{m:.0f}" for m in (each.distance_m, each.surveyed_m)),
            *(f"{x:.1f}" for x in (each.longitudinal_m, each.transverse_m, each.pattern_m2)),
        ]
        for each in surveyed.drives
    ]
    rows += [[Path(each.out).name, "failed", "", "", "", ""] for each in surveyed.failed]
    head = ["Drive", "Driven, m", "Seen, m", "Longitudinal, m", "Transverse, m", "Pattern, m²"]
    print_table([head, *sorted(rows, key=lambda row: (len(row[0]), row[0]))])
    if surveyed.drives:
        click.echo(f"\nOpen {REPORT_FILE} in each drive's folder under {surveyed.out}.")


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
    grid, birds_eye = (Path(check.out, name) for name in check.files[:2])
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
