"""The rig that a survey uses: what the user gave, completed and corrected from the footage.

A value that the footage does not contradict is kept as it was given.
"""

import logging
import math
from dataclasses import replace
from typing import Any

import numpy as np

from edgecrack.surveying.footage.drive import Drive
from edgecrack.surveying.geometry.birds_eye import find_road_window
from edgecrack.surveying.geometry.camera import HEIGHT_M, Camera, Rig
from edgecrack.surveying.self_calibration.following import PITCH_TOLERANCE, distance_per_radian
from edgecrack.surveying.self_calibration.occlusion import find_hidden_shares
from edgecrack.surveying.self_calibration.pose import (
    Pose,
    Samples,
    aimed,
    find_pose,
    find_roll_deg,
    refine_pose,
    spread,
)
from edgecrack.surveying.self_calibration.scale import Scale, fitting_hfovs_deg, refocused
from edgecrack.surveying.self_calibration.tracking import Pair, RoadTracker, thumbnail
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.progress import track

log = logging.getLogger(__name__)

_PAIRS, _ENOUGH_PAIRS = 48, 12
_LONG_GAP_S = 0.12
_STAND_INS: dict[str, Any] = {"height_m": 1.5, "hfov_deg": 90}
"""Until the track gives them. The focus of expansion depends on neither."""
_UPRIGHT: dict[str, Any] = {"yaw_deg": 0, "roll_deg": 0}
_MARKS_TOLERANCE, _SCALE_TOLERANCE = 0.1, 0.04
"""As shares of a distance."""
_TOLERANCES = {"yaw_deg": 0.7, "roll_deg": 0.7, "bonnet": 0.03, "banner": 0.03}
_MAX_CORRECTION = 1.6
"""No tape measure errs by more than this factor."""
_MAX_MISJUDGED_DEG, _MAX_MISJUDGED_SHARE = 6, 0.4
"""A rig whose pitch is off by more than both was not measured on this camera."""
_GOOD_ERROR, _MAX_ERROR = 0.05, 0.2
_FLAGS = {"height_m": "--height-m", "hfov_deg": "--hfov-deg"}


class SelfCalibration:
    """Creating it finds the angles. Then call `fit_scale` and `finish`."""

    def __init__(
        self, drive: Drive, given: dict[str, Any], measured: set[str], *, has_distance: bool
    ) -> None:
        """`has_distance` is whether a track or a spacing can give the scale."""
        self._given, self._has_marks = given, "image_points" in given
        known: dict[str, Any] = {"hfov_deg": round(drive.hfov_deg, 1)} if drive.hfov_deg else {}
        known |= given
        self._unknown = [] if self._has_marks else [key for key in _STAND_INS if key not in known]
        if len(self._unknown) > has_distance:
            raise _needs(self._unknown if not has_distance else ["height_m"])
        rig = Rig(**given) if self._has_marks else Rig(**(_STAND_INS | _UPRIGHT | known))
        self.camera = Camera(rig, drive.frame_size)
        self._found: set[str] = set()
        """The keys that the footage or the track has set."""
        self._by_track: set[str] = set()
        self._unchecked = [key for key in _STAND_INS if key in given.keys() - measured]
        """What the rig's file says of the scale, until a known distance has checked it."""
        samples, frames = _sample(drive, self.camera)
        self.pose = self._find_pose(samples)
        match_sigmas = RoadTracker(self.pose.camera if self.pose else self.camera).match_sigmas
        clearest = max(frames, key=lambda each: match_sigmas(each[0]), default=None)
        self.clear_frame = clearest[1] if clearest else drive.first_frame()
        """One in which the road is in view."""
        is_tracked = self.pose is not None and self.pose.evidence != "distant frames"
        self.jumps = len(samples.far) >= _ENOUGH_PAIRS and not is_tracked
        """Whether the picture changes, but nothing can be tracked from one frame to the next."""
        if self.pose:
            self._adopt(self.pose)
        elif not self._has_marks and "pitch_deg" not in given:
            raise EdgecrackError(
                "The footage does not show how the camera is pitched. That takes a moving camera, "
                "with road or scenery that can be recognised from one frame to the next. Give "
                "pitch_deg in a --rig file, and check it with --check-rig."
            )

    @property
    def lacks_scale(self) -> bool:
        return bool(self._unknown)

    def fit_scale(self, scale: Scale | None, source: str, *, is_certain: bool) -> None:
        """`source` names the known distance. `is_certain`: no time-lapse can falsify it."""
        if self._unknown:
            if scale is None or scale.error > _MAX_ERROR:
                raise _needs(
                    self._unknown, f"{source.capitalize()} and the pictures do not give it"
                )
            self._solve(scale, source, is_certain)
            self._unchecked = []
            return
        if scale and scale.error <= _GOOD_ERROR:
            self._unchecked = []
        if scale is None or not scale.is_off(_SCALE_TOLERANCE):
            return
        ratio, rig = scale.ratio, self.camera.rig
        is_moderate = 1 / _MAX_CORRECTION < ratio < _MAX_CORRECTION
        is_lens_known = self._has_marks or rig.distortion or "hfov_deg" not in self._given
        hfovs_deg = [] if is_lens_known else fitting_hfovs_deg(self.camera, ratio)
        # Users quote a lens's diagonal, so its angle is far more often too wide than too narrow.
        if hfovs_deg and (is_certain or ratio > 1 / _MAX_CORRECTION):
            self._set_hfov(min(hfovs_deg, key=lambda each: abs(each - (rig.hfov_deg or 0))))
        elif not self._has_marks and (is_moderate or is_certain):
            self._set_height(ratio)
        elif self._has_marks and is_moderate:
            if scale.is_off(_MARKS_TOLERANCE):
                raise EdgecrackError(
                    f"By the rig's four marks, distances are {1 / ratio:.2f} times as long as by "
                    f"{source}. Measure the marks again, or pass --height-m in their place."
                )
        else:
            what = "the four marks" if self._has_marks else "the height and the field of view"
            raise EdgecrackError(
                f"The road passes {1 / ratio:.2g} times as fast in the pictures as on the track. "
                "If the video is a time-lapse or slow motion, pass its factor as --time-lapse. "
                f"Otherwise check {what}, and that the track is of this drive."
            )

    def finish(self) -> list[str]:
        """Tells the user what was corrected, and returns the keys that were estimated."""
        rig, given, pose = self.camera.rig.settings(), self._given, self.pose
        if self._unchecked and "pitch_deg" in given:
            self._refuse_another_cameras_rig(given["pitch_deg"], rig["pitch_deg"])
        defaults = Rig(**_UPRIGHT).settings()
        asked = {"yaw_deg", "facing"} if "pitch_deg" not in given and not self._has_marks else set()
        estimated = [
            key
            for key, value in rig.items()
            if key in self._found
            and (value != (defaults | given).get(key) or (key in asked and key not in given))
        ]
        for keys, source in (
            (set(estimated) - self._by_track, "footage"),
            (self._by_track, "distance driven"),
        ):
            if changes := [
                f"{key} is {rig[key]}, not {given[key]}"
                for key in rig
                if key in keys and key in given
            ]:
                log.warning(f"The rig was corrected. The {source} shows that {'; '.join(changes)}.")
        if "pitch_deg" in given.keys() & estimated and "hfov_deg" in self._unchecked:
            log.warning(
                "A wrong hfov_deg also looks like a wrong pitch. A GPS track would check it."
            )
        if news := [f"{key} = {rig[key]}" for key in estimated if key not in given]:
            log.info(f"Found from the footage: {', '.join(news)}.")
        if pose is None:
            log.warning("The footage could not confirm the rig. Check the metre grid by eye.")
        elif "pitch_deg" in estimated and (error := self._share(pose.error_deg)) > _GOOD_ERROR:
            log.warning(
                f"The camera is not steady, so its pitch is known only to ±{pose.error_deg:.1f}°. "
                f"That is ±{error:.0%} of a distance that the pictures give."
            )
        return estimated

    def _refuse_another_cameras_rig(self, given_deg: float, found_deg: float) -> None:
        off_deg = abs(given_deg - found_deg)
        if off_deg > _MAX_MISJUDGED_DEG and self._share(off_deg) > _MAX_MISJUDGED_SHARE:
            raise EdgecrackError(
                f"The rig has pitch_deg = {given_deg:g}, but the footage shows about "
                f"{found_deg:.0f}°. So the rig is not this camera's, and no GPS track could "
                f"check its {' and '.join(self._unchecked)}. Measure, and pass "
                f"{' and '.join(_FLAGS[key] for key in self._unchecked)}."
            )

    def _find_pose(self, samples: Samples) -> Pose | None:
        guess = Camera(replace(self.camera.rig, facing="forward"), self.camera.size)
        if self._has_marks:
            by_angles = replace(
                guess.rig, image_points=None, ground_points_m=None, height_m=guess.height_m
            )
            guess = aimed(Camera(by_angles, guess.size), guess.axes[:, 1])
        if not (pose := find_pose(guess, samples)):
            return None
        rig = pose.camera.rig
        hidden = find_hidden_shares(pose.camera, samples.for_road)
        if any(np.greater(hidden, (rig.bonnet, rig.banner))):
            rig = replace(rig, bonnet=max(rig.bonnet, hidden[0]), banner=max(rig.banner, hidden[1]))
            pose = replace(pose, camera=Camera(rig, guess.size))
            pose = refine_pose(pose, samples) or pose
        roll_deg = find_roll_deg(pose.camera, samples.for_road)
        roll_deg = self._given.get("roll_deg", 0) if roll_deg is None else roll_deg
        return replace(pose, camera=Camera(replace(pose.camera.rig, roll_deg=roll_deg), guess.size))

    def _adopt(self, pose: Pose) -> None:
        """Takes each value of the pose that was not given, or that contradicts the one given."""
        found, given = pose.camera.rig.settings(), self._given
        values: dict[str, Any] = {"facing": pose.facing}
        for key, tolerance in _TOLERANCES.items():
            is_angle, own = key.endswith("_deg"), given.get(key, 0)
            margin = max(tolerance, 2 * pose.error_deg) if is_angle else tolerance * bool(own)
            if not (is_angle and self._has_marks):
                values[key] = round(found[key], 2) if abs(found[key] - own) > margin else own
        if self._has_marks:
            self._set(**values)
            self._check_marks(pose)
            return
        self._set(**values, pitch_deg=round(found["pitch_deg"], 2))
        off = self._share(abs(found["pitch_deg"] - given.get("pitch_deg", math.inf)))
        error = self._share(pose.error_deg)
        # Braking widens the error too, so it excuses little unless the camera is unsteady.
        excused = 3 * error if error > _GOOD_ERROR else min(2 * error, 2 * PITCH_TOLERANCE)
        if off < max(PITCH_TOLERANCE, excused):
            self._set(pitch_deg=given["pitch_deg"])

    def _check_marks(self, pose: Pose) -> None:
        off_deg = abs(math.degrees(math.asin(pose.camera.axes[:, 1] @ self.camera.axes[:, 2])))
        if off_deg > 3 * pose.error_deg and self._share(off_deg) > _MARKS_TOLERANCE:
            raise EdgecrackError(
                f"The rig's four marks tilt the road by {off_deg:.1f}° against the footage. The "
                "camera has moved since they were measured, or one of them is wrong. Measure them "
                "again, or pass --height-m in their place."
            )

    def _solve(self, scale: Scale, source: str, is_certain: bool) -> None:
        if self._unknown == ["height_m"]:
            self._set_height(scale.ratio)
        elif len(hfovs_deg := fitting_hfovs_deg(self.camera, scale.ratio)) == 1:
            self._set_hfov(hfovs_deg[0])
        else:
            fit = " and ".join(f"{each:.0f}°" for each in hfovs_deg)
            reason = (
                f"Both {fit} fit {source}"
                if fit
                else f"With this height and pitch, {source} does not give it"
            )
            raise _needs(self._unknown, reason)
        if not is_certain:
            key = self._unknown[0]
            log.warning(
                f"{key} = {self.camera.rig.settings()[key]} fits the track if the video plays in "
                f"real time. If it does not, pass --time-lapse. {_FLAGS[key]} would settle it."
            )
        if scale.error > _GOOD_ERROR:
            log.warning(
                f"The scale comes from {source}, which on this drive is good to only "
                f"±{scale.error:.0%}. For better, pass {_FLAGS[self._unknown[0]]}."
            )

    def _set_height(self, ratio: float) -> None:
        height_m = round(self.camera.height_m * ratio, 2)
        if not HEIGHT_M.lowest <= height_m <= HEIGHT_M.highest:
            raise _needs(["height_m"], f"The distance driven makes the camera {height_m} m high")
        self._set(height_m=height_m)
        self._by_track.add("height_m")

    def _set_hfov(self, hfov_deg: float) -> None:
        self._set(hfov_deg=hfov_deg)
        self._by_track.add("hfov_deg")
        if self.pose:
            self.pose = self.pose.refocused(refocused(self.pose.camera, hfov_deg))
            self._adopt(self.pose)

    def _set(self, **values: Any) -> None:
        self.camera = Camera(replace(self.camera.rig, **values), self.camera.size)
        self._found |= set(values)

    def _share(self, degrees: float) -> float:
        """The share of a distance that so much pitch is worth."""
        return math.radians(degrees) * distance_per_radian(
            self.camera, find_road_window(self.camera)
        )


def _sample(drive: Drive, camera: Camera) -> tuple[Samples, list[tuple[Pair, RgbImage]]]:
    """Pairs of frames in which the camera moves, and a few of them with their whole first frame.

    If the camera mostly stands, more places are tried.
    """
    gap = max(1, round(_LONG_GAP_S * drive.rate))
    for count in _PAIRS, 6 * _PAIRS:
        near, far, frames = [], [], []
        for burst in track(drive.bursts(count, sorted({0, 1, gap})), "Finding the rig", count):
            first, second, *rest = (thumbnail(frame.image) for frame in burst)
            pairs = [Pair.of(first, each, camera) for each in (second, *rest)]
            if (rest or gap == 1) and pairs[-1].is_moving:
                near.append(pairs[0])
                far.append(pairs[-1])
                if len(near) % (count // 5) == 1:
                    frames.append((pairs[0], burst[0].image))
        if len(near) >= _ENOUGH_PAIRS or (drive.expected_frames or 0) <= count:
            break
    return Samples(spread(near, _PAIRS), spread(far, _PAIRS), gap), frames


def _needs(keys: list[str], reason: str = "") -> EdgecrackError:
    asks = {
        "height_m": "the height of the lens above the road, in metres: pass --height-m",
        "hfov_deg": "the camera's horizontal field of view: pass --hfov-deg",
    }
    if keys == ["hfov_deg"] and not reason:
        reason = "The file does not state it, and there is no GPS track to work it out from"
    wanted = ". It also needs ".join(asks[key] for key in keys)
    return EdgecrackError(f"The survey needs {wanted}.{f' {reason}.' if reason else ''}")
