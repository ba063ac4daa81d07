"""`edgecrack import`."""

from typing import Any

import click

from edgecrack.cli import options
from edgecrack.cli.printing import print_json
from edgecrack.training.import_checkpoint import import_checkpoint


@click.command("import")
@click.argument("checkpoint", type=options.PATH)
@options.model_out
@options.overwrite
@options.as_json
def import_checkpoint_command(as_json: bool, **arguments: Any) -> None:
    """Make a model folder from a checkpoint of RIFT's authors."""
    result = import_checkpoint(**arguments)
    if as_json:
        print_json(result)
        return
    click.echo(
        f"{result.model}: {result.arch}, {result.parameters:,} parameters, "
        f"input {result.size}×{result.size}. Pass this folder as --model to export or run."
    )
