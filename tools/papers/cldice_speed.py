"""Time edgecrack's clDice loss against the paper's Algorithm 1, forward and backward, at k = 30.

    python -m tools.papers.cldice_speed --data DIR

The two alternate on one batch of the dataset's masks, at 256×256. Quote the ratio, not the times.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import max_pool2d, relu

from edgecrack.data.dataset import open_dataset
from edgecrack.data.samples import preprocess_label
from edgecrack.training.losses import Loss
from edgecrack.training.settings import TrainingSettings
from edgecrack_runtime.preprocess import SQUARE_CUBIC, Preprocessing

ITERATIONS = TrainingSettings.cldice_iterations


def cldice_loss(p: Tensor, g: Tensor, iterations: int, epsilon: float = 1e-6) -> Tensor:
    """The paper's Algorithm 1, line for line. The tests also compare edgecrack's loss with it."""
    s_p, s_g = soft_skeleton(p, iterations), soft_skeleton(g, iterations)
    t_p = (s_p * g).sum() / (s_p.sum() + epsilon)
    t_g = (s_g * p).sum() / (s_g.sum() + epsilon)
    return 1 - 2 * t_p * t_g / (t_p + t_g + epsilon)


def soft_erode(image: Tensor) -> Tensor:
    p1 = -max_pool2d(-image, (3, 1), 1, (1, 0))
    p2 = -max_pool2d(-image, (1, 3), 1, (0, 1))
    return torch.min(p1, p2)


def soft_open(image: Tensor) -> Tensor:
    return max_pool2d(soft_erode(image), (3, 3), 1, (1, 1))


def soft_skeleton(image: Tensor, iterations: int) -> Tensor:
    skeleton = relu(image - soft_open(image))
    for _ in range(iterations):
        image = soft_erode(image)
        delta = relu(image - soft_open(image))
        skeleton = skeleton + relu(delta - skeleton * delta)
    return skeleton


def time_loss(loss: Callable[[Tensor, Tensor], Tensor], logits: Tensor, target: Tensor) -> float:
    started_s = time.perf_counter()
    loss(logits.clone().requires_grad_().sigmoid(), target).backward()
    return time.perf_counter() - started_s


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
@click.option("--batch-size", default=8, show_default=True)
@click.option("--rounds", default=7, show_default=True)
def main(data: Path, batch_size: int, rounds: int) -> None:
    square = Preprocessing(256, SQUARE_CUBIC)
    samples = open_dataset(data, seed=0).train[:batch_size]
    labels = np.stack([preprocess_label(sample.read()[1], square) for sample in samples])
    target = torch.from_numpy(labels)[:, None].float()
    torch.manual_seed(0)
    logits = 10 * functional.avg_pool2d(target, 5, 1, 2) - 4 + torch.randn_like(target)
    losses = partial(cldice_loss, iterations=ITERATIONS), Loss(TrainingSettings()).cldice
    times = [[time_loss(loss, logits, target) for loss in losses] for _ in range(rounds + 1)][1:]
    literal_s, ours_s = map(statistics.median, zip(*times, strict=True))
    ratios = sorted(literal / ours for literal, ours in times)
    click.echo(
        f"Algorithm 1 {1000 * literal_s:.0f} ms, ours {1000 * ours_s:.0f} ms: "
        f"{statistics.median(ratios):.1f} times as fast ({ratios[0]:.1f} to {ratios[-1]:.1f})"
    )


if __name__ == "__main__":
    main()
