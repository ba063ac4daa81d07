import cv2
import numpy as np
import pytest

from edgecrack.surveying.cracks.classification import CrackType, Thresholds
from edgecrack.surveying.cracks.measuring import CrackMeasurer
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.mosaic.stitching import Mosaic
from edgecrack.surveying.report.totals import SectionTotals

DEFAULTS = Thresholds()


def measure_stretches(
    lines, cell_m=0.01, size_m=(3, 8), thresholds=DEFAULTS, section_m=100, width_m=0.02
):
    """A line is its corners: metres from the left + i·metres along. Masks are always 3 px wide."""
    columns, rows = (round(side_m / cell_m) for side_m in size_m)
    mask, image = np.zeros((rows, columns), np.uint8), np.full((rows, columns, 3), 150, np.uint8)
    for line in map(np.array, lines):
        path = np.rint((np.column_stack([line.real, line.imag]) / cell_m - 0.5) * 16).astype(
            np.int32
        )
        cv2.polylines(mask, [path], False, 1, 2, shift=4)
        left = round((line[0].real - width_m / 2) / cell_m)
        image[:, left : left + round(width_m / cell_m)] = 40
    road = Mosaic(
        image, mask > 0, 0 * mask, np.full(rows, cell_m, np.float32), np.arange(rows + 1) * cell_m
    )
    measurer = CrackMeasurer(Grid(-1.5, 0, cell_m, columns, rows), thresholds, section_m)
    parts = [road.rows(first, first + 77) for first in range(0, rows, 77)]
    return [stretch for part in (*parts, None) for stretch in measurer.add(part)]


def measure_section(lines, thresholds=DEFAULTS, **options):
    totals = SectionTotals(Grid(-1.5, 0, 0.01, 300, 1), thresholds, 0, resolves_width=True)
    for stretch in measure_stretches(lines, thresholds=thresholds, **options):
        totals.add(stretch)
    return totals.row(1, 8)


def lengths_by_type(lines, **options):
    row = measure_section(lines, **options)
    return pytest.approx((row.longitudinal_m, row.transverse_m, row.pattern_m), rel=0.03, abs=0.05)


@pytest.mark.parametrize(
    ("degrees", "kinds"),
    [
        (0, (2, 0, 0)),
        (-18, (2, 0, 0)),
        (23, (0, 0, 2)),
        (45, (0, 0, 2)),
        (-67, (0, 0, 2)),
        (72, (0, 2, 0)),
        (90, (0, 2, 0)),
    ],
)
def test_a_crack_is_classified_by_its_direction(degrees, kinds):
    half = 1j * np.exp(1j * np.radians(degrees))
    assert lengths_by_type([[1.5 + 4j - half, 1.5 + 4j + half]]) == kinds


def test_an_agency_may_set_its_own_angles():
    assert lengths_by_type([[1 + 2j, 2.2 + 3.6j]], thresholds=Thresholds(longitudinal_deg=45)) == (
        2,
        0,
        0,
    )


def test_cracks_that_cross_or_turn_a_corner_keep_their_kinds():
    assert lengths_by_type([[1.5 + 1j, 1.5 + 7j], [0.5 + 3j, 2.5 + 3j]]) == (6, 2, 0)
    assert lengths_by_type([[0.5 + 1j, 0.5 + 6j, 2.5 + 6j]]) == (5, 2, 0)


def test_a_crack_that_wanders_is_judged_by_its_ends():
    zigzag = [1.5 + 0.3 * (n % 2) + 0.4j * (n + 2) for n in range(11)]
    assert lengths_by_type([zigzag]) == (5, 0, 0)


def test_dashes_are_one_crack_and_a_speck_is_none():
    dashes = [[1 + 0.25j * n, 1 + 0.25j * n + 0.18j] for n in range(4, 16)]
    assert lengths_by_type([*dashes, [2 + 2j, 2 + 2.2j]]) == (2.93, 0, 0)


def test_cells_are_counted_by_area_and_not_again_by_length():
    along = [[x + 2j, x + 4j] for x in np.linspace(1, 2, 5)]
    across = [[1 + 1j * y, 2 + 1j * y] for y in np.linspace(2, 4, 9)]
    row = measure_section([*along, *across, [1.5 + 4j, 1.5 + 7j]])
    assert row.pattern_m2 == pytest.approx(2, rel=0.08)
    assert row.pattern_m == pytest.approx(19, rel=0.03)
    assert (row.longitudinal_m, row.transverse_m) == pytest.approx((3, 0), abs=0.15)


def test_a_ladder_of_large_cells_and_a_close_pair_are_lines():
    ladder = [[x + 1j, x + 7j] for x in (0.5, 2.5)] + [
        [0.5 + 1j * y, 2.5 + 1j * y] for y in (1.5, 3, 4.5, 6)
    ]
    assert lengths_by_type([*ladder, [0.2 + 1j, 0.2 + 7j]]) == (18, 8, 0)


def test_a_crack_is_shared_out_at_a_boundary_and_keeps_its_kind():
    stretches = measure_stretches(
        [[1 + 3j, 1 + 20.1j], [0.5 + 10j, 2.5 + 10j]], size_m=(3, 25), section_m=10
    )
    lengths_m = {
        kind: [
            sum(c.length_m for s in stretches for c in s.cracks if (s.section, c.kind) == (n, kind))
            for n in range(3)
        ]
        for kind in CrackType
    }
    assert lengths_m[CrackType.LONGITUDINAL] == pytest.approx([7, 10, 0.1], abs=0.04)
    assert sum(lengths_m[CrackType.TRANSVERSE]) == pytest.approx(2, abs=0.05)
    assert [s.end_m for s in stretches] == pytest.approx([10, 20, 25])


@pytest.mark.parametrize(
    ("width_mm", "severity"), [(4, "low_m"), (10, "moderate_m"), (24, "high_m")]
)
def test_width_is_measured_in_the_image_and_not_in_the_mask(width_mm, severity):
    row = measure_section(
        [[0.3 + 0.2j, 0.3 + 1.2j]], cell_m=0.002, size_m=(0.6, 1.4), width_m=width_mm / 1000
    )
    assert row.mean_width_mm == pytest.approx(width_mm, abs=0.6)
    assert getattr(row, severity) == row.longitudinal_m == pytest.approx(1, abs=0.02)


def test_there_is_no_width_where_a_pixel_is_too_coarse():
    assert measure_section([[1 + 1j, 1 + 3j]]).mean_width_mm is None


def test_cracks_count_in_their_zone_and_only_wheel_paths_count_as_cracked_area():
    lengths_m = {0.06: 1, 0.6: 2, 1.5: 3, 2.4: 4, 2.94: 5}
    row = measure_section([[x + 1j, x + (1 + m) * 1j] for x, m in lengths_m.items()])
    zones_m = (
        row.left_edge_m,
        row.left_wheel_path_m,
        row.centre_m,
        row.right_wheel_path_m,
        row.right_edge_m,
    )
    assert zones_m == pytest.approx(list(lengths_m.values()), abs=0.06)
    assert row.cracking_percent == pytest.approx(100 * (2 + 4) / (3 * 8), abs=1)


def test_a_wheel_path_counts_once_and_not_for_a_transverse_crack():
    row = measure_section([[0.25 + 1j, 0.25 + 4j], [1 + 1j, 1 + 4j], [0.2 + 6j, 2.8 + 6j]])
    assert row.cracking_percent == pytest.approx(100 * 3 / (3 * 8), abs=0.6)
