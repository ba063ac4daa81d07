import numpy as np
import pytest
from skimage.measure import label

from edgecrack.data.shapes import rasterise
from edgecrack_runtime.arrays import Size

SIZE = Size(240, 220)


def strip(width_px, degrees):
    along = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    across = np.array([-along[1], along[0]]) * width_px / 2
    corners = [(-100, -1), (100, -1), (100, 1), (-100, 1)]
    return np.array([(120.3, 110.2) + a * along + b * across for a, b in corners])


@pytest.mark.parametrize("degrees", range(0, 180, 20))
def test_a_thin_crack_keeps_its_area_and_place(degrees):
    mask = rasterise([strip(3, degrees)], SIZE)
    assert mask.sum() == pytest.approx(600, rel=0.02)
    assert np.argwhere(mask).mean(axis=0) + 0.5 == pytest.approx((110.2, 120.3), abs=0.5)


@pytest.mark.parametrize("width_px", [0, 0.3, 0.7, 0.9, 1.2])
@pytest.mark.parametrize("degrees", [0, 20, 45, 80])
def test_a_hairline_stays_in_one_piece(width_px, degrees):
    assert label(rasterise([strip(width_px, degrees)], SIZE), connectivity=2).max() == 1


def test_overlapping_polygons_do_not_cancel():
    first, second = strip(9, 10), strip(9, 40)[::-1]
    union = rasterise([first], SIZE) | rasterise([second], SIZE)
    assert (rasterise([first, second, first], SIZE) == union).all()


def test_a_polygon_is_cut_at_the_edges_of_the_image():
    corners = np.array([(-5.0, -5), (250, -5), (250, 230), (-5, 230)])
    assert rasterise([corners], SIZE).all()
    assert not rasterise([corners - 300, corners + np.array([300, 0])], SIZE).any()
