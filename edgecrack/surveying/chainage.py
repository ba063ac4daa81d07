"""Distance that follows the pictures from frame to frame, and the track over hundreds of metres."""

import numpy as np

from edgecrack.surveying.camera import Doubles
from edgecrack.surveying.tracks import Track

_SLACK_M = 6
"""A track errs by this much, so a smaller disagreement corrects nothing."""
_CATCH_UP_M, _LEARN_M = 50, 250
_FROZEN_M = 30
"""How far the track moves under a still picture before the picture is disbelieved."""


class Chainage:
    """The track is measured in chords, laid by distance. Its jitter at a stop then adds nothing."""

    def __init__(self, track: Track | None) -> None:
        self._track = track
        self._chord_m = float(np.clip(8 * track.noise_m, 5, 25)) if track else 0
        self.distance_m, self.gain, self.frozen = 0.0, 1.0, False
        self._lasting_gain, self._behind_m = 1.0, 0.0
        self._anchor: Doubles | None = None
        self._since_anchor_m = self._by_pictures_m = self._by_track_m = 0.0

    @property
    def scale(self) -> float | None:
        return self._by_track_m / self._by_pictures_m if self._by_pictures_m > 100 else None

    def advance(self, time_s: float, picture_m: float) -> float:
        """Returns the metres that the pictures missed, which are skipped."""
        self.distance_m += self.gain * picture_m
        self._since_anchor_m += picture_m
        self.frozen = self.frozen and abs(picture_m) < 0.01
        place = self._track.fixed_at(time_s) if self._track else None
        if place is None or self._anchor is None:
            self._anchor, self._since_anchor_m = place, 0
            return 0
        chord_m = float(np.linalg.norm(place - self._anchor))
        missed_m = chord_m - self.gain * abs(self._since_anchor_m)
        if missed_m > (0 if self.frozen else _FROZEN_M):
            self.distance_m += missed_m
            self._anchor, self._since_anchor_m, self.frozen = place, 0, abs(picture_m) < 0.01
            return missed_m
        if self._since_anchor_m >= self._chord_m:
            self._correct(chord_m)
            self._anchor, self._since_anchor_m = place, 0
        return 0

    def _correct(self, chord_m: float) -> None:
        self._by_track_m += chord_m
        self._by_pictures_m += self._since_anchor_m
        # After missing frames, one chord may cut across a whole bend.
        if self._since_anchor_m < 2 * self._chord_m:
            self._behind_m += chord_m - self.gain * self._since_anchor_m
        excess = (self._behind_m - np.clip(self._behind_m, -_SLACK_M, _SLACK_M)) / _CATCH_UP_M
        lasting = self._lasting_gain + excess * self._chord_m / _LEARN_M
        self._lasting_gain = float(np.clip(lasting, 0.5, 2))
        self.gain = float(np.clip(self._lasting_gain + excess, 0.5, 2))
