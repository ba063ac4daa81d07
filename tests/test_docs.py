import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{name}#{anchor}"


def test_every_source_file_and_tool_that_a_page_names_exists():
    text = "\n".join(map(text_of, PAGES))
    paths = re.findall(r"`((?:edgecrack|runtime|tests|tools)/[\w/.]*)`", text)
    tools = [f"{name.replace('.', '/')}.py" for name in re.findall(r"-m (tools\.[\w.]*)", text)]
    assert paths and tools
    assert [path for path in (*paths, *tools) if not (ROOT / path).exists()] == []
