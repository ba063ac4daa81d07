"""A sample of frames for the parity check, spread evenly over a stream of any length."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

import numpy as np

from edgecrack_runtime.arrays import Mask, Size, image_size
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.yuv import Picture, YuvFormat, YuvImage, yuv_format

log = logging.getLogger(__name__)

MIN_FRAMES = 16
_HEADER_BYTES = 128


class _Slot(NamedTuple):
    """The place of one frame and its mask in the temporary file."""

    offset: int
    length: int
    yuv: YuvFormat | None = None


class SampleSink:
    """Keeps 16 to 32 frames with their masks, or all frames of a shorter stream.

    They go to an unnamed temporary file, so they do not count towards the run's memory and a crash
    leaves nothing behind. When the sample is full, every second frame is dropped.
    """

    def __init__(self) -> None:
        self._stride = 1
        self._seen = 0
        self._kept: list[_Slot] = []
        self._free: list[_Slot] = []
        self._end = 0
        self._file: IO[bytes] | None = None
        self._disk_full = False
        self.frame_sizes: list[Size] = []

    def __enter__(self) -> "SampleSink":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()

    def write(self, result: FrameResult) -> None:
        if self._seen % self._stride == 0 and not self._disk_full:
            if len(self._kept) == 2 * MIN_FRAMES:
                self._free += self._kept[1::2]
                del self._kept[1::2], self.frame_sizes[1::2]
                self._stride *= 2
            try:
                self._keep(result.frame.picture, result.mask)
            except OSError:
                self._disk_full = True
                log.warning(
                    f"The temporary folder is full, so only {len(self._kept)} frames are kept "
                    "for parity. Set TMPDIR to a folder with more room."
                )
        self._seen += 1

    def drop_first(self, frames: int) -> None:
        """Remove samples taken from the first `frames` frames. Call it after the stream ends."""
        count = -(-frames // self._stride)
        del self._kept[:count], self.frame_sizes[:count]

    def pictures(self) -> Iterator[Picture]:
        return (self._read(slot)[0] for slot in self._kept)

    def masks(self) -> Iterator[Mask]:
        return (self._read(slot)[1] for slot in self._kept)

    def _keep(self, picture: Picture, mask: Mask) -> None:
        self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        arrays = [mask, *(picture.planes if isinstance(picture, YuvImage) else [picture])]
        length = sum(array.nbytes + _HEADER_BYTES for array in arrays)
        if slot := next((each for each in self._free if each.length >= length), None):
            self._free.remove(slot)
        else:
            slot, self._end = _Slot(self._end, length), self._end + length
        self._file.seek(slot.offset)
        for array in arrays:
            np.save(self._file, np.ascontiguousarray(array))
        self._kept.append(slot._replace(yuv=yuv_format(picture)))
        self.frame_sizes.append(image_size(picture))

    def _read(self, slot: _Slot) -> tuple[Picture, Mask]:
        assert self._file
        self._file.seek(slot.offset)
        mask = np.load(self._file)
        if not (yuv := slot.yuv):
            return np.load(self._file), mask
        planes = tuple(np.load(self._file) for _ in range(2 if yuv.interleaved else 3))
        return YuvImage(planes, yuv.matrix, yuv.full_range), mask
