"""`edgecrack export`: read frames, build the graphs, check their parity, and write the files.

The work on graphs is in `edgecrack_export` and `edgecrack_calibration`. They need the onnx package,
so they are imported only once an export has begun.
"""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from edgecrack.engines import BACKENDS, EngineConfig, available_configs, open_engine
from edgecrack.engines.backends import tensorrt_unavailable_reason
from edgecrack.engines.benchmark import (
    FULL_HD,
    BenchmarkResult,
    Workload,
    benchmark_config,
    benchmark_frames,
    cache_result,
)
from edgecrack.engines.reference import TORCH, open_reference, read_fp32_onnx
from edgecrack.engines.selection import announce, select_engine
from edgecrack.io import folders, model_folders
from edgecrack.io.arguments import as_optional_path, as_path
from edgecrack_runtime.card import Card, ExportRecord
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.parity import BUDGETS, Parity
from edgecrack_runtime.progress import track
from edgecrack_runtime.store import (
    FILE_PRECISIONS,
    WEIGHTS_FILE,
    StoredModel,
    onnx_name,
    open_model,
)

if TYPE_CHECKING:
    from edgecrack.deploy.frames import ExportFrames
    from edgecrack_export.gate import Gate
    from edgecrack_export.graphs import Graphs
    from edgecrack_export.lint import Int8Fusion

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EngineResult:
    engine: str
    precision: str
    ms_per_frame: float | None
    parity: Parity
    f1_change: float | None


@dataclass(frozen=True)
class ExportedFile:
    path: str
    size_mb: float
    parity: Parity
    f1_change: float | None
    float_layers: tuple[str, ...]
    kept: bool
    """The file existed already, and was only checked again."""
    fusion: "Int8Fusion | None"


@dataclass(frozen=True)
class ExportResult:
    model: str
    """The folder that holds the files."""
    files: dict[str, ExportedFile]
    engines: list[EngineResult]
    gate_frames: str
    timed_size: list[int]
    auto: str | None
    passed: bool
    source: str
    """The model that was exported."""


def export(
    model: str | Path = "bundled",
    *,
    fp16: bool = False,
    int8: bool = False,
    calibration: str | Path | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> ExportResult:
    """Write ONNX files, and check each one's parity. `passed` is False if one misses its budget.

    FP32 is always written. `int8` writes FP16 as well, since either may be the faster.
    """
    require_extra("export", "Exporting")
    as_path("model", model)  # It may also be a name, which a Path could change.
    folder = as_optional_path("out", out)
    footage = as_optional_path("calibration", calibration)
    precisions = list(compress(FILE_PRECISIONS, (True, fp16 or int8, int8)))
    source = folders.find_model(model)
    if source.weights_file and "fp32" not in source.onnx_files:
        require_extra("train", "Exporting from weights")

    with ExitStack() as lock:
        if in_place := _is_in_place(source, folder):
            lock.enter_context(model_folders.lock_model_folder(source.path))
            source = open_model(source.path)  # It may have been replaced before we had the lock.
        else:
            _check_new_folder(source, folder, overwrite)
        kept = _files_to_keep(source, precisions, footage) if in_place and not overwrite else []

        announce("Exporting", source, f"to ONNX in {', '.join(precisions)}")
        graphs, frames = _build_graphs(source, precisions, kept=kept, footage=footage)
        results = _check_before_writing(source.card, graphs, frames.gate)
        records = _export_records(graphs, results, frames.origin)

        if in_place:
            folder = source.path
            # A file that was kept changes the card only if it now misses its budget.
            new = {p: r for p, r in records.items() if p not in kept or r.parity.passed is False}
            if new:
                with model_folders.updating_model(folder) as staged:
                    graphs.write(staged, card=source.card, records=new, kept=kept)
        else:
            # A new folder is claimed only now, so that a failed export leaves none behind.
            origin = source.origin()
            weights = origin.read_weights() if origin.weights_file else None
            folder = lock.enter_context(model_folders.claim_model_folder(folder, overwrite))
            with model_folders.replacing_model(folder) as staged:
                if weights:
                    write_atomically(staged / WEIGHTS_FILE, weights)
                card = replace(source.card, exports={})
                graphs.write(staged, card=card, records=records, kept=())

        exported = open_model(folder)
        results += _check_in_tensorrt(exported, precisions, frames.gate)
        return ExportResult(
            model=str(folder),
            files={
                precision: ExportedFile(
                    path=str(exported.onnx_files[precision]),
                    size_mb=exported.onnx_files[precision].stat().st_size / 1e6,
                    parity=record.parity,
                    f1_change=record.f1_change,
                    float_layers=exported.card.exports[precision].float_layers,
                    kept=precision in kept,
                    fusion=graphs.fusion() if precision == "int8" else None,
                )
                for precision, record in records.items()
            },
            engines=results,
            gate_frames=frames.origin,
            timed_size=list(source.card.preprocessing.input_size(FULL_HD)),
            auto=_select_auto(exported, results),
            # BF16 is only a way of running the FP32 file, so its miss does not fail the export.
            passed=all(r.parity.passed is not False for r in results if r.precision in precisions),
            source=folders.model_label(source),
        )


def _build_graphs(
    model: StoredModel, precisions: Sequence[str], *, kept: Sequence[str], footage: Path | None
) -> tuple["Graphs", "ExportFrames"]:
    """Reads the precisions in `kept` from the model's files, and builds the others."""
    from edgecrack.deploy.frames import load_frames
    from edgecrack_export.graphs import convert_graphs, parse_onnx

    if (reference := open_reference(model)) is None:
        raise EdgecrackError(f"{model.path} has neither weights nor an FP32 file to export from.")
    existing = {p: parse_onnx(model.read_onnx(p), model.onnx_files[p]) for p in kept}
    # Frames come first, so that unusable footage is refused before the slow work starts.
    for_int8 = "int8" in precisions and "int8" not in kept
    frames = load_frames(model, footage, reference=reference, for_int8=for_int8)

    if "fp32" not in existing and reference[0] != TORCH and (content := read_fp32_onnx(model)):
        existing["fp32"] = parse_onnx(content, model.path)
    if "fp32" not in existing:
        from edgecrack.models.weights import load_network
        from edgecrack_export.from_torch import to_onnx

        log.info("Tracing the network.")
        network, preprocessing = load_network(model.origin()), model.card.preprocessing
        existing["fp32"] = to_onnx(network, preprocessing.stride, preprocessing.fixed_size)
    if frames.calibration:
        count = len(frames.calibration.images)
        log.info(f"Calibrating INT8 on {count} frames of {footage or frames.origin}.")
    graphs = convert_graphs(existing, precisions, card=model.card, calibration=frames.calibration)
    return graphs, frames


def _check_before_writing(card: Card, graphs: "Graphs", gate: "Gate") -> list[EngineResult]:
    """Checks temporary copies in the engines that need no build, since a file stores its parity."""
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as temporary:
        files = {p: Path(temporary, onnx_name(p)) for p in graphs.by_precision}
        for precision, file in files.items():
            file.write_bytes(graphs.by_precision[precision].SerializeToString())
        staged = StoredModel(Path(temporary), replace(card, exports={}), files, weights_file=None)
        configs = [
            c for c in available_configs(staged) if not BACKENDS[c.engine].builds_for_frame_size
        ]
        return [result for c in track(configs, "Checking") if (result := _check(staged, c, gate))]


def _check_in_tensorrt(
    model: StoredModel, precisions: Sequence[str], gate: "Gate"
) -> list[EngineResult]:
    """Checks the files that were written, so that the engines built here are cached for them."""
    if not BACKENDS["tensorrt"].is_available("fp32"):
        later = "TensorRT cannot run here; its engines will be built on the device, on first use."
        log.info(f"{later} {tensorrt_unavailable_reason() or ''}".strip())
        return []
    configs = [c for c in available_configs(model, "tensorrt") if c.precision in precisions]
    return [result for config in configs if (result := _check(model, config, gate))]


def _check(model: StoredModel, config: EngineConfig, gate: "Gate") -> EngineResult | None:
    """Times an engine and puts it through the parity gate. None if it cannot run."""
    timed = benchmark_config(model, config, Workload(), frames=benchmark_frames(model, Workload()))
    if timed.problem and timed.passed is None:
        if config.precision != "bf16":
            log.warning(f"{config} was not checked. {timed.problem}")
        return None
    with open_engine(model, config) as engine:
        gated = gate.check(engine, BUDGETS[config.precision])
    return EngineResult(
        *config, ms_per_frame=timed.ms_per_frame, parity=gated.parity, f1_change=gated.f1_change
    )


def _export_records(
    graphs: "Graphs", results: Sequence[EngineResult], gate_frames: str
) -> dict[str, ExportRecord]:
    """What the card says of each file: its result in the engine where it does worst."""
    records = {}
    for precision in graphs.by_precision:
        worst = min(
            (result for result in results if result.precision == precision),
            key=lambda result: (result.parity.passed is not False, result.parity.iou or 0),
        )
        records[precision] = ExportRecord(
            parity=worst.parity,
            gate_frames=gate_frames,
            f1_change=worst.f1_change,
            float_layers=graphs.float_layers if precision == "int8" else (),
        )
    return records


def _select_auto(model: StoredModel, results: Sequence[EngineResult]) -> str | None:
    """What `auto` will use. The results are cached, so that the first run need not benchmark."""
    for result in results:
        # If the gate's frames had too few cracks to tell, a benchmark on rendered roads decides.
        if (passed := result.parity.passed) is not None:
            config = EngineConfig(result.engine, result.precision)
            cache_result(model, config, Workload(), BenchmarkResult(result.ms_per_frame, passed))
    with suppress(EdgecrackError):  # Every file missed its budget, which `passed` reports.
        return str(select_engine(model, "auto", "auto", Workload()).config)
    return None


def _is_in_place(source: StoredModel, out: Path | None) -> bool:
    own = source.path.resolve()
    is_own_folder = own.is_dir() and (out is None or out.resolve() == own)
    return is_own_folder and not own.is_relative_to(folders.PACKAGE)


def _check_new_folder(source: StoredModel, out: Path | None, overwrite: bool) -> None:
    if out and source.path.resolve() in [(out / name).resolve() for name in folders.MODEL_FILES]:
        raise EdgecrackError(f"The export would replace {source.path}. Choose another --out.")
    model_folders.check_output(out, overwrite)


def _files_to_keep(
    model: StoredModel, precisions: Sequence[str], footage: Path | None
) -> list[str]:
    """A file from an earlier export is kept, unless it missed its parity budget."""
    kept = [
        precision
        for precision in precisions
        if precision in model.onnx_files
        and model.card.exports[precision].parity.passed is not False
    ]
    if "int8" in kept and footage is not None:
        raise EdgecrackError(
            f"{model.onnx_files['int8']} is already calibrated. Pass --overwrite to replace it, "
            "or --out for a new model folder."
        )
    return kept
