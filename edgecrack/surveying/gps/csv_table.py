"""Reads a track from a CSV file, as loggers and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from edgecrack.io.text_files import read_text
from edgecrack.surveying.gps.fixes import SIZE_LIMIT, Fixes, UnreadableTimeError, parse_times
from edgecrack_runtime.errors import EdgecrackError

_COLUMN_NAMES = {
    "latitude": r"(gps)?lat(itud(e|ine)?)?|breite(ngrad)?",
    "longitude": r"(gps)?(lon|long(itud(e|ine)?)?|lng)|l(ä|ae)nge(ngrad)?",
    "time": r"(gps|utc|unix)?(date)?time(stamp)?|utc|unix|epoch|seconds|t|ts|(uhr)?zeit(stempel)?"
    r"|heure|hora",
    "date": r"(gps|utc)?date|datum|fecha",
}
_UNRELATED_NAMES = re.compile(r"\b(acc(el|uracy)?|err(or)?|ref|std|sigma|zone|offset|delta)\b")
_AXES = {"latitude": "y", "longitude": "x"}
"""The column names that a GIS uses."""
_HEMISPHERES = {
    "latitude's side": r"^n ?s\b|lat\w* ?(dir|ref|hem)",
    "longitude's side": r"^e ?w\b|(lon|lng)\w* ?(dir|ref|hem)",
}
_MAX_PREAMBLE_LINES = 50
_NUMBER = r"(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?)"
_MINUTES = rf"(?:{_NUMBER}['\u2032] ?(?:{_NUMBER}(?:\"|\u2033|'')?)?)?"
_ANGLE = re.compile(
    rf"([NSEW]?) ?([-+\u2212]?){_NUMBER}(?: ?(?:°|deg) ?{_MINUTES})? ?([NSEW]?)", re.IGNORECASE
)
_NO_FIX = {"", "-", "nan", "null", "none", "na", "n/a", "#n/a"}


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]
    columns: dict[str, int]


def read_csv(file: Path) -> Fixes:
    lines = list(io.StringIO(read_text(file, SIZE_LIMIT)))
    header = _find_header(file, lines)
    numbers, times, angles = [], [], []
    for number, cells in _read_rows(file, lines, header):
        row = {meaning: cells[index] for meaning, index in header.columns.items()}
        if any(row[name].casefold() in _NO_FIX for name in (*_AXES, "time")):
            continue
        numbers.append(number)
        times.append(_time_text(row))
        angles.append([_parse_angle(f"{file}, line {number},", row, name) for name in _AXES])
    if not times:
        raise EdgecrackError(f"{file} has no row with a time and a position.")
    try:
        in_ms = bool(re.search(r"\b(ms|millis\w*)\b", _words(header.names[header.columns["time"]])))
        candidate_times_s, time_base = parse_times(times, in_ms)
    except UnreadableTimeError as error:
        raise EdgecrackError(
            f"{file}, line {numbers[error.row]}: {times[error.row]!r} {error}. "
            "Write times like 2026-05-31T14:03:00Z."
        ) from error
    latitude_deg, longitude_deg = np.array(angles).T
    return Fixes(latitude_deg, longitude_deg, candidate_times_s, time_base)


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def _find_header(file: Path, lines: list[str]) -> _Header:
    for index, line in enumerate(lines[:_MAX_PREAMBLE_LINES]):
        for separator in "\t;,|":
            names = next(
                csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []
            )
            below = (line for line in lines[index + 1 : index + 5] if re.search(r"\d", line))
            example = next(below, "").split(separator) + [""] * len(names)
            columns = _find_columns(list(map(_words, names)), example)
            if len({columns.get(name) for name in _AXES} - {None}) < 2:
                continue
            if "time" not in columns:
                raise EdgecrackError(
                    f"{file} has no column of times, only {', '.join(names)}. "
                    "Rename the column that holds them to time."
                )
            return _Header(index, separator, names, columns)
    first = next((line.strip() for line in lines if line.strip()), "")
    raise EdgecrackError(
        f"{file} is in no known GPS format. A CSV track needs a line that names the columns time, "
        f"latitude and longitude, but this file starts with {first[:80]!r}."
    )


def _find_columns(names: list[str], example: list[str]) -> dict[str, int]:
    """Maps each meaning to a column's index.

    Among several time columns it prefers one with a date, then one in UTC. After that, the name
    with the fewest words wins.
    """

    def rank(index: int, meaning: str) -> tuple[bool, bool, int]:
        elapsed = meaning == "time" and re.fullmatch(r"\s*\d{1,8}([.,]\d*)?\s*", example[index])
        return bool(elapsed), "utc" not in names[index], names[index].count(" ")

    found = {}
    for meaning, pattern in _COLUMN_NAMES.items():
        matching = [
            index
            for index, name in enumerate(names)
            if re.search(rf"\b({pattern})\b", name) and not _UNRELATED_NAMES.search(name)
        ] or [index for index, name in enumerate(names) if name == _AXES.get(meaning)]
        if matching:
            found[meaning] = min(matching, key=partial(rank, meaning=meaning))
    if "date" in found and found.setdefault("time", found["date"]) == found["date"]:
        del found["date"]
    for meaning, pattern in _HEMISPHERES.items():
        if matching := [index for index, name in enumerate(names) if re.search(pattern, name)]:
            found[meaning] = matching[0]
    return found


def _read_rows(file: Path, lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[header.line + 1 :], delimiter=header.separator, skipinitialspace=True)
    try:
        for row in reader:
            number, cells = header.line + 1 + reader.line_num, [cell.strip() for cell in row]
            has_digits = any(map(str.isdigit, "".join(cells)))  # A row of units has none.
            if not has_digits or cells[0].startswith("#") or row == header.names:
                continue
            if any(cells[len(header.names) :]):
                raise EdgecrackError(
                    f"{file}, line {number}, has {len(cells)} fields for {len(header.names)} "
                    "columns. With decimal commas, separate the columns by semicolons."
                )
            # A logger that lost power leaves half a line.
            if len(cells) >= len(header.names) or number < len(lines):
                yield number, cells + [""] * (len(header.names) - len(cells))
    except csv.Error as error:
        raise EdgecrackError(f"{file} is not valid CSV: {error}.") from error


def _time_text(row: dict[str, str]) -> str:
    """The row's time, joined with its date if that has a column of its own."""
    time = row["time"]
    if "date" not in row:
        return time
    if re.fullmatch(r"\d{1,6}(\.\d+)?", time):
        hhmmss = float(time)
        time = f"{int(hhmmss // 10_000):02}:{int(hhmmss // 100 % 100):02}:{hhmmss % 100:06.3f}"
    return f"{row['date']} {time}" if re.match(r"\d\d?:", time) else time


def _parse_angle(where: str, row: dict[str, str], name: str) -> float:
    text = row[name]
    if not (match := _ANGLE.fullmatch(text)):
        raise EdgecrackError(f"{where} has the {name} {text!r}. Write degrees, like -48.137154.")
    before, sign, *parts, after = (part or "" for part in match.groups())
    degrees = sum(float(part.replace(",", ".") or 0) / 60**n for n, part in enumerate(parts))
    sides = {each.upper() for each in (before, after, row.get(f"{name}'s side", ""))}
    negative = sign in ("-", "\N{MINUS SIGN}") or sides & {"S", "W"}
    return -degrees if negative else degrees
