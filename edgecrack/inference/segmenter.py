"""`Segmenter`: the cracks in one image at a time, for Python programs."""

import logging
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgecrack.engines.deployment import Deployment, Footage
from edgecrack.io.arguments import whole_number
from edgecrack.io.folders import find_model
from edgecrack_runtime.arrays import Mask, RgbImage, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import resize_mask
from edgecrack_runtime.topology import Topology, measure
from edgecrack_runtime.view import make_view

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Segmentation:
    mask: Mask
    """Booleans, of the image's height and width; true on a crack."""
    topology: Topology
    """In the image's pixels."""


class Segmenter:
    """Finds cracks in one RGB array at a time, as `edgecrack run` does in a frame.

    Close it, or use it as a context manager, to free the engine.
    """

    def __init__(
        self,
        model: str | Path = "bundled",
        *,
        engine: str = "auto",
        precision: str = "auto",
        size: int | None = None,
    ) -> None:
        stored = find_model(model)
        size = None if size is None else whole_number("--size", size)
        view, footage = make_view(stored.card, size), Footage(streaming=False, max_interval=32)
        self._deployment = Deployment(stored, engine, precision, size, footage, view=view)
        if self._deployment.selection.missed_parity:
            log.warning(f"{self._deployment.config} missed its parity budget for this model.")
        self._resources = ExitStack()
        self._resources.enter_context(self._deployment)
        self._is_open = True
        self._lock = threading.Lock()
        self._prepared = self._closed = False

    @property
    def engine(self) -> str:
        return self._deployment.config.engine

    @property
    def precision(self) -> str:
        """Of the last result. Under `auto`, it becomes more exact if the images miss parity."""
        return self._deployment.config.precision

    def __call__(self, image: RgbImage) -> Segmentation:
        """Takes H×W×3 uint8 in RGB order. (OpenCV reads files as BGR.)"""
        image = np.ascontiguousarray(image)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise EdgecrackError(
                f"The image must be H×W×3 uint8 in RGB order, and this one is {image.dtype} of "
                f'shape {image.shape}. numpy.asarray(PIL.Image.open(path).convert("RGB")) works.'
            )
        size = image_size(image)
        with self._lock:
            if self._closed:
                raise EdgecrackError("This Segmenter is closed.")
            try:
                mask = self._predict(image)
            except BaseException:
                # After Ctrl-C, this image's mask would otherwise be returned by the next call.
                self._is_open = self._prepared = False
                self._resources.close()
                raise
        return Segmentation(resize_mask(mask, size), measure(mask, size))

    def _predict(self, image: RgbImage) -> Mask:
        if not self._is_open:
            self._resources.enter_context(self._deployment)
            self._is_open = True
        if not self._prepared:
            self._deployment.prepare(image_size(image))
            self._prepared = True
        self._deployment.submit(image)
        return self._deployment.collect().mask

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._resources.close()

    def __enter__(self) -> "Segmenter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
