"""The model here is a stand-in, so that its uncertainty is known."""

import cv2
import numpy as np
import pytest

from edgecrack.data.proposals import selection
from edgecrack.data.proposals.appearance import uncertainty
from edgecrack.data.proposals.selection import FrameSelector
from edgecrack_runtime.card import Architecture, Card
from edgecrack_runtime.preprocess import Preprocessing
from edgecrack_runtime.sources import Frame

CARD = Card(Architecture("rift-e", {}), Preprocessing(128), threshold=0.5)


def place(seed, grey=120):
    noise = np.random.default_rng(seed).normal(0, 20, (96, 128))
    texture = noise / 2 + 2 * cv2.GaussianBlur(noise, (0, 0), 1.5)
    return np.dstack([(grey + texture).clip(0, 255).astype(np.uint8)] * 3)


def selector_with(images, count, unsure=(), labelled=()):
    def predict(image):
        return np.full((96, 128), 0.4 if any(image is each for each in unsure) else 0.01, "f4")

    selector = FrameSelector(CARD, predict, count)
    for image in labelled:
        selector.avoid(Frame(-1000, "", "", None, image))
    for index, image in enumerate(images):
        selector.add(Frame(index, "", "", None, image))
    return selector


def choose(*arguments, **options):
    return [each.index for each in selector_with(*arguments, **options).select()]


def test_the_edges_of_a_sure_crack_are_no_uncertainty_and_a_faint_crack_is():
    sure, faint = np.zeros((2, 50, 100), np.float32)
    sure[20:25] = np.array([0.3, 0.99, 0.99, 0.99, 0.3])[:, None]
    faint[20] = 0.3
    assert (uncertainty(sure, 0.3), uncertainty(faint, 0.3)) == pytest.approx((0, 1 / 50))


def test_the_frame_that_the_model_is_unsure_of_comes_first():
    images = [place(seed) for seed in range(8)]
    assert choose(images, 1, unsure=[images[5]]) == [5]


def test_a_rare_kind_of_road_is_chosen_although_the_model_is_sure_of_it():
    images = [place(seed, 200 if seed == 7 else 90) for seed in range(12)]
    assert 7 in choose(images, 3, unsure=images[:6])


def test_blank_and_blurred_frames_are_left_out_however_unsure_the_model_is():
    clock = np.full((96, 128, 3), 255, np.uint8)
    clock[:4, :20] = 0
    bad = [place(0) // 20, clock, cv2.blur(place(1), (9, 1)), cv2.GaussianBlur(place(2), (0, 0), 2)]
    selector = selector_with([*bad, *map(place, range(3, 9))], 10, unsure=bad)
    assert [each.index for each in selector.select()] == [4, 5, 6, 7, 8, 9]
    assert selector.skipped == {"blank": 2, "blurred": 2, "repeated": 0}


@pytest.mark.parametrize("disturbance", ["noise", "shake", "traffic"])
def test_a_standing_vehicle_gives_one_frame(disturbance):
    rng, standing = np.random.default_rng(0), []
    for number in range(15):
        image = place(99) * rng.uniform(0.9, 1.1) + rng.normal(0, 2, (96, 128, 1))
        if disturbance == "shake":
            image = np.roll(image, rng.integers(-4, 5, 2), (0, 1))
        if disturbance == "traffic":
            image[36:58, 6 * number : 6 * number + 30] = rng.uniform(0, 255, (22, 30, 3))
        standing.append(image.clip(0, 255).astype(np.uint8))
    chosen = choose([*map(place, range(3)), *standing, *map(place, range(3, 6))], 12, standing)
    assert len(chosen) == 7 and sum(3 <= index < 18 for index in chosen) == 1


def test_a_bonnet_that_fills_most_of_the_view_makes_no_copies():
    images = [np.vstack([place(seed)[:36], place(99)[36:]]) for seed in range(6)]
    assert choose(images, 6) == list(range(6))


def test_of_a_repeated_view_the_one_in_focus_is_taken():
    assert choose([cv2.GaussianBlur(place(0), (0, 0), 0.6), place(0), place(0)], 3) == [1]


def test_a_place_that_is_labelled_already_is_not_proposed_again():
    images = [place(seed) for seed in range(4)]
    assert choose(images, 4, unsure=images[1:2], labelled=[place(1)]) == [0, 2, 3]


def test_the_pool_stays_bounded_and_keeps_an_early_frame_that_matters(monkeypatch):
    monkeypatch.setattr(selection, "MIN_POOL", 8)
    images = [place(seed) for seed in range(60)]
    selector = selector_with(images, 2, unsure=[images[3]])
    assert len(selector.pool) <= 16 and 3 in [each.index for each in selector.select()]
