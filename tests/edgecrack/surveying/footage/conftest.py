from datetime import datetime, timedelta, timezone
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
import pytest


class Camera:
    """Writes tiny videos of a road that moves on with the time of day, and whose frames show it."""

    noon = datetime(2026, 5, 31, 12, tzinfo=timezone.utc)
    noon_s = noon.timestamp()

    @staticmethod
    @cache
    def _road(view):
        stones = np.random.default_rng(view).normal(0, 1, (4000, 64))
        return (128 + 400 * cv2.GaussianBlur(stones, (0, 0), 3)).clip(0, 255).astype(np.uint8)

    def picture(self, number, view=0):
        return self._road(view)[number % 3900 :][:48]

    def film(self, name, at_s=0, seconds=2, *, stamp_s="start", rate=5, view=0, **more):
        """`at_s` and `stamp_s` count from noon. `frames` are numbered from the first."""
        path, tags = Path(name), more.get("tags", {})
        path.parent.mkdir(parents=True, exist_ok=True)
        if stamp_s is not None:
            stamp = self.noon + timedelta(seconds=at_s if stamp_s == "start" else stamp_s)
            tags = {"creation_time": f"{stamp:%Y-%m-%dT%H:%M:%SZ}"} | tags
        options = {"movflags": "use_metadata_tags"} if "tags" in more else {}
        with av.open(str(path), "w", options=options) as container:
            container.metadata.update(tags)
            settings = {"preset": "ultrafast", "qp": "18", "threads": "1"} | more.get("x264", {})
            stream = container.add_stream("libx264", rate, options=settings)
            stream.codec_context.width, stream.codec_context.height = size = more.get(
                "size", (64, 48)
            )
            for number in more.get("frames", range(round(seconds * rate))):
                moved = 0 if more.get("still") else round(at_s * rate) + number
                grey = cv2.resize(self.picture(moved, view), size)
                frame = av.VideoFrame.from_ndarray(grey, "gray")
                frame.pts, frame.time_base = number, Fraction(1, rate)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        return path


@pytest.fixture
def camera():
    return Camera()
