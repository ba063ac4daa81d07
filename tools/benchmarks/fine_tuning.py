"""Measure what 20 labelled CrackMap images add, chosen by `data propose` or drawn at random.

    python -m tools.benchmarks.fine_tuning --data DIR --work DIR

`--data` holds `CrackMap` and `splits/CrackMap.json`. The images come from its training list, and
its own labels stand in for a person's corrections. A fifth of them are held out for validation.
Every model is scored on the test list.

A seed sets the random draw, the validation images and the training. `data propose` chooses the same
images under every seed. Each finished run is kept in `--work`, so the command resumes.
"""

import json
import random
import shutil
import time
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import click

import edgecrack
from edgecrack.cli.printing import print_table
from edgecrack.io.folders import find_model
from edgecrack_runtime.files import write_json
from edgecrack_runtime.sources.listing import list_images

VALIDATION_SHARE = 0.2
METRICS = ("f1", "miou", "cldice", "centreline_f1")
BUNDLED, RANDOM, PROPOSED = "bundled", "fine-tuned, random", "fine-tuned, proposed"

Scores = dict[str, float]


def compare(
    data: Path, work: Path, *, count: int, seeds: int, epochs: int | None
) -> dict[str, list[Scores]]:
    """Each model's scores, for each seed."""
    lists = json.loads((data / "splits" / "CrackMap.json").read_bytes())
    root, pool = data / "CrackMap", sorted(Path(name).stem for name in lists["train"])
    # Runs of another bundled model, or with other settings, are not taken for finished ones.
    work /= f"{find_model(BUNDLED).card.weights_sha256[:8]}-{count}-images-{epochs or 'all'}-epochs"
    work.mkdir(parents=True, exist_ok=True)
    proposed = propose(root, pool, work, count)

    def measure(name: str, seed: int, chosen: list[str]) -> Scores:
        val = random.Random(seed).sample(sorted(chosen), max(1, round(VALIDATION_SHARE * count)))
        split = {"train": sorted({*chosen} - {*val}), "val": val, "test": lists["test"]}
        return train_and_score(root, work / f"{name}, seed {seed}", name, split, seed, epochs)

    results = {BUNDLED: [measure(BUNDLED, 0, proposed)], RANDOM: [], PROPOSED: []}
    for seed in range(seeds):
        drawn = random.Random(f"draw {seed}").sample(pool, count)
        for name, chosen in ((PROPOSED, proposed), (RANDOM, drawn)):
            results[name].append(measure(name, seed, chosen))
    return results


def propose(root: Path, pool: list[str], work: Path, count: int) -> list[str]:
    """The stems that `data propose` chooses, when it sees only the training list's photographs."""
    (footage := work / "footage").mkdir(exist_ok=True)
    for image in list_images(root / "images"):
        if image.stem in pool:
            shutil.copyfile(image, footage / image.name)
    proposal = edgecrack.propose_labels(
        images=footage, count=count, out=work / "proposal", overwrite=True
    )
    if len(proposal.frames) < count:
        raise click.ClickException(f"Only {len(proposal.frames)} images were proposed.")
    return [Path(frame.source_name).stem for frame in proposal.frames]


def train_and_score(
    root: Path, folder: Path, name: str, split: dict[str, Any], seed: int, epochs: int | None
) -> Scores:
    if (finished := folder / "result.json").exists():
        stored = json.loads(finished.read_bytes())
        if stored["split"] == split:
            return dict(stored["scores"])
    folder.mkdir(exist_ok=True)
    write_json(split_file := folder / "split.json", split)
    model, started_s = BUNDLED, time.perf_counter()
    if name != BUNDLED:
        model = edgecrack.train(
            root,
            start_from=BUNDLED,
            split_file=split_file,
            seed=seed,
            epochs=epochs,
            out=folder / "model",
            overwrite=True,
        ).model
    scores = {"seconds": time.perf_counter() - started_s}
    result = edgecrack.evaluate(
        root,
        model=model,
        split_file=split_file,
        precision="fp32",
        out=folder / "scores",
        overwrite=True,
    )
    scores |= {metric: getattr(result, metric) for metric in METRICS}
    write_json(finished, {"split": split, "scores": scores})
    return scores


def table(results: dict[str, list[Scores]]) -> list[list[str]]:
    """The mean and the standard deviation over the seeds. The last row pairs runs of one seed."""

    def cells(runs: list[Scores], form: str) -> list[str]:
        columns = ([run[metric] for run in runs] for metric in METRICS)
        return [f"{mean(c):{form}}" + (f" ± {stdev(c):.3f}" if len(c) > 1 else "") for c in columns]

    pairs = zip(results[PROPOSED], results[RANDOM], strict=True)
    gains = [{metric: ours[metric] - drawn[metric] for metric in METRICS} for ours, drawn in pairs]
    return [
        ["", "Seconds", *METRICS],
        *(
            [name, f"{mean(run['seconds'] for run in runs):.0f}", *cells(runs, ".3f")]
            for name, runs in results.items()
        ),
        ["proposed minus random", "", *cells(gains, "+.3f")],
    ]


@click.command(help=__doc__)
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), required=True
)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--count", type=click.IntRange(2), default=20, help="Images to label.")
@click.option("--seeds", type=click.IntRange(1), default=4)
@click.option("--epochs", type=click.IntRange(1), help="By default, as many as `train` runs.")
def main(data: Path, work: Path, **settings: Any) -> None:
    print_table(table(compare(data, work, **settings)))


if __name__ == "__main__":
    main()
