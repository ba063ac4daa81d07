"""`edgecrack data`: commands for labelled datasets."""

import itertools
import shlex
from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from edgecrack.cli import options
from edgecrack.cli.printing import figure, print_json, print_table
from edgecrack.data.check import CONTACT_SHEET, DataCheck, check_data
from edgecrack.data.findings import format_problems
from edgecrack.data.proposals.folder import CVAT_ARCHIVE, IMAGES
from edgecrack.inference.propose import DEFAULT_COUNT, Proposal, propose_labels
from edgecrack.io.folders import default_model_for_footage


@click.group()
def data() -> None:
    """Propose frames to label, or check a dataset of labelled images."""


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
    table = [["Split", "Images", "With cracks", "Crack pixels", "Model-labelled"]]
    for split, each in {**result.splits, "all": vars(result)}.items():
        counts = str(each["images"]), str(each["images_with_cracks"])
        share = figure(each["crack_fraction"], ".2%")
        table.append([split, *counts, share, str(each["model_labelled"])])
    click.echo()
    print_table(table if result.model_labelled else [row[:-1] for row in table])
    sheet = click.format_filename(Path(result.out, CONTACT_SHEET))
    click.echo(f"\nNo problems. Open {sheet} and check that the red marks cover the cracks.")


@data.command()
@click.option("--video", type=options.PATH, metavar="FILE", help="A video of your road.")
@click.option("--images", type=options.PATH, metavar="DIR", help="A folder of photographs.")
@click.option(
    "--count",
    type=options.POSITIVE,
    default=DEFAULT_COUNT,
    metavar="N",
    help=f"How many frames to propose.  [default: {DEFAULT_COUNT}]",
)
@options.model
@options.results_out
@click.option(
    "--overwrite", is_flag=True, help="Replace the frames in --out that nobody has touched."
)
@options.as_json
def propose(model: str | None, as_json: bool, **arguments: Any) -> None:
    """Choose the frames most worth labelling, and draft their labels for LabelMe or CVAT."""
    if (arguments["video"] is None) == (arguments["images"] is None):
        raise click.UsageError("Give one of --video and --images.")
    result = propose_labels(model=model or default_model_for_footage(), **arguments)
    (print_json if as_json else _print_proposal)(result)


def _print_proposal(result: Proposal) -> None:
    def quoted(*names: str) -> str:
        path = Path(result.out, *names)
        return shlex.quote("./" * str(path).startswith("-") + click.format_filename(path))

    # Each export has the same file name, and would replace the corrections of the one before it.
    rounds = (f"round-{number}" for number in itertools.count(1))
    export = next(name for name in rounds if not Path(result.out, name).exists())
    cracked = sum(frame.polygons > 0 for frame in result.frames)
    click.echo(
        f"Proposed {len(result.frames)} of the {result.examined} frames examined. The model found "
        f"cracks in {cracked} of them."
    )
    if result.kept:
        click.echo(
            f"Earlier frames that stay, because they may hold your work: {len(result.kept)}."
        )
    click.echo(
        "\nCorrect the labels, and mark those that are right as `checked`:\n"
        f"  In LabelMe   labelme {quoted(IMAGES)}\n"
        f"  In CVAT      import {quoted(CVAT_ARCHIVE)} into a new project, as CVAT 1.1. Export it "
        f'as "CVAT for images", and unpack that into {quoted(export)}\n'
        f"Then: edgecrack train --from bundled --data {quoted()}"
    )
