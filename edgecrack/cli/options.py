"""Options that several commands share."""

from pathlib import Path

import click

from edgecrack.data.crack_values import parse_crack_values
from edgecrack.engines import BACKENDS, PRECISIONS

# Click is not asked to check paths: a missing file is bad input (exit 1), not wrong usage (exit 2).
PATH = click.Path(path_type=Path, readable=False)
POSITIVE = click.IntRange(min=1)


def repeat_flag(flag: str, args: list[str]) -> list[str]:
    """Puts the flag before each further argument that follows it."""
    spelled_out: list[str] = []
    for argument in args:
        follows = spelled_out[-2:-1] == [flag] or "".join(spelled_out[-1:]).startswith(f"{flag}=")
        if follows and not argument.startswith("-"):
            spelled_out.append(flag)
        spelled_out.append(argument)
    return spelled_out


class TakesManyVideos(click.Command):
    """`--video a b` is `--video a --video b`, so that a shell's `*.mp4` works, in its order."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled_out = repeat_flag("--video", args)
        # Click would quote what is left over, and that may be the rest of a pipeline.
        ctx.allow_extra_args = any(argument.startswith("--camera") for argument in args)
        if (left_over := super().parse_args(ctx, spelled_out)) and not ctx.resilient_parsing:
            ctx.fail("Unexpected arguments. Put the camera's address or pipeline in quotes.")
        return left_over


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace earlier results in --out.")
model = click.option(
    "--model",
    metavar="M",
    help="A model folder, an exported file, or `bundled`.  [default: runs/latest, else bundled]",
)
engine = click.option(
    "--engine",
    type=click.Choice(["auto", *BACKENDS]),
    default="auto",
    help="What runs the network.  [default: auto, the fastest on this computer]",
)
precision = click.option(
    "--precision",
    type=click.Choice(["auto", *PRECISIONS]),
    default="auto",
    help="The network's number format.  [default: auto, the fastest that agrees with FP32]",
)
model_out = click.option(
    "--out", type=PATH, metavar="DIR", help="The model folder.  [default: a new one in runs/]"
)
results_out = click.option(
    "--out", type=PATH, metavar="DIR", help="Where results go.  [default: a new folder in results/]"
)
crack_values = click.option(
    "--crack-values",
    type=parse_crack_values,
    metavar="V,V",
    help="The mask values, class numbers or class names that mean crack, where there are several.",
)
