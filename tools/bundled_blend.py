"""A weighted mean of the two rounds' weights (Wortsman and others, arXiv 2109.01903).

The second round finds far more of a road's fine cracks, and draws more on sound pavement. On
validation images the mean keeps much of the gain, with fewer false alarms than either round.
"""

from collections.abc import Iterable
from copy import deepcopy

import torch
from torch import Tensor

from bundled_learner import Shelf
from edgecrack.models import Network

SECOND_SHARE = 0.75
LOTS, BATCHES, BATCH_SIZE = 8, 90, 16


@torch.no_grad()
def blend(first: Network, second: Network, lots: Iterable[tuple[Tensor, Tensor]]) -> Network:
    """Its norms' statistics are not the mean of theirs, so they are measured anew on `lots`."""
    network, shelf = deepcopy(first).cpu().train(), Shelf(torch.device("cpu"))
    for weight, other in zip(network.parameters(), second.parameters(), strict=True):
        weight.lerp_(other.cpu(), SECOND_SHARE)
    for lot in lots:
        shelf.put(*lot)
    torch.manual_seed(0)
    for _ in range(BATCHES):
        network(shelf.draw(BATCH_SIZE)[0])
    return network.eval()
