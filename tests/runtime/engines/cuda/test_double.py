"""The double is worth only the faults that it catches. Each is put into the real code here."""

import gc
from contextlib import ExitStack, nullcontext

import numpy as np
import pytest

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.engines.cuda import open_driver
from edgecrack_runtime.engines.cuda.ring import Ring
from edgecrack_runtime.engines.tensorrt.engine import Executor, TensorRtEngine
from tests.doubles.gpu import POISON, Fault
from tests.doubles.install import fake_gpu
from tests.doubles.network import CARD, dark_boxes


def run_engine():
    rng = np.random.default_rng(0)
    frames = [rng.integers(0, 256, (side, 96, 3), np.uint8) for side in (64, 64, 64, 64, 32, 96)]
    with TensorRtEngine(dark_boxes(), CARD, "fp32", streaming=True) as engine:
        engine.prepare(Size(96, 64))
        list(predict_masks(engine, frames))
        engine.submit(frames[0])


def first_fault(back_end, misuse):
    with pytest.raises(Fault), fake_gpu(back_end) as gpu:
        misuse(gpu)
    gpu.set_current(False)
    gpu.check = do_nothing  # What the fault left behind is freed in any order.
    gc.collect()
    return gpu.faults[0]


def do_nothing(*arguments):
    pass


def test_sound_code_shows_no_fault(gpu):
    run_engine()
    assert gpu.calls.count("execute_async_v3") > 2


@pytest.mark.parametrize(
    ("owner", "method", "instead", "fault"),
    [
        ("driver", "stream_wait_event", do_nothing, "a race"),
        ("driver", "synchronize_stream", do_nothing, "in flight"),
        ("driver", "current", lambda driver: nullcontext(), "context is not current"),
        (Ring, "stop", do_nothing, "wrong shutdown order: the execution context was freed"),
        (Executor, "close", do_nothing, "was freed before its execution context"),
    ],
)
def test_a_step_left_out_is_caught(back_end, monkeypatch, owner, method, instead, fault):
    def misuse(gpu):
        monkeypatch.setattr(type(open_driver()) if owner == "driver" else owner, method, instead)
        run_engine()

    assert fault in first_fault(back_end, misuse)


def test_an_engine_freed_before_its_execution_context_is_caught(back_end, monkeypatch):
    def backwards(executor):
        executor._engine = executor._context = executor._runtime = None

    monkeypatch.setattr(Executor, "close", backwards)
    assert "engine was freed before" in first_fault(back_end, lambda gpu: run_engine())


def test_one_execution_context_on_two_streams_is_caught(back_end, monkeypatch):
    enqueue = Executor.enqueue

    def misuse(gpu):
        def twice(executor, source, target, stream):
            enqueue(executor, source, target, stream)
            enqueue(executor, *spares[-2:], gpu.live("stream")[0].handle)

        monkeypatch.setattr(Executor, "enqueue", twice)
        spares = [gpu.allocate("device buffer", 96 * 96 * 3).handle for _ in range(2)]
        run_engine()

    assert "two uses of the execution context" in first_fault(back_end, misuse)


def reuse_in_flight(driver, host, device, stream):
    driver.upload(host, device, stream)
    host[0] = 1
    driver.synchronize_stream(stream)


def use_a_freed_address(driver, host, device, stream):
    with driver.device_memory(8) as freed:
        pass
    driver.upload(host, freed, stream)


def copy_too_much(driver, host, device, stream):
    with driver.device_memory(7) as small:
        driver.upload(host, small, stream)


def upload_pageable_memory(driver, host, device, stream):
    driver.upload(np.zeros(8, np.uint8), device, stream)


def free_in_flight(driver, host, device, stream):
    driver.upload(host, device, stream)


@pytest.mark.parametrize(
    ("steps", "fault"),
    [
        (reuse_in_flight, "reused in flight"),
        (use_a_freed_address, "a freed address"),
        (copy_too_much, "wrong size"),
        (upload_pageable_memory, "not in any pinned buffer"),
        (free_in_flight, "freed in flight"),
    ],
)
def test_misused_memory_is_caught(back_end, steps, fault):
    def misuse(gpu):
        driver = open_driver()
        with driver.current(), ExitStack() as stack:
            resources = driver.pinned_memory(8), driver.device_memory(8), driver.stream()
            steps(driver, *map(stack.enter_context, resources))

    assert fault in first_fault(back_end, misuse)


def test_a_result_is_not_there_before_a_synchronisation(driver):
    with (
        driver.current(),
        driver.pinned_memory(8) as up,
        driver.pinned_memory(8) as down,
        driver.device_memory(8) as device,
        driver.stream() as stream,
    ):
        up[:] = 7
        driver.upload(up, device, stream)
        driver.download(device, down, stream)
        assert set(down) == {POISON}
        driver.synchronize_stream(stream)
        assert set(down) == {7}


def test_a_leak_is_caught(back_end):
    kept = []

    def misuse(gpu):
        driver = open_driver()
        with driver.current():
            kept.append(driver.device_memory(8))
            kept[0].__enter__()

    assert "leaked: " in (fault := first_fault(back_end, misuse)) and "device buffer" in fault
    kept[0].__exit__(None, None, None)


def test_a_context_that_is_left_current_is_caught(back_end):
    assert "left current" in first_fault(back_end, lambda gpu: gpu.set_current(True))


def test_a_graph_whose_execution_context_has_changed_is_caught(monkeypatch):
    capture = Ring.capture

    def capture_then_move(ring):
        capture(ring)
        slot = ring._slots[0]
        ring._work(slot.device_input, slot.device_output, ring.work_stream)
        ring._synchronize()

    monkeypatch.setattr(Ring, "capture", capture_then_move)
    assert "context was changed" in first_fault("cuda-bindings", lambda gpu: run_engine())
