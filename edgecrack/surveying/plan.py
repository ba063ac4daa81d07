"""All that is settled before the first frame is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from edgecrack.surveying.camera import Camera
from edgecrack.surveying.drive import Drive
from edgecrack.surveying.rig import read_rig
from edgecrack.surveying.strips import Strips, columns_in_view
from edgecrack.surveying.thresholds import Thresholds
from edgecrack.surveying.window import Window, window_of
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.card import Card
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.multiscale import Multiscale

Videos = str | Path | Sequence[str | Path]
_STRIDE = 32


@dataclass(frozen=True)
class Plan:
    drive: Drive
    camera: Camera
    window: Window
    strips: Strips

    @classmethod
    def of(cls, videos: Videos, rig: str | Path, card: Card, size: int | None) -> "Plan":
        sizing = card.preprocessing.at_size(size)
        mounted = read_rig(Path(rig))
        drive = Drive(list(map(Path, [videos] if isinstance(videos, str | Path) else videos)))
        camera = Camera(mounted, drive.frame_size)
        window = window_of(camera)
        stride = _STRIDE if sizing.fixed_size else sizing.stride
        columns = sizing.size
        in_view = Size(min(columns_in_view(camera, window), camera.size.width), 1)
        if size is None and (multiscale := Multiscale(card)).applies_to(in_view):
            columns = multiscale.finest_size(in_view).width // stride * stride
        return cls(drive, camera, window, Strips(camera, window, columns, stride))

    def no_widths_because(self, thresholds: Thresholds) -> str | None:
        needed_mm, strips = thresholds.pixel_for_width_mm, self.strips
        if 1000 * strips.pixel_m <= needed_mm:
            return None
        lack = (
            f"a pixel covers up to {1000 * strips.pixel_m:.1f} mm of road, and telling cracks "
            f"apart at {thresholds.severity_mm[0]:g} mm takes {needed_mm:.1f} mm or less."
        )
        if 1000 * strips.camera_pixel_m > needed_mm:
            return f"{lack} It takes a camera that is nearer, steeper or sharper."
        size = math.ceil(1000 * self.window.width_m / needed_mm / _STRIDE) * _STRIDE
        return f"{lack} This camera has that, with --size {size}."


def checked_number(option: str, value: float, lowest: float, highest: float) -> float:
    if not isinstance(value, Real) or not lowest <= value <= highest:
        raise EdgecrackError(
            f"{option} must be a number from {lowest:g} to {highest:g}, not {value!r}."
        )
    return float(value)
