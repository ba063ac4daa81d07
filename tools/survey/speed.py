"""A survey's speed and memory on a 1080p30 dashcam, and what finding the rig adds to them.

    python -m tools.survey.speed --work DIR

Four seconds of straight street at 44 km/h are rendered as a seamless loop, whose packets are then
repeated for one minute and for ten. Each is surveyed with a height, a field of view and a track.
Run it on an idle computer.

Rig is the time from opening the video until the rig, the clock and the scale are settled. Following
is the CPU time spent on following the pitch. Adds is both, as a share of the remaining time.
"""

import logging
import multiprocessing
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import click

import edgecrack
from edgecrack.cli.printing import print_table
from edgecrack.surveying.plan import SurveyPlan
from edgecrack.surveying.self_calibration.following import PitchFollower
from edgecrack.synthetic.filming import write_gpx
from edgecrack_runtime.arrays import Size
from tools.benchmarks.clip import loop_video
from tools.survey.scenarios import STARTED, WEAVE_M, RenderedDrive, Scenario, encode
from tools.survey.street import Street

LOOP_S, RATE, FRAME = 4, 30, Size(1920, 1080)
_QP = 27
"""It gives about the bit rate of a dashcam."""


def looping_drive(video: Path, size: Size = FRAME) -> RenderedDrive:
    """After `LOOP_S`, the camera sees what it saw at the start."""
    scenario = Scenario(
        size=size,
        rate=RATE,
        duration_s=LOOP_S,
        hfov_deg=85,
        bounce_deg=0,
        speeds_m_s=((0, WEAVE_M / LOOP_S),),
        bonnet=0.1,
    )
    drive = RenderedDrive(scenario, video)
    drive.street = Street(scenario.seed, drive.line, 0, WEAVE_M, wear=(0.5,))
    return drive


def measure(work: Path, seconds: int) -> list[str]:
    logging.getLogger("edgecrack").addHandler(logging.NullHandler())
    scenario = replace(looping_drive(work).scenario, duration_s=seconds)
    loop_video(work / "loop.mp4", video := work / "drive.mp4", seconds * RATE, RATE)
    track = write_gpx(work / "track.gpx", RenderedDrive(scenario).fixes())
    spent_s = {"rig": 0.0, "following": 0.0}

    def timed(name: str, method: Callable[..., Any], clock: Callable[[], float]) -> Any:
        def wrapper(*arguments: Any) -> Any:
            started_s = clock()
            result = method(*arguments)
            spent_s[name] += clock() - started_s
            return result

        return wrapper

    plan = timed("rig", SurveyPlan.__init__, time.perf_counter)
    follow = timed("following", PitchFollower.__call__, time.thread_time)
    with (
        patch.object(SurveyPlan, "__init__", plan),
        patch.object(PitchFollower, "__call__", follow),
    ):
        lens = {"height_m": scenario.height_m, "hfov_deg": scenario.hfov_deg}
        result = edgecrack.survey(video, **lens, gps=track, out=work / "out", overwrite=True)
    total_s, added_s = result.seconds + spent_s["rig"], sum(spent_s.values())
    figures = result.distance_m, seconds, total_s, *spent_s.values(), result.peak_rss_mb
    return [*(f"{each:.1f}" for each in figures), f"{added_s / (total_s - added_s):.1%}"]


@click.command(help=__doc__)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--seconds", type=click.IntRange(1), multiple=True, default=(60, 600))
def main(work: Path, seconds: tuple[int, ...]) -> None:
    work.mkdir(parents=True, exist_ok=True)
    if not (loop := work / "loop.mp4").exists():
        encode(loop, looping_drive(loop).frames(), FRAME, RATE, STARTED, _QP)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows = [pool.apply(measure, (work, each)) for each in seconds]
    head = ["Metres", "Video, s", "Survey, s", "Rig, s", "Following, s", "Peak MB", "Adds"]
    print_table([head, *rows], 0)


if __name__ == "__main__":
    main()
