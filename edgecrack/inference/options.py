"""A run's options, and the source and the sinks that they call for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecrack.inference.results import TABLE_FILE, Roi
from edgecrack.io.arguments import optional_seconds, whole_number
from edgecrack_runtime.arrays import Size, check_pixels
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sinks import Sink
from edgecrack_runtime.sinks.images import MaskSink, OverlayImageSink
from edgecrack_runtime.sinks.table import Locator, TableSink
from edgecrack_runtime.sinks.video import OverlayVideoSink
from edgecrack_runtime.sources import AUTO, CPU, Source
from edgecrack_runtime.sources.addresses import is_url
from edgecrack_runtime.sources.camera import CameraSource
from edgecrack_runtime.sources.decoders import DECODERS
from edgecrack_runtime.sources.images import ImageSource
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.view.region import WHOLE_FRAME, Region

CAMERA_SEGMENT_S = 600.0


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Plain values under the names of `run`'s arguments, so that they can be stored and sent."""

    size: int | None
    roi: Roi | None
    tile: bool
    every: int
    duration: float | None
    segment: float | None
    masks: bool
    overlay: bool
    reference: bool
    decoder: str

    @property
    def region(self) -> Region:
        return WHOLE_FRAME if self.roi is None else Region.parse(self.roi)

    def checked(self) -> "RunOptions":
        """With each value in range and of a type that JSON holds, and `roi` as its corners."""
        if self.tile not in (True, False):
            raise EdgecrackError(
                f"tile is True or False, not {self.tile!r}. size sets a tile's side."
            )
        if self.decoder not in DECODERS:
            raise EdgecrackError(
                f"--decoder must be one of {', '.join(DECODERS)}, not {self.decoder!r}."
            )
        return RunOptions(
            size=None if self.size is None else whole_number("--size", self.size),
            roi=None if self.roi is None else list(map(list, self.region.corners)),
            tile=bool(self.tile),
            every=whole_number("--every", self.every),
            duration=optional_seconds("--duration", self.duration),
            segment=optional_seconds("--segment", self.segment),
            masks=bool(self.masks),
            overlay=bool(self.overlay),
            reference=bool(self.reference),
            decoder=self.decoder,
        )


def file_path(name: str | Path) -> Path:
    if is_url(name):
        # The address is not quoted, because it may hold a password.
        raise EdgecrackError("That is an address, not a file. For a live stream, use --camera.")
    return Path(name)


def open_source(
    video: str | Path | None,
    images: str | Path | None,
    camera: int | str | None,
    options: RunOptions,
    camera_size: str | Sequence[int] | None,
    camera_fps: int | None,
) -> Source:
    if (video, images, camera).count(None) != 2:
        raise EdgecrackError("Name one source: a video, images or a camera.")
    if camera is not None:
        size = None if camera_size is None else _frame_size(camera_size)
        fps = None if camera_fps is None else whole_number("--camera-fps", camera_fps)
        return CameraSource(
            str(camera), options.every, options.duration, options.decoder, size, fps
        )
    if camera_size is not None or camera_fps is not None:
        raise EdgecrackError("--camera-size and --camera-fps go with --camera.")
    if images is not None:
        if options.decoder not in (AUTO, CPU):
            raise EdgecrackError("The CPU decodes images, so --decoder does not apply.")
        if options.duration or options.segment:
            raise EdgecrackError("Images have no times, so --duration and --segment do not apply.")
        return ImageSource(file_path(images), options.every)
    if not isinstance(video, str | Path) or Path(video).is_dir():
        raise EdgecrackError("`run` takes one video. For several, or a folder, use `run_archive`.")
    return VideoSource(file_path(video), options.every, options.duration, options.decoder)


def _frame_size(given: str | Sequence[int]) -> Size:
    sides = given
    if isinstance(given, str) and (found := re.fullmatch(r"(\d{1,9})[xX×](\d{1,9})", given)):
        sides = int(found[1]), int(found[2])
    if isinstance(sides, str) or not isinstance(sides, Sequence) or len(sides) != 2:
        raise EdgecrackError(
            f"--camera-size must be a width and a height, such as 1280x720, not {given!r}."
        )
    size = Size(*(whole_number("Each side of --camera-size", side) for side in sides))
    check_pixels(size, "A frame of --camera-size")
    return size


def file_sinks(
    folder: Path, source: Source, options: RunOptions, locate: Locator | None
) -> list[Sink]:
    """The table comes last, so that a frame with a row has all its other results."""
    sinks: list[Sink] = [MaskSink(folder / "masks")] if options.masks else []
    if options.overlay and source.rate:
        default_s = CAMERA_SEGMENT_S if isinstance(source, CameraSource) else None
        segment_s = options.segment or default_s
        hardware = options.decoder != CPU
        sinks.append(OverlayVideoSink(folder / "overlay.mp4", source.rate, segment_s, hardware))
    elif options.overlay:
        sinks.append(OverlayImageSink(folder / "overlays"))
    return [*sinks, TableSink(folder / TABLE_FILE, locate)]
