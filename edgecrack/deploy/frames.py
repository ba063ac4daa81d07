"""The frames that export may draw on: the user's, the model's training data, or rendered roads."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from edgecrack.data.dataset import Dataset, Sample, rendered_dataset
from edgecrack.data.samples import label_for
from edgecrack.io.folders import PLAN_FILE
from edgecrack.training.plan import read_plan
from edgecrack_calibration.frames import GATE_FRAMES, Pool, Shot, spread
from edgecrack_runtime.arrays import Mask, RgbImage, Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import Preprocessing
from edgecrack_runtime.progress import progress_bar, track
from edgecrack_runtime.sources.images import ImageSource, list_images, read_image
from edgecrack_runtime.store import StoredModel

log = logging.getLogger(__name__)

MOST_CANDIDATES = 160


def frame_pool(model: StoredModel, calibration: Path | None, for_int8: bool) -> Pool:
    preprocessing = model.card.preprocessing
    if calibration is not None:
        return Pool(str(calibration), _users_shots(calibration, preprocessing))
    if (model.path / PLAN_FILE).is_file():
        try:
            datasets = read_plan(model.path).reopen_data(model.path)
        except EdgecrackError as error:
            if for_int8:
                raise EdgecrackError(
                    "INT8 is calibrated on the training images, and they cannot be read. Pass "
                    f"--calibration with a video or a folder of images instead. {error}"
                ) from error
        else:
            return _labelled_pool(datasets, preprocessing, for_int8)
    log.warning(
        "The model's training images are not at hand, so rendered roads stand in for them. "
        "Pass --calibration with your own footage for a result that holds on real roads."
    )
    size = preprocessing.input_size(Size(1920, 1080))
    return _labelled_pool([rendered_dataset(0, 100, size)], preprocessing, for_int8)


def _labelled_pool(
    datasets: Sequence[Dataset], preprocessing: Preprocessing, for_int8: bool
) -> Pool:
    def shots(samples: Sequence[Sample], most: int) -> list[Shot]:
        return [_shot(preprocessing, *s.read()) for s in track(spread(samples, most), "Reading")]

    train = [sample for each in datasets for sample in each.train]
    held_out = [sample for each in datasets for sample in (*each.val, *each.test)]
    return Pool(
        origin=", ".join(each.name for each in datasets),
        shots=shots(train, MOST_CANDIDATES) if for_int8 else [],
        held_out=shots(held_out, GATE_FRAMES),
    )


def _users_shots(path: Path, preprocessing: Preprocessing) -> list[Shot]:
    if path.is_dir():
        # A dataset's folder serves too, without its labels.
        has_subfolder = not list_images(path) and (path / "images").is_dir()
        files = ImageSource(path / "images" if has_subfolder else path).paths
        chosen = track(spread(files, MOST_CANDIDATES), "Reading")
        return [_shot(preprocessing, read_image(file)) for file in chosen]

    from edgecrack_runtime.sources.video import VideoSource

    with VideoSource(path) as source:
        return _thinned((frame.image for frame in source), source.expected_frames, preprocessing)


def _thinned(
    images: Iterable[RgbImage], expected: int | None, preprocessing: Preprocessing
) -> list[Shot]:
    """Evenly spread, in bounded memory, whatever the video's length."""
    shots: list[Shot] = []
    every = 1
    with progress_bar("Reading", expected) as advance:
        for index, image in enumerate(images):
            if index % every == 0:
                if len(shots) == MOST_CANDIDATES:
                    shots, every = shots[::2], 2 * every
                shots.append(_shot(preprocessing, image))
            advance()
    return shots


def _shot(preprocessing: Preprocessing, image: RgbImage, label: Mask | None = None) -> Shot:
    shrunk = np.rint(preprocessing.apply(image)).astype(np.uint8)
    return Shot(shrunk, None if label is None else label_for(label, preprocessing))
