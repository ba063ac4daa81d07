"""Reads and matches every survey, and writes the map. Nothing is written before then."""

import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from edgecrack.io.folders import check_output
from edgecrack.io.results import SUMMARY_FILE, ResultWriter, claim_results_folder, refuse_to_replace
from edgecrack.mapping.corrections import (
    EXCLUDE,
    Correction,
    read_corrections,
    sections_corrected,
    stretches_excluded,
)
from edgecrack.mapping.matching import match
from edgecrack.mapping.network import Network
from edgecrack.mapping.options import MapOptions
from edgecrack.mapping.outputs.geopackage import write_geopackage
from edgecrack.mapping.outputs.kml import write_kml
from edgecrack.mapping.outputs.page import write_report
from edgecrack.mapping.outputs.tables import write_tables
from edgecrack.mapping.outputs.top_views import writing_top_views
from edgecrack.mapping.passes import MatchedDrive, Pass, SectionKey
from edgecrack.mapping.results import (
    CHANGES,
    FORMAT_VERSION,
    PICTURE_NAME,
    RESULT_FILES,
    LeftOut,
    MappedSurvey,
    MapResult,
    OffNetwork,
    own_files,
)
from edgecrack.mapping.road_files import RoadFileOptions, gdal_path, read_centrelines
from edgecrack.mapping.sections import SectionTable, iso_time
from edgecrack.mapping.stored_surveys import (
    NoTrackError,
    UnusableSurveyError,
    find_survey_folders,
    is_survey,
    name_surveys,
    read_survey,
)
from edgecrack.surveying.report.results import PICTURES_FOLDER
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.progress import track

log = logging.getLogger(__name__)

_WARN_OFF_NETWORK_SHARE = 0.1
MAP_THRESHOLDS = (
    *("rating_percent", "classes_m_per_100m2"),
    *("repeat_days", "change_m_per_100m2", "change_percent"),
)
"""The others apply when the video is surveyed."""


class Season:
    """The surveys of one period, matched to the network one at a time."""

    def __init__(self, network: Network, section_m: float, seen: dict[bytes, str]) -> None:
        self._network, self._section_m, self._seen = network, section_m, seen
        self.passes = defaultdict[SectionKey, list[Pass]](list)
        self.surveys: list[MappedSurvey] = []
        self.left_out: list[LeftOut] = []
        self.off_network: list[tuple[OffNetwork, Doubles]] = []

    def add(self, folder: Path, name: str, exclusions: Sequence[Correction]) -> None:
        try:
            survey, intervals = read_survey(folder, name)
        except UnusableSurveyError as error:
            damaged = not isinstance(error, NoTrackError)
            self.left_out.append(LeftOut(name, str(folder), str(error), damaged))
            return
        length_m = float(intervals.track.edges_m[-1])
        for row in exclusions:
            if row.span_m[0] >= length_m:
                raise row.error(f"the survey {name} ends at {length_m:.0f} m.")
        if (original := self._seen.setdefault(intervals.digest, name)) != name:
            for row in exclusions:
                raise row.error(f"{name} is a copy of {original}, so name that one.")
            self.left_out.append(LeftOut(name, str(folder), f"it is a copy of {original}", False))
            return
        drive = MatchedDrive(survey, intervals, match(self._network, intervals.track), exclusions)
        for key, found in drive.passes(self._network, self._section_m):
            self.passes[key].append(found)
        self.off_network += (gaps := list(drive.off_network()))
        off_m = round(sum(gap.survey_end_m - gap.survey_start_m for gap, _ in gaps), 2)
        recorded_at = iso_time(survey.recorded_at(0))
        self.surveys.append(MappedSurvey(name, str(folder), recorded_at, length_m, off_m))

    def check(self, roads: Path, which: str) -> None:
        if not self.surveys:
            reasons = "".join(f"\n{each.folder}: {each.reason}." for each in self.left_out)
            raise EdgecrackError(f"None of the {which} can be mapped.{reasons}")
        if not self.passes:
            driven = np.concatenate([line[::10] for _, line in self.off_network])
            distance_m, (longitude, latitude) = self._network.nearest(driven)
            distance = (
                f"{distance_m / 1000:,.0f} km" if distance_m > 5000 else f"{distance_m:.0f} m"
            )
            raise EdgecrackError(
                f"The roads in {roads} do not overlap the {which}, or no drive follows them. The "
                f"drives start at latitude {driven[0, 1]:.4f}, longitude {driven[0, 0]:.4f}. The "
                f"nearest road is about {distance} from them, at {latitude:.4f}, {longitude:.4f}. "
                "Check the file's area and its coordinate system."
            )
        for each in self.left_out:
            log.warning(f"{each.survey} is left out: {each.reason}.")
        off_m = sum(each.off_network_m for each in self.surveys)
        if (share := off_m / sum(each.length_m for each in self.surveys)) > _WARN_OFF_NETWORK_SHARE:
            log.warning(
                f"{share:.0%} of the distance of the {which} is off the network or has no GPS. "
                f"Check that {roads.name} has all the roads that were driven."
            )


def make_map(options: MapOptions, warnings: Sequence[str]) -> MapResult:
    started_s = time.perf_counter()
    folders = find_survey_folders(options.surveys)
    earlier = find_survey_folders(options.before) if options.before else []
    _check_folders(options, folders, earlier)
    corrections = read_corrections(options.corrections) if options.corrections else []
    excluded = stretches_excluded(corrections, [*folders, *earlier])
    file_options = RoadFileOptions(options.layer, options.name_field, options.id_field, options.crs)
    network = Network(read_centrelines(options.roads, file_options))
    by_section = _corrections_by_section(corrections, network, options.section_m)

    names, seen = name_surveys([*folders, *earlier]), dict[bytes, str]()
    now, before = (Season(network, options.section_m, seen) for _ in range(2))
    for season, given, which in ((now, folders, "surveys"), (before, earlier, "earlier surveys")):
        for folder in track(given, f"Matching the {which}"):
            season.add(folder, names[folder], excluded.get(folder, ()))
        if given:
            season.check(options.roads, which)
    table = SectionTable(
        network,
        options.section_m,
        options.thresholds,
        passes=now.passes,
        before=before.passes,
        corrections=by_section,
    )
    with claim_results_folder(options.out, own_files, options.overwrite) as out:
        writer, units, with_change = ResultWriter(out, warnings), options.units, bool(earlier)
        result = _summarise(options, out, table, now, before)
        with writer.recording_errors():
            # The table comes first: without a summary, it tells --overwrite whose the pictures are.
            length_m = write_tables(out, table, result.off_network, units, with_change=with_change)
            result = replace(result, length_m=length_m)
            with writing_top_views(out, table.known, units):
                write_geopackage(
                    out, table, now.off_network + before.off_network, units, with_change=with_change
                )
                write_kml(out, network, table.known, units, with_change=with_change)
            write_report(
                out,
                replace(result, warnings=list(warnings)),
                network,
                table.known,
                now.off_network,
                options,
            )
        with writer.finishing():
            files = [name for name in RESULT_FILES if name == SUMMARY_FILE or (out / name).exists()]
            seconds = round(time.perf_counter() - started_s, 2)
            result = writer.write_summary(replace(result, files=files, seconds=seconds))
    writer.raise_error()
    return result


def _check_folders(options: MapOptions, folders: Sequence[Path], earlier: Sequence[Path]) -> None:
    resolved = {each.resolve() for each in folders}
    if both := [each for each in earlier if each.resolve() in resolved]:
        raise EdgecrackError(f"{both[0]} is given both as a survey and after --before. Keep one.")
    if not (out := options.out):
        return
    gdal_path(out)
    resolved |= {each.resolve() for each in earlier}
    if is_survey(out) or resolved.intersection(out.resolve().parents):
        raise EdgecrackError(f"{out} is a survey's folder, or lies in one. Choose another --out.")
    replaced = {(out / name).resolve() for name in RESULT_FILES}
    for given in filter(None, (options.roads, options.corrections)):
        if given.resolve() in replaced:
            raise EdgecrackError(
                f"The new map would replace {given}. Move it, or choose another --out."
            )
    check_output(out, RESULT_FILES, options.overwrite)
    found = {f"{PICTURES_FOLDER}/{path.name}" for path in (out / PICTURES_FOLDER).glob("*.jpg")}
    refuse_to_replace(
        [out / name for name in found - set(own_files(out)) if PICTURE_NAME.fullmatch(name)]
    )


def _corrections_by_section(
    corrections: Sequence[Correction], network: Network, section_m: float
) -> dict[SectionKey, list[Correction]]:
    found = defaultdict[SectionKey, list[Correction]](list)
    for key, row in sections_corrected(corrections, network, section_m):
        for other in (rows := found[SectionKey(*key)])[:1]:
            if other.action != row.action:
                done = "excludes it" if other.action == EXCLUDE else f"calls it {other.action}"
                raise row.error(f"{other.place} is about the same section, and {done}. Keep one.")
        rows.append(row)
    return found


def _summarise(
    options: MapOptions, out: Path, table: SectionTable, now: Season, before: Season
) -> MapResult:
    rows, changed_m = [each.row for each in table.known], defaultdict[str, float](float)
    for row in rows:
        if row.change:
            changed_m[row.change] += row.end_m - row.start_m
    return MapResult(
        format_version=FORMAT_VERSION,
        out=str(out),
        files=[],
        complete=False,
        cut_short_by=None,
        roads=str(options.roads),
        corrections=str(options.corrections) if options.corrections else None,
        section_m=options.section_m,
        units=options.units.name,
        thresholds={key: asdict(options.thresholds)[key] for key in MAP_THRESHOLDS},
        surveys=now.surveys,
        before=before.surveys,
        left_out=now.left_out + before.left_out,
        ranked_by=table.ranked_by,
        length_m={},
        change_length_m={key: round(changed_m[key], 2) for key in CHANGES if before.surveys},
        agreement=table.agreement,
        seconds=0,
        warnings=[],
        off_network=[gap for gap, _ in now.off_network + before.off_network],
        sections=rows,
    )
