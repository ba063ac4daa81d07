"""`edgecrack export`."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edgecrack.engines.benchmark import FULL_HD, BenchmarkResult, Workload, cache_result
from edgecrack.engines.selection import announce, select_engine
from edgecrack.io import folders, model_folders
from edgecrack.io.arguments import as_optional_path, as_path
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.parity import Parity
from edgecrack_runtime.store import FILE_PRECISIONS, StoredModel, open_model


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
    """It was there already, and was only checked again."""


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
    """Write ONNX files, and put each through the parity gate. A miss shows in `passed`.

    FP32 is always written. INT8 brings FP16 with it, since either may be the faster.
    """
    require_extra("export", "Exporting")
    as_path("model", model)  # It may also be a name, which a Path could change.
    folder = as_optional_path("out", out)
    footage = as_optional_path("calibration", calibration)
    wanted = [p for p, yes in zip(FILE_PRECISIONS, (True, fp16 or int8, int8), strict=True) if yes]
    source = folders.find_model(model)
    if source.weights_file and "fp32" not in source.onnx_files:
        require_extra("train", "Exporting from weights")
    with ExitStack() as lock:
        if _is_in_place(source, folder):
            lock.enter_context(model_folders.lock_model_folder(source.path))
            source = open_model(source.path)  # It may have been replaced before we had the lock.
        else:
            _check_new_folder(source, folder, overwrite)
        return _export(source, wanted, footage, folder, overwrite, lock)


def _export(
    source: StoredModel,
    wanted: Sequence[str],
    calibration: Path | None,
    out: Path | None,
    overwrite: bool,
    lock: ExitStack,
) -> ExportResult:
    """A new folder is made only once its files are, and `lock` then takes its lock."""
    from edgecrack.deploy.graphs import check_in_tensorrt, check_on_the_cpu, make_graphs
    from edgecrack.deploy.storing import records_of, store_in_place, store_new_model

    in_place = _is_in_place(source, out)
    kept = _files_to_keep(source, wanted, calibration) if in_place and not overwrite else []

    announce("Exporting", source, f"to ONNX in {', '.join(wanted)}")
    graphs = make_graphs(source, wanted, kept, calibration)
    bare_card = replace(source.card, exports={})
    checks = check_on_the_cpu(bare_card, graphs)
    records = records_of(graphs, checks)

    if in_place:
        folder = source.path
        store_in_place(folder, source.card, graphs, records, kept)
    else:
        origin = source.origin()
        weights = origin.read_weights() if origin.weights_file else None
        folder = lock.enter_context(model_folders.claim_model_folder(out, overwrite))
        store_new_model(folder, bare_card, weights, graphs, records)
    exported = open_model(folder)
    checks |= check_in_tensorrt(exported, graphs)
    for choice, check in checks.items():
        # What the gate's frames left unproven is left to a trial on rendered roads.
        if (passed := check.verdict.parity.passed) is not None:
            cache_result(exported, choice, Workload(), BenchmarkResult(check.ms_per_frame, passed))

    auto = None
    with suppress(EdgecrackError):  # Every file missed, which `passed` tells.
        auto = str(select_engine(exported, "auto", "auto", Workload()).choice)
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
            )
            for precision, record in records.items()
        },
        engines=[
            EngineResult(*choice, check.ms_per_frame, check.verdict.parity, check.verdict.f1_change)
            for choice, check in checks.items()
        ],
        gate_frames=graphs.gate_frames,
        timed_size=list(source.card.preprocessing.input_size(FULL_HD)),
        auto=auto,
        # BF16 is a way of running the FP32 file that nobody asked for, so its miss is no failure.
        passed=all(
            check.verdict.parity.passed is not False
            for choice, check in checks.items()
            if choice.precision in wanted
        ),
        source=folders.model_label(source),
    )


def _is_in_place(source: StoredModel, out: Path | None) -> bool:
    own = source.path.resolve()
    is_own_folder = own.is_dir() and (out is None or out.resolve() == own)
    return is_own_folder and not own.is_relative_to(folders.PACKAGE)


def _check_new_folder(source: StoredModel, out: Path | None, overwrite: bool) -> None:
    if out and source.path.resolve() in [(out / name).resolve() for name in folders.MODEL_FILES]:
        raise EdgecrackError(f"The export would replace {source.path}. Choose another --out.")
    model_folders.check_output(out, overwrite)


def _files_to_keep(
    model: StoredModel, wanted: Sequence[str], calibration: Path | None
) -> list[str]:
    """An earlier file stays, unless it missed its budget."""
    kept = [
        precision
        for precision in wanted
        if precision in model.onnx_files
        and model.card.exports[precision].parity.passed is not False
    ]
    if "int8" in kept and calibration is not None:
        raise EdgecrackError(
            f"{model.onnx_files['int8']} is already calibrated. Pass --overwrite to replace it, "
            "or --out for a new model folder."
        )
    return kept
