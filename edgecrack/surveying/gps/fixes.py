"""What every GPS format's reader returns, and the parsing of times that the readers share.

A time without a zone is taken as UTC.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from enum import Enum, auto

import numpy as np

from edgecrack.io.text_files import SizeLimit
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.errors import EdgecrackError

SIZE_LIMIT = SizeLimit(500, "a track")
DAY_S = 86_400
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_SPREADSHEET_DAYS_TO_1970 = 25_569
_NUMBER = re.compile(r"(?!(19|20)\d{12}$)[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")


class TimeBase(Enum):
    DATED = auto()
    """Seconds since 1970, in UTC."""
    TIME_OF_DAY = auto()
    """Seconds since midnight, on an unknown date."""
    ELAPSED = auto()
    """Seconds since the video's start."""


@dataclass(frozen=True)
class Fixes:
    """The positions and times as the logger wrote them, before any cleaning."""

    latitude_deg: Doubles
    longitude_deg: Doubles
    candidate_times_s: list[Doubles]
    """One array of times for each way to read them. A date such as 3/4/2026 has two."""
    time_base: TimeBase = TimeBase.DATED
    first_frame_s: float | None = None
    """The time of the video's first frame, if the format ties its fixes to frames."""


class UnreadableTimeError(ValueError):
    def __init__(self, row: int, problem: str = "is not a time that can be read") -> None:
        super().__init__(problem)
        self.row = row


def parse_iso_time(text: str | None) -> float | None:
    """Unix time for an ISO 8601 text, or None if the text is not one."""
    from dateutil.parser import isoparse

    with suppress(ValueError, OverflowError):
        return _unix_time(isoparse(text or ""))
    return None


def require_iso_time(text: str, where: str) -> float:
    if (time_s := parse_iso_time(text)) is None:
        raise EdgecrackError(
            f"{where} has the time {text[:80]!r}, not one like 2026-05-31T14:03:00Z."
        )
    return time_s


def format_time(time_s: float) -> str:
    """Uses numpy, since a wrong clock can give a year outside the range of `datetime`."""
    return str(np.datetime64(round(time_s), "s")).replace("T", " ")


def unwrap_midnight(times_of_day_s: Doubles) -> Doubles:
    return np.asarray(np.unwrap(times_of_day_s, period=DAY_S))


def parse_times(texts: Sequence[str], in_ms: bool) -> tuple[list[Doubles], TimeBase]:
    """Every valid reading of a column of times, as loggers and spreadsheets write them."""
    if _NUMBER.fullmatch(texts[0]):
        return _parse_numbers(texts, in_ms)
    candidates, errors = [], []
    written = _YEAR_LAST.match(texts[0])
    for day_first in (True, False) if written and written[2] != "." else (True,):
        try:
            times_s = [_parse_text(text, row, day_first) for row, text in enumerate(texts)]
            candidates.append(np.array(times_s))
        except UnreadableTimeError as error:
            errors.append(error)
    if not candidates:
        raise max(errors, key=lambda error: error.row)
    if np.abs(candidates[0]).max() < 2 * DAY_S:
        is_stopwatch = candidates[0][0] < 2
        time_base = TimeBase.ELAPSED if is_stopwatch else TimeBase.TIME_OF_DAY
        return [unwrap_midnight(candidates[0])], time_base
    return candidates, TimeBase.DATED


def _parse_numbers(texts: Sequence[str], in_ms: bool) -> tuple[list[Doubles], TimeBase]:
    for row, text in enumerate(texts):
        if not _NUMBER.fullmatch(text) or not abs(float(text.replace(",", "."))) < 4e18:
            raise UnreadableTimeError(row)
    numbers = np.array([float(text.replace(",", ".")) for text in texts])
    typical = float(np.median(numbers))
    for ticks_per_s in (1, 1e3, 1e6, 1e9):
        if 3e8 < typical / ticks_per_s < 4e9:
            return [numbers / ticks_per_s], TimeBase.DATED
    if 30_000 < typical < 80_000 and np.median(np.abs(np.diff(numbers, append=0))) < 0.005:
        return [np.round((numbers - _SPREADSHEET_DAYS_TO_1970) * DAY_S, 2)], TimeBase.DATED
    return [numbers / (1000 if in_ms else 1)], TimeBase.ELAPSED


def _parse_text(text: str, row: int, day_first: bool) -> float:
    from dateutil.parser import parse

    def zone(name: str | None, offset_s: int | None) -> int:
        if offset_s is None and name:
            raise UnreadableTimeError(row, f"names its zone, {name}, but needs a UTC offset")
        return offset_s or 0

    if re.fullmatch(r"\d\d:\d\d[.,]\d", text):
        raise UnreadableTimeError(row, "has lost its hour, as happens in a spreadsheet")
    if re.match(r"\d{6} ", text):
        raise UnreadableTimeError(row, "has a date that could start with the day or the year")
    if not re.search(r"\d:\d|\d{6}", text):
        raise UnreadableTimeError(row)
    if written := _YEAR_LAST.match(text):
        day, month = written.group(1, 3) if day_first else written.group(3, 1)
        year = written[4].rjust(3, "0").rjust(4, "2")
        text = f"{year}-{month:0>2}-{day:0>2}{text[written.end() :]}"
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)  # As in EXIF.
    text = re.sub(r"(GMT|UTC)(?=[-+])", "", text)  # POSIX, and so dateutil, would turn the sign.
    if re.match(r"\d{4}-(1[3-9]|[2-9]\d)-", text):  # dateutil would swap the month and the day.
        raise UnreadableTimeError(row)
    try:
        return parse_iso_time(text) or _unix_time(parse(text, default=_EPOCH, tzinfos=zone))
    except UnreadableTimeError:
        raise
    except (ValueError, OverflowError) as error:
        raise UnreadableTimeError(row) from error


def _unix_time(time: datetime) -> float:
    return (time.replace(tzinfo=time.tzinfo or timezone.utc) - _EPOCH).total_seconds()
