"""Finished scenes: batches to train on, and a test set that no model trains on.

Each depends only on its seed and index, so a training run can resume.
"""

from pathlib import Path

import cv2
import numpy as np

from edgecrack_runtime.arrays import Mask, RgbImage, Size
from tools.bundled_model.scenes.camera import simulate_camera
from tools.bundled_model.scenes.canvas import Array, Label, Rng
from tools.bundled_model.scenes.compose import compose_scene, motorway_scene
from tools.bundled_model.scenes.photographs import Library

CROP, TEST_SIZE = Size(320, 320), Size(512, 320)
SCENES_PER_BATCH, IMAGES_PER_SCENE = 32, 2
"""Composing a scene takes longer than simulating the camera, so each scene is used twice."""
IMAGES_PER_BATCH = SCENES_PER_BATCH * IMAGES_PER_SCENE
TARGET_STRIDE = 2
"""The logits are coarser still, and a loss at full size would take a fifth of a step's time."""


def render_batch(
    folder: Path, labels: str, photo_share: float, seed: int, index: int
) -> tuple[Array, Array]:
    """Images, N×H×W×3, and targets, N×h×w.

    A target counts the crack pixels in each cell of `TARGET_STRIDE` pixels square. It is negative
    where the label is unknown.
    """
    cv2.setNumThreads(1)
    rng, library = Rng(seed, index), Library(folder, labels)
    scenes = [compose_scene(rng, CROP, library, photo_share) for _ in range(SCENES_PER_BATCH)]
    samples = [_training_sample(each, rng) for each in scenes * IMAGES_PER_SCENE]
    images, counts = zip(*samples, strict=True)
    return np.stack(images), np.stack(counts)


def render_test_scene(index: int) -> tuple[RgbImage, Mask, Mask]:
    """A wholly rendered image, the mask of its cracks, and the mask of its unknown pixels."""
    rng = Rng(0, index, 1)
    image, label = simulate_camera(*compose_scene(rng, TEST_SIZE), rng)
    return image, label == Label.CRACK, label == Label.UNKNOWN


def render_motorway(index: int) -> tuple[RgbImage, Mask]:
    """A view to the horizon, and the mask of everything in it that is not pavement."""
    rng = Rng(0, index, 2)
    canvas = motorway_scene(rng, TEST_SIZE)
    image, label = simulate_camera(canvas.to_rgb(), canvas.label, rng)
    return image, label == Label.OTHER


def _training_sample(composed: tuple[Array, Array], rng: Rng) -> tuple[Array, Array]:
    image, label = composed
    if rng.bernoulli(0.4):
        rotation = int(rng.integers(3))
        image, label = cv2.rotate(image, rotation), cv2.rotate(label, rotation)
    image, label = simulate_camera(image, label, rng)
    cell_value = np.zeros(len(Label), np.int16)
    cell_value[Label.CRACK], cell_value[Label.UNKNOWN] = TARGET_STRIDE**2, -(TARGET_STRIDE**4)
    cells = CROP.width // TARGET_STRIDE, CROP.height // TARGET_STRIDE
    return image, cv2.resize(cell_value[label], cells, interpolation=cv2.INTER_AREA).astype(np.int8)
