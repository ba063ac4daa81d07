"""What light, weather, lens, sensor and encoder do to a picture."""

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size, size_of
from tools.bundled_model.scenes.canvas import Canvas, Is, View, stroke
from tools.bundled_model.scenes.chance import Array, Chance, blur, ramp

FAINTEST = 0.8
"""A crack's contrast, in spreads of the grain around it, below which nobody could follow it."""


def photograph(picture: Array, label: Array, chance: Chance) -> tuple[Array, Array]:
    """A crack that is lost on the way becomes unknown: a model must not learn to guess."""
    canvas = Canvas.of(picture, label, View(size_of(picture), np.eye(3)))
    image = _develop(canvas, chance)
    if (crack := label == Is.CRACK).any():
        label = np.where(crack & ~_stands_out(image, crack), np.uint8(Is.UNKNOWN), label)
    return image, label


def _stands_out(image: Array, crack: Array) -> Array:
    grey, inside = blur(image[..., 1].astype(np.float32), 0.9), crack.astype(np.float32)
    outside = 1 - cv2.dilate(inside, np.ones((3, 3), np.uint8))
    coarse = image.shape[1] // 4, image.shape[0] // 4

    def nearby(values: Array) -> Array:
        return blur(cv2.resize(values, coarse, interpolation=cv2.INTER_AREA), 4)

    around = nearby(outside) + 1e-3
    level = nearby(grey * outside) / around
    depth = cv2.resize(level, size_of(image)) - grey
    grain = nearby(np.abs(depth) * outside) / around * 1.25 + 1
    contrast = nearby(depth * inside) / (nearby(inside) + 1e-3)
    return cv2.resize(contrast / grain, size_of(image)) > FAINTEST


def _develop(canvas: Canvas, chance: Chance) -> Array:
    size = canvas.size
    canvas.planes *= np.exp(chance.uniform(0, 0.18) * chance.field(size, 200))
    if chance.odds(0.08):  # Wet: darker, and it mirrors the sky in streaks.
        canvas.planes *= chance.uniform(0.5, 0.8)
        sheen = ramp(chance.clouds(size, 90, chance.scale(0.2, 1)), 0, 2) * chance.uniform(0.3, 1.5)
        canvas.planes *= 1 + sheen
    if chance.odds(0.12):  # Glare, haze or a dirty windscreen.
        veil = ramp(chance.field(size, 250), -1.5, 1.5) * chance.uniform(0.15, 0.5)
        canvas.paint(veil, chance.colour(170, 255))
    image = _expose(_lens(canvas.picture(), chance), chance)
    if chance.odds(0.5):
        grain = chance.scale(1, 7) * chance.field(size, float(chance.choice([1, 1, 1.6])))
        image = cv2.add(image, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
    if chance.odds(0.25):  # A phone's sharpening.
        gain = chance.uniform(0.3, 1.3)
        image = cv2.addWeighted(image, 1 + gain, blur(image, chance.uniform(0.8, 2)), -gain, 0)
    if chance.odds(0.1):  # WebP is one frame of a video codec, with its blocks and smoothing.
        return _compressed(image, ".webp", cv2.IMWRITE_WEBP_QUALITY, chance.uniform(10, 70))
    if chance.odds(0.5):
        return _compressed(image, ".jpg", cv2.IMWRITE_JPEG_QUALITY, chance.uniform(30, 95))
    return image


def _lens(image: Array, chance: Chance) -> Array:
    if chance.odds(0.12):
        travel = chance.heading() * chance.uniform(1, 4)
        trail = stroke(Size(11, 11), [5 + np.stack([-travel, travel])], 1)
        return cv2.filter2D(image, -1, trail / trail.sum())
    if chance.odds(0.08):
        return blur(image, chance.uniform(1, 2.2))
    return blur(image, chance.uniform(0.4, 0.9)) if chance.odds(0.5) else image


def _expose(image: Array, chance: Chance) -> Array:
    levels = np.linspace(0, 1, 256)[:, None] ** chance.scale(0.7, 1.4) * chance.colour(
        0.8, 1.2, 0.03
    )
    if chance.odds(0.05):
        levels *= chance.uniform(0.3, 0.6)
    if chance.odds(0.3):
        middle = levels[round(float(image[::8, ::8].mean()))]
        levels = middle + (levels - middle) * chance.scale(0.55, 1.6)
    image = cv2.LUT(image, (255 * levels).clip(0, 255).astype(np.uint8)[:, None])
    if chance.odds(0.08):
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return image


def _compressed(image: Array, suffix: str, setting: int, quality: float) -> Array:
    _, file = cv2.imencode(suffix, image, [setting, int(quality)])
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))
