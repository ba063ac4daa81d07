"""Fine-tuning on 20 of CrackMap's images, against the bundled model and training from scratch.

    python tools/fine_tuning.py --data DIR --work DIR

`--data` holds `CrackMap` and `splits/CrackMap.json`. The 20 come from its training list, and four
of them validate. All three models are scored on its test list.
"""

import json
import time
from pathlib import Path

import click

import edgecrack
from edgecrack.cli.printing import print_table
from edgecrack_runtime.files import write_json

IMAGES, VALIDATING = 20, 4
METRICS = ("f1", "miou", "cldice", "centreline_f1")


def compare(data: Path, work: Path) -> dict[str, dict[str, float]]:
    lists = json.loads((data / "splits" / "CrackMap.json").read_bytes())
    few = sorted(lists["train"])[:: len(lists["train"]) // IMAGES][:IMAGES]
    val = few[:: IMAGES // VALIDATING]
    work.mkdir(parents=True, exist_ok=True)
    split, images = work / "split.json", data / "CrackMap"
    write_json(
        split, {"train": [n for n in few if n not in val], "val": val, "test": lists["test"]}
    )
    found = {}
    for name, origin in (("bundled", None), ("from scratch", None), ("fine-tuned", "bundled")):
        model, started_s = name, time.perf_counter()
        if name != "bundled":
            out = work / name
            model = edgecrack.train(
                images, start_from=origin, split_file=split, out=out, overwrite=True
            ).model
        found[name] = {"seconds": time.perf_counter() - started_s}
        scores = edgecrack.evaluate(
            images,
            model=model,
            split_file=split,
            precision="fp32",
            out=work / "scores",
            overwrite=True,
        )
        found[name] |= {metric: getattr(scores, metric) for metric in METRICS}
    return found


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
