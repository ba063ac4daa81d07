"""`rig.toml`: where the camera is mounted, and how it looks at the road."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from edgecrack.io.settings_files import Range, read_settings
from edgecrack_runtime.errors import EdgecrackError

_PIXELS = Range(-100_000, 100_000, [[300, 1000], [1620, 1000], [1250, 700], [670, 700]], [(4, 2)])
_METRES = Range(-100, 100, [[-1, 2], [1, 2], [1, 4], [-1, 4]], shapes=[(4, 2)])
_COEFFICIENTS = Range(-10, 10, [-0.2, 0.05, 0, 0, 0], shapes=[(1,), (2,), (4,), (5,)])
_ANGLES, _POINTS = ("height_m", "pitch_deg", "hfov_deg"), ("image_points", "ground_points_m")


@dataclass(frozen=True)
class Rig:
    """A ground point is (metres to the picture's right, metres away from the camera)."""

    height_m: Annotated[float | None, Range(0.1, 50, example=1.3)] = None
    pitch_deg: Annotated[float | None, Range(-30, 90, example=15)] = None
    hfov_deg: Annotated[float | None, Range(5, 170, example=90)] = None
    image_points: Annotated[list[list[float]] | None, _PIXELS] = None
    ground_points_m: Annotated[list[list[float]] | None, _METRES] = None
    facing: Literal["forward", "rear"] = "forward"
    lane_width_m: Annotated[float, Range(0.2, 20)] = 3.75
    lane_centre_m: Annotated[float | None, Range(-100, 100, example=0.4)] = None
    distortion: Annotated[list[float] | None, _COEFFICIENTS] = None
    bonnet: Annotated[float, Range(0, 0.9, example=0.1)] = 0
    far_m: Annotated[float | None, Range(0, 100, example=6)] = None


def read_rig(file: Path) -> Rig:
    given = read_settings(file, Rig)
    by_points = any(name in given for name in _POINTS)
    if by_points and ("height_m" in given or "pitch_deg" in given):
        raise EdgecrackError(
            f"{file} has both four points and a height or pitch. Keep one of the two."
        )
    if missing := [name for name in (_POINTS if by_points else _ANGLES) if name not in given]:
        raise EdgecrackError(
            f"{file} lacks {' and '.join(missing)}. A rig needs height_m, pitch_deg and hfov_deg, "
            "or else image_points and ground_points_m."
        )
    if "distortion" in given and "hfov_deg" not in given:
        raise EdgecrackError(f"{file} gives a distortion, which needs the lens's hfov_deg too.")
    return Rig(**given)
