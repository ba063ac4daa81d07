"""The kinds of scene, and what is drawn in each. The tables at the end give their probabilities."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import cv2
import numpy as np

from edgecrack_runtime.arrays import Size
from tools.bundled_model.scenes import distractors, surroundings
from tools.bundled_model.scenes.camera import birds_eye_view
from tools.bundled_model.scenes.canvas import Array, Canvas, Label, Rng, View, blur
from tools.bundled_model.scenes.cracks import add_cracks, add_hairline
from tools.bundled_model.scenes.photographs import Library, erase_cracks, paste_cracks
from tools.bundled_model.scenes.shadows import add_shadow
from tools.bundled_model.scenes.surfaces import render_surface, render_texture

Option = TypeVar("Option")


def compose_scene(
    rng: Rng, size: Size, library: Library | None = None, photo_share: float = 0
) -> tuple[Array, Array]:
    """An RGB image and each pixel's `Label`. Without a library, the scene is wholly rendered."""
    if library and rng.bernoulli(photo_share):
        canvas = _photograph(rng, size, library)
    elif library and rng.bernoulli(PHOTO_PROBABILITY):
        canvas = _weighted_choice(rng, PHOTO_SCENES)(rng, size, library)
    else:
        canvas = _weighted_choice(rng, RENDERED_SCENES)(rng, size)
    return canvas.to_rgb(), canvas.label


def motorway_scene(rng: Rng, size: Size) -> Canvas:
    """A dashcam's view to the horizon, in which everything is small."""
    horizon_px, horizon_row = size.height * rng.uniform((0.1, 0.1), (0.4, 0.6))
    view = View.from_camera(
        size,
        squash=horizon_px / rng.uniform(300, 700),
        horizon_px=horizon_px,
        yaw=rng.normal(0, 0.4),
    )
    lowered = np.array([[1, 0, 0], [0, 1, horizon_row + horizon_px - size.height / 2], [0, 0, 1]])
    canvas = _bare_pavement(rng, View(size, lowered @ view.to_image))
    for _ in rng.repeats(0, 3):
        distractors.lane_lines(canvas, rng)
    _add_cracks_and_distractors(canvas, rng, clutter=0.6, cracked=0.35)
    for _ in rng.repeats(0, 2):
        surroundings.add_verge(canvas, rng)
    surroundings.add_landscape(canvas, rng, horizon_row)
    if rng.bernoulli(0.15):
        surroundings.add_near_vehicle(canvas, rng)
    return canvas


def _close_up(rng: Rng, size: Size, library: Library | None = None) -> Canvas:
    """A close-up with the softness of a digital zoom, which makes a crack look like a shadow."""
    zoom = rng.log_uniform(1.8, 4)
    part = Size(round(size.width / zoom), round(size.height / zoom))
    if library:
        kinds = {_pasted_crack: 0.3, _wall_photo: 0.45, _coarse_close_up: 0.25}
        small = _weighted_choice(rng, kinds)(rng, part, library)
    else:
        small = (_downward_view if rng.bernoulli(0.6) else _blemished_road)(rng, part)
    if rng.bernoulli(0.22):  # Enlarged, a brush's furrows are as wide as cracks.
        distractors.brushing(small, rng)
    label = cv2.resize(small.label, size, interpolation=cv2.INTER_NEAREST_EXACT)
    image = cv2.resize(small.to_rgb(), size, interpolation=cv2.INTER_CUBIC)
    return Canvas.from_image(image, cv2.medianBlur(label, 5), _overhead_view(rng, size))


def _wall_photo(rng: Rng, size: Size, library: Library) -> Canvas:
    around = _weighted_choice(rng, {Label.REAL_CRACK: 0.5, Label.HARD_NEGATIVE: 0.15, None: 0.35})
    zoom = rng.uniform(2, 4.5) if rng.bernoulli(0.3) else None
    canvas = library.walls.random_crop(rng, size, around, zoom)
    if rng.bernoulli(0.35):  # Give the wall the texture of asphalt.
        grain = render_texture(rng, canvas.view) - 1
        canvas.planes *= (1 + rng.uniform(0.3, 0.9) * grain) * rng.uniform(0.5, 1)
    _add_blemishes(canvas, rng, 0.35)
    _add_cracks_and_distractors(canvas, rng, clutter=0.4, cracked=0.15)
    return canvas


def _road_photo(rng: Rng, size: Size, library: Library) -> Canvas:
    canvas = library.roads.random_crop(rng, size)
    _add_blemishes(canvas, rng, 0.35)
    _add_cracks_and_distractors(canvas, rng, clutter=0.5, cracked=0.6)
    return canvas


def _photograph(rng: Rng, size: Size, library: Library) -> Canvas:
    """A crop with its own cracks and no others."""
    shares = {library.crack_sc: 0.34, library.roads: 0.44, library.sut: 0.08, library.walls: 0.14}
    around = _weighted_choice(rng, {Label.REAL_CRACK: 0.6, Label.HARD_NEGATIVE: 0.2, None: 0.2})
    stack = _weighted_choice(rng, shares)
    if stack is library.roads and rng.bernoulli(0.3):
        around = Label.HARD_NEGATIVE
    canvas = stack.random_crop(rng, size, around)
    if rng.bernoulli(0.1):
        _weighted_choice(rng, OVER_PHOTOGRAPHS)(canvas, rng)
    if rng.bernoulli(0.25):
        add_shadow(canvas, rng)
    return canvas


def _real_asphalt(rng: Rng, size: Size, library: Library, zoom: float | None = None) -> Canvas:
    """Real pavement without its cracks."""
    stack = _weighted_choice(rng, {library.crack_sc: 0.55, library.sut: 0.45})
    canvas = stack.random_crop(rng, size, zoom=zoom)
    erase_cracks(canvas, rng)
    return canvas


def _asphalt_photo(rng: Rng, size: Size, library: Library) -> Canvas:
    canvas = _real_asphalt(rng, size, library)
    _add_blemishes(canvas, rng, 0.3)
    _add_cracks_and_distractors(canvas, rng, clutter=0.8, cracked=0.65, wide=0.15)
    return canvas


def _coarse_close_up(rng: Rng, size: Size, library: Library) -> Canvas:
    """A phone held near coarse asphalt. Stones are ten pixels and more, and cracks are wider."""
    zoom, kind = rng.log_uniform(1.8, 4.5), rng.random()
    if kind < 0.4:
        stack = _weighted_choice(rng, {library.crack_sc: 0.55, library.sut: 0.45})
        canvas = stack.random_crop(rng, size, Label.REAL_CRACK, zoom)
    elif kind < 0.7:
        canvas = _real_asphalt(rng, size, library, zoom)
    else:
        canvas = _bare_pavement(rng, _overhead_view(rng, size), coarse=1)
    if kind < 0.7:  # Give the enlarged photograph back its contrast and its fine detail.
        grain = canvas.planes[1] / (blur(canvas.planes[1], 4 * zoom) + 1)
        canvas.planes *= grain.clip(0.3, 1.6) ** rng.uniform(0, 1)
        canvas.planes *= 1 + rng.uniform(0, 0.8) * (render_texture(rng, canvas.view) - 1)
    _add_cracks_and_distractors(canvas, rng, clutter=0.4, cracked=0.8 * (kind > 0.4), wide=0.9)
    return canvas


def _survey_strip(rng: Rng, size: Size, library: Library) -> Canvas:
    """At the 5 or 6 mm a pixel of a survey, cracks are narrow, and broad dark bands are shadows."""
    if rng.bernoulli(0.2):  # Real shadows, and the edges of real patches.
        crop = library.roads.random_crop(rng, size, Label.HARD_NEGATIVE, rng.uniform(0.9, 2))
        return birds_eye_view(crop, rng)
    kind = rng.random()
    if kind < 0.25:
        stack = _weighted_choice(rng, {library.crack_sc: 0.5, library.roads: 0.5})
        canvas = stack.random_crop(rng, size, Label.REAL_CRACK, rng.uniform(0.6, 1.2))
    elif kind < 0.55:
        canvas = _real_asphalt(rng, size, library, rng.uniform(0.5, 1))
    else:
        canvas = _bare_pavement(rng, View.from_camera(size, yaw=rng.normal(0, 0.05)), coarse=0)
        canvas.planes *= rng.uniform(0.55, 1.1)
    if kind > 0.25 and rng.bernoulli(0.15):
        distractors.bridge_joint(canvas, rng)
    _add_blemishes(canvas, rng, 0.2)
    _add_cracks_and_distractors(canvas, rng, clutter=0.8, cracked=0.5 * (kind > 0.25), wide=0)
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        add_shadow(canvas, rng, of_trees=True)
    return birds_eye_view(canvas, rng)


def _pasted_crack(rng: Rng, size: Size, library: Library) -> Canvas:
    """The walls have the widest real cracks, so some of those are pasted onto road."""
    if rng.bernoulli(0.6):
        canvas = _real_asphalt(rng, size, library)
    else:
        canvas = _bare_pavement(rng, _overhead_view(rng, size))
    _add_blemishes(canvas, rng, 0.25)
    _add_cracks_and_distractors(canvas, rng, clutter=0.5, cracked=0)
    paste_cracks(library.walls.random_crop(rng, size, Label.REAL_CRACK), canvas, rng)
    return canvas


def _blemished_road(rng: Rng, size: Size) -> Canvas:
    canvas = _bare_pavement(rng, _overhead_view(rng, size))
    _add_blemishes(canvas, rng, 1)
    _add_cracks_and_distractors(canvas, rng, clutter=0.4, cracked=0.75)
    return canvas


def _smooth_slab(rng: Rng, size: Size) -> Canvas:
    """Hairlines where there is no grain, so that only their bends tell them from joints."""
    canvas = _bare_pavement(rng, _overhead_view(rng, size), coarse=0)
    plain = canvas.planes.mean(axis=(1, 2), keepdims=True)
    canvas.planes = plain + rng.uniform(0, 0.25) * (canvas.planes - plain)
    canvas.planes += rng.uniform(0, 8) * rng.noise(size, 1)
    _add_cracks_and_distractors(canvas, rng, clutter=0.4, cracked=0.3, wide=0)
    for _ in rng.repeats(1, 2):
        add_hairline(canvas, rng)
    return canvas


def _downward_view(rng: Rng, size: Size) -> Canvas:
    squash, horizon_px = (
        (1, np.inf)
        if rng.bernoulli(0.6)
        else (rng.uniform(0.5, 1), max(size) * rng.log_uniform(1.5, 6))
    )
    view = View.from_camera(size, squash=squash, horizon_px=horizon_px, yaw=rng.uniform(0, 6.3))
    canvas = _bare_pavement(rng, view)
    _add_cracks_and_distractors(canvas, rng, clutter=1, cracked=0.82)
    if rng.bernoulli(0.05):
        surroundings.add_verge(canvas, rng)
    if rng.bernoulli(0.06):
        surroundings.add_clutter(canvas, rng)
    return canvas


def _forward_view(rng: Rng, size: Size) -> Canvas:
    horizon_px, yaw = size.height * rng.log_uniform(0.1, 1), rng.normal(0, 0.2)
    squash = min(0.7, horizon_px / rng.uniform(300, 700))
    roll = rng.normal(0, 0.05)
    view = View.from_camera(size, squash=squash, horizon_px=horizon_px, yaw=yaw, roll=roll)
    canvas = _bare_pavement(rng, view)
    for _ in rng.repeats(0, 2):
        distractors.lane_lines(canvas, rng)
    _add_cracks_and_distractors(canvas, rng, clutter=1, cracked=0.55)
    for _ in rng.repeats(0, 2):
        surroundings.add_verge(canvas, rng)
    surroundings.add_background(canvas, rng)
    for add, probability in (
        (surroundings.add_near_vehicle, 0.35),
        (surroundings.add_clutter, 0.1),
        (surroundings.add_bonnet, 0.1),
    ):
        if rng.bernoulli(probability):
            add(canvas, rng)
    return canvas


def _weighted_choice(rng: Rng, weights: Mapping[Option, float]) -> Option:
    return list(weights)[rng.choice(len(weights), p=list(weights.values()))]


def _overhead_view(rng: Rng, size: Size) -> View:
    return View.from_camera(size, yaw=rng.uniform(0, 6.3))


def _bare_pavement(rng: Rng, view: View, coarse: float = 0.18) -> Canvas:
    label = np.full(view.size[::-1], Label.PAVEMENT, np.uint8)
    return Canvas(render_surface(rng, view, coarse), label, view)


def _add_blemishes(canvas: Canvas, rng: Rng, amount: float) -> None:
    for add, probability in distractors.BLEMISHES.items():
        if rng.bernoulli(amount * probability):
            add(canvas, rng)


def _add_cracks_and_distractors(
    canvas: Canvas, rng: Rng, *, clutter: float, cracked: float, wide: float = 0.24
) -> None:
    """`clutter` scales the distractors' probabilities. `cracked` is the probability of cracks."""
    # Paint or a patch would hide a photograph's own cracks, which would still be labelled.
    if (canvas.label == Label.REAL_CRACK).any():
        if rng.bernoulli(0.2):
            distractors.pits(canvas, rng)
    else:
        for add, probability in distractors.UNDER_CRACKS.items():
            if rng.bernoulli(clutter * probability):
                add(canvas, rng)
    if rng.bernoulli(cracked):
        for _ in range(1 + rng.bernoulli(0.12)):
            add_cracks(canvas, rng, wide=wide)
    for add, probability in (*distractors.OVER_CRACKS.items(), (add_shadow, 0.35)):
        if rng.bernoulli(clutter * probability):
            add(canvas, rng)


OVER_PHOTOGRAPHS = {
    distractors.stains: 0.3,
    distractors.wet_patches: 0.3,
    distractors.tyre_marks: 0.2,
    distractors.litter: 0.2,
}
PHOTO_PROBABILITY = 0.72
PHOTO_SCENES: dict[Callable[[Rng, Size, Library], Canvas], float] = {
    _wall_photo: 0.13,
    _road_photo: 0.07,
    _asphalt_photo: 0.14,
    _pasted_crack: 0.08,
    _coarse_close_up: 0.14,
    _close_up: 0.21,
    _survey_strip: 0.23,
}
RENDERED_SCENES: dict[Callable[[Rng, Size], Canvas], float] = {
    _downward_view: 0.16,
    _blemished_road: 0.1,
    _smooth_slab: 0.08,
    _close_up: 0.16,
    _forward_view: 0.14,
    motorway_scene: 0.36,
}
