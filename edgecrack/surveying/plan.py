"""Works out a drive's rig, clock and geometry, before its frames are streamed."""

import logging
import math
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from edgecrack.surveying.footage.drive import Drive
from edgecrack.surveying.geometry.birds_eye import find_road_window
from edgecrack.surveying.gps.camera_logs import find_log, log_from_photos
from edgecrack.surveying.gps.clock import Alignment, Clock, align
from edgecrack.surveying.gps.logs import GpsLog, read_log
from edgecrack.surveying.mosaic.strips import StripSampler, columns_in_view
from edgecrack.surveying.odometry.motion import MotionEstimator
from edgecrack.surveying.odometry.odometer import VisualOdometer
from edgecrack.surveying.odometry.speeds import sample_speeds
from edgecrack.surveying.options import SurveyOptions
from edgecrack.surveying.self_calibration.following import PitchFollower
from edgecrack.surveying.self_calibration.rig import SelfCalibration
from edgecrack.surveying.self_calibration.scale import scale_by_spacing, scale_by_track
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.view.multiscale import Multiscale

log = logging.getLogger(__name__)

_STRIDE = 32
_MIN_DENSE_RATE = 8


class SurveyPlan:
    def __init__(self, drive: Drive, options: SurveyOptions) -> None:
        self.drive, self.options = drive, options
        self.frame_spacing_m, self.section_m = options.frame_spacing_m, options.section_m
        self.thresholds, self.model = options.thresholds, options.model
        for warning in drive.warnings:
            log.warning(warning)

        clock = _clock(drive, options)
        gps = _open_log(drive, options.gps, clock)
        calibration = SelfCalibration(
            drive, options.rig, options.measured, has_distance=bool(gps or self.frame_spacing_m)
        )
        is_spaced = drive.is_photographs or self.frame_spacing_m is not None
        self._is_sparse = is_spaced or drive.rate < _MIN_DENSE_RATE or calibration.jumps
        alignment = self._align_and_scale(calibration, gps, clock)
        self.estimated = calibration.finish()
        self.camera = camera = calibration.camera
        self.clear_frame, self._pose = calibration.clear_frame, calibration.pose
        self.gps = str(options.gps or gps.name) if gps and alignment else None
        self.track = alignment.track if alignment else None
        self.clock_offset_s = alignment.offset_s if alignment else options.clock_offset_s
        self.started_at_s = alignment.started_at_s if alignment else clock.corrected_s
        """When the first frame was taken, in seconds since 1970, if that is known."""

        self.window = find_road_window(camera)
        sizing = self.model.card.preprocessing.with_size(options.size)
        stride = _STRIDE if sizing.fixed_size else sizing.stride
        columns = sizing.size
        in_view = Size(min(columns_in_view(camera, self.window), camera.size.width), 1)
        if not options.size and (multiscale := Multiscale(self.model.card)).applies_to(in_view):
            columns = multiscale.finest_size(in_view).width // stride * stride
        self.strips = StripSampler(camera, self.window, size=columns, stride=stride)

    def new_odometer(self) -> VisualOdometer:
        camera, pose = self.camera, self._pose
        can_follow = pose and pose.evidence != "distant frames"
        follow = PitchFollower(camera, self.window, pose) if pose and can_follow else None
        motion = MotionEstimator(camera, self.window, is_sparse=self._is_sparse)
        return VisualOdometer(
            motion, follow or (lambda _: (camera, None)), self.track, self.frame_spacing_m
        )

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

    def _align_and_scale(
        self, calibration: SelfCalibration, gps: GpsLog | None, clock: Clock
    ) -> Alignment | None:
        """The clock is matched by how the speed changes, which does not need the right scale."""
        speeds = cache(
            lambda: sample_speeds(self.drive, calibration.camera, is_sparse=self._is_sparse)
        )
        try:
            alignment = align(gps, clock, speeds) if gps else None
        except EdgecrackError as error:
            if self.options.gps or calibration.lacks_scale:
                raise
            log.warning(f"The survey has no map. {error}")  # The user did not ask for this track.
            alignment = None
        by_track = scale_by_track(speeds(), alignment) if alignment else None
        if spacing_m := self.frame_spacing_m:
            by_spacing = scale_by_spacing(speeds(), spacing_m)
            if by_spacing and by_spacing.is_off(0.25) and by_track and not by_track.is_off(0.1):
                raise EdgecrackError(
                    f"The pictures and the track agree that the frames are about "
                    f"{spacing_m / by_spacing.ratio:.2g} m apart, not {spacing_m:g}. Correct "
                    "--frame-spacing-m, or leave it out."
                )
            calibration.fit_scale(by_spacing, "the frames' spacing", is_certain=True)
        elif alignment:
            if by_track is None and not speeds().moving.any():
                self._refuse_time_lapse(calibration, alignment)
            calibration.fit_scale(by_track, "the track", is_certain=alignment.is_confirmed)
        return alignment

    def _refuse_time_lapse(self, calibration: SelfCalibration, alignment: Alignment) -> None:
        """For a video whose frames have no road in common, though by the track they should."""
        drive, camera = self.drive, calibration.camera
        if drive.is_photographs or not calibration.jumps:
            return
        speeds = alignment.track.speeds_at(np.linspace(0, drive.duration_s, 50))
        step_m = float(np.quantile(np.nan_to_num(speeds), 0.75)) / drive.rate
        if 0 < step_m < MotionEstimator(camera, find_road_window(camera)).safe_advance_m / 2:
            raise EdgecrackError(
                f"By the track, the frames are {step_m:.2f} m apart, yet they have no road in "
                "common. If the video is a time-lapse, pass its factor as --time-lapse. If not, it "
                "is too dark or too blurred to survey."
            )


def _clock(drive: Drive, options: SurveyOptions) -> Clock:
    clock = Clock(drive.recorded_at_s, drive.clock_is_utc, options.clock_offset_s, drive.duration_s)
    if options.start_s is None:
        return clock
    return replace(clock, stamp_s=options.start_s, offset_s=options.clock_offset_s or 0)


def _open_log(drive: Drive, file: Path | None, clock: Clock) -> GpsLog | None:
    if file and file.resolve() not in (path.resolve() for path, _ in drive.clips):
        return read_log(file, clock.corrected_s)
    if drive.is_photographs:
        return log_from_photos(drive.clips)
    found = find_log(drive.clips, clock.corrected_s)
    return read_log(file, clock.corrected_s) if file and not found else found
