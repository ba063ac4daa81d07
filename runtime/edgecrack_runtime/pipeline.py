"""The pipeline: source, engine, topology and sinks, each in its own thread so that they overlap."""

import math
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from queue import SimpleQueue

from edgecrack_runtime.arrays import Mask
from edgecrack_runtime.engines import Predictor
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.progress import progress_bar
from edgecrack_runtime.sinks import FrameResult, Sink
from edgecrack_runtime.sources import Frame, Source
from edgecrack_runtime.statistics import Statistics
from edgecrack_runtime.threads import Prefetcher, defer_interrupts, limit_opencv_threads
from edgecrack_runtime.view import DEFAULT_VIEW, View

# A file's masks are measured in batches, which is faster. Their frames wait in memory.
_MAX_BATCH = 4
_MAX_BATCH_FRAME_PX = _MAX_BATCH * 1920 * 1080
_MAX_BATCH_MASK_PX = _MAX_BATCH * 672 * 384
_MAX_BATCH_WAIT_S = 0.2
_FRAMES_BETWEEN_STAGES = 3


@dataclass
class _Job:
    """A frame on its way through the pipeline, with its timings."""

    frame: Frame
    read_at_s: float
    stages_ms: dict[str, float] = field(default_factory=dict)
    due_s: float = 0
    """When the engine is expected to have finished it."""


def stream(
    source: Source,
    engine: Predictor,
    sinks: Sequence[Sink],
    statistics: Statistics,
    view: View = DEFAULT_VIEW,
) -> None:
    """Pass every frame of the source through the engine to the sinks.

    `engine` must already be wrapped by `view`. `statistics` is updated with each frame, so it is
    correct even after an error.
    """
    started_s = time.perf_counter()
    batch_size = _batch_size(source)
    # Frames queue up before a batch and after it, or the other stages would wait for it. One limit
    # for the whole pipeline then bounds the memory: each frame needs a permit until it is written.
    max_frames = engine.slots + batch_size + _FRAMES_BETWEEN_STAGES
    ahead = max_frames if batch_size > 1 else 1
    permits: SimpleQueue[bool] = SimpleQueue()
    for _ in range(max_frames):
        permits.put(True)
    with (
        limit_opencv_threads(stages=4),
        progress_bar("Finding cracks", source.expected_frames) as advance,
        Prefetcher(_decode(source, permits), "decode") as frames,
        Prefetcher(_infer(frames, engine), "infer", ahead) as masks,
        Prefetcher(_measure(masks, view, batch_size), "topology", ahead) as results,
        ExitStack() as on_exit,
    ):
        on_exit.callback(source.stop)
        on_exit.callback(permits.put, False)
        for job, result in results:
            before_s = time.perf_counter()
            # Ctrl-C waits, so that every file and the summary end with the same frame.
            with defer_interrupts():
                for sink in sinks:
                    sink.write(result)
                job.stages_ms["write"] = _ms_since(before_s)
                statistics.add(
                    result.topology,
                    result.frame.size,
                    latency_ms=_ms_since(job.read_at_s),
                    stages_ms=job.stages_ms,
                )
                statistics.seconds = time.perf_counter() - started_s
            permits.put(True)
            advance()


def _batch_size(source: Source) -> int:
    if source.live or not source.frame_size:
        return 1
    return max(1, min(_MAX_BATCH, _MAX_BATCH_FRAME_PX // math.prod(source.frame_size)))


def _decode(source: Source, permits: SimpleQueue[bool]) -> Generator[_Job, None, None]:
    frames = iter(source)
    while permits.get():
        before_s = time.perf_counter()
        if (frame := next(frames, None)) is None:
            return
        read_at_s = frame.arrived_s or before_s
        yield _Job(frame, read_at_s, {"decode": _ms_since(max(before_s, read_at_s))})


def _infer(jobs: Prefetcher[_Job], engine: Predictor) -> Generator[tuple[_Job, Mask], None, None]:
    """Keep the engine's slots filled, and yield each frame's mask in order."""
    in_flight: deque[_Job] = deque()
    engine_s = 0.0

    def finish_oldest() -> tuple[_Job, Mask]:
        nonlocal engine_s
        job, prediction = in_flight.popleft(), engine.collect()
        engine_s = sum(prediction.stages_ms.values()) / 1000
        job.stages_ms |= prediction.stages_ms
        return job, prediction.mask

    upstream, source_error = iter(jobs), None
    while True:
        # Collect a result early if the source is slow, or if the engine cannot overlap frames.
        while in_flight and (
            engine.slots == 1 or not jobs.poll(in_flight[0].due_s - time.perf_counter())
        ):
            yield finish_oldest()
        try:
            job = next(upstream)
        except StopIteration:
            break
        except EdgecrackError as error:
            # The frames that were read before the error are still valid, so finish them first.
            source_error = error
            break
        finished = finish_oldest() if len(in_flight) == engine.slots else None
        job.due_s = time.perf_counter() + engine_s
        engine.submit(job.frame.picture)
        in_flight.append(job)
        if finished:
            yield finished
    while in_flight:
        yield finish_oldest()
    if source_error:
        raise source_error


def _measure(
    masks: Prefetcher[tuple[_Job, Mask]], view: View, batch_size: int
) -> Generator[tuple[_Job, FrameResult], None, None]:
    for batch in _batches(masks, batch_size):
        before_s = time.perf_counter()
        found = view.measure_batch([mask for _, mask in batch], batch[0][0].frame.size)
        each_ms = _ms_since(before_s) / len(batch)
        for topology in found:
            job, mask = batch.popleft()  # So that each frame is freed once it is written.
            job.stages_ms["topology"] = each_ms
            yield job, FrameResult(job.frame, mask, topology, view.region)


def _batches(
    masks: Prefetcher[tuple[_Job, Mask]], batch_size: int
) -> Iterator[deque[tuple[_Job, Mask]]]:
    """Consecutive frames of one size. The first goes alone, so that its result shows at once."""
    upstream = iter(masks)
    for job, mask in upstream:
        batch, size = deque([(job, mask)]), job.frame.size
        limit = min(batch_size, _MAX_BATCH_MASK_PX // mask.size) if job.frame.index else 1
        deadline_s = time.perf_counter() + _MAX_BATCH_WAIT_S
        while len(batch) < limit:
            following = masks.peek(deadline_s - time.perf_counter())
            if not following or following[0].frame.size != size:
                break
            batch.append(next(upstream))
        yield batch


def _ms_since(start_s: float) -> float:
    return 1000 * (time.perf_counter() - start_s)
