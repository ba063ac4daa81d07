"""`report.html`: one file, which loads nothing and runs nothing."""

import base64
from bisect import bisect_right
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from edgecrack.surveying.camera import Doubles
from edgecrack.surveying.kinds import Kind
from edgecrack.surveying.outputs.charts import WIDTH, map_of, round_step
from edgecrack.surveying.outputs.ledger import plain_name
from edgecrack.surveying.outputs.pictures import COLOURS
from edgecrack.surveying.outputs.public_names import without_folders
from edgecrack.surveying.sections import Section
from edgecrack.surveying.summary import SurveyResult
from edgecrack_runtime.card import Card
from edgecrack_runtime.files import write_atomically

REPORT_FILE = "report.html"
_WORST = 5
_LEAST_SHARE = 0.25
"""Of a section's length. One metre, cracked or sound, says nothing of the rest."""


def write_report(
    folder: Path, result: SurveyResult, courses: Sequence[Doubles | None], card: Card
) -> None:
    import jinja2

    def class_of(section: Section) -> str:
        if not _is_judged(section, result):
            return "unseen"
        return f"class-{bisect_right(breaks, section.crack_m_per_100m2 or 0)}"

    def embedded(name: str) -> str:
        return f"data:image/jpeg;base64,{base64.b64encode((folder / name).read_bytes()).decode()}"

    def public(message: str) -> str:
        named = *result.videos, result.gps, result.out, result.model
        return without_folders(message, [Path(each) for each in named if each])

    breaks = result.thresholds["classes_m_per_100m2"]
    template = jinja2.Template(
        Path(__file__).with_name(REPORT_FILE).read_text(encoding="utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    page = template.render(
        survey=result,
        names=[Path(video).name for video in result.videos],
        public=public,
        card=card,
        version=version("edgecrack"),
        breaks=breaks,
        worst=worst_of(result),
        map=map_of(result.sections, courses),
        width=WIDTH,
        colours={kind.value: f"rgb{COLOURS[kind]}" for kind in Kind},
        class_of=class_of,
        embedded=embedded,
        plain_name=plain_name,
        round_step=round_step,
    )
    write_atomically(folder / REPORT_FILE, page.encode(errors="replace"))


def _is_judged(section: Section, result: SurveyResult) -> bool:
    seen_m = section.coverage * (section.end_m - section.start_m)
    return seen_m >= _LEAST_SHARE * min(result.section_m, result.surveyed_m) and seen_m > 0


def worst_of(result: SurveyResult) -> list[Section]:
    def rank(section: Section) -> tuple[bool, float]:
        return _is_judged(section, result), section.crack_m_per_100m2 or 0

    seen = [section for section in result.sections if section.picture]
    return sorted(seen, key=rank, reverse=True)[:_WORST]
