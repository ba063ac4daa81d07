"""What an agency decides: which crack is of which kind, and how bad."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgecrack.io.settings_files import Numbers, read_settings
from edgecrack_runtime.errors import EdgecrackError

_RULES: dict[str, Numbers | list[str]] = {
    "longitudinal_deg": Numbers(0, 90, 20),
    "transverse_deg": Numbers(0, 90, 20),
    "shortest_m": Numbers(0, 2, 0.3),
    "join_m": Numbers(0, 1, 0.1),
    "largest_cell_m2": Numbers(0, 10, 1),
    "fewest_cells": Numbers(1, 100, 3),
    "oblique_band_m": Numbers(0, 1, 0.15),
    "severity_mm": Numbers(0.1, 1000, [6, 19], ((2,),)),
    "classes_m_per_100m2": Numbers(0, 10_000, [5, 15, 40], ((3,),)),
}


@dataclass(frozen=True)
class Thresholds:
    longitudinal_deg: float = 20
    transverse_deg: float = 20
    shortest_m: float = 0.3
    join_m: float = 0.1
    largest_cell_m2: float = 1
    fewest_cells: float = 3
    oblique_band_m: float = 0.15
    severity_mm: Sequence[float] = (6, 19)
    classes_m_per_100m2: Sequence[float] = (5, 15, 40)

    @property
    def pixel_for_width_mm(self) -> float:
        """The coarsest pixel that can tell a crack from one of the next severity."""
        return self.severity_mm[0] / 3


def read_thresholds(file: Path) -> Thresholds:
    given = read_settings(file, _RULES)
    for name, value in given.items():
        if isinstance(value, list) and sorted(set(value)) != value:
            raise EdgecrackError(f"In {file}, the numbers of {name} must rise, unlike {value}.")
    thresholds = Thresholds(**given)
    if thresholds.longitudinal_deg + thresholds.transverse_deg > 90:
        raise EdgecrackError(
            f"In {file}, longitudinal_deg and transverse_deg add up to more than 90, so a crack "
            "could be both."
        )
    return thresholds
