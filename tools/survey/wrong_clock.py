"""Survey a rendered minute in traffic whose clock is wrong, and print how well it is placed.

    python -m tools.survey.wrong_clock --work DIR

The camera's clock is 2 h 0 min 37.4 s ahead. The track runs from ten minutes before the video to
ten minutes after it, through the same kind of traffic. The drive is kept in DIR.
"""

from pathlib import Path
from typing import Any

import click
import numpy as np

import edgecrack
from edgecrack_runtime.errors import EdgecrackError
from tools.survey.random_drives import rendered
from tools.survey.scenarios import M_PER_DEGREE, RenderedDrive, Scenario

DURATION_S, MARGIN_S, CLOCK_ERROR_S = 60, 600, 7237.4


def town_scenario(seed: int) -> Scenario:
    """Stop-and-go traffic. The gap to the vehicle ahead shrinks with the speed."""
    rng = np.random.default_rng([seed, 2])
    speeds, time_s, speed_m_s = [], -float(MARGIN_S), 8.0
    while time_s < DURATION_S + MARGIN_S:
        held_s = rng.uniform(1, 6)
        speeds += [(time_s, speed_m_s), (time_s + held_s, speed_m_s)]
        next_m_s = 0 if speed_m_s and rng.random() < 0.2 else rng.uniform(4, 13)
        time_s += held_s + abs(next_m_s - speed_m_s) / rng.uniform(1, 2.5)
        speed_m_s = next_m_s
    starts_m = np.arange(-13 * MARGIN_S, 13 * (MARGIN_S + DURATION_S), 110).tolist()
    radii_m = rng.uniform(40, 120, len(starts_m)) * rng.choice([-1, 1], len(starts_m))
    return Scenario(
        seed=seed,
        size=(960, 540),
        duration_s=DURATION_S,
        pitch_deg=3,
        yaw_deg=2,
        hfov_deg=80,
        speeds_m_s=tuple(speeds),
        bends=tuple((a, a + 35, r) for a, r in zip(starts_m, radii_m.tolist(), strict=True)),
        wear=(0.5,),
        gaps_m=tuple((at_s, 2.5 + rng.uniform(0.2, 1.2) * speed) for at_s, speed in speeds),
        passing_m_s=-10,
        bonnet=0.1,
        text="top",
        clock_error_s=CLOCK_ERROR_S,
        gps_noise_m=3,
        track_margin_s=MARGIN_S,
    )


def placement_errors_m(drive: RenderedDrive, result: Any) -> dict[str, list[float]]:
    """How far each section is said to start from two true places. Infinite if it is not placed.

    A wrong distance moves a section from its chainage, even if it lies on the road that it shows.
    That road is known from the section's video time, to within half the spacing of the strips.
    """

    def error_m(section: Any, camera_m: float) -> float:
        if section.latitude is None:
            return np.inf
        true = drive.position_deg(camera_m + result.near_m)
        off_m = np.subtract((section.latitude, section.longitude), true) * M_PER_DEGREE
        return float(np.hypot(*off_m))

    filmed = [each for each in result.sections if each.video_time_s is not None]
    return {
        "the road that they show": [error_m(s, drive.chainage_m(s.video_time_s)) for s in filmed],
        "their true chainage": [error_m(each, each.start_m) for each in result.sections],
    }


@click.command(help=__doc__)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--render-only", is_flag=True)
def main(work: Path, seed: int, render_only: bool) -> None:
    drive = rendered(scenario := town_scenario(seed), work)
    click.echo(f"{drive.video}: {drive.distance_m:.0f} m, with the track {drive.gpx}")
    if render_only:
        return
    for name, lens in (("With", {"hfov_deg": scenario.hfov_deg}), ("Without", {})):
        given: dict[str, Any] = {"height_m": scenario.height_m, "gps": drive.gpx, **lens}
        click.echo(f"{name} the field of view:")
        try:
            result: Any = edgecrack.survey(
                drive.video, **given, section_m=20, out=work / name.lower(), overwrite=True
            )
        except EdgecrackError as error:
            click.echo(f"  refused: {error}")
            continue
        click.echo(
            f"  clock offset {result.clock_offset_s} s (true {-CLOCK_ERROR_S} s), "
            f"distance {result.distance_m / drive.distance_m - 1:+.1%}"
        )
        for place, errors_m in placement_errors_m(drive, result).items():
            click.echo(
                f"  {len(errors_m)} sections start a median of {np.median(errors_m):.1f} m from "
                f"{place}, and at worst {max(errors_m):.1f} m"
            )
        for warning in result.warnings:
            click.echo(f"  warning: {warning}")


if __name__ == "__main__":
    main()
