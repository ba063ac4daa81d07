"""Shadows, which are a survey's commonest false positives, and hide the cracks that they cross."""

import numpy as np

from tools.bundled_model.scenes.canvas import (
    Array,
    Canvas,
    Rng,
    band_outline,
    blur,
    line,
    perpendicular,
    ramp,
    superellipse,
)


def add_shadow(canvas: Canvas, rng: Rng, *, of_trees: bool = False) -> None:
    """The shadow of a pole, a railing, wires, a vehicle, a person or a tree."""
    kinds = _TREES if of_trees else (*_TREES, _pole_shadow, _pole_shadow, _figure, _figure)
    shade = kinds[rng.integers(len(kinds))](canvas, rng)
    depth = rng.uniform(0.25, 0.8) if rng.bernoulli(0.6) else rng.uniform(0.65, 0.88)
    # The sky still lights a shadow, so it loses less blue.
    blueness = rng.uniform(0, 0.2)
    losses = depth * np.array([1, 1 - blueness / 4, 1 - blueness], np.float32)
    canvas.planes *= 1 - losses[:, None, None] * shade


def _pole_shadow(canvas: Canvas, rng: Rng) -> Array:
    """The shadow of a pole or a wire, or of the many posts of a railing."""
    middle, heading, width = canvas.view.random_point(rng), rng.direction(), rng.log_uniform(2, 40)
    offsets = width * rng.uniform(2, 6) * np.arange(rng.choice([1, 1, 12]))
    middles = middle + offsets[:, None] * perpendicular(heading)
    paths = line(middles, heading, 1100, rng.normal(0, 0.03))
    return blur(canvas.view.coverage(band_outline(paths, width)), rng.uniform(0.5, 3))


def _foliage_shadow(canvas: Canvas, rng: Rng) -> Array:
    stretch, edge = rng.log_uniform(1, 6), rng.uniform(-0.5, 1)
    crown = rng.noise(canvas.size, 110)
    leaves = rng.fractal_noise(canvas.size, rng.log_uniform(7, 40) / stretch**0.5, stretch)
    return ramp(crown + rng.uniform(0.4, 1.2) * leaves, edge, edge + rng.log_uniform(0.2, 1.2))


def _branches(canvas: Canvas, rng: Rng) -> Array:
    """Branches, bare or with clumps of leaves. Their soft, ragged bands resemble wide cracks."""
    size, heading, width = canvas.size, rng.direction(), rng.log_uniform(5, 30)
    root = canvas.view.random_point(rng) - 200 * heading
    outlines = _tree(rng, root, heading, length=rng.uniform(90, 260), width=width)
    wood = canvas.view.coverage(outlines[:: rng.integers(1, 4)])
    crown = blur(wood, rng.log_uniform(5, 25))
    crown *= rng.bernoulli(0.7) * ramp(rng.noise(size, 120), -1, 1) / (float(crown.max()) + 1e-3)
    leaves = crown * (1 + 0.5 * rng.fractal_noise(size, rng.log_uniform(10, 50)))
    shade = np.maximum(wood * rng.uniform(0.5, 1), ramp(leaves, 0.15, rng.uniform(0.3, 0.8)))
    return blur(shade, rng.log_uniform(1, 6))


def _dapples(canvas: Canvas, rng: Rng) -> Array:
    """Each gap in a crown casts an image of the sun. Dark seams are left between those discs."""
    radius_px, size = rng.log_uniform(4, 22), canvas.size
    count = round(rng.uniform(0.3, 2) * size.width * size.height / (12 * radius_px**2))
    disc = superellipse(np.zeros(2), (radius_px, radius_px * rng.uniform(1, 2)), rng.uniform(0, 3))
    middles = canvas.view.project(rng.uniform(0, size, (2, count, 1, 2)), to_ground=True)
    light = sum(canvas.view.coverage(disc[::2] + layer) for layer in middles) * rng.uniform(0.5, 1)
    light = blur(light + ramp(rng.noise(size, 130), 0.2, 1), radius_px * rng.uniform(0.1, 0.4))
    return np.asarray(1 - light.clip(0, 1))


def _figure(canvas: Canvas, rng: Rng) -> Array:
    """A vehicle, or whoever holds the camera. Near the ground, a shadow's edges are hard."""
    middle, reach = canvas.view.random_point(rng, 0.1), rng.log_uniform(30, 150)
    limbs = [
        superellipse(middle + rng.normal(0, 0.6 * reach, 2), radii, *rng.uniform(0.1, (3, 1)))
        for radii in reach * np.exp(rng.uniform((-0.7, -2.8), (0.7, 0), (rng.integers(1, 7), 2)))
    ]
    return blur(canvas.view.coverage(limbs), rng.log_uniform(0.5, 3))


def _tree(rng: Rng, root: Array, heading: Array, *, length: float, width: float) -> list[Array]:
    """The outlines of a bare tree. Unlike cracks, its branches are smooth and taper evenly."""
    path = line(root, heading, 2 * length, rng.normal(0, 0.06))[16::2]
    outlines = [band_outline(path, np.linspace(width, 0.6 * width, len(path)))]
    if length > 45:
        for start, turn in ((-1, 0.4), (-1, -0.4), (rng.integers(3, 7), rng.normal(0, 0.8))):
            onward = heading + rng.normal(turn, 0.2) * perpendicular(heading)
            shorter = length * rng.uniform(0.4, 0.7)
            outlines += _tree(
                rng, path[start], onward / np.hypot(*onward), length=shorter, width=0.55 * width
            )
    return outlines


_TREES = (_foliage_shadow, _branches, _branches, _branches, _dapples)
