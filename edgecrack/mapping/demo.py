"""`edgecrack demo --map`: render drives through a small town in two years, survey and map them."""

import json
import logging
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgecrack.io.arguments import as_optional_path
from edgecrack.io.folders import RESULTS, check_output, claim_output
from edgecrack.mapping.map_surveys import map_surveys
from edgecrack.mapping.results import MapResult
from edgecrack.surveying.survey import survey
from edgecrack.synthetic.filming import Mount, Pose, render_frame, write_gpx, write_video
from edgecrack.synthetic.lane import Road
from edgecrack_runtime.arrays import Doubles, Polyline, Size
from edgecrack_runtime.errors import require_extra
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.progress import track

log = logging.getLogger(__name__)

ROADS_FILE, MAP_FOLDER = "demo-roads.geojson", "map"
MOUNT = Mount(Size(640, 480), height_m=2.2, pitch_deg=90, hfov_deg=82)
SECTION_M, RATE = 20, 5
_ORIGIN_DEG, _M_PER_DEGREE = (-30, 10), (109_640, 110_610)
"""In the Atlantic, so that nobody takes it for a real town."""

STREETS: dict[str, list[complex]] = {
    "Harbour Road": [0, 60, 120, 150 - 8j],
    "Mill Lane": [-25 + 46j, 40j, 60 + 40j, 120 + 40j, 145 + 40j],
    "Church Street": [0, 40j, 62j],
    "School Lane": [60, 60 + 40j, 64 + 62j],
    "Station Road": [120, 120 + 40j, 120 + 62j],
}
"""East + i·north, in metres."""


@dataclass(frozen=True)
class _Route:
    corners: list[complex]
    wear: tuple[float, ...]


_ROUND = _Route([0, 120, 120 + 40j, 40j], (0.1, 0.3, 0.9, 1, 0.5, 0.1, 0.1, 0.2, 1, 0.9, 0.2, 0.1))
_BACK = _Route([120, 60, 60 + 40j], (0.1, 0.2, 0.5, 0.1))


def demo_map(*, out: str | Path | None = None, overwrite: bool = False) -> MapResult:
    """Render two years of drives through a town, survey them, and map them."""
    for extra in ("survey", "map"):
        require_extra(extra, "The demo of a map")
    given = as_optional_path("--out", out)
    check_output(given, (ROADS_FILE, MAP_FOLDER, "2026", "2027"), overwrite)
    folder = claim_output(given, RESULTS, (), overwrite=True)
    write_atomically(folder / ROADS_FILE, _roads_geojson())
    round_trip, back = (Road(seed, _length_m(r), r.wear) for seed, r in enumerate((_ROUND, _BACK)))
    before = [_survey_drive(folder / "2026" / "round", _ROUND, round_trip, year=2026, hour=9)]
    round_trip.wear(1, 125, 155)
    round_trip.repair(195, 245)
    now = [
        _survey_drive(folder / "2027" / "round", _ROUND, round_trip, year=2027, hour=9),
        _survey_drive(folder / "2027" / "back", _BACK, back, year=2027, hour=10),
        _survey_drive(folder / "2027" / "back-again", _BACK, back, year=2027, hour=11),
    ]
    options = {"section_m": SECTION_M, "out": folder / MAP_FOLDER, "overwrite": overwrite}
    return map_surveys(now, roads=folder / ROADS_FILE, before=before, **options)


def _survey_drive(out: Path, route: _Route, road: Road, *, year: int, hour: int) -> Path:
    """The video is deleted afterwards, since a map does not need it."""
    log.info(f"Driving {out.parent.name}/{out.name}.")
    rng, started = (
        np.random.default_rng([year, hour]),
        datetime(year, 5, 31, hour, tzinfo=timezone.utc),
    )
    times_s = np.arange(0, 120, 1 / RATE)
    along_m = 1.5 + rng.uniform(4.5, 5.5) * times_s + np.sin(times_s / 2)
    poses = [
        Pose(Fraction(n, RATE), at_m, 0.05 * np.sin(at_m / 9 + hour))
        for n, at_m in enumerate(along_m[along_m < _length_m(route) - 1].tolist())
    ]
    frames = (
        (pose.time_s, render_frame(road.rows, road.texel_m, MOUNT, pose))
        for pose in track(poses, "Rendering a drive")
    )
    corners_m = np.r_[0, np.abs(np.diff(route.corners)).cumsum()]
    places = np.interp(along_m[: len(poses) + RATE : RATE], corners_m, route.corners)
    places += rng.normal(0, 0.3, (len(places), 2)).cumsum(axis=0) @ np.array([1, 1j])
    fixes = [(started + timedelta(seconds=s), y, x) for s, (x, y) in enumerate(_to_degrees(places))]
    with TemporaryDirectory() as scratch:
        video, rig = Path(scratch, f"{out.name}.mp4"), Path(scratch, "rig.toml")
        write_video(video, frames, MOUNT.size, RATE, started)
        rig.write_text(MOUNT.toml(), encoding="utf-8")
        gps = write_gpx(video.with_suffix(".gpx"), fixes)
        survey(video, rig=rig, gps=gps, clock_offset_s=0, out=out, overwrite=True)
    return out


def _length_m(route: _Route) -> float:
    return float(np.abs(np.diff(route.corners)).sum())


def _to_degrees(places: Polyline) -> Doubles:
    return np.asarray(np.column_stack([places.real, places.imag]) / _M_PER_DEGREE + _ORIGIN_DEG)


def _roads_geojson() -> bytes:
    features = [
        {
            "type": "Feature",
            "properties": {"name": name, "road_id": f"R{number}"},
            "geometry": {
                "type": "LineString",
                "coordinates": _to_degrees(np.array(line, complex)).tolist(),
            },
        }
        for number, (name, line) in enumerate(STREETS.items(), 1)
    ]
    return json.dumps({"type": "FeatureCollection", "features": features}).encode()
