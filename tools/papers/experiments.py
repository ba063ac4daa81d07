"""Repeat the papers' experiments and our own, and write their tables.

    python tools/experiments.py run STUDY --data DIR --work DIR [--only TEXT]...
    python tools/experiments.py tables

`--data` holds the sets by name and, in `splits/NAME.json`, their lists. Each finished run leaves a
record in `tools/records`, and is passed over from then on; an unfinished one is resumed.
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
from edgecrack.training.recipe import read_recipe
from edgecrack_runtime.files import write_json
from edgecrack_runtime.store import CARD_FILE, open_model
from tools.papers.studies import DEPLOYED, FOLDS, RIFT_SETS, STUDIES, Run
from tools.papers.tables import RECORDS, write_tables

folder = click.Path(file_okay=False, path_type=Path, resolve_path=True)


def fold_of(names: list[str], fold: int) -> dict[str, list[str]]:
    """70% to train, 20% to validate, 10% to test. No image is tested in two folds."""
    shuffled = np.random.default_rng(0).permutation(sorted(names))
    turned = np.roll(shuffled, -(fold * len(names) // FOLDS)).tolist()
    test_end, val_end = round(0.1 * len(names)), round(0.3 * len(names))
    return {"train": turned[val_end:], "val": turned[test_end:val_end], "test": turned[:test_end]}


def _split_file(data: Path, dataset: str, fold: int | None) -> Path | None:
    if fold is None:
        return next((data / "splits").glob(f"{dataset}.json"), None)
    parts = split_names(open_dataset(data / dataset, seed=0))
    file = Path(f"{dataset}_fold-{fold}.json")
    write_json(file, fold_of([name for part in parts.values() for name in part], fold))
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


def _results(run: Run, model: Path, data: Path) -> dict[str, Any]:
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
        others = [name for name in RIFT_SETS if name != run.dataset and (data / name).is_dir()]
        scores |= {name: score(name, name) for name in others}
        files = edgecrack.export(model, int8=True).files
        parity = {precision: file.parity.passed for precision, file in files.items()}
        for name, (engine, precision) in DEPLOYED.items():
            try:
                scores[name] = score(name, run.dataset, engine, precision)
            except edgecrack.EdgecrackError as error:
                click.echo(f"{name} is not scored. {error}", err=True)
    return {"parity": parity, "scores": scores}


def _check_budget(done: Path, training: dict[str, Any], settings: dict[str, Any]) -> None:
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
@click.option("--work", type=folder, required=True, help="For the models.")
@click.option("--only", multiple=True, help="Take the runs whose names hold all of these.")
@click.option("--epochs", type=click.IntRange(1), help="A smaller budget than the paper's.")
def run_study(
    study: str, data: Path, work: Path, only: tuple[str, ...], epochs: int | None
) -> None:
    """Train and score what has no record yet."""
    runs = [run for row in STUDIES[study].rows.values() for run in row]
    wanted = [run for run in runs if all(text in run.name for text in only)]
    if not wanted:
        raise click.ClickException(f"No run has such a name. They are like {runs[0].name}.")
    work.mkdir(parents=True, exist_ok=True)
    RECORDS.mkdir(exist_ok=True)
    os.chdir(work)
    for run in wanted:
        settings = run.settings | ({"epochs": epochs} if epochs else {})
        budget = (read_recipe(run.paper) if run.paper else {}) | settings
        if (record := RECORDS / f"{run.name}.json").exists():
            _check_budget(record, json.loads(record.read_bytes())["training"], budget)
            click.echo(f"{run.name} has its record.", err=True)
            continue
        if not (data / run.dataset).is_dir():
            click.echo(f"{run.name} is passed over: {data} has no {run.dataset}.", err=True)
            continue
        try:
            model = _train(run, settings, data)
            training = open_model(model).card.training
            _check_budget(work / model, training, budget)
            results = _results(run, model, data)
        except edgecrack.EdgecrackError as error:
            raise click.ClickException(f"{run.name}: {error}") from error
        write_json(record, {"training": training, "torch": torch.__version__, **results})


@main.command()
def tables() -> None:
    """Bring the tables in the docs up to date with the records."""
    write_tables()


if __name__ == "__main__":
    main()
