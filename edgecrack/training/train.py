"""`edgecrack train`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecrack.data.crack_values import as_crack_values
from edgecrack.io.arguments import as_optional_path, as_paths
from edgecrack.training.openmp import limit_spinning
from edgecrack.training.settings import TrainingSettings, read_recipe
from edgecrack_runtime.errors import require_extra


@dataclass(frozen=True)
class TrainResult:
    model: str
    arch: str
    epochs: int
    best_epoch: int
    """0 if no epoch of fine-tuning did as well as the starting weights, which were kept."""
    threshold: float
    metrics: dict[str, dict[str, float]]
    started_from: str | None
    rendered_only: bool
    """Trained without photographs, so `run` and `survey` use it only when `--model` names it."""
    model_labelled: int = 0
    """How many of the labels were a model's, which no person had changed or checked."""


def train(
    data: str | Path | Sequence[str | Path] = (),
    *,
    start_from: str | Path | None = None,
    recipe: str | Path | None = None,
    arch: str | None = None,
    encoder: str | None = None,
    encoder_weights: str | None = None,
    loss: str | None = None,
    cldice_weight: float | None = None,
    cldice_iterations: int | None = None,
    epochs: int | None = None,
    size: int | None = None,
    crop: int | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    rendered_share: float | None = None,
    split_file: str | Path | None = None,
    crack_values: Iterable[int | str] | None = None,
    device: str = "auto",
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> TrainResult:
    """Train a model, write its folder, and point `runs/latest` at it.

    `start_from` is the command's `--from`: `bundled` or a model folder, to fine-tune.

    A setting left at None takes the recipe's value or, with `resume`, the one that the run began
    with. Under `torchrun`, rank 0 returns the result and the other ranks raise SystemExit(0).
    """
    require_extra("train", "Training")
    from edgecrack.training.distributed import choose_device, init_process_group
    from edgecrack.training.preflight import explain_out_of_memory
    from edgecrack.training.runs import TrainingRequest, finish_run, open_run
    from edgecrack.training.trainer import train_model

    roots = as_paths("data", data)
    named = {
        "arch": arch,
        "encoder_weights": encoder_weights,
        "loss": loss,
        "cldice_weight": cldice_weight,
        "cldice_iterations": cldice_iterations,
        "epochs": epochs,
        "size": size,
        "crop": crop,
        "batch_size": batch_size,
        "seed": seed,
        "rendered_share": rendered_share,
    }
    # These may also be names, which a Path could change: `./bundled` is not `bundled`.
    as_optional_path("recipe", recipe)
    as_optional_path("start_from", start_from)
    given = {} if recipe is None else read_recipe(recipe)
    passed = {name: value for name, value in named.items() if value is not None}
    given |= passed
    if encoder is not None:
        given["network"] = {**TrainingSettings(**given).network, "encoder": encoder}
    request = TrainingRequest(
        roots=roots,
        settings=given,
        options=passed,
        split_file=as_optional_path("split_file", split_file),
        crack_values=as_crack_values(crack_values),
        start_from=start_from,
        out=as_optional_path("out", out),
        resume=resume,
        overwrite=overwrite,
    )
    with (
        init_process_group(choose_device(device)) as group,
        limit_spinning(),
        explain_out_of_memory(),
        open_run(request, group) as run,
    ):
        if (card := train_model(run, group)) is None:
            raise SystemExit(0)
        finish_run(run)
    return TrainResult(
        model=str(run.folder),
        arch=run.plan.settings.arch,
        epochs=run.plan.settings.epochs,
        best_epoch=card.training["best_epoch"],
        threshold=card.threshold,
        metrics=card.metrics,
        started_from=run.plan.pretrained.model if run.plan.pretrained else None,
        rendered_only=card.rendered_only,
        model_labelled=sum(len(each.model_labelled) for each in run.datasets),
    )
