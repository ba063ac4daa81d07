"""The PyTorch engines.

`TorchEngine` is eager FP32 on the CPU: the parity reference, and the engine of a model that is not
yet exported. `TorchCudaEngine` runs `FrameToMask`, which keeps the whole way from a raw frame to
its mask on the GPU.
"""

import copy
import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edgecrack.models import Network
from edgecrack_runtime.arrays import Floats, RgbImage, Size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import NOT_FINITE, NotFiniteError, Prediction
from edgecrack_runtime.engines.pooled import PooledEngine
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import SQUARE_CUBIC, box_factor, to_logit
from edgecrack_runtime.yuv import Picture, YuvFormat, to_rgb

log = logging.getLogger(__name__)

CUDA_SLOTS = 4


class TorchEngine(PooledEngine):
    def __init__(self, network: Network, card: Card) -> None:
        # One frame at a time: torch's thread count belongs to the whole process.
        super().__init__(card, slots=1)
        self._network = network.eval()

    def logits(self, image: Floats) -> Floats:
        # Contiguous, because GroupNorm's channels-last kernel sums less exactly.
        batch = torch.from_numpy(image).permute(2, 0, 1)[None].contiguous()
        with torch.inference_mode():
            logits: Floats = self._network(batch)[0, 0].numpy()
        return logits


@dataclass(frozen=True)
class _Captured:
    """A CUDA graph of the upload, the network and the download, between two pinned buffers."""

    graph: torch.cuda.CUDAGraph
    frame: Tensor
    mask: Tensor


@dataclass
class _Slot:
    stream: torch.cuda.Stream
    captured: _Captured | None = None


@contextmanager
def _report_gpu_errors() -> Iterator[None]:
    """Reports errors such as too little memory, or a GPU that this PyTorch has no kernels for."""
    try:
        yield
    except RuntimeError as error:
        first_line = str(error).partition("\n")[0]
        raise EdgecrackError(f"PyTorch failed on the GPU: {first_line}") from error


class TorchCudaEngine:
    """Each frame in flight has a stream, which replays a CUDA graph for the prepared size."""

    @_report_gpu_errors()
    def __init__(self, network: Network, card: Card, precision: str, streaming: bool) -> None:
        self.slots = CUDA_SLOTS if streaming else 1
        self._preprocessing = card.preprocessing
        self._reserved_before = torch.cuda.memory_reserved()
        dtype = torch.float16 if precision == "fp16" else torch.float32
        self._frame_to_mask = FrameToMask(network, card, dtype).cuda()
        torch.cuda.synchronize()
        self._free = deque(_Slot(torch.cuda.Stream()) for _ in range(self.slots))
        self._in_flight: deque[tuple[_Slot, Tensor, float, float]] = deque()

    def __enter__(self) -> "TorchCudaEngine":
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(RuntimeError):  # After a fault every call fails, and would hide the first.
            torch.cuda.synchronize()
            self._free.clear()
            self._in_flight.clear()
            torch.cuda.empty_cache()

    def prepare(self, frame_size: Size, yuv: YuvFormat | None = None) -> None:
        blank = self._host_input(np.zeros((frame_size.height, frame_size.width, 3), np.uint8))
        try:
            for slot in self._free:
                slot.captured = self._capture(blank, slot.stream)
        except RuntimeError as error:
            log.info(f"Running without CUDA graphs: {str(error).splitlines()[0]}")

    @_report_gpu_errors()
    def submit(self, frame: Picture) -> None:
        started_s = time.perf_counter()
        frame = self._host_input(to_rgb(frame))
        slot = self._free.popleft()
        with torch.cuda.stream(slot.stream):
            if slot.captured and slot.captured.frame.shape == frame.shape:
                np.copyto(slot.captured.frame.numpy(), frame)
                slot.captured.graph.replay()
                mask = slot.captured.mask
            else:
                with torch.no_grad(), _without_tf32(autotune=False):
                    on_device = torch.tensor(frame, device="cuda")
                    mask = self._frame_to_mask(on_device).to("cpu", non_blocking=True)
        self._in_flight.append((slot, mask, started_s, time.perf_counter()))

    @_report_gpu_errors()
    def collect(self) -> Prediction:
        slot, mask, started_s, submitted_s = self._in_flight.popleft()
        slot.stream.synchronize()
        self._free.append(slot)
        levels = mask.numpy()
        if levels.max() == NOT_FINITE:
            raise NotFiniteError
        stages_ms = {
            "preprocess": 1000 * (submitted_s - started_s),
            "inference": 1000 * (time.perf_counter() - submitted_s),
        }
        return Prediction(levels == 1, stages_ms)

    @_report_gpu_errors()
    def logits(self, image: Floats) -> Floats:
        batch = torch.tensor(image, device="cuda")[None].permute(0, 3, 1, 2)
        with torch.no_grad(), _without_tf32(autotune=False):
            return self._frame_to_mask.logits(batch)[0, 0].cpu().numpy()

    def gpu_memory_mb(self) -> float:
        return (torch.cuda.memory_reserved() - self._reserved_before) / 1e6

    def _host_input(self, frame: RgbImage) -> RgbImage:
        """The papers' bicubic resize has no exact match on the GPU, so it is done on the CPU."""
        if self._preprocessing.resize == SQUARE_CUBIC:
            return self._preprocessing.apply(frame).astype(np.uint8)
        return np.ascontiguousarray(frame)

    def _capture(self, blank: RgbImage, stream: torch.cuda.Stream) -> _Captured:
        frame = torch.from_numpy(blank).pin_memory()
        graph = torch.cuda.CUDAGraph()
        # A capture that fails does not put back the thread's stream, so this does.
        with torch.no_grad(), _without_tf32(autotune=True), torch.cuda.stream(stream):
            # cuDNN chooses kernels and allocates on first use, which a capture forbids.
            mask = self._frame_to_mask(frame.cuda()).cpu().pin_memory()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                mask.copy_(self._frame_to_mask(frame.cuda(non_blocking=True)), non_blocking=True)
        return _Captured(graph, frame, mask)


class FrameToMask(nn.Module):
    """Turns an H×W×3 uint8 frame into an h×w uint8 mask: 0 road, 1 crack, or NOT_FINITE."""

    def __init__(self, network: Network, card: Card, dtype: torch.dtype) -> None:
        super().__init__()
        self._card, self._dtype = card, dtype
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        body = self.network.body
        norms = {
            name: ChannelsLastGroupNorm(module)
            for name, module in body.named_modules()
            if isinstance(module, nn.GroupNorm)
        }
        self.network.to(dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        for name, norm in norms.items():
            body.set_submodule(name, norm)

    def logits(self, image: Tensor) -> Tensor:
        """The logits of a preprocessed 1×3×H×W image."""
        logits: Tensor = self.network(image.to(self._dtype)).float()
        return logits

    def forward(self, frame: Tensor) -> Tensor:
        frame_size = Size(frame.shape[1], frame.shape[0])
        size = self._card.preprocessing.input_size(frame_size)
        image = frame[None].permute(0, 3, 1, 2).float()
        if (factor := box_factor(frame_size, size)) > 1:
            image = functional.avg_pool2d(image, factor)
            # As OpenCV rounds: halves go up in a 2×2 box, and to the even level in larger ones.
            image = (image + 0.5).floor() if factor == 2 else image.round()
        if image.shape[2:] != size[::-1]:
            image = functional.interpolate(image, size[::-1], mode="bilinear")
        logits = functional.interpolate(self.logits(image), size[::-1], mode="bilinear")[0, 0]
        crack = (logits > to_logit(self._card.threshold)).to(torch.uint8)
        return crack.masked_fill(~logits.isfinite(), NOT_FINITE)


class ChannelsLastGroupNorm(nn.Module):
    """GroupNorm for one channels-last frame, summed in FP32.

    PyTorch's CUDA kernel copies the tensor to another layout and gives each group to one block
    of threads, which leaves nearly all of a GPU idle at batch 1.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, norm: nn.GroupNorm) -> None:
        super().__init__()
        self.eps = norm.eps
        for name in ("weight", "bias"):
            self.register_buffer(name, getattr(norm, name).detach().view(norm.num_groups, -1))

    def forward(self, features: Tensor) -> Tensor:
        by_pixel = features.permute(0, 2, 3, 1)
        grouped = by_pixel.reshape(len(features), -1, *self.weight.shape)
        variance, mean = torch.var_mean(grouped.float(), (1, 3), correction=0, keepdim=True)
        scale = (variance + self.eps).rsqrt() * self.weight
        shift = torch.addcmul(self.bias, mean, scale, value=-1)
        normalised = torch.addcmul(shift, grouped, scale, out=torch.empty_like(grouped))
        return normalised.view(by_pixel.shape).permute(0, 3, 1, 2)


def _without_tf32(autotune: bool) -> AbstractContextManager[None]:
    """By default cuDNN computes FP32 in TF32, which has the mantissa of FP16."""
    flags: AbstractContextManager[None] = torch.backends.cudnn.flags(
        enabled=True, benchmark=autotune, allow_tf32=False
    )
    return flags
