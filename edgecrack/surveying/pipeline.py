"""Streams a drive through the survey: frames → distance → strips → masks → cracks → sections.

Decoding, registration, inference and measuring each run in a thread of their own.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path

import psutil

from edgecrack.surveying.cracks.measuring import CrackMeasurer
from edgecrack.surveying.footage.drive import DriveFrame
from edgecrack.surveying.mosaic.stitching import Mosaic, Stitcher
from edgecrack.surveying.mosaic.strips import Capture, Strip
from edgecrack.surveying.mosaic.visibility import why_blank
from edgecrack.surveying.plan import SurveyPlan
from edgecrack.surveying.report.route import Route
from edgecrack.surveying.report.section_writer import SectionWriter
from edgecrack_runtime.arrays import Mask, RgbImage, image_size
from edgecrack_runtime.engines import Predictor, predict_masks
from edgecrack_runtime.preprocess import resize_mask
from edgecrack_runtime.progress import progress_bar
from edgecrack_runtime.threads import Prefetcher, defer_interrupts, limit_opencv_threads


class SurveyPipeline:
    """One pass over a drive. It opens the tables in `folder`, so close it."""

    def __init__(self, plan: SurveyPlan, folder: Path) -> None:
        self.plan, self.folder, grid = plan, folder, plan.strips.grid
        self.odometer = plan.new_odometer()
        self._stitcher = Stitcher(grid.cell_m, plan.strips.nearest_first)
        self._measurer = CrackMeasurer(grid, plan.thresholds, plan.section_m)
        self._route = Route(plan.track, grid.start_m)
        self.section_writer = SectionWriter(
            folder,
            self._route,
            grid=grid,
            thresholds=plan.thresholds,
            section_m=plan.section_m,
            resolves_width=not plan.no_widths_because,
            started_at_s=plan.started_at_s,
        )
        self.close = self.section_writer.close
        self.strips, self.peak_rss_mb, self._stopped = 0, 0.0, False
        self._complete = False
        self._last_blank: Capture | None = None
        """The last frame of the drive, if it shows nothing."""

    def run(self, engine: Predictor) -> None:
        drive, process = self.plan.drive, psutil.Process()
        with (
            limit_opencv_threads(stages=4),
            progress_bar("Surveying", drive.expected_frames) as advance,
            Prefetcher(drive.frames(), "decode") as frames,
            Prefetcher(self._cut_strips(frames, advance), "register") as strips,
            Prefetcher(_segment(strips, engine), "infer") as segmented,
        ):
            try:
                for strip, mask in segmented:
                    with defer_interrupts():
                        self._route.add(strip.capture)
                        self._measure(self._stitcher.add(strip, mask))
                        self.strips += 1
                    self.peak_rss_mb = max(self.peak_rss_mb, process.memory_info().rss / 1e6)
                self._complete = True
            finally:
                self._stopped = True  # At a red light, the next strip may be minutes away.

    def finish(self) -> None:
        """Measures the road that is still buffered, and writes the last section."""
        self._measure(self._stitcher.finish())
        driven_m = 0.0
        if self._complete and (blank := self._last_blank):
            self._route.add(blank)
            driven_m = blank.chainage_m + self.plan.strips.grid.start_m
        self.section_writer.finish(driven_m)

    def _cut_strips(
        self, frames: Iterable[DriveFrame], advance: Callable[[], None]
    ) -> Generator[Strip, None, None]:
        def until_stopped() -> Iterator[DriveFrame]:
            for frame in frames:
                if self._stopped:
                    return
                blanks, start_m = self.odometer.blank_frames, self.odometer.distance_m
                yield frame
                self._last_blank = None
                if self.odometer.blank_frames > blanks:
                    self._add_blank(frame, start_m, self.odometer.distance_m)
                advance()

        yield from self.plan.strips.sample(self.odometer.locate(until_stopped()))

    def _add_blank(self, frame: DriveFrame, start_m: float, end_m: float) -> None:
        if not frame.after_pause:
            cause = why_blank(frame.image, self.plan.camera, self.plan.window)
            self.section_writer.add_blank(start_m, end_m, cause)
        chainage_m = end_m - self.plan.strips.grid.start_m
        self._last_blank = Capture(chainage_m, frame.time_s, frame.video, frame.video_time_s)

    def _measure(self, mosaics: Iterable[Mosaic | None]) -> None:
        for mosaic in mosaics:
            for stretch in self._measurer.add(mosaic):
                self.section_writer.add(stretch)


def _segment(
    strips: Iterable[Strip], engine: Predictor
) -> Generator[tuple[Strip, Mask], None, None]:
    in_flight: deque[Strip] = deque()

    def images() -> Iterator[RgbImage]:
        for strip in strips:
            in_flight.append(strip)
            yield strip.image

    for mask in predict_masks(engine, images()):
        strip = in_flight.popleft()
        size = image_size(strip.image)
        yield strip, mask if image_size(mask) == size else resize_mask(mask, size)
