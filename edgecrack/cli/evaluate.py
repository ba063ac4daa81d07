"""`edgecrack eval`."""

from typing import Any

import click
from click.core import ParameterSource

from edgecrack.cli import options
from edgecrack.cli.options import PATH, POSITIVE
from edgecrack.cli.printing import figure, print_json, print_table
from edgecrack.evaluation.evaluate import RESULT_FILES, EvalResult, evaluate
from edgecrack.evaluation.protocols import PROTOCOLS
from edgecrack.evaluation.splits import SPLITS
from edgecrack.io.folders import default_model

FOR_MODELS = ("model", "split", "split_file", "engine", "precision", "size")
METRICS = {
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "centreline_f1": "Centreline F1",
    "centreline_precision": "Centreline precision",
    "centreline_recall": "Centreline recall",
    "miou": "mIoU",
    "ods": "ODS",
    "ois": "OIS",
    "dice": "Dice",
    "iou": "IoU",
    "cldice": "clDice",
    "hausdorff": "Hausdorff, px",
    "skeleton_f1": "Skeleton F1",
    "skeleton_f1_micro": "Skeleton F1, micro",
    "connectivity": "Connectivity",
    "connectivity_global": "Connectivity, global",
}


@click.command("eval")
@click.option("--data", type=PATH, metavar="DIR", help="Labelled images to score the model on.")
@options.model
@click.option(
    "--split",
    type=click.Choice(SPLITS),
    default="test",
    show_default=True,
    help="The part of --data to score.",
)
@click.option(
    "--split-file",
    type=PATH,
    help="JSON lists of train, val and test names.  [default: the model's own, if it was "
    "trained on --data]",
)
@click.option(
    "--predictions",
    type=PATH,
    metavar="DIR",
    help="Score saved NAME_pre and NAME_lab images in place of a model.",
)
@options.crack_values
@click.option(
    "--protocol",
    type=click.Choice(list(PROTOCOLS)),
    default="fixed",
    show_default=True,
    help="`fixed` scores the masks that `run` writes. The others compare with the papers.",
)
@options.engine
@options.precision
@click.option("--size", type=POSITIVE, metavar="N", help="The longer side of the network's input.")
@options.results_out
@options.overwrite
@options.as_json
@click.pass_context
def evaluate_command(
    context: click.Context, /, model: str | None, as_json: bool, **arguments: Any
) -> None:
    """Score a model, or saved predictions, against labels."""
    if (arguments["data"] is None) == (arguments["predictions"] is None):
        raise click.UsageError("Give one of --data and --predictions.")
    if arguments["predictions"] is None:
        arguments["model"] = model or default_model()
    else:
        for name in FOR_MODELS:
            if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
                raise click.UsageError(f"--{name.replace('_', '-')} goes with --data only.")
    (print_json if as_json else _print_scores)(evaluate(**arguments))


def _print_scores(result: EvalResult) -> None:
    subject = f"{result.images} saved predictions in {result.data}"
    if result.model:
        subject = (
            f"{result.model} on {result.engine} {result.engine_precision} at size {result.size}: "
            f"{result.images} images of {result.data} ({result.split}, {result.split_origin})"
        )
    if result.model_labelled:
        subject += f", {result.model_labelled} of them model-labelled"
    click.echo(f"{subject}\n")
    header = ["Metric", "Protocol", "Over", "Threshold", "Score", "Std"]
    print_table([header, *(_row(result, key) for key in METRICS)], text_columns=4)
    if (free := result.crack_free).images:
        click.echo(
            f"\nFalse positives, {result.protocol} protocol: in {free.with_false_alarms} of the "
            f"{free.images} images without a labelled crack, on "
            f"{figure(free.false_alarm_fraction, '.3%')} of their area."
        )
    click.echo(f"\nResults are in {result.out}: {', '.join(RESULT_FILES)}")


def _row(result: EvalResult, key: str) -> list[str]:
    is_mean = hasattr(result, f"{key}_std")
    best = result.best_thresholds.get("f1" if key in ("precision", "recall") else key)
    threshold = f"{result.threshold:.3g}" if best is None else f"{best:.2f}, the best"
    form = ".1f" if key == "hausdorff" else ".4f"
    return [
        METRICS[key],
        result.protocol,
        f"mean of {result.averaged_images}" if is_mean else "pooled",
        "each image's best" if key == "ois" else threshold,
        figure(getattr(result, key), form),
        figure(getattr(result, f"{key}_std"), form) if is_mean else "",
    ]
