import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from edgecrack.io.folders import find_model
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size, image_size
from edgecrack_runtime.engines import NotFiniteError, predict_masks
from edgecrack_runtime.engines.cuda.ring import STREAMING_SLOTS
from edgecrack_runtime.engines.onnxruntime import open_session
from edgecrack_runtime.engines.tensorrt.engine import TensorRtEngine, describe_gpu
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import SQUARE_CUBIC, logits_to_mask
from edgecrack_runtime.yuv import BT709, BT2020, YuvFormat
from tests.doubles.install import fake_gpu
from tests.doubles.network import CARD, dark_boxes
from tests.doubles.pictures import I420, noise_in_yuv
from tests.doubles.tensorrt_api import ACTIVATION_BYTES

NETWORK = dark_boxes()
SESSION = open_session(NETWORK, 1)
USUAL = Size(200, 120)
OTHERS = [Size(*size) for size in ((97, 61), (40, 300), (96, 96), (5, 5), (120, 200))]
DYNAMIC = (1, -1, -1, 3)


def frames_of(*sizes):
    rng = np.random.default_rng(0)
    return [rng.integers(0, 256, (size.height, size.width, 3), np.uint8) for size in sizes]


def on_the_cpu(frame, card=CARD, session=SESSION):
    (logits,) = session.run(None, {"image": card.preprocessing.to_batch(frame)})
    size = card.preprocessing.input_size(image_size(frame))
    return logits_to_mask(logits[0, 0], size, card.threshold)


def assert_right(masks, frames, card=CARD, session=SESSION):
    for mask, frame in zip(masks, frames, strict=True):
        expected = on_the_cpu(frame, card, session)
        assert (mask.dtype, mask.shape) == (expected.dtype, expected.shape)
        assert (mask & expected).sum() >= 0.995 * (mask | expected).sum() > 0


def open_engine(network=NETWORK, card=CARD, streaming=True):
    return TensorRtEngine(network, card, "fp32", streaming)


def run(frames, prepare=USUAL, yuv=None, **settings):
    with open_engine(**settings) as engine:
        if prepare:
            engine.prepare(prepare, yuv)
        return list(predict_masks(engine, frames))


def built(gpu):
    return [build.shape for build in gpu.builds]


@pytest.mark.parametrize("streaming", [True, False])
def test_a_stream_goes_up_raw_and_gives_the_cpus_masks(gpu, back_end, streaming):
    frames = frames_of(*[USUAL] * 8)
    assert_right(run(frames, streaming=streaming), frames)
    assert built(gpu) == [(1, USUAL.height, USUAL.width, 3)]
    if back_end == "cuda-bindings":
        assert gpu.calls.count("cuGraphInstantiate") == (STREAMING_SLOTS if streaming else 1)
        assert gpu.calls.count("cuGraphLaunch") == len(frames)


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_bundled_model_gives_the_cpus_masks(precision):
    model = find_model("bundled")
    onnx = model.read_onnx(precision)
    card = replace(model.card, preprocessing=model.card.preprocessing.with_size(320))
    frames = [render_road(1, size)[0] for size in (Size(640, 384), Size(320, 256))]
    with fake_gpu(), TensorRtEngine(onnx, card, precision, streaming=True) as engine:
        engine.prepare(image_size(frames[0]))
        masks = list(predict_masks(engine, frames))
    session = open_session(onnx, 1)
    for mask, frame in zip(masks, frames, strict=True):
        assert (mask == on_the_cpu(frame, card, session)).mean() > 0.995


@pytest.mark.parametrize("size", [USUAL, Size(201, 131)], ids=str)
def test_planes_go_up_raw_and_one_engine_follows_their_format(gpu, size):
    formats = I420, YuvFormat(BT709, True, True), YuvFormat(BT2020), YuvFormat(interleaved=True)
    frames = [noise_in_yuv(size, yuv, seed) for seed, yuv in enumerate(formats)]
    card = replace(CARD, preprocessing=CARD.preprocessing.with_size(64))
    assert_right(run(frames, size, I420, card=card), frames, card)
    assert built(gpu) == [(1, 1, 1, 2 + sum(plane.size for plane in frames[0].planes))]


def test_planes_that_are_hardly_shrunk_go_up_as_rgb(gpu):
    size = Size(121, 70)
    frames = [noise_in_yuv(size), *frames_of(size)]
    assert_right(run(frames, size, I420), frames)
    assert built(gpu) == [(1, size.height, size.width, 3)]


@pytest.mark.parametrize("prepared_for", [I420, None])
def test_a_stream_may_change_between_rgb_and_yuv(gpu, prepared_for):
    size = Size(200, 130)
    frames = [noise_in_yuv(size), *frames_of(size), noise_in_yuv(Size(300, 200))] * 2
    assert_right(run(frames, size, prepared_for), frames)
    assert built(gpu)[1:] == [DYNAMIC]


def test_ten_bit_planes_go_up_raw_too(gpu):
    size, yuv = Size(200, 130), YuvFormat(bits=10)
    frames = [noise_in_yuv(size, yuv)]
    assert_right(run(frames, size, yuv), frames)
    assert built(gpu) == [(1, 1, 1, 2 + 3 * size.width * size.height)]


def test_logits_overtake_the_frames_in_flight_and_share_their_build(gpu):
    frames = frames_of(*OTHERS[:2])
    with open_engine() as engine:
        engine.submit(frames[0])
        image = CARD.preprocessing.apply(frames[1])
        overtaking = logits_to_mask(engine.logits(image), image_size(image), CARD.threshold)
        assert_right([engine.collect().mask, overtaking], frames)
    assert built(gpu) == [DYNAMIC]


def test_mixed_sizes_share_one_engine(gpu):
    frames = frames_of(*OTHERS, *OTHERS)
    assert_right(run(frames, prepare=None), frames)
    assert built(gpu) == [DYNAMIC]


def test_order_survives_changes_of_size_in_mid_stream(gpu):
    frames = frames_of(USUAL, USUAL, OTHERS[0], USUAL, *OTHERS, *[USUAL] * 4, OTHERS[0])
    assert_right(run(frames), frames)
    assert built(gpu) == [(1, USUAL.height, USUAL.width, 3), DYNAMIC]


def test_a_papers_resize_stays_on_the_cpu(gpu):
    card = replace(CARD, preprocessing=replace(CARD.preprocessing, resize=SQUARE_CUBIC))
    frames = frames_of(USUAL, *OTHERS)
    assert_right(run(frames, card=card), frames, card)
    assert built(gpu) == [DYNAMIC]


def test_a_frame_need_not_be_contiguous(gpu):
    frames = [frame[::-1, :, ::-1] for frame in frames_of(USUAL)]
    assert_right(run(frames), frames)


def test_a_second_start_builds_nothing(gpu):
    frames = frames_of(USUAL, OTHERS[0])
    run(frames)
    assert_right(run(frames), frames)
    assert len(gpu.builds) == 2


def test_a_cached_engine_that_tensorrt_refuses_is_built_again(gpu):
    frames = frames_of(USUAL)
    run(frames)
    loads = gpu.calls.count("deserialize_cuda_engine")
    gpu.fail(lambda _, name: gpu.calls.count(name) == loads + 1 and "deserialize" in name)
    assert_right(run(frames), frames)
    assert len(gpu.builds) == 2


def test_the_weakly_typed_build_is_asked_for(gpu):
    with TensorRtEngine(NETWORK, CARD, "int8", False, weakly_typed=True) as engine:
        engine.prepare(USUAL)
    assert {"FP16", "INT8"} <= gpu.builds[0].flags


def test_any_thread_may_call_and_none_is_left_in_the_context(gpu):
    frames, masks = frames_of(USUAL, OTHERS[0], USUAL), []
    with open_engine() as engine, ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as two:
        engine.prepare(USUAL)
        for frame in frames:
            one.submit(engine.submit, frame).result()
            masks.append(two.submit(engine.collect).result().mask)
            assert not gpu.threads_in_context
    assert_right(masks, frames)


@pytest.mark.parametrize(
    ("version", "failure"),
    [("10.3.0", "refused"), ("11.4.0", "invalidated"), ("1.7.1", "foreseen")],
)
def test_it_carries_on_where_capture_fails(version, failure):
    frames = frames_of(*[USUAL] * 5)
    with fake_gpu(tensorrt=version) as gpu:
        gpu.capture_failure = failure
        assert_right(run(frames), frames)
    assert "cuGraphLaunch" not in gpu.calls


def test_tensorrt_rtx_is_captured_too():
    frames = frames_of(USUAL)
    with fake_gpu(tensorrt="1.7.1") as gpu:
        assert_right(run(frames), frames)
    assert "cuGraphLaunch" in gpu.calls


@pytest.mark.parametrize("prepare", [USUAL, None])
def test_nan_is_an_error_and_not_sound_road(gpu, prepare):
    with pytest.raises(NotFiniteError):
        run(frames_of(USUAL, USUAL), prepare, network=dark_boxes(bias=np.nan))


def test_a_card_that_belies_its_network_cannot_overrun_a_buffer(gpu):
    card = replace(CARD, preprocessing=replace(CARD.preprocessing, output_stride=8))
    with pytest.raises(EdgecrackError, match="card does not describe it"):
        run(frames_of(USUAL), prepare=None, card=card)


def test_stages_and_memory_are_reported(gpu):
    with open_engine() as engine:
        before = gpu.free_bytes()
        engine.prepare(USUAL)
        for frame in frames_of(USUAL, OTHERS[0]):
            engine.submit(frame)
            assert engine.collect().stages_ms.keys() == {"preprocess", "inference"}
        assert engine.gpu_memory_mb() == (before - gpu.free_bytes()) / 1e6
        assert engine.gpu_memory_mb() > 2 * ACTIVATION_BYTES / 1e6


def test_the_identity_names_the_gpu_and_the_library_and_takes_no_memory(gpu):
    assert describe_gpu() == "Test double, compute capability 8.7, TensorRT 10.13.3"
    assert not gpu.resources


@pytest.mark.parametrize("start", [describe_gpu, open_engine])
def test_a_missing_gpu_is_named_before_a_missing_tensorrt(start):
    with fake_gpu(tensorrt=None) as gpu:
        with pytest.raises(EdgecrackError, match="TensorRT is not installed"):
            start()
        gpu.init_error = "CUDA_ERROR_NO_DEVICE"
        with pytest.raises(EdgecrackError, match="finds no GPU"):
            start()


def test_an_engine_that_nobody_closes_is_shut_down_in_order(gpu):
    engine = open_engine()
    engine.prepare(USUAL)
    engine.submit(*frames_of(USUAL))
    del engine
    assert gpu.resources and not gpu.live()


def test_a_dead_gpu_gives_its_first_error_and_one_warning(caplog):
    with fake_gpu() as gpu, open_engine() as engine:
        engine.prepare(USUAL)
        gpu.fail(lambda _, name: not name.startswith("cuCtx"))
        with pytest.raises(EdgecrackError, match="cuMemcpyHtoDAsync"):
            engine.submit(*frames_of(USUAL))
        assert engine.gpu_memory_mb() > 0
    assert len([each for each in caplog.records if each.levelno >= logging.WARNING]) == 1


@pytest.mark.parametrize("interrupted", ["upload", "wait"])
def test_the_engine_is_still_right_after_ctrl_c(gpu, interrupted):
    """As a Segmenter in a notebook must be."""
    names = {
        "upload": ("cuMemcpyHtoDAsync", "memcpy_htod_async"),
        "wait": ("cuEventSynchronize", "synchronize"),
    }
    lost, *frames = frames_of(USUAL, USUAL, USUAL)
    with open_engine(streaming=False) as engine:
        engine.prepare(USUAL)
        gpu.fail(lambda _, name: name in names[interrupted], KeyboardInterrupt())
        with pytest.raises(KeyboardInterrupt):
            list(predict_masks(engine, [lost]))
        gpu.fail(lambda *_: False)
        assert_right(list(predict_masks(engine, frames)), frames)


@pytest.mark.slow
@pytest.mark.parametrize("error", [None, KeyboardInterrupt()], ids=["error", "ctrl-c"])
def test_a_failure_at_any_call_ends_in_order(gpu, error, caplog):
    frames = frames_of(USUAL, OTHERS[0], OTHERS[1], USUAL)

    def scenario(opened):
        with open_engine() as engine:
            opened.append(engine)
            engine.prepare(USUAL)
            masks = list(predict_masks(engine, frames))
            engine.submit(frames[0])  # Left in flight.
            opened.append(len(gpu.calls))
        return masks

    scenario([])  # Fills the cache, so that each turn makes the same calls.
    gpu.calls.clear()
    scenario(marks := [])
    calls, closing_from = gpu.calls.copy(), marks[-1]
    # Until the context is current, `__exit__` can free nothing, and may be called again.
    reaching_the_context = range(closing_from, closing_from + 2)
    survived, expected = set(), KeyboardInterrupt if error else EdgecrackError
    for failing, name in enumerate(calls):
        gpu.calls.clear()
        gpu.resources.clear()
        caplog.clear()
        gpu.fail(lambda index, _, failing=failing: index == failing, error)
        try:
            assert_right(scenario(opened := []), frames)
        except expected:
            if failing in reaching_the_context:
                opened[0].__exit__()
            gpu.require_clean()  # While the traceback still holds its frames.
        else:
            gpu.require_clean()
            if "freed" not in caplog.text:
                survived.add("waiting at the end" if failing >= closing_from else name)
    harmless = {"waiting at the end", "deserialize_cuda_engine", "execute_async_v3"}
    capturing = {"cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphInstantiate"}
    assert survived <= (set() if error else harmless | capturing | {"cuMemcpyDtoDAsync"})
    assert len(calls) > 100
