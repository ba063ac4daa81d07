from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from edgecrack.cli import options
from edgecrack.cli.printing import figure, print_json, print_table
from edgecrack.data.check import SHEET, DataCheck, check_data
from edgecrack.data.findings import problem_report


@click.group()
def data() -> None:
    """Check a folder of labelled images."""


@data.command()
@click.argument("folder", type=options.PATH, metavar="DIR")
@click.option("--split-file", type=options.PATH, help="JSON lists of train, val and test names.")
@options.crack_values
@options.results_out
@options.overwrite
@options.as_json
def check(folder: Path, as_json: bool, **arguments: Any) -> None:
    """List all that is wrong with a dataset, and draw its labels."""
    result = check_data(folder, **arguments)
    if as_json:
        print_json(result)
    else:
        _print(result)
    if not result.passed:
        by_remedy = defaultdict(list)
        for problem in result.problems:
            by_remedy[problem["remedy"]].append(problem["found"])
        raise click.ClickException(problem_report(Path(result.data), by_remedy))


def _print(result: DataCheck) -> None:
    click.echo(
        f"{click.format_filename(result.data)}: {result.images} image{'s' * (result.images != 1)} "
        f"in the {result.layout} layout. Split: {result.split_origin}."
    )
    if result.out is None:
        return
    parts = {part: list(counts.values()) for part, counts in result.splits.items()}
    parts["all"] = [result.images, result.images_with_cracks, result.crack_fraction]
    rows = [[part, str(n), str(k), figure(share, ".2%")] for part, (n, k, share) in parts.items()]
    click.echo()
    print_table([["Part", "Images", "With cracks", "Crack pixels"], *rows])
    sheet = click.format_filename(Path(result.out, SHEET))
    click.echo(f"\nNo problems. See in {sheet} that the red lies on the cracks.")
