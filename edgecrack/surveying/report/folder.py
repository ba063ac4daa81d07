"""A survey's results folder: which files are ours, and when they may be replaced."""

import re
from pathlib import Path

from edgecrack.io import folders
from edgecrack.io.results import (
    SUMMARY_FILE,
    may_lack_a_row,
    read_summary,
    refuse_to_replace,
    table_rows,
)
from edgecrack.surveying.report.page import REPORT_FILE
from edgecrack.surveying.report.section_writer import (
    MAP_FILES,
    PICTURES,
    TABLE_FILE,
    picture_name,
    plain_name,
)

RESULT_FILES = (SUMMARY_FILE, TABLE_FILE, REPORT_FILE, *MAP_FILES, PICTURES)
_PICTURE_NAME = re.compile(rf"{PICTURES}/\d{{5}}(-plain)?\.jpg")


def own_files(folder: Path) -> list[str]:
    """All that `--overwrite` removes. The summary, or else the table, names our pictures."""
    listed = read_summary(folder).get("sections")
    rows = listed if isinstance(listed, list) else table_rows(folder / TABLE_FILE, "picture")
    named = [str(row.get("picture")) for row in rows if isinstance(row, dict)]
    named += [picture_name(len(named) + 1)] * may_lack_a_row(folder)
    drawn = list(filter(_PICTURE_NAME.fullmatch, named))
    return [*drawn, *map(plain_name, drawn), *RESULT_FILES]


def check_survey_folder(out: Path | None, overwrite: bool) -> None:
    """Changes nothing."""
    if out is None:
        return
    folders.check_output(out, RESULT_FILES, overwrite)
    found = {f"{PICTURES}/{path.name}" for path in (out / PICTURES).glob("*.jpg")}
    in_the_way = filter(_PICTURE_NAME.fullmatch, found - set(own_files(out)))
    refuse_to_replace([out / name for name in in_the_way])
