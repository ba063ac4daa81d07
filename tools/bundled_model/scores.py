"""Choose the bundled model's threshold on validation images, and score it on test images."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import mean
from typing import Any

import click
import cv2
import numpy as np
from PIL import Image, ImageDraw

import edgecrack
from edgecrack.data.dataset import open_dataset
from edgecrack.evaluation.metrics import centreline_match
from edgecrack.models import Network
from edgecrack.training.validation import predict
from edgecrack_runtime.arrays import Mask, RgbImage, Size, image_size
from edgecrack_runtime.metrics import PrecisionRecall, Ratio
from edgecrack_runtime.preprocess import Preprocessing, resize_mask, to_logit
from edgecrack_runtime.progress import track
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.topology import centreline
from tools.bundled_model.datasets import list_road_frames, list_wall_images, read_road, read_wall
from tools.bundled_model.scenes.sampling import render_test_scene

THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
BENCHMARKS = {"DeepCrack": "test", "CrackForest": "all", "CrackMap": "all"}

Labelled = tuple[RgbImage, Mask]


def choose_threshold(
    network: Network, preprocessing: Preprocessing, *, walls: Path, data: Path
) -> tuple[float, dict[str, Any]]:
    """The threshold with the best mean centreline F1, and each validation set's F1 at it.

    The road dataset is not used, because it labels crazing that is too fine to see at this size.
    """
    deep_crack = open_dataset(data / "DeepCrack", seed=0, for_training=False)
    sets: dict[str, Iterable[Labelled]] = {
        "DeepCrack": (each.read() for each in (*deep_crack.train, *deep_crack.val)[::2]),
        "crack-seg": map(read_wall, list_wall_images(walls, "valid")[::2]),
        "rendered scenes": (render_test_scene(1000 + number)[:2] for number in range(100)),
    }
    f1_by_set = {
        name: _f1_by_threshold(network, preprocessing, each) for name, each in sets.items()
    }
    best = max(
        _thresholds_keeping_hairline(network),
        key=lambda threshold: mean(f1[threshold] for f1 in f1_by_set.values()),
    )
    return best, {name: {"centreline_f1": round(f1[best], 4)} for name, f1 in f1_by_set.items()}


def _thresholds_keeping_hairline(network: Network) -> list[float]:
    """The thresholds that break a rendered hairline crack into the fewest pieces.

    Centreline F1 tolerates a gap of a few pixels, but the topology counts it as a break.
    """
    rng, size = np.random.default_rng(1), Size(3840, 2176)
    x = np.arange(100, size.width - 100, 12)
    y = np.linspace(200, size.height - 200, len(x)) + rng.normal(0, 3, len(x)).cumsum()
    line = Image.new("1", size)
    ImageDraw.Draw(line).line(list(zip(x.tolist(), y.tolist(), strict=True)), 1, 2)
    crack = np.asarray(line)
    grey = np.where(crack, 40, rng.normal(130, 6, crack.shape)).astype(np.uint8)
    logits = predict(network, np.dstack([grey] * 3))[0, 0].cpu().numpy()

    def count_pieces(threshold: float) -> float:
        mask = logits > to_logit(threshold)
        if mask[crack].mean() < 0.5:  # A crack that is mostly missed does not count as whole.
            return np.inf
        return len(np.unique(cv2.connectedComponents(mask.view(np.uint8))[1][mask & crack]))

    counts = {threshold: count_pieces(threshold) for threshold in THRESHOLDS}
    click.echo(f"Pieces of a hairline crack at each threshold: {counts}", err=True)
    return [threshold for threshold, count in counts.items() if count == min(counts.values())]


def _f1_by_threshold(
    network: Network, preprocessing: Preprocessing, images: Iterable[Labelled]
) -> dict[float, float]:
    matches = dict.fromkeys(THRESHOLDS, PrecisionRecall())
    for image, label in images:
        resized = np.rint(preprocessing.apply(image)).astype(np.uint8)
        logits = predict(network, resized)[0, 0].cpu().numpy()
        line = centreline(label)
        for threshold in THRESHOLDS:
            mask = resize_mask(logits > to_logit(threshold), image_size(image))
            matches[threshold] += centreline_match(centreline(mask), line)
    return {threshold: match.f1 for threshold, match in matches.items()}


def score_test_sets(model: Path, *, roads: Path, data: Path, work: Path) -> dict[str, Any]:
    """The scores of the model's INT8 file."""
    scores: dict[str, Any] = {}
    for name, split in BENCHMARKS.items():
        out = work / "scores" / name
        result = edgecrack.evaluate(
            data / name, model=model, split=split, precision="int8", out=out, overwrite=True
        )
        scores[name] = {
            key: round(value, 4)
            for key, value in asdict(result).items()
            if key.startswith("centreline") or key in ("images", "miou", "cldice")
        }
    with edgecrack.Segmenter(model, precision="int8") as segment:
        scores["CracksAndPotholes"] = _score_lanes(segment, roads)
        for name in ("dashcam", "handheld"):
            fractions = list(_crack_fractions(segment, data / "video" / f"{name}.mp4"))
            scores[name] = {
                "frames": len(fractions),
                "flagged": mean(fractions),
                "frames_with_cracks": sum(map(bool, fractions)),
            }
    return scores


def _score_lanes(segment: edgecrack.Segmenter, roads: Path) -> dict[str, float]:
    match, false_positives, crack_free = PrecisionRecall(), Ratio(), 0
    frames = list_road_frames(roads, "test")
    for frame in track(frames, "CracksAndPotholes"):
        image, cracks, lane, _ = read_road(frame)
        mask = segment(image).mask & lane
        if cracks.any():
            match += centreline_match(centreline(mask), centreline(cracks))
        else:
            false_positives += Ratio(int(mask.sum()), int(lane.sum()))
            crack_free += 1
    return {
        "images": len(frames) - crack_free,
        "centreline_f1": round(match.f1, 4),
        "centreline_precision": round(float(match.precision), 4),
        "centreline_recall": round(float(match.recall), 4),
        "crack_free_images": crack_free,
        "crack_free_flagged": float(false_positives),
    }


def _crack_fractions(segment: edgecrack.Segmenter, video: Path) -> Iterator[float]:
    with VideoSource(video) as source:
        for frame in source:
            yield float(segment(frame.image).mask.mean())
