"""Scores cases one at a time, and makes the files of an evaluation."""

import csv
import io
from collections.abc import Generator

from edgecrack.evaluation.predictions import Case
from edgecrack.evaluation.protocols import Protocol
from edgecrack.evaluation.scoring import Tally, score
from edgecrack.evaluation.worst import Worst
from edgecrack_runtime.progress import progress_bar
from edgecrack_runtime.sinks.table import as_text
from edgecrack_runtime.threads import Prefetcher

TABLE, CURVE, SHEET = "images.csv", "precision-recall.png", "worst.png"


def report(
    cases: Generator[Case, None, None], count: int, protocol: Protocol, threshold: float
) -> tuple[Tally, dict[str, bytes]]:
    """The sums, and the content of each file. Nothing is written, so a failure costs nothing."""
    from edgecrack.evaluation.plots import precision_recall_png, sheet_png

    tally, worst, table = Tally(protocol), Worst(), io.StringIO(newline="")
    writer = csv.writer(table)
    with progress_bar("Scoring", count) as advance, Prefetcher(cases, "predict") as ahead:
        for case in ahead:
            scores = score(case.drawing, protocol)
            height, width = case.drawing.label.shape
            row = {
                "name": as_text(case.name),
                "protocol": protocol.name,
                "width": width,
                "height": height,
                "labelled_px": scores.labelled_px,
                "drawn_px": scores.drawn_px,
                **{
                    name: round(value, 6) if protocol.averages(scores.labelled_px) else ""
                    for name, value in scores.figures().items()
                },
            }
            if not tally.images:
                writer.writerow(row)
            writer.writerow(row.values())
            tally.add(scores)
            worst.offer(case, scores)
            advance()
    subject = f"{count} images, {protocol.name} protocol"
    return tally, {
        TABLE: table.getvalue().encode(errors="backslashreplace"),
        CURVE: precision_recall_png(
            f"Crack pixels of {subject}", tally.sweep, tally.pixels, threshold
        ),
        SHEET: sheet_png(f"The worst of {subject}, threshold {threshold:.3g}", worst.panels()),
    }
