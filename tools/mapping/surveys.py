"""Stores a simulated drive as a survey's folder, with given cracks and without any video."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edgecrack.io.results import SUMMARY_FILE
from edgecrack.surveying.cracks.classification import Thresholds
from edgecrack.surveying.cracks.measuring import Crack, Stretch
from edgecrack.surveying.cracks.polylines import clip_along
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack.surveying.mosaic.visibility import Cause
from edgecrack.surveying.report.results import FORMAT_VERSION, RESULT_FILES
from edgecrack.surveying.report.route import Route
from edgecrack.surveying.report.section_writer import SectionWriter
from edgecrack_runtime.files import write_json
from tools.mapping.drives import SimulatedDrive

WIDTH_M, SECTION_M, STRETCH_M = 3.75, 100, 10


def write_survey(
    folder: Path,
    driven: SimulatedDrive,
    cracks: Sequence[Crack],
    started: datetime,
    *,
    hidden_m: tuple[float, float] = (0, 0),
    cell_m: float = 0.125,
    **summary: Any,
) -> Path:
    """The survey's own code writes the files. The summary has only the keys that `map` reads."""
    grid = Grid(-WIDTH_M / 2, 0, cell_m, round(WIDTH_M / cell_m), round(STRETCH_M / cell_m))
    grain = np.random.default_rng(0).normal(120, 25, (grid.rows, grid.columns))
    asphalt = np.dstack([cv2.GaussianBlur(grain, (0, 0), 0.7).astype(np.uint8)] * 3)
    route, length_m = Route(driven.gps, lead_m=0), float(driven.track.edges_m[-1])
    captures, spans_m = iter(driven.captures), np.array([c.line.imag[[0, -1]] for c in cracks])
    lows_m, highs_m = np.sort(spans_m.reshape(-1, 2)).T
    folder.mkdir(parents=True)
    writer = SectionWriter(
        folder,
        route,
        grid=grid,
        thresholds=Thresholds(),
        section_m=SECTION_M,
        resolves_width=False,
        started_at_s=started.timestamp(),
    )
    with closing(writer):
        for start_m, end_m in pairwise([*range(0, int(length_m), STRETCH_M), length_m]):
            for capture in captures:
                route.add(capture)
                if capture.chainage_m > end_m:
                    break
            is_hidden = hidden_m[0] <= start_m < hidden_m[1]
            near = np.flatnonzero((lows_m < end_m) & (highs_m >= start_m) & (not is_hidden))
            parts = [
                Crack(part, cracks[index].kind, None)
                for index in near.tolist()
                for part in clip_along(cracks[index].line, start_m, end_m)
            ]
            unseen = np.full(asphalt.shape[:2], Cause.HIDDEN * is_hidden, np.uint8)
            section = int(start_m // SECTION_M)
            writer.add(Stretch(section, False, start_m, end_m, asphalt, parts, [], unseen))
        writer.finish(length_m)
    defaults = {
        "format_version": FORMAT_VERSION,
        "files": RESULT_FILES,
        "model": "bundled",
        "model_sha256": "0" * 64,
        "rig": {"height_m": 2.0, "pitch_deg": 45},
        "thresholds": asdict(Thresholds()),
        "section_m": SECTION_M,
        "width_m": WIDTH_M,
        "mm_per_pixel": 5,
        "sections": [asdict(each) for each in writer.sections],
    }
    write_json(folder / SUMMARY_FILE, defaults | summary)
    return folder
