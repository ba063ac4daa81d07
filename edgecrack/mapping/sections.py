"""Makes a row for each section of the network from its passes and corrections, and ranks them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any

from edgecrack.mapping.change import Observation, compare, measure_agreement
from edgecrack.mapping.corrections import EXCLUDE, Correction
from edgecrack.mapping.network import Network
from edgecrack.mapping.passes import Pass, SectionKey
from edgecrack.mapping.results import DIRECTIONS, EXCLUDED, MapSection
from edgecrack.surveying.cracks.classification import Thresholds
from edgecrack.surveying.report.results import PICTURES_FOLDER
from edgecrack.surveying.report.route import heading_deg
from edgecrack.surveying.report.totals import RATINGS, rate, status_of
from edgecrack_runtime.arrays import Doubles

Passes = Mapping[SectionKey, Sequence[Pass]]


@dataclass(frozen=True, slots=True)
class PlacedSection:
    row: MapSection
    line: Doubles
    """Longitude and latitude, in the direction of travel."""
    used: Pass | None = None
    before: Pass | None = None


class SectionTable:
    """Only the sections that were driven or corrected are kept in memory."""

    def __init__(
        self,
        network: Network,
        section_m: float,
        thresholds: Thresholds,
        *,
        passes: Passes,
        before: Passes,
        corrections: Mapping[SectionKey, Sequence[Correction]],
    ) -> None:
        self._network, self._section_m, self._thresholds = network, section_m, thresholds
        self._passes, self._corrections = (passes, before), corrections
        self._now, self._before = (
            {key: Observation.of(found, thresholds) for key, found in each.items()}
            for each in (passes, before)
        )
        self.agreement = measure_agreement([self._before, self._now], thresholds)
        named = (key for key, rows in corrections.items() if any(row.direction for row in rows))
        self._against_traffic = {key[:2] for key in (*passes, *before, *named)}
        keys = {*passes, *before, *corrections}
        self._known: dict[SectionKey, PlacedSection] = {}
        for road in sorted({key.road for key in keys}):
            for key, blank in self._blank_sections(road):
                if key in keys:
                    self._known[key] = self._fill(key, blank)
        self.ranked_by = self._rank()

    @property
    def known(self) -> list[PlacedSection]:
        """Those with a pass or a correction, the worst first."""
        return sorted(self._known.values(), key=lambda each: each.row.rank or len(self._known) + 1)

    def __iter__(self) -> Iterator[PlacedSection]:
        for index in range(len(self._network.roads)):
            for key, blank in self._blank_sections(index):
                yield self._known.get(key, blank)

    def _blank_sections(self, index: int) -> Iterator[tuple[SectionKey, PlacedSection]]:
        """A one-way road has its other direction only if that was driven, or a row names it."""
        road = self._network.roads[index]
        directions = [
            backward
            for backward in (False, True)
            if road.one_way != (1 if backward else -1) or (index, backward) in self._against_traffic
        ]
        edges_m = self._network.section_edges_m(index, self._section_m)
        lines, rounded_m = self._network.cut(index, edges_m), edges_m.round(2).tolist()
        for backward in directions:
            for number, line in enumerate(lines):
                longitude, latitude = (round(each, 7) for each in line[0].tolist())
                line = line[::-1] if backward else line
                row = MapSection(
                    road.name,
                    road.id,
                    DIRECTIONS[backward],
                    rounded_m[number],
                    rounded_m[number + 1],
                    latitude,
                    longitude,
                    heading_deg=heading_deg(line),
                )
                yield SectionKey(index, backward, number), PlacedSection(row, line)

    def _fill(self, key: SectionKey, blank: PlacedSection) -> PlacedSection:
        corrections = [*self._corrections.get(key, ())]
        actions = {each.action for each in corrections}
        passes = [one for period in self._passes for one in period.get(key, ())]
        corrections += [each for one in passes for each in one.parts[0].exclusions]
        notes = "; ".join(dict.fromkeys(each.note for each in corrections if each.note))
        columns: dict[str, Any] = {"corrected": bool(corrections), "note": notes or None}
        if EXCLUDE in actions:
            return replace(blank, row=replace(blank.row, status=EXCLUDED, **columns))
        now, before = self._now.get(key), self._before.get(key)
        stem = f"{PICTURES_FOLDER}/section-{len(self._known) + 1:05}"
        if now:
            columns |= self._measured_columns(now)
            columns["picture"] = f"{stem}.jpg" if _has_picture(now.used) else None
        if before and before.used.coverage:
            columns["before_m_per_100m2"] = round(before.used.density(), 1)
            columns["before_recorded_at"] = iso_time(before.used.recorded_at)
            columns["before_picture"] = f"{stem}-before.jpg" if _has_picture(before.used) else None
        if now and before:
            columns |= compare(now, before, self._thresholds, self.agreement)
        if actions:
            (columns["rating"],) = actions
        row = replace(blank.row, **columns)
        return PlacedSection(
            row, blank.line, now.used if now else None, before.used if before else None
        )

    def _measured_columns(self, now: Observation) -> dict[str, Any]:
        used = now.used
        measures = used.measures() if used.coverage else {}
        return measures | {
            "recorded_at": iso_time(used.recorded_at),
            "passes": now.passes,
            "coverage": used.coverage,
            "status": status_of(used.coverage),
            "rating": rate(measures["cracking_percent"], self._thresholds)
            if now.is_rated
            else None,
            "spread_m_per_100m2": None if now.spread is None else round(now.spread, 1),
            "survey": used.survey.name,
            "survey_start_m": round(used.parts[0].drive_m[0], 2),
            "survey_end_m": round(used.parts[0].drive_m[1], 2),
            "video": used.video,
            "video_time_s": used.video_time_s,
        }

    def _rank(self) -> str:
        """By rating and cracking percent. If any section lacks that, all go by crack density."""
        rows = {key: each.row for key, each in self._known.items() if each.row.status != EXCLUDED}
        seen = {key for key in rows if key in self._now and self._now[key].is_rated}
        by_percent = all(rows[key].cracking_percent is not None for key in seen)

        def severity(key: SectionKey) -> tuple[float, ...]:
            row = rows[key]
            counts = by_percent or key in self._corrections
            rating = RATINGS.index(row.rating) if counts and row.rating else 1
            percent = row.cracking_percent or 0 if by_percent else 0
            return -rating, -percent, -(row.crack_m_per_100m2 or 0)

        ranked = sorted((key for key in rows if key in seen or rows[key].rating), key=severity)
        for rank, key in enumerate(ranked, 1):
            self._known[key] = replace(self._known[key], row=replace(rows[key], rank=rank))
        return "cracking_percent" if by_percent else "crack_m_per_100m2"


def iso_time(time: datetime | None) -> str | None:
    return f"{time.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}" if time else None


def _has_picture(one: Pass) -> bool:
    shown = (part.survey.sections_between(*part.drive_m) for part in one.parts)
    return any(section.picture for sections in shown for section in sections)
