"""`edgecrack survey --check-rig`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from edgecrack import folders
from edgecrack.running.options import whole_number
from edgecrack.surveying.outputs.metre_grid import with_metre_grid
from edgecrack.surveying.plan import Plan, Videos
from edgecrack.surveying.registration import Matcher
from edgecrack.surveying.thresholds import Thresholds, read_thresholds
from edgecrack.surveying.top_view import TopView
from edgecrack.workflows.arguments import as_optional_path
from edgecrack_runtime.errors import require_extra

GRID_FILE, TOP_VIEW_FILE = "rig-check.jpg", "rig-top-view.jpg"


@dataclass(frozen=True)
class RigCheck:
    out: str
    files: list[str]
    frame_size: list[int]
    width_m: float
    near_m: float
    far_m: float
    mm_per_pixel: list[dict[str, float]]
    network_mm_per_pixel: float
    no_widths_because: str | None
    fastest_km_per_h: float


def check_rig(
    video: Videos,
    *,
    rig: str | Path,
    thresholds: str | Path | None = None,
    model: str | Path = "bundled",
    size: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> RigCheck:
    """Draw a metre grid on the first frame, and work out how much road a pixel covers."""
    require_extra("survey", "A survey")
    size = None if size is None else whole_number("--size", size)
    limits = Thresholds() if thresholds is None else read_thresholds(Path(thresholds))
    plan = Plan.of(video, rig, folders.find_model(model).card, size)
    camera, window, frame = plan.camera, plan.window, plan.drive.first_frame()
    files = [GRID_FILE, TOP_VIEW_FILE]
    folder = folders.claim_output(as_optional_path("--out", out), folders.RESULTS, files, overwrite)
    with_metre_grid(frame, camera, window).save(folder / GRID_FILE, quality=90)
    top_view = TopView(camera, plan.strips.grid)(frame)
    Image.fromarray(top_view[::-1] if camera.ahead > 0 else top_view[:, ::-1]).save(
        folder / TOP_VIEW_FILE, quality=90
    )

    near_m, far_m = sorted(camera.ahead * edge_m for edge_m in (window.start_m, window.end_m))
    distances_m = np.linspace(near_m, far_m, 3)
    middles_m = np.column_stack(
        [[(window.left_m + window.right_m) / 2] * 3, camera.ahead * distances_m]
    )
    rows = np.column_stack([distances_m, 1000 * camera.pixel_m(middles_m)]).round(2).tolist()
    return RigCheck(
        out=str(folder),
        files=files,
        frame_size=list(camera.size),
        width_m=round(window.width_m, 2),
        near_m=round(near_m, 2),
        far_m=round(far_m, 2),
        mm_per_pixel=[dict(zip(("distance_m", "across", "along"), r, strict=True)) for r in rows],
        network_mm_per_pixel=round(1000 * plan.strips.grid.cell_m, 2),
        no_widths_because=plan.no_widths_because(limits),
        fastest_km_per_h=round(3.6 * plan.drive.rate * Matcher(camera, window).safe_advance_m),
    )
