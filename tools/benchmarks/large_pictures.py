"""What large pictures keep of their cracks, by default and when shrunk to the model's size."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean

import click
import cv2
import numpy as np

import edgecrack
from edgecrack.data.dataset import Sample, open_dataset
from edgecrack.evaluation.metrics import Match, centreline_match
from edgecrack_runtime.arrays import RgbImage, Size, size_of
from edgecrack_runtime.preprocess import mask_at_size
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.topology import centreline

JOINED = ("CracksAndPotholes", "CrackSC", "SUT-Crack", "DeepCrack")
CLOSE_UPS = ("DeepCrack", "SUT-Crack", "crack-seg")
UNCRACKED = ("dashcam.mp4", "shadows.mp4")


def spread(folder: Path, part: str, count: int) -> Sequence[Sample]:
    samples = getattr(open_dataset(folder, seed=0, for_training=False), part)
    return list(samples[:: max(1, len(samples) // count)][:count])


def enlarged(image: RgbImage, size: Size) -> RgbImage:
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_CUBIC), np.uint8)


def joined_share(segment: edgecrack.Segmenter, samples: Sequence[Sample], side: int) -> float:
    """The crack length of `side`×`side` 1080p pictures in one, over their length apart."""
    pictures = [enlarged(each.read()[0], Size(1920, 1080)) for each in samples[: side**2]]
    joined = np.vstack([np.hstack(pictures[row::side]) for row in range(side)])
    apart_px = sum(segment(picture).topology.length_px for picture in pictures)
    return segment(joined).topology.length_px / apart_px


def close_ups_match(segment: edgecrack.Segmenter, samples: Sequence[Sample], longer: int) -> Match:
    match = Match()
    for image, label in (each.read() for each in samples):
        size = Size(*(side * longer // max(label.shape) for side in size_of(label)))
        mask = mask_at_size(segment(enlarged(image, size)).mask, size_of(label))
        match += centreline_match(centreline(mask), centreline(label))
    return match


def flagged_share(segment: edgecrack.Segmenter, video: Path) -> float:
    with VideoSource(video, every=10) as source:
        frames = (enlarged(frame.image, Size(3840, 2160)) for frame in source)
        return mean(segment(frame).topology.crack_fraction for frame in frames)


@click.command()
@click.option("--data", type=click.Path(path_type=Path), required=True)
@click.option("--part", type=click.Choice(["val", "test"]), default="test")
@click.option("--close-ups", default=20, help="How many of each set.")
def main(data: Path, part: str, close_ups: int) -> None:
    """Each figure is the default's, with that of --size 672 in brackets."""
    with (
        edgecrack.Segmenter(precision="int8") as default,
        edgecrack.Segmenter(precision="int8", size=672) as shrunk,
    ):
        for name in JOINED:
            samples = spread(data / name, part, 9)
            for side in (2, 3):
                new, old = (joined_share(each, samples, side) for each in (default, shrunk))
                click.echo(f"{name}, {side**2} joined: {new:.0%} ({old:.0%}) of the length")
        for name in CLOSE_UPS:
            samples = spread(data / name, part, close_ups)
            for longer in (3840, 6000):
                found, before = (
                    close_ups_match(each, samples, longer) for each in (default, shrunk)
                )
                recalls = f"{float(found.recall):.3f} ({float(before.recall):.3f})"
                scores = f"centreline F1 {found.f1:.3f} ({before.f1:.3f}), recall {recalls}"
                click.echo(f"{name} at {longer} px: {scores}")
        for name in UNCRACKED:
            new, old = (flagged_share(each, data / "video" / name) for each in (default, shrunk))
            click.echo(f"{name} at 4K: {new:.3%} ({old:.3%}) of the pixels")


if __name__ == "__main__":
    main()
