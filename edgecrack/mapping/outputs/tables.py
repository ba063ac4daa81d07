"""`sections.csv` and `off-network.csv`."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from edgecrack.mapping.results import (
    CONDITIONS,
    OFF_NETWORK_FILE,
    MapSection,
    OffNetwork,
    section_columns,
)
from edgecrack.mapping.sections import PlacedSection
from edgecrack.surveying.report.results import TABLE_FILE
from edgecrack.surveying.report.units import METRIC, Units
from edgecrack_runtime.sinks.table import csv_bytes

Item = TypeVar("Item")
OFF_NETWORK_COLUMNS = [each.name for each in fields(OffNetwork)]
_BATCH = 20_000


def write_tables(
    folder: Path,
    sections: Iterable[PlacedSection],
    off_network: Iterable[OffNetwork],
    units: Units,
    *,
    with_change: bool,
) -> dict[str, float]:
    """Returns the length of the sections in each condition."""
    length_m = dict.fromkeys(CONDITIONS, 0.0)

    def counted() -> Iterator[MapSection]:
        for section in sections:
            length_m[section.row.condition] += section.row.end_m - section.row.start_m
            yield section.row

    _write(folder / TABLE_FILE, counted(), section_columns(with_change=with_change), units)
    _write(folder / OFF_NETWORK_FILE, off_network, OFF_NETWORK_COLUMNS, units)
    return {condition: round(m, 2) for condition, m in length_m.items()}


def _write(path: Path, rows: Iterable[object], columns: Sequence[str], units: Units) -> None:
    with path.open("wb") as file:
        # Without the byte-order mark, Excel garbles every road name that is not ASCII.
        file.write(BOM_UTF8 + csv_bytes([map(units.rename, columns)]))
        for batch in batches(rows):
            file.write(csv_bytes(values_of(batch, columns, units)))


def values_of(rows: Iterable[object], columns: Sequence[str], units: Units) -> list[Sequence[Any]]:
    metric = map(attrgetter(*columns), rows)
    return (
        list(metric) if units is METRIC else [list(map(units.convert, columns, r)) for r in metric]
    )


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    """At least one, even if it is empty."""
    rest = iter(items)
    yield list(islice(rest, _BATCH))
    while batch := list(islice(rest, _BATCH)):
        yield batch
