"""Where training runs: the device, its precision, and the process group under `torchrun`."""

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

from edgecrack_runtime.errors import EdgecrackError

_ALL_BUT_CHANNELS = (0, 2, 3)


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name not in ("cpu", "cuda"):
        raise EdgecrackError(f"The device {name!r} is not known. Choose auto, cpu or cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise EdgecrackError("PyTorch finds no CUDA device. Pass --device cpu.")
    return torch.device(name)


def autocast_dtype(device: torch.device, mixed: bool) -> torch.dtype:
    """Mixed precision needs tensor cores. On a CPU it slows RIFT-E, even with BF16."""
    major = torch.cuda.get_device_capability(device)[0] if mixed and device.type == "cuda" else 0
    return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32


@contextmanager
def deterministic() -> Iterator[None]:
    """Uses deterministic kernels, and restores the caller's random state afterwards."""
    before = torch.are_deterministic_algorithms_enabled()
    warned_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=True)
    # That mode would also fill every new tensor with NaN, a pass over memory that nothing reads.
    filling: Any = torch.utils.deterministic
    filled, filling.fill_uninitialized_memory = filling.fill_uninitialized_memory, False
    gpus = [torch.cuda.current_device()] if torch.cuda.is_available() else []
    try:
        with torch.random.fork_rng(devices=gpus):
            yield
    finally:
        torch.use_deterministic_algorithms(before, warn_only=warned_only)
        filling.fill_uninitialized_memory = filled


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among those that train one model. By default it is the only one."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Only rank 0 validates, writes files and logs."""
        return self.rank == 0

    def shard(self, batch_size: int) -> slice:
        """This rank's part of a batch."""
        per_rank = batch_size // self.world_size
        return slice(self.rank * per_rank, (self.rank + 1) * per_rank)

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """The sum over all ranks. Its gradient is correct once DDP has averaged the ranks'."""
        total: Tensor = tensor if self.world_size == 1 else _AllReduce.apply(tensor)
        return total

    def broadcast_files(self, files: Mapping[str, bytes]) -> dict[str, bytes]:
        """Returns rank 0's `files` on every rank, since other computers cannot read its disk.

        Unlike `broadcast_object_list`, this unpickles nothing that came over the network.
        """
        packed = safetensors.torch.save({name: _as_tensor(each) for name, each in files.items()})
        length = torch.tensor(len(packed), device=self.device)
        distributed.broadcast(length, 0)
        message = _as_tensor(packed if self.is_main else bytes(int(length))).to(self.device)
        distributed.broadcast(message, 0)
        received = safetensors.torch.load(message.cpu().numpy().tobytes())
        return {name: each.numpy().tobytes() for name, each in received.items()}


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


class SyncBatchNorm(TorchFunctionMode):
    """A context for the forward pass, in which BatchNorm uses the statistics of all ranks.

    Every rank must bring a batch of the same shape. PyTorch's own SyncBatchNorm needs CUDA, and
    converting to it drops the activation that timm keeps inside its norms. Replacing the function
    works on every device and for every such module.
    """

    def __init__(self, group: ProcessGroup) -> None:
        super().__init__()
        self._group = group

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
        values, count = batch.float(), self._group.world_size * batch.numel() // batch.shape[1]
        mean = self._group.all_reduce(values.sum(_ALL_BUT_CHANNELS)) / count
        centred = values - mean[:, None, None]
        squares = self._group.all_reduce(centred.square().sum(_ALL_BUT_CHANNELS))
        with torch.no_grad():
            running_mean.lerp_(mean, momentum)
            running_var.lerp_(squares / (count - 1), momentum)
        gain = weight * torch.rsqrt(squares / count + eps)
        return (centred * gain[:, None, None] + bias[:, None, None]).to(batch.dtype)


class _AllReduce(torch.autograd.Function):
    """Each rank's part feeds every rank's loss, so the gradients are summed too.

    PyTorch has deprecated its own differentiable all-reduce, in `torch.distributed.nn`.
    """

    @staticmethod
    def forward(ctx: object, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(ctx: object, *gradients: Tensor) -> Tensor:
        return _AllReduce.forward(ctx, *gradients)


def _as_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
