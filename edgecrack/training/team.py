"""The processes that train one model together, as `torchrun` starts them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import safetensors.torch
import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class Team:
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
def joined_team(device: torch.device) -> Iterator[Team]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(device)
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
