"""`edgecrack data`: commands for labelled datasets."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from edgecrack.cli import options
from edgecrack.cli.printing import figure, print_json, print_table
from edgecrack.data.check import CONTACT_SHEET, DataCheck, check_data
from edgecrack.data.findings import format_problems


@click.group()
def data() -> None:
    """Check a dataset of labelled images."""


@data.command()
@click.argument("folder", type=options.PATH, metavar="DIR")
@click.option(
    "--split-file", type=options.PATH, help="A JSON file that lists the train, val and test images."
)
@options.crack_values
@options.results_out
@options.overwrite
@options.as_json
def check(folder: Path, as_json: bool, **arguments: Any) -> None:
    """List a dataset's problems, and draw a contact sheet of its labels."""
    result = check_data(folder, **arguments)
    if as_json:
        print_json(result)
    else:
        _print_summary(result)
    if not result.passed:
        by_remedy = defaultdict(list)
        for problem in result.problems:
            by_remedy[problem["remedy"]].append(problem["found"])
        raise click.ClickException(format_problems(Path(result.data), by_remedy))


def _print_summary(result: DataCheck) -> None:
    click.echo(
        f"{click.format_filename(result.data)}: {result.images} image{'s' * (result.images != 1)} "
        f"in the {result.layout} format. Split: {result.split_origin}."
    )
    if result.out is None:
        return
    splits = {split: list(counts.values()) for split, counts in result.splits.items()}
    splits["all"] = [result.images, result.images_with_cracks, result.crack_fraction]
    rows = [
        [split, str(n), str(k), figure(share, ".2%")] for split, (n, k, share) in splits.items()
    ]
    click.echo()
    print_table([["Split", "Images", "With cracks", "Crack pixels"], *rows])
    sheet = click.format_filename(Path(result.out, CONTACT_SHEET))
    click.echo(f"\nNo problems. Open {sheet} and check that the red marks cover the cracks.")
