"""The processes that train one model together, as `torchrun` starts them."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, distributed
from torch.nn import functional
from torch.overrides import TorchFunctionMode


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """The leader alone validates, writes files and speaks."""
        return self.rank == 0

    def own_part(self, batch_size: int) -> slice:
        share = batch_size // self.size
        return slice(self.rank * share, (self.rank + 1) * share)

    def total(self, own: Tensor) -> Tensor:
        """Summed over the processes, with a gradient that is right once theirs are averaged."""
        everyones: Tensor = own if self.size == 1 else _Total.apply(own)
        return everyones

    def from_leader(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """What the leader passes, in every process. Other computers do not see its disk."""
        packed = safetensors.torch.save({name: _as_tensor(each) for name, each in files.items()})
        length = torch.tensor(len(packed), device=self.device)
        distributed.broadcast(length, 0)
        message = _as_tensor(packed if self.leads else bytes(int(length))).to(self.device)
        distributed.broadcast(message, 0)
        received = safetensors.torch.load(message.cpu().numpy().tobytes())
        return {name: each.numpy().tobytes() for name, each in received.items()}


class _Total(torch.autograd.Function):
    """Each process's part feeds every process's loss, so the gradients are summed too."""

    @staticmethod
    def forward(ctx: object, own: Tensor) -> Tensor:
        return _summed(own)

    @staticmethod
    def backward(ctx: object, *gradients: Tensor) -> Tensor:
        return _summed(*gradients)


def _summed(own: Tensor) -> Tensor:
    everyones = own.clone(memory_format=torch.contiguous_format)
    distributed.all_reduce(everyones)
    return everyones


@contextmanager
def init_process_group(device: torch.device) -> Iterator[ProcessGroup]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield ProcessGroup(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)


# BatchNorm over the batch of a whole team, so that several processes train as one would. PyTorch's
# SyncBatchNorm needs CUDA, and converting to it drops the activation that timm keeps inside its
# norms. Replacing the function instead serves every device and every such module.

_ALL_BUT_CHANNELS = (0, 2, 3)


class SyncBatchNorm(TorchFunctionMode):
    """A context for the forward pass. Every process must bring a batch of the same shape."""

    def __init__(self, team: ProcessGroup) -> None:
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
