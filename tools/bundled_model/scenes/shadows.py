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
from tools.bundled_model.scenes.surroundings import tree_outlines


def add_shadow(canvas: Canvas, rng: Rng, *, of_trees: bool = False) -> None:
    """The shadow of a pole, a railing, wires, a vehicle, a person or a tree."""
    kinds = _TREES if of_trees else (*_TREES, _pole_shadow, _wire_shadow, _block_shadow, _figure)
    shade = kinds[rng.integers(len(kinds))](canvas, rng)
    depth = rng.uniform(0.25, 0.8) if rng.bernoulli(0.6) else rng.uniform(0.65, 0.88)
    # The sky still lights a shadow, so it loses less blue.
    blueness = rng.uniform(0, 0.2)
    losses = depth * np.array([1, 1 - blueness / 4, 1 - blueness], np.float32)
    canvas.planes *= 1 - losses[:, None, None] * shade


def _pole_shadow(canvas: Canvas, rng: Rng) -> Array:
    """The shadow of one pole, or of the many posts of a railing."""
    middle, heading, width = canvas.view.random_point(rng), rng.direction(), rng.log_uniform(3, 40)
    offsets = width * rng.uniform(2, 6) * np.arange(rng.choice([1, 1, 12]))
    paths = [line(middle + each * perpendicular(heading), heading, 900) for each in offsets]
    return blur(canvas.view.coverage(band_outline(np.array(paths), width)), rng.uniform(0.5, 3))


def _wire_shadow(canvas: Canvas, rng: Rng) -> Array:
    middle, heading, bend = canvas.view.random_point(rng), rng.direction(), rng.normal(0, 0.06)
    paths = [line(middle + rng.normal(0, 25, 2), heading, 1200, bend) for _ in rng.repeats(1, 4)]
    width = rng.log_uniform(1.5, 6)
    return blur(canvas.view.coverage(band_outline(np.array(paths), width)), rng.uniform(0.6, 2.2))


def _foliage_shadow(canvas: Canvas, rng: Rng) -> Array:
    stretch, edge = rng.log_uniform(1, 6), rng.uniform(-0.5, 1)
    crown = rng.noise(canvas.size, 110)
    leaves = rng.fractal_noise(canvas.size, rng.log_uniform(7, 40) / stretch**0.5, stretch)
    return ramp(crown + rng.uniform(0.4, 1.2) * leaves, edge, edge + rng.log_uniform(0.2, 1.2))


def _tree_shadow(canvas: Canvas, rng: Rng) -> Array:
    heading, width = rng.direction(), rng.log_uniform(7, 35)
    root = canvas.view.random_point(rng) - 200 * heading
    outlines = tree_outlines(rng, root, heading, length=rng.uniform(110, 200), width=width)
    tree = canvas.view.coverage(outlines)
    return blur(tree, rng.uniform(1.2, 3))


def _block_shadow(canvas: Canvas, rng: Rng) -> Array:
    radii = rng.log_uniform(30, 300), rng.log_uniform(30, 300)
    middle = canvas.view.random_point(rng, 0.2)
    outline = superellipse(middle, radii, rng.uniform(0, 3), rng.log_uniform(0.1, 1))
    return blur(canvas.view.coverage([outline]), rng.log_uniform(0.6, 6))


def _leafy_branches(canvas: Canvas, rng: Rng) -> Array:
    """Branches with clumps of leaves along them. Their soft, ragged bands resemble wide cracks."""
    size, heading, width = canvas.size, rng.direction(), rng.log_uniform(5, 30)
    root = canvas.view.random_point(rng) - 200 * heading
    outlines = tree_outlines(rng, root, heading, length=rng.uniform(90, 260), width=width)
    wood = canvas.view.coverage(outlines[:: rng.integers(1, 4)])
    crown = blur(wood, rng.log_uniform(5, 25))
    crown *= ramp(rng.noise(size, 120), -1, 1) / (float(crown.max()) + 1e-3)
    leaves = crown * (1 + 0.5 * rng.fractal_noise(size, rng.log_uniform(10, 50)))
    shade = np.maximum(wood * rng.uniform(0.5, 1), ramp(leaves, 0.15, rng.uniform(0.3, 0.8)))
    return blur(shade, rng.log_uniform(1, 6))


def _dapples(canvas: Canvas, rng: Rng) -> Array:
    """Each gap in a crown casts an image of the sun. Dark seams are left between those discs."""
    radius_px, size = rng.log_uniform(4, 22), canvas.size
    count = round(rng.uniform(0.3, 2) * size.width * size.height / (12 * radius_px**2))
    disc = superellipse(np.zeros(2), (radius_px, radius_px * rng.uniform(1, 2)), rng.uniform(0, 3))
    middles = canvas.view.unproject(rng.uniform(0, size, (2, count, 1, 2)))
    light = sum(canvas.view.coverage(disc[::2] + layer) for layer in middles) * rng.uniform(0.5, 1)
    light = blur(light + ramp(rng.noise(size, 130), 0.2, 1), radius_px * rng.uniform(0.1, 0.4))
    return np.asarray(1 - light.clip(0, 1))


def _figure(canvas: Canvas, rng: Rng) -> Array:
    """Whoever holds the camera. Things so near the ground cast shadows with hard edges."""
    middle, reach = canvas.view.random_point(rng, 0.1), rng.log_uniform(30, 150)
    limbs = [
        superellipse(
            middle + rng.normal(0, 0.6 * reach, 2),
            (reach * rng.uniform(0.5, 1.5), reach * rng.log_uniform(0.06, 0.6)),
            rng.uniform(0, 3),
        )
        for _ in rng.repeats(2, 6)
    ]
    return blur(canvas.view.coverage(limbs), rng.log_uniform(0.5, 2))


_TREES = (_foliage_shadow, _tree_shadow, _leafy_branches, _leafy_branches, _dapples)
