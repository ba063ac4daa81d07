"""Decoding, registration, the network and measuring: each in a thread of its own."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator

import psutil

from edgecrack.surveying.cracks.measuring import Measurer
from edgecrack.surveying.mosaic.stitching import Mosaic, Stitcher
from edgecrack.surveying.mosaic.strips import Strip
from edgecrack.surveying.odometry.drive import Shot
from edgecrack.surveying.odometry.odometer import Odometer
from edgecrack.surveying.plan import SurveyPlan
from edgecrack.surveying.report.route import Route
from edgecrack.surveying.report.section_writer import SectionWriter
from edgecrack_runtime.arrays import Mask, RgbImage, size_of
from edgecrack_runtime.engines import Predictor, predict_masks
from edgecrack_runtime.preprocess import mask_at_size
from edgecrack_runtime.progress import progress_bar
from edgecrack_runtime.threads import Prefetcher, defer_interrupts, opencv_shared_among


class Surveyor:
    def __init__(
        self,
        plan: SurveyPlan,
        odometer: Odometer,
        route: Route,
        measurer: Measurer,
        ledger: SectionWriter,
    ) -> None:
        self._plan, self._odometer, self._route = plan, odometer, route
        self._stitcher = Stitcher(plan.strips.grid.cell_m, plan.strips.nearest_first)
        self._measurer, self._ledger = measurer, ledger
        self.strips, self.peak_rss_mb, self._stopped = 0, 0.0, False

    def drive(self, engine: Predictor) -> None:
        drive, process = self._plan.drive, psutil.Process()
        with (
            opencv_shared_among(stages=4),
            progress_bar("Surveying", drive.expected_frames) as advance,
            Prefetcher(drive.shots(), "decode") as shots,
            Prefetcher(self._strips(shots, advance), "register") as strips,
            Prefetcher(_with_masks(strips, engine), "infer") as masked,
        ):
            try:
                for strip, mask in masked:
                    with defer_interrupts():
                        self._route.add(strip.moment)
                        self._record(self._stitcher.add(strip, mask))
                        self.strips += 1
                    self.peak_rss_mb = max(self.peak_rss_mb, process.memory_info().rss / 1e6)
            finally:
                self._stopped = True  # At a red light, the next strip may be minutes away.

    def finish(self) -> None:
        """Measures the road that was waiting for more."""
        self._record(self._stitcher.finish())
        self._ledger.finish()

    def _strips(
        self, shots: Iterable[Shot], advance: Callable[[], None]
    ) -> Generator[Strip, None, None]:
        def counted() -> Iterator[Shot]:
            for shot in shots:
                if self._stopped:
                    return
                yield shot
                advance()

        yield from self._plan.strips.of(self._odometer.place(counted()))

    def _record(self, ribbons: Iterable[Mosaic | None]) -> None:
        for ribbon in ribbons:
            for stretch in self._measurer.add(ribbon):
                self._ledger.add(stretch)


def _with_masks(
    strips: Iterable[Strip], engine: Predictor
) -> Generator[tuple[Strip, Mask], None, None]:
    in_flight: deque[Strip] = deque()

    def pictures() -> Iterator[RgbImage]:
        for strip in strips:
            in_flight.append(strip)
            yield strip.picture

    for mask in predict_masks(engine, pictures()):
        strip = in_flight.popleft()
        size = size_of(strip.picture)
        yield strip, mask if size_of(mask) == size else mask_at_size(mask, size)
