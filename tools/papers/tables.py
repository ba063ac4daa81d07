"""Turn the records of finished runs into the tables in docs/papers.md and docs/figures.md."""

import json
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tools.papers.studies import DEPLOYED, PUBLISHED_TRANSFER, RIFT_DATASETS, STUDIES, Study

RECORDS = Path(__file__).resolve().with_name("records")
FRONTIER = RECORDS / "frontier.json"
PAGES = [RECORDS.parents[2] / "docs" / name for name in ("papers.md", "figures.md")]
COLUMNS = {
    "rift": {
        "miou": "mIoU",
        "ods": "ODS",
        "ois": "OIS",
        "f1": "F1",
        "cldice": "clDice",
        "skeleton_f1": "Skeleton F1",
        "connectivity": "CR",
    },
    "cldice": {
        "dice": "Dice",
        "iou": "IoU",
        "cldice": "clDice",
        "hausdorff": "Hausdorff, px",
        "centreline_f1": "Centreline F1",
        "connectivity": "CR",
        "ods": "ODS",
    },
}
Records = Sequence[dict[str, Any]]


def all_tables() -> dict[str, str]:
    tables = {
        name: _paper_table(name, study, study.paper) if study.paper else _engines_table(study)
        for name, study in STUDIES.items()
    }
    rift = STUDIES["rift"]
    return tables | {
        "transfer": _transfer_table(rift),
        "precision": _precision_table(rift),
        "frontier": _frontier_table(),
    }


def fill_tables(page: str) -> str:
    """Replace what lies between `<!-- NAME -->` and `<!-- end -->` with the table of that name."""
    tables = all_tables()
    return re.sub(
        r"(?s)(<!-- (\w+) -->\n).*?(<!-- end -->)", lambda m: m[1] + tables[m[2]] + m[3], page
    )


def write_tables() -> None:
    for page in PAGES:
        page.write_text(fill_tables(page.read_text(encoding="utf-8")), encoding="utf-8")


def _read_records(study: Study) -> dict[str, Records]:
    files = {row: [RECORDS / f"{r.name}.json" for r in runs] for row, runs in study.rows.items()}
    found = {row: [json.loads(f.read_bytes()) for f in files[row] if f.exists()] for row in files}
    return {row: records for row, records in found.items() if records}


def _paper_table(name: str, study: Study, paper: str) -> str:
    columns, rows = COLUMNS[paper], []
    for row, records in _read_records(study).items():
        epochs = "/".join(sorted({str(each["training"]["epochs"]) for each in records}))
        figures = [_mean_and_std(_values(records, "test", key)) for key in columns]
        rows.append([row, str(len(records)), epochs, *figures])
        if published := study.published.get(row):
            cells = [f"*{value}*" if value else "" for value in published]
            rows.append(["*the paper*", "", "", *cells, *[""] * (len(columns) - len(cells))])
    if (
        all(run.deployed for row in _read_records(study) for run in study.rows[row])
        and name != "rift"
    ):
        return ""  # The `rift` table already shows all of these runs.
    return _markdown([f"Study `{name}`", "Runs", "Epochs", *columns.values()], rows)


def _engines_table(study: Study) -> str:
    engines = {
        "test": "PyTorch FP32",
        "int8-openvino": "OpenVINO INT8",
        "int8": "ONNX Runtime INT8",
    }
    columns = {"miou": "mIoU", "cldice": "clDice", "centreline_f1": "Centreline F1"}
    rows = [
        [
            row,
            engine,
            str(len(records)),
            *(_mean_and_std(_values(records, name, key)) for key in columns),
        ]
        for row, records in _read_records(study).items()
        for name, engine in engines.items()
        if all(name in each["scores"] for each in records)
    ]
    return _markdown(["Network, loss, dataset", "Engine", "Runs", *columns.values()], rows)


def _frontier_table() -> str:
    points = json.loads(FRONTIER.read_bytes()) if FRONTIER.exists() else {}
    rows = [
        [
            name,
            *(str(point[key]) for key in ("minutes", "epochs", "form", "fps")),
            *(_mean_and_std([100 * point[key]]) for key in ("miou", "cldice")),
        ]
        for name, point in points.items()
    ]
    return _markdown(["Network", "Minutes", "Epochs", "Timed as", "FPS", "mIoU", "clDice"], rows)


def _transfer_table(study: Study) -> str:
    rows = [
        [row, target, _mean_and_std(values), str(PUBLISHED_TRANSFER[row][target])]
        for row, records in _read_records(study).items()
        for target in RIFT_DATASETS
        if (values := _values(records, target, "miou"))
    ]
    return _markdown(["Network, training set", "Test set", "mIoU", "The paper"], rows)


def _precision_table(study: Study) -> str:
    def change(records: Records, precision: str, key: str) -> str:
        after, before = (statistics.mean(_values(records, p, key)) for p in (precision, "test"))
        return f"{after - before:+.2f}"

    def gate(records: Records, precision: str) -> str:
        verdicts = [each["parity"][precision] for each in records if precision in each["parity"]]
        return f"{verdicts.count(True)} of {len(verdicts)}" if verdicts else ""

    keys = ("miou", "f1", "cldice", "skeleton_f1", "connectivity")
    rows = [
        [
            row,
            precision.upper(),
            *(change(records, precision, key) for key in keys),
            gate(records, precision),
        ]
        for row, records in _read_records(study).items()
        for precision in DEPLOYED
        if all(precision in each["scores"] for each in records)
    ]
    return _markdown(
        ["Network, dataset", "Precision", *(COLUMNS["rift"][key] for key in keys), "Parity passed"],
        rows,
    )


def _values(records: Records, scoring: str, key: str) -> list[float]:
    scale = 1 if key == "hausdorff" else 100
    return [scale * each["scores"][scoring][key] for each in records if scoring in each["scores"]]


def _mean_and_std(values: Sequence[float]) -> str:
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


def _markdown(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table, or an empty string if there are no rows."""
    lines = [f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows)]
    return "".join(lines) if len(lines) > 2 else ""
