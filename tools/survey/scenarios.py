"""Drives through the rendered street, as a dashcam and a GPS logger record them, with the truth.

    drive = write_scenario("traffic", folder, pitch_deg=10)
    drive.video, drive.gpx, drive.rig, drive.distance_m, drive.crack_length_m(0, 20)

Chainage 0 is where the camera is in the first frame.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from numpy.typing import ArrayLike

from edgecrack.synthetic.filming import Fix, write_gpx
from edgecrack_runtime.arrays import Doubles, RgbImage, Size
from tools.survey.street import LANE_M, TILE_M, Bend, Centreline, Quad, Street, Viewpoint

STARTED = datetime(2026, 3, 4, 10, 0, tzinfo=timezone.utc)
"""The true time of every drive's first frame."""
ORIGIN_DEG, M_PER_DEGREE = (48.0, 11.0), (111_190.3, 74_625.4)
WEAVE_M = 24 * TILE_M
"""The vehicle weaves from side to side once in this distance."""
_TICK_S, _SEEN_M, _CRACK_STEP_M = 0.01, 15, 0.05
_DIVE_DEG_PER_M_S2, _TEXT_SHARE = 1 / 3, 0.07

Keyframes = tuple[tuple[float, float], ...]
"""Pairs of seconds and a value. It is linear between them, and constant before and after."""


@dataclass(frozen=True)
class Scenario:
    seed: int = 0
    size: tuple[int, int] = (640, 360)
    rate: int = 15
    duration_s: float = 3
    height_m: float = 1.3
    pitch_deg: float = 4
    """0 is level, and 90 is straight down."""
    yaw_deg: float = 0
    """Clockwise as seen from above, from straight ahead or straight back."""
    roll_deg: float = 0
    """About the vehicle's length. It lowers the picture's right side."""
    hfov_deg: float = 70
    facing: str = "forward"
    sag_deg: float = 0
    """How much the pitch grows from the first frame to the last."""
    bounce_deg: float = 0.08
    speeds_m_s: Keyframes = ((0, 8),)
    bends: tuple[Bend, ...] = ()
    wear: tuple[float, ...] = (0.8,)
    gaps_m: Keyframes = ()
    """From the camera to a vehicle in the lane, which follows if the camera faces the rear."""
    passing_m_s: float = 0
    """The speed of the vehicles in the next lane: negative if they are oncoming, 0 for none."""
    bonnet: float = 0
    """The share of the picture's height that it hides in the middle, where it is highest."""
    text: str | None = None
    """A line with a clock is burnt in at the "top" or "bottom"."""
    wipers: bool = False
    night_s: tuple[float, float] = (0, 0)
    blurred_s: tuple[float, float] = (0, 0)
    noise: float = 1.5
    """The sensor's, in grey levels."""
    clock_error_s: float = 0
    """How far the camera's clock is ahead."""
    gps_noise_m: float = 2
    track_margin_s: int = 2
    """How long the track runs before the video and after it."""


_STOP = ((0.5, 7), (2.5, 0), (3.5, 0), (6, 7))
SCENARIOS = {
    "straight": Scenario(),
    "steep": Scenario(height_m=2, pitch_deg=50, hfov_deg=85),
    "down": Scenario(height_m=2.2, pitch_deg=90, hfov_deg=85),
    "rear": Scenario(height_m=1.6, pitch_deg=20, facing="rear"),
    "bend": Scenario(duration_s=5, bends=((12, 32, 25),)),
    "stop": Scenario(duration_s=7, speeds_m_s=_STOP),
    "sag": Scenario(duration_s=6, sag_deg=3),
    "traffic": Scenario(
        duration_s=6, gaps_m=((0, 14), (1.5, 2.5), (4, 2.5), (5.5, 14)), passing_m_s=-10
    ),
    "dashcam": Scenario(bonnet=0.15, text="top"),
    "wipers": Scenario(wipers=True),
    "night": Scenario(duration_s=6, night_s=(2, 4)),
    "blur": Scenario(duration_s=6, blurred_s=(2, 4)),
}


def write_scenario(name: str, folder: Path, **changes: Any) -> "RenderedDrive":
    """Films one of `SCENARIOS`, with any of its fields changed."""
    return RenderedDrive(replace(SCENARIOS[name], **changes), folder / f"{name}.mp4").write()


class RenderedDrive:
    """The truth is known at once. Only `write`, `frames` and `frame` render anything."""

    def __init__(self, scenario: Scenario, video: Path = Path("drive.mp4")) -> None:
        self.scenario, self.video = scenario, video
        # A survey would find a track that has the video's own name without being asked to.
        self.gpx = video.with_name(f"track-of-{video.stem}.gpx")
        self._sign = 1 if scenario.facing == "forward" else -1
        self.times_s = np.arange(round(scenario.duration_s * scenario.rate)) / scenario.rate
        margin_s = scenario.track_margin_s + 2
        self._ticks_s = ticks_s = np.arange(-margin_s, scenario.duration_s + margin_s, _TICK_S)
        window = np.hanning(61) / np.hanning(61).sum()
        abrupt = np.pad(_between(scenario.speeds_m_s, ticks_s), 30, "edge")
        self._speeds_m_s = np.convolve(abrupt, window, "valid")
        driven_m = self._speeds_m_s.cumsum() * _TICK_S
        self._driven_m = driven_m - np.interp(0, ticks_s, driven_m)
        self._dive_deg = -_DIVE_DEG_PER_M_S2 * np.gradient(self._speeds_m_s, _TICK_S)
        self.distance_m = float(self.chainage_m(self.times_s[-1]))
        """From the first frame to the last."""
        self.line = Centreline(self._driven_m[0], self._driven_m[-1], scenario.bends)

    @cached_property
    def street(self) -> Street:
        start_m, end_m = -_SEEN_M, self.distance_m + _SEEN_M
        return Street(self.scenario.seed, self.line, start_m, end_m, self.scenario.wear)

    @property
    def rig(self) -> dict[str, Any]:
        """The keys of a rig file. The pitch is the mean over the frames in motion."""
        moving_s = self.times_s[self.speed_m_s(self.times_s) > 0.5]
        scenario, keys = self.scenario, ("height_m", "yaw_deg", "roll_deg", "hfov_deg", "facing")
        pitch_deg = self.pitch_deg(moving_s if len(moving_s) else self.times_s).mean()
        return {key: getattr(scenario, key) for key in keys} | {
            "pitch_deg": float(pitch_deg),
            "bonnet": max(scenario.bonnet, _TEXT_SHARE * (scenario.text == "bottom")),
            "banner": _TEXT_SHARE * (scenario.text == "top"),
        }

    def chainage_m(self, time_s: ArrayLike) -> Any:
        return np.interp(np.asarray(time_s, float), self._ticks_s, self._driven_m)

    def speed_m_s(self, time_s: ArrayLike) -> Any:
        return np.interp(np.asarray(time_s, float), self._ticks_s, self._speeds_m_s)

    def pitch_deg(self, time_s: ArrayLike) -> Any:
        """The camera's pitch at that moment, with the sag, braking and bounce."""
        return self._mount_deg(time_s) + self._sign * self._body_deg(time_s)

    def position_deg(self, chainage_m: float) -> tuple[float, float]:
        """The latitude and longitude of the lane's centre."""
        return _to_degrees(self.line.place(chainage_m))

    def crack_length_m(self, start_m: float, end_m: float, width_m: float = math.inf) -> float:
        """Between two chainages and within a width around the centre, in steps of 5 cm."""
        total_m = 0.0
        for crack in self.street.cracks:
            along_m = np.concatenate([[0], np.abs(np.diff(crack)).cumsum()])
            count = max(1, round(along_m[-1] / _CRACK_STEP_M)) + 1
            line = np.interp(np.linspace(0, along_m[-1], count), along_m, crack)
            at = (line[1:] + line[:-1]) / 2
            inside = (at.imag >= start_m) & (at.imag < end_m) & (abs(at.real) < width_m / 2)
            total_m += np.abs(np.diff(self.line.place(line.imag, line.real)))[inside].sum()
        return float(total_m)

    def fixes(self) -> Iterator[Fix]:
        """One a second. As in a real receiver, most of the error drifts over half a minute."""
        scenario, rng = self.scenario, np.random.default_rng(self.scenario.seed)
        kept, drift = math.exp(-1 / 30), complex(*rng.normal(size=2))
        margin_s = scenario.track_margin_s
        for second in range(-margin_s, math.ceil(scenario.duration_s) + margin_s + 1):
            step, jitter = rng.normal(size=(2, 2)) @ [1, 1j]
            drift = kept * drift + math.sqrt(1 - kept**2) * step
            error = scenario.gps_noise_m * (drift + 0.1 * jitter) / math.sqrt(2)
            place = self.line.place(self.chainage_m(second)) + error
            yield STARTED + timedelta(seconds=second), *_to_degrees(place)

    def write(self) -> "RenderedDrive":
        self.video.parent.mkdir(parents=True, exist_ok=True)
        stamp = STARTED + timedelta(seconds=self.scenario.clock_error_s)
        encode(self.video, self.frames(), Size(*self.scenario.size), self.scenario.rate, stamp)
        write_gpx(self.gpx, self.fixes())
        return self

    def write_rig(self) -> Path:
        file = self.video.with_name(f"rig-of-{self.video.stem}.toml")
        file.write_text("".join(f"{k} = {v!r}\n" for k, v in self.rig.items()), encoding="utf-8")
        return file

    def frames(self) -> Iterator[RgbImage]:
        return map(self.frame, self.times_s.tolist())

    def frame(self, time_s: float) -> RgbImage:
        scenario = self.scenario
        image = self.street.render(self.viewpoint(time_s), list(self._vehicles(time_s)))
        if scenario.bonnet:
            _draw_bonnet(image, scenario.bonnet)
        if scenario.wipers:
            _draw_wipers(image, time_s)
        if scenario.blurred_s[0] <= time_s < scenario.blurred_s[1]:
            cv2.GaussianBlur(image, (0, 0), scenario.size[0] / 160, image)
        noise = self._noise[round(time_s * scenario.rate) * 37 % 101 :][: len(image)]
        if scenario.night_s[0] <= time_s < scenario.night_s[1]:
            cv2.addWeighted(image, 0.1, noise, 1, 2, image, cv2.CV_8U)
        cv2.add(image, noise, image, dtype=cv2.CV_8U)
        if scenario.text:
            clock = STARTED + timedelta(seconds=time_s + scenario.clock_error_s)
            line = f"{clock:%Y/%m/%d %H:%M:%S}  {3.6 * self.speed_m_s(int(time_s)):3.0f} km/h  CAM1"
            _draw_text(image, line, scenario.text)
        return image

    def viewpoint(self, time_s: float) -> Viewpoint:
        scenario, at_m = self.scenario, float(self.chainage_m(time_s))
        # The body points along the path of the rear axle, so in a bend the camera moves crabwise.
        ahead = self.line.ahead(at_m - (1.5 if self._sign > 0 else -0.5))
        phase = math.tau * at_m / WEAVE_M
        weave_m, weave = 0.06 * math.sin(phase), 0.06 * math.tau / WEAVE_M * math.cos(phase)
        to_world = (
            _rotation(2, np.angle(ahead / 1j) - weave)
            @ _rotation(0, -math.radians(self._body_deg(time_s)))
            @ _rotation(2, 0 if self._sign > 0 else math.pi)
            @ _rotation(1, math.radians(scenario.roll_deg))
            @ _rotation(2, -math.radians(scenario.yaw_deg))
            @ _rotation(0, -math.radians(90 + self._mount_deg(time_s)))
        )
        size, place = Size(*scenario.size), self.line.place(at_m, weave_m)
        focal_px = size.width / 2 / math.tan(math.radians(scenario.hfov_deg) / 2)
        intrinsics = np.diag([focal_px, focal_px, 1])
        intrinsics[:2, 2] = np.array(size) / 2 - 0.5
        position = np.array([place.real, place.imag, scenario.height_m])
        return Viewpoint(size, at_m, position, intrinsics @ to_world.T)

    def _mount_deg(self, time_s: ArrayLike) -> Any:
        scenario = self.scenario
        return scenario.pitch_deg + scenario.sag_deg * np.asarray(time_s) / scenario.duration_s

    def _body_deg(self, time_s: ArrayLike) -> Any:
        """How far the vehicle's nose is down."""
        at_s = np.asarray(time_s, float)
        bounce = np.sin(8.2 * at_s + self.scenario.seed) + 0.6 * np.sin(13.7 * at_s)
        bounce *= self.scenario.bounce_deg * np.minimum(self.speed_m_s(at_s) / 5, 1)
        return np.interp(at_s, self._ticks_s, self._dive_deg) + bounce

    def _vehicles(self, time_s: float) -> Iterator[Quad]:
        scenario, at_m = self.scenario, float(self.chainage_m(time_s))
        if scenario.gaps_m:
            centre_m = at_m + self._sign * (_between(scenario.gaps_m, time_s) + 2.2)
            yield from self.street.vehicle(centre_m, 0.15 * math.sin(centre_m / 9), scenario.seed)
        if scenario.passing_m_s:
            first_m, spacing_m = 25 + scenario.passing_m_s * time_s, 55
            nearest = round((at_m - first_m) / spacing_m)
            for n in range(nearest - 1, nearest + 2):
                yield from self.street.vehicle(first_m + n * spacing_m, -LANE_M, n)

    @cached_property
    def _noise(self) -> Any:
        (width, height), rng = self.scenario.size, np.random.default_rng(0)
        grey = self.scenario.noise * rng.standard_normal((height + 101, width, 1), np.float32)
        return grey.round().astype(np.int8).repeat(3, axis=2)


def encode(
    video: Path, frames: Iterable[RgbImage], size: Size, rate: int, stamp: datetime, qp: int = 24
) -> None:
    """H.264 with a key frame every second, as a dashcam writes it."""
    with av.open(str(video), "w") as container:
        container.metadata["creation_time"] = stamp.isoformat()
        options = {"preset": "ultrafast", "qp": str(qp), "g": str(rate), "threads": "1"}
        stream = container.add_stream("libx264", rate, options)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.colorspace = 6  # BT.601, as OpenCV converts.
        for image in frames:
            planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode(None))


def _between(keyframes: Keyframes, time_s: ArrayLike) -> Any:
    times_s, values = np.transpose(keyframes)
    return np.interp(np.asarray(time_s, float), times_s, values)


def _to_degrees(place: complex) -> tuple[float, float]:
    latitude, longitude = np.divide((place.imag, place.real), M_PER_DEGREE) + ORIGIN_DEG
    return float(latitude), float(longitude)


def _rotation(axis: int, angle: float) -> Doubles:
    return np.asarray(cv2.Rodrigues(np.eye(3)[axis] * angle)[0], np.float64)


def _draw_bonnet(image: RgbImage, share: float) -> None:
    """Dark paint that faintly mirrors the scene above it."""
    height, width = image.shape[:2]
    rows = round(share * height)
    bonnet = image[-rows:]
    mirrored = cv2.blur(cv2.resize(image[:-rows], (width, rows))[::-1], (5, 3))
    paint = cv2.convertScaleAbs(mirrored, alpha=0.16) + np.array([34, 42, 62], np.uint8)
    inside = np.arange(rows)[:, None] >= 0.45 * rows * np.linspace(-1, 1, width) ** 2
    cv2.copyTo(paint, inside.view(np.uint8), bonnet)


def _draw_wipers(image: RgbImage, time_s: float) -> None:
    """They sweep out and back in a second, and then rest for half a second."""
    height, width = image.shape[:2]
    swept = math.sin(math.pi * min(time_s % 1.53, 1))
    for pivot in (0.15 * width + 1.15j * height, 0.6 * width + 1.15j * height):
        tip = pivot + 0.65 * width * np.exp(-2j * swept)
        start, end = ((round(each.real), round(each.imag)) for each in (pivot, tip))
        cv2.line(image, start, end, (24, 24, 26), width // 28, cv2.LINE_AA)


def _draw_text(image: RgbImage, line: str, edge: str) -> None:
    height = len(image)
    origin = height // 20, round(height * (0.055 if edge == "top" else 0.98))
    weight, font = max(1, height // 300), cv2.FONT_HERSHEY_SIMPLEX
    for shift, grey in ((weight, 0), (0, 255)):
        at = origin[0] + shift, origin[1] + shift
        cv2.putText(image, line, at, font, height / 650, (grey,) * 3, weight, cv2.LINE_AA)
