"""What a logger wrote, before it is cleaned."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from enum import Enum, auto

import numpy as np

from edgecrack.surveying.geometry.camera import Doubles


class Clock(Enum):
    DATED = auto()
    """Seconds since 1970, in UTC."""
    TIME_OF_DAY = auto()
    ELAPSED = auto()
    """Seconds since the video's start."""


@dataclass(frozen=True)
class Fixes:
    latitude_deg: Doubles
    longitude_deg: Doubles
    readings_s: list[Doubles]
    """The times. There are two readings of dates such as 3/4/2026."""
    clock: Clock = Clock.DATED


# Times as loggers and spreadsheets spell them. One without a zone is in UTC.

DAY_S = 86_400
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_SPREADSHEET_DAYS_TO_1970 = 25_569
_NUMBER = re.compile(r"(?!(19|20)\d{12}$)[-+]?\d+([.,]\d+)?([eE]\+?\d+)?")
_YEAR_LAST = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")


class UnreadableTimeError(ValueError):
    def __init__(self, row: int, problem: str = "is not a time that can be read") -> None:
        super().__init__(problem)
        self.row = row


def seconds_of(text: str | None) -> float | None:
    """Of an ISO 8601 time. None if it is none."""
    from dateutil.parser import isoparse

    with suppress(ValueError, OverflowError):
        return _since_1970(isoparse(text or ""))
    return None


def spelled(time_s: float) -> str:
    """Of any time. A wrong clock can give one that lies outside the years of `datetime`."""
    return str(np.datetime64(round(time_s), "s")).replace("T", " ")


def over_midnight(times_of_day_s: Doubles) -> Doubles:
    return np.asarray(np.unwrap(times_of_day_s, period=DAY_S))


def read_times(texts: Sequence[str], in_ms: bool) -> tuple[list[Doubles], Clock]:
    """Every way to read the whole column."""
    if _NUMBER.fullmatch(texts[0]):
        return _from_numbers(texts, in_ms)
    readings, refusals = [], []
    written = _YEAR_LAST.match(texts[0])
    for day_first in (True, False) if written and written[2] != "." else (True,):
        try:
            readings.append(
                np.array([_from_text(t, row, day_first) for row, t in enumerate(texts)])
            )
        except UnreadableTimeError as error:
            refusals.append(error)
    if not readings:
        raise max(refusals, key=lambda error: error.row)
    if np.abs(readings[0]).max() < 2 * DAY_S:
        from_zero = readings[0][0] < 2  # A stopwatch.
        return [over_midnight(readings[0])], Clock.ELAPSED if from_zero else Clock.TIME_OF_DAY
    return readings, Clock.DATED


def _from_numbers(texts: Sequence[str], in_ms: bool) -> tuple[list[Doubles], Clock]:
    for row, text in enumerate(texts):
        if not _NUMBER.fullmatch(text) or not abs(float(text.replace(",", "."))) < 4e18:
            raise UnreadableTimeError(row)
    numbers = np.array([float(text.replace(",", ".")) for text in texts])
    typical = float(np.median(numbers))
    for ticks_per_s in (1, 1e3, 1e6, 1e9):
        if 3e8 < typical / ticks_per_s < 4e9:
            return [numbers / ticks_per_s], Clock.DATED
    if 30_000 < typical < 80_000 and np.median(np.abs(np.diff(numbers, append=0))) < 0.005:
        return [np.round((numbers - _SPREADSHEET_DAYS_TO_1970) * DAY_S, 2)], Clock.DATED
    return [numbers / (1000 if in_ms else 1)], Clock.ELAPSED


def _from_text(text: str, row: int, day_first: bool) -> float:
    from dateutil.parser import parse

    def zone(name: str | None, offset_s: int | None) -> int:
        if offset_s is None and name:
            raise UnreadableTimeError(row, f"names its zone, {name}, where an offset is needed")
        return offset_s or 0

    if re.fullmatch(r"\d\d:\d\d[.,]\d", text):
        raise UnreadableTimeError(row, "has lost its hour, which a spreadsheet does on saving")
    if re.match(r"\d{6} ", text):
        raise UnreadableTimeError(row, "has a date that could start with the day or the year")
    if not re.search(r"\d:\d|\d{6}", text):
        raise UnreadableTimeError(row)
    if written := _YEAR_LAST.match(text):
        day, month = written.group(1, 3) if day_first else written.group(3, 1)
        text = (
            f"{written[4].rjust(3, '0').rjust(4, '2')}-{month:0>2}-{day:0>2}{text[written.end() :]}"
        )
    text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)  # As in EXIF.
    text = re.sub(r"(GMT|UTC)(?=[-+])", "", text)  # POSIX, and so dateutil, would turn the sign.
    if re.match(r"\d{4}-(1[3-9]|[2-9]\d)-", text):  # dateutil would swap the month and the day.
        raise UnreadableTimeError(row)
    try:
        return seconds_of(text) or _since_1970(parse(text, default=EPOCH, tzinfos=zone))
    except UnreadableTimeError:
        raise
    except (ValueError, OverflowError) as error:
        raise UnreadableTimeError(row) from error


def _since_1970(time: datetime) -> float:
    return (time.replace(tzinfo=time.tzinfo or timezone.utc) - EPOCH).total_seconds()
