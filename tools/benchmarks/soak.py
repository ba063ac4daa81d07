"""Check that memory, threads, open files and FPS stay constant during a long run.

    python -m tools.benchmarks.soak --frames 100000

The video is a rendered drive, repeated. The run writes the overlay in segments, and serves the
preview. The tool prints a row for each tenth of the run, and then compares its FPS with that of a
fresh run. It exits with 1 if the last tenth uses more resources than the second, or if the fresh
run is clearly faster.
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

from edgecrack.cli.printing import print_table
from edgecrack.synthetic import render_drive
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.sinks.video import VideoWriter
from tools.benchmarks.clip import loop_video

RATE, LOOP_FRAMES, PARTS = 30, 100, 10
WARM_UP_FRAMES, COMPARISON_FRAMES = 300, 4000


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
    loop_video(loop, path, frames, RATE)


class MonitoredRun:
    """An `edgecrack run` process, whose progress is read from its frames.csv."""

    def __init__(self, video: Path, out: Path) -> None:
        command = [sys.executable, "-m", "edgecrack", "run", "--model", "bundled", "--preview", "0"]
        command += ["--video", str(video), "--out", str(out), "--segment", "60"]
        self.process = psutil.Popen(command, stdout=subprocess.DEVNULL)
        self._table, self._read_bytes, self._lines = out / "frames.csv", 0, 0

    def close(self) -> None:
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()

    def frames(self) -> int:
        if self.process.poll() is not None:
            raise click.ClickException(
                "`edgecrack run` exited before the measurement was finished."
            )
        if self._table.exists():
            with self._table.open("rb") as table:
                table.seek(self._read_bytes)
                self._lines += table.read().count(b"\n")
                self._read_bytes = table.tell()
        return max(0, self._lines - 1)

    def watch(self, until_frames: int) -> list[Reading]:
        readings, process = [], self.process
        while (frames := self.frames()) < until_frames:
            if frames:
                usage = process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()
                readings.append(Reading(frames, time.monotonic(), *usage))
            time.sleep(0.5)
        return readings


def relative_fps(old: MonitoredRun, fresh: MonitoredRun) -> float:
    """The old run's FPS over the fresh one's. They run at once, as a computer's speed drifts."""
    fresh.watch(WARM_UP_FRAMES)
    old_start, fresh_start = old.frames(), fresh.frames()
    old.watch(old_start + COMPARISON_FRAMES)
    return (old.frames() - old_start) / (fresh.frames() - fresh_start)


@click.command(help=__doc__)
@click.option("--frames", type=click.IntRange(5000), default=100_000, show_default=True)
@click.option("--size", type=(int, int), default=(640, 360), show_default=True)
def main(frames: int, size: tuple[int, int]) -> None:
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as work:
        write_video(video := Path(work, "long.mp4"), Size(*size), frames + 2 * COMPARISON_FRAMES)
        with closing(MonitoredRun(video, Path(work, "old"))) as old:
            readings = old.watch(frames)
            with closing(MonitoredRun(video, Path(work, "fresh"))) as fresh:
                ratio = relative_fps(old, fresh)
            if old.process.wait():
                raise click.ClickException(
                    "`edgecrack run` failed. Its own error is printed above."
                )
    rows = []
    for number in range(PARTS):
        part = [each for each in readings if each.frames * PARTS // frames == number]
        fps = (part[-1].frames - part[0].frames) / (part[-1].clock_s - part[0].clock_s)
        peak = Reading(*map(max, zip(*part, strict=True)))
        rows.append((peak.frames, fps, peak.rss_mb, peak.threads, peak.open_files))
    heading = ["Frames", "FPS", "Peak MB", "Peak threads", "Peak open files"]
    print_table([heading, *([f"{value:.0f}" for value in row] for row in rows)], text_columns=0)
    click.echo(f"At the end, the run had {ratio:.2f} times the FPS of a fresh run beside it.")
    (_, _, rss_mb, threads, files), last = rows[1], rows[-1]
    if last[2] > 1.05 * rss_mb or last[3] > threads or last[4] > files + 1:
        raise click.ClickException(
            "The last tenth of the run used more memory, threads or open files than the second."
        )
    if ratio < 0.9:
        raise click.ClickException("The run slowed to under 90% of a fresh run's FPS.")


if __name__ == "__main__":
    main()
