"""Measure how well cracks are found in large pictures.

    python -m tools.benchmarks.large_pictures --data DIR

`--data` holds CracksAndPotholes, CrackSC, SUT-Crack, DeepCrack, crack-seg and `video/`. Each figure
is for the default, which uses tiles. The one in brackets is for shrinking, with `--size 672`.
"""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean

import click
import cv2
import numpy as np

import edgecrack
from edgecrack.data.dataset import Sample, open_dataset
from edgecrack.evaluation.metrics import centreline_match
from edgecrack_runtime.arrays import RgbImage, Size, image_size
from edgecrack_runtime.metrics import PrecisionRecall
from edgecrack_runtime.preprocess import resize_mask
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.topology import centreline

JOINED = ("CracksAndPotholes", "CrackSC", "SUT-Crack", "DeepCrack")
CLOSE_UPS = ("DeepCrack", "SUT-Crack", "crack-seg")
UNCRACKED = ("dashcam.mp4", "shadows.mp4")


def pick_samples(folder: Path, part: str, count: int) -> Sequence[Sample]:
    """Up to `count` samples, evenly spaced."""
    samples = getattr(open_dataset(folder, seed=0, for_training=False), part)
    return list(samples[:: max(1, len(samples) // count)][:count])


def enlarge(image: RgbImage, size: Size) -> RgbImage:
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_CUBIC), np.uint8)


def joined_length_ratio(
    segment: edgecrack.Segmenter, samples: Sequence[Sample], side: int
) -> float:
    """The crack length in a `side`×`side` mosaic of 1080p pictures, over their separate lengths."""
    pictures = [enlarge(each.read()[0], Size(1920, 1080)) for each in samples[: side**2]]
    joined = np.vstack([np.hstack(pictures[row::side]) for row in range(side)])
    separate_px = sum(segment(picture).topology.length_px for picture in pictures)
    return segment(joined).topology.length_px / separate_px


def score_close_ups(
    segment: edgecrack.Segmenter, samples: Sequence[Sample], longer: int
) -> PrecisionRecall:
    match = PrecisionRecall()
    for image, label in (each.read() for each in samples):
        size = Size(*(side * longer // max(label.shape) for side in image_size(label)))
        mask = resize_mask(segment(enlarge(image, size)).mask, image_size(label))
        match += centreline_match(centreline(mask), centreline(label))
    return match


def false_positive_rate(segment: edgecrack.Segmenter, video: Path) -> float:
    with VideoSource(video, every=10) as source:
        frames = (enlarge(frame.image, Size(3840, 2160)) for frame in source)
        return mean(segment(frame).topology.crack_fraction for frame in frames)


@click.command(help=__doc__)
@click.option("--data", type=click.Path(path_type=Path), required=True)
@click.option("--part", type=click.Choice(["val", "test"]), default="test", show_default=True)
@click.option("--close-ups", default=20, show_default=True, help="Images from each dataset.")
def main(data: Path, part: str, close_ups: int) -> None:
    with (
        edgecrack.Segmenter(precision="int8") as default,
        edgecrack.Segmenter(precision="int8", size=672) as shrunk,
    ):
        for name in JOINED:
            samples = pick_samples(data / name, part, 9)
            for side in (2, 3):
                tiled, small = (
                    joined_length_ratio(each, samples, side) for each in (default, shrunk)
                )
                click.echo(f"{name}, {side**2} joined: {tiled:.0%} ({small:.0%}) of the length")
        for name in CLOSE_UPS:
            samples = pick_samples(data / name, part, close_ups)
            for longer in (3840, 6000):
                match, small_match = (
                    score_close_ups(each, samples, longer) for each in (default, shrunk)
                )
                recalls = f"{float(match.recall):.3f} ({float(small_match.recall):.3f})"
                scores = f"centreline F1 {match.f1:.3f} ({small_match.f1:.3f}), recall {recalls}"
                click.echo(f"{name} at {longer} px: {scores}")
        for name in UNCRACKED:
            tiled, small = (
                false_positive_rate(each, data / "video" / name) for each in (default, shrunk)
            )
            click.echo(f"{name} at 4K: {tiled:.3%} ({small:.3%}) false positives")


if __name__ == "__main__":
    main()
