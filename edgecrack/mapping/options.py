"""A map's options, checked before any survey is read."""

from collections.abc import Sequence
from pathlib import Path

from edgecrack.io.arguments import as_optional_path, as_path, as_paths, checked_number
from edgecrack.surveying.cracks.classification import Thresholds, read_thresholds
from edgecrack.surveying.report.units import UNITS
from edgecrack_runtime.errors import EdgecrackError

Folders = str | Path | Sequence[str | Path]


class MapOptions:
    """The keywords of `map_surveys`."""

    def __init__(
        self,
        surveys: Folders,
        *,
        roads: str | Path,
        before: Folders | None = None,
        corrections: str | Path | None = None,
        section_m: float | None = None,
        units: str = "metric",
        thresholds: str | Path | None = None,
        layer: str | None = None,
        name_field: str | None = None,
        id_field: str | None = None,
        crs: str | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> None:
        self.surveys = as_paths("a survey", surveys)
        self.before = () if before is None else as_paths("--before", before)
        if not self.surveys or (before is not None and not self.before):
            raise EdgecrackError(
                "A list of surveys is empty. Name the folders that `survey` wrote."
            )
        self.roads = as_path("--roads", roads)
        self.corrections = as_optional_path("--corrections", corrections)
        if units not in UNITS:
            raise EdgecrackError(f"--units takes {' or '.join(UNITS)}, not {units!r}.")
        self.units = UNITS[units]
        section_m = self.units.section_m if section_m is None else section_m
        self.section_m = checked_number("--section-m", section_m, 10, 10_000)
        file = as_optional_path("--thresholds", thresholds)
        self.thresholds = read_thresholds(file) if file else Thresholds()
        self.layer, self.name_field, self.id_field, self.crs = layer, name_field, id_field, crs
        self.out, self.overwrite = as_optional_path("--out", out), overwrite
