"""Opens a survey's inputs and works out its geometry, before the first frame is read."""

import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from edgecrack.io import folders
from edgecrack.io.arguments import checked_number
from edgecrack.surveying.cracks.classification import Thresholds, read_thresholds
from edgecrack.surveying.footage.card import find_drives
from edgecrack.surveying.footage.drive import Drive
from edgecrack.surveying.geometry.birds_eye import find_road_window
from edgecrack.surveying.geometry.camera import Camera, Rig, read_rig
from edgecrack.surveying.gps import open_track
from edgecrack.surveying.gps.fixes import parse_iso_time
from edgecrack.surveying.gps.track import Track
from edgecrack.surveying.mosaic.strips import StripSampler, columns_in_view
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.view.multiscale import Multiscale

Videos = str | Path | Sequence[str | Path]
_STRIDE = 32
_MAX_OFFSET_S = 4e9


class SurveyPlan:
    """Takes the options of `survey`. `check_rig` needs none of those that have a default."""

    def __init__(
        self,
        videos: Videos,
        *,
        rig: str | Path,
        thresholds: str | Path | None,
        model: str | Path,
        size: int | None,
        gps: str | Path | None = None,
        clock_offset_s: float = 0,
        start: str | datetime | None = None,
        frame_spacing_m: float | None = None,
        section_m: float = 100,
    ) -> None:
        self.gps, self.frame_spacing_m, self.section_m = gps, frame_spacing_m, section_m
        self.thresholds = Thresholds() if thresholds is None else read_thresholds(Path(thresholds))
        self.model = folders.find_model(model)
        sizing = self.model.card.preprocessing.with_size(size)
        mounting = Rig(**read_rig(Path(rig)))
        self.drive = find_drives(
            list(map(Path, [videos] if isinstance(videos, str | Path) else videos))
        )[0]
        self.camera = camera = Camera(mounting, self.drive.frame_size)
        self.window = find_road_window(camera)

        stride = _STRIDE if sizing.fixed_size else sizing.stride
        columns = sizing.size
        in_view = Size(min(columns_in_view(camera, self.window), camera.size.width), 1)
        if size is None and (multiscale := Multiscale(self.model.card)).applies_to(in_view):
            columns = multiscale.finest_size(in_view).width // stride * stride
        self.strips = StripSampler(camera, self.window, size=columns, stride=stride)
        self.track = _open_gps(gps, self.drive, offset_s=clock_offset_s, start=start)
        self.started_at_s = self.drive.recorded_at_s
        """When the first frame was taken, in seconds since 1970, if that is known."""

    @property
    def no_widths_because(self) -> str | None:
        """Why the strips are too coarse to measure crack widths, or None if they are not."""
        thresholds, strips = self.thresholds, self.strips
        needed_mm = thresholds.pixel_for_width_mm
        if 1000 * strips.pixel_m <= needed_mm:
            return None
        reason = (
            f"a pixel covers up to {1000 * strips.pixel_m:.1f} mm of road, and telling cracks "
            f"apart at {thresholds.severity_mm[0]:g} mm takes {needed_mm:.1f} mm or less."
        )
        if 1000 * strips.camera_pixel_m > needed_mm:
            return f"{reason} That needs a camera that is nearer, steeper or sharper."
        size = math.ceil(1000 * self.window.width_m / needed_mm / _STRIDE) * _STRIDE
        return f"{reason} This camera reaches that with --size {size}."


def _open_gps(
    gps: str | Path | None, drive: Drive, *, offset_s: float, start: str | datetime | None
) -> Track | None:
    offset_s = checked_number("--clock-offset-s", offset_s, -_MAX_OFFSET_S, _MAX_OFFSET_S)
    if gps is None:
        if offset_s or start:
            raise EdgecrackError("--start and --clock-offset-s go with --gps.")
        return None
    start_s = drive.recorded_at_s if start is None else parse_iso_time(str(start))
    if start is not None and (start_s is None or not 0 <= start_s <= _MAX_OFFSET_S):
        raise EdgecrackError(
            f"--start takes a time like 2026-05-31T14:03:00+02:00, from 1970 to 2095, "
            f"not {start!r}."
        )
    return open_track(
        Path(gps), recorded_at_s=start_s, offset_s=offset_s, duration_s=drive.duration_s
    )
