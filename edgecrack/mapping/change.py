"""Compares passes of one section: repeats with each other, and this year's with an earlier one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

import numpy as np
from scipy.ndimage import minimum_filter1d

from edgecrack.mapping.passes import Pass, SectionKey
from edgecrack.mapping.results import BETTER, NOT_COMPARABLE, UNCHANGED, WORSE, Agreement
from edgecrack.mapping.stored_surveys import StoredSummary
from edgecrack.surveying.cracks.classification import Thresholds
from edgecrack.surveying.report.totals import MIN_RATED_SHARE, rate

_MIN_COMMON_SHARE = 0.8
"""Of the road that either pass saw, how much both must have seen."""
_MIN_NEWER_SHARE = 0.5
"""Of what older passes saw, how much newer ones must have seen to replace them."""
_MARGIN_CELLS = 2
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
    """How often most of its road was driven."""
    repeats: list[Pass]
    """The others that it can be checked against."""
    spread: float | None
    """From the lowest crack density of them all to the highest."""

    @classmethod
    def of(cls, passes: Sequence[Pass], thresholds: Thresholds) -> "Observation":
        """Uses the newest period, unless it saw too little to take an older one's place."""
        rest, periods = sorted(passes, key=_time, reverse=True), []
        while rest:
            newest, period = _time(rest[0]), timedelta(thresholds.repeat_days)
            recent = [each for each in rest if newest - _time(each) <= period]
            periods.append(_best_seen(recent))
            rest = rest[len(recent) :]
        most = max(used.coverage for used, _ in periods)
        needed = min(most, max(MIN_RATED_SHARE, _MIN_NEWER_SHARE * most))
        used, others = next(each for each in periods if each[0].coverage >= needed)
        repeats = [each for each in others if not differences(used, each)]
        gains = [0, *(np.subtract(*_common_densities(each, used)) for each in repeats)]
        counts = np.sum([each.driven_m > 0 for each in passes], axis=0)
        count = int(np.median(counts[counts > 0])) if counts.any() else 1
        return cls(used, count, repeats, float(np.ptp(gains)) if repeats else None)

    @property
    def is_rated(self) -> bool:
        return self.used.coverage >= MIN_RATED_SHARE


def _best_seen(passes: Sequence[Pass]) -> tuple[Pass, list[Pass]]:
    """That pass, completed from the others where it did not drive; and those others."""
    used, *others = sorted(passes, key=lambda each: -round(each.coverage, 2))
    for other in others:
        if not _methods_differ(used, other):
            used = used.filled_from(other)
    return used, others


def measure_agreement(
    periods: Iterable[Mapping[SectionKey, Observation]], thresholds: Thresholds
) -> Agreement:
    """A section that has repeats in several periods counts once, with those of the last."""
    repeated = {key: each for one in periods for key, each in one.items() if each.repeats}.values()
    if not repeated:
        return Agreement(0, None, None, None)
    every = [[each.used, *each.repeats] for each in repeated]
    spreads = np.array([each.spread for each in repeated])
    highest = np.array([max(one.density() for one in passes) for passes in every])
    # A spread within the least change that counts says nothing about cracked sections.
    shares = np.where(spreads > thresholds.change_m_per_100m2, spreads / highest.clip(1e-6), 0)
    shares = shares[highest > thresholds.change_m_per_100m2]
    percents = ([one.measures()["cracking_percent"] for one in passes] for passes in every)
    same = [len({rate(p, thresholds) for p in each}) == 1 for each in percents if None not in each]
    is_enough = len(shares) >= _MIN_REPEATS
    return Agreement(
        sections=len(repeated),
        median_spread_m_per_100m2=round(float(np.median(spreads)), 1),
        spread_percent=round(100 * float(np.quantile(shares, 0.95)), 1) if is_enough else None,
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
    densities = _common_densities(new, old)
    change = densities[0] - densities[1]
    share = max(thresholds.change_percent, agreement.spread_percent or 0) / 100
    spreads = (each.spread or 0 for each in (now, before))
    tolerance = max(thresholds.change_m_per_100m2, share * max(densities), *spreads)
    # The earlier cracks near the section's ends may have been placed on their other side.
    seen_m2 = float(old.seen_m.sum()) * old.survey.summary.width_m
    tolerance += 100 * old.edge_cracks_m[change > 0] / seen_m2
    change, tolerance = round(change, 1) + 0.0, round(tolerance, 1)
    return {
        "change": UNCHANGED if abs(change) <= tolerance else WORSE if change > 0 else BETTER,
        "change_m_per_100m2": change,
        "tolerance_m_per_100m2": tolerance,
    }


def differences(one: Pass, other: Pass) -> list[str]:
    """What would make two passes differ on a road that has not changed."""
    both_m, either_m = (f(one.seen_m, other.seen_m).sum() for f in (np.minimum, np.maximum))
    too_little = min(one.coverage, other.coverage) < MIN_RATED_SHARE
    coverage = too_little or bool(both_m < _MIN_COMMON_SHARE * either_m)
    return _methods_differ(one, other) + ["coverage"] * coverage


def _common_densities(one: Pass, other: Pass) -> tuple[float, float]:
    """On the road that both saw. Beside what one missed, they may be out of step by some metres."""
    both_m = np.minimum(one.seen_m, other.seen_m)
    shared = both_m / np.maximum(np.maximum(one.seen_m, other.seen_m), 1e-6)
    trusted = minimum_filter1d(shared, 2 * _MARGIN_CELLS + 1, mode="nearest") > 0.5
    both_m = both_m * trusted if (both_m * trusted).any() else both_m
    first, second = (each.density(both_m / np.maximum(each.seen_m, 1e-6)) for each in (one, other))
    return first, second


def _methods_differ(one: Pass, other: Pass) -> list[str]:
    a, b = one.survey.summary, other.survey.summary
    found = {
        "model": (a.model_sha256 or a.model) != (b.model_sha256 or b.model),
        "rig": _rigs_differ(a, b),
        "thresholds": any(a.thresholds.get(k) != b.thresholds.get(k) for k in _LENGTH_THRESHOLDS),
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
