"""Survey rendered drives with random rigs, bends, a stop and traffic, and print the errors.

    python -m tools.survey.random_drives --work DIR --seeds 0-49

The drives are kept in DIR and rendered only once. Each is surveyed in these modes:

\b
lens   given the height and the field of view
track  given the height and a GPS track
rig    given the true rig, which leaves the errors of the odometry and the model

Cracks is the error in crack length over the whole drive, hidden road included. In surveyed is the
same error with each section's true length multiplied by its coverage.
"""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import click
import numpy as np

import edgecrack
from edgecrack.cli.printing import print_table
from edgecrack_runtime.errors import EdgecrackError
from tools.survey.scenarios import RenderedDrive, Scenario

MODES = "lens", "track", "rig"
ERRORS = {
    "Pitch": "{:+.2f}°",
    "Yaw": "{:+.2f}°",
    "Distance": "{:+.1%}",
    "Cracks": "{:+.1%}",
    "In surveyed": "{:+.1%}",
    "Not surveyed": "{:.1%}",
}
_MAX_SILENT_ERROR, _SECTION_M = 0.1, 10


def random_scenario(seed: int) -> Scenario:
    """Two in five are dashcams, pitched -5° to 8°. The others are pitched 8° to 90°."""
    rng = np.random.default_rng([seed, 1])

    def uniform(low: float, high: float, chance: float = 1) -> float:
        return round(rng.uniform(low, high), 2) if rng.random() < chance else 0

    dashcam = rng.random() < 0.4
    pitch_deg = uniform(-5, 8) if dashcam else uniform(8, 90)
    steep, rear = pitch_deg > 40, rng.random() < (0.2 if dashcam else 0.35)
    rate = int(rng.choice([12, 15, 15, 20]))
    cruise_m_s = min(13, rate * (uniform(0.6, 0.75) if steep else uniform(0.6, 0.9)))

    before_s, standing_s = uniform(25, 75) / cruise_m_s, uniform(1, 2)
    stop_s = before_s + cruise_m_s / uniform(2.5, 4)
    go_s = stop_s + standing_s
    cruise_s = go_s + cruise_m_s / uniform(2, 3)
    length_m = uniform(120, 150)
    left_m = length_m - cruise_m_s * (before_s + stop_s + cruise_s - go_s) / 2
    end_s = cruise_s + left_m / cruise_m_s
    times_s = 0, before_s, stop_s, go_s, cruise_s, max(end_s, cruise_s + 3)
    shares = uniform(0.85, 1.1), 1, 0, 0, 1, uniform(0.85, 1.1)

    bends = []
    for start_m in (uniform(5, 35), uniform(75, 105)):
        radius_m = max(25, cruise_m_s**2 / 4) * 3 ** uniform(0, 1) * int(rng.choice([-1, 1]))
        bends.append((start_m, start_m + uniform(15, 35), radius_m))

    # The vehicle in the lane is close at the stop, and in every second drive for a while in motion.
    far_m, close_m = uniform(10, 20), uniform(2, 4)
    close_s = go_s + uniform(1.5, 3, chance=0.5)
    gaps_m = (before_s - 1, far_m), (stop_s, close_m), (close_s, close_m), (close_s + 4, far_m)
    return Scenario(
        seed=seed,
        size=(960, 540),
        rate=rate,
        duration_s=round(end_s, 1),
        height_m=uniform(1.1, 1.6) if dashcam else uniform(1.8 if steep else 1.3, 2.6),
        pitch_deg=pitch_deg,
        yaw_deg=uniform(-10, 10),
        roll_deg=uniform(-1, 1),
        hfov_deg=uniform(75, 100) if steep else uniform(60, 105),
        facing="rear" if rear else "forward",
        sag_deg=min(uniform(0.5, 2, chance=0.25), 90 - pitch_deg),
        bounce_deg=uniform(0.04, 0.15),
        speeds_m_s=tuple(zip(times_s, (cruise_m_s * each for each in shares), strict=True)),
        bends=tuple(bends),
        wear=tuple(uniform(0.3, 0.9) for _ in range(3)),
        gaps_m=gaps_m,
        passing_m_s=cruise_m_s + 4 if rng.random() < 0.3 else -uniform(8, 14),
        bonnet=0 if rear or steep else uniform(0.06, 0.18, chance=0.6),
        text=("top", "bottom", None, None, None)[rng.integers(3 if dashcam else 5)],
        wipers=bool(pitch_deg < 25 and rng.random() < 0.25),
        noise=uniform(1, 2.5),
        gps_noise_m=uniform(1, 3),
    )


def rendered(scenario: Scenario, folder: Path) -> RenderedDrive:
    """Renders the drive, unless the folder's `truth.json` says that it is already there."""
    drive, file = RenderedDrive(scenario, folder / "drive.mp4"), folder / "truth.json"
    described = json.loads(json.dumps(asdict(scenario)))
    if not file.exists() or json.loads(file.read_bytes())["scenario"] != described:
        file.unlink(missing_ok=True)
        drive.write()
        truth = {
            "rig": drive.rig,
            "distance_m": drive.distance_m,
            "crack_length_m": drive.crack_length_m(0, drive.distance_m),
            "scenario": described,
            "frame_chainages_m": drive.chainage_m(drive.times_s).round(3).tolist(),
            "frame_pitches_deg": drive.pitch_deg(drive.times_s).round(3).tolist(),
        }
        file.write_text(json.dumps(truth), encoding="utf-8")
    return drive


@dataclass(frozen=True)
class Outcome:
    seed: int
    errors: dict[str, float] = field(default_factory=dict)
    """By the names in `ERRORS`."""
    warnings: Sequence[str] = ()
    refusal: str | None = None
    wrong_facing: bool = False

    def __str__(self) -> str:
        if self.refusal is not None:
            return f"refused: {self.refusal}"
        figures = [f"{name} {ERRORS[name].format(error)}" for name, error in self.errors.items()]
        return "  ".join([*figures, *["WRONG FACING"] * self.wrong_facing, *self.warnings])


def survey(drive: RenderedDrive, mode: str) -> Outcome:
    scenario, folder = drive.scenario, drive.video.parent
    modes: dict[str, dict[str, Any]] = {
        "lens": {"height_m": scenario.height_m, "hfov_deg": scenario.hfov_deg},
        "track": {"height_m": scenario.height_m, "gps": drive.gpx},
        "rig": {"rig": drive.write_rig()},
    }
    try:
        result = edgecrack.survey(
            drive.video, **modes[mode], section_m=_SECTION_M, out=folder / mode, overwrite=True
        )
    except EdgecrackError as error:
        return Outcome(scenario.seed, refusal=str(error))
    return compare(drive, result)


def compare(drive: RenderedDrive, result: Any) -> Outcome:
    rig, scale = drive.rig, result.distance_m / drive.distance_m
    whole_m = surveyed_m = covered_m = 0.0
    for section in result.sections:
        # Dividing by the scale finds the road that was really filmed, however long it was measured.
        ends_m = np.add((section.start_m, section.end_m), result.near_m) / max(scale, 1e-3)
        true_m = drive.crack_length_m(ends_m[0], ends_m[1], result.width_m)
        whole_m, surveyed_m = whole_m + true_m, surveyed_m + section.coverage * true_m
        covered_m += section.coverage * (section.end_m - section.start_m)
    found_m = result.longitudinal_m + result.transverse_m + result.pattern_m
    errors = (
        result.rig["pitch_deg"] - rig["pitch_deg"],
        result.rig["yaw_deg"] - rig["yaw_deg"],
        scale - 1,
        found_m / whole_m - 1 if whole_m else math.inf,
        found_m / surveyed_m - 1 if surveyed_m else math.inf,
        1 - covered_m / result.sections[-1].end_m if result.sections else 1,
    )
    named = dict(zip(ERRORS, errors, strict=True))
    wrong_facing = result.rig["facing"] != rig["facing"]
    return Outcome(drive.scenario.seed, named, result.warnings, wrong_facing=wrong_facing)


def print_summary(mode: str, outcomes: Sequence[Outcome]) -> None:
    done = [each for each in outcomes if each.refusal is None]
    click.echo(
        f"\n{mode}: {len(outcomes)} drives, {len(outcomes) - len(done)} refused, "
        f"{sum(bool(each.warnings) for each in done)} with a warning, "
        f"{sum(each.wrong_facing for each in done)} facing the wrong way"
    )
    rows = [["Absolute error", "Median", "90th percentile", "Worst"]]
    for name, form in ERRORS.items() if done else ():
        sizes = np.abs([each.errors[name] for each in done])
        figures = np.percentile(sizes, [50, 90, 100], method="higher")
        rows.append([name, *map(form.replace("+", "").format, figures)])
    print_table(rows)
    # A warning may be about something else, so those with one are listed too.
    far_off = [each for each in done if abs(each.errors["Distance"]) > _MAX_SILENT_ERROR]
    for title, warned in (("silently", False), ("with a warning", True)):
        listed = [each for each in far_off if bool(each.warnings) == warned]
        click.echo(f"More than {_MAX_SILENT_ERROR:.0%} off in distance, {title}: {len(listed)}")
        for each in listed:
            click.echo(f"  seed {each.seed}: {each}")


def parse_seeds(text: str) -> list[int]:
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return [seed for ends in ranges for seed in range(ends[0], ends[-1] + 1)]


@click.command(help=__doc__)
@click.option("--work", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--seeds", type=parse_seeds, default="0-49", show_default=True, help="As in 0-9,12.")
@click.option("--mode", "modes", type=click.Choice(MODES), multiple=True, default=MODES)
@click.option("--render-only", is_flag=True)
def main(work: Path, seeds: list[int], modes: tuple[str, ...], render_only: bool) -> None:
    logging.getLogger("edgecrack").addHandler(logging.NullHandler())  # The rows have the warnings.
    outcomes: dict[str, list[Outcome]] = {mode: [] for mode in modes if not render_only}
    for seed in seeds:
        scenario = random_scenario(seed)
        drive = rendered(scenario, work / f"{seed:03}")
        extras = [
            name for name in ("bonnet", "text", "wipers", "sag_deg") if getattr(scenario, name)
        ]
        click.echo(
            f"Seed {seed}: {scenario.facing}, pitch {scenario.pitch_deg}°, "
            f"yaw {scenario.yaw_deg}°, {drive.distance_m:.0f} m, {len(drive.times_s)} frames "
            + " ".join(extras)
        )
        for mode, so_far in outcomes.items():
            so_far.append(survey(drive, mode))
            click.echo(f"  {mode:5}  {so_far[-1]}")
    for mode, of_mode in outcomes.items():
        print_summary(mode, of_mode)


if __name__ == "__main__":
    main()
