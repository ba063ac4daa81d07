"""Where each frame was taken, according to the camera's own GPS."""

import logging
from functools import partial

import numpy as np

from edgecrack.io.telemetry import Telemetry, read_geotag, read_telemetry
from edgecrack_runtime.sinks.table import Locator, Position
from edgecrack_runtime.sources import Frame, Source
from edgecrack_runtime.sources.images import ImageSource
from edgecrack_runtime.sources.video import VideoSource

log = logging.getLogger(__name__)

_MAX_GAP_S, _MAX_EXTRAPOLATION_S = 5, 1.5
_METRES_PER_DEGREE, _JITTER_M, _MAX_SPEED_M_PER_S = 111_200, 30, 100


def find_locator(source: Source) -> Locator | None:
    """None if the source carries no position at all."""
    if isinstance(source, ImageSource) and any(map(read_geotag, source.paths)):
        return partial(_photo_position, source)
    if isinstance(source, VideoSource) and (telemetry := read_telemetry(source.path)):
        if telemetry.synchronized:
            return partial(_video_position, telemetry)
        log.warning(
            f"The GPS inside {source.path} covers a part of it, and does not say which part. "
            "Its frames get no coordinates."
        )
    return None


def _photo_position(source: ImageSource, frame: Frame) -> Position | None:
    tag = read_geotag(source.paths[frame.index])
    return Position(tag.latitude_deg, tag.longitude_deg) if tag else None


def _video_position(telemetry: Telemetry, frame: Frame) -> Position | None:
    """On the line through the two nearest fixes. None in an outage, or where one of them jumps."""
    times_s, time_s = telemetry.video_times_s, float(frame.time_s or 0)
    within = int(times_s.searchsorted(time_s))
    for after in (within, within - 1, within + 1):
        if not 0 < after < len(times_s):
            continue
        pair = slice(after - 1, after + 1)
        (from_s, to_s), longitudes = times_s[pair], telemetry.longitude_deg[pair]
        first, second = np.array(
            [telemetry.latitude_deg[pair], np.unwrap(longitudes, period=360)]
        ).T
        step_m = _METRES_PER_DEGREE * np.hypot(
            *(second - first) * (1, np.cos(np.radians(first[0])))
        )
        step_s, outside_s = telemetry.speed_up * np.array(
            [to_s - from_s, max(from_s - time_s, time_s - to_s)]
        )
        if (
            step_s <= _MAX_GAP_S * max(telemetry.speed_up, 1)
            and outside_s <= _MAX_EXTRAPOLATION_S
            and step_m <= _JITTER_M + _MAX_SPEED_M_PER_S * step_s
        ):
            latitude, longitude = first + (second - first) * (time_s - from_s) / (to_s - from_s)
            return Position(float(latitude), float((longitude + 180) % 360 - 180))
    return None
