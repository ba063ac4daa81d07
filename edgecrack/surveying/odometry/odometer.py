"""Where along the road each frame was taken."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from edgecrack.surveying.geometry.camera import Doubles
from edgecrack.surveying.gps import Track
from edgecrack.surveying.odometry.drive import Shot
from edgecrack.surveying.odometry.registration import Matcher, Texture
from edgecrack_runtime.errors import EdgecrackError

# Distance that follows the pictures from frame to frame, and the track over hundreds of metres.

_SLACK_M = 6
"""A track errs by this much, so a smaller disagreement corrects nothing."""
_CATCH_UP_M, _MOST_CATCH_UP = 100, 0.03
"""Catching up stretches the cracks too, so it is slow."""
_FEWEST_CHORDS, _MOST_CHORDS = 8, 100
_STRAY_SHARE = 0.3


class Chainage:
    """The track is measured in chords, laid by distance. Its jitter at a stop then adds nothing."""

    def __init__(self, track: Track | None) -> None:
        self._track = track
        self._chord_m = float(np.clip(8 * track.noise_m, 5, 25)) if track else 0
        self.distance_m, self.gain = 0.0, 1.0
        self.scale = 1.0
        """The track's metres in one of the pictures': not 1 if the rig is wrong."""
        self._ratios = deque[float](maxlen=_MOST_CHORDS)
        self._anchor: Doubles | None = None
        self._since_anchor_m = self._behind_m = 0.0

    def advance(self, time_s: float, picture_m: float) -> None:
        self.distance_m += self.gain * picture_m
        self._since_anchor_m += picture_m
        place = self._track.fixed_at(time_s) if self._track else None
        if place is None or self._anchor is None:
            self._anchor, self._since_anchor_m, self.gain = place, 0, self.scale
        elif self._since_anchor_m >= self._chord_m:
            # After missing frames, one chord may cut across a whole bend.
            if self._since_anchor_m < 2 * self._chord_m:
                self._correct(float(np.linalg.norm(place - self._anchor)) / self._since_anchor_m)
            self._anchor, self._since_anchor_m = place, 0

    def _correct(self, ratio: float) -> None:
        """By the median: reflections, and a clock that is off, spoil some chords wholly."""
        self._ratios.append(ratio)
        typical = float(np.median(self._ratios))
        if abs(ratio - typical) <= _STRAY_SHARE * typical and 0.5 < typical < 2:
            self._behind_m += (ratio - self.gain) * self._since_anchor_m
            # The standard error of a median is 1.86 median deviations over the root of the count.
            error = (
                1.86
                * np.median(np.abs(np.subtract(self._ratios, typical)))
                / len(self._ratios) ** 0.5
            )
            if len(self._ratios) >= _FEWEST_CHORDS:
                self.scale = typical if abs(typical - 1) > 0.01 + 3 * error else 1.0
        excess = (self._behind_m - np.clip(self._behind_m, -_SLACK_M, _SLACK_M)) / _CATCH_UP_M
        self.gain = self.scale * (1 + float(np.clip(excess, -_MOST_CATCH_UP, _MOST_CATCH_UP)))


_KEY_CELLS = 16
"""Frames are matched against one key until it is this far behind, so a stop adds no error."""
_STEADY_S = 0.5
"""For so long, the pictures' last speed is a better guess than the track's."""
_LONGEST_GUESS_S = 60
_MOVING_M_PER_S = 3
_FROZEN_M = 15
_BACKWARDS_M = 30


@dataclass(frozen=True)
class Placed:
    shot: Shot
    picture_m: complex
    """Right + i·ahead, as the pictures have it. They fit together by it."""
    distance_m: float
    """Driven since the first frame."""


class Odometer:
    """Gives only the frames that show the road."""

    def __init__(self, matcher: Matcher, track: Track | None, spacing_m: float | None) -> None:
        self._matcher, self.track, self.spacing_m = matcher, track, spacing_m
        self.chainage = Chainage(track)
        self.frames = self.blank_frames = self.matched_frames = 0
        self.distance_m = self.guessed_m = self.time_s = 0.0
        self._at_m = 0j
        self._key: tuple[Texture, complex] | None = None
        self._key_s = 0.0
        self._speed: float | None = None
        self._matched_at_s = self._known_at_s = -_STEADY_S
        self._unknown_s = 0.0
        """Driven before the first match, at a speed that only it tells."""

    @property
    def pairs(self) -> int:
        """Of frames that might have been matched."""
        return self.frames - self.blank_frames - 1

    def place(self, shots: Iterable[Shot]) -> Iterator[Placed]:
        for shot in shots:
            texture = self._matcher.texture(shot.image)
            if self.spacing_m:
                self.distance_m = self.frames * self.spacing_m
                self._at_m = 1j * self.distance_m
            else:
                self._move(shot, texture)
            self.frames, self.time_s = self.frames + 1, shot.time_s
            if texture:
                yield Placed(shot, self._at_m, self.distance_m)
            else:
                self.blank_frames += 1

    def problem(self) -> str | None:
        """After the last frame: why the distance means nothing."""
        if self.pairs < 0:
            return "No frame shows the road: all are black, white or blank where the rig puts it."
        if self.distance_m < -1:
            return _BACKWARDS
        if not self.spacing_m and not self.track and self.matched_frames < self.pairs / 4:
            return (
                f"Only {self.matched_frames} of {self.pairs} frames could be matched with the one "
                "before, so the pictures do not give the distance. Pass --gps, or "
                "--frame-spacing-m for a camera that fires by distance; or look at --check-rig."
            )
        return None

    def _move(self, shot: Shot, texture: Texture | None) -> None:
        time_s, before_m = shot.time_s, self._at_m
        seconds = time_s - self.time_s
        by_track_m = self.track.driven_m(self.time_s, time_s) if self.track else None
        guess_m = None if self._speed is None else self._speed * seconds
        steady = guess_m is not None and time_s - self._matched_at_s < _STEADY_S
        if by_track_m is not None and not steady:
            guess_m = by_track_m / self.chainage.gain

        shift_m = None
        if texture and self._key:
            key, key_m = self._key
            expected_m = None if guess_m is None else (before_m - key_m).imag + guess_m
            may_be_still = (by_track_m or 0) <= _MOVING_M_PER_S * seconds
            shift_m = self._matcher.shift_m(key, texture, expected_m, may_be_still)
        new_key = shift_m is None or abs(shift_m) >= _KEY_CELLS * self._matcher.cell_m
        if shift_m is not None:
            self._at_m = key_m + shift_m
            self._note_match(time_s, (self._at_m - before_m).imag, seconds)
            if skipped_m := self._unknown_s * (self._speed or 0):
                self._at_m, new_key = self._at_m + 1j * skipped_m, True
            self.guessed_m, self._unknown_s = self.guessed_m + abs(skipped_m), 0
        elif by_track_m is not None:
            self._at_m += 1j * max(guess_m or 0, self._missed_while_frozen_m(time_s))
            self._known_at_s = time_s
        elif guess_m is not None:
            self._guess(shot, guess_m)
        elif texture:
            self._unknown_s += seconds
        if new_key:
            self._key, self._key_s = (texture, self._at_m) if texture else None, time_s

        self.chainage.advance(time_s, (self._at_m - before_m).imag)
        self.distance_m = self.chainage.distance_m
        if self.distance_m < -_BACKWARDS_M:
            raise EdgecrackError(_BACKWARDS)

    def _note_match(self, time_s: float, advance_m: float, seconds: float) -> None:
        """The speed is taken over a few frames, since a camera may repeat one or stamp it late."""
        self.matched_frames += 1
        self._matched_at_s = self._known_at_s = time_s
        if seconds > 0:
            speed, share = advance_m / seconds, min(1.0, seconds / 0.15)
            self._speed = (
                speed if self._speed is None else self._speed + share * (speed - self._speed)
            )

    def _missed_while_frozen_m(self, time_s: float) -> float:
        """A picture stood still and then jumped, where after a true stop it would have moved on."""
        assert self.track
        start, end = self.track.at(self._key_s), self.track.at(time_s)
        if start is None or end is None or np.linalg.norm(end - start) < _FROZEN_M:
            return 0
        return (self.track.driven_m(self._key_s, time_s) or 0) / self.chainage.gain

    def _guess(self, shot: Shot, guess_m: float) -> None:
        if (lost_s := shot.time_s - self._known_at_s) > _LONGEST_GUESS_S:
            raise EdgecrackError(
                f"For {lost_s:.0f} s before {shot.video_time_s:.0f} s of {shot.video}, neither the "
                "pictures nor a track give the distance. Survey the rest of the drive apart."
            )
        self._at_m += 1j * guess_m
        self.guessed_m += abs(guess_m)


_BACKWARDS = (
    'The road moves through the picture the wrong way. Set facing = "rear" in the rig if the top '
    'of the picture is behind the vehicle, and "forward" if it is ahead.'
)
