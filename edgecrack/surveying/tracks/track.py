"""Where the vehicle was, by the drive's clock."""

import numpy as np

from edgecrack.surveying.camera import Doubles
from edgecrack.surveying.tracks.cleaning import noise_m, smoothed

OFF_S = 1800
"""After so long without a fix the logger was off. No tunnel takes longer."""
_OVERHANG_S = 2
_CREEPING_M_PER_S = 0.2


class Track:
    def __init__(self, times_s: Doubles, places: Doubles) -> None:
        self._times_s = times_s
        steps_s = np.diff(times_s)
        interval_s = float(np.median(steps_s))
        self._gap_s = max(5, 3 * interval_s)
        self.noise_m = noise_m(times_s, places)
        span_s = float(np.clip(self.noise_m, 0.3, 4))
        self._places = smoothed(times_s, places, span_s)
        steps_m = np.linalg.norm(np.diff(self._places, axis=0), axis=1)
        # What the smoothing leaves of the noise would creep on at a stop.
        wobble = self.noise_m * min(np.sqrt(0.485 * interval_s / span_s**3), 1.5 / interval_s)
        moving = (
            steps_m
            > np.where(steps_s > self._gap_s, 0, max(_CREEPING_M_PER_S, 3 * wobble)) * steps_s
        )
        self._driven_m = np.concatenate([[0], (steps_m * moving).cumsum()])

    def at(self, time_s: float) -> Doubles | None:
        """Through a tunnel, along a straight line."""
        return self._between_fixes(self._places, time_s, OFF_S)

    def fixed_at(self, time_s: float) -> Doubles | None:
        return self._between_fixes(self._places, time_s, self._gap_s)

    def driven_m(self, from_s: float, to_s: float) -> float | None:
        before, after = (self._between_fixes(self._driven_m, t, OFF_S) for t in (from_s, to_s))
        return None if before is None or after is None else float(after - before)

    def _between_fixes(self, values: Doubles, time_s: float, longest_s: float) -> Doubles | None:
        within = int(self._times_s.searchsorted(time_s))
        for after in (within, within - 1, within + 1):
            if 0 < after < len(values):
                start_s, end_s = self._times_s[after - 1 : after + 1]
                if (
                    end_s - start_s <= longest_s
                    and start_s - _OVERHANG_S <= time_s <= end_s + _OVERHANG_S
                ):
                    share = (time_s - start_s) / (end_s - start_s)
                    return np.asarray(
                        values[after - 1] + share * (values[after] - values[after - 1])
                    )
        return None
