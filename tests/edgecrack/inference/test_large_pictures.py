"""Without `--size`, a large picture keeps both its hairlines and its wide cracks."""

import shutil
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

import edgecrack
from edgecrack.engines import backends
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.sinks.video import VideoWriter
from edgecrack_runtime.sources.images import read_image
from edgecrack_runtime.sources.listing import list_images

EXACT = {"engine": "onnxruntime", "precision": "fp32"}
RUN = ("run", "--engine", "onnxruntime", "--precision", "fp32", "--no-reference", "--no-overlay")
FOUR_K = Size(3840, 2160)


@pytest.fixture(scope="module")
def segment():
    with edgecrack.Segmenter(**EXACT) as segmenter:
        yield segmenter


def road(size, *cracks):
    """Each crack is (row, width, grey), and wanders across. Also gives the length of one."""
    random = np.random.default_rng(0)
    grain = random.normal(130, 7, (size.height // 3, size.width // 3)).astype(np.uint8)
    grey = cv2.resize(grain, size)
    columns = np.arange(100, size.width - 100, 40)
    wander = random.normal(0, 9, len(columns)).cumsum()
    for row, width_px, level in cracks:
        line = np.column_stack([columns, row + wander - wander.mean()]).astype(np.int32)
        cv2.polylines(grey, [line], False, level, width_px - 1)
    return np.dstack([grey] * 3), np.hypot(40, np.diff(wander)).sum()


@pytest.mark.parametrize("size", [FOUR_K, Size(6000, 4000)], ids=["4K", "24 MP"])
def test_a_hairline_keeps_its_length_in_a_few_pieces(segment, size):
    image, length_px = road(size, (1000, 2, 85))
    found = segment(image)
    assert found.topology.length_px == pytest.approx(length_px, rel=0.1)
    assert found.topology.components <= 5 and found.mask.shape == image.shape[:2]


def test_the_wide_crack_of_a_close_up_is_whole(segment):
    image, length_px = road(Size(6000, 4000), (2000, 50, 35))
    found, truth = segment(image), image[..., 0] == 35
    assert found.mask[truth].mean() > 0.85 and found.topology.components == 1
    assert found.topology.length_px == pytest.approx(length_px, rel=0.1)


def test_a_wide_crack_does_not_hide_the_hairlines_beside_it(segment):
    image, length_px = road(Size(6000, 4000), (800, 40, 35), (2000, 2, 85), (3000, 2, 85))
    assert segment(image).topology.length_px == pytest.approx(3 * length_px, rel=0.1)


def test_every_source_gives_it_and_a_named_size_is_kept_to(cli):
    image, length_px = road(FOUR_K, (1500, 2, 85))
    Image.fromarray(image).save("a.bmp")
    with closing(VideoWriter(Path("a.mp4"), FOUR_K, Fraction(30))) as writer:
        writer.write(image, Fraction(0))
    for source in (("--images", "a.bmp"), ("--video", "a.mp4")):
        summary = cli.json(*RUN, *source)
        assert summary["topology"]["length_px"] == pytest.approx(length_px, rel=0.1)
        assert summary["input_size"] == [1440, 810]
    lower_half = cli.json(*RUN, "--images", "a.bmp", "--roi", "0,0.5,1,1")
    assert lower_half["topology"]["length_px"] == pytest.approx(length_px, rel=0.1)
    assert cli.json(*RUN, "--images", "a.bmp", "--size", 672)["input_size"] == [672, 384]


def test_the_network_never_gets_more_than_its_size_and_1080p_takes_one_pass(monkeypatch):
    shapes, opened = [], backends.OnnxRuntimeBackend.open

    def open_counting(*arguments):
        engine = opened(*arguments)
        engine.prepare = lambda size: None
        engine.logits = lambda image: shapes.append(image.shape[:2]) or -image[::4, ::4, 0] - 9
        return engine

    monkeypatch.setattr(backends.OnnxRuntimeBackend, "open", open_counting)
    with edgecrack.Segmenter(**EXACT) as segment:
        segment(np.zeros((1080, 1920, 3), np.uint8))
        assert shapes == [(384, 672)]
        random = np.random.default_rng(0)
        for height, width in [(1, 9000), (9000, 2), *random.integers(1, 7000, (8, 2))]:
            shapes.clear()
            mask = segment(np.zeros((height, width, 3), np.uint8)).mask
            assert mask.shape == (height, width) and not mask.any() and np.max(shapes) <= 672
            seen_px = np.prod(shapes, axis=1).sum()
            assert 0.9 * height * width / 9 < seen_px < 3 * height * width / 9 + 2 * 672**2


def test_eval_scores_what_a_run_draws(cli):
    pytest.importorskip("torch")
    image, _ = road(Size(3072, 768), (400, 2, 85))
    for kind in ("images", "masks"):
        Path("set", kind).mkdir(parents=True)
    Image.fromarray(image).save("set/images/a.png")
    cli(*RUN, "--images", "set/images", "--masks", "--out", "out")
    shutil.copy("out/masks/a.png", "set/masks")
    assert edgecrack.evaluate("set", split="all", **EXACT).f1 == 1


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["CracksAndPotholes/test/images", "CrackSC/images"])
def test_nine_1080p_pictures_joined_keep_their_crack_length(real_data, segment, folder):
    files = list_images(real_data / folder)
    pictures = [
        cv2.resize(read_image(file), (1920, 1080)) for file in files[:: len(files) // 9][:9]
    ]
    apart_px = sum(segment(picture).topology.length_px for picture in pictures)
    joined = np.vstack([np.hstack(pictures[row : row + 3]) for row in (0, 3, 6)])
    assert 0.8 * apart_px < segment(joined).topology.length_px < 1.2 * apart_px
