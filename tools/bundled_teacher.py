"""What the first round's network sees in a photograph, given a second look."""

import torch
from torch.nn import functional

from edgecrack.models import Network
from edgecrack_runtime.arrays import RgbImage
from scenes.chance import Array

ZOOMS = {True: (1, 1.5), False: (0.75, 1.25)}
"""A road's cracks are hairlines, and a wall's are often wide."""


@torch.inference_mode()
def opinion(teacher: Network, image: RgbImage, is_a_road: bool) -> Array:
    """Each pixel's probability of crack: the mean of two sizes, each mirrored and not."""
    plain = torch.tensor(image, device=teacher.mean.device).permute(2, 0, 1).float()
    pair, views = torch.stack([plain, plain.flip(2)]), []
    for zoom in ZOOMS[is_a_road]:
        size = [32 * round(zoom * side / 32) for side in image.shape[:2]]
        logits = teacher(functional.interpolate(pair, size, mode="bilinear", antialias=True))
        ((seen,), (mirrored,)) = functional.interpolate(logits, image.shape[:2], mode="bilinear")
        views += [seen, mirrored.flip(1)]
    return torch.stack(views).sigmoid().mean(dim=0).cpu().numpy()
