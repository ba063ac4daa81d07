"""`edgecrack demo --survey`: render a drive, then survey it."""

from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from fractions import Fraction
from pathlib import Path

import numpy as np

from edgecrack.io.arguments import as_optional_path
from edgecrack.io.results import claim_results_folder
from edgecrack.surveying.report.results import SurveyResult, check_survey_folder, own_files
from edgecrack.surveying.survey import survey
from edgecrack.synthetic.filming import Fix, Mount, Pose, render_frame, write_gpx, write_video
from edgecrack.synthetic.lane import Road
from edgecrack_runtime.arrays import Doubles, Size
from edgecrack_runtime.errors import require_extra
from edgecrack_runtime.progress import track

VIDEO_FILE, RIG_FILE, TRACK_FILE = "demo-drive.mp4", "demo-rig.toml", "demo-drive.gpx"
MOUNT = Mount(Size(1280, 720), height_m=2.0, pitch_deg=45, hfov_deg=90)
LENGTH_M, SECTION_M, RATE = 200, 20, 15
WEAR = (0.15, 0.1, 0.4, 0.6, 1, 1, 0.6, 0.2, 0.45, 0.05)
STARTED = datetime(2026, 5, 31, 9, 30, tzinfo=timezone.utc)
_ORIGIN_DEG, _M_PER_DEGREE = -30 + 10j, 110_000
"""Longitude + i·latitude. In the Atlantic, so that nobody takes it for a real road."""


def demo_survey(*, out: str | Path | None = None, overwrite: bool = False) -> SurveyResult:
    """Render a drive with its rig and its track, and survey it with the bundled model."""
    require_extra("survey", "A survey")
    folder = as_optional_path("--out", out)
    check_survey_folder(folder, overwrite)
    inputs = VIDEO_FILE, RIG_FILE, TRACK_FILE
    with claim_results_folder(folder, lambda at: [*own_files(at), *inputs], overwrite) as folder:
        _render_inputs(folder)
    return survey(
        folder / VIDEO_FILE,
        rig=folder / RIG_FILE,
        gps=folder / TRACK_FILE,
        section_m=SECTION_M,
        out=folder,
        overwrite=True,
    )


def _render_inputs(folder: Path) -> None:
    road, times_s = Road(0, LENGTH_M, WEAR), np.arange(0, 60, 1 / RATE)
    along_m = 10 * times_s + 6 * np.sin(times_s / 2.5) - 1
    poses = [
        Pose(Fraction(n, RATE), at_m, 0.12 * np.sin(at_m / 9), pitch_offset_deg=0.1 * np.sin(at_m))
        for n, at_m in enumerate(along_m[along_m < LENGTH_M - 9].tolist())
    ]
    frames = (
        (pose.time_s, render_frame(road.rows, road.texel_m, MOUNT, pose))
        for pose in track(poses, "Rendering a drive")
    )
    write_video(folder / VIDEO_FILE, frames, MOUNT.size, RATE, STARTED)
    (folder / RIG_FILE).write_text(MOUNT.toml(), encoding="utf-8")
    write_gpx(folder / TRACK_FILE, _fixes(along_m[: len(poses) + RATE : RATE]))


def _fixes(each_second_m: Doubles) -> Iterator[Fix]:
    """A track with a gentle S-bend that covers the given distance by each second."""
    steps_m = np.diff(each_second_m, prepend=0) * np.exp(0.45j * np.sin(each_second_m / 32))
    for second, degrees in enumerate(_ORIGIN_DEG + steps_m.cumsum() / _M_PER_DEGREE):
        yield STARTED + timedelta(seconds=second), degrees.imag, degrees.real
