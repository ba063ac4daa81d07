"""Survey simulated drives, and compare the results with the truth.

    python -m tools.survey.accuracy --photos CrackForest --work DIR

Each road is filmed at a usual speed, at half and at double that, and with a stop of 20 s. The
rendered road is also surveyed with a GPS track that has 3 m of noise.
"""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import click
import numpy as np

from edgecrack.cli.printing import print_table
from edgecrack.surveying.cracks.classification import Thresholds
from edgecrack.surveying.cracks.measuring import CrackMeasurer
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.mosaic.stitching import Mosaic
from edgecrack.synthetic.filming import Mount, write_gpx
from edgecrack.synthetic.lane import Road
from edgecrack_runtime.arrays import Size
from tools.survey.drives import (
    PhotoRoad,
    Rows,
    SimulatedSurvey,
    film,
    fixes,
    poses,
    survey,
    true_length_m,
    with_true_masks,
)

RATE, STEP_M, STOP_S = 15, 0.4, 20
HD = Size(1280, 720)
DOWNWARD, FORWARD = Mount(HD, 2.2, 90, 80), Mount(HD, 1.5, 25, 85)
OVER_PHOTOS = Mount(Size(960, 540), 1.95, 90, 70)


def _surveys(
    work: Path, road: Road | PhotoRoad, mount: Mount, start_m: float, end_m: float
) -> Iterator[tuple[str, SimulatedSurvey]]:
    def filmed(rows: Rows, step_m: float = STEP_M, stop_s: float = 0) -> Path:
        drive = poses(start_m, end_m, step_m, RATE, stop_s)
        return film(work / "drive.mp4", rows, road.texel_m, mount, drive)

    yield "true masks", survey(filmed(with_true_masks(road.rows, road.mask_rows)), oracle=True)
    yield "the model", survey(usual := filmed(road.rows), oracle=False)
    if isinstance(road, Road):
        track = fixes(poses(start_m, end_m, STEP_M, RATE), noise_m=3)
        yield "GPS noise", survey(usual, oracle=False, gps=write_gpx(work / "noisy.gpx", track))
    yield "half speed", survey(filmed(road.rows, STEP_M / 2), oracle=False)
    yield "double speed", survey(filmed(road.rows, 2 * STEP_M), oracle=False)
    yield "a stop", survey(filmed(road.rows, stop_s=STOP_S), oracle=False)


def _errors(found: SimulatedSurvey, cracks_m: float, driven_m: float) -> list[str]:
    ratios = found.length_m / cracks_m, found.result.distance_m / driven_m
    return [f"{ratio - 1:+.1%}" for ratio in ratios]


@cache
def labelled_length_m(photo_road: PhotoRoad, width_m: float) -> float:
    """The labels' crack length by the survey's rules, within the width that the camera sees."""
    rows, columns = len(photo_road.mask), round(width_m / photo_road.texel_m)
    left = (photo_road.mask.shape[1] - columns) // 2
    picture, mask = (
        each[:, left : left + columns] for each in (photo_road.picture, photo_road.mask)
    )
    measurer = CrackMeasurer(Grid(0, 0, photo_road.texel_m, columns, rows), Thresholds(), 100)
    edges_m = np.arange(rows + 1, dtype=np.float64) * photo_road.texel_m
    road = Mosaic(picture, mask, np.zeros(mask.shape, np.uint8), np.ones(rows, np.float32), edges_m)
    return sum(c.length_m for part in (road, None) for s in measurer.add(part) for c in s.cracks)


@click.command(help=__doc__)
@click.option(
    "--photos", type=click.Path(exists=True, file_okay=False, path_type=Path), required=True
)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option(
    "--seed", type=int, default=10, show_default=True, help="The seed of the rendered road."
)
@click.option("--length-m", type=float, default=50, show_default=True)
def main(photos: Path, work: Path, seed: int, length_m: float) -> None:
    work.mkdir(parents=True, exist_ok=True)
    rows = [["Road", "Drive", "Crack length", "Distance", "Right type"]]
    road, start_m = Road(seed, length_m), -3.0
    for name, mount in (("Rendered, downward", DOWNWARD), ("Rendered, forward", FORWARD)):
        for drive, found in _surveys(work, road, mount, start_m, length_m):
            errors = _errors(found, true_length_m(road.cracks), length_m - start_m)
            rows.append([name, drive, *errors, f"{found.type_accuracy(road.cracks, start_m):.0%}"])

    photo_road = PhotoRoad(photos)
    start_m, end_m = 0.77, photo_road.length_m - 0.77
    for drive, found in _surveys(work, photo_road, OVER_PHOTOS, start_m, end_m):
        truth_m = labelled_length_m(photo_road, found.result.width_m)
        rows.append(["CrackForest", drive, *_errors(found, truth_m, end_m - start_m), ""])
    print_table(rows, text_columns=2)


if __name__ == "__main__":
    main()
