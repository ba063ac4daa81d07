from concurrent.futures import ThreadPoolExecutor
from itertools import islice, pairwise

import cv2
import numpy as np
import pytest
from skimage.morphology import skeletonize

from edgecrack.synthetic import render_drive, render_road
from edgecrack_runtime.arrays import Size

SIZE = Size(384, 256)


def grey(image):
    return cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)


def grown(mask, radius_px):
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * radius_px + 1,) * 2, np.uint8)) > 0


def crack_brightness_ratio(image, mask):
    return grey(image)[mask].mean() / grey(image)[grown(mask, 5) & ~grown(mask, 2)].mean()


def assert_same(first, second):
    for (image, mask), (other_image, other_mask) in zip(first, second, strict=True):
        assert np.array_equal(image, other_image)
        assert np.array_equal(mask, other_mask)


def test_a_seed_gives_the_same_road_in_any_thread():
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda seed: render_road(seed, SIZE), range(8)))
    assert_same(threaded, [render_road(seed, SIZE) for seed in range(8)])


def test_a_short_drive_is_the_start_of_a_long_one():
    assert_same(render_drive(1, SIZE, 3), islice(render_drive(1, SIZE, 10**12), 3))


@pytest.mark.parametrize("size", [Size(64, 64), Size(67, 301), Size(333, 65), Size(641, 359)])
def test_any_size_has_an_image_and_a_mask_with_cracks(size):
    for image, mask in [*(render_road(seed, size) for seed in range(6)), *render_drive(0, size, 1)]:
        assert (image.shape, image.dtype) == ((size.height, size.width, 3), np.uint8)
        assert (mask.shape, mask.dtype) == ((size.height, size.width), np.bool_)
        assert 0 < mask.mean() < 0.5


@pytest.mark.parametrize("seed", range(24))
def test_cracks_are_long_and_darker_than_their_surroundings(seed):
    image, mask = render_road(seed, SIZE)
    assert skeletonize(mask).sum() >= 300
    assert crack_brightness_ratio(image, mask) < 0.8


@pytest.mark.parametrize("seed", range(8))
def test_an_intact_road_has_no_mask_and_differs_only_where_the_cracks_were(seed):
    image, mask = render_road(seed, SIZE)
    intact, nothing = render_road(seed, SIZE, cracked=False)
    darkened = grey(image) < 0.85 * grey(intact)
    assert not nothing.any()
    assert darkened[mask].mean() > 0.98
    assert grown(mask, 1)[darkened].mean() > 0.99


def test_seeds_vary_in_brightness_and_in_the_amount_of_crack():
    images, masks = zip(*(render_road(seed, SIZE) for seed in range(24)), strict=True)
    assert np.ptp([image.mean() for image in images]) > 60
    assert max(mask.sum() for mask in masks) > 3 * min(mask.sum() for mask in masks)


def test_cracks_move_with_the_road_towards_the_camera():
    rows, columns = np.mgrid[: SIZE.height, : SIZE.width].astype(np.float32)
    for (before, mask_before), (after, mask_after) in pairwise(render_drive(0, SIZE, 4)):
        flow = cv2.calcOpticalFlowFarneback(grey(after), grey(before), None, 0.5, 3, 21, 3, 5, 1, 0)
        moved = cv2.remap(
            mask_before.astype(np.uint8),
            columns + flow[..., 0],
            rows + flow[..., 1],
            cv2.INTER_NEAREST,
        )
        assert np.median(flow[..., 1]) < -1
        assert grown(moved, 1)[mask_after].mean() > 0.9


@pytest.mark.slow
def test_a_drive_shows_cracks_in_every_frame_and_never_jumps():
    # Long enough to pass the place where the road repeats.
    frames = list(render_drive(2, Size(128, 72), 600))
    assert all(mask.sum() > 50 and crack_brightness_ratio(i, mask) < 0.8 for i, mask in frames)
    changes = [cv2.absdiff(before, after).mean() for (before, _), (after, _) in pairwise(frames)]
    assert max(changes) < 2 * np.median(changes)
