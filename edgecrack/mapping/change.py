"""Compares passes of one section: repeats with each other, and this year's with an earlier one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np

from edgecrack.mapping.passes import Pass
from edgecrack.mapping.results import BETTER, NOT_COMPARABLE, UNCHANGED, WORSE, Agreement
from edgecrack.mapping.stored_surveys import StoredSummary
from edgecrack.surveying.cracks.classification import Thresholds
from edgecrack.surveying.report.totals import MIN_RATED_SHARE, rate

_MIN_COMMON_SHARE = 0.8
"""Of the road that either pass saw, how much both must have seen."""
_MAX_RATIOS = {"mm_per_pixel": 1.3, "network_mm_per_pixel": 1.3, "width_m": 1.1}
_MAX_HEIGHT_RATIO, _MAX_PITCH_DEG = 1.2, 10
_LENGTH_THRESHOLDS = ("shortest_m", "join_m")
"""Those that decide which cracks count at all."""
_MIN_REPEATS = 20
"""Fewer repeated sections say too little about the others."""
_UNDATED = datetime.min.replace(tzinfo=timezone.utc)


@dataclass(frozen=True)
class Observation:
    """What the passes of one section amount to. They are never added up."""

    used: Pass
    passes: int
    repeats: list[Pass]
    """The one that was used, and the others that it can be checked against."""

    @classmethod
    def of(cls, passes: Sequence[Pass], thresholds: Thresholds) -> "Observation":
        """Uses the best-seen of the passes that are close in time to the newest.

        A pass that saw too little to rate the section counts only if there is no other.
        """
        seen = [each for each in passes if each.coverage >= MIN_RATED_SHARE]
        seen = seen or [each for each in passes if each.coverage] or list(passes)
        newest, period = max(map(_time, seen)), timedelta(thresholds.repeat_days)
        recent = [each for each in seen if newest - _time(each) <= period]
        used = max(recent, key=lambda each: (round(each.coverage, 2), _time(each)))
        others = [each for each in recent if each is not used and not differences(used, each)]
        return cls(used, len(seen), [used, *others])

    @property
    def is_rated(self) -> bool:
        return self.used.coverage >= MIN_RATED_SHARE

    @property
    def spread(self) -> float | None:
        """From the lowest crack density of the repeats to the highest."""
        densities = [each.density for each in self.repeats]
        return max(densities) - min(densities) if len(densities) > 1 else None


def measure_agreement(observations: Iterable[Observation], thresholds: Thresholds) -> Agreement:
    repeated = [each for each in observations if each.spread is not None]
    if not repeated:
        return Agreement(0, None, None, None)
    spreads = np.array([each.spread for each in repeated])
    highest = np.array([max(one.density for one in each.repeats) for each in repeated])
    # A spread within the least change that counts says nothing about cracked sections.
    shares = np.where(spreads > thresholds.change_m_per_100m2, spreads / highest.clip(1e-6), 0)
    shares = shares[highest > thresholds.change_m_per_100m2]
    ratings = [
        {rate(one.measures().get("cracking_percent"), thresholds) for one in each.repeats}
        for each in repeated
    ]
    same = [len(each) == 1 for each in ratings if None not in each]
    return Agreement(
        sections=len(repeated),
        median_spread_m_per_100m2=round(float(np.median(spreads)), 1),
        spread_percent=round(100 * float(np.quantile(shares, 0.95)), 1)
        if len(shares) >= _MIN_REPEATS
        else None,
        same_rating_share=round(float(np.mean(same)), 3) if same else None,
    )


def compare(
    now: Observation, before: Observation, thresholds: Thresholds, agreement: Agreement
) -> dict[str, Any]:
    """The columns that describe a section's change."""
    new, old = now.used, before.used
    causes = differences(new, old)
    if new.recorded_at and old.recorded_at and new.recorded_at <= old.recorded_at:
        causes.append("not earlier")
    if causes:
        return {"change": NOT_COMPARABLE, "not_comparable_because": "; ".join(causes)}
    change = new.density - old.density
    share = max(thresholds.change_percent, agreement.spread_percent or 0) / 100
    tolerance = max(
        thresholds.change_m_per_100m2,
        share * max(new.density, old.density),
        *(each.spread or 0 for each in (now, before)),
    )
    # The earlier cracks near the section's ends may have been placed on their other side.
    tolerance += abs(old.density_range[change > 0] - old.density)
    change, tolerance = round(change, 1) + 0.0, round(tolerance, 1)
    return {
        "change": UNCHANGED if abs(change) <= tolerance else WORSE if change > 0 else BETTER,
        "change_m_per_100m2": change,
        "tolerance_m_per_100m2": tolerance,
    }


def differences(one: Pass, other: Pass) -> list[str]:
    """What would make two passes differ on a road that has not changed."""
    a, b = one.survey.summary, other.survey.summary
    lows_m, highs_m = zip(one.span_m, other.span_m, strict=True)
    common = (min(highs_m) - max(lows_m)) / max(max(highs_m) - min(lows_m), 1e-6)
    # Each pass may have missed another part of the section.
    common -= sum(
        1 - p.coverage * p.section_m / max(p.span_m[1] - p.span_m[0], 1e-6) for p in (one, other)
    )
    found = {
        "model": (a.model_sha256 or a.model) != (b.model_sha256 or b.model),
        "rig": _rigs_differ(a, b),
        "thresholds": any(a.thresholds.get(k) != b.thresholds.get(k) for k in _LENGTH_THRESHOLDS),
        "coverage": common < _MIN_COMMON_SHARE
        or min(one.coverage, other.coverage) < MIN_RATED_SHARE,
    }
    return [cause for cause, differs in found.items() if differs]


def _rigs_differ(a: StoredSummary, b: StoredSummary) -> bool:
    pairs = [(getattr(a, key), getattr(b, key), ratio) for key, ratio in _MAX_RATIOS.items()]
    pairs.append((a.rig.height_m, b.rig.height_m, _MAX_HEIGHT_RATIO))
    pitches_deg = [each.rig.pitch_deg for each in (a, b) if each.rig.pitch_deg is not None]
    return (
        a.rig.facing != b.rig.facing
        or any(x and y and max(x, y) > ratio * min(x, y) for x, y, ratio in pairs)
        or max(pitches_deg, default=0) - min(pitches_deg, default=0) > _MAX_PITCH_DEG
    )


def _time(one: Pass) -> datetime:
    return one.recorded_at or _UNDATED
