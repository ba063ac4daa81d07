import signal
import threading
from dataclasses import replace
from fractions import Fraction

import cv2
import numpy as np
import pytest

from edgecrack_runtime import pipeline
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.card import Architecture, Card
from edgecrack_runtime.engines import NotFiniteError
from edgecrack_runtime.engines.pooled import PooledEngine
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.pipeline import stream
from edgecrack_runtime.preprocess import Preprocessing
from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.sinks.sample import SampleSink
from edgecrack_runtime.sources import Frame
from edgecrack_runtime.statistics import Statistics
from edgecrack_runtime.threads import Prefetcher, limit_opencv_threads
from edgecrack_runtime.topology import measure
from edgecrack_runtime.view import DEFAULT_VIEW, View


def frame(index):
    """With as many white columns as its number."""
    image = np.zeros((32, 128, 3), np.uint8)
    image[:, : index % 128] = 255
    return Frame(index, str(index), str(index), Fraction(index), image)


class Frames:
    expected_frames, frame_size, live = None, Size(128, 32), False

    def __init__(self, count, error=None):
        self.count, self.error, self.read = count, error, 0

    def __iter__(self):
        for index in range(self.count):
            self.read += 1
            yield frame(index)
        if self.error:
            raise self.error

    def stop(self):
        pass


class WhiteIsCrack(PooledEngine):
    def __init__(self, offset=128):
        super().__init__(Card(Architecture("", {}), Preprocessing(128), 0.5), slots=3)
        self.offset = offset

    def logits(self, image):
        return image[..., 0] - self.offset


class Calls:
    def __init__(self, write):
        self.write = write


def run(source, write, engine=None):
    statistics = Statistics()
    with engine or WhiteIsCrack() as running:
        stream(source, running, [Calls(write)], statistics)
    return statistics


def test_each_frame_gets_its_own_mask_in_order_and_reading_stays_near():
    source, seen, leads = Frames(100), [], []

    def write(result):
        seen.append((result.frame.index, int(result.mask[0].sum())))
        leads.append(source.read - result.frame.index)

    assert run(source, write).frames == 100
    assert seen == [(index, index) for index in range(100)]
    assert max(leads) <= 10


def test_the_next_batch_is_inferred_while_one_is_written():
    reached, overlapped = threading.Event(), []

    class Watched(WhiteIsCrack):
        def logits(self, image):
            if image[0, 9, 0]:
                reached.set()
            return super().logits(image)

    def write(result):
        if result.frame.index == 1:
            overlapped.append(reached.wait(20))

    run(Frames(12), write, Watched())
    assert overlapped == [True]


def test_later_frames_are_inferred_while_an_earlier_one_is_written():
    reached, overlapped = threading.Event(), []

    class Watched(WhiteIsCrack):
        def logits(self, image):
            if image[0, 1, 0]:
                reached.set()
            return super().logits(image)

    run(Frames(8), lambda result: overlapped.append(reached.wait(20)), Watched())
    assert overlapped[0]


@pytest.mark.parametrize("view", [DEFAULT_VIEW, View(tile_side=64)])
def test_a_result_does_not_wait_for_the_next_frame_nor_an_error_for_the_source(view):
    go_on, released = threading.Semaphore(0), []

    class Live(Frames):
        live = True

        def __iter__(self):
            for each in super().__iter__():
                yield each
                released.append(go_on.acquire(timeout=10))

        def stop(self):
            go_on.release()

    def write(result):
        if result.frame.index == 3:
            raise OSError("disk full")
        go_on.release()

    with WhiteIsCrack() as engine, pytest.raises(OSError, match="disk full"):
        stream(Live(4), view.wrap(engine), [Calls(write)], Statistics(), view)
    assert len(released) >= 3 and all(released)


@pytest.mark.parametrize(
    ("live", "sides", "batches"),
    [
        (False, [32] * 11, [1, 4, 4, 2]),
        (False, [32, 32, 32, 64, 64, 32], [1, 2, 2, 1]),
        (True, [32] * 3, [1, 1, 1]),
    ],
)
def test_only_a_files_frames_of_one_size_are_measured_together(live, sides, batches, monkeypatch):
    monkeypatch.setattr(pipeline, "_MAX_BATCH_WAIT_S", 10)
    sizes, results = [], []

    class Resized(Frames):
        def __iter__(self):
            for each, side in zip(super().__iter__(), sides, strict=True):
                yield replace(each, picture=frame(10 + each.index).picture.repeat(side // 32, 0))

    class Counting(View):
        def measure_batch(self, masks, size):
            sizes.append(len(masks))
            return super().measure_batch(masks, size)

    source = Resized(len(sides))
    source.live = live
    with WhiteIsCrack() as engine:
        stream(source, engine, [Calls(results.append)], Statistics(), Counting())
    assert sizes == batches
    assert [each.topology for each in results] == [measure(each.mask) for each in results]


def test_frames_in_flight_are_written_when_the_source_breaks():
    seen = []
    with pytest.raises(EdgecrackError, match="cut off"):
        run(Frames(7, EdgecrackError("cut off")), seen.append)
    assert len(seen) == 7


def test_a_failing_sink_stops_every_thread():
    before, source = set(threading.enumerate()), Frames(10_000)

    def write(result):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        run(source, write)
    assert set(threading.enumerate()) <= before and source.read < 100


def test_ctrl_c_in_the_middle_of_a_write_waits_for_the_frame_to_be_whole():
    written, statistics = [], Statistics()

    def first(result):
        if result.frame.index == 3:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with WhiteIsCrack() as engine, pytest.raises(KeyboardInterrupt):
            stream(Frames(50), engine, [Calls(first), Calls(written.append)], statistics)
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(written) == statistics.frames == 4


def test_nan_is_an_error_and_not_uncracked_road():
    with pytest.raises(NotFiniteError):
        run(Frames(50), print, WhiteIsCrack(offset=np.nan))


def result(index):
    mask = frame(index).image[..., 0] > 0
    return FrameResult(frame(index), mask, measure(mask))


@pytest.mark.parametrize("count", [5, 32, 33, 127])
def test_the_sample_is_bounded_and_evenly_spread(count):
    with SampleSink() as sample:
        for index in range(count):
            sample.write(result(index))
        kept = [int(mask[0].sum()) for mask in sample.masks()]
        assert kept == [int(image[0, :, 0].sum()) // 255 for image in sample.pictures()]
    assert min(count, 16) <= len(kept) <= 32
    assert kept == list(range(0, count, kept[1]))


def test_latency_percentiles_are_right_within_a_percent():
    statistics, topology = Statistics(), result(0).topology
    for latency_ms in np.random.default_rng(0).permutation(np.arange(1, 1001)):
        statistics.add(
            topology, Size(128, 32), latency_ms=float(latency_ms), stages_ms={"decode": 2.0}
        )
    assert statistics.latency_ms() == pytest.approx({"p50": 500, "p95": 950, "p99": 990}, rel=0.01)
    assert statistics.stages_ms() == {"decode": 2.0}


def test_opencv_gets_its_threads_back_after_an_error():
    before = cv2.getNumThreads()
    cv2.setNumThreads(8)
    with pytest.raises(KeyError), limit_opencv_threads(stages=4):
        assert cv2.getNumThreads() == 2
        raise KeyError
    assert cv2.getNumThreads() == 8
    cv2.setNumThreads(before)


def test_ctrl_c_that_reaches_another_thread_ends_a_wait_for_frames():
    released, waits = threading.Event(), []

    def silent_camera():
        released.wait(0.1)
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        waits.append(released.wait(10))
        yield 1

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Prefetcher(silent_camera(), "decode") as frames:
            with pytest.raises(KeyboardInterrupt):
                list(frames)
            released.set()
    finally:
        signal.signal(signal.SIGINT, before)
    assert waits == [True]
