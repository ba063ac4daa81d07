"""`edgecrack demo --survey`: render a drive, then survey it."""

from datetime import datetime, timedelta, timezone
from fractions import Fraction
from pathlib import Path

import numpy as np

from edgecrack.io.arguments import as_optional_path
from edgecrack.io.results import claim_results_folder
from edgecrack.surveying.report.results import SurveyResult, check_survey_folder, own_files
from edgecrack.surveying.survey import survey
from edgecrack.synthetic.filming import Mount, Pose, render_frame, write_video
from edgecrack.synthetic.lane import Road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import require_extra
from edgecrack_runtime.progress import track

VIDEO_FILE, RIG_FILE, TRACK_FILE = "demo-drive.mp4", "demo-rig.toml", "demo-drive.gpx"
MOUNT = Mount(Size(1280, 720), height_m=2.0, pitch_deg=45, hfov_deg=90)
LENGTH_M, SECTION_M, RATE = 200, 20, 15
WEAR = (0.15, 0.1, 0.4, 0.6, 1, 1, 0.6, 0.2, 0.45, 0.05)
STARTED = datetime(2026, 5, 31, 9, 30, tzinfo=timezone.utc)
_ORIGIN_DEG, _M_PER_DEGREE = (-30.0, 10.0), 110_000
"""In the Atlantic, so that nobody takes it for a real road."""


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
        Pose(
            Fraction(index, RATE),
            at_m,
            0.12 * np.sin(at_m / 9),
            pitch_offset_deg=0.1 * np.sin(at_m),
        )
        for index, at_m in enumerate(along_m[along_m < LENGTH_M - 9].tolist())
    ]
    frames = (
        (pose.time_s, render_frame(road.rows, road.texel_m, MOUNT, pose))
        for pose in track(poses, "Rendering a drive")
    )
    write_video(folder / VIDEO_FILE, frames, MOUNT.size, RATE, STARTED)
    (folder / RIG_FILE).write_text(MOUNT.toml(), encoding="utf-8")
    (folder / TRACK_FILE).write_text(
        _gpx_text(along_m[: len(poses) + RATE : RATE].tolist()), encoding="utf-8"
    )


def _gpx_text(each_second_m: list[float]) -> str:
    """A track with a gentle S-bend that covers the given distance by each second."""
    steps_m = np.diff(each_second_m, prepend=0) * np.exp(
        0.45j * np.sin(np.divide(each_second_m, 32))
    )
    points = (
        f'<trkpt lat="{_ORIGIN_DEG[1] + position.imag:.7f}" '
        f'lon="{_ORIGIN_DEG[0] + position.real:.7f}">'
        f"<time>{STARTED + timedelta(seconds=second):%Y-%m-%dT%H:%M:%SZ}</time></trkpt>"
        for second, position in enumerate(steps_m.cumsum() / _M_PER_DEGREE)
    )
    head = '<gpx version="1.1" creator="edgecrack" xmlns="http://www.topografix.com/GPX/1/1">'
    return "\n".join([f"{head}<trk><trkseg>", *points, "</trkseg></trk></gpx>\n"])
