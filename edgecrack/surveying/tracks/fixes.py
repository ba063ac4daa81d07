"""What a logger wrote, before it is cleaned."""

from dataclasses import dataclass
from enum import Enum, auto

from edgecrack.surveying.camera import Doubles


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
