"""The frames that `export` calibrates and checks on.

They come from `--calibration`, or else from the model's training data, or else they are rendered.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgecrack.data.dataset import Dataset, Sample, rendered_dataset
from edgecrack.data.samples import preprocess_label
from edgecrack.engines.benchmark import FULL_HD
from edgecrack.io.folders import PLAN_FILE
from edgecrack.training.plan import read_plan
from edgecrack_calibration.frames import (
    GATE_FRAMES,
    FramePool,
    InputFrame,
    evenly_spaced,
    non_blank_frames,
    split_frames,
)
from edgecrack_export.gate import Gate
from edgecrack_export.graphs import CalibrationSet
from edgecrack_runtime.arrays import Mask, RgbImage
from edgecrack_runtime.engines import Engine, predict_masks
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import Preprocessing
from edgecrack_runtime.progress import progress_bar, track
from edgecrack_runtime.sources.images import ImageSource, read_image
from edgecrack_runtime.sources.listing import list_images
from edgecrack_runtime.store import StoredModel

log = logging.getLogger(__name__)

MAX_CANDIDATES = 160


@dataclass(frozen=True)
class ExportFrames:
    origin: str
    """The footage's name, or the datasets'. It is stored on the card as `gate_frames`."""
    gate: Gate
    calibration: CalibrationSet | None


def load_frames(
    model: StoredModel, footage: Path | None, *, reference: tuple[str, Engine], for_int8: bool
) -> ExportFrames:
    """Reads the frames, runs the opened reference on them, and closes it."""
    name, engine = reference
    calibration = None
    with engine:
        pool = frame_pool(model, footage, for_int8)
        held_out = evenly_spaced(pool.held_out or non_blank_frames(pool), GATE_FRAMES)
        if for_int8:
            split = split_frames(pool, lambda images: list(predict_masks(engine, images)))
            search_gate = Gate([InputFrame(image) for image in split.search], engine, name)
            calibration, held_out = CalibrationSet(split.calibration, search_gate), split.gate
        gate = Gate(held_out, engine, name)
    return ExportFrames(footage.resolve().name if footage else pool.origin, gate, calibration)


def frame_pool(model: StoredModel, footage: Path | None, for_int8: bool) -> FramePool:
    preprocessing = model.card.preprocessing
    if footage is not None:
        return FramePool(str(footage), _read_footage(footage, preprocessing))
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
        "The model's training images are not available, so rendered roads are used instead. "
        "Pass --calibration with your own footage for a result that holds on real roads."
    )
    size = preprocessing.input_size(FULL_HD)
    return _labelled_pool([rendered_dataset(0, 100, size)], preprocessing, for_int8)


def _labelled_pool(
    datasets: Sequence[Dataset], preprocessing: Preprocessing, for_int8: bool
) -> FramePool:
    def read(samples: Sequence[Sample], most: int) -> list[InputFrame]:
        return [
            _input_frame(preprocessing, *s.read())
            for s in track(evenly_spaced(samples, most), "Reading")
        ]

    train = [sample for each in datasets for sample in each.train]
    held_out = [sample for each in datasets for sample in (*each.val, *each.test)]
    return FramePool(
        origin=", ".join(each.name for each in datasets),
        frames=read(train, MAX_CANDIDATES) if for_int8 else [],
        held_out=read(held_out, GATE_FRAMES),
    )


def _read_footage(path: Path, preprocessing: Preprocessing) -> list[InputFrame]:
    if path.is_dir():
        # A dataset's folder works too. Its labels are not used.
        has_subfolder = not list_images(path) and (path / "images").is_dir()
        files = ImageSource(path / "images" if has_subfolder else path).paths
        chosen = track(evenly_spaced(files, MAX_CANDIDATES), "Reading")
        return [_input_frame(preprocessing, read_image(file)) for file in chosen]

    from edgecrack_runtime.sources.video import VideoSource

    # Takes evenly spaced frames, in bounded memory however long the video is.
    frames: list[InputFrame] = []
    every = 1
    with VideoSource(path) as source, progress_bar("Reading", source.expected_frames) as advance:
        for index, frame in enumerate(source):
            if index % every == 0:
                if len(frames) == MAX_CANDIDATES:
                    frames, every = frames[::2], 2 * every
                frames.append(_input_frame(preprocessing, frame.image))
            advance()
    return frames


def _input_frame(
    preprocessing: Preprocessing, image: RgbImage, label: Mask | None = None
) -> InputFrame:
    shrunk = np.rint(preprocessing.apply(image)).astype(np.uint8)
    return InputFrame(shrunk, None if label is None else preprocess_label(label, preprocessing))
