"""A model's graph in each precision, and the gate that they will face. Nothing is stored here."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from edgecrack.deploy.frames import frame_pool
from edgecrack.engines import BACKENDS, EngineConfig, available_configs, open_engine
from edgecrack.engines.backends import gpu_unused_reason
from edgecrack.engines.benchmark import Workload, trial_frames, try_out
from edgecrack.engines.reference import TORCH, fp32_onnx, open_reference
from edgecrack_calibration.frames import GATE_FRAMES, Shot, choose_frames, lit_shots, spread
from edgecrack_calibration.search import Quantized, calibrate
from edgecrack_export.fp16 import to_fp16
from edgecrack_export.gate import Gate, Verdict
from edgecrack_export.lint import lint
from edgecrack_export.onnx_file import parse_onnx
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import BUDGETS, Budget, Parity
from edgecrack_runtime.progress import track
from edgecrack_runtime.store import StoredModel, onnx_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Graphs:
    by_precision: dict[str, onnx.ModelProto]
    float_layers: tuple[str, ...]
    gate: Gate
    gate_frames: str


def make_graphs(
    model: StoredModel, wanted: Sequence[str], kept: Sequence[str], calibration: Path | None
) -> Graphs:
    """Those in `kept` are read from the model's files, and the rest of `wanted` are made."""
    if (opened := open_reference(model)) is None:
        raise EdgecrackError(f"{model.path} has neither weights nor an FP32 file to export from.")
    graphs = {p: parse_onnx(model.read_onnx(p), model.onnx_files[p]) for p in kept}
    calibrating = "int8" in wanted and "int8" not in kept

    # Frames come first: bad footage is refused before the slow work starts.
    name, engine = opened
    with engine as reference:
        pool = frame_pool(model, calibration, calibrating)
        gate_shots = spread(pool.held_out or lit_shots(pool), GATE_FRAMES)
        if calibrating:
            chosen = choose_frames(pool, lambda images: list(predict_masks(reference, images)))
            search = Gate([Shot(image) for image in chosen.search], reference, name)
            gate_shots = chosen.gate
        gate = Gate(gate_shots, reference, name)

    if "fp32" not in graphs:
        graphs["fp32"] = _fp32_graph(model, from_weights=name == TORCH)
    if "fp16" in wanted and "fp16" not in graphs:
        graphs["fp16"] = to_fp16(graphs["fp32"])
    float_layers: tuple[str, ...] = ()
    if calibrating:
        log.info(f"Calibrating INT8 on {len(chosen.calibration)} frames of {pool.origin}.")
        quantized = _int8_graph(graphs["fp32"], model.card, chosen.calibration, search)
        graphs["int8"], float_layers = quantized.model, quantized.float_layers

    for precision, graph in graphs.items():
        if breaches := lint(graph):
            raise EdgecrackError(
                f"The {precision} graph breaks TensorRT's rules, so nothing was written: "
                + " ".join(breaches[:3])
            )
    origin = calibration.resolve().name if calibration else pool.origin
    return Graphs({p: graphs[p] for p in wanted}, float_layers, gate, origin)


def _fp32_graph(model: StoredModel, from_weights: bool) -> onnx.ModelProto:
    if not from_weights and (content := fp32_onnx(model)):
        return parse_onnx(content, model.path)
    from edgecrack.models.weights import load_network
    from edgecrack_export.from_torch import to_onnx

    log.info("Tracing the network.")
    preprocessing = model.card.preprocessing
    return to_onnx(load_network(model.origin()), preprocessing.stride, preprocessing.fixed_size)


def _int8_graph(
    fp32: onnx.ModelProto, card: Card, frames: Sequence[RgbImage], search: Gate
) -> Quantized:
    def score(candidate: onnx.ModelProto, budget: Budget) -> Parity:
        with OnnxRuntimeEngine(candidate.SerializeToString(), card, streaming=True) as engine:
            return search.check(engine, budget).parity

    return calibrate(fp32, frames, card.preprocessing, score)


# Exported graphs put through the gate, and timed, in each engine that this computer has.


@dataclass(frozen=True)
class Check:
    verdict: Verdict
    ms_per_frame: float | None


def check_on_the_cpu(card: Card, graphs: Graphs) -> dict[EngineConfig, Check]:
    """Before the files are stored, since each will carry its result."""
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as temporary:
        files = {p: Path(temporary, onnx_name(p)) for p in graphs.by_precision}
        for precision, file in files.items():
            file.write_bytes(graphs.by_precision[precision].SerializeToString())
        staged = StoredModel(Path(temporary), card, files, None)
        choices = [choice for choice in available_configs(staged) if choice.engine != "tensorrt"]
        checks = {c: _check(staged, c, graphs.gate) for c in track(choices, "Checking")}
    return {choice: check for choice, check in checks.items() if check}


def check_in_tensorrt(model: StoredModel, graphs: Graphs) -> dict[EngineConfig, Check]:
    """After the files are stored, since an engine is cached under its file's checksum."""
    if not BACKENDS["tensorrt"].worth_trying("fp32"):
        later = "TensorRT cannot run here; its engines will be built on the device, on first use."
        log.info(f"{later} {gpu_unused_reason() or ''}".strip())
        return {}
    choices = [
        c for c in available_configs(model, "tensorrt") if c.precision in graphs.by_precision
    ]
    return {choice: check for choice in choices if (check := _check(model, choice, graphs.gate))}


def _check(model: StoredModel, choice: EngineConfig, gate: Gate) -> Check | None:
    trial = try_out(model, choice, Workload(), trial_frames(model, Workload()), None).trial
    if trial.problem and trial.passed is None:
        if choice.precision != "bf16":
            log.warning(f"{choice} was not checked. {trial.problem}")
        return None
    with open_engine(model, choice) as engine:
        return Check(gate.check(engine, BUDGETS[choice.precision]), trial.ms_per_frame)
