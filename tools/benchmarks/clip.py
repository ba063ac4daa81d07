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
SCROLL_PX = 24


def write_clip(path: Path, photos: Path | None, frames: int) -> None:
    """Write 1080p H.264 as a camera does: with B-frames, and with one slice per frame."""
    drive = (image for image, _ in render_drive(0, FRAME, frames))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "veryfast", "crf": "21"})
        stream.codec_context.width, stream.codec_context.height = FRAME
        stream.codec_context.thread_type = "FRAME"
        for image in _scroll_over(photos, frames) if photos else drive:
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


def _scroll_over(photos: Path, frames: int) -> Iterator[RgbImage]:
    """The frames of a downward camera that moves over photographs laid end to end."""
    strip = np.empty((0, FRAME.width, 3), np.uint8)
    files = cycle(sorted(list_images(photos)))
    for _ in range(frames):
        while len(strip) < FRAME.height:
            photo = read_image(next(files))
            height = photo.shape[0] * FRAME.width // photo.shape[1]
            wide = cv2.resize(photo, (FRAME.width, height), interpolation=cv2.INTER_CUBIC)
            strip = np.vstack([strip, wide])
        yield strip[: FRAME.height]
        strip = strip[SCROLL_PX:]
