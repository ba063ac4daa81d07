"""Loads the training data. A batch depends only on the seed and the epoch, so a run can resume."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from edgecrack.data.dataset import Sample
from edgecrack.data.samples import label_for
from edgecrack.training.augment import augment
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.arrays import Mask, RgbImage
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.preprocess import Preprocessing

CACHE_BYTES = 4 << 30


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
        label = label_for(full_label, self._preprocessing)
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
