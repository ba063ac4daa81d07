"""Choose the bundled model's threshold on validation images, and score it on test images."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import starmap
from pathlib import Path
from statistics import mean
from typing import Any

import cv2
import numpy as np

import edgecrack
from edgecrack.data.dataset import open_dataset
from edgecrack.evaluation.metrics import centreline_match
from edgecrack.models import Network
from edgecrack.training.validation import predict
from edgecrack_runtime.arrays import Size, image_size
from edgecrack_runtime.metrics import PrecisionRecall, Ratio
from edgecrack_runtime.preprocess import Preprocessing, resize_mask, to_logit
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.topology import centreline
from tools.bundled_model.datasets import Datasets, PublicDataset, Roads
from tools.bundled_model.scenes.canvas import Array
from tools.bundled_model.scenes.sampling import render_test_scene

THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
ENLARGED_SIDE = 3 * 544
MIN_TOLERANCE_PX = 4
"""Only CrackMap's images are so small that 1% of their side, `eval`'s tolerance, is less."""

Labelled = tuple[Array, ...]
"""An image and its label. A rendered scene also has the mask of its unknown pixels."""


def validation_sets(datasets: Datasets, data: Path) -> dict[str, Iterable[Labelled]]:
    """The road dataset is left out: it labels crazing that is too fine to see at this size."""
    return {
        "CrackSC": _labelled(datasets.crack_sc, "val"),
        "SUT-Crack": _labelled(datasets.sut, "val"),
        "crack-seg": _labelled(datasets.walls, "val", step=2),
        "DeepCrack": _benchmark(data / "DeepCrack", "train", "val", step=2),
        "rendered scenes": map(render_test_scene, range(1000, 1120)),
    }


def choose_threshold(
    network: Network, preprocessing: Preprocessing, sets: dict[str, Iterable[Labelled]]
) -> tuple[float, dict[str, Any]]:
    """The threshold with the best mean centreline F1, and each validation set's F1 at it."""
    f1s = {name: _f1_by_threshold(network, preprocessing, each) for name, each in sets.items()}
    best = max(THRESHOLDS, key=lambda threshold: mean(f1[threshold] for f1 in f1s.values()))
    return best, {name: {"centreline_f1": round(f1[best], 4)} for name, f1 in f1s.items()}


def _f1_by_threshold(
    network: Network, preprocessing: Preprocessing, images: Iterable[Labelled]
) -> dict[float, float]:
    matches = dict.fromkeys(THRESHOLDS, PrecisionRecall())
    for image, label, *unknown in images:
        resized = np.rint(preprocessing.apply(image)).astype(np.uint8)
        logits = predict(network, resized)[0, 0].cpu().numpy()
        line = centreline(label)
        for threshold in THRESHOLDS:
            mask = resize_mask(logits > to_logit(threshold), image_size(image))
            mask &= ~np.any(unknown, axis=0)
            matches[threshold] += centreline_match(centreline(mask), line, MIN_TOLERANCE_PX)
    return {threshold: match.f1 for threshold, match in matches.items()}


def score_test_sets(model: Path, datasets: Datasets, *, data: Path, work: Path) -> dict[str, Any]:
    """The scores of the model's INT8 file."""
    deep_crack = partial(_benchmark, data / "DeepCrack", "test")
    sets = {
        "CrackSC": _labelled(datasets.crack_sc, "test"),
        "DeepCrack": deep_crack(),
        "DeepCrack at half its contrast": starmap(halve_contrast, deep_crack()),
        "CrackForest": _benchmark(data / "CrackForest", "train", "val", "test"),
        "CrackMap": _benchmark(data / "CrackMap", "train", "val", "test"),
    }
    with edgecrack.Segmenter(model, precision="int8") as segment:
        scores = {name: _score(segment, images) for name, images in sets.items()}
        scores[Roads.name] = score_lanes(segment, datasets.roads, "test")
        with VideoSource(data / "video" / "dashcam.mp4") as source:
            flagged = mean(float(segment(frame.image).mask.mean()) for frame in source)
        scores["dashcam"] = {"flagged": flagged}
    with edgecrack.Segmenter(model, precision="int8", size=ENLARGED_SIDE) as segment:
        scores["DeepCrack enlarged"] = _score(segment, starmap(enlarge, deep_crack()))
    survey = edgecrack.survey(
        video=data / "video" / "shadows.mp4",
        height_m=1.22,
        hfov_deg=58,
        model=model,
        precision="int8",
        out=work / "shadows",
        overwrite=True,
    )
    scores["shadows"] = {"crack_m": survey.longitudinal_m + survey.transverse_m + survey.pattern_m}
    return scores


def halve_contrast(image: Array, label: Array) -> Labelled:
    return np.rint((image + image.mean(axis=(0, 1))) / 2).astype(np.uint8), label


def enlarge(image: Array, label: Array) -> Labelled:
    size = Size(3 * image.shape[1], 3 * image.shape[0])
    enlarged = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
    return np.asarray(enlarged, np.uint8), resize_mask(label, size)


def score_lanes(segment: edgecrack.Segmenter, roads: Roads, split: str) -> dict[str, float]:
    matches, false_positives = [], Ratio()
    for file in roads.files(split):
        cracks, lane = roads.cracks(file), roads.mask(file, "LANE")
        mask = segment(roads.image(file)).mask & lane
        if cracks.any():
            matches.append(centreline_match(centreline(mask), centreline(cracks)))
        else:
            false_positives += Ratio(int(mask.sum()), int(lane.sum()))
    return _summarise(matches) | {"crack_free_flagged": float(false_positives)}


def _score(segment: edgecrack.Segmenter, images: Iterable[Labelled]) -> dict[str, float]:
    lines = ((centreline(segment(image).mask), centreline(label)) for image, label in images)
    return _summarise([centreline_match(*pair, MIN_TOLERANCE_PX) for pair in lines])


def _summarise(matches: list[PrecisionRecall]) -> dict[str, float]:
    match = sum(matches, PrecisionRecall())
    shares = {"precision": float(match.precision), "recall": float(match.recall)}
    return {"images": len(matches), "centreline_f1": match.f1} | shares


def _labelled(dataset: PublicDataset, split: str, step: int = 1) -> Iterator[Labelled]:
    return ((dataset.image(file), dataset.cracks(file)) for file in dataset.files(split)[::step])


def _benchmark(folder: Path, *splits: str, step: int = 1) -> Iterator[Labelled]:
    dataset = open_dataset(folder, seed=0, for_training=False)
    samples = [sample for split in splits for sample in getattr(dataset, split)]
    return (sample.read() for sample in samples[::step])
