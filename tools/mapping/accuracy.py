"""Score map matching on simulated drives of 2 km.

    python -m tools.mapping.accuracy --roads helsinki.osm.pbf

A metre is right if it was matched to the road that it was driven on, in that direction, and no
more than 30 m along it from the true place. A metre that is called off the network is wrong.
"""

from pathlib import Path

import click
import numpy as np

from edgecrack.cli.printing import print_table
from edgecrack.mapping.matching import MatchedRun, match
from edgecrack.mapping.network import Network
from edgecrack.mapping.road_files import RoadFileOptions, read_centrelines
from edgecrack.surveying.gps.track import to_lon_lat
from edgecrack_runtime.arrays import Doubles
from tools.mapping.drives import SimulatedDrive, Town, drive, flatten

LENGTH_M = 2000
CONDITIONS = ((3, 1), (10, 1), (20, 1), (10, 10))
"""The error of GPS in metres, and the seconds between its fixes."""
_AROUND_M = np.arange(-30, 30.1, 0.5)


def along_road_errors_m(
    network: Network, driven: SimulatedDrive, runs: list[MatchedRun]
) -> Doubles:
    """For each metre: infinite if it is on the wrong road or direction, and NaN if on none."""
    middles_m = driven.track.edges_m[:-1] + 0.5
    errors_m, origin = np.full(len(middles_m), np.nan), driven.true_degrees[0]
    for run in runs:
        inside = (middles_m >= run.drive_m[0]) & (middles_m < run.drive_m[-1])
        road_m = np.interp(middles_m[inside], run.drive_m, run.road_m)[:, None]
        around_m = road_m + (-_AROUND_M if run.backward else _AROUND_M)
        stations_m = network.starts_m[run.road] + around_m.clip(0, network.lengths_m[run.road])
        points = flatten(to_lon_lat(network.ecef_at(stations_m.ravel())), origin)
        points = points.reshape(stations_m.shape)
        on_it = np.abs(points - flatten(driven.true_degrees[inside], origin)[:, None]) < 0.3
        on_it &= (np.gradient(points, axis=1) * driven.true_headings[inside, None].conj()).real > 0
        errors_m[inside] = np.where(on_it, np.abs(_AROUND_M), np.inf).min(axis=1)
    return errors_m


def score(
    town: Town, network: Network, seeds: range, error_m: float, fix_s: float
) -> list[Doubles]:
    errors_m = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        driven = drive(town.route(rng, LENGTH_M), rng, error_m=error_m, fix_s=fix_s)
        errors_m.append(along_road_errors_m(network, driven, match(network, driven.track)))
    return errors_m


@click.command(help=__doc__)
@click.option("--roads", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--drives", type=click.IntRange(1), default=100)
@click.option("--first-seed", default=0, help="The matcher was tuned on seeds from 1000.")
def main(roads: Path, drives: int, first_seed: int) -> None:
    lines = read_centrelines(roads, RoadFileOptions())
    town, network = Town(lines), Network(lines)
    rows = [["GPS", "Right", "Worst drive", "Off the network", "Median error along the road, m"]]
    for error_m, fix_s in CONDITIONS:
        each = score(town, network, range(first_seed, first_seed + drives), error_m, fix_s)
        right = np.isfinite(errors_m := np.concatenate(each))
        worst = min(np.isfinite(one).mean() for one in each)
        shares = (f"{share:.1%}" for share in (right.mean(), worst, np.isnan(errors_m).mean()))
        rows.append([f"{error_m} m, every {fix_s} s", *shares, f"{np.median(errors_m[right]):.1f}"])
    print_table(rows)


if __name__ == "__main__":
    main()
