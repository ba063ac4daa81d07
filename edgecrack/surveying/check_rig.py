"""`edgecrack survey --check-rig`."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path, whole_number
from edgecrack.surveying.cracks.thresholds import Thresholds, read_thresholds
from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, Window
from edgecrack.surveying.geometry.camera import Camera, Doubles
from edgecrack.surveying.odometry.registration import Matcher
from edgecrack.surveying.plan import SurveyPlan, Videos
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.errors import require_extra

# Squares of one metre on a frame. If the rig is right, they lie on the road.

_GRID, _WINDOW = (255, 220, 0), (0, 230, 120)
_BEYOND_M = 2 + 8j


def with_metre_grid(frame: RgbImage, camera: Camera, window: Window) -> Image.Image:
    drawn, weight = frame.copy(), max(1, round(max(camera.size) / 900))
    left, right = (
        math.floor(window.left_m - _BEYOND_M.real),
        math.ceil(window.right_m + _BEYOND_M.real),
    )
    start, end = (
        math.floor(window.start_m - _BEYOND_M.imag),
        math.ceil(window.end_m + _BEYOND_M.imag),
    )

    def draw(
        corners_m: list[tuple[float, float]], colour: tuple[int, int, int], width: int
    ) -> None:
        points_m: Doubles = np.linspace(corners_m[:-1], corners_m[1:], 400, axis=1).reshape(-1, 2)
        seen, pixels = camera.sees(points_m), np.nan_to_num(camera.to_pixels(points_m))
        for run in np.split(np.arange(len(seen)), np.flatnonzero(np.diff(seen)) + 1):
            if seen[run[0]]:
                path = np.rint((pixels[run] - 0.5) * 16).astype(np.int32)
                cv2.polylines(drawn, [path], False, colour, width, cv2.LINE_AA, 4)

    for x_m in range(left, right + 1):
        draw([(x_m, start), (x_m, end)], _GRID, weight)
    for y_m in range(start, end + 1):
        draw([(left, y_m), (right, y_m)], _GRID, weight)
    xs_m, ys_m = (window.left_m, window.right_m), (window.start_m, window.end_m)
    draw(
        [(xs_m[x], ys_m[y]) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))],
        _WINDOW,
        2 * weight,
    )

    last_y = math.inf
    for y_m in range(start, end + 1)[:: camera.ahead]:
        spot_m = np.array([0.0, y_m])
        x, y = np.nan_to_num(camera.to_pixels(spot_m)).round().astype(int).tolist()
        if camera.sees(spot_m) and abs(y - last_y) > 20 * weight:
            for colour, width in (((0, 0, 0), 3 * weight), (_GRID, weight)):
                label, at = f"{camera.ahead * y_m} m", (x + 5 * weight, y - 4 * weight)
                cv2.putText(
                    drawn,
                    label,
                    at,
                    cv2.FONT_HERSHEY_SIMPLEX,
                    0.5 * weight,
                    colour,
                    width,
                    cv2.LINE_AA,
                )
            last_y = y
    return Image.fromarray(drawn)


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
    plan = SurveyPlan.of(video, rig, folders.find_model(model).card, size)
    camera, window, frame = plan.camera, plan.window, plan.drive.first_frame()
    files = [GRID_FILE, TOP_VIEW_FILE]
    folder = folders.claim_output(as_optional_path("--out", out), folders.RESULTS, files, overwrite)
    with_metre_grid(frame, camera, window).save(folder / GRID_FILE, quality=90)
    top_view = BirdsEyeView(camera, plan.strips.grid)(frame)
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
