from pathlib import Path

import click

import edgecrack
from edgecrack.cli import options
from edgecrack.cli.printing import print_json
from edgecrack.cli.run import print_run
from edgecrack.cli.survey import print_survey
from edgecrack.workflows.demo import PICTURE_FILE


@click.command()
@click.option(
    "--survey", is_flag=True, help="Render a drive with its rig and track, and survey it."
)
@options.results_out
@options.overwrite
@options.as_json
def demo(survey: bool, out: Path | None, overwrite: bool, as_json: bool) -> None:
    """Render a short road clip, and run the bundled model on it."""
    if survey:
        surveyed = edgecrack.demo_survey(out=out, overwrite=overwrite)
        (print_json if as_json else print_survey)(surveyed)
        return
    result = edgecrack.demo(out=out, overwrite=overwrite)
    if as_json:
        print_json(result)
        return
    print_run(result)
    folder = Path(result.out)
    click.echo(f"Watch {folder / 'overlay.mp4'}, or look at {folder / PICTURE_FILE}.")
