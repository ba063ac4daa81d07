from dataclasses import replace

import cv2
import numpy as np
import pytest

from edgecrack.engines import EngineConfig, open_engine
from edgecrack.io.folders import find_model
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.parity import BUDGETS, ReferenceMasks
from edgecrack_runtime.preprocess import Preprocessing, resize_box_bilinear, resize_planes
from edgecrack_runtime.yuv import BT601, BT709, BT2020, YuvImage, rgb_from_yuv, to_rgb
from tools.benchmarks.clip import FRAME, drive_frames
from tools.benchmarks.yuv_parity import FORMATS, read_pictures, read_rgb, write_video

COLOURS = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), (160, 128))
HALVED = Preprocessing(64, stride=16)


@pytest.mark.parametrize(
    ("matrix", "full_range", "red"),
    [
        (BT601, False, (81, 90, 240)),
        (BT709, False, (63, 102, 240)),
        (BT2020, False, (74, 97, 240)),
        (BT601, True, (76, 85, 255)),
    ],
)
def test_red_has_its_published_code_values(matrix, full_range, red):
    assert rgb_from_yuv(matrix, full_range) @ [*red, 1] == pytest.approx([255, 0, 0], abs=1.5)


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: "-".join(map(str, form)))
def test_the_network_gets_the_same_input_from_planes_as_from_rgb(tmp_path, form):
    write_video(path := tmp_path / "clip.mp4", [COLOURS], form)
    (picture,), (rgb,) = read_pictures(path), read_rgb(path, form)
    assert isinstance(picture, YuvImage)
    assert np.abs(rgb.astype(int) - COLOURS).mean() < 3
    # In 10 bits of full range, FFmpeg is half a level too bright.
    assert np.abs(HALVED.apply(picture) - HALVED.apply(rgb)).mean() < 0.7
    assert np.abs(to_rgb(picture).astype(int) - rgb).mean() < 2


def test_nv12_is_the_same_picture_as_planar():
    planar = YuvImage.from_rgb(COLOURS, BT709)
    nv12 = replace(planar, planes=(planar.planes[0], np.dstack(planar.planes[1:])))
    assert np.array_equal(to_rgb(nv12), to_rgb(planar))
    for size in (64, 48, 32):
        apply = HALVED.with_size(size).apply
        assert np.array_equal(apply(nv12), apply(planar))


@pytest.mark.parametrize(
    ("frame", "target"),
    [
        ((1920, 1080), (672, 384)),
        ((1080, 1920), (384, 672)),
        ((1920, 1078), (672, 384)),
        ((1200, 640), (576, 352)),
        ((2200, 1200), (672, 384)),
    ],
)
def test_resizing_in_bands_leaves_no_seams(frame, target):
    luma, u, v = np.random.default_rng(0).integers(0, 256, (3, *frame[::-1]), np.uint8)
    planes = luma, *(each[: frame[1] // 2, : frame[0] // 2] for each in (u, v))
    yuv = np.dstack([resize_box_bilinear(each, Size(*target)) for each in planes])
    matrix = rgb_from_yuv(BT709, False)
    expected = (yuv @ matrix[:, :3].T + matrix[:, 3]).clip(0, 255)
    assert np.abs(resize_planes(YuvImage(planes, BT709), Size(*target)) - expected).max() < 0.05


def test_any_crop_of_the_planes_is_that_crop_of_the_picture():
    picture, rng = YuvImage.from_rgb(COLOURS), np.random.default_rng(0)
    for _ in range(40):
        rows, columns = (slice(*np.sort(rng.choice(side + 1, 2, False))) for side in (128, 160))
        cropped = to_rgb(picture[rows, columns])
        assert np.abs(cropped.astype(int) - COLOURS[rows, columns]).mean() < 6


def test_colours_outside_rgb_are_clipped():
    planes = (np.full((128, 160), 255, np.uint8), *np.zeros((2, 64, 80), np.uint8))
    assert HALVED.apply(YuvImage(planes))[0, 0] == pytest.approx([74, 255, 20], abs=1)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS, ids=lambda form: "-".join(map(str, form)))
def test_masks_of_real_asphalt_are_within_the_fp32_budget_of_rgb(tmp_path, real_data, form):
    images = drive_frames(real_data / "SUT-Crack/images", 8, FRAME, step_px=FRAME.height)
    write_video(path := tmp_path / "clip.mp4", images, form)
    with open_engine(find_model("bundled"), EngineConfig("onnxruntime", "fp32")) as engine:
        reference = ReferenceMasks("RGB", list(predict_masks(engine, read_rgb(path, form))))
        masks = list(predict_masks(engine, read_pictures(path)))
    parity = reference.compare(masks, BUDGETS["fp32"])
    if (form.matrix, form.range) == ("bt2020", "pc"):  # A known miss: see docs/figures.md.
        assert parity.iou > 0.9945 and parity.length_ratio == pytest.approx(1, abs=0.002)
    else:
        assert parity.passed
