import csv
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

from edgecrack.surveying.cracks.classification import CrackType
from edgecrack.surveying.cracks.measuring import Crack
from tools.mapping import drives
from tools.mapping.surveys import write_survey


class Town:
    """Places are east + i·north, in metres. Surveys are stored without any video."""

    STREETS = (
        ("Main Street", "007", [0, 200, 420]),
        ("Mäkitie", "B2", [200, 200 + 210j]),
        ("Back Lane", "C3", [210j, 200 + 210j, 420 + 210j]),
    )
    origin = np.array([11.0, 48.0])

    def degrees(self, places):
        return drives.unflatten(np.array(places, complex), self.origin)

    def roads(self, streets=STREETS, name="roads.geojson", fields=("name", "road_id")):
        features = [
            {
                "type": "Feature",
                "properties": dict(zip(fields, values, strict=True)),
                "geometry": {"type": "LineString", "coordinates": self.degrees(line).tolist()},
            }
            for *values, line in streets
        ]
        Path(name).write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        return Path(name)

    def drive(self, corners, seed=0, error_m=1, fix_s=1):
        rng = np.random.default_rng(seed)
        return drives.drive(self.degrees(corners), rng, error_m=error_m, fix_s=fix_s)

    def survey(self, name, corners=(0, 420), cracks=((120, 160),), *, day=0, seed=0, **options):
        """Each crack runs along the right wheel path, between two true distances from the start."""
        driven = self.drive(corners, seed)
        true_m = np.abs(np.diff(drives.flatten(driven.true_degrees, self.origin))).cumsum()
        spans_m = (
            np.arange(*true_m.searchsorted(span), 0.05) for span in cracks if span[0] < true_m[-1]
        )
        lines = [Crack(0.9 + 1j * span_m, CrackType.LONGITUDINAL, None) for span_m in spans_m]
        started = datetime(2027, 5, 1, 9, tzinfo=timezone.utc) + timedelta(days=day)
        return write_survey(Path(name), driven, lines, started, **options)

    @staticmethod
    def rows(result, name="sections.csv"):
        with Path(result.out, name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    @staticmethod
    def section(result, start_m, direction="forward", road="Main Street"):
        key = road, direction, start_m
        (found,) = [s for s in result.sections if (s.road, s.direction, s.start_m) == key]
        return found


@pytest.fixture
def town():
    return Town()
