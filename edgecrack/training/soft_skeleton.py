"""The differentiable skeleton of the clDice paper's Algorithm 1."""

import torch
from torch import Tensor
from torch.nn import functional


def soft_skeleton(maps: Tensor, iterations: int) -> Tensor:
    """Of N×1×H×W maps from 0 to 1. The algorithm's value and gradient, with less work.

    An opening's erosion is also the next step's, and is done once. Erosions work on the negated
    map, where they are plain max-pools.
    """
    # Pooling is vectorised over channels only, so the images stand in for them.
    negated = -maps.transpose(0, 1).contiguous(memory_format=torch.channels_last)
    current, skeleton = -negated, None
    for _ in range(iterations + 1):
        negated = torch.maximum(_max_pool(negated, 3, 1), _max_pool(negated, 1, 3))
        eroded = -negated
        ridge = functional.relu(current - _max_pool(eroded, 3, 3))
        skeleton = (
            ridge if skeleton is None else skeleton + functional.relu(ridge - skeleton * ridge)
        )
        current = eroded
        # A label's cracks are worn away in a few steps, and nothing is added after that.
        # To ask a GPU would make it wait, and could not be part of a CUDA graph.
        if maps.is_cpu and not maps.requires_grad and not current.any():
            break
    assert skeleton is not None
    return skeleton.transpose(0, 1)


def _max_pool(maps: Tensor, height: int, width: int) -> Tensor:
    return functional.max_pool2d(maps, (height, width), 1, (height // 2, width // 2))
