"""Random crack shapes on the ground, as batches of outlines."""

import numpy as np
from numpy.random import Generator

from edgecrack.synthetic.camera import Points


def centrelines(outlines: Points) -> Points:
    """An outline runs up one side of a crack and back down the other."""
    return (outlines + outlines[:, ::-1])[:, : outlines.shape[1] // 2] / 2


def branching(
    rng: Generator, start_m: Points, end_m: Points, width_m: float, step_m: float, branches: int
) -> list[Points]:
    """One crack with side branches, and short strands that leave it and join it again."""
    trunk = _crack_outlines(rng, start_m[None], end_m[None], width_m, step_m, tapers=(True, True))
    if not branches:
        return [trunk]
    path_m = centrelines(trunk)[0]
    forks = rng.integers(len(path_m) // 8, len(path_m) * 3 // 4, (2, branches))
    dx_m, dy_m = end_m - start_m
    turns = rng.choice([-1, 1], branches) * rng.uniform(0.4, 1.3, branches)
    angles = np.arctan2(dy_m, dx_m) + turns
    reach_m = np.hypot(dx_m, dy_m) * rng.uniform(0.06, 0.28, (branches, 1))
    roots_m, strand_starts_m = path_m[forks]
    tips_m = roots_m + reach_m * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    joins = forks[1] + rng.integers(1, len(path_m) // 8 + 2, branches)
    twigs = _crack_outlines(rng, roots_m, tips_m, 0.45 * width_m, step_m, tapers=(False, True))
    strands = _crack_outlines(rng, strand_starts_m, path_m[joins], 0.3 * width_m, step_m)
    return [trunk, twigs, strands]


def alligator(
    rng: Generator, centre_m: Points, radii_m: Points, cell_m: float, width_m: float, step_m: float
) -> list[Points]:
    """Alligator cracking: a net of cells that thins out towards the rim of an ellipse."""
    half_columns, half_rows = np.ceil(radii_m / cell_m * (1.6, 1)).astype(int) + 1
    row, column = np.mgrid[-half_rows : half_rows + 1, -half_columns : half_columns + 1]
    # In a jittered brick pattern three cracks meet at each corner, as they do in asphalt.
    rises = (row + column) % 2 == 0
    nodes = np.stack([column / 1.6, row + 0.2 * rises], axis=-1)
    nodes_m = cell_m * (nodes + rng.uniform(-0.3, 0.3, nodes.shape))
    starts_m = np.concatenate([nodes_m[:, :-1].reshape(-1, 2), nodes_m[:-1][rises[:-1]]])
    ends_m = np.concatenate([nodes_m[:, 1:].reshape(-1, 2), nodes_m[1:][rises[:-1]]])
    rim = np.linalg.norm((starts_m + ends_m) / 2 / radii_m, axis=1)
    kept = (rim < rng.uniform(0.75, 1.1, len(rim))) & (rng.random(len(rim)) < 0.9)
    kept[rim.argmin()] = True
    starts_m, ends_m = centre_m + starts_m[kept], centre_m + ends_m[kept]
    return [_crack_outlines(rng, starts_m, ends_m, width_m, step_m)]


def _crack_outlines(
    rng: Generator,
    starts_m: Points,
    ends_m: Points,
    width_m: float,
    step_m: float,
    *,
    tapers: tuple[bool, bool] = (False, False),
) -> Points:
    """Midpoint displacement: nearly straight over metres, jagged at the scale of the aggregate."""
    paths_m = np.stack([starts_m, ends_m], axis=1)
    log_width = rng.normal(0, 0.25, (len(paths_m), 2, 1))
    length_m = np.linalg.norm(ends_m - starts_m, axis=1).mean()
    jaggedness = rng.uniform(0.1, 0.18)
    while paths_m.shape[1] < 9 or length_m > 1.4 * step_m:
        roughness = jaggedness * min(1, 8 * step_m / length_m) ** 0.25
        across_m = np.diff(paths_m, axis=1)[..., ::-1] * (1, -1)
        shape = (*across_m.shape[:2], 1)
        paths_m = _subdivide(paths_m, across_m * rng.normal(0, roughness, shape).clip(-0.4, 0.4))
        log_width = _subdivide(log_width, rng.normal(0, 0.26, shape))
        length_m /= 2

    count = paths_m.shape[1]
    index = np.arange(count)
    half_m = width_m / 2 * np.exp(log_width.clip(-1.5, 0.55))
    for tapered, from_tip in zip(tapers, (index, index[::-1]), strict=True):
        if tapered:
            half_m *= np.minimum(1, 4 * from_tip / count)[:, None] ** 0.7
    # A tangent over several points keeps the two sides from crossing at sharp corners.
    along_m = paths_m[:, np.minimum(index + 3, count - 1)] - paths_m[:, np.maximum(index - 3, 0)]
    normals = along_m[..., ::-1] * (1, -1) / (np.linalg.norm(along_m, axis=2)[..., None] + 1e-9)
    left_m, right_m = normals * half_m * rng.uniform(0.4, 1.4, (2, *half_m.shape))
    return np.concatenate([paths_m + left_m, (paths_m - right_m)[:, ::-1]], axis=1)


def _subdivide(values: Points, offsets: Points) -> Points:
    finer = np.repeat(values, 2, axis=1)[:, :-1]
    finer[:, 1::2] = (values[:, :-1] + values[:, 1:]) / 2 + offsets
    return finer
