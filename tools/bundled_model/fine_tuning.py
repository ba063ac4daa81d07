"""Compare fine-tuning on 20 CrackMap images with the bundled model and with training from scratch.

    python -m tools.bundled_model.fine_tuning --data DIR --work DIR

`--data` holds `CrackMap` and `splits/CrackMap.json`. The 20 images come from its training list, and
four of them are held out for validation. All three models are scored on its test list.
"""

import json
import time
from pathlib import Path

import click

import edgecrack
from edgecrack.cli.printing import print_table
from edgecrack_runtime.files import write_json

IMAGES, VALIDATION_IMAGES = 20, 4
METRICS = ("f1", "miou", "cldice", "centreline_f1")


def compare(data: Path, work: Path) -> dict[str, dict[str, float]]:
    lists = json.loads((data / "splits" / "CrackMap.json").read_bytes())
    subset = sorted(lists["train"])[:: len(lists["train"]) // IMAGES][:IMAGES]
    val = subset[:: IMAGES // VALIDATION_IMAGES]
    work.mkdir(parents=True, exist_ok=True)
    split, images = work / "split.json", data / "CrackMap"
    write_json(
        split, {"train": [n for n in subset if n not in val], "val": val, "test": lists["test"]}
    )
    results = {}
    for name, start_from in (("bundled", None), ("from scratch", None), ("fine-tuned", "bundled")):
        model, started_s = name, time.perf_counter()
        if name != "bundled":
            out = work / name
            model = edgecrack.train(
                images, start_from=start_from, split_file=split, out=out, overwrite=True
            ).model
        results[name] = {"seconds": time.perf_counter() - started_s}
        scores = edgecrack.evaluate(
            images,
            model=model,
            split_file=split,
            precision="fp32",
            out=work / "scores",
            overwrite=True,
        )
        results[name] |= {metric: getattr(scores, metric) for metric in METRICS}
    return results


@click.command(help=__doc__)
@click.option(
    "--data", type=click.Path(exists=True, file_okay=False, path_type=Path), required=True
)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
def main(data: Path, work: Path) -> None:
    rows = [
        [name, f"{each['seconds']:.0f}", *(f"{each[metric]:.3f}" for metric in METRICS)]
        for name, each in compare(data, work).items()
    ]
    print_table([["", "Seconds", *METRICS], *rows])


if __name__ == "__main__":
    main()
