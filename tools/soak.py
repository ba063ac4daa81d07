"""A long run, watched from outside: do memory, threads, open files and FPS stay flat?

    python tools/soak.py --frames 100000

The video is a rendered drive, repeated. The run has the overlay, in segments, and the preview.
It prints a row for each tenth, and exits with 1 if the last is worse than the second.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from clip import repeat
from edgecrack.cli.printing import print_table
from edgecrack.data.render import render_drive
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.sinks.video import VideoWriter

RATE, LOOP_FRAMES, PARTS = 30, 100, 10


class Reading(NamedTuple):
    frames: int
    clock_s: float
    rss_mb: float
    threads: int
    open_files: int


def write_video(path: Path, size: Size, frames: int) -> None:
    loop = path.with_stem("loop")
    with closing(VideoWriter(loop, size, Fraction(RATE))) as writer:
        for index, (image, _) in enumerate(render_drive(0, size, LOOP_FRAMES)):
            writer.write(image, Fraction(index, RATE))
    repeat(loop, path, frames, RATE)


def watch(video: Path, out: Path, frames: int) -> list[Reading]:
    command = [sys.executable, "-m", "edgecrack", "run", "--model", "bundled", "--preview", "0"]
    command += ["--video", str(video), "--out", str(out), "--segment", "60"]
    readings: list[Reading] = []
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
        while not (out / "frames.csv").exists() and run.poll() is None:
            time.sleep(0.1)
        with (out / "frames.csv").open("rb") as table:
            rows = -1
            while run.poll() is None and (rows := rows + table.read().count(b"\n")) < frames:
                rss_mb = run.memory_info().rss / 1e6
                readings.append(
                    Reading(rows, time.monotonic(), rss_mb, run.num_threads(), run.num_fds())
                )
                time.sleep(0.5)
        if run.wait():
            raise click.ClickException("The run failed.")
    return readings


@click.command(help=__doc__)
@click.option("--frames", type=click.IntRange(5000), default=100_000, show_default=True)
@click.option("--size", type=(int, int), default=(640, 360), show_default=True)
def main(frames: int, size: tuple[int, int]) -> None:
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as work:
        write_video(video := Path(work, "long.mp4"), Size(*size), frames)
        readings = watch(video, Path(work, "out"), frames)
    rows = []
    for number in range(PARTS):
        part = [each for each in readings if each.frames * PARTS // frames == number]
        fps = (part[-1].frames - part[0].frames) / (part[-1].clock_s - part[0].clock_s)
        most = Reading(*map(max, zip(*part, strict=True)))
        rows.append((most.frames, fps, most.rss_mb, most.threads, most.open_files))
    heading = ["Frames", "FPS", "Most MB", "Most threads", "Most open files"]
    print_table([heading, *([f"{value:.0f}" for value in row] for row in rows)], text_columns=0)
    (_, fps, rss_mb, threads, files), last = rows[1], rows[-1]
    if last[1] < 0.9 * fps or last[2] > 1.05 * rss_mb or last[3] > threads or last[4] > files + 1:
        raise click.ClickException("The last tenth is worse than the second.")


if __name__ == "__main__":
    main()
