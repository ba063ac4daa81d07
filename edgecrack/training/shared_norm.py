"""BatchNorm over the batch of a whole team, so that several processes train as one would.

PyTorch's SyncBatchNorm needs CUDA, and converting to it drops the activation that timm keeps
inside its norms. Replacing the function instead serves every device and every such module.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from edgecrack.training.team import Team

_ALL_BUT_CHANNELS = (0, 2, 3)


class SharedBatchNorm(TorchFunctionMode):
    """A context for the forward pass. Every process must bring a batch of the same shape."""

    def __init__(self, team: Team) -> None:
        super().__init__()
        self._team = team

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is functional.batch_norm and kwargs["training"] and args[0].dim() == 4:
            return self._normalise(*args, **kwargs)
        return func(*args, **(kwargs or {}))

    def _normalise(
        self,
        batch: Tensor,
        running_mean: Tensor,
        running_var: Tensor,
        *,
        weight: Tensor,
        bias: Tensor,
        training: bool,
        momentum: float,
        eps: float,
    ) -> Tensor:
        values, count = batch.float(), self._team.size * batch.numel() // batch.shape[1]
        mean = self._team.total(values.sum(_ALL_BUT_CHANNELS)) / count
        centred = values - mean[:, None, None]
        squares = self._team.total(centred.square().sum(_ALL_BUT_CHANNELS))
        with torch.no_grad():
            running_mean.lerp_(mean, momentum)
            running_var.lerp_(squares / (count - 1), momentum)
        gain = weight * torch.rsqrt(squares / count + eps)
        return (centred * gain[:, None, None] + bias[:, None, None]).to(batch.dtype)
