"""The records of finished runs, as the tables in the docs."""

import json
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from tools.papers.published import TRANSFER
from tools.papers.studies import DEPLOYED, RIFT_SETS, STUDIES, Study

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
        name: _results(name, study, study.paper) if study.paper else _as_deployed(study)
        for name, study in STUDIES.items()
    }
    rift = STUDIES["rift"]
    return tables | {"transfer": _transfer(rift), "precision": _cost(rift), "frontier": _frontier()}


def filled(page: str) -> str:
    """A table lies between the comments `<!-- NAME -->` and `<!-- end -->`."""
    tables = all_tables()
    return re.sub(
        r"(?s)(<!-- (\w+) -->\n).*?(<!-- end -->)", lambda m: m[1] + tables[m[2]] + m[3], page
    )


def write_tables() -> None:
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")


def _finished(study: Study) -> dict[str, Records]:
    files = {row: [RECORDS / f"{r.name}.json" for r in runs] for row, runs in study.rows.items()}
    found = {row: [json.loads(f.read_bytes()) for f in files[row] if f.exists()] for row in files}
    return {row: records for row, records in found.items() if records}


def _results(name: str, study: Study, paper: str) -> str:
    columns, rows = COLUMNS[paper], []
    for row, records in _finished(study).items():
        epochs = "/".join(sorted({str(each["training"]["epochs"]) for each in records}))
        figures = [_figure(_values(records, "test", key)) for key in columns]
        rows.append([row, str(len(records)), epochs, *figures])
        if published := study.papers_figures.get(row):
            cells = [f"*{value}*" if value else "" for value in published]
            rows.append(["*the paper*", "", "", *cells, *[""] * (len(columns) - len(cells))])
    if all(run.deployed for row in _finished(study) for run in study.rows[row]) and name != "rift":
        return ""  # Only runs that the `rift` table shows already.
    return _table([f"`{name}`", "Runs", "Epochs", *columns.values()], rows)


def _as_deployed(study: Study) -> str:
    forms = {"test": "PyTorch FP32", "int8-openvino": "OpenVINO INT8", "int8": "ONNX Runtime INT8"}
    columns = {"miou": "mIoU", "cldice": "clDice", "centreline_f1": "Centreline F1"}
    rows = [
        [row, form, str(len(records)), *(_figure(_values(records, name, key)) for key in columns)]
        for row, records in _finished(study).items()
        for name, form in forms.items()
        if all(name in each["scores"] for each in records)
    ]
    return _table(["", "Scored in", "Runs", *columns.values()], rows)


def _frontier() -> str:
    points = json.loads(FRONTIER.read_bytes()) if FRONTIER.exists() else {}
    rows = [
        [
            name,
            *(str(point[key]) for key in ("minutes", "epochs", "form", "fps")),
            *(_figure([100 * point[key]]) for key in ("miou", "cldice")),
        ]
        for name, point in points.items()
    ]
    return _table(["", "Minutes", "Epochs", "Ran as", "FPS", "mIoU", "clDice"], rows)


def _transfer(study: Study) -> str:
    rows = [
        [row, target, _figure(values), str(TRANSFER[row][target])]
        for row, records in _finished(study).items()
        for target in RIFT_SETS
        if (values := _values(records, target, "miou"))
    ]
    return _table(["Trained", "Tested on", "mIoU", "The paper"], rows)


def _cost(study: Study) -> str:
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
        for row, records in _finished(study).items()
        for precision in DEPLOYED
        if all(precision in each["scores"] for each in records)
    ]
    return _table(
        ["", "Precision", *(COLUMNS["rift"][key] for key in keys), "Passed the gate"], rows
    )


def _values(records: Records, scoring: str, key: str) -> list[float]:
    scale = 1 if key == "hausdorff" else 100
    return [scale * each["scores"][scoring][key] for each in records if scoring in each["scores"]]


def _figure(values: Sequence[float]) -> str:
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *rows)]
    return "".join(lines) if len(lines) > 2 else ""
