"""`edgecrack eval`: scores a model or saved predictions, and writes the results."""

import csv
import io
import logging
from collections.abc import Generator, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from edgecrack.data.crack_values import as_crack_values
from edgecrack.data.dataset import Sample
from edgecrack.engines import card_at_size, open_engine
from edgecrack.engines.deployment import Deployment, Footage
from edgecrack.engines.selection import announce_run
from edgecrack.evaluation.predictions import EvalImage, open_pairs, predict, read_pairs
from edgecrack.evaluation.protocols import Protocol, find_protocol
from edgecrack.evaluation.scoring import CrackFree, ScoreAccumulator, score_image
from edgecrack.evaluation.splits import select_split
from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path, whole_number
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.files import write_atomically, write_json
from edgecrack_runtime.progress import progress_bar
from edgecrack_runtime.sinks.table import escape_formula
from edgecrack_runtime.threads import Prefetcher
from edgecrack_runtime.view import DEFAULT_VIEW, make_view

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
TABLE, CURVE, SHEET = "images.csv", "precision-recall.png", "worst.png"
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
    model_labelled: int | None = None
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
    rules, values = find_protocol(protocol), as_crack_values(crack_values)
    folder = as_optional_path("--out", out)
    folders.check_output(folder, RESULT_FILES, overwrite)

    subject: dict[str, Any]
    if predictions is not None and data is None:
        for_models = model, split, split_file, engine, precision, size
        if for_models != ("bundled", "test", None, "auto", "auto", None):
            raise EdgecrackError(
                "Saved predictions take no model, split, engine or size. Leave those options out."
            )
        if folder and folder.resolve() == Path(predictions).resolve():
            raise EdgecrackError(f"{folder} holds the predictions. Choose another --out.")
        pairs, threshold = open_pairs(Path(predictions), values), rules.threshold
        log.info(f"Scoring {len(pairs)} saved predictions in {predictions}.")
        items = read_pairs(pairs, values, rules)
        totals, files = _score_all(items, rules, count=len(pairs), threshold=threshold)
        subject = {"data": str(predictions)}
    elif data is not None and predictions is None:
        stored = folders.find_model(model)
        size = None if size is None else whole_number("--size", size)
        card = card_at_size(stored, size)
        threshold = rules.threshold_for(card)
        view = make_view(stored.card, size) if rules.as_deployed else DEFAULT_VIEW
        deployment = Deployment(
            stored, engine, precision, size, Footage(streaming=False, max_interval=1), view=view
        )
        announce_run(stored, deployment.selection)
        selected = select_split(
            Path(data),
            stored,
            split=split,
            split_file=Path(split_file) if split_file else None,
            crack_values=values,
        )
        log.info(f"Scoring {selected.description}.")
        samples = selected.samples
        if deployment.can_fall_back:
            _check_parity(deployment, samples)
        with open_engine(stored, deployment.config, size=size, streaming=False) as running:
            items = predict(samples, running, card=card, protocol=rules, view=view)
            totals, files = _score_all(items, rules, count=len(samples), threshold=threshold)
        subject = {
            "data": str(data),
            "model": folders.model_label(stored),
            "engine": deployment.config.engine,
            "engine_precision": deployment.config.precision,
            "size": card.preprocessing.size,
            "split": split,
            "split_origin": selected.origin,
            "model_labelled": selected.model_labelled,
        }
    else:
        raise EdgecrackError("Name one thing to score: labelled data, or saved predictions.")

    folder = folders.claim_output(folder, folders.RESULTS, RESULT_FILES, overwrite)
    result = EvalResult(
        protocol=protocol,
        threshold=threshold,
        out=str(folder),
        images=totals.images,
        averaged_images=totals.averaged_images,
        best_thresholds=totals.best_thresholds(),
        crack_free=totals.crack_free(),
        **{**subject, **totals.metrics()},
    )
    for name, content in files.items():
        write_atomically(folder / name, content)
    write_json(folder / "summary.json", asdict(result))
    return result


def _check_parity(deployment: Deployment, samples: Sequence[Sample]) -> None:
    """Runs evenly spaced images, so that an engine that fails parity is replaced before scoring."""
    spread = samples[:: -(-len(samples) // _PARITY_IMAGES)]
    with deployment:
        for _ in predict_masks(deployment, (sample.read()[0] for sample in spread)):
            pass


def _score_all(
    items: Generator[EvalImage, None, None], protocol: Protocol, *, count: int, threshold: float
) -> tuple[ScoreAccumulator, dict[str, bytes]]:
    """Returns each file's content unwritten, so that a failure leaves earlier results intact."""
    from edgecrack.evaluation.plots import WorstImages, precision_recall_png, sheet_png

    totals, worst, table = ScoreAccumulator(protocol), WorstImages(), io.StringIO(newline="")
    writer = csv.writer(table)
    with progress_bar("Scoring", count) as advance, Prefetcher(items, "predict") as prefetched:
        for item in prefetched:
            scores = score_image(item.prediction, protocol)
            height, width = item.prediction.label.shape
            row = {
                "name": escape_formula(item.name),
                "protocol": protocol.name,
                "width": width,
                "height": height,
                "labelled_px": scores.labelled_px,
                "drawn_px": scores.predicted_px,
                **{
                    name: round(value, 6) if protocol.counts_in_means(scores.labelled_px) else ""
                    for name, value in scores.as_dict().items()
                },
            }
            if not totals.images:
                writer.writerow(row)
            writer.writerow(row.values())
            totals.add(scores)
            worst.add(item, scores)
            advance()
    subject = f"{count} images, {protocol.name} protocol"
    return totals, {
        TABLE: table.getvalue().encode(errors="backslashreplace"),
        CURVE: precision_recall_png(
            f"Crack pixels of {subject}", totals.sweep, point=totals.pixels, threshold=threshold
        ),
        SHEET: sheet_png(f"The worst of {subject}, threshold {threshold:.3g}", worst.panels()),
    }
