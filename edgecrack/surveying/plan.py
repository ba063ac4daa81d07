"""Opens a survey's inputs and works out its geometry, before the first frame is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecrack.io import folders
from edgecrack.surveying.cracks.classification import Thresholds, read_thresholds
from edgecrack.surveying.geometry.birds_eye import RoadWindow, find_road_window
from edgecrack.surveying.geometry.camera import Camera, read_rig
from edgecrack.surveying.mosaic.strips import StripSampler, columns_in_view
from edgecrack.surveying.odometry.drive import Drive
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.view.multiscale import Multiscale

Videos = str | Path | Sequence[str | Path]
_STRIDE = 32


@dataclass(frozen=True, kw_only=True)
class SurveyPlan:
    model: StoredModel
    thresholds: Thresholds
    drive: Drive
    camera: Camera
    window: RoadWindow
    strips: StripSampler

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


def plan_survey(
    videos: Videos,
    *,
    rig: str | Path,
    thresholds: str | Path | None,
    model: str | Path,
    size: int | None,
) -> SurveyPlan:
    limits = Thresholds() if thresholds is None else read_thresholds(Path(thresholds))
    stored = folders.find_model(model)
    sizing = stored.card.preprocessing.with_size(size)
    mounting = read_rig(Path(rig))
    drive = Drive(list(map(Path, [videos] if isinstance(videos, str | Path) else videos)))
    camera = Camera(mounting, drive.frame_size)
    window = find_road_window(camera)

    stride = _STRIDE if sizing.fixed_size else sizing.stride
    columns = sizing.size
    in_view = Size(min(columns_in_view(camera, window), camera.size.width), 1)
    if size is None and (multiscale := Multiscale(stored.card)).applies_to(in_view):
        columns = multiscale.finest_size(in_view).width // stride * stride
    strips = StripSampler(camera, window, size=columns, stride=stride)
    return SurveyPlan(
        model=stored, thresholds=limits, drive=drive, camera=camera, window=window, strips=strips
    )
