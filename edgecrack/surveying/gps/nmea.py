"""Reads the NMEA 0183 sentences in a receiver's log, and skips everything else in it."""

import re
from contextlib import suppress
from datetime import date
from pathlib import Path

import numpy as np

from edgecrack.surveying.gps.fixes import DAY_S, Fixes, TimeBase, unwrap_midnight
from edgecrack_runtime.errors import EdgecrackError

_SENTENCE = re.compile(rb"\$[A-Z]{2}(?:RMC|GGA),[\w.,-]*(?:\*[0-9A-Fa-f]{2})?")


def is_nmea(file: Path, head: bytes) -> bool:
    return bool(_SENTENCE.search(head))


def read_nmea(file: Path) -> Fixes:
    """RMC has the date, so GGA is used only where a log has nothing else."""
    import pynmea2

    dated, undated = [], []
    sentences = _SENTENCE.findall(file.read_bytes())
    # A sentence without a checksum is truncated, unless this logger never writes checksums.
    checked = any(b"*" in sentence for sentence in sentences)
    for sentence in sentences:
        with suppress(ValueError, AttributeError, TypeError):
            fix = pynmea2.parse(sentence.decode(), check=checked)
            has_fix = fix.status == "A" if fix.sentence_type == "RMC" else fix.gps_qual > 0
            if has_fix and fix.lat_dir and fix.lon_dir:
                at = fix.timestamp
                time_s = 3600 * at.hour + 60 * at.minute + at.second + at.microsecond / 1e6
                if isinstance(day := getattr(fix, "datestamp", None), date):
                    days = (day - date(1970, 1, 1)).days
                    dated.append((fix.latitude, fix.longitude, days * DAY_S + time_s))
                else:
                    undated.append((fix.latitude, fix.longitude, time_s))
    if not dated and not undated:
        raise EdgecrackError(
            f"None of the {len(sentences)} RMC and GGA sentences in {file} has a fix and a valid "
            "checksum."
        )
    latitude_deg, longitude_deg, times_s = np.array(dated or undated).T
    if dated:
        return Fixes(latitude_deg, longitude_deg, [times_s])
    return Fixes(latitude_deg, longitude_deg, [unwrap_midnight(times_s)], TimeBase.TIME_OF_DAY)
