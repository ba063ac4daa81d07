"""The device that training runs on, its precision, and deterministic kernels."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from edgecrack_runtime.errors import EdgecrackError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name not in ("cpu", "cuda"):
        raise EdgecrackError(f"The device {name!r} is not known. Choose auto, cpu or cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise EdgecrackError("PyTorch finds no CUDA device. Pass --device cpu.")
    return torch.device(name)


def compute_type(device: torch.device, mixed: bool) -> torch.dtype:
    """The autocast dtype. Mixed precision is slower on a CPU, even with BF16 instructions."""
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
