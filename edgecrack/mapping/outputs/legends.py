"""How sections are drawn, in the report and in the files for a GIS."""

from edgecrack.mapping.results import CHANGES, EXCLUDED, NOT_DRIVEN, NOT_RATED
from edgecrack.surveying.report.totals import NOT_SURVEYED
from edgecrack.surveying.report.viewer import RATING_SYMBOLS, Legend, Symbol

STREET = Symbol(NOT_DRIVEN, "#cfcfcb", 3)
OFF_NETWORK = Symbol("off the network", "#7b3294", 2, dashed=True)
NO_COMPARISON = "no comparison"


def condition_legend() -> Legend:
    others = [
        Symbol(NOT_RATED, "#6b6b6b", 3),
        Symbol(NOT_SURVEYED, "#6b6b6b", 3, dashed=True),
        Symbol(EXCLUDED, "#111111", 2, dashed=True),
        STREET,
    ]
    return Legend("Rating", [*RATING_SYMBOLS, *others])


def change_legend() -> Legend:
    poor, _, good = RATING_SYMBOLS
    styles = (
        (poor.colour, 8, False),
        ("#8c8c8c", 3, False),
        (good.colour, 6, False),
        ("#e69f00", 4, True),
    )
    symbols = [Symbol(label, *style) for label, style in zip(CHANGES, styles, strict=True)]
    return Legend("Change", [*symbols, Symbol(NO_COMPARISON, "#8c8c8c", 2, dashed=True)])
