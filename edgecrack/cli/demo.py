from pathlib import Path

import click

from edgecrack.cli import options
from edgecrack.cli.map import print_map
from edgecrack.cli.printing import print_json
from edgecrack.cli.run import print_run
from edgecrack.cli.survey import print_survey
from edgecrack.inference.demo import PICTURE_FILE, demo
from edgecrack.mapping.demo import demo_map
from edgecrack.surveying.demo import demo_survey


@click.command("demo")
@click.option(
    "--survey", is_flag=True, help="Render a drive with its rig and track, and survey it."
)
@click.option(
    "--map", "town", is_flag=True, help="Survey a rendered town in two years, and map it."
)
@options.results_out
@options.overwrite
@options.as_json
def demo_command(
    survey: bool, town: bool, out: Path | None, overwrite: bool, as_json: bool
) -> None:
    """Render a short road clip, and run the bundled model on it."""
    if survey and town:
        raise click.UsageError("Choose one of --survey and --map.")
    if town:
        (print_json if as_json else print_map)(demo_map(out=out, overwrite=overwrite))
        return
    if survey:
        surveyed = demo_survey(out=out, overwrite=overwrite)
        (print_json if as_json else print_survey)(surveyed)
        return
    result = demo(out=out, overwrite=overwrite)
    if as_json:
        print_json(result)
        return
    print_run(result)
    folder = Path(result.out)
    click.echo(f"Watch {folder / 'overlay.mp4'}, or look at {folder / PICTURE_FILE}.")
