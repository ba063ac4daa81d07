"""`edgecrack train`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecrack import folders
from edgecrack.training.settings import Settings
from edgecrack_runtime.errors import require_extra


@dataclass(frozen=True)
class TrainResult:
    model: str
    arch: str
    epochs: int
    best_epoch: int
    threshold: float
    metrics: dict[str, dict[str, float]]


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
    with. Under `torchrun` the first process does that, and the others end with SystemExit(0).
    """
    require_extra("train", "Training")
    from edgecrack.training.briefing import brief, follow, or_dismiss
    from edgecrack.training.hardware import choose_device
    from edgecrack.training.recipe import read_recipe
    from edgecrack.training.runs import Request, new_run, resumed_run
    from edgecrack.training.team import joined_team
    from edgecrack.training.trainer import train_to_the_end

    roots = tuple(map(Path, [data] if isinstance(data, str | Path) else data))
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
    given = {} if recipe is None else read_recipe(recipe)
    typed = {name: value for name, value in named.items() if value is not None}
    given |= typed
    if encoder is not None:
        given["network"] = {**Settings(**given).network, "encoder": encoder}
    split = None if split_file is None else Path(split_file)
    request = Request(roots, given, typed, split, frozenset(crack_values or ()) or None, start_from)
    folder = None if out is None else Path(out)

    with joined_team(choose_device(device)) as team:
        if not team.leads:
            follow(team)
            raise SystemExit(0)
        with or_dismiss(team):
            if resume:
                folder, plan, datasets = resumed_run(folder, request, team.size)
            else:
                folder, plan, datasets = new_run(folder, request, team.size, overwrite)
        brief(team, folder, plan, datasets)
        card = train_to_the_end(folder, plan, datasets, team)

    assert card is not None
    folders.point_latest_at(folder)
    (folder / folders.CHECKPOINT_FILE).unlink()
    return TrainResult(
        model=str(folder),
        arch=plan.settings.arch,
        epochs=plan.settings.epochs,
        best_epoch=card.training["best_epoch"],
        threshold=card.threshold,
        metrics=card.metrics,
    )
