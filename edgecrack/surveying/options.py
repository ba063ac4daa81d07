"""A survey's options, checked and opened before any footage is read."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path, checked_number, whole_number
from edgecrack.surveying.cracks.classification import Thresholds, read_thresholds
from edgecrack.surveying.footage.card import find_drives
from edgecrack.surveying.footage.drive import Drive
from edgecrack.surveying.footage.photographs import photo_drives
from edgecrack.surveying.geometry.camera import HEIGHT_M, HFOV_DEG, read_rig
from edgecrack.surveying.gps.fixes import parse_iso_time
from edgecrack_runtime.errors import EdgecrackError, require_extra

Videos = str | Path | Sequence[str | Path]
_MAX_OFFSET_S = 4e9


class SurveyOptions:
    """The keywords of `survey`, `survey_drives` and `check_rig`."""

    def __init__(
        self,
        video: Videos | None = None,
        *,
        images: str | Path | None = None,
        height_m: float | None = None,
        hfov_deg: float | None = None,
        facing: str | None = None,
        rig: str | Path | None = None,
        channel: str | None = None,
        time_lapse: float | None = None,
        gps: str | Path | None = None,
        clock_offset_s: float | None = None,
        start: str | datetime | None = None,
        frame_spacing_m: float | None = None,
        section_m: float = 100,
        thresholds: str | Path | None = None,
        model: str | Path = "bundled",
        engine: str = "auto",
        precision: str = "auto",
        size: int | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> None:
        require_extra("survey", "A survey")
        self._videos = list(map(Path, [video] if isinstance(video, str | Path) else video or ()))
        self._images = as_optional_path("--images", images)
        if bool(self._videos) == bool(self._images):
            raise EdgecrackError("A survey needs a video or photographs: --video or --images.")
        if self._images and (channel or time_lapse):
            raise EdgecrackError("--channel and --time-lapse go with --video.")
        self._channel, self._time_lapse = channel, time_lapse
        self.section_m = checked_number("--section-m", section_m, 1, 10_000)
        self.frame_spacing_m = _number("--frame-spacing-m", frame_spacing_m, 0.001, 1000)
        self.size = None if size is None else whole_number("--size", size)
        self.out, self.overwrite = as_optional_path("--out", out), overwrite
        self.engine, self.precision = engine, precision

        self.gps = as_optional_path("--gps", gps)
        limits_s = -_MAX_OFFSET_S, _MAX_OFFSET_S
        self.clock_offset_s = _number("--clock-offset-s", clock_offset_s, *limits_s)
        self.start_s = None if start is None else parse_iso_time(str(start))
        if start is not None and (self.start_s is None or not 0 <= self.start_s <= _MAX_OFFSET_S):
            raise EdgecrackError(
                f"--start takes a time like 2026-05-31T14:03:00+02:00, from 1970 to 2095, "
                f"not {start!r}."
            )

        self.rig_file = as_optional_path("--rig", rig)
        self.rig = _given_rig(self.rig_file, height_m, hfov_deg, facing)
        """The keys of `Rig` that the user gave."""
        self.measured = {k for k, v in (("height_m", height_m), ("hfov_deg", hfov_deg)) if v}
        """Those that were given for this survey, and not in a file that may be another car's."""
        self.thresholds = Thresholds() if thresholds is None else read_thresholds(Path(thresholds))
        self.model = folders.find_model(model)

    def find_drives(self) -> list[Drive]:
        if self._images:
            return photo_drives(self._images)
        return find_drives(self._videos, channel=self._channel, time_lapse=self._time_lapse)


def _given_rig(
    file: Path | None, height_m: float | None, hfov_deg: float | None, facing: str | None
) -> dict[str, Any]:
    """An option takes the place of the file's key."""
    if facing not in (None, "forward", "rear"):
        raise EdgecrackError(f"--facing takes forward or rear, not {facing!r}.")
    flags = {
        "height_m": _number("--height-m", height_m, HEIGHT_M.lowest, HEIGHT_M.highest),
        "hfov_deg": _number("--hfov-deg", hfov_deg, HFOV_DEG.lowest, HFOV_DEG.highest),
        "facing": facing,
    }
    given = (read_rig(file) if file else {}) | {k: v for k, v in flags.items() if v is not None}
    if "image_points" in given and "height_m" in given:
        raise EdgecrackError(f"The four points in {file} give the height. Leave out --height-m.")
    if "distortion" in given and "hfov_deg" not in given:
        raise EdgecrackError(f"{file} gives a distortion, which needs the lens's hfov_deg too.")
    return given


def _number(flag: str, value: float | None, lowest: float, highest: float) -> float | None:
    return None if value is None else checked_number(flag, value, lowest, highest)
