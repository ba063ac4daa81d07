"""Finds the surveys among the folders given, and reads their cracking and position by the metre."""

import csv
import hashlib
import io
import logging
import math
from array import array
from bisect import bisect
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from edgecrack.io.results import SUMMARY_FILE, UNFINISHED_FILE, read_summary
from edgecrack.io.text_files import SizeLimit, check_size, read_text
from edgecrack.mapping.matching import DriveTrack
from edgecrack.surveying.gps.track import to_ecef, to_lon_lat
from edgecrack.surveying.report.results import (
    FORMAT_VERSION,
    GEOJSON_FILES,
    INTERVALS_FILE,
    PICTURES_FOLDER,
)
from edgecrack.surveying.report.totals import COLUMN, LENGTHS, QUANTITIES, SEVERITIES
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sinks.table import unescape_formula

log = logging.getLogger(__name__)

SIZE_LIMIT = SizeLimit(1000, "a survey's file")
MAX_LENGTH_KM = 5000
_MAX_DEPTH = 2
"""A year's folder holds those of cards, and each of those holds its drives."""
_NUMBERS = ("start_m", "end_m", "longitude", "latitude", "fixes", "video_time_s", *QUANTITIES)

Content = TypeVar("Content")
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e12)]
Positive = Annotated[float, msgspec.Meta(ge=0.01, le=1e6)]


class UnusableSurveyError(EdgecrackError):
    """One survey cannot be mapped. The others still can."""


class NoTrackError(UnusableSurveyError):
    """It is whole, but has no position."""


class StoredSection(msgspec.Struct):
    section: int
    start_m: Amount
    end_m: Amount
    coverage: Amount
    longitudinal_m: Amount | None
    transverse_m: Amount | None
    pattern_m2: Amount | None
    pattern_m: Amount | None
    mean_width_mm: Amount | None
    low_m: Amount | None
    moderate_m: Amount | None
    high_m: Amount | None
    video: str | None
    video_time_s: Amount | None
    picture: str | None
    recorded_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class StoredRig(msgspec.Struct):
    facing: str = "forward"
    height_m: float | None = None
    pitch_deg: float | None = None


class StoredSummary(msgspec.Struct):
    """What `map` needs of a survey's summary. Earlier releases lack the keys with a default."""

    files: list[str]
    model: str
    rig: StoredRig
    thresholds: dict[str, Any]
    section_m: Positive
    width_m: Positive
    mm_per_pixel: Positive
    sections: list[StoredSection]
    model_sha256: str | None = None
    network_mm_per_pixel: Positive | None = None


class StoredCrack(msgspec.Struct):
    kind: str
    start_m: float
    end_m: float
    length_m: Amount | None
    area_m2: Amount | None
    width_mm: Amount | None
    severity: str | None

    @property
    def middle_m(self) -> float:
        return (self.start_m + self.end_m) / 2


class CrackFeature(msgspec.Struct):
    properties: StoredCrack
    geometry: msgspec.Raw


class _Cracks(msgspec.Struct):
    features: list[CrackFeature]


class _Line(msgspec.Struct):
    coordinates: list[tuple[float, float]]


class _LineFeature(msgspec.Struct):
    geometry: _Line | None


class _Lines(msgspec.Struct):
    features: list[_LineFeature]


@dataclass(frozen=True, eq=False)
class Survey:
    folder: Path
    name: str
    """Its folder, without those above it that could identify the user."""
    summary: StoredSummary

    def sections_between(self, start_m: float, end_m: float) -> list[StoredSection]:
        sections = self.summary.sections
        first, last = (
            bisect(sections, m, hi=len(sections) - 1, key=lambda each: each.end_m)
            for m in (start_m, max(start_m, end_m - 1e-6))
        )
        return sections[first : last + 1]

    def recorded_at(self, chainage_m: float) -> datetime | None:
        """That of the nearest section that has a time."""
        if time := self.sections_between(chainage_m, chainage_m)[0].recorded_at:
            return time
        dated = self._dated
        return (
            dated[min(bisect(dated, chainage_m, key=itemgetter(0)), len(dated) - 1)][1]
            if dated
            else None
        )

    @cached_property
    def _dated(self) -> list[tuple[float, datetime]]:
        return [
            (each.end_m, each.recorded_at) for each in self.summary.sections if each.recorded_at
        ]

    def cracks(self) -> list[CrackFeature]:
        return _decode(self.folder / GEOJSON_FILES[1], _Cracks).features


@dataclass(frozen=True)
class Intervals:
    track: DriveTrack
    totals: Doubles
    """The `QUANTITIES` of each. One that the survey lacks is NaN."""
    videos: Sequence[str]
    video_times_s: Doubles

    @property
    def digest(self) -> bytes:
        """Equal for copies of one survey."""
        return hashlib.sha256(self.track.degrees.tobytes() + self.totals.tobytes()).digest()


def find_survey_folders(paths: Sequence[Path]) -> list[Path]:
    """A shell's `results/*` also names runs, maps and stray files, which are passed over."""
    found: dict[Path, Path] = {}
    others = []
    for path in paths:
        if not path.exists():
            raise EdgecrackError(f"{path} does not exist. Name the folders that `survey` wrote.")
        folders = list(_survey_folders(path, _MAX_DEPTH))
        others += [] if folders else [path]
        for folder in folders:
            found.setdefault(folder.resolve(), folder)
    listed = ", ".join(map(str, others[:5])) + f" and {len(others) - 5} more" * (len(others) > 5)
    if not found:
        raise EdgecrackError(
            f"There is no survey in {listed}. Name the folders that `survey` wrote."
        )
    if others:
        log.info(f"Passed over what is not a survey: {listed}.")
    return sorted(found.values())


def is_survey(folder: Path) -> bool:
    """Also a damaged or unfinished one."""
    if any((folder / name).exists() for name in (INTERVALS_FILE, *GEOJSON_FILES)):
        return True
    return (folder / PICTURES_FOLDER).is_dir() and "strips" in read_summary(folder)


def _survey_folders(path: Path, depth: int) -> Iterator[Path]:
    if is_survey(path):
        yield path
    if depth and path.is_dir():
        for inner in path.iterdir():
            if inner.is_dir() and inner.name != PICTURES_FOLDER:
                yield from _survey_folders(inner, depth - 1)


def name_surveys(folders: Sequence[Path]) -> dict[Path, str]:
    """A path in the working folder stays as typed. Any other keeps only what sets it apart."""
    parts = {folder: folder.resolve().parts for folder in folders}
    endings = Counter(each[-n:] for each in parts.values() for n in range(1, len(each) + 1))

    def name(folder: Path) -> str:
        if folder.parts and not folder.anchor and ".." not in folder.parts:
            return folder.as_posix()
        suffixes = (parts[folder][-n:] for n in range(1, len(parts[folder]) + 1))
        return "/".join(next((each for each in suffixes if endings[each] == 1), parts[folder]))

    return {folder: name(folder).encode(errors="replace").decode() for folder in folders}


def read_survey(folder: Path, name: str) -> tuple[Survey, Intervals]:
    if not (folder / SUMMARY_FILE).exists() and (folder / UNFINISHED_FILE).exists():
        raise UnusableSurveyError("it is still running, or was killed before it wrote its summary")
    version = read_summary(folder).get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise UnusableSurveyError("a later edgecrack wrote it. Upgrade edgecrack")
    survey = Survey(folder, name, summary := _decode(folder / SUMMARY_FILE, StoredSummary))
    if not summary.sections:
        raise NoTrackError("it saw no road")
    if GEOJSON_FILES[0] not in summary.files:
        raise NoTrackError("it has no GPS track. Survey the video again with --gps")
    edges_m = [0, *(each.end_m for each in summary.sections)]
    if edges_m != sorted(edges_m) or not 0 < edges_m[-1] <= 1000 * MAX_LENGTH_KM:
        raise _damaged(SUMMARY_FILE, f"its sections are not in order, or exceed {MAX_LENGTH_KM} km")
    cracks = survey.cracks()
    if INTERVALS_FILE in summary.files:
        intervals = _read_intervals(folder / INTERVALS_FILE, edges_m[-1])
    else:
        intervals = _spread_sections(survey, [each.properties for each in cracks])
    if np.isnan(intervals.track.degrees).any(axis=1).all():
        raise NoTrackError("its GPS track does not cover the road that was filmed")
    return survey, intervals


def _damaged(name: str, cause: object) -> UnusableSurveyError:
    return UnusableSurveyError(f"its {name} is damaged ({cause}). Restore it, or survey again")


def _decode(file: Path, kind: type[Content]) -> Content:
    try:
        check_size(file, SIZE_LIMIT)
        return msgspec.json.decode(file.read_bytes().removeprefix(BOM_UTF8), type=kind)
    except OSError as error:
        raise _damaged(file.name, error.strerror) from error
    except (ValueError, msgspec.DecodeError, RecursionError, EdgecrackError) as error:
        raise _damaged(file.name, error) from error


def _read_intervals(file: Path, length_m: float) -> Intervals:
    numbers, videos, names = array("d"), [], dict[str, str]()
    try:
        rows = csv.reader(io.StringIO(read_text(file, SIZE_LIMIT)))
        header = next(rows, [])
        if missing := [name for name in (*_NUMBERS, "video") if name not in header]:
            raise _damaged(file.name, f"it has no column {missing[0]}")
        pick, video = itemgetter(*map(header.index, _NUMBERS)), header.index("video")
        for row in filter(None, rows):
            numbers.extend([float(cell) if cell else math.nan for cell in pick(row)])
            videos.append(
                names.get(row[video]) or names.setdefault(row[video], unescape_formula(row[video]))
            )
    except UnusableSurveyError:
        raise
    except EdgecrackError as error:
        raise _damaged(file.name, str(error).replace(str(file), "it").rstrip(".")) from error
    except (ValueError, IndexError, csv.Error) as error:
        raise _damaged(file.name, f"line {rows.line_num} is cut off, or not numbers") from error
    table = np.frombuffer(numbers).reshape(-1, len(_NUMBERS))
    edges_m, degrees, totals = np.r_[0, table[:, 1]], table[:, 2:4], table[:, 6:]
    in_order = (np.abs(table[:, 0] - edges_m[:-1]) < 0.01) & (np.diff(edges_m) > 0)
    if not in_order.all() or abs(edges_m[-1] - length_m) > 0.02:
        raise _damaged(file.name, "rows are missing, or out of order")
    needed = totals[:, [COLUMN[name] for name in ("seen_m", *LENGTHS)]]
    if (
        np.isnan(needed).any()
        or ((totals < 0) | (totals > 1e9)).any()
        or (np.abs(degrees) > (180, 90)).any()
    ):
        raise _damaged(file.name, "a number is missing, or impossible")
    return Intervals(
        DriveTrack(edges_m, degrees.copy(), table[:, 4]), totals.copy(), videos, table[:, 5]
    )


def _spread_sections(survey: Survey, cracks: Sequence[StoredCrack]) -> Intervals:
    """A survey of an earlier release has no intervals. Its totals go where its cracks lie.

    It does not say which part of a section was seen, nor anything about the lane's zones.
    """
    sections = survey.summary.sections
    lines = _decode(survey.folder / GEOJSON_FILES[0], _Lines).features
    if len(lines) != len(sections):
        raise _damaged(GEOJSON_FILES[0], f"it has {len(lines)} of {len(sections)} sections")
    ends_m = [0, *(each.end_m for each in sections)]
    parts_m = [np.linspace(a, b, math.ceil(b - a) + 1)[:-1] for a, b in pairwise(ends_m)]
    edges_m = np.append(np.concatenate(parts_m), ends_m[-1])
    weights = np.zeros((len(edges_m) - 1, len(QUANTITIES)))
    for crack in cracks:
        first, last = (edges_m[1:-1].searchsorted(m) for m in sorted((crack.start_m, crack.end_m)))
        shares = np.diff(edges_m[first : last + 2].clip(crack.start_m, crack.end_m)) + 1e-9
        length_m = crack.length_m or 0
        amounts = {f"{crack.kind}_m": length_m, f"{crack.severity}_m": length_m}
        amounts["opening_mm_m"] = length_m * (crack.width_mm or 0)
        amounts["pattern_m2"] = crack.area_m2 or 0.15 * amounts.get("pattern_m", 0)
        for name in amounts.keys() & COLUMN.keys():
            weights[first : last + 1, COLUMN[name]] += amounts[name] * shares / shares.sum()

    totals, degrees, videos, times_s = [], [], list[str](), list[float]()
    starts = np.cumsum([len(each) for each in parts_m])[:-1]
    for section, line, part in zip(sections, lines, np.split(weights + 1e-9, starts), strict=True):
        totals.append(part / part.sum(axis=0) * _section_totals(section))
        degrees.append(_along(line.geometry, (np.arange(len(part)) + 0.5) / max(1, len(part))))
        videos += [section.video or ""] * len(part)
        times_s += [math.nan if section.video_time_s is None else section.video_time_s] * len(part)
    track = DriveTrack(edges_m, np.concatenate(degrees), np.ones(len(weights)))
    return Intervals(track, np.concatenate(totals), videos, np.array(times_s))


def _section_totals(section: StoredSection) -> Doubles:
    given = msgspec.structs.asdict(section)
    given["seen_m"] = section.coverage * (section.end_m - section.start_m)
    graded_m = sum(given[f"{severity}_m"] or 0 for severity in SEVERITIES)
    given["opening_mm_m"] = graded_m * (section.mean_width_mm or 0)
    totals = np.array([given.get(name) for name in QUANTITIES], float)
    return totals if section.coverage else np.zeros(len(totals))


def _along(line: _Line | None, shares: Doubles) -> Doubles:
    if line is None or len(line.coordinates) < 2:
        return np.full((len(shares), 2), np.nan)
    longitude, latitude = np.array(line.coordinates).T
    ecef_m = to_ecef(latitude, longitude)
    knots = np.linspace(0, 1, len(ecef_m))  # A survey spaces them evenly by chainage.
    return to_lon_lat(np.column_stack([np.interp(shares, knots, axis) for axis in ecef_m.T]))
