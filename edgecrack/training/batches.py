"""From labelled images to augmented batches.

A batch depends only on the seed and the epoch, so a run can resume. A target gives each pixel's
share of crack.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import cv2
import numpy as np
import torch
from torch import Tensor

from edgecrack.data.dataset import Sample
from edgecrack.data.samples import preprocess_label
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.arrays import Floats, Mask, RgbImage
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.preprocess import Preprocessing

CACHE_BYTES = 4 << 30


def augment(
    image: RgbImage, label: Mask, settings: TrainingSettings, random: np.random.Generator
) -> tuple[RgbImage, Floats]:
    if settings.augmentation == "crops":
        return _random_crop(image, label, settings.crop, random)
    if settings.augmentation == "flip-turn-gamma":
        image, label = _flip_turn_gamma(image, label, random)
    return image, label.astype(np.float32)


def _flip_turn_gamma(
    image: RgbImage, label: Mask, random: np.random.Generator
) -> tuple[RgbImage, Mask]:
    """As in the clDice paper, which gives neither the range of gamma nor the border mode."""
    height, width = label.shape
    turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), random.uniform(-15, 15), 1)
    sideways = random.choice([-1, 1])

    def warp(array: RgbImage, flags: int) -> RgbImage:
        turned = cv2.warpAffine(array, turn, (width, height), None, flags, cv2.BORDER_REFLECT_101)
        return np.asarray(turned[:, ::sideways], np.uint8)

    table = np.rint(255 * np.linspace(0, 1, 256) ** random.uniform(0.8, 1.2)).astype(np.uint8)
    return table[warp(image, cv2.INTER_LINEAR)], warp(label.view(np.uint8), cv2.INTER_NEAREST) > 0


def _random_crop(
    image: RgbImage, label: Mask, crop: int, random: np.random.Generator
) -> tuple[RgbImage, Floats]:
    """A zoomed and rotated crop, as another camera on another day might have taken it."""
    to_source = _random_window(label, crop, random)

    def warp(array: RgbImage) -> cv2.typing.MatLike:
        # Mirrored, not padded: a constant border shifts the statistics of per-sample norms.
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(array, to_source, (crop, crop), None, flags, cv2.BORDER_REFLECT_101)

    target = warp(label.view(np.uint8) * np.uint8(255)).astype(np.float32) / np.float32(255)
    return _random_camera(_random_colours(warp(image), random), random), target


def _random_window(label: Mask, crop: int, random: np.random.Generator) -> Floats:
    height, width = label.shape
    span = math.exp(random.uniform(math.log(0.7), math.log(1.6)))
    angle = random.integers(4) * math.pi / 2 + random.uniform(-0.4, 0.4) * random.integers(2)
    cos, sin = span * math.cos(angle), span * math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]) * [random.choice([-1, 1]), 1]

    centre = random.uniform(0, [width, height])
    # Cracks are a percent or two of a road, so half of the crops are centred near one.
    if random.random() < 0.5 and len(crack := np.flatnonzero(label)):
        row, column = divmod(int(random.choice(crack)), width)
        centre = np.array([column, row]) + random.uniform(-0.35, 0.35, 2) * crop * span
    margin = np.minimum(crop * span, [width, height]) / 2
    centre = np.clip(centre, margin, np.array([width, height]) - margin) - 0.5
    offset = centre - linear @ np.full(2, (crop - 1) / 2)
    return np.column_stack([linear, offset]).astype(np.float32)


def _random_colours(image: cv2.typing.MatLike, random: np.random.Generator) -> cv2.typing.MatLike:
    """Varies hue and light. If only a set's cracks hold colour, a model takes paint for cracks."""
    if random.random() < 0.5:
        grey, turn = np.full((3, 3), 1 / 3), random.uniform(-math.pi, math.pi)
        hue = cv2.Rodrigues(np.full(3, turn / math.sqrt(3)))[0]
        image = cv2.transform(image, grey + random.uniform(0, 1.5) * (hue - grey))
    if random.random() < 0.3:
        tints = np.exp(random.normal(0, 0.2, (4, 4, 3)) + random.normal(0, 0.2, (4, 4, 1)))
        light = cv2.resize(tints.astype(np.float32), image.shape[:2])
        image = cv2.multiply(image, light, dtype=cv2.CV_8U)
    return image


def _random_camera(image: cv2.typing.MatLike, random: np.random.Generator) -> RgbImage:
    levels = np.linspace(0, 1, 256)[:, None] ** math.exp(random.uniform(-0.35, 0.35))
    levels = (levels - 0.45) * math.exp(random.uniform(-0.8, 0.25)) + random.uniform(0.27, 0.55)
    table = np.clip(255 * levels * random.uniform(0.94, 1.06, 3), 0, 255).astype(np.uint8)
    image = cv2.LUT(image, table[:, None])
    if random.random() < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.3, 1.1))
    if random.random() < 0.3:
        noise = np.empty(image.shape, np.float32)
        random.standard_normal(dtype=np.float32, out=noise)
        noise *= np.float32(random.uniform(1, 6))
        image = cv2.add(image, noise, dtype=cv2.CV_8U)
    return np.asarray(image, np.uint8)


class ResizedSamples:
    """Labelled images at the network's input size, cached in memory up to CACHE_BYTES."""

    def __init__(self, samples: Sequence[Sample], preprocessing: Preprocessing) -> None:
        self.samples = samples
        self._preprocessing = preprocessing
        self._cache: dict[int, tuple[RgbImage, Mask]] = {}
        self._cached_bytes = 0

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[RgbImage, Mask]:
        if index in self._cache:
            return self._cache[index]
        photograph, full_label = self.samples[index].read()
        image = np.rint(self._preprocessing.apply(photograph)).astype(np.uint8)
        label = preprocess_label(full_label, self._preprocessing)
        if self._cached_bytes < CACHE_BYTES:
            self._cache[index] = image, label
            self._cached_bytes += image.nbytes + label.nbytes
        return image, label


class BatchLoader:
    """An epoch is one crop of each training image, plus a fresh draw of rendered roads."""

    def __init__(
        self, images: ResizedSamples, rendered: ResizedSamples, settings: TrainingSettings
    ) -> None:
        self._images, self._rendered, self._settings = images, rendered, settings
        share = settings.rendered_share
        self._rendered_crops = max(round(len(images) * share / (1 - share)), int(share > 0))
        self.steps = -(-(len(images) + self._rendered_crops) // settings.batch_size)

    def epoch(self, epoch: int, shard: slice) -> Iterator[tuple[Tensor, Tensor]]:
        """This rank's shard of each batch: uint8 N×3×H×W images and float N×1×H×W targets."""
        random = np.random.default_rng([self._settings.seed, epoch])
        picks = random.integers(max(1, len(self._rendered)), size=self._rendered_crops)
        order = random.permutation([*range(len(self._images)), *(len(self._images) + picks)])
        # The last batch is filled from the first: a short one would weigh its images more.
        batches = np.resize(order, (self.steps, self._settings.batch_size))
        workers = max(1, min(8, cores() // 2))
        with ThreadPoolExecutor(workers) as pool:
            prefetched: deque[Future[tuple[Tensor, Tensor]]] = deque()
            for indices in batches.tolist():
                # A generator for each image, so that a batch is the same at any world size.
                jobs = list(zip(indices, random.spawn(len(indices)), strict=True))
                prefetched.append(pool.submit(self._load, jobs[shard]))
                if len(prefetched) > workers:
                    yield prefetched.popleft().result()
            while prefetched:
                yield prefetched.popleft().result()

    def _load(self, jobs: list[tuple[int, np.random.Generator]]) -> tuple[Tensor, Tensor]:
        real, crops = len(self._images), []
        for index, random in jobs:
            image, label = self._images[index] if index < real else self._rendered[index - real]
            crops.append(augment(image, label, self._settings, random))
        images, targets = (torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True))
        return images.permute(0, 3, 1, 2), targets[:, None]
