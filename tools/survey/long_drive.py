"""Write a long 1080p30 dashcam video and its rig file, for timing a survey.

    python -m tools.survey.long_drive --work DIR

Four seconds of straight street at 44 km/h are rendered as a seamless loop, whose packets are then
repeated. There is a key frame every second.
"""

from pathlib import Path

import click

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


@click.command(help=__doc__)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--seconds", type=click.IntRange(1), default=600, show_default=True)
def main(work: Path, seconds: int) -> None:
    work.mkdir(parents=True, exist_ok=True)
    drive, loop = looping_drive(work / f"drive-{seconds}s.mp4"), work / "loop.mp4"
    encode(loop, drive.frames(), FRAME, RATE, STARTED, _QP)
    loop_video(loop, drive.video, seconds * RATE, RATE)
    distance_m = WEAVE_M / LOOP_S * (seconds - 1 / RATE)
    click.echo(f"{drive.video}: {distance_m:.1f} m, with the rig {drive.write_rig()}")


if __name__ == "__main__":
    main()
