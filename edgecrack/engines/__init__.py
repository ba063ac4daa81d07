"""Engines, by name. A new one is an EngineKind and one line in ENGINES."""

from dataclasses import replace
from typing import NamedTuple

from edgecrack.engines.backends import (
    WEIGHTS,
    Backend,
    OnnxRuntimeBackend,
    OpenVinoBackend,
    TensorRtBackend,
    TorchBackend,
)
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine
from edgecrack_runtime.store import StoredModel

BACKENDS: dict[str, Backend] = {
    "tensorrt": TensorRtBackend(),
    "openvino": OpenVinoBackend(),
    "onnxruntime": OnnxRuntimeBackend(),
    "torch": TorchBackend(),
}
PRECISIONS = ("fp32", "fp16", "bf16", "int8")
"""The more exact come first."""


class EngineConfig(NamedTuple):
    engine: str
    precision: str

    def __str__(self) -> str:
        return f"{self.engine} {self.precision}"


def file_for(choice: EngineConfig) -> str:
    return BACKENDS[choice.engine].runs_from()[choice.precision]


def available_configs(model: StoredModel, engine: str = "auto") -> list[EngineConfig]:
    """All that this computer may be able to do with the files that are present."""
    present = {*model.onnx_files, *([WEIGHTS] if model.weights_file else [])}
    return [
        EngineConfig(name, precision)
        for precision in PRECISIONS
        for name, kind in BACKENDS.items()
        if engine in ("auto", name)
        and kind.runs_from().get(precision) in present
        and kind.worth_trying(precision)
    ]


def card_at(model: StoredModel, size: int | None) -> Card:
    return replace(model.card, preprocessing=model.card.preprocessing.at_size(size))


def open_engine(
    model: StoredModel, choice: EngineConfig, *, size: int | None = None, streaming: bool = True
) -> Engine:
    return BACKENDS[choice.engine].open(model, card_at(model, size), choice.precision, streaming)
