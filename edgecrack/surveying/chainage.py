"""Distance that follows the pictures from frame to frame, and the track over hundreds of metres."""

from collections import deque

import numpy as np

from edgecrack.surveying.camera import Doubles
from edgecrack.surveying.tracks import Track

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
