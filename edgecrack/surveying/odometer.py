"""Where along the road each frame was taken."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from edgecrack.surveying.chainage import Chainage
from edgecrack.surveying.drive import Shot
from edgecrack.surveying.registration import Matcher, Texture
from edgecrack.surveying.tracks import Track
from edgecrack_runtime.errors import EdgecrackError

_KEY_CELLS = 16
"""Frames are matched against one key until it is this far behind, so a stop adds no error."""
_STEADY_S = 0.5
"""For so long, the pictures' last speed is a better guess than the track's."""
_MOVING_M_PER_S = 3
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
        self._matcher, self._track, self._spacing_m = matcher, track, spacing_m
        self._chainage = Chainage(track)
        self.frames = self.blank_frames = self.matched_frames = 0
        self.distance_m = self.guessed_m = 0.0
        self._at_m, self.time_s = 0j, 0.0
        self._key: tuple[Texture, complex] | None = None
        self._speed: float | None = None
        self._matched_at_s = -_STEADY_S
        self._unknown_s = 0.0
        """Driven before the first match, at a speed that only it tells."""

    def place(self, shots: Iterable[Shot]) -> Iterator[Placed]:
        for shot in shots:
            texture = self._matcher.texture(shot.image)
            if self._spacing_m:
                self.distance_m = self.frames * self._spacing_m
                self._at_m, self.time_s, live = 1j * self.distance_m, shot.time_s, True
            else:
                live = self._move(shot.time_s, texture)
            self.frames += 1
            if texture and live:
                yield Placed(shot, self._at_m, self.distance_m)
            else:
                self.blank_frames += 1

    def check(self) -> None:
        """After the last frame: whether the distance means anything."""
        if self.distance_m < -1:
            raise _backwards()
        pairs = self.frames - self.blank_frames - 1
        if not self._spacing_m and not self._track and self.matched_frames < pairs / 4:
            raise EdgecrackError(
                f"Only {self.matched_frames} of {pairs} frames could be matched with the one "
                "before, so the pictures do not give the distance. Pass --gps, or "
                "--frame-spacing-m for a camera that fires by distance; or look at --check-rig."
            )

    def warnings(self) -> list[str]:
        found, scale = [], self._chainage.scale or 1
        if abs(scale - 1) > 0.06:
            found.append(
                f"The track makes the drive {scale:.2f} times as long as the pictures do. "
                "Distances follow the track, but check the rig, and that the video is in real time."
            )
        if self.guessed_m > max(1, 0.01 * self.distance_m):
            found.append(
                f"For {self.guessed_m:.0f} m neither the pictures nor a track gave the distance, "
                "so the last known speed was kept. The sections after that may be misplaced."
            )
        if (
            self._track
            and not self._spacing_m
            and self.matched_frames < 0.5 * (self.frames - self.blank_frames - 1)
        ):
            found.append(
                "Most frames could not be matched with one another. Their strips are placed by the "
                "track alone, so a crack at a seam may be missed or counted twice."
            )
        if self.blank_frames > 0.02 * self.frames:
            found.append(
                f"{self.blank_frames} of {self.frames} frames show no road: they are black, "
                "white, blank or frozen."
            )
        return found

    def _move(self, time_s: float, texture: Texture | None) -> bool:
        """False for a picture that has frozen while the vehicle drives on."""
        since_s, self.time_s = self.time_s if self.frames else time_s, time_s
        seconds, before_m = time_s - since_s, self._at_m
        by_track_m = self._track.driven_m(since_s, time_s) if self._track else None
        guess_m = None if self._speed is None else self._speed * seconds
        steady = guess_m is not None and time_s - self._matched_at_s < _STEADY_S
        if by_track_m is not None and not steady:
            guess_m = by_track_m / self._chainage.gain

        shift_m = None
        if texture and self._key:
            key, key_m = self._key
            expected_m = None if guess_m is None else (before_m - key_m).imag + guess_m
            may_be_still = (by_track_m or 0) <= _MOVING_M_PER_S * seconds
            shift_m = self._matcher.shift_m(key, texture, expected_m, may_be_still)
        if shift_m is None:
            self._at_m += 1j * (guess_m or 0)
            if by_track_m is None:
                self.guessed_m += abs(guess_m or 0)
                self._unknown_s += seconds if texture and guess_m is None else 0
        else:
            self._at_m = key_m + shift_m
            self.matched_frames += 1
            self._note_speed((self._at_m - before_m).imag, seconds)
            if self._unknown_s and self._speed:
                self.guessed_m += abs(skipped_m := self._speed * self._unknown_s)
                self._at_m += 1j * skipped_m
                self._key = (texture, self._at_m) if texture else None
            self._unknown_s = 0
        if shift_m is None or abs(shift_m) >= _KEY_CELLS * self._matcher.cell_m:
            self._key = (texture, self._at_m) if texture else None

        self._at_m += 1j * (
            missed_m := self._chainage.advance(time_s, (self._at_m - before_m).imag)
        )
        if missed_m and texture:
            self._key = texture, self._at_m
        self.distance_m = self._chainage.distance_m
        if self.distance_m < -_BACKWARDS_M:
            raise _backwards()
        return not self._chainage.frozen

    def _note_speed(self, advance_m: float, seconds: float) -> None:
        """Over a few frames, since a camera may repeat one or stamp it late."""
        self._matched_at_s = self.time_s
        if seconds > 0:
            speed, share = advance_m / seconds, min(1.0, seconds / 0.15)
            self._speed = (
                speed if self._speed is None else (1 - share) * self._speed + share * speed
            )


def _backwards() -> EdgecrackError:
    return EdgecrackError(
        'The road moves through the picture the wrong way. Set facing = "rear" in the rig if the '
        'top of the picture is behind the vehicle, and "forward" if it is ahead.'
    )
