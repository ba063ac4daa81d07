"""`rig.toml`: where the camera is, and how it looks at the road."""

from dataclasses import dataclass
from pathlib import Path

from edgecrack.io.settings_files import Numbers, read_settings
from edgecrack_runtime.errors import EdgecrackError

_FOUR_POINTS = ((4, 2),)
_RULES: dict[str, Numbers | list[str]] = {
    "height_m": Numbers(0.1, 50, 1.3),
    "pitch_deg": Numbers(-30, 90, 15),
    "hfov_deg": Numbers(5, 170, 90),
    "image_points": Numbers(
        -1e5, 1e5, [[300, 1000], [1620, 1000], [1250, 700], [670, 700]], _FOUR_POINTS
    ),
    "ground_points_m": Numbers(-100, 100, [[-1, 2], [1, 2], [1, 4], [-1, 4]], _FOUR_POINTS),
    "facing": ["forward", "rear"],
    "lane_width_m": Numbers(0.2, 20, 3.5),
    "lane_centre_m": Numbers(-100, 100, 0.4),
    "distortion": Numbers(-10, 10, [-0.2, 0.05, 0, 0, 0], ((1,), (2,), (4,), (5,))),
    "bonnet": Numbers(0, 0.9, 0.1),
    "far_m": Numbers(0, 100, 6),
}
_ANGLES, _POINTS = ("height_m", "pitch_deg", "hfov_deg"), ("image_points", "ground_points_m")


@dataclass(frozen=True)
class Rig:
    """On the ground, the first coordinate is to the picture's right and the second away from it."""

    height_m: float | None = None
    pitch_deg: float | None = None
    hfov_deg: float | None = None
    image_points: list[list[float]] | None = None
    ground_points_m: list[list[float]] | None = None
    facing: str = "forward"
    lane_width_m: float = 3.75
    lane_centre_m: float | None = None
    distortion: list[float] | None = None
    bonnet: float = 0
    far_m: float | None = None


def read_rig(file: Path) -> Rig:
    given = read_settings(file, _RULES)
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
