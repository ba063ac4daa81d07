"""Runs the selected engine, and under `--precision auto` checks it on the user's own frames.

`auto` selects on rendered roads, but INT8 can pass there and miss its parity budget on other
footage. So a few frames also go through FP32, most of them early on. If the budget is missed, a
higher precision takes over. So it does from INT8 that cannot be checked, as the reference failed.
"""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from edgecrack.engines import BACKENDS, EngineConfig, open_engine
from edgecrack.engines.benchmark import Workload
from edgecrack.engines.isolated import ReferenceFailedError
from edgecrack.engines.reference import open_monitor_reference
from edgecrack.engines.selection import more_precise_configs, select_engine
from edgecrack_runtime.arrays import Mask, Size
from edgecrack_runtime.engines import (
    Engine,
    NotFiniteError,
    Prediction,
    Predictor,
    predict_all,
    predict_masks,
)
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import (
    BUDGETS,
    MIN_CENTRELINE_PX,
    Budget,
    ParityAccumulator,
    SkeletonizedMask,
)
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.view import DEFAULT_VIEW, View
from edgecrack_runtime.yuv import Picture, YuvFormat

log = logging.getLogger(__name__)

T = TypeVar("T")

EARLY_CENTRELINE_PX = 4 * MIN_CENTRELINE_PX
"""While more frames are to come, parity is judged only once one short crack cannot decide it."""
_BLOCK_CENTRELINE_PX = 4 * EARLY_CENTRELINE_PX
"""Endless footage is judged in blocks, or a day within budget would hide a miss at night."""


class ParityMissedError(EdgecrackError):
    """The results so far must be discarded. `Deployment.repeat_until_parity` starts again."""

    def __init__(self, config: EngineConfig, *, unchecked: bool = False) -> None:
        fault = "cannot be checked for parity" if unchecked else "misses its parity budget"
        super().__init__(f"{config} {fault} on this footage.")


def describe_miss(config: EngineConfig) -> str:
    return f"On this footage {config} misses its parity budget ({BUDGETS[config.precision]})"


@dataclass(frozen=True)
class Footage:
    """What is known about the frames to come, and how often their parity is checked."""

    frame_size: Size | None = None
    """None where frames may come in any size."""
    yuv: YuvFormat | None = None
    """None where the frames come as RGB."""
    repeatable: bool = False
    """It can be read again from its start. Otherwise a fallback holds from that frame on."""
    min_interval: int = 1
    """The fewest frames from one check to the next. A video's neighbouring frames look alike."""
    min_interval_with_margin: int = 1
    """The same, while the checks so far pass with half the budget to spare."""
    max_interval: int = 300
    """The interval doubles up to this. At 300, the checks take about 1% of the time."""
    streaming: bool = True


class Deployment:
    """A `Predictor` of whole frames. Its engine is open inside a `with`, which may be repeated."""

    def __init__(
        self,
        model: StoredModel,
        engine: str,
        precision: str,
        size: int | None,
        footage: Footage,
        *,
        view: View = DEFAULT_VIEW,
        start_with: EngineConfig | None = None,
    ) -> None:
        self._model, self._size, self._footage, self._view = model, size, footage, view
        self._engine_name, self._auto = engine, precision == "auto"
        self._workload = Workload(size)
        if (frame_size := footage.frame_size) and not view.multiscale_for(frame_size):
            yuv_bits = footage.yuv.bits if footage.yuv else None
            self._workload = Workload(size, view.submitted_size(frame_size), yuv_bits)
        self.selection = select_engine(model, *(start_with or (engine, precision)), self._workload)
        self._resources = ExitStack()
        self._waiting: deque[Picture] = deque()
        self._recomputed: deque[Prediction] = deque()
        self._collected = 0
        self._reference_failed = False
        self.frames_before = 0
        """For footage that cannot be read again: how many frames came before the last fallback."""

    @property
    def config(self) -> EngineConfig:
        return self.selection.config

    @property
    def can_fall_back(self) -> bool:
        return self._auto and bool(
            more_precise_configs(self._model, self._engine_name, self.config)
        )

    def __enter__(self) -> "Deployment":
        self._waiting.clear()
        self._open()
        self.slots = self._predictor.slots
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def prepare(self, frame_size: Size) -> None:
        """Prepares for a frame size that was not known at the start, unless that needs a build."""
        if not BACKENDS[self.config.engine].builds_for_frame_size:
            self._engine.prepare(self._view.submitted_size(frame_size))

    def gpu_memory_mb(self) -> float | None:
        return self._engine.gpu_memory_mb()

    def submit(self, frame: Picture) -> None:
        self._predictor.submit(frame)
        self._waiting.append(frame)

    def collect(self) -> Prediction:
        while (prediction := self._checked_prediction()) is None:
            if self._footage.repeatable:
                raise ParityMissedError(self.config, unchecked=self._needs_failed_reference)
            self._resources.close()
            self.fall_back(f"after {self._collected} frames" if self._collected else "")
            self.frames_before = self._collected
            self._open()
            self._recomputed.extend(predict_all(self._predictor, self._waiting))
        self._waiting.popleft()
        self._collected += 1
        return prediction

    def check_last_frame(self) -> None:
        """Otherwise a short video that starts well would be judged on its first frame alone."""
        if self._monitor:
            with self._surviving_the_reference():
                self._monitor.check_last_frame()

    def missed(self) -> bool:
        """Whether the frames checked so far miss the budget. False if there is no fallback."""
        return bool(self._monitor and self._monitor.missed())

    def repeat_until_parity(self, attempt: Callable[[], T]) -> T:
        """Calls `attempt` again, in a higher precision, each time it raises ParityMissedError."""
        while True:
            with suppress(ParityMissedError):
                return attempt()
            self.fall_back()

    def fall_back(self, when: str = "from the start") -> None:
        """Call it outside a `with`. The next one opens the fastest of the higher precisions."""
        missed, why = self.config, describe_miss(self.config)
        if self._needs_failed_reference:
            why = f"{missed} cannot be checked on this footage"
        self.selection = select_engine(
            self._model, self._engine_name, "auto", self._workload, after=missed
        )
        log.warning(f"{why}, so {self.config} takes over {when}".rstrip() + ".")

    @property
    def _needs_failed_reference(self) -> bool:
        """Only INT8 is known to pass on rendered roads and miss on others, as it does at night."""
        return self._reference_failed and self.config.precision == "int8"

    @contextmanager
    def _surviving_the_reference(self) -> Iterator[None]:
        try:
            yield
        except ReferenceFailedError as error:
            if not self._reference_failed:
                log.warning(f"The parity checks during the run have stopped. {error}")
            self._reference_failed = True

    def _open(self) -> None:
        self._recomputed.clear()
        self._monitor: _ParityMonitor | None = None
        with ExitStack() as opened:
            streaming, frame_size = self._footage.streaming, self._footage.frame_size
            self._engine: Engine = opened.enter_context(
                open_engine(self._model, self.config, size=self._size, streaming=streaming)
            )
            self._predictor = self._view.wrap(self._engine)
            if frame_size:
                self._view.prepare(self._engine, frame_size, self._footage.yuv)
            checked = self.can_fall_back and not self._reference_failed
            if checked and (
                reference := open_monitor_reference(self._model, self.config, self._size)
            ):
                opened.enter_context(reference)
                budget = BUDGETS[self.config.precision]
                self._monitor = _ParityMonitor(self._view.wrap(reference), budget, self._footage)
                if frame_size:
                    with self._surviving_the_reference():
                        self._view.prepare(reference, frame_size, self._footage.yuv)
            self._resources.push(opened.pop_all())

    def _checked_prediction(self) -> Prediction | None:
        """The oldest frame's prediction, or None if parity is missed."""
        try:
            prediction = (
                self._recomputed.popleft() if self._recomputed else self._predictor.collect()
            )
        except NotFiniteError:
            if self.can_fall_back:
                return None
            raise
        if self._monitor and not self._reference_failed:
            with self._surviving_the_reference():
                if not self._monitor.accepts(self._waiting[0], prediction.mask):
                    return None
        return None if self._needs_failed_reference else prediction


class _ParityMonitor:
    """Decides which frames also go through the reference, and compares the two masks."""

    def __init__(self, reference: Predictor, budget: Budget, footage: Footage) -> None:
        self._reference, self._budget, self._footage = reference, budget, footage
        self._agreement, self._frames, self._checked_at = ParityAccumulator(), 0, 0
        self._has_seen_cracks = self._has_margin = False
        self._unchecked: tuple[Picture, Mask] | None = None

    def accepts(self, frame: Picture, mask: Mask) -> bool:
        """Takes every frame in turn. False once the frames checked so far show a miss."""
        due = self._is_due(mask)
        self._frames += 1
        if not due:
            self._unchecked = frame, mask
            return True
        self._checked_at = self._frames - 1
        self._compare(frame, mask)
        if self.missed(EARLY_CENTRELINE_PX if self._footage.streaming else MIN_CENTRELINE_PX):
            return False
        if self._agreement.centreline_px >= EARLY_CENTRELINE_PX:
            strict = self._agreement.parity(None, self._budget.halved())
            self._has_seen_cracks, self._has_margin = True, bool(strict.passed)
        if not self._footage.repeatable and self._agreement.centreline_px >= _BLOCK_CENTRELINE_PX:
            self._agreement = ParityAccumulator()
        return True

    def check_last_frame(self) -> None:
        if self._unchecked:
            self._compare(*self._unchecked)

    def missed(self, min_centreline_px: float = MIN_CENTRELINE_PX) -> bool:
        if self._agreement.centreline_px < min_centreline_px:
            return False
        return self._agreement.parity(None, self._budget).passed is False

    def _compare(self, frame: Picture, mask: Mask) -> None:
        (expected,) = predict_masks(self._reference, [frame])
        self._agreement.add(SkeletonizedMask(mask), SkeletonizedMask(expected))
        self._unchecked = None

    def _is_due(self, mask: Mask) -> bool:
        interval = min(self._checked_at, self._footage.max_interval)
        if not self._has_seen_cracks and np.count_nonzero(mask) >= MIN_CENTRELINE_PX:
            interval = 0  # The checks so far saw too few cracks, and this frame has some.
        elif self._has_margin:
            interval = max(interval, self._footage.min_interval_with_margin)
        since = self._frames - self._checked_at
        return not self._frames or since >= max(interval, self._footage.min_interval)
