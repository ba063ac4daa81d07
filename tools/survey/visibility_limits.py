"""How much of a road's cracking the bundled model still finds as the pictures get worse.

    python -m tools.survey.visibility_limits [--photos CrackForest]

Bird's-eye views are spoilt in one way at a time, given sensor noise and compressed. The table has
the length found on the true cracks, as a share of that in the unspoilt views. A survey's limits for
dark, overexposed, blurred and coarse road are set from it.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import click
import cv2
import numpy as np

from edgecrack import Segmenter
from edgecrack.cli.printing import print_table
from edgecrack.surveying.cracks.polylines import length_m, trace_centrelines
from edgecrack.synthetic.lane import Road
from edgecrack_runtime.arrays import Floats, Mask, RgbImage
from tools.survey.drives import PhotoRoad

COLUMNS, ROWS, CELL_M, VIEWS = 512, 512, 0.0056, 7
_NEAR_CELLS = 9


def _blurred(view: Floats, sigma_mm: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(view, (0, 0), sigma_mm / 1000 / CELL_M))


def _smeared(view: Floats, mm: float) -> Floats:
    return np.asarray(cv2.blur(view, (1, round(mm / 1000 / CELL_M))))


def _coarse(view: Floats, across_mm: float, along_mm: float) -> Floats:
    x, y = (min(1, 1000 * CELL_M / mm) for mm in (across_mm, along_mm))
    pixels = cv2.resize(view, None, fx=x, fy=y, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(pixels, (COLUMNS, ROWS)))


SPOILERS: dict[str, tuple[Callable[[Floats, float], Floats], tuple[float, ...]]] = {
    "Grey level": (lambda view, to: view * to / view.mean(), (10, 15, 20, 30, 45, 235, 260, 300)),
    "Gaussian blur, mm": (_blurred, (5, 8, 11, 15, 20, 30)),
    "Motion blur, mm": (_smeared, (50, 100, 200, 400)),
    "Square pixel, mm": (lambda view, mm: _coarse(view, mm, mm), (12, 16, 20, 25, 30, 40)),
    "Pixel along, mm": (lambda view, mm: _coarse(view, 1, mm), (25, 50, 75, 100, 150, 200)),
}


def views(road: Road | PhotoRoad) -> Iterator[tuple[Floats, Mask]]:
    """Each with the cells that are near a true crack."""
    side = round(COLUMNS * CELL_M / road.texel_m)
    for first in range(0, VIEWS * side, side):
        picture, mask = road.rows(first, first + side), road.mask_rows(first, first + side)
        left = (picture.shape[1] - side) // 2
        view, truth = (
            cv2.resize(each[:, left : left + side], (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)
            for each in (picture.astype(np.float32), mask.astype(np.float32))
        )
        yield np.asarray(view), cv2.dilate(truth, np.ones((_NEAR_CELLS, _NEAR_CELLS))) > 0


def recorded(view: Floats) -> RgbImage:
    noisy = view + np.random.default_rng(0).normal(0, 2, (ROWS, COLUMNS, 1))
    jpeg = cv2.imencode(".jpg", noisy.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 70])
    return np.asarray(cv2.imdecode(jpeg[1], cv2.IMREAD_COLOR), np.uint8)


@click.command(help=__doc__)
@click.option("--photos", type=click.Path(exists=True, path_type=Path))
def main(photos: Path | None) -> None:
    roads = {"Rendered": list(views(Road(2, 25)))}
    if photos:
        roads["Photographs"] = list(views(PhotoRoad(photos)))
    with Segmenter(size=COLUMNS, engine="onnxruntime", precision="fp32") as segment:

        def found_m(road: str, spoil: Callable[[Floats, float], Floats], level: float) -> float:
            masks = (segment(recorded(spoil(v, level))).mask & near for v, near in roads[road])
            return sum(length_m(line) for m in masks for line in trace_centrelines(m, CELL_M))

        whole_m = {road: found_m(road, lambda view, _: view, 0) for road in roads}
        rows = [
            [name, f"{level:g}", *(f"{found_m(r, spoil, level) / whole_m[r]:.0%}" for r in roads)]
            for name, (spoil, levels) in SPOILERS.items()
            for level in levels
        ]
    print_table([["Spoilt by", "", *roads], *rows])


if __name__ == "__main__":
    main()
