"""The PyTorch engines.

`TorchEngine` is eager FP32 on the CPU: the parity reference, and the engine of a model that is not
yet exported. `TorchCudaEngine` runs `FrameToMask`, which keeps the whole way from a raw frame to
its mask on the GPU.
"""

import copy
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from edgecrack.models import Network
from edgecrack_runtime.arrays import Floats, Size, image_size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines import NOT_FINITE, NotFiniteError, Prediction
from edgecrack_runtime.engines.pooled import PooledEngine
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.preprocess import SQUARE_CUBIC, Preprocessing, box_factor, to_logit
from edgecrack_runtime.yuv import Picture, YuvFormat, YuvImage, to_rgb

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
    """A CUDA graph of the upload, the network and the download, between pinned buffers."""

    replay: Callable[[], None]
    inputs: list[Tensor]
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
        width, height = frame_size
        blank: Picture = np.zeros((height, width, 3), np.uint8)
        if yuv:
            dtype = np.uint8 if yuv.bits == 8 else np.uint16
            chroma = np.zeros(((height + 1) // 2, (width + 1) // 2, 2), dtype)
            planes = [chroma] if yuv.interleaved else [chroma[..., 0], chroma[..., 1]]
            blank = YuvImage((np.zeros((height, width), dtype), *planes))
        arrays = host_inputs(blank, self._preprocessing)
        try:
            for slot in self._free:
                slot.captured = self._capture(arrays, slot.stream)
        except RuntimeError as error:
            log.info(f"Running without CUDA graphs: {str(error).splitlines()[0]}")

    @_report_gpu_errors()
    def submit(self, frame: Picture) -> None:
        started_s = time.perf_counter()
        arrays = host_inputs(frame, self._preprocessing)
        slot = self._free.popleft()
        with torch.cuda.stream(slot.stream):
            kinds = [(array.shape, array.itemsize) for array in arrays]
            if slot.captured and [(x.shape, x.itemsize) for x in slot.captured.inputs] == kinds:
                for pinned, array in zip(slot.captured.inputs, arrays, strict=True):
                    np.copyto(pinned.numpy(), array)
                slot.captured.replay()
                mask = slot.captured.mask
            else:
                with torch.no_grad(), _without_tf32(autotune=False):
                    inputs = [torch.tensor(np.ascontiguousarray(a), device="cuda") for a in arrays]
                    mask = self._frame_to_mask(*inputs).to("cpu", non_blocking=True)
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

    def _capture(self, arrays: Sequence[NDArray[Any]], stream: torch.cuda.Stream) -> _Captured:
        inputs = [torch.tensor(np.ascontiguousarray(each)).pin_memory() for each in arrays]

        def predict() -> Tensor:
            levels: Tensor = self._frame_to_mask(*(x.cuda(non_blocking=True) for x in inputs))
            return levels

        # A capture that fails does not put back the thread's stream, so this does.
        with torch.no_grad(), _without_tf32(autotune=True), torch.cuda.stream(stream):
            # cuDNN chooses kernels and allocates on first use, which a capture forbids.
            mask = predict().cpu().pin_memory()
            replay = _capture_graph(lambda: mask.copy_(predict(), non_blocking=True), stream)
        return _Captured(replay, inputs, mask)


def _capture_graph(work: Callable[[], object], stream: torch.cuda.Stream) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        work()
    return graph.replay


def host_inputs(frame: Picture, preprocessing: Preprocessing) -> Sequence[NDArray[Any]]:
    """What `FrameToMask` takes: an RGB image, or the planes and then their matrix."""
    if preprocessing.resize == SQUARE_CUBIC:  # The papers' resize has no exact match on the GPU.
        return [preprocessing.apply(frame).astype(np.uint8)]
    if isinstance(frame, YuvImage) and preprocessing.resizes_planes(image_size(frame)):
        # Few of torch's operators take uint16, and ten bits fit into int16.
        planes = (each if each.itemsize == 1 else each.view(np.int16) for each in frame.planes)
        return [*planes, frame.to_rgb_matrix]
    return [to_rgb(frame)]


class FrameToMask(nn.Module):
    """Turns a frame's `host_inputs` into an h×w uint8 mask: 0 road, 1 crack, or NOT_FINITE."""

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

    def preprocess(self, *inputs: Tensor) -> Tensor:
        """Computes what `Preprocessing.apply` computes on the CPU, as 1×3×H×W."""
        size = self._card.preprocessing.input_size(image_size(inputs[0]))
        if len(inputs) == 1:
            return _resize_box_bilinear(inputs[0], size)
        *planes, matrix = inputs
        yuv = torch.cat([_resize_box_bilinear(plane, size) for plane in planes], 1)
        # Not a matrix product, which may be computed in TF32.
        rgb = (yuv[0].permute(1, 2, 0)[..., None, :] * matrix[:, :3]).sum(-1) + matrix[:, 3]
        return rgb.clamp(0, 255)[None].permute(0, 3, 1, 2)

    def forward(self, *inputs: Tensor) -> Tensor:
        image = self.preprocess(*inputs)
        logits = functional.interpolate(self.logits(image), image.shape[2:], mode="bilinear")[0, 0]
        crack = (logits > to_logit(self._card.threshold)).to(torch.uint8)
        return crack.masked_fill(~logits.isfinite(), NOT_FINITE)


def _resize_box_bilinear(pixels: Tensor, size: Size) -> Tensor:
    """From H×W or H×W×C to 1×C×h×w."""
    image: Tensor = torch.atleast_3d(pixels)[None].permute(0, 3, 1, 2).float()
    if (factor := box_factor(image_size(pixels), size)) > 1:
        image = functional.avg_pool2d(image, factor)
        # As OpenCV rounds: halves go up in a 2×2 box, and to the even level in larger ones.
        image = (image + 0.5).floor() if factor == 2 else image.round()
    if image.shape[2:] != size[::-1]:
        image = functional.interpolate(image, size[::-1], mode="bilinear")
    return image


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
