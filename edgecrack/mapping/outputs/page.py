"""Renders a map's `report.html`, which needs only the top views beside it."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from edgecrack.mapping.network import Network
from edgecrack.mapping.options import MapOptions
from edgecrack.mapping.outputs.legends import (
    NO_COMPARISON,
    OFF_NETWORK,
    STREET,
    change_legend,
    condition_legend,
)
from edgecrack.mapping.outputs.top_views import has_plain_view
from edgecrack.mapping.results import NOT_DRIVEN, MapResult, MapSection, OffNetwork
from edgecrack.mapping.road_files import is_openstreetmap
from edgecrack.mapping.sections import PlacedSection
from edgecrack.surveying.report.results import REPORT_FILE, plain_name
from edgecrack.surveying.report.viewer import (
    MEASURES,
    Column,
    Entry,
    Picture,
    Viewer,
    compass,
    density_label,
    density_legend,
    render,
    video_time,
)
from edgecrack_runtime.arrays import Doubles
from edgecrack_runtime.files import write_atomically

_LISTED = 200
"""The most surveys and stretches that the report lists. The files have all."""

_LEADING = (
    Column("rank", "Rank", in_table=True),
    Column("road", "Road", in_table=True),
    Column("condition", "Rating", in_table=True, legend=0),
    Column("bound", "Direction", in_table=True),
    Column("start_m", "From", in_table=True),
    Column("end_m", "To", in_table=True),
)
_CHANGE = (
    Column("change", "Change", in_table=True, legend=2),
    Column("change_m_per_100m2", "Change in cracks", in_table=True, signed=True),
    Column("tolerance_m_per_100m2", "Unchanged within"),
    Column("not_comparable_because", "What differs"),
    Column("before_m_per_100m2", "Cracks before"),
)
_TRAILING = (
    Column("passes", "Passes", in_table=True),
    Column("spread_m_per_100m2", "Passes differ by", in_table=True),
    Column("date", "Recorded", in_table=True),
    Column("correction", "Corrected", in_table=True),
    Column("road_id", "Road ID"),
    Column("direction", "Along its line"),
    Column("survey", "Survey"),
    Column("survey_start_m", "From, in the survey"),
    Column("survey_end_m", "To, in the survey"),
    Column("position", "Latitude, longitude"),
)


def write_report(
    folder: Path,
    result: MapResult,
    network: Network,
    sections: Sequence[PlacedSection],
    off_network: Sequence[tuple[OffNetwork, Doubles]],
    options: MapOptions,
) -> None:
    units, compares = options.units, bool(result.before)
    legends = [condition_legend(), density_legend(options.thresholds, units)]
    viewer = Viewer(
        units,
        columns=[*_LEADING, *MEASURES[:2], *_CHANGE * compares, *MEASURES[2:], *_TRAILING],
        legends=[*legends, *[change_legend()] * compares],
        entries=[_entry(each, options, compares=compares) for each in sections],
        legend=0 if result.ranked_by == "cracking_percent" else 1,
        streets=[(road.name, network.line(index)) for index, road in enumerate(network.roads)],
        street_symbol=STREET,
        strays=[line[::4] for _, line in off_network if len(line) > 4],
        stray_symbol=OFF_NETWORK,
        credit="© OpenStreetMap contributors" * is_openstreetmap(options.roads),
    )
    longest = sorted(result.off_network, key=lambda gap: gap.survey_start_m - gap.survey_end_m)
    dates = sorted(row.recorded_at[:10] for row in result.sections if row.recorded_at)
    page = render(
        Path(__file__).with_name(REPORT_FILE),
        viewer,
        result=result,
        roads=options.roads.name,
        dates=list(dict.fromkeys(dates[:1] + dates[-1:])),
        driven=[each for each in legends[0].symbols if each.label != NOT_DRIVEN],
        changes=change_legend().symbols,
        off_network=longest[:_LISTED],
        listed=_LISTED,
        video_time=video_time,
    )
    write_atomically(folder / REPORT_FILE, page)


def _entry(section: PlacedSection, options: MapOptions, *, compares: bool) -> Entry:
    row, units = section.row, options.units
    name, bound = row.road or f"Road {row.road_id}", compass(row.heading_deg) or row.direction
    density = row.crack_m_per_100m2 if row.rank else None
    labels = [row.condition, density_label(density, options.thresholds, units)]
    pictures = []
    for file, source, time in (
        (row.picture, section.used, row.recorded_at),
        (row.before_picture, section.before, row.before_recorded_at),
    ):
        if file and source:
            when = time[:10] if time else "Now" if source is section.used else "Before"
            caption = f"{when}: {video_time(source.video, source.video_time_s)}"
            pictures.append(
                Picture(caption, file, plain_name(file) if has_plain_view(row) else None)
            )
    return Entry(
        title=f"{name}, {bound}, {units.span(row.start_m, row.end_m)}",
        line=section.line,
        labels=labels + [row.change or NO_COMPARISON] * compares,
        values=_values(row) | {"road": name, "bound": bound},
        pictures=pictures,
    )


def _values(row: MapSection) -> dict[str, object]:
    return {each.name: getattr(row, each.name) for each in fields(row)} | {
        "condition": row.condition,
        "seen_percent": 100 * row.coverage if row.passes else None,
        "date": row.recorded_at and row.recorded_at[:10],
        "correction": row.note or "yes" if row.corrected else None,
        "position": f"{row.latitude:.5f}, {row.longitude:.5f}",
    }
