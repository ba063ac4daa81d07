from functools import lru_cache

import cv2
import numpy as np
import pytest

from edgecrack.synthetic.filming import Mount
from edgecrack_runtime.arrays import Size


@pytest.fixture
def drives(tool):
    return tool("survey.drives")


class Lane:
    """Quick to film. Each 10 m has a crack along from 2 to 6 m, and one of 2 m across at 8."""

    texel_m = 0.0125
    mount = Mount(Size(256, 192), 2.0, 90, 77.32)
    """It sees 3.2 m across and 2.4 m along."""

    @staticmethod
    @lru_cache(8)
    def _ten_metres(number):
        stones = np.random.default_rng(number + 100).normal(0, 60, (800, 480))
        grey = (200 + cv2.GaussianBlur(stones, (0, 0), 1)).clip(150, 255).astype(np.uint8)
        grey[160:480, 179:181] = grey[639:641, 160:320] = 0
        return np.dstack([grey] * 3)

    def rows(self, first, end):
        parts = [self._ten_metres(n) for n in range(first // 800, (end - 1) // 800 + 1)]
        return np.concatenate(parts)[first % 800 :][: end - first]


@pytest.fixture
def lane():
    return Lane()


@pytest.fixture
def drive(drives, lane, tmp_path):
    """Films the lane so that chainage 0 is its start, and `length_m` the end of what is seen."""

    def filmed(length_m=30, step_m=0.8, keep=lambda pose: True, name="drive", stop_s=0, **options):
        poses = drives.poses(1.2, length_m - 1.2, step_m, 10, stop_s, sway=0)
        kept = list(filter(keep, poses))
        video = drives.film(
            tmp_path / f"{name}.mp4", lane.rows, lane.texel_m, lane.mount, kept, **options
        )
        return video, poses

    return filmed
