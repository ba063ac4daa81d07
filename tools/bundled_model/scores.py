"""The bundled model's threshold, from validation images, and its scores, from test images."""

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
from edgecrack.evaluation.metrics import Match, Share, centreline_match
from edgecrack.models import Network
from edgecrack.training.validation import predict
from edgecrack_runtime.arrays import Mask, RgbImage, Size, size_of
from edgecrack_runtime.preprocess import Preprocessing, mask_at_size, to_logit
from edgecrack_runtime.progress import track
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.topology import centreline
from tools.bundled_model.scenes.exam import question
from tools.bundled_model.scenes.sources import read_road, read_wall, road_frames, wall_photographs

THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95)
BENCHMARKS = {"DeepCrack": "test", "CrackForest": "all", "CrackMap": "all"}

Labelled = tuple[RgbImage, Mask]


def choose_threshold(
    network: Network, sizing: Preprocessing, walls: Path, data: Path
) -> tuple[float, dict[str, Any]]:
    """The best mean of the sets' centreline F1, and those.

    The road set has no say: it labels crazing that is too fine to be seen at this size.
    """
    deep_crack = open_dataset(data / "DeepCrack", seed=0, for_training=False)
    sets: dict[str, Iterable[Labelled]] = {
        "DeepCrack": (each.read() for each in (*deep_crack.train, *deep_crack.val)[::2]),
        "crack-seg": map(read_wall, wall_photographs(walls, "valid")[::2]),
        "rendered scenes": (question(1000 + number)[:2] for number in range(100)),
    }
    found = {name: _sweep(network, sizing, each) for name, each in sets.items()}
    best = max(
        _keeping_a_hairline_whole(network),
        key=lambda threshold: mean(f1[threshold] for f1 in found.values()),
    )
    return best, {name: {"centreline_f1": round(f1[best], 4)} for name, f1 in found.items()}


def _keeping_a_hairline_whole(network: Network) -> list[float]:
    """Centreline F1 forgives a gap of some pixels, and the topology does not."""
    random, size = np.random.default_rng(1), Size(3840, 2176)
    x = np.arange(100, size.width - 100, 12)
    y = np.linspace(200, size.height - 200, len(x)) + random.normal(0, 3, len(x)).cumsum()
    line = Image.new("1", size)
    ImageDraw.Draw(line).line(list(zip(x.tolist(), y.tolist(), strict=True)), 1, 2)
    crack = np.asarray(line)
    grey = np.where(crack, 40, random.normal(130, 6, crack.shape)).astype(np.uint8)
    logits = predict(network, np.dstack([grey] * 3))[0, 0].cpu().numpy()

    def pieces(threshold: float) -> float:
        mask = logits > to_logit(threshold)
        if mask[crack].mean() < 0.5:  # Missing it is no way to keep it whole.
            return np.inf
        return len(np.unique(cv2.connectedComponents(mask.view(np.uint8))[1][mask & crack]))

    counts = {threshold: pieces(threshold) for threshold in THRESHOLDS}
    click.echo(f"A hairline's pieces, by threshold: {counts}", err=True)
    return [threshold for threshold, count in counts.items() if count == min(counts.values())]


def _sweep(
    network: Network, sizing: Preprocessing, images: Iterable[Labelled]
) -> dict[float, float]:
    matches = dict.fromkeys(THRESHOLDS, Match())
    for image, label in images:
        logits = predict(network, np.rint(sizing.apply(image)).astype(np.uint8))[0, 0].cpu().numpy()
        line = centreline(label)
        for threshold in THRESHOLDS:
            mask = mask_at_size(logits > to_logit(threshold), size_of(image))
            matches[threshold] += centreline_match(centreline(mask), line)
    return {threshold: match.f1 for threshold, match in matches.items()}


def report(model: Path, roads: Path, data: Path, work: Path) -> dict[str, Any]:
    """Of the INT8 file."""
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
        scores["CracksAndPotholes"] = _in_the_lane(segment, roads)
        for name in ("dashcam", "handheld"):
            drawn = list(_flagged(segment, data / "video" / f"{name}.mp4"))
            scores[name] = {
                "frames": len(drawn),
                "flagged": mean(drawn),
                "frames_with_cracks": sum(map(bool, drawn)),
            }
    return scores


def _in_the_lane(segment: edgecrack.Segmenter, roads: Path) -> dict[str, float]:
    match, false_alarms, sound = Match(), Share(), 0
    frames = road_frames(roads, "test")
    for frame in track(frames, "CracksAndPotholes"):
        image, cracks, lane, _ = read_road(frame)
        mask = segment(image).mask & lane
        if cracks.any():
            match += centreline_match(centreline(mask), centreline(cracks))
        else:
            false_alarms += Share(int(mask.sum()), int(lane.sum()))
            sound += 1
    return {
        "images": len(frames) - sound,
        "centreline_f1": round(match.f1, 4),
        "centreline_precision": round(float(match.precision), 4),
        "centreline_recall": round(float(match.recall), 4),
        "crack_free_images": sound,
        "crack_free_flagged": float(false_alarms),
    }


def _flagged(segment: edgecrack.Segmenter, video: Path) -> Iterator[float]:
    with VideoSource(video) as source:
        for frame in source:
            yield float(segment(frame.image).mask.mean())
