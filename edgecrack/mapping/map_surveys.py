"""`edgecrack map`. Importing it loads none of the libraries of the [map] extra."""

from typing import Any

from edgecrack.io.results import collect_warnings
from edgecrack.mapping.options import Folders, MapOptions
from edgecrack.mapping.results import MapResult
from edgecrack_runtime.errors import require_extra


def map_surveys(surveys: Folders, **keywords: Any) -> MapResult:
    """Match surveys to a road network, rank its sections, and write the table, map and report.

    The keywords are those of `MapOptions`. A survey that is damaged or has no GPS is left out, with
    a warning, and listed in the result's `left_out`.
    """
    require_extra("map", "A map")
    from edgecrack.mapping.pipeline import make_map

    with collect_warnings() as warnings:
        return make_map(MapOptions(surveys, **keywords), warnings)
