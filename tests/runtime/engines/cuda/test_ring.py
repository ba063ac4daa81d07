from contextlib import contextmanager

import numpy as np
import pytest

from edgecrack_runtime.engines.cuda import open_driver
from edgecrack_runtime.engines.cuda.ring import STREAMING_SLOTS, Ring
from edgecrack_runtime.errors import EdgecrackError
from tools.gpu import ring as gpu_ring

SIZE = 64


@contextmanager
def copying_ring(driver):
    def work(source, target, stream):
        driver.copy(source, target, SIZE, stream)

    with driver.current():
        ring = Ring(driver, work, SIZE, SIZE, STREAMING_SLOTS)
        try:
            yield ring
        finally:
            ring.stop()
            ring.close()


def test_frames_overlap(gpu, driver):
    with copying_ring(driver) as ring:
        for level in range(STREAMING_SLOTS):
            ring.submit([np.full(SIZE, level, np.uint8)], SIZE)
        up, compute, down = gpu.live("stream")
        # Nothing orders an upload after any computing, nor computing after any download.
        assert not up.clock[compute] and not up.clock[down] and not compute.clock[down]
        submitted = len(gpu.pending)
        assert ring.collect()[0].tolist() == [0] * SIZE
        assert len(gpu.pending) == submitted * (STREAMING_SLOTS - 1) // STREAMING_SLOTS


def test_the_caller_keeps_its_array_and_owns_the_result(driver):
    with copying_ring(driver) as ring:
        array, results = np.empty(SIZE, np.uint8), []
        for level in range(2 * STREAMING_SLOTS):
            array[:] = level
            ring.submit([array], SIZE)
            array[:] = 255
            results.append(ring.collect()[0])
    assert [set(result) for result in results] == [{level} for level in range(2 * STREAMING_SLOTS)]


def test_what_does_not_fit_is_refused(driver):
    with copying_ring(driver) as ring:
        for size, result_size in ((SIZE + 1, SIZE), (SIZE, SIZE + 1)):
            with pytest.raises(ValueError, match="do not fit"):
                ring.submit([np.zeros(size, np.uint8)], result_size)
        for _ in range(STREAMING_SLOTS):
            ring.submit([np.zeros(SIZE, np.uint8)], SIZE)
        with pytest.raises(RuntimeError, match="Every slot"):
            ring.submit([np.zeros(SIZE, np.uint8)], SIZE)


@pytest.fixture
def small_check(monkeypatch):
    for name, value in {"FRAMES": 10, "FRAME_BYTES": 4096, "RESULT_BYTES": 256}.items():
        monkeypatch.setattr(gpu_ring, name, value)


def test_the_check_for_a_real_gpu_passes_a_sound_ring(gpu, back_end, small_check):
    report = gpu_ring.check_ring(back_end)
    assert report["passed"]
    assert report["capture_worked"] == (back_end == "cuda-bindings")
    assert report["free_mb_before"] == report["free_mb_after"]


def test_the_check_for_a_real_gpu_sees_results_that_come_late(gpu, small_check, monkeypatch):
    collect, results = Ring.collect, []

    def one_behind(ring):
        results.append(collect(ring))
        return results[-2:][0]

    monkeypatch.setattr(Ring, "collect", one_behind)
    assert not gpu_ring.check_ring(None)["passed"]


@pytest.mark.gpu
def test_the_ring_on_a_real_gpu(back_end):
    try:
        open_driver(back_end)
    except EdgecrackError as error:
        pytest.skip(str(error))
    assert gpu_ring.check_ring(back_end)["passed"]
