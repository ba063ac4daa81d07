"""Adds up the shifts between frames to a distance along the road, and corrects it with GPS."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from edgecrack.surveying.footage.drive import DriveFrame
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.gps.track import Track
from edgecrack.surveying.odometry.motion import MatchedFrame, MotionEstimator
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError

_GPS_TOLERANCE_M = 6
"""A track can be wrong by this much, so a smaller disagreement is not corrected."""
_CATCH_UP_M, _MAX_CATCH_UP = 100, 0.03
"""A correction also stretches the cracks, so it is spread over a long distance."""
_MIN_CHORDS, _MAX_CHORDS = 8, 100
_OUTLIER_SHARE = 0.3

_KEYFRAME_CELLS = 16
"""Frames are matched against one keyframe until it is this far behind, so a stop adds no drift."""
_STEADY_S = 0.5
"""For this long after a match, the last measured speed is a better prediction than the track's."""
_MAX_DEAD_RECKONING_S = 60
_CREEPING_M_PER_S, _MOVING_M_PER_S = 1, 3
_MAX_M_PER_S2 = 4
_FROZEN_M = 15
_MAX_LOST_SHARE = 0.1
_BACKWARDS_M = 30

_BACKWARDS_MESSAGE = (
    "The road moves through the picture the wrong way. If the vehicle reversed, or the camera was "
    "turned round, survey that part separately. Otherwise pass the right --facing."
)


@dataclass(frozen=True)
class LocatedFrame:
    frame: DriveFrame
    camera: Camera
    """The camera as it was pitched in this frame."""
    visual_m: complex
    """The position from visual odometry alone, as right + i·ahead. Strips are aligned by it."""
    distance_m: float
    """Driven since the first frame, with the GPS correction."""
    matched: bool
    """Whether registration placed it, and not the track, the spacing or dead reckoning."""


class VisualOdometer:
    """Locates frames by registration, and falls back on the track or on dead reckoning.

    With `spacing_m`, it only has to count the frames, and those that are missing.
    """

    def __init__(
        self,
        motion: MotionEstimator,
        follow: Callable[[DriveFrame], tuple[Camera, bool | None]],
        track: Track | None,
        spacing_m: float | None,
    ) -> None:
        """`follow` gives a frame's camera, and whether its scenery streams past."""
        self._motion, self._follow = motion, follow
        self.track, self.spacing_m = track, spacing_m
        self.missing_frames = 0
        """Counted only with `spacing_m`."""
        self.unjoined: list[str] = []
        """The videos that do not continue the one before, at a distance that nothing gives."""
        self.lost_s = 0.0
        """For how long the scenery streamed past, while nothing gave even a speed to go on with."""
        self._streaming_frames = self._matched_streaming_frames = 0
        """How many frames showed the scenery streaming past, and how many of those were matched."""
        self._intervals_s = deque[float](maxlen=9)
        self.chainage = Chainage(track)
        self.frames = self.blank_frames = self.matched_frames = 0
        self.distance_m = self.guessed_m = self.time_s = 0.0
        self._visual_m = 0j
        self._keyframe: tuple[MatchedFrame, complex] | None = None
        self._keyframe_s = 0.0
        self._speed: float | None = None
        self._matched_at_s = self._known_at_s = -_STEADY_S
        self._unknown_s = 0.0
        """The time driven before the first match, whose speed is then applied to it."""

    @property
    def pairs(self) -> int:
        """How many pairs of frames could have been matched."""
        return self.frames - self.blank_frames - 1

    @property
    def relied_on_markings(self) -> bool:
        return self._motion.marking_matches > self.matched_frames / 2

    def locate(self, frames: Iterable[DriveFrame]) -> Iterator[LocatedFrame]:
        """Yields only the frames that show the road."""
        for frame in frames:
            (camera, is_streaming), matched_before = self._follow(frame), self.matched_frames
            view = self._motion.prepare(frame.image, camera, is_streaming)
            if self.spacing_m:
                self._count(frame, view, self.spacing_m)
            else:
                self._update(frame, view)
            self.frames, self.time_s = self.frames + 1, frame.time_s
            if view:
                matched = self.matched_frames > matched_before
                if is_streaming:
                    self._streaming_frames += 1
                    self._matched_streaming_frames += matched
                yield LocatedFrame(frame, camera, self._visual_m, self.distance_m, matched)
            else:
                self.blank_frames += 1

    def failure(self) -> str | None:
        """After the last frame: why the distance is unusable, or None if it is usable."""
        if self.pairs < 0:
            return "No frame shows the road: that part of the picture is black, white or blank."
        if self.distance_m < -1:
            return _BACKWARDS_MESSAGE
        if not self.spacing_m and not self.track and self.matched_frames < self.pairs / 4:
            return (
                f"Only {self.matched_frames} of {self.pairs} frames could be matched with the one "
                "before, so the video does not give the distance. The road may be too dark or "
                "blurred, or the frames too far apart. Pass --gps, or --frame-spacing-m for a "
                "camera that is triggered by distance."
            )
        is_mostly_unmatched = self._streaming_frames > 2 * self._matched_streaming_frames + 10
        is_guesswork = is_mostly_unmatched and not self.track and not self.spacing_m
        if is_guesswork or self.lost_s > max(1, _MAX_LOST_SHARE * self.time_s):
            return (
                "For much of the drive the scenery passes, but the road shows no motion, so the "
                "distance is not known. The road may be hidden or smeared, or the camera upside "
                "down. Check the rig with --check-rig, or pass --gps."
            )
        return None

    def _count(self, frame: DriveFrame, view: MatchedFrame | None, spacing_m: float) -> None:
        """The spacing gives the distance. A match only counts the steps and aligns the strips."""
        shift_m = None
        if view and self._keyframe:
            shift_m = self._motion.shift_m(
                self._keyframe[0], view, seconds=0, expected_m=spacing_m, may_be_still=False
            )
        steps = max(0, round(shift_m.imag / spacing_m)) if shift_m is not None else 0
        tolerance = 0.3 if steps else 0.02
        if shift_m is not None and abs(shift_m.imag / spacing_m - steps) < tolerance:
            self.matched_frames += 1
        else:
            steps = self._unmatched_steps(frame, spacing_m) if self.frames else 0
            shift_m = 1j * steps * spacing_m
        if self.frames:
            self._intervals_s.append(frame.time_s - self.time_s)
        self.missing_frames += max(0, steps - 1)
        self._visual_m += shift_m
        self.distance_m += steps * spacing_m
        self._keyframe = (view, self._visual_m) if view else None

    def _unmatched_steps(self, frame: DriveFrame, spacing_m: float) -> int:
        """Where frames are stamped in real time, a long interval may be a stop, and is no gap."""
        seconds, intervals_s = frame.time_s - self.time_s, np.array(self._intervals_s or [np.nan])
        usual_s = float(np.median(intervals_s))
        is_late = frame.after_pause or seconds > 1.5 * usual_s
        by_track_m = self.track.driven_m(self.time_s, frame.time_s) if self.track else None
        if by_track_m is not None:
            is_gap = is_late or by_track_m > 3 * spacing_m + _FROZEN_M
            return max(1, round(by_track_m / spacing_m)) if is_gap else 1
        is_regular = np.median(np.abs(intervals_s - usual_s)) < 0.02 * usual_s
        if is_regular and 1.5 * usual_s < seconds <= _MAX_DEAD_RECKONING_S:
            self.guessed_m += (round(seconds / usual_s) - 1) * spacing_m
            return round(seconds / usual_s)
        if frame.after_pause:
            self.unjoined.append(frame.video)
        return 1

    def _update(self, frame: DriveFrame, view: MatchedFrame | None) -> None:
        time_s, before_m = frame.time_s, self._visual_m
        seconds = time_s - self.time_s
        by_track_m = self.track.driven_m(self.time_s, time_s) if self.track else None
        predicted_m = None if self._speed is None else self._speed * seconds
        steady = predicted_m is not None and time_s - self._matched_at_s < _STEADY_S
        if by_track_m is not None and not steady:
            predicted_m = by_track_m / self.chainage.gain

        shift_m = None
        is_out_of_sight = frame.after_pause and (by_track_m or 0) > _FROZEN_M
        if view and self._keyframe and not is_out_of_sight:
            keyframe, keyframe_m = self._keyframe
            expected_m = None if predicted_m is None else (before_m - keyframe_m).imag + predicted_m
            slack_m = self._slack_m(time_s, predicted_m)
            may_be_still = (by_track_m or 0) <= _MOVING_M_PER_S * seconds
            shift_m = self._motion.shift_m(
                keyframe,
                view,
                expected_m=expected_m,
                slack_m=slack_m,
                may_be_still=may_be_still,
                seconds=time_s - self._keyframe_s,
            )
        new_keyframe = shift_m is None or abs(shift_m) >= _KEYFRAME_CELLS * self._motion.cell_m
        if frame.after_pause and shift_m is None and steady and view:
            self.unjoined.append(frame.video)
        if shift_m is not None:
            self._visual_m = keyframe_m + shift_m
            self._record_match(time_s, (self._visual_m - before_m).imag, seconds)
            if skipped_m := self._unknown_s * (self._speed or 0):
                self._visual_m, new_keyframe = self._visual_m + 1j * skipped_m, True
            self.guessed_m, self._unknown_s = self.guessed_m + abs(skipped_m), 0
        elif by_track_m is not None:
            self._visual_m += 1j * max(predicted_m or 0, self._missed_while_frozen_m(time_s))
            self._known_at_s = time_s
        elif predicted_m is not None:
            self._dead_reckon(frame, predicted_m, is_streaming=bool(view and view.is_streaming))
        elif view:
            self._unknown_s += seconds
        if new_keyframe:
            self._keyframe = (view, self._visual_m) if view else None
            self._keyframe_s = time_s

        self.chainage.advance(time_s, (self._visual_m - before_m).imag)
        self.distance_m = self.chainage.distance_m
        if self.distance_m < -_BACKWARDS_M:
            raise EdgecrackError(_BACKWARDS_MESSAGE)

    def _slack_m(self, time_s: float, predicted_m: float | None) -> float:
        """How far from the prediction a vehicle can be, given the time since the last match."""
        if predicted_m is None or self._speed is None:
            return np.inf
        speed_change = _MAX_M_PER_S2 * (time_s - self._matched_at_s)
        creep_m = min(0.3, (time_s - self._keyframe_s) ** 2)
        return 0.05 + creep_m + 0.25 * abs(predicted_m) + speed_change * (time_s - self.time_s)

    def _record_match(self, time_s: float, advance_m: float, seconds: float) -> None:
        """Averages the speed, since a camera may repeat a frame or stamp it late."""
        self.matched_frames += 1
        self._matched_at_s = self._known_at_s = time_s
        if seconds > 0:
            speed, share = advance_m / seconds, min(1.0, seconds / 0.15)
            last = speed if self._speed is None else self._speed
            self._speed = last + share * (speed - last)

    def _missed_while_frozen_m(self, time_s: float) -> float:
        """The track's distance since the keyframe, if the video froze while the vehicle drove on.

        A frozen video resumes with a jump, whereas after a real stop the frames still match.
        """
        assert self.track
        start, end = self.track.position_at(self._keyframe_s), self.track.position_at(time_s)
        if start is None or end is None or np.linalg.norm(end - start) < _FROZEN_M:
            return 0
        return (self.track.driven_m(self._keyframe_s, time_s) or 0) / self.chainage.gain

    def _dead_reckon(self, frame: DriveFrame, predicted_m: float, *, is_streaming: bool) -> None:
        if abs(self._speed or 0) < _CREEPING_M_PER_S and not frame.after_pause:
            self.lost_s += (frame.time_s - self.time_s) * is_streaming
            self._known_at_s = frame.time_s
            return
        if (lost_s := frame.time_s - self._known_at_s) > _MAX_DEAD_RECKONING_S:
            raise EdgecrackError(
                f"For {lost_s:.0f} s before {frame.video_time_s:.0f} s of {frame.video}, neither "
                "the video nor a track gives the distance. Survey the rest of the drive separately."
            )
        self._visual_m += 1j * predicted_m
        self.guessed_m += abs(predicted_m)


class Chainage:
    """The distance driven: visual odometry, corrected by the track over hundreds of metres.

    The track is measured in chords that end after a distance and not after a time, so its jitter at
    a stop adds nothing.
    """

    def __init__(self, track: Track | None) -> None:
        self._track = track
        self._chord_m = float(np.clip(8 * track.noise_m, 5, 25)) if track else 0
        self.distance_m, self.gain = 0.0, 1.0
        self.scale = 1.0
        """Metres of track for each metre of visual odometry. It is 1 unless the rig is wrong."""
        self._ratios = deque[float](maxlen=_MAX_CHORDS)
        self._anchor: Doubles | None = None
        self._since_anchor_m = self._behind_m = 0.0

    def advance(self, time_s: float, visual_m: float) -> None:
        self.distance_m += self.gain * visual_m
        self._since_anchor_m += visual_m
        position = self._track.fix_at(time_s) if self._track else None
        if position is None or self._anchor is None:
            self._anchor, self._since_anchor_m, self.gain = position, 0, self.scale
        elif self._since_anchor_m >= self._chord_m:
            # After missing frames, one chord may cut across a whole bend.
            if self._since_anchor_m < 2 * self._chord_m:
                self._correct(float(np.linalg.norm(position - self._anchor)) / self._since_anchor_m)
            self._anchor, self._since_anchor_m = position, 0

    def _correct(self, ratio: float) -> None:
        """Uses the median ratio, since multipath or a clock offset makes some chords outliers."""
        self._ratios.append(ratio)
        median = float(np.median(self._ratios))
        if abs(ratio - median) <= _OUTLIER_SHARE * median and 0.5 < median < 2:
            self._behind_m += (ratio - self.gain) * self._since_anchor_m
            if len(self._ratios) >= _MIN_CHORDS:
                # The standard error of a median is 1.86 median absolute deviations over √n.
                deviation = np.median(np.abs(np.subtract(self._ratios, median)))
                error = 1.86 * deviation / len(self._ratios) ** 0.5
                self.scale = median if abs(median - 1) > 0.01 + 3 * error else 1.0
        tolerated_m = np.clip(self._behind_m, -_GPS_TOLERANCE_M, _GPS_TOLERANCE_M)
        excess = (self._behind_m - tolerated_m) / _CATCH_UP_M
        self.gain = self.scale * (1 + float(np.clip(excess, -_MAX_CATCH_UP, _MAX_CATCH_UP)))
