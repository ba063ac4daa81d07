"""A model's graph in each precision: derived from FP32, linted, and written with its card."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from edgecrack_calibration.search import calibrate
from edgecrack_export.gate import Gate
from edgecrack_export.lint import Int8Fusion, count_fusion, lint
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.card import Card, ExportRecord
from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import sha256, write_atomically
from edgecrack_runtime.graphs.fp16 import to_fp16
from edgecrack_runtime.parity import Budget, Parity
from edgecrack_runtime.store import (
    BLANK_CHECKSUM,
    CARD_KEY,
    CHECKSUM_KEY,
    PRECISION_KEY,
    onnx_name,
    write_card,
)


@dataclass(frozen=True)
class CalibrationSet:
    images: Sequence[RgbImage]
    """The ranges of the activations are measured on these."""
    search_gate: Gate
    """Scores the candidates while the most sensitive layers are searched for."""


@dataclass(frozen=True)
class Graphs:
    by_precision: dict[str, onnx.ModelProto]
    float_layers: tuple[str, ...]
    """The layers that a new calibration left in floating point."""

    def fusion(self) -> Int8Fusion:
        """Not stored on the card: an older release on the device would refuse the key."""
        return count_fusion(self.by_precision["int8"])

    def write(
        self, folder: Path, *, card: Card, records: Mapping[str, ExportRecord], kept: Sequence[str]
    ) -> None:
        """Writes an ONNX file for each record whose precision is not `kept`, and then the card."""
        exports = dict(card.exports)
        for precision, record in records.items():
            if precision in kept:
                # The file is left as it is, but `auto` must learn that it missed its budget.
                earlier = card.exports[precision]
                record = replace(record, sha256=earlier.sha256, float_layers=earlier.float_layers)
            else:
                # The card inside lists only this file, since the others may be replaced later.
                own_card = replace(card, exports={precision: record})
                content = _serialize_with_card(self.by_precision[precision], own_card, precision)
                write_atomically(folder / onnx_name(precision), content)
                record = replace(record, sha256=sha256(content))
            exports[precision] = record
        write_card(folder, replace(card, exports=exports))


def convert_graphs(
    existing: Mapping[str, onnx.ModelProto],
    precisions: Sequence[str],
    *,
    card: Card,
    calibration: CalibrationSet | None,
) -> Graphs:
    """Derives the missing precisions from `existing["fp32"]`. INT8 needs `calibration`."""
    graphs = dict(existing)
    if "fp16" in precisions and "fp16" not in graphs:
        graphs["fp16"] = to_fp16(graphs["fp32"])
    float_layers: tuple[str, ...] = ()
    if calibration:

        def score(candidate: onnx.ModelProto, budget: Budget) -> Parity:
            # As written, the file has both TensorRT's coarser steps and the CPUs' extra pairs.
            content = candidate.SerializeToString()
            with OnnxRuntimeEngine(content, card, streaming=True, unsigned=False) as engine:
                return calibration.search_gate.check(engine, budget).parity

        quantized = calibrate(graphs["fp32"], calibration.images, card.preprocessing, score)
        graphs["int8"], float_layers = quantized.model, quantized.float_layers

    for precision, graph in graphs.items():
        if violations := lint(graph):
            raise EdgecrackError(
                f"The {precision} graph breaks TensorRT's rules, so nothing was written: "
                + " ".join(violations[:3])
            )
    return Graphs({precision: graphs[precision] for precision in precisions}, float_layers)


def parse_onnx(content: bytes, origin: Path) -> onnx.ModelProto:
    try:
        return onnx.load_from_string(content)
    except DecodeError as error:
        raise EdgecrackError(f"{origin} is damaged, or is not an ONNX file.") from error


def _serialize_with_card(model: onnx.ModelProto, card: Card, precision: str) -> bytes:
    """The card and a checksum go into the metadata, so that one file is enough on a device."""
    labelled = copy.deepcopy(model)
    metadata = {CARD_KEY: card.to_json(), PRECISION_KEY: precision}
    onnx.helper.set_model_props(labelled, {**metadata, CHECKSUM_KEY: BLANK_CHECKSUM})
    checksum = sha256(labelled.SerializeToString())
    onnx.helper.set_model_props(labelled, {**metadata, CHECKSUM_KEY: checksum})
    content: bytes = labelled.SerializeToString()
    return content
