"""Opens a model in an engine, and decides which engine and precision to use.

`backends` says what each engine runs and how it is opened. `benchmark` times them, `selection`
picks one for `auto`, and `deployment` runs it on the user's frames while it checks parity against
a `reference`, which `isolated` keeps from ending the run. The PyTorch engines are in `pytorch`, the
others in `edgecrack_runtime.engines`.

To add an engine, write it in `edgecrack_runtime/engines/`, give it a `Backend` in `backends.py`,
and add a line to `BACKENDS` below.
"""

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
"""From the most precise to the least."""


class EngineConfig(NamedTuple):
    engine: str
    precision: str

    def __str__(self) -> str:
        return f"{self.engine} {self.precision}"


def model_file(config: EngineConfig) -> str:
    """WEIGHTS, or the precision of the ONNX file that this configuration runs."""
    return BACKENDS[config.engine].model_files()[config.precision]


def available_configs(model: StoredModel, engine: str = "auto") -> list[EngineConfig]:
    """The configurations whose library and model file are present, most precise first."""
    present = {*model.onnx_files, *([WEIGHTS] if model.weights_file else [])}
    return [
        EngineConfig(name, precision)
        for precision in PRECISIONS
        for name, backend in BACKENDS.items()
        if engine in ("auto", name)
        and backend.model_files().get(precision) in present
        and backend.is_available(precision)
    ]


def card_at_size(model: StoredModel, size: int | None) -> Card:
    return replace(model.card, preprocessing=model.card.preprocessing.with_size(size))


def open_engine(
    model: StoredModel, config: EngineConfig, *, size: int | None = None, streaming: bool = True
) -> Engine:
    """With `streaming`, several frames are in flight. Without it, one frame gets all cores."""
    return BACKENDS[config.engine].open(
        model, card_at_size(model, size), config.precision, streaming
    )
