"""Simulated drives with a known ground truth, and surveys of them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from fractions import Fraction
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import numpy as np

import edgecrack
from edgecrack.data.dataset import open_dataset
from edgecrack.surveying.cracks.measuring import Crack, Stretch
from edgecrack.surveying.cracks.polylines import length_m, resample
from edgecrack.surveying.geometry.birds_eye import find_road_window
from edgecrack.surveying.geometry.camera import Camera, Rig
from edgecrack.surveying.report.results import SurveyResult
from edgecrack.surveying.report.section_writer import SectionWriter
from edgecrack.synthetic.filming import Fix, Mount, Pose, render_frame, write_video
from edgecrack.synthetic.lane import GroundTruthCrack
from edgecrack_runtime.arrays import Mask, RgbImage, Size
from edgecrack_runtime.engines import Prediction
from edgecrack_runtime.yuv import Picture, YuvFormat, to_rgb

STARTED = datetime(2026, 3, 4, 10, 0, tzinfo=timezone.utc)
ORIGIN_DEG = 48.0, 11.0
M_PER_DEGREE = 111_190.3, 74_625.4
"""Of latitude and of longitude, there."""
_DIMMEST_ROAD, _BRIGHTEST_CRACK = 150, 118

Rows = Callable[[int, int], RgbImage]


def poses(
    start_m: float, end_m: float, step_m: float, rate: int, stop_s: float = 0, sway: float = 1
) -> list[Pose]:
    """A drive with varying speed and slight weaving and pitching, and a stop half way."""
    along_m = [start_m]
    while along_m[-1] < end_m:
        speed = 1 + 0.15 * sway * np.sin(along_m[-1] / 5)
        along_m.append(min(end_m, along_m[-1] + step_m * speed))
    middle = len(along_m) // 2
    along_m[middle:middle] = [along_m[middle]] * round(stop_s * rate)
    weaving = sway * np.sin(np.divide.outer(along_m, (4, 3, 1))) * (0.05, 0.5, 0.1)
    return [Pose(Fraction(n, rate), at_m, *weaving[n]) for n, at_m in enumerate(along_m)]


def film(
    video: Path,
    rows: Rows,
    texel_m: float,
    mount: Mount,
    drive: Sequence[Pose],
    started: datetime | None = STARTED,
    change: Callable[[Pose, RgbImage], RgbImage] = lambda _, image: image,
) -> Path:
    """Writes the video, with sensor noise, and its rig file beside it."""
    noise = np.random.default_rng(0).normal(0, 2, (mount.size.height + 50, mount.size.width, 3))
    noise = noise.astype(np.int8)

    def frames() -> Iterable[tuple[Fraction, RgbImage]]:
        last, image = None, np.empty(0, np.uint8)
        for index, pose in enumerate(drive):
            if pose[1:] != last:
                last, image = pose[1:], render_frame(rows, texel_m, mount, pose)
            noisy = cv2.add(image, noise[index * 7 % 50 :][: len(image)], dtype=cv2.CV_8U)
            yield pose.time_s - drive[0].time_s, change(pose, np.asarray(noisy, np.uint8))

    rate = round(1 / min(np.diff([float(pose.time_s) for pose in drive])))
    write_video(video, frames(), mount.size, rate, started)
    video.with_suffix(".toml").write_text(mount.toml(), encoding="utf-8")
    return video


def fixes(
    drive: Sequence[Pose], noise_m: float = 0, seed: int = 0, started: datetime = STARTED
) -> list[Fix]:
    """One GPS fix a second, heading north."""
    times_s, along_m = np.array([[float(pose.time_s), pose.along_m] for pose in drive]).T
    seconds = np.arange(0, times_s[-1] + 1)
    north_m = np.interp(seconds, times_s, along_m - along_m[0])
    north_m += (seconds - times_s[-1]).clip(0) * np.diff(along_m)[-2] / np.diff(times_s)[-2]
    places_m = np.column_stack([north_m, 0 * north_m])
    places_m += np.random.default_rng(seed).normal(0, noise_m, places_m.shape)
    degrees = (places_m / M_PER_DEGREE + ORIGIN_DEG).round(7).tolist()
    return [
        (started + timedelta(seconds=s), d[0], d[1])
        for s, d in zip(seconds.tolist(), degrees, strict=True)
    ]


def with_true_masks(rows: Rows, mask_rows: Callable[[int, int], Mask]) -> Rows:
    """The road with black cracks on a light surface, which `OracleEngine` can threshold."""

    def marked(first: int, end: int) -> RgbImage:
        scaled = cv2.convertScaleAbs(rows(first, end), alpha=0.4, beta=_DIMMEST_ROAD)
        light = np.asarray(scaled, np.uint8)
        light[mask_rows(first, end)] = 0
        return light

    return marked


class OracleEngine:
    """An engine that predicts the ground truth, on a road from `with_true_masks`."""

    slots = 1

    def __init__(self, *arguments: object, **options: object) -> None: ...

    def __enter__(self) -> "OracleEngine":
        return self

    def __exit__(self, *exception: object) -> None: ...

    def prepare(self, size: Size, yuv: YuvFormat | None = None) -> None: ...

    def submit(self, frame: Picture) -> None:
        frame = to_rgb(frame)
        self._mask = frame[..., 1] < _BRIGHTEST_CRACK

    def collect(self) -> Prediction:
        return Prediction(self._mask, {})


@dataclass(frozen=True)
class SimulatedSurvey:
    result: SurveyResult
    cracks: list[Crack]
    lead_m: float
    """From the camera at the first frame to chainage 0."""

    @property
    def length_m(self) -> float:
        return self.result.longitudinal_m + self.result.transverse_m + self.result.pattern_m

    def type_accuracy(self, truth: Sequence[GroundTruthCrack], start_m: float) -> float:
        """The share of the measured length that lies within 0.25 m of a true crack of its type."""
        right_m = 0.0
        for crack in self.cracks:
            kind = crack.kind.reported_as
            true = np.concatenate([[np.inf], *(each.line for each in truth if each.kind == kind)])
            steps = np.diff(line := crack.line + 1j * (start_m + self.lead_m))
            near = np.abs((line[:-1] + steps / 2)[:, None] - true).min(axis=1) < 0.25
            right_m += float(np.abs(steps)[near].sum())
        return right_m / self.length_m


def true_length_m(truth: Sequence[GroundTruthCrack]) -> float:
    return sum(length_m(resample(crack.line)) for crack in truth)


def survey(video: Path, oracle: bool, more: Sequence[Path] = (), **options: Any) -> SimulatedSurvey:
    cracks: list[Crack] = []
    add, rig = SectionWriter.add, options.pop("rig", video.with_suffix(".toml"))

    def recording_add(section_writer: SectionWriter, stretch: Stretch) -> None:
        cracks.extend(stretch.cracks)
        add(section_writer, stretch)

    with ExitStack() as patched:
        patched.enter_context(patch.object(SectionWriter, "add", recording_add))
        if oracle:
            patched.enter_context(patch("edgecrack.engines.deployment.open_engine", OracleEngine))
            options |= {"engine": "onnxruntime", "precision": "fp32"}
        result = edgecrack.survey(
            [video, *more], rig=rig, out=video.with_suffix(""), overwrite=True, **options
        )
    window = find_road_window(Camera(Rig(**result.rig), Size(*result.frame_size)))
    return SimulatedSurvey(result, cracks, window.start_m)


class PhotoRoad:
    """CrackForest's photographs, laid side by side in pairs as a road 2.9 m wide."""

    texel_m = 0.003

    def __init__(self, folder: Path, most: int = 118) -> None:
        dataset = open_dataset(folder, seed=0, for_training=False)
        samples = sorted((*dataset.train, *dataset.val, *dataset.test), key=lambda each: each.name)
        pairs = [each.read() for each in samples if "042" not in each.name][:most]
        self.picture, self.mask = (
            np.vstack([np.hstack(layer[n : n + 2]) for n in range(0, len(layer) - 1, 2)])
            for layer in zip(*pairs, strict=True)
        )
        self.length_m = len(self.mask) * self.texel_m

    def rows(self, first: int, end: int) -> RgbImage:
        return np.asarray(self.picture.take(np.arange(first, end), axis=0, mode="wrap"))

    def mask_rows(self, first: int, end: int) -> Mask:
        return np.asarray(self.mask.take(np.arange(first, end), axis=0, mode="wrap"))
