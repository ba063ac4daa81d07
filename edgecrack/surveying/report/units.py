"""Metric and US units. A column's name ends in its unit, so converting a value renames it too."""

from dataclasses import dataclass
from functools import cache
from typing import Any

METRES = {"m": 1.0, "km": 1000.0, "ft": 0.3048, "mi": 1609.344}
_CHAINAGES = ("start_m", "end_m", "chainage_m")
"""Along a road. Along a survey's drive, they have a prefix."""


@dataclass(frozen=True)
class Unit:
    suffix: str
    symbol: str
    factor: float = 1
    """From the metric unit to this one."""
    digits: int = 1
    """The decimals worth showing. Files have one more."""


_METRIC = (
    Unit("_m_per_100m2", "m/100 m²"),
    Unit("_m2", "m²"),
    Unit("_mm", "mm"),
    Unit("_m", "m"),
)
_US = (
    Unit("_ft_per_1000ft2", "ft/1,000 ft²", 10 * METRES["ft"]),
    Unit("_ft2", "ft²", METRES["ft"] ** -2),
    Unit("_in", "in", 1 / 25.4, 2),
    Unit("_ft", "ft", 1 / METRES["ft"]),
)


@dataclass(frozen=True, eq=False)
class Units:
    name: str
    section_m: float
    measures: tuple[Unit, ...]
    chainage: Unit
    network: Unit
    """For lengths of many roads."""

    def of(self, column: str) -> Unit | None:
        """The unit that takes the place of a metric column's."""
        return _unit_of(self, column)[1]

    def rename(self, column: str) -> str:
        return _unit_of(self, column)[0]

    def convert(self, column: str, value: Any) -> Any:
        unit = None if value is None or self is METRIC else self.of(column)
        return round(value * unit.factor, unit.digits + 1) if unit else value

    def span(self, start_m: float, end_m: float) -> str:
        unit = self.chainage
        start, end = (f"{m * unit.factor:,.{unit.digits}f}" for m in (start_m, end_m))
        return f"{start}–{end} {unit.symbol}"

    def network_length(self, length_m: float) -> str:
        length = length_m * self.network.factor
        return f"{length:,.{2 if length < 10 else 1}f} {self.network.symbol}"


@cache
def _unit_of(units: Units, column: str) -> tuple[str, Unit | None]:
    for metric, unit in zip(_METRIC, units.measures, strict=True):
        if column.endswith(metric.suffix):
            unit = units.chainage if column in _CHAINAGES else unit
            return column.removesuffix(metric.suffix) + unit.suffix, unit
    return column, None


_MILES = Unit("_mi", "mi", 1 / METRES["mi"], 3)
METRIC = Units("metric", 100, _METRIC, Unit("_m", "m", digits=0), Unit("_km", "km", 0.001))
UNITS = {"metric": METRIC, "us": Units("us", METRES["mi"] / 10, _US, _MILES, _MILES)}
