"""`edgecrack train`."""

from collections.abc import Callable
from typing import Any, TypeAlias

import click

from edgecrack.cli import options
from edgecrack.cli.options import PATH, POSITIVE
from edgecrack.cli.printing import figure, print_json, print_table
from edgecrack.training.settings import CHOICES, TrainingSettings
from edgecrack.training.train import TrainResult, train

Command: TypeAlias = Callable[..., None]


def _setting(name: str, kind: Any, text: str) -> Callable[[Command], Command]:
    """No default is passed on, so that --resume can tell what was typed."""
    default = getattr(TrainingSettings, name.replace("-", "_"))
    metavar = "NAME" if isinstance(default, str) else "N"
    return click.option(
        f"--{name}", type=kind, metavar=metavar, help=f"{text}  [default: {default}]"
    )


@click.command("train")
@click.option(
    "--data",
    type=PATH,
    metavar="DIR",
    multiple=True,
    help="Labelled images; may be repeated.  [default: ./data, else rendered roads]",
)
@click.option(
    "--from",
    "start_from",
    metavar="MODEL",
    help="The model to fine-tune: bundled, or a model folder.",
)
@click.option("--split-file", type=PATH, help="JSON lists of train, val and test names.")
@options.crack_values
@click.option(
    "--recipe", metavar="NAME|FILE", help="rift, cldice or a TOML file. Options override it."
)
@_setting("arch", click.STRING, "rift-e, rift-t, rift-b, unet, unet++, or segformer-b0 to -b5.")
@click.option(
    "--encoder",
    metavar="NAME",
    help="The encoder of a U-Net or SegFormer, as segmentation-models-pytorch or timm names it.",
)
@_setting(
    "encoder-weights",
    click.Choice(CHOICES["encoder_weights"]),
    "The encoder's starting weights: imagenet or none.",
)
@_setting("loss", click.Choice(CHOICES["loss"]), f"{', '.join(CHOICES['loss'])}.")
@_setting("cldice-weight", click.FloatRange(0), "Lambda, the weight of the clDice term.")
@_setting("cldice-iterations", click.IntRange(0), "k, the iterations of clDice's soft skeleton.")
@_setting("epochs", POSITIVE, "Passes over the training images.")
@_setting("size", POSITIVE, "The longer side of the network's input.")
@_setting("crop", POSITIVE, "The side of a training crop.")
@_setting("batch-size", POSITIVE, "Images in a batch, over all processes.")
@_setting("seed", click.IntRange(0, 2**32 - 1), "Seeds the split, the weights and the crops.")
@_setting("rendered-share", click.FloatRange(0, 0.9), "The share of crops from rendered roads.")
@click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda"]),
    default="auto",
    show_default=True,
    help="Where to train. auto uses CUDA if PyTorch finds it.",
)
@options.model_out
@click.option(
    "--resume", is_flag=True, help="Continue the run in --out, or the newest unfinished run."
)
@options.overwrite
@options.as_json
def train_command(as_json: bool, **arguments: Any) -> None:
    """Train a network on labelled images."""
    try:
        result = train(**arguments)
    except KeyboardInterrupt:
        raise click.ClickException(
            "Stopped. To continue, repeat the command with --resume."
        ) from None
    (print_json if as_json else _print_training)(result)


def _print_training(result: TrainResult) -> None:
    if result.best_epoch == 0:
        click.echo(
            f"{result.model}: {result.arch} with the unchanged weights of {result.started_from}, "
            "since no epoch did better on the validation images. The threshold "
            f"{result.threshold} was chosen on those images.\n"
        )
    else:
        tuned = f" fine-tuned from {result.started_from}" if result.started_from else ""
        click.echo(
            f"{result.model}: {result.arch}{tuned}, epoch {result.best_epoch} of {result.epochs} "
            f"and threshold {result.threshold}, both chosen on the validation images.\n"
        )
    keys = ("f1", "iou", "precision", "recall")
    rows = [
        [part, str(scores["images"]), *(figure(scores[key]) for key in keys)]
        for part, scores in result.metrics.items()
    ]
    print_table([["Fixed threshold", "Images", "F1", "IoU", "Precision", "Recall"], *rows])
    if result.model_labelled:
        click.echo(f"\n{result.model_labelled} of the labels were still model-labelled.")
    click.echo(f"\nLook at curves.png and predictions.png in {result.model}.")
    if result.rendered_only:
        click.echo(
            "This model was trained on rendered roads only. `run` and `survey` will use the "
            f"bundled model, unless you pass --model {result.model}."
        )
    click.echo("Next: edgecrack export --int8")
