"""`edgecrack survey --check-rig`: pictures and figures that show whether the rig is right."""

import logging
import math
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from edgecrack.io import folders
from edgecrack.io.results import SUMMARY_FILE
from edgecrack.surveying.geometry.birds_eye import BirdsEyeView, RoadWindow
from edgecrack.surveying.geometry.camera import Camera
from edgecrack.surveying.odometry.motion import MotionEstimator
from edgecrack.surveying.options import SurveyOptions, Videos
from edgecrack.surveying.plan import SurveyPlan
from edgecrack.surveying.report.results import RIG_FILE
from edgecrack_runtime.arrays import Doubles, RgbImage

log = logging.getLogger(__name__)

_GRID_COLOUR, _WINDOW_COLOUR = (255, 220, 0), (0, 230, 120)
_MARGIN_ACROSS_M, _MARGIN_ALONG_M = 2, 8
"""How far the grid extends beyond the window."""

CHECK_FILE, BIRDS_EYE_FILE = "rig-check.jpg", "rig-top-view.jpg"


@dataclass(frozen=True)
class RigCheck:
    out: str
    files: list[str]
    rig: dict[str, Any]
    estimated: list[str]
    frame_size: list[int]
    width_m: float
    near_m: float
    far_m: float
    mm_per_pixel: list[dict[str, float]]
    network_mm_per_pixel: float
    no_widths_because: str | None
    fastest_km_per_h: float


def check_rig(video: Videos | None = None, **keywords: Any) -> RigCheck:
    """Find the rig as `survey` would, and draw a metre grid on the first drive's first frame."""
    options = SurveyOptions(video, **keywords)
    files = [CHECK_FILE, BIRDS_EYE_FILE]
    folders.check_output(options.out, files, options.overwrite)
    plan = SurveyPlan(options.find_drives()[0], options)
    camera, window, frame = plan.camera, plan.window, plan.drive.first_frame()
    folder = folders.claim_output(options.out, folders.RESULTS, files, options.overwrite)
    if not (folder / SUMMARY_FILE).exists():  # Or it would no longer be that survey's rig.
        write_rig_file(plan, folder)
    draw_metre_grid(frame, camera, window).save(folder / CHECK_FILE, quality=90)
    birds_eye = BirdsEyeView(camera, plan.strips.grid)(frame)
    upright = birds_eye[::-1] if camera.ahead > 0 else birds_eye[:, ::-1]
    Image.fromarray(upright).save(folder / BIRDS_EYE_FILE, quality=90)

    near_m, far_m = sorted(camera.ahead * edge_m for edge_m in (window.start_m, window.end_m))
    distances_m = np.linspace(near_m, far_m, 3)
    middle_m = (window.left_m + window.right_m) / 2
    middles_m = np.column_stack([[middle_m] * 3, camera.ahead * distances_m])
    rows = np.column_stack([distances_m, 1000 * camera.pixel_m(middles_m)]).round(2).tolist()
    return RigCheck(
        out=str(folder),
        files=files + [RIG_FILE] * has_rig_file(plan, folder),
        rig=camera.rig.settings(),
        estimated=plan.estimated,
        frame_size=list(camera.size),
        width_m=round(window.width_m, 2),
        near_m=round(near_m, 2),
        far_m=round(far_m, 2),
        mm_per_pixel=[dict(zip(("distance_m", "across", "along"), r, strict=True)) for r in rows],
        network_mm_per_pixel=round(1000 * plan.strips.grid.cell_m, 2),
        no_widths_because=plan.no_widths_because,
        fastest_km_per_h=round(
            3.6 * plan.drive.rate * MotionEstimator(camera, window).safe_advance_m
        ),
    )


def write_rig_file(plan: SurveyPlan, folder: Path) -> None:
    """Never replaces a rig that the user wrote or edited, or gave as `--rig`."""
    file, given = folder / RIG_FILE, plan.options.rig_file
    is_ours = (earlier := _text(file)) == _signed(earlier.partition("\n")[2])
    if not file.exists() or (is_ours and not (given and file.samefile(given))):
        file.write_text(_signed(plan.camera.rig.toml()), encoding="utf-8")
    elif not has_rig_file(plan, folder):
        log.info(f"{file} is yours, so it is left as it is. The summary has the rig that was used.")


def has_rig_file(plan: SurveyPlan, folder: Path) -> bool:
    return _text(folder / RIG_FILE) == _signed(plan.camera.rig.toml())


def _signed(settings: str) -> str:
    """The checksum tells a file that edgecrack wrote from one that was edited since."""
    return f"# The rig that edgecrack used ({zlib.crc32(settings.encode()):08x}).\n{settings}"


def _text(file: Path) -> str:
    return file.read_text("utf-8", "replace") if file.is_file() else ""


def draw_metre_grid(frame: RgbImage, camera: Camera, window: RoadWindow) -> Image.Image:
    """Draws squares of one metre, the window's outline and distance labels on the frame."""
    drawn, weight = frame.copy(), max(1, round(max(camera.size) / 900))
    left = math.floor(window.left_m - _MARGIN_ACROSS_M)
    right = math.ceil(window.right_m + _MARGIN_ACROSS_M)
    start = math.floor(window.start_m - _MARGIN_ALONG_M)
    end = math.ceil(window.end_m + _MARGIN_ALONG_M)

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
        draw([(x_m, start), (x_m, end)], _GRID_COLOUR, weight)
    for y_m in range(start, end + 1):
        draw([(left, y_m), (right, y_m)], _GRID_COLOUR, weight)
    xs_m, ys_m = (window.left_m, window.right_m), (window.start_m, window.end_m)
    outline_m = [(xs_m[x], ys_m[y]) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1), (0, 0))]
    draw(outline_m, _WINDOW_COLOUR, 2 * weight)

    last_y = math.inf
    for y_m in range(start, end + 1)[:: camera.ahead]:
        point_m = np.array([0.0, y_m])
        x, y = np.nan_to_num(camera.to_pixels(point_m)).round().astype(int).tolist()
        if camera.sees(point_m) and abs(y - last_y) > 20 * weight:
            label, origin = f"{camera.ahead * y_m} m", (x + 5 * weight, y - 4 * weight)
            font = cv2.FONT_HERSHEY_SIMPLEX, 0.5 * weight
            for colour, width in (((0, 0, 0), 3 * weight), (_GRID_COLOUR, weight)):
                cv2.putText(drawn, label, origin, *font, colour, width, cv2.LINE_AA)
            last_y = y
    return Image.fromarray(drawn)
