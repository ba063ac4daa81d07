"""A survey's speed and memory on 1080p30 at 40 km/h, and on a drive ten times as long.

    python -m tools.survey.speed

The video is ten metres of rendered road, repeated. Run it on an idle computer.
"""

import json
import subprocess
import sys
import tempfile
from fractions import Fraction
from pathlib import Path

import click

from edgecrack.cli.printing import print_table
from edgecrack.synthetic.filming import Mount, Pose
from edgecrack.synthetic.lane import Road
from edgecrack_runtime.arrays import Size
from tools.benchmarks.clip import loop_video
from tools.survey.drives import film

RATE, LOOP_M, LOOP_FRAMES = 30, 10, 27
MOUNT = Mount(Size(1920, 1080), 1.5, 25, 85)


@click.command(help=__doc__)
@click.option("--seconds", type=click.IntRange(1), default=10, show_default=True)
def main(seconds: int) -> None:
    road = Road(2, LOOP_M)
    lap = road.rows(0, round(LOOP_M / road.texel_m))
    poses = [Pose(Fraction(n, RATE), n * LOOP_M / LOOP_FRAMES) for n in range(LOOP_FRAMES)]
    rows = []
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as work:
        loop = film(
            Path(work, "loop.mp4"),
            lambda first, end: lap.take(range(first, end), axis=0, mode="wrap"),
            road.texel_m,
            MOUNT,
            poses,
        )
        for times in (1, 10):
            loop_video(loop, video := Path(work, "drive.mp4"), times * seconds * RATE, RATE)
            command = [sys.executable, "-m", "edgecrack", "survey", "--model", "bundled", "--json"]
            command += ["--video", str(video), "--rig", str(loop.with_suffix(".toml"))]
            command += ["--out", str(Path(work, "out")), "--overwrite"]
            found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            keys = "distance_m", "video_s", "seconds", "peak_rss_mb"
            rows.append(
                [*(f"{found[k]:.1f}" for k in keys), f"{found['video_s'] / found['seconds']:.2f}"]
            )
    print_table([["Metres", "Video, s", "Survey, s", "Peak MB", "Times real time"], *rows], 0)


if __name__ == "__main__":
    main()
