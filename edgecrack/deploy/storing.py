"""Checked graphs, written into a model folder."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from edgecrack.deploy.graphs import Check, Graphs
from edgecrack.engines import EngineConfig
from edgecrack.io import model_folders
from edgecrack_export.gate import worst
from edgecrack_export.onnx_file import with_card
from edgecrack_runtime.card import Card, ExportRecord
from edgecrack_runtime.files import sha256, write_atomically
from edgecrack_runtime.store import WEIGHTS_FILE, onnx_name, write_card


def records_of(graphs: Graphs, checks: Mapping[EngineConfig, Check]) -> dict[str, ExportRecord]:
    records = {}
    for precision in graphs.by_precision:
        verdict = worst([each.verdict for c, each in checks.items() if c.precision == precision])
        layers = graphs.float_layers if precision == "int8" else ()
        records[precision] = ExportRecord(
            verdict.parity, graphs.gate_frames, verdict.f1_change, layers
        )
    return records


def store_new_model(
    folder: Path,
    card: Card,
    weights: bytes | None,
    graphs: Graphs,
    records: Mapping[str, ExportRecord],
) -> None:
    """In place of any model that the folder holds."""
    with model_folders.replacing_model(folder) as staged:
        if weights:
            write_atomically(staged / WEIGHTS_FILE, weights)
        _write(staged, card, graphs, records, kept=())


def store_in_place(
    folder: Path,
    card: Card,
    graphs: Graphs,
    records: Mapping[str, ExportRecord],
    kept: Sequence[str],
) -> None:
    """Beside the model's other files. Nothing is written if all were kept and none missed."""
    news = {p: each for p, each in records.items() if p not in kept or each.parity.passed is False}
    if news:
        with model_folders.updating_model(folder) as staged:
            _write(staged, card, graphs, news, kept)


def _write(
    folder: Path,
    card: Card,
    graphs: Graphs,
    records: Mapping[str, ExportRecord],
    kept: Sequence[str],
) -> None:
    exports = dict(card.exports)
    for precision, record in records.items():
        if precision in kept:
            # The file is left as it is, but `auto` must learn that it missed.
            earlier = card.exports[precision]
            record = replace(record, sha256=earlier.sha256, float_layers=earlier.float_layers)
        else:
            described = replace(card, exports={precision: record})
            content = with_card(graphs.by_precision[precision], described, precision)
            write_atomically(folder / onnx_name(precision), content)
            record = replace(record, sha256=sha256(content))
        exports[precision] = record
    write_card(folder, replace(card, exports=exports))
