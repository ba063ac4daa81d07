"""Lets `TorchCudaEngine` run on the CPU. It shows a wrong shape or a stale buffer, and no race."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch


@contextmanager
def cuda_on_the_cpu():
    """Gives a list that grows with each replay of a graph."""
    replays, tensor = [], torch.tensor

    def capture(work, stream):
        return lambda: replays.append(work())

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("edgecrack.engines.pytorch._capture_graph", capture)
        patch.setattr(torch, "tensor", lambda data, device=None, **more: tensor(data, **more))
        for method in ("cuda", "pin_memory"):
            patch.setattr(torch.Tensor, method, lambda self, *_, **__: self.clone())
        patch.setattr(torch.cuda, "Stream", lambda: SimpleNamespace(synchronize=lambda: None))
        patch.setattr(torch.cuda, "stream", nullcontext)
        patch.setattr(torch.cuda, "synchronize", lambda: None)
        yield replays
