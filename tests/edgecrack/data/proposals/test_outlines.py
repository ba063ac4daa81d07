import cv2
import numpy as np
import pytest

from edgecrack.data.proposals.outlines import MAX_VERTICES, outline_cracks
from edgecrack.data.shapes import rasterise
from edgecrack_runtime.arrays import image_size


def pieces_and_holes(mask):
    road = np.pad(~mask, 1, constant_values=True).view(np.uint8)
    return (
        cv2.connectedComponents(mask.view(np.uint8))[0] - 1,
        cv2.connectedComponents(road, connectivity=4)[0] - 2,
    )


def round_trip(mask, scale=1):
    polygons = outline_cracks(mask, scale)
    for points in polygons:
        assert 3 <= len(points) <= MAX_VERTICES and not (points % 1).any()
        assert (points >= 0).all() and (points <= image_size(mask)).all()
    drawn = rasterise(polygons, image_size(mask))
    return polygons, drawn, (drawn & mask).sum() / max(1, (drawn | mask).sum())


@pytest.mark.parametrize("width_px", [1, 2, 5])
@pytest.mark.parametrize("degrees", [0, 20, 45, 90])
def test_a_straight_crack_is_one_unbroken_polygon_of_its_own_width(width_px, degrees):
    y, x = np.mgrid[-50:50, -50:50]
    across = x * np.sin(np.radians(degrees)) - y * np.cos(np.radians(degrees))
    mask = np.abs(across - 0.25) < width_px / 2
    _, drawn, iou = round_trip(mask)
    assert pieces_and_holes(drawn) == (1, 0)
    assert iou > 0.8 if width_px > 1 else drawn[mask].mean() > 0.8


@pytest.mark.parametrize("seed", range(6))
def test_alligator_cracking_keeps_every_loop_and_the_road_inside(seed):
    rng, canvas = np.random.default_rng(seed), np.zeros((200, 260), np.uint8)
    knots = (np.mgrid[25:260:52, 25:200:50].T + rng.uniform(-12, 12, (4, 5, 2))).astype(np.int32)
    cv2.polylines(canvas, [*knots, *knots.transpose(1, 0, 2).copy()], False, 1, 2 + seed % 3)
    _, drawn, iou = round_trip(canvas > 0, scale=1 + seed % 2)
    assert pieces_and_holes(drawn) == (1, 12) and iou > 0.85


def test_a_crack_inside_a_loop_survives_and_specks_do_not():
    canvas = np.zeros((120, 120), np.uint8)
    cv2.circle(canvas, (60, 60), 50, 1, 5)
    canvas[58:62, 40:80] = canvas[2:4, 2:4] = 1
    canvas[60, 10] = 0
    polygons, drawn, _ = round_trip(canvas > 0)
    assert pieces_and_holes(drawn) == (2, 1) and len(polygons) == 3


def test_an_empty_and_a_full_mask():
    assert outline_cracks(np.zeros((9, 7), bool), 1) == []
    (polygon,), _, iou = round_trip(np.ones((9, 7), bool))
    assert (len(polygon), iou) == (4, 1)
