"""Reads the corrections that a person keeps in a spreadsheet, and finds what each row means."""

import csv
import io
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path

from edgecrack.io.text_files import SizeLimit, read_text
from edgecrack.mapping.network import Network
from edgecrack.mapping.results import DIRECTIONS
from edgecrack.surveying.report.totals import RATINGS
from edgecrack.surveying.report.units import METRES
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.sinks.table import unescape_formula

SIZE_LIMIT = SizeLimit(100, "corrections")
EXCLUDE = "exclude"
_MAX_TITLE_LINES = 20
_ROUNDING_M = 1
"""A chainage that was copied from the table, and rounded, still names its section."""
_CHAINAGES = [f"{end}_{unit}" for end in ("start", "end") for unit in METRES]
_COLUMNS = (
    *("correction", "note", "road", "road_id", "direction", "survey"),
    *_CHAINAGES,
    *(f"survey_{name}" for name in _CHAINAGES),
)


@dataclass(frozen=True)
class Correction:
    place: str
    """The file and line, for messages."""
    action: str
    """`exclude`, or a rating."""
    note: str
    road: str
    road_id: str
    direction: str
    survey: str
    """Set only if the row is about a stretch of a drive, and not about sections."""
    start_m: float | None
    end_m: float | None

    @property
    def span_m(self) -> tuple[float, float]:
        return self.start_m or 0, math.inf if self.end_m is None else self.end_m

    def overlap_m(self, start_m: float, end_m: float) -> float:
        return min(end_m, self.span_m[1]) - max(start_m, self.span_m[0])

    def error(self, problem: str) -> EdgecrackError:
        return EdgecrackError(f"{self.place}: {problem}")


def read_corrections(file: Path) -> list[Correction]:
    lines = list(io.StringIO(read_text(file, SIZE_LIMIT)))
    skipped, separator, header = _find_header(file, lines)
    rows, found = csv.reader(lines[skipped:], delimiter=separator, strict=True), []
    try:
        for cells in rows:
            place = f"{file}, line {skipped + rows.line_num}"
            if any(cell.strip() for cell in cells[len(header) :]):
                raise EdgecrackError(
                    f"{place} has more cells than the header. Put a note or a number in quotes if "
                    f"it contains {separator!r}."
                )
            row = {
                name: unescape_formula(" ".join(cell.split()))
                for name, cell in zip(header, cells, strict=False)
                if cell.strip()
            }
            if _column_name(row.get("correction", "")) == "correction":
                continue  # Two files were joined, with both their headers.
            # A copy of sections.csv has many rows to which nobody has added anything.
            if "correction" in row or ("status" not in header and row.keys() & _COLUMNS):
                if "status" in header:
                    row.pop("survey", None)
                found.append(_parse_row(place, row))
    except csv.Error as error:
        raise EdgecrackError(f"{file}, line {skipped + rows.line_num}: {error}.") from error
    return found


def _find_header(file: Path, lines: Sequence[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for separator in ",;\t":
            names = [_column_name(cell) for cell in line.split(separator)]
            if "correction" in names and {"road", "road_id", "survey"} & {*names}:
                _check_header(f"{file}, line {number}", names)
                return number, separator, names
    raise EdgecrackError(
        f"{file} has no header with the column correction, and road_id, road or survey. A first "
        "line that works is: road_id,direction,start_m,end_m,correction,note"
    )


def _column_name(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", cell.casefold()))


def _check_header(place: str, names: Sequence[str]) -> None:
    """A misspelt column would silently widen every row to a whole road."""
    for name in names:
        if name in _COLUMNS and names.count(name) > 1:
            raise EdgecrackError(f"{place} has the column {name} twice. Remove one.")
        if name in _COLUMNS:
            continue
        if re.fullmatch(r"(survey_)?(start|end|from|to|chainage)(_\w+)?", name):
            raise EdgecrackError(
                f"{place} has the column {name}. Call chainages start_m and end_m, or end their "
                "names in _km, _ft or _mi."
            )
        if (close := get_close_matches(name, _COLUMNS, 1, 0.8)) and close[0] not in names:
            raise EdgecrackError(f"{place} has the unknown column {name}. Call it {close[0]}.")


def _parse_row(place: str, row: Mapping[str, str]) -> Correction:
    action, direction = (row.get(name, "").casefold() for name in ("correction", "direction"))
    is_section = "road_id" in row or "road" in row
    prefixes = [""] if is_section else ["survey_", ""]
    start_m, end_m = (
        _chainage_m(place, row, [p + end for p in prefixes]) for end in ("start", "end")
    )
    correction = Correction(
        place,
        action,
        row.get("note", ""),
        road=row.get("road", ""),
        road_id=row.get("road_id", ""),
        direction="" if direction == "both" else direction,
        survey=row.get("survey", ""),
        start_m=start_m,
        end_m=end_m,
    )
    if action not in (EXCLUDE, *RATINGS):
        raise correction.error(f"correction must be exclude, good, fair or poor, not {action!r}.")
    if is_section and correction.survey:
        raise correction.error("name a road to correct its sections, or a survey, but not both.")
    if not is_section and not correction.survey:
        raise correction.error("the row names no road_id, road or survey.")
    if not is_section and action != EXCLUDE:
        raise correction.error("a rating belongs to a section, so name its road_id.")
    if correction.direction not in ("", *DIRECTIONS):
        raise correction.error(f"direction must be forward, backward or empty, not {direction!r}.")
    if correction.span_m[0] >= correction.span_m[1]:
        raise correction.error("its end must be beyond its start, in either direction.")
    return correction


def _chainage_m(place: str, row: Mapping[str, str], stems: Sequence[str]) -> float | None:
    given = [
        (f"{stem}_{unit}", unit) for stem in stems for unit in METRES if f"{stem}_{unit}" in row
    ]
    if not given:
        return None
    if len(given) > 1:
        raise EdgecrackError(f"{place} has both {given[0][0]} and {given[1][0]}. Empty one.")
    ((name, unit),) = given
    text = re.sub(r"(?<=\d)[ '\u2019](?=\d{3})", "", row[name].removesuffix(unit).strip())
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text) and METRES[unit] <= 1:
        raise EdgecrackError(
            f"{place}: in {name}, {text} could have thousands or decimals. Write it with no "
            "thousands separator, and with two decimals at most."
        )
    text = re.sub(r"([.,])(?=\d{3}(\1\d{3})*(?!\1)[.,]\d+$)", "", text).replace(",", ".")
    if not re.fullmatch(r"\+?(\d{1,12}\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text):
        raise EdgecrackError(f"{place}: {name} must be a number from 0, not {row[name]!r}.")
    return float(text) * METRES[unit]


def sections_corrected(
    corrections: Sequence[Correction], network: Network, section_m: float
) -> Iterator[tuple[tuple[int, bool, int], Correction]]:
    """The road, whether it is backward, and the number of each section that a row is about."""
    by_id, by_name = defaultdict(list), defaultdict(list)
    for index, each in enumerate(network.roads if corrections else ()):
        by_id[_as_spreadsheet_keeps(each.id)].append(index)
        by_name[" ".join(each.name.casefold().split())].append(index)
    for row in (each for each in corrections if not each.survey):
        roads = (
            by_id[_as_spreadsheet_keeps(row.road_id)]
            if row.road_id
            else by_name[row.road.casefold()]
        )
        roads = [each for each in roads if network.roads[each].id == row.road_id] or roads
        if not roads:
            column, value = ("road_id", row.road_id) if row.road_id else ("road", row.road)
            raise row.error(f"--roads has no {column} {value!r}. Copy it from sections.csv.")
        if len(roads) > 1 and (row.road_id or row.span_m != (0, math.inf) or row.direction):
            ids = ", ".join(network.roads[each].id for each in roads[:8])
            raise row.error(f"it fits {len(roads)} roads. Give the road_id, such as {ids}.")
        for road in roads:
            name = network.roads[road].name
            if row.road and road not in by_name[row.road.casefold()]:
                raise row.error(f"road_id {row.road_id} is {name!r}, and not {row.road!r}.")
            for backward in [row.direction == DIRECTIONS[True]] if row.direction else [False, True]:
                for number in _section_numbers(
                    row, network.section_edges_m(road, section_m).tolist()
                ):
                    yield (road, backward, number), row


def _section_numbers(row: Correction, edges_m: Sequence[float]) -> list[int]:
    """A start alone names one section. A range names each that it covers by half, or lies in."""
    spans_m = list(enumerate(pairwise(edges_m)))
    if row.start_m is not None and row.end_m is None:
        begun = [n for n, (start_m, _) in spans_m if start_m <= row.start_m + _ROUNDING_M]
        numbers = begun[-1:] if row.start_m <= edges_m[-1] else []
    else:
        length_m = row.span_m[1] - row.span_m[0] - _ROUNDING_M
        numbers = [
            n
            for n, (a, b) in spans_m
            if row.overlap_m(a, b) >= max(min((b - a) / 2, length_m), 1e-6)
        ]
    if not numbers:
        raise row.error(
            f"it covers no section by half. That road runs from 0 to {edges_m[-1]:.0f} m."
        )
    return numbers


def stretches_excluded(
    corrections: Sequence[Correction], folders: Sequence[Path]
) -> dict[Path, list[Correction]]:
    """A row names a survey by the end of its path, so it still fits after a move."""
    endings = defaultdict[tuple[str, ...], dict[Path, None]](dict)
    for folder in folders:
        for path in (folder, folder.absolute(), folder.resolve()):
            parts = tuple(map(_as_spreadsheet_keeps, path.parts))
            for count in range(1, len(parts) + 1):
                endings[parts[-count:]][folder] = None
    excluded = defaultdict(list)
    for row in (each for each in corrections if each.survey):
        named = Path(row.survey.replace("\\", "/"))
        fits = list(endings[tuple(map(_as_spreadsheet_keeps, named.parts))])
        fits = [each for each in fits if each == named] or fits
        if not fits:
            raise row.error(
                f"no survey {row.survey!r} was given. Copy its name from sections.csv, or delete "
                "the row if you no longer use that survey."
            )
        if len(fits) > 1:
            raise row.error(
                f"{row.survey!r} fits both {fits[0]} and {fits[1]}. Give more of its path."
            )
        excluded[fits[0]].append(row)
    return excluded


def _as_spreadsheet_keeps(text: str) -> str:
    """A spreadsheet takes 007 for a number, and saves it as 7."""
    number = re.fullmatch(r"0*(\d+)([.,]0+)?", text)
    return number[1] if number else " ".join(text.casefold().split())
