"""A sheet of photographs, each beside itself with its label drawn in."""

from collections.abc import Sequence

import cv2
import numpy as np

from edgecrack.data.dataset import Sample
from edgecrack.data.labels_at_size import label_at_size
from edgecrack_runtime.arrays import RgbImage, Size, size_of
from edgecrack_runtime.sinks.drawing import draw_cracks

COLUMNS = 3
PICTURE = Size(312, 234)
MARGIN_PX = 6
CAPTION_PX = 22
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.45


def contact_sheet(captioned: Sequence[tuple[str, Sample]]) -> RgbImage:
    tiles = [_tile(caption, sample) for caption, sample in captioned]
    columns = min(COLUMNS, len(tiles))
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[at : at + columns]) for at in range(0, len(tiles), columns)])


def _tile(caption: str, sample: Sample) -> RgbImage:
    image, label = sample.read()
    scale = min(np.divide(PICTURE, size_of(image)))
    size = Size(*(max(1, round(side * scale)) for side in size_of(image)))
    small = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
    pair = np.hstack([small, draw_cracks(small, label_at_size(label, size))])
    width = 2 * (PICTURE.width + MARGIN_PX)
    tile = np.full((CAPTION_PX + PICTURE.height + MARGIN_PX, width, 3), 255, np.uint8)
    tile[CAPTION_PX : CAPTION_PX + size.height, MARGIN_PX : MARGIN_PX + 2 * size.width] = pair
    # OpenCV's font has no other letters.
    name = sample.name.encode("ascii", "backslashreplace").decode()
    text = f"{caption}  {name}"
    while cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)[0][0] > 2 * PICTURE.width:
        name = name[1:]
        text = f"{caption}  ...{name}"
    cv2.putText(
        tile, text, (MARGIN_PX, CAPTION_PX - 6), _FONT, _FONT_SCALE, (0, 0, 0), 1, cv2.LINE_AA
    )
    return tile
