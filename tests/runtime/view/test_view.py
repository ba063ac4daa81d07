import cv2
import numpy as np
import pytest

from edgecrack_runtime.arrays import Size, image_size
from edgecrack_runtime.engines import Prediction, predict_masks
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.view import View
from edgecrack_runtime.view.region import Box, Region
from edgecrack_runtime.view.tiles import make_tiles

FOUR_K = Size(3840, 2160)


class Bright:
    """Segments what is bright, moved by `shifts` in turn, and is blind near its border."""

    slots = 2

    def __init__(self, shifts=(0,), blind_px=0):
        self.shifts, self.blind_px, self.seen, self.waiting = shifts, blind_px, [], []

    def submit(self, frame):
        assert len(self.waiting) < self.slots
        mask = np.roll(frame[..., 0] > 127, self.shifts[len(self.seen) % len(self.shifts)], (0, 1))
        if self.blind_px:
            mask = np.pad(mask[(slice(self.blind_px, -self.blind_px),) * 2], self.blind_px)
        self.seen.append(frame)
        self.waiting.append(mask)

    def collect(self):
        return Prediction(self.waiting.pop(0), {"inference": 1.0})


def predict(view, frame, engine=None):
    (mask,) = predict_masks(view.wrap(engine or Bright()), [frame])
    return mask


def test_a_rectangle_crops_the_input_and_measures_in_the_frames_pixels():
    frame, engine = np.zeros((400, 600, 3), np.uint8), Bright()
    frame[50:54] = frame[300:304] = 255
    view = View(Region.parse([0.25, 0.5, 0.75, 1]))
    topology = view.measure(predict(view, frame, engine), image_size(frame))
    assert view.region.box(image_size(frame)) == Box(150, 200, 300, 200)
    assert np.array_equal(engine.seen[0], frame[200:, 150:450])
    assert (topology.components, topology.crack_fraction) == (1, 4 / 200)
    assert topology.length_px == pytest.approx(300, rel=0.02)


def test_a_polygon_masks_the_output_and_never_blanks_the_input():
    frame, engine = np.full((400, 600, 3), 255, np.uint8), Bright()
    view = View(Region.parse([0.5, 0.5, 1, 1, 0, 1]))
    mask = predict(view, frame, engine)
    assert (engine.seen[0] == 255).all() and image_size(mask) == (600, 200)
    assert mask.mean() == pytest.approx(0.5, abs=0.01) and mask[-1, 300] and not mask[0, 0]
    assert view.measure(mask, image_size(frame)).crack_fraction == pytest.approx(1)


def test_any_rectangle_is_whole_and_inside_the_frame():
    random = np.random.default_rng(0)
    for _ in range(200):
        (left, right), (top, bottom) = np.sort(random.uniform(size=(2, 2)))
        frame = Size(*random.integers(1, 300, 2).tolist())
        region = Region.parse([left, top, right, bottom])
        box = region.box(frame)
        assert image_size(np.empty(frame[::-1])[box.slices]) == box.size and min(box.size) > 0
        assert region.polygon_mask(frame) is None


@pytest.mark.parametrize(
    ("numbers", "cause"),
    [
        ([0, 0, 5, 1, 1], "not 5 numbers"),
        ([], "not 0 numbers"),
        ([0, 540, 1920, 1080], "540 is not from 0 to 1"),
        ([0, 0, 1, float("nan")], "nan is not"),
        ([0, 0.5, 1, 0.5], "last two are the larger"),
        ([0, 0, 0.5, 0.5, 1, 1], "one line"),
        ([0.4, 0.5, 0.6, 0.5, 0, 1, 1, 1], "in order"),
    ],
)
def test_a_region_that_makes_no_sense_says_why(numbers, cause):
    with pytest.raises(EdgecrackError, match=cause):
        Region.parse(numbers)


def test_a_concave_or_closed_polygon_is_accepted():
    without_bonnet = [0, 0, 1, 0, 1, 1, 0.5, 0.5, 0, 1]
    for numbers in without_bonnet, [*without_bonnet, 0, 0]:
        assert Region.parse(numbers).polygon_mask(Size(200, 200)).mean() == pytest.approx(
            0.75, abs=0.01
        )


def test_tiles_reassemble_any_image():
    random = np.random.default_rng(0)
    for _ in range(60):
        side = 32 * int(random.integers(1, 9))
        frame = random.integers(0, 256, (*random.integers(1, 600, 2), 3), np.uint8)
        view, engine = View(tile_side=side), Bright()
        assert np.array_equal(predict(view, frame, engine), frame[..., 0] > 127)
        assert set(map(image_size, engine.seen)) == {view.submitted_size(image_size(frame))}


def test_the_work_is_proportional_to_the_pixels():
    def work_per_pixel(size):
        return len(make_tiles(size, 672)) * 672**2 / (size.width * size.height)

    assert all(1 < work_per_pixel(Size(1920 * n, 1080 * n)) < 1.65 for n in range(2, 9))


@pytest.mark.parametrize("end", [(3700, 1000), (3700, 2100), (300, 2100)])
def test_a_crack_of_two_pixels_is_one_piece_though_tiles_disagree_and_miss_their_borders(end):
    frame = np.zeros((*FOUR_K[::-1], 3), np.uint8)
    for beside in (0, 0), ((0, 1) if end[0] > 2000 else (1, 0)):
        cv2.line(frame, np.add((100, 60), beside), np.add(end, beside), (255, 255, 255))
    view = View(tile_side=672)
    mask = predict(view, frame, Bright(shifts=(0, 1), blind_px=40))
    topology = view.measure(mask, FOUR_K)
    assert (topology.components, topology.endpoints) == (1, 2)
    assert topology.length_px == pytest.approx(np.hypot(end[0] - 100, end[1] - 60), rel=0.02)
