import dataclasses
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.topology import (
    Topology,
    canvas,
    centreline,
    cleaning,
    measure,
    measure_batch,
    strips,
)

SIDE = 260


def plane(x_scale=1.0, y_scale=1.0):
    """Each mask pixel's place in the source, as x + iy, from a point near the middle."""
    y, x = np.mgrid[:SIDE, :SIDE] - SIDE / 2
    return (x + 0.13) * x_scale + 1j * (y + 0.29) * y_scale


PLANE = plane()


def bar(length_px, width_px, degrees, shift_px=0, places=PLANE):
    along = places * np.exp(-1j * np.radians(degrees)) - shift_px
    return (abs(along.real) < length_px / 2) & (abs(along.imag) < width_px / 2)


def ring(radius_px, width_px, places=PLANE):
    return abs(abs(places) - radius_px) < width_px / 2


def star(arms, width_px, degrees):
    """Arms of 100 pixels."""
    return np.any([bar(100, width_px, degrees + 360 * i / arms, 50) for i in range(arms)], axis=0)


def horizontal_crack(width_px):
    """200 pixels long, with its top edge on row 50."""
    mask = np.zeros((120, 240), bool)
    mask[50 : 50 + width_px, 20:220] = True
    return mask


def noise(seed, blur_px):
    field = np.random.default_rng(seed).random((90, 120))
    if blur_px:
        field = cv2.GaussianBlur(field, (0, 0), blur_px)
    return field > np.quantile(field, 0.2 + 0.1 * (seed % 7))


def counts(topology):
    return topology.components, topology.endpoints, topology.junctions, topology.loops


def components_and_holes(mask):
    pieces, _ = cv2.connectedComponents(mask.astype(np.uint8), connectivity=8)
    gaps, _ = cv2.connectedComponents((~np.pad(mask, 1)).astype(np.uint8), connectivity=4)
    return pieces - 1, gaps - 2


def rotated_and_mirrored(mask):
    return [np.rot90(side, turns) for side in (mask, mask[::-1]) for turns in range(4)]


@pytest.mark.parametrize("width_px", [1, 2, 3, 7, 16, 40])
def test_a_straight_crack_has_its_length_and_width_at_every_degree(width_px):
    for degrees in range(180):
        found = measure(bar(200, width_px, degrees))
        assert counts(found) == (1, 2, 0, 0), degrees
        assert found.length_px == pytest.approx(200, rel=0.01), degrees
        # A diagonal bar can only be drawn in steps of 0.71 pixels.
        assert found.mean_width_px == pytest.approx(width_px, abs=0.71), degrees
        assert found.max_width_px == pytest.approx(width_px, abs=1), degrees


@pytest.mark.parametrize("scale", [(1.8, 1), (1, 1.8), (2.85, 2.7)])
@pytest.mark.parametrize("width_px", [4, 20])
def test_a_stretched_mask_is_measured_in_source_pixels(scale, width_px):
    source = Size(round(SIDE * scale[0]), round(SIDE * scale[1]))
    places = plane(*scale)
    for degrees in range(0, 180, 3):
        found = measure(bar(240, width_px, degrees, places=places), source)
        assert found.length_px == pytest.approx(240, rel=0.02), degrees
        assert found.mean_width_px == pytest.approx(width_px, abs=max(scale)), degrees
        assert found.max_width_px == pytest.approx(width_px, abs=max(scale)), degrees
    circle = measure(ring(100, width_px, places), source)
    assert circle.length_px == pytest.approx(200 * np.pi, rel=0.02)


def test_the_widest_crack_is_chosen_in_the_source_not_in_the_mask():
    mask = horizontal_crack(10)
    mask[70:115, 100:108] = True
    assert measure(mask, Size(432, 120)).max_width_px == pytest.approx(8 * 1.8, abs=0.5)


@pytest.mark.parametrize(("radius_px", "width_px"), [(12, 2), (40, 1.5), (40, 10), (100, 25)])
def test_a_ring_is_one_loop_as_long_as_its_circumference(radius_px, width_px):
    found = measure(ring(radius_px, width_px))
    assert counts(found) == (1, 0, 0, 1)
    assert found.length_px == pytest.approx(2 * np.pi * radius_px, rel=0.01)
    assert found.mean_width_px == pytest.approx(width_px, abs=0.3)


@pytest.mark.parametrize(("radius_px", "width_px"), [(30, 3), (40, 10), (100, 2), (100, 20)])
def test_a_half_circle_is_pi_radii_long(radius_px, width_px):
    for radians in range(7):
        found = measure(ring(radius_px, width_px) & ((PLANE * np.exp(1j * radians)).real > 0))
        assert counts(found) == (1, 2, 0, 0)
        assert found.length_px == pytest.approx(np.pi * radius_px, rel=0.02)


@pytest.mark.parametrize("arms", [3, 4])
@pytest.mark.parametrize("width_px", [1.5, 4, 11, 24])
def test_arms_that_meet_at_a_point_make_one_junction(arms, width_px):
    for degrees in range(0, 90, 5):
        found = measure(star(arms, width_px, degrees))
        assert counts(found) == (1, arms, 1, 0), degrees
        assert found.length_px == pytest.approx(100 * arms, rel=0.02), degrees


@pytest.mark.parametrize("width_px", [2, 6, 20])
def test_a_slanted_crossing_is_one_junction(width_px):
    for degrees in range(0, 180, 10):
        mask = bar(220, width_px, degrees) | bar(220, width_px, degrees + 60)
        assert counts(measure(mask)) == (1, 4, 1, 0), degrees


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 3), (5, 4)])
@pytest.mark.parametrize("width_px", [1, 4, 7])
def test_a_grid_has_a_loop_for_each_cell(rows, columns, width_px):
    pitch_px = 50
    y, x = np.mgrid[: rows * pitch_px + width_px, : columns * pitch_px + width_px]
    found = measure(np.pad((x % pitch_px < width_px) | (y % pitch_px < width_px), 3))
    assert counts(found) == (1, 0, (rows + 1) * (columns + 1) - 4, rows * columns)
    sides = rows * (columns + 1) + columns * (rows + 1)
    # The centreline rounds off the four outer corners.
    expected_px = sides * pitch_px
    assert found.length_px == pytest.approx(expected_px, rel=0.02, abs=4 * (1 + width_px / 4))


def test_a_small_loop_with_long_cracks_leaving_it_is_no_pinhole():
    spokes = star(4, 5, 0) & (abs(PLANE) > 15)
    assert counts(measure(ring(15, 5) | spokes)) == (1, 4, 4, 1)


def test_separate_cracks_add_up():
    mask = horizontal_crack(3)
    mask[90:99, 50:150] = True
    found = measure(mask)
    assert counts(found) == (2, 4, 0, 0)
    assert dataclasses.astuple(found)[1:4] == pytest.approx((300, 1500 / 300, 9), rel=0.01)


@pytest.mark.parametrize("shape", [(40, 60), (1, 1), (0, 0)])
def test_an_empty_mask_measures_zero(shape):
    assert measure(np.zeros(shape, bool)) == Topology(0, 0, 0, 0, 0, 0, 0, 0)
    assert centreline(np.zeros(shape, bool)).shape == shape


def test_one_pixel_is_a_speck():
    assert measure(np.ones((1, 1), bool)) == Topology(1, 0, 0, 0, 0, 0, 0, 0)
    assert centreline(np.ones((1, 1), bool)).all()


@pytest.mark.parametrize("shape", [(60, 100), (100, 61), (50, 50), (1, 30), (30, 1)])
def test_a_full_mask_is_one_bar(shape):
    expected = (1, max(shape), min(shape), min(shape), 1, 2, 0, 0)
    assert dataclasses.astuple(measure(np.ones(shape, bool))) == pytest.approx(expected, rel=0.01)


def test_a_disc_is_as_long_and_as_wide_as_its_diameter():
    found = measure(abs(PLANE) < 40)
    assert counts(found) == (1, 2, 0, 0)
    assert (found.length_px, found.max_width_px) == pytest.approx((80, 80), abs=1.5)


@pytest.mark.parametrize("degrees", [0, 10, 30, 45, 70, 90])
def test_a_crack_that_crosses_the_frame_ends_at_its_border(degrees):
    found = measure(bar(1000, 6, degrees))
    across_px = SIDE / max(np.cos(np.radians(degrees)), np.sin(np.radians(degrees)))
    assert counts(found) == (1, 2, 0, 0)
    assert found.length_px == pytest.approx(across_px, rel=0.02)


def test_specks_and_pinholes_change_only_the_crack_fraction():
    mask = horizontal_crack(9)
    mask[10:15, 10:15] = mask[0, 0] = mask[100:103, 100:103] = True
    mask[101, 101] = mask[54, 60] = mask[52:57, 100:105] = False
    assert measure(mask) == dataclasses.replace(
        measure(horizontal_crack(9)), crack_fraction=mask.mean()
    )


@pytest.mark.parametrize(("length_px", "components"), [(5, 0), (6, 1)])
def test_a_speck_is_at_most_five_pixels_across(length_px, components):
    assert measure(np.pad(np.ones((1, length_px), bool), 4)).components == components


@pytest.mark.parametrize(
    ("width_px", "hole_px", "loops"), [(10, 5, 0), (10, 6, 1), (40, 10, 0), (40, 16, 1)]
)
def test_a_hole_is_a_loop_if_it_is_larger_than_a_speck_and_than_its_walls(width_px, hole_px, loops):
    mask = horizontal_crack(width_px)
    top = 50 + (width_px - hole_px) // 2
    mask[top : top + hole_px, 100 : 100 + hole_px] = False
    assert measure(mask).loops == loops


@pytest.mark.parametrize("width_px", [3, 8, 20])
@pytest.mark.parametrize(("widths", "expected"), [(0.9, (1, 2, 0, 0)), (2, (1, 3, 1, 0))])
def test_a_side_branch_counts_if_it_is_longer_than_the_crack_is_wide(width_px, widths, expected):
    mask = horizontal_crack(width_px)
    mask[50 - int(widths * width_px) : 50, 120:123] = True
    for variant in rotated_and_mirrored(mask):
        assert counts(measure(variant)) == expected


@pytest.mark.parametrize("seed", range(8))
def test_a_ragged_edge_adds_no_branches(seed):
    random = np.random.default_rng(seed)
    degrees = random.uniform(0, 180)
    fringe = bar(200, 12, degrees) & (random.random(PLANE.shape) < 0.5)
    found = measure(bar(200, 10, degrees) | fringe)
    assert counts(found) == (1, 2, 0, 0)
    assert found.length_px == pytest.approx(200, rel=0.03)


@pytest.mark.parametrize("seed", range(20))
def test_rotating_or_mirroring_keeps_counts_and_length(seed):
    random = np.random.default_rng(seed)
    width_px, degrees = random.uniform(1.5, 12), random.uniform(0, 360)
    mask = star(random.integers(1, 5), width_px, degrees)
    if seed % 2:
        mask |= ring(random.uniform(40, 60), width_px)
    first, *others = map(measure, rotated_and_mirrored(mask))
    for other in others:
        assert counts(other) == counts(first)
        assert other.length_px == pytest.approx(first.length_px, rel=0.02)
        assert other.max_width_px == pytest.approx(first.max_width_px, abs=1.5)


@pytest.mark.parametrize("seed", range(20))
def test_rotating_or_mirroring_keeps_the_length_of_random_cracks_within_5_percent(seed):
    random, mask = np.random.default_rng(seed), np.zeros((SIDE, SIDE), np.uint8)
    for _ in range(random.integers(1, 7)):
        headings = random.uniform(0, 7) + np.cumsum(random.normal(0, 0.4, 40))
        path = np.cumsum(5 * np.column_stack([np.cos(headings), np.sin(headings)]), axis=0)
        path += random.uniform(60, 200, 2)
        cv2.polylines(mask, [path.astype(np.int32)], False, 1, int(random.integers(1, 9)))
    first, *others = (measure(each).length_px for each in rotated_and_mirrored(mask > 0))
    assert others == pytest.approx([first] * 7, rel=0.05)


@pytest.mark.parametrize("blur_px", [0, 1, 3])
@pytest.mark.parametrize("seed", range(7))
def test_noise_gives_valid_measures(seed, blur_px):
    mask = noise(seed, blur_px)
    found = measure(mask)
    pieces, holes = components_and_holes(mask)
    assert found.crack_fraction == mask.mean()
    assert 0 < found.components <= pieces
    assert 0 <= found.loops <= holes
    assert 0 < found.mean_width_px <= found.max_width_px < min(mask.shape) + 1
    assert [type(value) for value in dataclasses.astuple(found)] == [float] * 4 + [int] * 4


@pytest.mark.parametrize("blur_px", [0, 1, 3])
@pytest.mark.parametrize("seed", range(7))
def test_the_centreline_lies_in_the_mask_and_keeps_its_components_and_holes(seed, blur_px):
    mask = noise(seed, blur_px)
    line = centreline(mask)
    assert not (line & ~mask).any()
    assert components_and_holes(line) == components_and_holes(mask)
    assert np.array_equal(centreline(line), line)


@pytest.mark.parametrize("blur_px", [0, 1, 3])
def test_the_centreline_is_what_another_implementation_of_guo_hall_gives(blur_px):
    morphology = pytest.importorskip("skimage.morphology")
    for seed in range(7):
        mask = noise(seed, blur_px)
        assert np.array_equal(centreline(mask), morphology.thin(mask))


def test_the_centreline_of_a_bar_is_its_middle_row():
    rows, _ = np.nonzero(centreline(horizontal_crack(7)))
    assert set(rows) == {53}


def test_a_mask_is_only_read_however_it_is_stored():
    mask = noise(3, 1)
    mask.flags.writeable = False
    from_pillow = np.asarray(Image.fromarray(mask.astype(np.uint8) * 255).convert("1"))
    for stored in np.asfortranarray(mask), from_pillow, mask.astype(np.uint8) * 255:
        assert measure(stored) == measure(mask)
        assert np.array_equal(centreline(stored), centreline(mask))


def test_a_colour_image_or_an_empty_source_is_refused():
    with pytest.raises(ValueError, match=r"\(8, 8, 3\)"):
        measure(np.ones((8, 8, 3), bool))
    with pytest.raises(ValueError, match="width=0"):
        measure(horizontal_crack(3), Size(0, 10))


def test_threads_get_the_same_results():
    masks = [noise(seed, 2) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(measure, masks)) == [measure(mask) for mask in masks]


def test_importing_loads_nothing_heavy():
    script = "import sys, edgecrack_runtime.topology; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "scipy", "skimage"} & set(loaded)


@pytest.mark.parametrize("seed", range(12))
def test_cropping_away_empty_rows_and_columns_changes_no_measure(seed, monkeypatch):
    mask = noise(seed, blur_px=seed % 3)
    random = np.random.default_rng(seed)
    for axis in (0, 1):
        cuts = random.integers(mask.shape[axis], size=6).repeat([1, 2, 3, 4, 9, 40])
        mask = np.insert(mask, cuts, False, axis)
    squeezed, thinned = measure(mask, Size(1920, 1080)), centreline(mask)
    monkeypatch.setattr(canvas, "_lines_to_keep", lambda lines: np.arange(len(lines)))
    whole = measure(mask, Size(1920, 1080))
    assert dataclasses.astuple(squeezed) == pytest.approx(dataclasses.astuple(whole), rel=1e-3)
    assert np.array_equal(thinned, centreline(mask))


def scattered_cracks(seed, widest_px):
    """A few cracks on a canvas that is mostly empty, even after cropping."""
    random, mask = np.random.default_rng(seed), np.zeros((300, 500), np.uint8)
    cv2.line(mask, (0, 299), (499, 0), 1, 2)
    for _ in range(3):
        start = random.integers(0, 300, 2)
        stop = start + random.integers(-40, 40, 2)
        cv2.line(mask, start.tolist(), stop.tolist(), 1, widest_px)
    return mask > 0


@pytest.mark.parametrize("widest_px", [2, 9, 14, 16, 18, 40])
def test_distances_in_strips_are_those_of_the_whole_canvas(widest_px):
    cropped, _, _ = canvas.crop(scattered_cracks(widest_px, widest_px))
    expected_px = cv2.distanceTransform(cropped, cv2.DIST_L2, cv2.DIST_MASK_5)
    y, x = np.nonzero(cropped)
    found_px, (peak,), (peak_px,) = strips.Strips(cropped).distances_px(x, y, np.array([0]))
    np.testing.assert_allclose(found_px, expected_px[y, x], rtol=1e-6)
    at_peak_px = expected_px[int(peak.imag), int(peak.real)]
    assert (peak_px, at_peak_px) == pytest.approx([expected_px.max()] * 2)


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_gives_each_mask_the_measures_that_it_has_alone(seed):
    empty = np.zeros((300, 500), bool)
    speck, rings, dense = empty.copy(), empty.copy(), empty.copy()
    speck[0, :3] = True
    rings[:, :300] = np.isin(np.hypot(*np.ogrid[-150:150, -150:150]) // 4, (9, 37))
    texture = noise(seed, seed % 2)
    dense[-len(texture) :, : texture.shape[1]] = texture
    masks = [empty, speck, rings, dense, *(scattered_cracks(seed, px) for px in (2, 9, 40))]
    np.random.default_rng(seed).shuffle(masks)
    alone = [measure(mask, Size(1920, 1080)) for mask in masks]
    assert measure_batch(masks, Size(1920, 1080)) == alone
    assert measure_batch([speck, empty, speck]) == [measure(speck), measure(empty), measure(speck)]


def test_a_batch_of_mixed_sizes_is_refused():
    with pytest.raises(ValueError, match="one shape"):
        measure_batch([np.ones((8, 8), bool), np.ones((8, 9), bool)])


@pytest.mark.parametrize("windows_as_integer", [0, 10**9])
@pytest.mark.parametrize("seed", range(3))
def test_blobs_that_take_many_rounds_thin_as_in_another_implementation(
    seed, windows_as_integer, monkeypatch
):
    morphology = pytest.importorskip("skimage.morphology")
    monkeypatch.setattr(strips, "_WINDOWS_AS_INTEGER", windows_as_integer)
    mask = noise(seed, 12) ^ (noise(6, 2) & (np.arange(120) < 30))
    assert np.array_equal(centreline(mask), morphology.thin(mask))


@pytest.mark.parametrize("blur_px", [0, 1])
@pytest.mark.parametrize("seed", range(7))
def test_the_short_cut_for_noise_changes_no_measure(seed, blur_px, monkeypatch):
    monkeypatch.setattr(cleaning, "_NOISY_SHARE", -1)
    short = measure(noise(seed, blur_px))
    monkeypatch.setattr(cleaning, "_NOISY_SHARE", 2)
    assert short == measure(noise(seed, blur_px))


def test_rings_are_counted_beside_branched_cracks():
    mask = np.hstack([ring(40, 3) | ring(90, 5), star(3, 4, 10), ring(50, 4) | bar(200, 4, 0)])
    assert counts(measure(mask)) == (4, 5, 3, 4)


def test_a_ray_measures_up_to_its_own_limit_and_stops_soon_after():
    rays = canvas.Rays(np.pad(np.ones((3, 500), np.uint8), 1))
    origins, east = np.full(3, 1 + 2j, np.complex64), np.ones(3, np.complex64)
    near_px, far_px, whole_px = rays.cast(origins, east, np.float32([20, 100, 600]))
    assert 20 <= near_px < 50
    assert 100 <= far_px < 130
    assert whole_px == pytest.approx(499.5, abs=0.01)
