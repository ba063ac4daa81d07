"""`edgecrack eval`."""

import logging
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from edgecrack.engines import card_at, open_engine
from edgecrack.engines.deployment import Deployment, Footage
from edgecrack.engines.selection import announce_run
from edgecrack.evaluation.predictions import open_pairs, predict, read_pairs
from edgecrack.evaluation.protocols import find_protocol
from edgecrack.evaluation.report import CURVE, SHEET, TABLE, report
from edgecrack.evaluation.scoring import CrackFree
from edgecrack.evaluation.splits import select_split
from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path, whole_number
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.files import write_atomically, write_json
from edgecrack_runtime.view import WHOLE, make_view

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
RESULT_FILES = ("summary.json", TABLE, CURVE, SHEET)
_PARITY_IMAGES = 16


@dataclass(frozen=True, kw_only=True)
class EvalResult:
    """What `summary.json` holds. The scores are None only if there is no image to average."""

    format_version: int = FORMAT_VERSION
    protocol: str
    threshold: float
    data: str
    out: str
    model: str | None = None
    engine: str | None = None
    engine_precision: str | None = None
    size: int | None = None
    split: str | None = None
    split_origin: str | None = None
    images: int
    averaged_images: int
    miou: float | None
    miou_std: float | None
    ods: float | None
    ods_std: float | None
    ois: float | None
    ois_std: float | None
    f1: float | None
    precision: float | None
    recall: float | None
    dice: float | None
    dice_std: float | None
    iou: float | None
    iou_std: float | None
    cldice: float | None
    cldice_std: float | None
    hausdorff: float | None
    hausdorff_std: float | None
    skeleton_f1: float | None
    skeleton_f1_std: float | None
    skeleton_f1_micro: float | None
    connectivity: float | None
    connectivity_std: float | None
    connectivity_global: float | None
    centreline_f1: float | None
    centreline_precision: float | None
    centreline_recall: float | None
    best_thresholds: dict[str, float]
    crack_free: CrackFree


def evaluate(
    data: str | Path | None = None,
    *,
    model: str | Path = "bundled",
    predictions: str | Path | None = None,
    split: str = "test",
    split_file: str | Path | None = None,
    crack_values: Iterable[int | str] | None = None,
    protocol: str = "fixed",
    engine: str = "auto",
    precision: str = "auto",
    size: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> EvalResult:
    """Score a model on labelled images, or a folder of saved predictions, and write the results."""
    require_extra("train", "Evaluation")
    rules, values = find_protocol(protocol), frozenset(crack_values or ()) or None
    folder = as_optional_path("--out", out)
    folders.check_output(folder, RESULT_FILES, overwrite)

    subject: dict[str, Any]
    if predictions is not None and data is None:
        for_models = model, split, split_file, engine, precision, size
        if for_models != ("bundled", "test", None, "auto", "auto", None):
            raise EdgecrackError("Saved predictions take no model, split, engine or size.")
        if folder and folder.resolve() == Path(predictions).resolve():
            raise EdgecrackError(f"{folder} holds the predictions. Choose another --out.")
        numbers = frozenset(value for value in values or () if not isinstance(value, str)) or None
        if numbers != values:
            raise EdgecrackError(
                "Saved labels have no class names. Give --crack-values as numbers."
            )
        pairs, threshold = open_pairs(Path(predictions), numbers), rules.threshold
        log.info(f"Scoring {len(pairs)} saved predictions in {predictions}.")
        tally, files = report(read_pairs(pairs, numbers, rules), len(pairs), rules, threshold)
        subject = {"data": str(predictions)}
    elif data is not None and predictions is None:
        stored = folders.find_model(model)
        size = None if size is None else whole_number("--size", size)
        card = card_at(stored, size)
        threshold = rules.threshold_for(card)
        view = make_view(stored.card, size) if rules.as_deployed else WHOLE
        deployment = Deployment(
            stored, engine, precision, size, Footage(streaming=False, longest_interval=1), view=view
        )
        announce_run(stored, deployment.decision)
        chosen = select_split(
            Path(data), stored, split, Path(split_file) if split_file else None, values
        )
        log.info(f"Scoring {chosen.description}.")
        if deployment.can_fall_back:
            spread = chosen.samples[:: -(-len(chosen.samples) // _PARITY_IMAGES)]
            with deployment:
                for _ in predict_masks(deployment, (sample.read()[0] for sample in spread)):
                    pass
        with open_engine(stored, deployment.choice, size=size, streaming=False) as running:
            cases = predict(chosen.samples, running, card, rules, view)
            tally, files = report(cases, len(chosen.samples), rules, threshold)
        subject = {
            "data": str(data),
            "model": folders.model_label(stored),
            "engine": deployment.choice.engine,
            "engine_precision": deployment.choice.precision,
            "size": card.preprocessing.size,
            "split": split,
            "split_origin": chosen.origin,
        }
    else:
        raise EdgecrackError("Name one thing to score: labelled data, or saved predictions.")

    folder = folders.claim_output(folder, folders.RESULTS, RESULT_FILES, overwrite)
    result = EvalResult(
        protocol=protocol,
        threshold=threshold,
        out=str(folder),
        images=tally.images,
        averaged_images=tally.averaged_images,
        best_thresholds=tally.best_thresholds(),
        crack_free=tally.crack_free(),
        **{**subject, **tally.metrics()},
    )
    for name, content in files.items():
        write_atomically(folder / name, content)
    write_json(folder / "summary.json", asdict(result))
    return result
