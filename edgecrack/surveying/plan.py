"""All that is settled before the first frame is read."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecrack.surveying.cracks.thresholds import Thresholds
from edgecrack.surveying.geometry.birds_eye import Window, window_of
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.geometry.rig import read_rig
from edgecrack.surveying.mosaic.strips import Strips, columns_in_view
from edgecrack.surveying.odometry.drive import Drive
from edgecrack.surveying.odometry.odometer import Odometer
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.card import Card
from edgecrack_runtime.view.multiscale import Multiscale

Videos = str | Path | Sequence[str | Path]
_STRIDE = 32


@dataclass(frozen=True)
class SurveyPlan:
    drive: Drive
    camera: Camera
    window: Window
    strips: Strips

    @classmethod
    def of(cls, videos: Videos, rig: str | Path, card: Card, size: int | None) -> "SurveyPlan":
        sizing = card.preprocessing.at_size(size)
        mounted = read_rig(Path(rig))
        drive = Drive(list(map(Path, [videos] if isinstance(videos, str | Path) else videos)))
        camera = Camera(mounted, drive.frame_size)
        window = window_of(camera)
        stride = _STRIDE if sizing.fixed_size else sizing.stride
        columns = sizing.size
        in_view = Size(min(columns_in_view(camera, window), camera.size.width), 1)
        if size is None and (multiscale := Multiscale(card)).applies_to(in_view):
            columns = multiscale.finest_size(in_view).width // stride * stride
        return cls(drive, camera, window, Strips(camera, window, columns, stride))

    def no_widths_because(self, thresholds: Thresholds) -> str | None:
        needed_mm, strips = thresholds.pixel_for_width_mm, self.strips
        if 1000 * strips.pixel_m <= needed_mm:
            return None
        lack = (
            f"a pixel covers up to {1000 * strips.pixel_m:.1f} mm of road, and telling cracks "
            f"apart at {thresholds.severity_mm[0]:g} mm takes {needed_mm:.1f} mm or less."
        )
        if 1000 * strips.camera_pixel_m > needed_mm:
            return f"{lack} It takes a camera that is nearer, steeper or sharper."
        size = math.ceil(1000 * self.window.width_m / needed_mm / _STRIDE) * _STRIDE
        return f"{lack} This camera has that, with --size {size}."


# What a reader of a survey's figures must be warned of.

_COARSEST_CELL_M = 0.02


def survey_warnings(plan: SurveyPlan, odometer: Odometer) -> Iterator[str]:
    grid, lane_m = plan.strips.grid, plan.camera.rig.lane_width_m
    if grid.cell_m > _COARSEST_CELL_M:
        yield (
            f"The network got {1000 * grid.cell_m:.0f} mm a pixel, so it missed all but the widest "
            "cracks. It takes a larger --size, or a sharper video."
        )
    if grid.width_m < lane_m / 2:
        yield f"The figures are for the {grid.width_m:.1f} m in view, of a lane of {lane_m:g} m."
    if odometer.blank_frames > 0.02 * odometer.frames:
        yield f"{odometer.blank_frames} of {odometer.frames} frames are black, white or blank."
    if odometer.guessed_m > max(1, 0.01 * odometer.distance_m):
        yield (
            f"For {odometer.guessed_m:.0f} m neither the pictures nor a track gave the distance, "
            "so the last known speed was kept. The sections after that may be misplaced."
        )
    if odometer.track:
        yield from _of_the_track(odometer, odometer.track.driven_m(0, odometer.time_s))


def _of_the_track(odometer: Odometer, by_track_m: float | None) -> Iterator[str]:
    if abs((scale := odometer.chainage.scale) - 1) > 0.06:
        yield (
            f"The track makes the road {scale:.2f} times as long as the pictures do. Distances "
            "follow the track, but check the rig, and that the video is in real time."
        )
    elif by_track_m is not None and abs(by_track_m - odometer.distance_m) > 10 + 0.06 * by_track_m:
        check = (
            "--frame-spacing-m, and that no frames are missing"
            if odometer.spacing_m
            else "--clock-offset-s"
        )
        yield (
            f"The track gives {by_track_m:.0f} m for this video, and its frames "
            f"{odometer.distance_m:.0f} m, which the sections follow. Check {check}."
        )
    if not odometer.spacing_m and odometer.matched_frames < odometer.pairs / 2:
        yield (
            "Most frames could not be matched with one another. Their strips are placed by the "
            "track alone, so a crack at a seam may be missed or counted twice."
        )
