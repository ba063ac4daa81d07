"""The test videos of the benchmarks."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import cycle
from pathlib import Path

import av
import cv2
import numpy as np

from edgecrack.synthetic import render_drive
from edgecrack_runtime.arrays import RgbImage, Size
from edgecrack_runtime.sources.images import read_image
from edgecrack_runtime.sources.listing import list_images

FRAME = Size(1920, 1080)
UHD = Size(3840, 2160)
MBIT_PER_S = {FRAME: 16, UHD: 60}
"""What dashcams and action cameras write at 30 frames a second."""
SCROLL_PX = 24


def write_clip(
    path: Path, photos: Path | None, frames: int, size: Size = FRAME, profile: str = "high"
) -> None:
    """Write H.264 as a camera does, with one slice per frame.

    The high profile has CABAC and B-frames, which make it much slower to decode than baseline.
    """
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", 30, {"preset": "veryfast", "profile": profile, "b": f"{MBIT_PER_S[size]}M"}
        )
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.thread_type = "FRAME"
        for image in drive_frames(photos, frames, size):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())


def loop_video(loop: Path, path: Path, frames: int, rate: int) -> None:
    """Repeat the video `loop` until it has `frames` frames, without encoding it again."""
    with av.open(loop) as source, av.open(path, "w") as out:
        stream = out.add_stream_from_template(source.streams.video[0])
        packets = [each for each in source.demux(video=0) if each.size]
        for index in range(frames):
            packet = av.Packet(bytes(packets[index % len(packets)]))
            packet.stream, packet.time_base = stream, Fraction(1, rate)
            packet.pts = packet.dts = index
            packet.is_keyframe = packets[index % len(packets)].is_keyframe
            out.mux(packet)


def drive_frames(
    photos: Path | None, frames: int, size: Size, step_px: int = SCROLL_PX
) -> Iterator[RgbImage]:
    if photos:
        return _drive_over(photos, frames, size, step_px)
    return (image for image, _ in render_drive(0, size, frames))


def _drive_over(photos: Path, frames: int, size: Size, step_px: int) -> Iterator[RgbImage]:
    """The frames of a tilted camera that moves over photographs, laid side by side.

    They are not enlarged for 1080p, so they keep their detail. The tilt and the sensor's noise make
    each frame differ from the last by more than a shift, as in a camera's video.
    """
    width, height = FRAME
    road = np.array([[0, 0], [width, 0], [0.92 * width, height], [0.08 * width, height]], "f4")
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], "f4") * np.array(size, "f4")
    tilt = cv2.getPerspectiveTransform(road, corners)
    noise = np.random.default_rng(0).normal(0, 2, (2 * size.height, size.width, 1)).astype(np.int16)
    strip = np.empty((0, width, 3), np.uint8)
    images = map(read_image, cycle(sorted(list_images(photos))))
    for index in range(frames):
        while len(strip) < height:
            row = [next(images)]
            while sum(each.shape[1] for each in row) < width:
                row.append(next(images))
            row_height = min(map(len, row))
            strip = np.vstack([strip, np.hstack([each[:row_height] for each in row])[:, :width]])
        seen = cv2.warpPerspective(strip[:height], tilt, size, borderMode=cv2.BORDER_REPLICATE)
        grain = noise[97 * index % size.height :][: size.height]
        yield np.clip(seen + grain, 0, 255).astype(np.uint8)
        strip = strip[step_px:]
