"""The kinds of scene, and what is drawn in each. The table at the end gives their probabilities."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size
from tools.bundled_model.scenes import distractors, surroundings
from tools.bundled_model.scenes.camera import birds_eye_view
from tools.bundled_model.scenes.canvas import Array, Canvas, Label, Rng, View, blur
from tools.bundled_model.scenes.cracks import add_cracks, add_hairline
from tools.bundled_model.scenes.distractors import Distractor
from tools.bundled_model.scenes.photographs import Library, erase_cracks, paste_cracks
from tools.bundled_model.scenes.shadows import add_shadow
from tools.bundled_model.scenes.surfaces import render_surface, render_texture

Option = TypeVar("Option")


def compose_scene(
    rng: Rng, size: Size, library: Library | None = None, photo_share: float = 0
) -> tuple[Array, Array]:
    """An RGB image and each pixel's `Label`. Without a library, the scene is wholly rendered."""
    kind = _photograph if rng.bernoulli(photo_share) else _weighted_choice(rng, SCENES)
    canvas = kind(rng, size, library)
    return canvas.to_rgb(), canvas.label


def motorway_scene(rng: Rng, size: Size, library: Library | None = None) -> Canvas:
    """A dashcam's view, in which everything is small. Most reach the horizon."""
    horizon_px, horizon_row = size.height * rng.uniform((0.1, -0.15), (0.5, 0.6))
    squash = horizon_px / rng.uniform(300, 700)
    view = View.from_camera(size, squash=squash, horizon_px=horizon_px, yaw=rng.normal(0, 0.35))
    lowered = np.array([[1, 0, 0], [0, 1, horizon_row + horizon_px - size.height / 2], [0, 0, 1]])
    canvas = _bare_pavement(rng, View(size, lowered @ view.to_image))
    for _ in rng.repeats(0, 3):
        distractors.lane_lines(canvas, rng)
    _furnish(canvas, rng, clutter=0.7, cracked=0.4, wide=0)
    for _ in rng.repeats(0, 2):
        surroundings.add_verge(canvas, rng)
    surroundings.add_landscape(canvas, rng, horizon_row)
    if rng.bernoulli(0.25):
        surroundings.add_vehicle(canvas, rng, rng.uniform(0, 1.3, 2) * size, rng.uniform(20, 150))
    return canvas


def _photograph(rng: Rng, size: Size, library: Library | None) -> Canvas:
    """A crop with its own cracks and no others."""
    assert library
    shares = {library.crack_sc: 0.32, library.roads: 0.46, library.sut: 0.08, library.walls: 0.14}
    stack = _weighted_choice(rng, shares)
    around = _weighted_choice(rng, {Label.REAL_CRACK: 0.6, Label.HARD_NEGATIVE: 0.2, None: 0.2})
    if stack is library.roads and rng.bernoulli(0.3):
        around = Label.HARD_NEGATIVE
    canvas = stack.random_crop(rng, size, around)
    _add_some(canvas, rng, distractors.STAINING | distractors.ON_TOP, 0.1)
    if stack is library.roads and rng.bernoulli(0.2):
        distractors.ravelling(canvas, rng)
    if rng.bernoulli(0.25):
        add_shadow(canvas, rng)
    return canvas


def _from_above(rng: Rng, size: Size, library: Library | None) -> Canvas:
    """Any pavement or wall. The walls have the widest real cracks, so some are pasted onto road."""
    kind = rng.random()
    if library and kind < 0.28:
        around = _weighted_choice(rng, {Label.REAL_CRACK: 0.55, Label.HARD_NEGATIVE: 0.45})
        canvas = library.walls.random_crop(rng, size, around)
        if rng.bernoulli(0.35):  # Give the wall the texture of asphalt.
            grain = render_texture(rng, canvas.view) - 1
            canvas.planes *= (1 + rng.uniform(0.3, 0.9) * grain) * rng.uniform(0.5, 1)
        return _furnish(canvas, rng, clutter=0.5, cracked=0.15)
    if library and kind < 0.38:
        canvas = library.roads.random_crop(rng, size, None)
        return _furnish(canvas, rng, clutter=0.5, cracked=0.6, wide=0.05)
    canvas = _ground(rng, size, library)
    if library and kind < 0.56:
        _furnish(canvas, rng, clutter=0.5, cracked=0)
        paste_cracks(library.walls.random_crop(rng, size, Label.REAL_CRACK), canvas, rng)
        return canvas
    return _furnish(canvas, rng, clutter=1, cracked=0.72)


def _digital_zoom(rng: Rng, size: Size, library: Library | None) -> Canvas:
    """Its softness makes a crack look like a shadow."""
    zoom = rng.log_uniform(1.8, 4)
    part = Size(round(size.width / zoom), round(size.height / zoom))
    small = _weighted_choice(rng, {_from_above: 0.75, _coarse_close_up: 0.25})(rng, part, library)
    if not (small.label >= Label.UNKNOWN).any() and rng.bernoulli(0.5):
        add_cracks(small, rng, wide=0.8)
    if rng.bernoulli(0.22):  # Enlarged, a brush's furrows are as wide as cracks.
        distractors.brushing(small, rng)
    image = small.to_rgb()
    if rng.bernoulli(0.2):  # Out of focus.
        image = blur(image, rng.uniform(0.7, 1.6))
    label = cv2.resize(small.label, size, interpolation=cv2.INTER_NEAREST_EXACT)
    image = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
    return Canvas.from_image(image, cv2.medianBlur(label, 5), View.from_camera(size))


def _coarse_close_up(rng: Rng, size: Size, library: Library | None) -> Canvas:
    """A phone held near coarse asphalt. Stones are ten pixels and more, and cracks are wider."""
    zoom, own = rng.log_uniform(1.8, 4.5), rng.bernoulli(0.4)
    canvas = _ground(rng, size, library, zoom, with_cracks=own)
    # Give an enlarged photograph back its contrast and its fine detail.
    grain = canvas.planes[1] / (blur(canvas.planes[1], 4 * zoom) + 1)
    canvas.planes *= grain.clip(0.3, 1.6) ** rng.uniform(0, 0.9)
    canvas.planes *= 1 + rng.uniform(0, 0.7) * (render_texture(rng, canvas.view) - 1)
    return _furnish(canvas, rng, clutter=0.4, cracked=0 if library and own else 0.8, wide=0.9)


def _survey_strip(rng: Rng, size: Size, library: Library | None) -> Canvas:
    """At the 5 or 6 mm a pixel of a survey, cracks are narrow, and broad dark bands are shadows."""
    kind = rng.random()
    if library and kind < 0.25:  # Real shadows, the edges of real patches, and real cracks.
        around = Label.HARD_NEGATIVE if kind < 0.17 else Label.REAL_CRACK
        canvas = library.roads.random_crop(rng, size, around, rng.uniform(0.7, 2))
    else:
        canvas = _ground(rng, size, library, rng.uniform(0.5, 1.1), with_cracks=kind < 0.35)
        canvas.planes *= rng.uniform(0.6, 1.1)
        _furnish(canvas, rng, clutter=1, cracked=0.5 * (kind > 0.35), wide=0)
    for _ in range(rng.choice([0, 1, 1, 2]) * (kind > 0.12)):
        add_shadow(canvas, rng, of_trees=True)
    return birds_eye_view(canvas, rng)


def _smooth_slab(rng: Rng, size: Size, library: Library | None) -> Canvas:
    """Hairlines where there is no grain, so that only their bends tell them from joints."""
    canvas = _ground(rng, size, None)
    plain = canvas.planes.mean(axis=(1, 2), keepdims=True)
    canvas.planes = plain + rng.uniform(0, 0.25) * (canvas.planes - plain)
    canvas.planes += rng.uniform(0, 8) * rng.noise(size, 1)
    _furnish(canvas, rng, clutter=0.4, cracked=0.3, wide=0)
    for _ in rng.repeats(1, 2):
        add_hairline(canvas, rng)
    return canvas


def _ground(
    rng: Rng, size: Size, library: Library | None, zoom: float = 0, *, with_cracks: bool = False
) -> Canvas:
    """Real asphalt, with or without its own cracks, or else rendered pavement."""
    if library and (with_cracks or rng.bernoulli(0.5)):
        stack = _weighted_choice(rng, {library.crack_sc: 0.55, library.sut: 0.45})
        canvas = stack.random_crop(rng, size, Label.REAL_CRACK if with_cracks else None, zoom)
        if not with_cracks:
            erase_cracks(canvas, rng)
        return canvas
    view = View.from_camera(size, yaw=rng.uniform(0, 6.3))
    return _bare_pavement(rng, view, coarse=float(zoom > 1.5) if zoom else 0.18)


def _bare_pavement(rng: Rng, view: View, coarse: float = 0.18) -> Canvas:
    label = np.full(view.size[::-1], Label.PAVEMENT, np.uint8)
    return Canvas(render_surface(rng, view, coarse), label, view)


def _furnish(
    canvas: Canvas, rng: Rng, *, clutter: float, cracked: float, wide: float = 0.22
) -> Canvas:
    """`clutter` scales the distractors' probabilities. `cracked` is the probability of cracks."""
    if not (canvas.label == Label.REAL_CRACK).any():
        _add_some(canvas, rng, distractors.COVERING, clutter)
    _add_some(canvas, rng, distractors.STAINING, clutter)
    if rng.bernoulli(cracked):
        for _ in range(1 + rng.bernoulli(0.12)):
            add_cracks(canvas, rng, wide=wide)
    _add_some(canvas, rng, distractors.ON_TOP | {add_shadow: 0.35}, clutter)
    return canvas


def _add_some(canvas: Canvas, rng: Rng, kinds: Mapping[Distractor, float], amount: float) -> None:
    for add, probability in kinds.items():
        if rng.bernoulli(amount * probability):
            add(canvas, rng)


def _weighted_choice(rng: Rng, weights: Mapping[Option, float]) -> Option:
    return list(weights)[rng.choice(len(weights), p=list(weights.values()))]


SCENES: dict[Callable[[Rng, Size, Library | None], Canvas], float] = {
    _from_above: 0.31,
    _survey_strip: 0.22,
    _digital_zoom: 0.25,
    motorway_scene: 0.11,
    _coarse_close_up: 0.09,
    _smooth_slab: 0.02,
}
