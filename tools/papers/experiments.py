"""Run the experiments of the papers and of edgecrack's own recipe, and write their tables.

    python -m tools.papers.experiments run STUDY --data DIR --work DIR

    python -m tools.papers.experiments tables

`--data` has a folder for each dataset, and its lists in `splits/NAME.json`. Each finished run
leaves a record in `tools/papers/records`, and is skipped from then on. An unfinished run resumes.
"""

import json
import logging
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click
import numpy as np
import torch

import edgecrack
from edgecrack.data.dataset import open_dataset, split_names
from edgecrack.io.folders import CHECKPOINT_FILE, PLAN_FILE
from edgecrack.training.settings import read_recipe
from edgecrack_runtime.files import write_json
from edgecrack_runtime.store import CARD_FILE, open_model
from tools.papers.studies import DEPLOYED, FOLDS, RIFT_DATASETS, STUDIES, Run
from tools.papers.tables import RECORDS, write_tables

folder = click.Path(file_okay=False, path_type=Path, resolve_path=True)


def make_fold(names: list[str], fold: int) -> dict[str, list[str]]:
    """Split into 70% training, 20% validation and 10% test. No two folds share a test image."""
    shuffled = np.random.default_rng(0).permutation(sorted(names))
    rotated = np.roll(shuffled, -(fold * len(names) // FOLDS)).tolist()
    test_end, val_end = round(0.1 * len(names)), round(0.3 * len(names))
    return {
        "train": rotated[val_end:],
        "val": rotated[test_end:val_end],
        "test": rotated[:test_end],
    }


def _split_file(data: Path, dataset: str, fold: int | None) -> Path | None:
    if fold is None:
        return next((data / "splits").glob(f"{dataset}.json"), None)
    parts = split_names(open_dataset(data / dataset, seed=0))
    file = Path(f"{dataset}_fold-{fold}.json")
    write_json(file, make_fold([name for part in parts.values() for name in part], fold))
    return file


def _train(run: Run, settings: dict[str, Any], data: Path) -> Path:
    model, recipe = Path(run.name), Path(f"{run.name}.toml")
    flat = {"base": run.paper} if run.paper else {}
    flat |= {key: settings[key] for key in settings if key != "network"}
    flat |= {f"network.{key}": value for key, value in settings.get("network", {}).items()}
    recipe.write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in flat.items()), "utf-8")
    if (model / CHECKPOINT_FILE).exists() or not (model / CARD_FILE).exists():
        edgecrack.train(
            data / run.dataset,
            recipe=recipe,
            split_file=_split_file(data, run.dataset, run.fold),
            out=model,
            resume=(model / PLAN_FILE).exists(),
        )
    return model


def _evaluate(run: Run, model: Path, data: Path) -> dict[str, Any]:
    def score(name: str, dataset: str, engine: str = "torch", precision: str = "fp32") -> Any:
        result = edgecrack.evaluate(
            data / dataset,
            model=model,
            split_file=None if dataset == run.dataset else _split_file(data, dataset, None),
            protocol=run.paper or "fixed",
            engine=engine,
            precision=precision,
            out=model / "scores" / name,
            overwrite=True,
        )
        return {key: round(v, 4) for key, v in asdict(result).items() if isinstance(v, float)}

    scores = {"test": score("test", run.dataset)}
    parity = {}
    if run.deployed:
        others = [name for name in RIFT_DATASETS if name != run.dataset and (data / name).is_dir()]
        scores |= {name: score(name, name) for name in others}
        files = edgecrack.export(model, int8=True).files
        parity = {precision: file.parity.passed for precision, file in files.items()}
        for name, (engine, precision) in DEPLOYED.items():
            try:
                scores[name] = score(name, run.dataset, engine, precision)
            except edgecrack.EdgecrackError as error:
                click.echo(f"{name} could not be scored. {error}", err=True)
    return {"parity": parity, "scores": scores}


def _check_settings(done: Path, training: dict[str, Any], settings: dict[str, Any]) -> None:
    for name, value in settings.items():
        if training[name] != value:
            raise click.ClickException(
                f"{done} has {name} {training[name]}, not {value}. Delete it to repeat the run."
            )


@click.group(help=__doc__)
def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edgecrack").setLevel(logging.INFO)


@main.command("run")
@click.argument("study", type=click.Choice(list(STUDIES)))
@click.option("--data", type=folder, required=True)
@click.option("--work", type=folder, required=True, help="Where the trained models go.")
@click.option(
    "--only",
    multiple=True,
    help="Select the runs whose names contain this text. If repeated, all must match.",
)
@click.option(
    "--epochs", type=click.IntRange(1), help="Train for this many epochs instead of the study's."
)
def run_study(
    study: str, data: Path, work: Path, only: tuple[str, ...], epochs: int | None
) -> None:
    """Train and score the runs of STUDY that have no record yet."""
    runs = [run for row in STUDIES[study].rows.values() for run in row]
    wanted = [run for run in runs if all(text in run.name for text in only)]
    if not wanted:
        raise click.ClickException(
            f"No run of {study} matches --only. Their names look like {runs[0].name}."
        )
    work.mkdir(parents=True, exist_ok=True)
    RECORDS.mkdir(exist_ok=True)
    os.chdir(work)
    for run in wanted:
        settings = run.settings | ({"epochs": epochs} if epochs else {})
        expected = (read_recipe(run.paper) if run.paper else {}) | settings
        if (record := RECORDS / f"{run.name}.json").exists():
            _check_settings(record, json.loads(record.read_bytes())["training"], expected)
            click.echo(f"{run.name} is skipped, because it already has a record.", err=True)
            continue
        if not (data / run.dataset).is_dir():
            click.echo(f"{run.name} is skipped: {data} has no {run.dataset}.", err=True)
            continue
        try:
            model = _train(run, settings, data)
            training = open_model(model).card.training
            _check_settings(work / model, training, expected)
            results = _evaluate(run, model, data)
        except edgecrack.EdgecrackError as error:
            raise click.ClickException(f"{run.name}: {error}") from error
        write_json(record, {"training": training, "torch": torch.__version__, **results})


@main.command()
def tables() -> None:
    """Update the tables in the docs from the records."""
    write_tables()


if __name__ == "__main__":
    main()
