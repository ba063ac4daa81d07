from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from edgecrack.io.folders import find_model
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size, image_size
from edgecrack_runtime.engines import NOT_FINITE
from edgecrack_runtime.engines.onnxruntime import open_session
from edgecrack_runtime.engines.tensorrt.wrapper import pack_yuv, wrap
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import BUDGETS, ReferenceMasks
from edgecrack_runtime.preprocess import SQUARE_CUBIC, Preprocessing, logits_to_mask
from edgecrack_runtime.yuv import BT601, BT709, BT2020, YuvFormat, YuvImage
from tests.doubles.pictures import noise_in_yuv

SIZES = [Size(1280, 720), Size(1920, 1080), Size(3840, 2160), Size(1531, 2047)]


@pytest.fixture(scope="module")
def model():
    return find_model("bundled")


@pytest.fixture(scope="module")
def roads():
    return [render_road(seed, Size(960, 540))[0] for seed in range(3)]


def with_grain(road, size):
    """Rendering at 4K is slow. The grain makes every pixel of a box count."""
    frame = cv2.resize(road, size)
    return cv2.add(frame, np.random.default_rng(0).integers(0, 12, frame.shape, np.uint8))


def parity_with_the_cpu(model, card, frames, masks):
    session, expected = open_session(model.read_onnx("fp32")), []
    for frame in frames:
        (logits,) = session.run(None, {"image": card.preprocessing.to_batch(frame)})
        size = card.preprocessing.input_size(image_size(frame))
        expected.append(logits_to_mask(logits[0, 0], size, card.threshold))
    assert all(mask.dtype == np.uint8 and mask.shape[:2] == (1, 1) for mask in masks)
    assert set(np.unique(np.concatenate(masks, axis=None))) == {0, 1}
    return ReferenceMasks("cpu", expected).compare(
        [mask[0, 0] == 1 for mask in masks], BUDGETS["fp32"]
    )


def red_as_logits():
    """A network whose logits are the red of every fourth pixel."""
    corners = {"starts": [0, 0, 0], "ends": [1, 9999, 9999], "axes": [1, 2, 3], "steps": [1, 4, 4]}
    graph = helper.make_graph(
        [helper.make_node("Slice", ["image", *corners], ["logits"])],
        "red",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["n", 3, "h", "w"])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["n", 1, "y", "x"])],
        [helper.make_tensor(name, TensorProto.INT64, [3], each) for name, each in corners.items()],
    )
    opsets = [helper.make_opsetid("", 18)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_a_raw_frame_gives_the_mask_of_the_cpu_path(model, roads, size):
    frames = [with_grain(road, size) for road in roads]
    session = open_session(wrap(model.read_onnx("fp32"), model.card, size))
    masks = [session.run(["mask"], {"frame": frame[None]})[0] for frame in frames]
    parity = parity_with_the_cpu(model, model.card, frames, masks)
    assert parity.passed, parity


@pytest.mark.parametrize("resize", ["box-bilinear", SQUARE_CUBIC])
def test_one_dynamic_graph_serves_frames_of_any_size(model, roads, resize):
    card = replace(model.card, preprocessing=replace(model.card.preprocessing, resize=resize))
    frames = [roads[0], roads[1][:333, :250], roads[2].transpose(1, 0, 2).copy()]
    session = open_session(wrap(model.read_onnx("fp32"), card, None))
    bare = open_session(model.read_onnx("fp32"))
    for frame in frames:
        (found,) = session.run(["logits"], {"frame": card.preprocessing.apply(frame)[None]})
        (expected,) = bare.run(None, {"image": card.preprocessing.to_batch(frame)})
        np.testing.assert_allclose(found, expected, atol=1e-3)


def packed(frame):
    content = b"".join(each.tobytes() for each in pack_yuv(frame))
    return np.frombuffer(content, np.uint8)[None, None, None]


@pytest.mark.slow
def test_a_yuv_frame_gives_the_mask_of_the_cpu_path(model, roads):
    frames = [YuvImage.from_rgb(with_grain(road, SIZES[1]), BT709) for road in roads]
    session = open_session(wrap(model.read_onnx("fp32"), model.card, SIZES[1], yuv_bits=8))
    masks = [session.run(["mask"], {"frame": packed(frame)})[0] for frame in frames]
    parity = parity_with_the_cpu(model, model.card, frames, masks)
    assert parity.passed, parity


@pytest.mark.parametrize("factor", [2, 3, 4, 5, 6, 9])
@pytest.mark.parametrize(("spare", "bits"), [((0, 0), 8), ((37, 23), 8), ((1, 2), 10)], ids=str)
def test_one_graph_gives_the_cpus_pixels_for_every_layout_matrix_and_range(
    model, factor, spare, bits
):
    card = replace(model.card, preprocessing=Preprocessing(64))
    size = Size(64 * factor + spare[0], 64 * factor + spare[1])
    graph = onnx.load_from_string(wrap(red_as_logits(), card, size, yuv_bits=bits))
    graph.graph.output.append(helper.make_tensor_value_info("image", TensorProto.FLOAT, None))
    session = open_session(graph.SerializeToString(), 1)
    for yuv in product((BT601, BT709, BT2020), (False, True), (False, True)):
        frame = noise_in_yuv(size, YuvFormat(*yuv, bits))
        (image,) = session.run(["image"], {"frame": packed(frame)})
        assert np.abs(image - card.preprocessing.to_batch(frame)).max() < 0.01


@pytest.mark.parametrize("factor", [1, 2, 3, 4, 5, 6, 10, 15, 22])
@pytest.mark.parametrize("spare", [(0, 0), (37, 23)], ids=["whole", "ragged"])
def test_the_network_sees_the_pixels_that_opencv_gives(model, factor, spare):
    card = replace(model.card, preprocessing=Preprocessing(64))
    size = Size(64 * factor + spare[0], 64 * factor + spare[1])
    frame = np.random.default_rng(factor).integers(0, 256, (size.height, size.width, 3), np.uint8)
    graph = onnx.load_from_string(wrap(red_as_logits(), card, size))
    graph.graph.output.append(helper.make_tensor_value_info("image", TensorProto.FLOAT, None))
    (image,) = open_session(graph.SerializeToString()).run(["image"], {"frame": frame[None]})
    # One box rounded the other way would move some pixel by a quarter of a level or more.
    assert np.abs(image - card.preprocessing.to_batch(frame)).max() < 0.01


def mask_of(logits, card):
    """Through a network that gives these 8×16 logits whatever the image."""
    network = onnx.load_from_string(red_as_logits())
    network.graph.node[0].output[0] = "red"
    network.graph.node.append(helper.make_node("Add", ["red", "given"], ["logits"]))
    network.graph.initializer.append(numpy_helper.from_array(logits, "given"))
    graph = wrap(network.SerializeToString(), card, Size(64, 32))
    return open_session(graph).run(None, {"frame": np.zeros((1, 32, 64, 3), np.uint8)})[0]


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.9])
def test_logits_are_enlarged_and_then_cut_at_the_threshold_of_the_card(model, threshold):
    logits = np.random.default_rng(0).normal(0, 3, (8, 16)).astype(np.float32)
    mask = mask_of(logits, replace(model.card, threshold=threshold))
    assert (mask[0, 0] == logits_to_mask(logits, Size(64, 32), threshold)).all()


@pytest.mark.parametrize("logit", [np.nan, np.inf, -np.inf])
def test_a_logit_that_is_not_finite_is_neither_road_nor_crack(model, logit):
    logits = np.full((8, 16), -1e30, np.float32)
    logits[4:], logits[2, 2] = 1e30, logit
    mask = mask_of(logits, model.card)
    assert (mask[0, 0, 8:12, 8:12] == NOT_FINITE).all()
    assert (mask[0, 0, :12, 20:] == 0).all()
    assert (mask[0, 0, 20:] == 1).all()


@pytest.mark.parametrize(("size", "yuv"), [(None, None), (SIZES[1], None), (SIZES[1], 10)], ids=str)
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_all_that_is_added_to_a_file_is_valid_and_none_of_it_is_fp16(model, precision, size, yuv):
    graph = onnx.load_from_string(wrap(model.read_onnx(precision), model.card, size, yuv_bits=yuv))
    onnx.checker.check_model(graph, full_check=True)
    own = {
        o for n in onnx.load_from_string(model.read_onnx(precision)).graph.node for o in n.output
    }
    values = onnx.shape_inference.infer_shapes(graph).graph.value_info
    types = {each.type.tensor_type.elem_type for each in values if each.name not in own}
    assert TensorProto.FLOAT in types
    assert TensorProto.FLOAT16 not in types


def test_the_resize_of_a_paper_is_never_replaced_by_ours(model):
    card = replace(model.card, preprocessing=Preprocessing(512, SQUARE_CUBIC))
    with pytest.raises(ValueError, match="CPU only"):
        wrap(model.read_onnx("fp32"), card, Size(1280, 720))


@pytest.mark.parametrize("content", [b"", b"<html></html>", red_as_logits()[:60]])
def test_what_is_not_one_of_our_files_is_refused(model, content):
    with pytest.raises(EdgecrackError, match="not an ONNX file from `image` to `logits`"):
        wrap(content, model.card, None)
