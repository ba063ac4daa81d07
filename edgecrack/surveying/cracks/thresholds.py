"""The thresholds by which a road agency classifies cracks by type and severity."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from edgecrack.io.settings_files import Range, read_settings
from edgecrack_runtime.errors import EdgecrackError


@dataclass(frozen=True)
class Thresholds:
    longitudinal_deg: Annotated[float, Range(0, 90)] = 20
    transverse_deg: Annotated[float, Range(0, 90)] = 20
    shortest_m: Annotated[float, Range(0, 2)] = 0.3
    join_m: Annotated[float, Range(0, 1)] = 0.1
    largest_cell_m2: Annotated[float, Range(0, 10)] = 1
    fewest_cells: Annotated[float, Range(1, 100)] = 3
    oblique_band_m: Annotated[float, Range(0, 1)] = 0.15
    severity_mm: Annotated[Sequence[float], Range(0.1, 1000, shapes=[(2,)])] = (6, 19)
    classes_m_per_100m2: Annotated[Sequence[float], Range(0, 10_000, shapes=[(3,)])] = (5, 15, 40)

    @property
    def pixel_for_width_mm(self) -> float:
        """The largest pixel at which measured widths can tell the severity levels apart."""
        return self.severity_mm[0] / 3


def read_thresholds(file: Path) -> Thresholds:
    given = read_settings(file, Thresholds)
    for name, value in given.items():
        if isinstance(value, list) and sorted(set(value)) != value:
            raise EdgecrackError(f"In {file}, the numbers of {name} must rise, unlike {value}.")
    thresholds = Thresholds(**given)
    if thresholds.longitudinal_deg + thresholds.transverse_deg > 90:
        raise EdgecrackError(
            f"In {file}, longitudinal_deg and transverse_deg add up to more than 90, so a crack "
            "could be both. Lower one of them."
        )
    return thresholds
