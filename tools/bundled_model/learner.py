"""A network that learns from a shelf of recent pictures.

Rendering is slow, and a shelf lets a picture be drawn more than once, far apart. A step is hundreds
of tiny kernels, so on a GPU it is one CUDA graph.
"""

from typing import Any

import torch
from torch import Tensor

from edgecrack.training.devices import compute_type
from edgecrack.training.distributed import ProcessGroup
from edgecrack.training.initialization import initial_state
from edgecrack.training.losses import UNKNOWN, Loss
from edgecrack.training.optimizer import Muon
from edgecrack.training.settings import TrainingSettings
from tools.bundled_model.scenes.lots import CROP, LOT, TARGET_STRIDE

LOTS_ON_A_SHELF = 96
STEPS_BEFORE_THE_GRAPH = 3
"""They let cuDNN choose its kernels, and the optimiser make its state."""


class Shelf:
    def __init__(self, device: torch.device) -> None:
        count, cells = LOTS_ON_A_SHELF * LOT, [side // TARGET_STRIDE for side in CROP[::-1]]
        self._pictures = torch.empty(count, *CROP[::-1], 3, dtype=torch.uint8, device=device)
        self._counts = torch.empty(count, *cells, dtype=torch.int8, device=device)
        self._filled, self._lots = torch.zeros((), dtype=torch.int64, device=device), 0
        self.device = device

    def put(self, pictures: Tensor, counts: Tensor) -> None:
        """In place of the oldest lot."""
        first = self._lots % LOTS_ON_A_SHELF * LOT
        self._pictures[first : first + LOT].copy_(pictures, non_blocking=True)
        self._counts[first : first + LOT].copy_(counts, non_blocking=True)
        self._lots += 1
        self._filled.fill_(min(self._lots, LOTS_ON_A_SHELF) * LOT)

    def draw(self, batch_size: int) -> tuple[Tensor, Tensor]:
        """Images and targets, mirrored and lit anew."""

        def around_one(spread: float, channels: int = 1) -> Tensor:
            return (spread * torch.randn(batch_size, 1, 1, channels, device=self.device)).exp()

        chosen = torch.randint(1 << 40, (batch_size,), device=self.device) % self._filled
        pictures, counts = self._pictures[chosen], self._counts[chosen]
        for each in pictures, counts:
            each[::2] = each[::2].flip(2)
        light = 255 * around_one(0.08) * around_one(0.025, 3)
        images = ((pictures / 255) ** around_one(0.1) * light).clamp(max=255)
        targets = torch.where(counts < 0, UNKNOWN, counts / TARGET_STRIDE**2)
        return images.permute(0, 3, 1, 2), targets[:, None]


class Learner:
    def __init__(self, settings: TrainingSettings, shelf: Shelf) -> None:
        self._settings, self._shelf, self._loss = settings, shelf, Loss(settings)
        self.network = initial_state(settings, ProcessGroup(shelf.device), resuming=False).network
        self._on_gpu = shelf.device.type == "cuda"
        self._mixed = compute_type(shelf.device, settings.mixed_precision) == torch.bfloat16
        self._rate, self.loss_sum = (torch.zeros((), device=shelf.device) for _ in range(2))
        self._optimizer = Muon(
            self.network, settings.weight_decay, lr=self._rate, capturable=self._on_gpu
        )
        self._graph: torch.cuda.CUDAGraph | None = None

    def step(self, learning_rate: float) -> None:
        self._rate.fill_(learning_rate)
        if not self._on_gpu:
            return self._step()
        self._graph = self._graph or self._captured()
        return self._graph.replay()

    def state(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimizer": self._optimizer.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        """Before the first step."""
        self.network.load_state_dict(state["network"])
        self._optimizer.load_state_dict(state["optimizer"])
        self._optimizer.param_groups[0].update(lr=self._rate, capturable=self._on_gpu)

    def _captured(self) -> torch.cuda.CUDAGraph:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(STEPS_BEFORE_THE_GRAPH):
                self._step()
        graph = torch.cuda.CUDAGraph()
        # The loader's thread pins memory meanwhile.
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._step()
        return graph

    def _step(self) -> None:
        images, targets = self._shelf.draw(self._settings.batch_size)
        with torch.autocast("cuda", torch.bfloat16, self._mixed, cache_enabled=False):
            logits = self.network(images)
        loss = self._loss(logits.float(), targets, TARGET_STRIDE)
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.loss_sum += loss.detach()
