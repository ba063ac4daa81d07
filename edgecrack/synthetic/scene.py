"""Puts ground, grain, paint and cracks together into a picture and its mask."""

from collections.abc import Sequence

import cv2
import numpy as np

from edgecrack.synthetic.camera import Camera, Points
from edgecrack.synthetic.ground import ROAD_EDGES_M, Ground, Look, lane_paint
from edgecrack.synthetic.texture import Grain
from edgecrack_runtime.arrays import Mask, RgbImage

_MARGIN_M = 0.1


class Scene:
    def __init__(self, camera: Camera, look: Look, ground: Ground) -> None:
        self._camera, self._look, self._ground = camera, look, ground
        self._grain = Grain(camera, look.material, look.grain_texel_m, ROAD_EDGES_M)

    def photograph(self, cracks_m: Sequence[Points], travel_m: float) -> tuple[RgbImage, Mask]:
        """The view after the camera has moved `travel_m` along the road."""
        camera, look = self._camera, self._look
        near_m = camera.low_m[1] + travel_m - _MARGIN_M
        far_m = camera.high_m[1] + travel_m + _MARGIN_M
        grain = self._grain.at(travel_m)
        gained = cv2.addWeighted(grain, look.grain_gain, grain, 0, 128 * (1 - look.grain_gain))
        colour = self._view(self._ground.colour, near_m, far_m, travel_m)
        controls = self._view(self._ground.controls, near_m, far_m, travel_m).reshape(-1, 3)
        image = np.asarray(cv2.multiply(colour, gained, scale=1 / 128), np.uint8)
        pixels, relief = image.reshape(-1, 3), grain.reshape(-1, 3)[:, 1:2]

        paint = camera.coverage(line - (0, travel_m) for line in lane_paint(near_m, far_m))
        at = np.flatnonzero(paint > 0)
        light, wear, _ = np.hsplit(controls[at] / np.float32(255), 3)
        height = relief[at] / np.float32(128) - 1
        opacity = (1.25 - 1.2 * wear + 2.5 * height).clip(0, 0.95) * paint.reshape(-1, 1)[at] / 255
        coat = np.array(look.paint, np.float32) * light * (1 + 0.2 * height)
        pixels[at] = (pixels[at] * (1 - opacity) + coat * opacity).clip(0, 255)

        gap = camera.coverage(
            batch_m - (0, travel_m)
            for batch_m in cracks_m
            if batch_m[..., 1].min() < far_m and batch_m[..., 1].max() > near_m
        )
        # Damp and dirt darken the banks a little.
        banks = cv2.blur(gap, (max(3, max(camera.size) // 110 | 1),) * 2)
        at = np.flatnonzero(banks > 0)
        depth = gap.reshape(-1, 1)[at] / np.float32(255)
        rubble = (2.2 - 1.2 * relief[at] / np.float32(128)).clip(0.7, 1.25)
        darkness = (controls[at, 2:] / np.float32(255) * rubble).clip(0, 0.92)
        shade = (1 - depth * darkness) * (1 - banks.reshape(-1, 1)[at] * np.float32(0.18 / 255))
        pixels[at] = pixels[at] * shade
        return image, gap >= 112

    def _view(self, layer: RgbImage, near_m: float, far_m: float, travel_m: float) -> RgbImage:
        (left_m, start_m), texel_m = self._ground.low_m, self._ground.texel_m
        rows = np.arange((near_m - start_m) // texel_m, (far_m - start_m) // texel_m + 2, dtype=int)
        top_m = start_m + rows[0] * texel_m - travel_m
        to_texels = np.array([[1, 0, -left_m], [0, 1, -top_m], [0, 0, texel_m]])
        view = cv2.warpPerspective(
            layer[rows % len(layer)],
            to_texels @ self._camera.to_ground,
            self._camera.size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return np.asarray(view, np.uint8)
