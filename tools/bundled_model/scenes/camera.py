"""The effects of light, weather, lens, sensor and encoder on a scene."""

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size, image_size
from tools.bundled_model.scenes.canvas import Array, Canvas, Label, Rng, View, blur, ramp, stroke

MIN_CONTRAST = 0.9
"""The least contrast of a visible crack, in standard deviations of the texture around it."""


def simulate_camera(image: Array, label: Array, rng: Rng) -> tuple[Array, Array]:
    """The image as a camera would record it, and its label.

    A rendered crack that is no longer visible is relabelled as unknown, so that the model does not
    learn to guess. All other cracks get `Label.CRACK`.
    """
    canvas = Canvas.from_image(image, label, View(image_size(image), np.eye(3)))
    image = _degrade(canvas, rng)
    if (crack := label == Label.CRACK).any():
        label = np.where(crack & ~_is_visible(image, crack), np.uint8(Label.UNKNOWN), label)
    return image, np.where(label == Label.REAL_CRACK, np.uint8(Label.CRACK), label)


def _is_visible(image: Array, crack: Array) -> Array:
    grey, inside = blur(image[..., 1].astype(np.float32), 0.9), crack.astype(np.float32)
    outside = 1 - cv2.dilate(inside, np.ones((3, 3), np.uint8))
    coarse = image.shape[1] // 4, image.shape[0] // 4

    def nearby(values: Array) -> Array:
        return blur(cv2.resize(values, coarse, interpolation=cv2.INTER_AREA), 4)

    around = nearby(outside) + 1e-3
    level = nearby(grey * outside) / around
    depth = cv2.resize(level, image_size(image)) - grey
    grain = nearby(np.abs(depth) * outside) / around * 1.25 + 2.5
    within = nearby(inside) + 1e-3
    # A crack that is pale in places and dark in others shows by its spread, not by its mean.
    spread = 1.25 * nearby(np.abs(depth) * inside) / within - 0.75 * grain
    contrast = np.maximum(np.abs(nearby(depth * inside)) / within, spread)
    return cv2.resize(contrast / grain, image_size(image)) > MIN_CONTRAST


def birds_eye_view(canvas: Canvas, rng: Rng) -> Canvas:
    """The road as a survey sees it: filmed at a low angle, and stretched back to its true shape."""
    (width, height), across = canvas.size, rng.log_uniform(0.8, 2.5)
    along = across * rng.log_uniform(1.5, 6)
    # The streaks point at the camera, so they lean at the sides of the lane.
    lean = rng.normal(0, 0.2)
    shear = np.array([[1, lean, -lean * height / 2], [0, 1, 0]])
    image = cv2.warpAffine(canvas.to_rgb(), shear, canvas.size, None, 1, cv2.BORDER_REFLECT)
    filmed = round(width / across), round(height / along)
    image = _lens_blur(cv2.resize(image, filmed, interpolation=cv2.INTER_AREA), rng)
    image = _compress(image, ".webp", cv2.IMWRITE_WEBP_QUALITY, rng.uniform(40, 95))
    image, flags = cv2.resize(image, canvas.size), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    image = cv2.warpAffine(image, shear, canvas.size, None, flags, cv2.BORDER_REFLECT)
    # Much of a photograph's crack is lost too, so it needs the same check as a rendered one.
    label = np.where(canvas.label == Label.REAL_CRACK, np.uint8(Label.CRACK), canvas.label)
    sheared = np.arange(width) + lean * (np.arange(height)[:, None] - height / 2)
    label[(sheared < 0) | (sheared > width)] = Label.UNKNOWN  # These corners are mirror images.
    return Canvas.from_image(image, label, canvas.view)


def _degrade(canvas: Canvas, rng: Rng) -> Array:
    size = canvas.size
    canvas.planes *= np.exp(rng.uniform(0, 0.18) * rng.noise(size, 200))
    if rng.bernoulli(0.08):  # Wet: darker, and it mirrors the sky in streaks.
        sheen = ramp(rng.fractal_noise(size, 90, rng.log_uniform(0.2, 1)), 0, 2)
        canvas.planes *= rng.uniform(0.5, 0.8) * (1 + rng.uniform(0.3, 1.5) * sheen)
    if rng.bernoulli(0.05):  # A line-scan camera's lamps light the lane in bands.
        canvas.planes *= np.exp(0.12 * rng.noise(size, rng.log_uniform(8, 80), 100))
    if rng.bernoulli(0.12):  # Glare, haze or a dirty windscreen.
        veil = ramp(rng.noise(size, 250), -1.5, 1.5) * rng.uniform(0.15, 0.5)
        canvas.paint(veil, rng.colour(170, 255))
    image = _vary_exposure(_lens_blur(canvas.to_rgb(), rng), rng)
    if rng.bernoulli(0.35):
        grain = rng.log_uniform(1, 7) * rng.noise(size, float(rng.choice([1, 1, 1.6])))
        image = cv2.add(image, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
    if rng.bernoulli(0.25):  # A phone's sharpening.
        gain = rng.uniform(0.3, 1.3)
        image = cv2.addWeighted(image, 1 + gain, blur(image, rng.uniform(0.8, 2)), -gain, 0)
    if rng.bernoulli(0.1):  # WebP is one frame of a video codec, with its blocks and smoothing.
        return _compress(image, ".webp", cv2.IMWRITE_WEBP_QUALITY, rng.uniform(10, 70))
    if rng.bernoulli(0.5):
        return _compress(image, ".jpg", cv2.IMWRITE_JPEG_QUALITY, rng.uniform(30, 95))
    return image


def _lens_blur(image: Array, rng: Rng) -> Array:
    if rng.bernoulli(0.12):
        travel = rng.direction() * rng.uniform(1, 4)
        trail = stroke(Size(11, 11), [5 + np.stack([-travel, travel])], 1)
        return cv2.filter2D(image, -1, trail / trail.sum())
    if rng.bernoulli(0.08):
        return blur(image, rng.uniform(1, 2.2))
    return blur(image, rng.uniform(0.4, 0.9)) if rng.bernoulli(0.5) else image


def _vary_exposure(image: Array, rng: Rng) -> Array:
    gain = rng.colour(0.8, 1.2, 0.03)
    levels = gain * np.linspace(0, 1, 256)[:, None] ** rng.log_uniform(0.7, 1.4)
    if rng.bernoulli(0.1):
        levels *= rng.uniform(0.3, 0.6)
    if rng.bernoulli(0.45):
        middle = levels[round(float(image[::8, ::8].mean()))]
        levels = middle + (levels - middle) * rng.log_uniform(0.35, 1.6)
    image = cv2.LUT(image, (255 * levels).clip(0, 255).astype(np.uint8)[:, None])
    if rng.bernoulli(0.2):
        return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return image


def _compress(image: Array, suffix: str, setting: int, quality: float) -> Array:
    _, file = cv2.imencode(suffix, image, [setting, int(quality)])
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR))
