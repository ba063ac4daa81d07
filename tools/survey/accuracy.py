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
from edgecrack.synthetic.filming import Mount
from edgecrack.synthetic.lane import Road
from edgecrack_runtime.arrays import Size
from tools.survey.drives import (
    PhotoRoad,
    film,
    fixes,
    poses,
    survey,
    true_length_m,
    with_true_masks,
    write_gpx,
)

RATE, STEP_M, STOP_S = 15, 0.4, 20
HD = Size(1280, 720)
DOWNWARD, FORWARD = Mount(HD, 2.2, 90, 80), Mount(HD, 1.5, 25, 85)
OVER_PHOTOS = Mount(Size(960, 540), 1.95, 90, 70)
DRIVES = {
    "half speed": (STEP_M / 2, 0),
    "double speed": (2 * STEP_M, 0),
    "a stop": (STEP_M, STOP_S),
}


def _rendered_road_rows(
    work: Path, seed: int, length_m: float, name: str, mount: Mount
) -> Iterator[list[str]]:
    road = Road(seed, length_m)
    truth_m, (start_m, end_m) = true_length_m(road.cracks), (-3, length_m)
    usual = poses(start_m, end_m, STEP_M, RATE)
    marked = with_true_masks(road.rows, road.mask_rows)
    video = film(work / "usual.mp4", road.rows, road.texel_m, mount, usual)
    surveys = {
        "true masks": survey(film(work / "true.mp4", marked, road.texel_m, mount, usual), True),
        "the model": survey(video, False),
        "GPS noise": survey(video, False, gps=write_gpx(work / "noisy.gpx", fixes(usual, 3))),
    }
    for drive, (step_m, stop_s) in DRIVES.items():
        video = film(
            work / "other.mp4",
            road.rows,
            road.texel_m,
            mount,
            poses(start_m, end_m, step_m, RATE, stop_s),
        )
        surveys[drive] = survey(video, False)
    for drive, found in surveys.items():
        errors = found.length_m / truth_m - 1, found.result.distance_m / (end_m - start_m) - 1
        yield [
            name,
            drive,
            *(f"{e:+.1%}" for e in errors),
            f"{found.type_accuracy(road.cracks, start_m):.0%}",
        ]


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
    road = Mosaic(picture, mask, np.ones(rows, np.float32), edges_m)
    return sum(c.length_m for part in (road, None) for s in measurer.add(part) for c in s.cracks)


def _photo_road_rows(work: Path, photos: Path) -> Iterator[list[str]]:
    photo_road = PhotoRoad(photos)
    start_m, end_m = 0.77, photo_road.length_m - 0.77
    marked = with_true_masks(photo_road.rows, photo_road.mask_rows)
    for drive, (step_m, stop_s) in {
        "true masks": (STEP_M, 0),
        "the model": (STEP_M, 0),
        **DRIVES,
    }.items():
        oracle, drive_poses = drive == "true masks", poses(start_m, end_m, step_m, RATE, stop_s)
        video = film(
            work / "paving.mp4",
            marked if oracle else photo_road.rows,
            photo_road.texel_m,
            OVER_PHOTOS,
            drive_poses,
        )
        found = survey(video, oracle)
        truth_m = labelled_length_m(photo_road, found.result.width_m)
        errors = found.length_m / truth_m - 1, found.result.distance_m / (end_m - start_m) - 1
        yield ["CrackForest", drive, *(f"{error:+.1%}" for error in errors), ""]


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
    rows = [
        *_rendered_road_rows(work, seed, length_m, "Rendered, downward", DOWNWARD),
        *_rendered_road_rows(work, seed, length_m, "Rendered, forward", FORWARD),
        *_photo_road_rows(work, photos),
    ]
    print_table(
        [["Road", "Drive", "Crack length", "Distance", "Right type"], *rows], text_columns=2
    )


if __name__ == "__main__":
    main()
