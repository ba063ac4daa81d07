"""The engine that gives a user's results. Under `auto`, it is checked on the user's own frames.

`auto` chooses on rendered roads, but INT8 can pass there and miss on other footage. So a few frames
also go through FP32, the first ones most of all. On a miss, a more exact precision takes over.
"""

import logging
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from edgecrack.engines import BACKENDS, EngineConfig, open_engine
from edgecrack.engines.benchmark import Workload
from edgecrack.engines.reference import open_cheapest_reference
from edgecrack.engines.selection import Selection, more_exact, select_engine
from edgecrack_runtime.arrays import Mask, RgbImage, Size
from edgecrack_runtime.engines import (
    Engine,
    NotFiniteError,
    Prediction,
    Predictor,
    predict_all,
    predict_masks,
)
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import BUDGETS, MIN_CENTRELINE_PX, Agreement, Budget, SkeletonizedMask
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.view import WHOLE, View

log = logging.getLogger(__name__)

T = TypeVar("T")

EARLY_CENTRELINE_PX = 4 * MIN_CENTRELINE_PX
"""While more frames are to come, a verdict can wait until one short crack no longer decides it."""
_BLOCK_CENTRELINE_PX = 4 * EARLY_CENTRELINE_PX
"""Footage without an end is judged in blocks, or a good day would outweigh the night after it."""


class ParityMissedError(EdgecrackError):
    """The results so far are not to be kept. `Deployment.repeat_until_parity` starts again."""

    def __init__(self, choice: EngineConfig) -> None:
        super().__init__(f"{choice} misses its parity budget on this footage.")


def describe_miss(choice: EngineConfig) -> str:
    return f"On this footage {choice} misses its parity budget ({BUDGETS[choice.precision]})"


@dataclass(frozen=True)
class Footage:
    frame_size: Size | None = None
    """None where frames may come in any size."""
    repeatable: bool = False
    """It can be read again from its start. Otherwise a fallback holds from that frame on."""
    shortest_interval: int = 1
    """Frames between two checks. A video's neighbouring frames are nearly one picture."""
    clear_interval: int = 1
    """The least, while the checks so far pass with half the budget to spare."""
    longest_interval: int = 300
    """The interval doubles up to this. At 300, the checks take about 1% of the time."""
    streaming: bool = True


class _ParityMonitor:
    """Decides which frames also go through the reference, and compares the two masks."""

    def __init__(self, reference: Predictor, budget: Budget, footage: Footage) -> None:
        self._reference, self._budget, self._footage = reference, budget, footage
        self._agreement, self._frames, self._checked_at = Agreement(), 0, 0
        self._has_evidence = self._is_clear = False
        self._unchecked: tuple[RgbImage, Mask] | None = None

    def accepts(self, frame: RgbImage, mask: Mask) -> bool:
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
            self._has_evidence, self._is_clear = True, bool(strict.passed)
        if not self._footage.repeatable and self._agreement.centreline_px >= _BLOCK_CENTRELINE_PX:
            self._agreement = Agreement()
        return True

    def check_last_frame(self) -> None:
        if self._unchecked:
            self._compare(*self._unchecked)

    def missed(self, least_centreline_px: float = MIN_CENTRELINE_PX) -> bool:
        if self._agreement.centreline_px < least_centreline_px:
            return False
        return self._agreement.parity(None, self._budget).passed is False

    def _compare(self, frame: RgbImage, mask: Mask) -> None:
        (expected,) = predict_masks(self._reference, [frame])
        self._agreement.add(SkeletonizedMask(mask), SkeletonizedMask(expected))
        self._unchecked = None

    def _is_due(self, mask: Mask) -> bool:
        interval = min(self._checked_at, self._footage.longest_interval)
        if not self._has_evidence and np.count_nonzero(mask) >= MIN_CENTRELINE_PX:
            interval = 0  # Uncracked road has proved nothing, and here is a crack.
        elif self._is_clear:
            interval = max(interval, self._footage.clear_interval)
        since = self._frames - self._checked_at
        return not self._frames or since >= max(interval, self._footage.shortest_interval)


class Deployment:
    """A predictor of whole frames. Its engine is open within a `with`, which may be repeated."""

    def __init__(
        self,
        model: StoredModel,
        engine: str,
        precision: str,
        size: int | None,
        footage: Footage,
        *,
        view: View = WHOLE,
        start_with: EngineConfig | None = None,
    ) -> None:
        self._model, self._size, self._footage, self._view = model, size, footage, view
        self._engine_name, self._auto = engine, precision == "auto"
        frame_size = footage.frame_size
        self._workload = Workload(size)
        if frame_size and not view.multiscale_for(frame_size):
            self._workload = Workload(size, view.submitted_size(frame_size))
        self.decision: Selection = select_engine(
            model, *(start_with or (engine, precision)), self._workload
        )
        self._resources = ExitStack()
        self._waiting: deque[RgbImage] = deque()
        self._redone: deque[Prediction] = deque()
        self._collected = 0
        self.frames_before = 0
        """Of footage that cannot be repeated, how many came from a precision that then missed."""

    @property
    def choice(self) -> EngineConfig:
        return self.decision.choice

    @property
    def can_fall_back(self) -> bool:
        return self._auto and bool(more_exact(self._model, self._engine_name, self.choice))

    def __enter__(self) -> "Deployment":
        self._waiting.clear()
        self._open()
        self.slots = self._predictor.slots
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def prepare(self, frame_size: Size) -> None:
        """For frames that were not known beforehand. Only where that needs no build of minutes."""
        if not BACKENDS[self.choice.engine].builds_for_frame_size:
            self._engine.prepare(self._view.submitted_size(frame_size))

    def gpu_memory_mb(self) -> float | None:
        return self._engine.gpu_memory_mb()

    def submit(self, frame: RgbImage) -> None:
        self._predictor.submit(frame)
        self._waiting.append(frame)

    def collect(self) -> Prediction:
        while (prediction := self._checked_prediction()) is None:
            if self._footage.repeatable:
                raise ParityMissedError(self.choice)
            self._resources.close()
            self.fall_back(f"after {self._collected} frames" if self._collected else "")
            self.frames_before = self._collected
            self._open()
            self._redone.extend(predict_all(self._predictor, self._waiting))
        self._waiting.popleft()
        self._collected += 1
        return prediction

    def check_last_frame(self) -> None:
        """Otherwise a short video that starts well would be judged on its first frame alone."""
        if self._monitor:
            self._monitor.check_last_frame()

    def missed(self) -> bool:
        """On the frames checked so far. Never for a precision that cannot fall back."""
        return bool(self._monitor and self._monitor.missed())

    def repeat_until_parity(self, attempt: Callable[[], T]) -> T:
        """`attempt` opens this engine, and raises ParityMissedError to get a more exact one."""
        while True:
            with suppress(ParityMissedError):
                return attempt()
            self.fall_back()

    def fall_back(self, when: str = "from the start") -> None:
        """Outside a `with`. The next one opens the fastest of the more exact precisions."""
        missed = self.choice
        self.decision = select_engine(
            self._model, self._engine_name, "auto", self._workload, after=missed
        )
        log.warning(f"{describe_miss(missed)}, so {self.choice} takes over {when}".rstrip() + ".")

    def _open(self) -> None:
        self._redone.clear()
        self._monitor: _ParityMonitor | None = None
        with ExitStack() as opened:
            streaming, frame_size = self._footage.streaming, self._footage.frame_size
            self._engine: Engine = opened.enter_context(
                open_engine(self._model, self.choice, size=self._size, streaming=streaming)
            )
            self._predictor, engines = self._view.through(self._engine), [self._engine]
            if self.can_fall_back and (
                reference := open_cheapest_reference(self._model, self.choice, self._size)
            ):
                engines.append(opened.enter_context(reference))
                budget = BUDGETS[self.choice.precision]
                self._monitor = _ParityMonitor(self._view.through(reference), budget, self._footage)
            if frame_size:
                for engine in engines:
                    self._view.prepare(engine, frame_size)
            self._resources.push(opened.pop_all())

    def _checked_prediction(self) -> Prediction | None:
        """Of the oldest frame. None on a miss."""
        try:
            prediction = self._redone.popleft() if self._redone else self._predictor.collect()
        except NotFiniteError:
            if self.can_fall_back:
                return None
            raise
        if self._monitor and not self._monitor.accepts(self._waiting[0], prediction.mask):
            return None
        return prediction
