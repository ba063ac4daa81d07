"""Draws a section from above, with the road running left to right and wrapped like text."""

import math
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgecrack.surveying.cracks.classification import CrackType
from edgecrack.surveying.cracks.measuring import Crack, Patch, Stretch
from edgecrack.surveying.geometry.birds_eye import Grid
from edgecrack_runtime.arrays import Polyline, RgbImage

COLOURS = {
    CrackType.LONGITUDINAL: (0, 158, 255),
    CrackType.TRANSVERSE: (255, 176, 0),
    CrackType.OBLIQUE: (232, 62, 156),
    CrackType.CELLS: (232, 62, 156),
}
_WIDTH_PX, _SCALE_PX = 2000, 34
_LINE_M, _MAX_LINES = 20, 20
_HATCH_PX = 15
_JPEG_END = b"\xff\xd9"
UNSEEN_GREY, _PAPER, _INK = 225, 255, (60, 60, 60)


class SectionPicture:
    def __init__(self, grid: Grid, start_m: float, section_m: float) -> None:
        self._grid, self._start_m = grid, start_m
        self._line_m = line_length_m(section_m)
        self._px_per_m = min(_WIDTH_PX / self._line_m, 1 / grid.cell_m)
        shape = (round(side_m * self._px_per_m) or 1 for side_m in (grid.width_m, section_m))
        self._plain = np.full((*shape, 3), UNSEEN_GREY, np.uint8)
        self._unseen = np.zeros(self._plain.shape[:2], np.bool_)
        self._cracks: list[Crack] = []
        self._patches: list[Patch] = []

    def add(self, stretch: Stretch) -> None:
        first, end = (self._column(edge_m) for edge_m in (stretch.start_m, stretch.end_m))
        if end > first:
            size = len(self._plain), end - first
            shrunk = cv2.resize(stretch.image, size, interpolation=cv2.INTER_AREA)
            self._plain[:, first:end] = shrunk.transpose(1, 0, 2)
            self._unseen[:, first:end] = cv2.resize(
                stretch.unseen, size, interpolation=cv2.INTER_NEAREST
            ).T
        self._cracks += stretch.cracks
        self._patches += stretch.patches

    def encode(self, end_m: float) -> tuple[bytes, bytes]:
        """Two JPEG files: one with the cracks drawn on and unseen road hatched, and one without."""
        drawn = self._plain.copy()
        for patch in self._patches:
            outline = self._points(patch.outline)
            cv2.fillPoly(drawn, [outline], COLOURS[CrackType.CELLS], cv2.LINE_AA, 4)
        drawn = np.asarray(cv2.addWeighted(drawn, 0.2, self._plain, 0.8, 0), np.uint8)
        rows, columns = np.nonzero(self._unseen)
        stripe = (rows + columns) % _HATCH_PX < _HATCH_PX // 3
        drawn[rows[stripe], columns[stripe]] = UNSEEN_GREY
        for crack in self._cracks:
            path, thickness = self._points(crack.line), 1 if crack.kind is CrackType.CELLS else 2
            cv2.polylines(drawn, [path], False, COLOURS[crack.kind], thickness, cv2.LINE_AA, 4)
        return self._encode_page(drawn, end_m), self._encode_page(self._plain, end_m)

    def _column(self, chainage_m: float) -> int:
        column = round((chainage_m - self._start_m) * self._px_per_m)
        return int(np.clip(column, 0, self._plain.shape[1]))

    def _points(self, line: Polyline) -> NDArray[np.int32]:
        points_m = np.column_stack([line.imag - self._start_m, line.real - self._grid.left_m])
        return np.asarray(np.rint((points_m * self._px_per_m - 0.5) * 16), np.int32)

    def _encode_page(self, road: RgbImage, end_m: float) -> bytes:
        step_m = next((m for m in (1, 2, 5, 10, 20, 50) if m * self._px_per_m > 180), 100)
        marks_m = range(math.ceil(self._start_m / step_m) * step_m, math.ceil(end_m), step_m)
        marks = {self._column(mark_m): f"{mark_m} m" for mark_m in marks_m}
        width_px = round(self._line_m * self._px_per_m) or 1
        return encode_page(road[:, : max(1, self._column(end_m))], width_px, marks)


def line_length_m(section_m: float) -> float:
    """How much of the road each line of a picture shows."""
    return section_m / min(math.ceil(section_m / _LINE_M), _MAX_LINES)


def encode_page(road: RgbImage, width_px: int, marks: Mapping[int, str]) -> bytes:
    """The road wrapped into lines, as a JPEG file. `marks` are labels for columns of the road."""
    line_px, lines = len(road) + _SCALE_PX, math.ceil(road.shape[1] / width_px)
    page = np.full((lines * line_px, width_px, 3), _PAPER, np.uint8)
    for line, first in enumerate(range(0, road.shape[1], width_px)):
        part = road[:, first : first + width_px]
        page[line * line_px + _SCALE_PX : (line + 1) * line_px, : part.shape[1]] = part
    for column, label in marks.items():
        line, x = divmod(column, width_px)
        y = line * line_px + _SCALE_PX
        cv2.line(page, (x, y - 22), (x, y), _INK, 2)
        cv2.putText(
            page, label, (x + 6, y - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.65, _INK, 1, cv2.LINE_AA
        )
    cv2.cvtColor(page, cv2.COLOR_RGB2BGR, page)
    return cv2.imencode(".jpg", page, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()


def read_road(file: Path, section_m: float, width_m: float) -> tuple[RgbImage, float]:
    """A section's picture unwrapped again, at about half its size, and its pixels per metre."""
    with Image.open(file, formats=["JPEG"]) as picture:  # It refuses one of a huge size.
        width_px, height_px = picture.size
    # A large map decodes thousands of these, and OpenCV does that a quarter faster than Pillow.
    content = file.read_bytes()
    page = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_REDUCED_COLOR_2)
    if page is None or not content.endswith(_JPEG_END):  # OpenCV 4 accepts a truncated file.
        raise OSError(f"{file} is damaged.")
    cv2.cvtColor(page, cv2.COLOR_BGR2RGB, page)
    px_per_m, scale = width_px / line_length_m(section_m), len(page) / height_px
    lines = max(1, round(height_px / (width_m * px_per_m + _SCALE_PX)))
    rows = max(1, int((height_px / lines - _SCALE_PX) * scale) - 1)
    tops = [math.ceil((line * height_px / lines + _SCALE_PX) * scale) for line in range(lines)]
    road = np.hstack([page[min(top, len(page) - rows) :][:rows] for top in tops])
    return np.asarray(road, np.uint8), page.shape[1] / line_length_m(section_m)
