"""The predictions to score: a model's on labelled images, or those saved in a folder.

A folder of saved predictions holds `NAME_pre.png` beside `NAME_lab.png`.
"""

import logging
from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgecrack.data.crack_values import CrackValues
from edgecrack.data.dataset import Sample
from edgecrack.data.findings import Findings, format_list
from edgecrack.data.labels.masks import is_coloured, read_mask_values
from edgecrack.data.samples import read_files
from edgecrack.evaluation.protocols import Prediction, Protocol
from edgecrack_runtime.arrays import RgbImage, Size, image_size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import Engine, NotFiniteError
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sources.listing import IMAGE_SUFFIXES
from edgecrack_runtime.view import View

log = logging.getLogger(__name__)

LABEL, PREDICTION = "_lab", "_pre"
LABEL_THRESHOLD = 127
_PAIRING = f"Give each NAME{PREDICTION} one NAME{LABEL}, and keep other images out of the folder."


@dataclass(frozen=True)
class EvalImage:
    name: str
    image: RgbImage
    """To show in the plots: the photograph or, if there is none, the prediction. Any size."""
    prediction: Prediction


@dataclass(frozen=True)
class SavedPair:
    name: str
    label: Path
    prediction: Path


def predict(
    samples: Sequence[Sample], engine: Engine, *, card: Card, protocol: Protocol, view: View
) -> Generator[EvalImage, None, None]:
    for sample in samples:
        image, label = sample.read()
        if multiscale := view.multiscale_for(image_size(image)):
            probabilities = multiscale.probabilities(engine, image)
            prediction = protocol.from_probabilities(probabilities, label, card)
        else:
            logits = engine.logits(card.preprocessing.apply(image))
            if not np.isfinite(logits).all():
                raise NotFiniteError
            prediction = protocol.from_logits(logits, label, card)
        yield EvalImage(sample.name, image, prediction)


def open_pairs(folder: Path, crack_values: CrackValues | None) -> list[SavedPair]:
    """Reads every file, and raises one error that lists every problem."""
    numbers = frozenset(value for value in crack_values or () if not isinstance(value, str))
    if crack_values and numbers != crack_values:
        raise EdgecrackError("Saved labels have no class names. Give --crack-values as numbers.")
    if not folder.is_dir():
        found = "is a file, not a folder" if folder.exists() else "does not exist"
        raise EdgecrackError(f"{folder} {found}.")
    findings = Findings(folder)
    pairs = _pair_up(folder, findings)
    if not pairs:
        raise EdgecrackError(
            f"{folder} holds no pair of images such as 7{PREDICTION}.png and 7{LABEL}.png. "
            "Subfolders are not searched."
        )
    _check_pixels(pairs, crack_values, findings)
    findings.raise_problems()
    if crack_values:
        present = (
            np.unique(read_mask_values(pair.label, by_index=True)).tolist() for pair in pairs
        )
        findings.warn_of_absent_values(numbers, set().union(*present))
    for warning in findings.warnings:
        log.warning(warning)
    return pairs


def read_pairs(
    pairs: Sequence[SavedPair], crack_values: CrackValues | None, protocol: Protocol
) -> Generator[EvalImage, None, None]:
    for pair in pairs:
        levels = read_mask_values(pair.prediction, by_index=False).astype(np.uint8)
        values = read_mask_values(pair.label, by_index=bool(crack_values))
        label = np.isin(values, list(crack_values)) if crack_values else values > LABEL_THRESHOLD
        yield EvalImage(pair.name, np.dstack([levels] * 3), protocol.from_levels(levels, label))


def _pair_up(folder: Path, findings: Findings) -> list[SavedPair]:
    named: dict[str, dict[str, list[Path]]] = defaultdict(lambda: {LABEL: [], PREDICTION: []})
    for path in sorted(folder.iterdir()):
        if path.name.startswith(".") or path.is_dir():
            continue
        name, role = path.stem[: -len(LABEL)], path.stem[-len(LABEL) :].lower()
        if role in (LABEL, PREDICTION):
            named[name][role].append(path)
        elif path.suffix.lower() in IMAGE_SUFFIXES:
            findings.problem(f"{path.name} is neither a label nor a prediction.", _PAIRING)
    pairs = []
    for name, files in named.items():
        for role, other in ((LABEL, PREDICTION), (PREDICTION, LABEL)):
            if not files[role]:
                findings.problem(f"{files[other][0].name} has no {name}{role}.", _PAIRING)
            elif len(files[role]) > 1:
                names = format_list(path.name for path in files[role])
                findings.problem(f"{names} share a name.", _PAIRING)
        if all(files.values()):
            pairs.append(SavedPair(name, files[LABEL][0], files[PREDICTION][0]))
    return pairs


def _check_pixels(
    pairs: Sequence[SavedPair], crack_values: CrackValues | None, findings: Findings
) -> None:
    def size_and_maximum(path: Path) -> tuple[Size, int]:
        values = read_mask_values(path, by_index=False)
        return image_size(values), int(values.max())

    label_files, prediction_files = [p.label for p in pairs], [p.prediction for p in pairs]
    labels = dict(read_files(label_files, size_and_maximum, "labels", findings))
    predictions = dict(read_files(prediction_files, size_and_maximum, "predictions", findings))
    for pair in pairs:
        if pair.label in labels and pair.prediction in predictions:
            wanted, size = labels[pair.label][0], predictions[pair.prediction][0]
            if size != wanted:
                findings.problem(
                    f"{pair.prediction.name} is {size.width}×{size.height}, but "
                    f"{pair.label.name} is {wanted.width}×{wanted.height}.",
                    "Save each prediction at its label's size.",
                )
    for path, (_, highest) in labels.items():
        if not crack_values and 0 < highest <= LABEL_THRESHOLD:
            findings.problem(
                f"{path.name} is not blank, but its highest value is {highest}.",
                f"Save cracks with values above {LABEL_THRESHOLD}, or name the values that mean "
                "crack with --crack-values.",
            )
    rescale = "Save predictions in 8 bits, from 0 for road to 255 for crack."
    for path, (_, highest) in predictions.items():
        if highest > 255:
            findings.problem(f"{path.name} holds values up to {highest}.", rescale)
        elif is_coloured(path):
            findings.problem(f"{path.name} is in colour, not grey.", rescale)
    brightest = max((highest for _, highest in predictions.values()), default=0)
    if brightest == 1:
        findings.problem("The predictions hold only 0 and 1.", rescale)
    elif brightest <= LABEL_THRESHOLD:
        findings.warn(f"no prediction is brighter than {brightest}, where 255 means crack")
