import shutil
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest

from edgecrack_runtime.sinks import FrameResult
from edgecrack_runtime.sinks.drawing import draw_cracks, draw_into_planes
from edgecrack_runtime.sinks.video import MAX_BIT_RATE, OverlayVideoSink
from edgecrack_runtime.sources import Frame
from edgecrack_runtime.topology import measure
from edgecrack_runtime.view.region import WHOLE_FRAME, Region
from edgecrack_runtime.yuv import BT601, BT709, BT2020, YuvImage, to_rgb

GREEN = np.full((64, 96, 3), (70, 160, 90), np.uint8)
TINTED_GREEN = (200, 70, 49)
STRIPE = np.zeros((32, 48), np.bool_)
STRIPE[8:16] = True
COLOURS = [(matrix, full) for matrix in (BT601, BT709, BT2020) for full in (False, True)]


def write_overlay(path, pictures, mask, nominal_fps=30):
    with OverlayVideoSink(path, Fraction(nominal_fps)) as sink:
        for index, picture in enumerate(pictures):
            frame = Frame(index, str(index), str(index), Fraction(index, 30), picture)
            sink.write(FrameResult(frame, mask, measure(mask)))
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.mark.parametrize(("matrix", "full_range"), COLOURS)
def test_a_player_shows_the_true_colours_though_the_format_changes(tmp_path, matrix, full_range):
    first = YuvImage.from_rgb(GREEN, matrix, full_range)
    before = [plane.copy() for plane in first.planes]
    ten_bits = replace(first, planes=tuple(4 * each.astype(np.uint16) for each in first.planes))
    pictures = first, ten_bits, GREEN, YuvImage.from_rgb(GREEN, BT709, not full_range)
    shown = write_overlay(tmp_path / "overlay.mp4", pictures, STRIPE)
    assert len(shown) == 4
    for image in shown:
        assert image[24, 40].tolist() == pytest.approx(TINTED_GREEN, abs=4)
        assert image[56, 40].tolist() == pytest.approx(GREEN[0, 0].tolist(), abs=4)
    assert all(map(np.array_equal, first.planes, before)), "the decoder still needs its planes"


@pytest.mark.parametrize("region", [WHOLE_FRAME, Region.parse([0.11, 0.27, 0.9, 1])])
def test_planes_are_drawn_on_where_rgb_is(region):
    image = YuvImage.from_rgb(GREEN)
    luma = image.planes[0].copy()
    draw_into_planes(image, STRIPE, region)
    changed = (draw_cracks(GREEN, STRIPE, region) != GREEN).any(axis=2)
    assert np.array_equal(image.planes[0] != luma, changed)


@pytest.mark.parametrize("row", [20, 21])
def test_a_crack_of_one_pixel_is_red(row):
    image, mask = YuvImage.from_rgb(GREEN), np.zeros(GREEN.shape[:2], np.bool_)
    mask[row] = True
    draw_into_planes(image, mask)
    assert to_rgb(image)[row, 40].tolist() == pytest.approx(TINTED_GREEN, abs=4)


@pytest.mark.parametrize("nominal_fps", [5, 1000])
def test_noise_gets_the_bit_rate_whatever_the_source_declares(tmp_path, nominal_fps):
    noise = np.random.default_rng(0).integers(0, 256, (60, 144, 256, 3), np.uint8)
    assert len(write_overlay(path := tmp_path / "overlay.mp4", noise, STRIPE, nominal_fps)) == 60
    # Two seconds, and up to one for the encoder's buffer.
    assert 1.5 * MAX_BIT_RATE < 8 * path.stat().st_size < 3 * MAX_BIT_RATE


PLAY = """async (data) => {
    const video = Object.assign(document.createElement("video"), {muted: true});
    video.src = URL.createObjectURL(new Blob([Uint8Array.from(data)], {type: "video/mp4"}));
    document.body.append(video);
    await new Promise((done) => { video.onended = video.onerror = done; video.play(); });
    const canvas = document.createElement("canvas").getContext("2d");
    canvas.drawImage(video, 0, 0);
    return [24, 56].flatMap((y) => [...canvas.getImageData(40, y, 1, 1).data.slice(0, 3)]);
}"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_a_browser_shows_the_true_colours(tmp_path):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, shown = browser.new_page(), {}
        for colours in COLOURS:
            pictures = [YuvImage.from_rgb(GREEN, *colours)] * 3
            write_overlay(path := tmp_path / "overlay.mp4", pictures, STRIPE)
            shown[colours] = page.evaluate(PLAY, list(path.read_bytes()))
    assert shown == dict.fromkeys(COLOURS, pytest.approx([*TINTED_GREEN, 70, 160, 90], abs=4))
