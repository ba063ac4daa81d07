"""Quantizes a graph to INT8, and leaves as few layers in floating point as parity allows.

It measures the activations' ranges and quantizes all layers. If that misses the target, it tries
other ranges. Then a sensitivity analysis ranks the layers, and the most sensitive go back to
floating point.
"""

import copy
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray

from edgecrack_calibration.placement import Dataflow
from edgecrack_calibration.qdq import LEVELS, quantize
from edgecrack_runtime.arrays import Floats, RgbImage
from edgecrack_runtime.engines.onnxruntime import open_session
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import Budget, Parity
from edgecrack_runtime.preprocess import Preprocessing
from edgecrack_runtime.progress import track

log = logging.getLogger(__name__)

TARGET_BUDGET = Budget(min_cldice=0.97, max_length_error=0.03)
"""Stricter than the gate: a model that only just passed would miss on the next video."""
MAX_FLOAT_SHARE = 0.75
"""Beyond this share of its layers, a file would be INT8 in name only."""
MAX_LAYER_GROUPS = 48
"""Each test runs every frame, so a deeper network is tested in groups of neighbouring layers."""
RANGE_FACTORS = (0.8, 0.64, 1.0)
"""Tried in order. Faint cracks need fine steps more than strong ones need their peaks."""
BINS = 2048

Score = Callable[[onnx.ModelProto, Budget], Parity]


@dataclass(frozen=True)
class QuantizedGraph:
    model: onnx.ModelProto
    float_layers: tuple[str, ...]
    """The most sensitive come first."""


def calibrate(
    model: onnx.ModelProto, frames: Sequence[RgbImage], preprocessing: Preprocessing, score: Score
) -> QuantizedGraph:
    flow = Dataflow(model)
    layers = flow.layers()
    measured = measure_ranges(model, flow.measured_tensors(), frames, preprocessing)
    means = measure_means(model, sorted(set(layers.values())), frames, preprocessing)

    misses = []
    for factor in RANGE_FACTORS:
        ranges = {tensor: factor * limit for tensor, limit in measured.items()}
        all_int8 = quantize(model, ranges, layers, means)
        parity = score(all_int8, TARGET_BUDGET)
        if parity.passed is not False:
            return QuantizedGraph(all_int8, ())
        misses.append((parity, ranges))
    parity, ranges = min(misses, key=lambda miss: _shortfall(miss[0]))

    def quantize_except(float_layers: Sequence[str]) -> QuantizedGraph:
        others = layers.keys() - set(float_layers)
        return QuantizedGraph(quantize(model, ranges, others, means), tuple(float_layers))

    log.info(
        f"With all {len(layers)} layers in INT8, clDice is {parity.cldice or 0:.3f} and length "
        f"{parity.length_ratio or 0:.1%} of the reference's. The target is {TARGET_BUDGET}. "
        "Searching for the layers that are most sensitive to INT8."
    )
    names, group_size = tuple(layers), max(1, math.ceil(len(layers) / MAX_LAYER_GROUPS))
    groups = [names[first : first + group_size] for first in range(0, len(names), group_size)]
    agreement = {
        group: score(quantize(model, ranges, group, means), TARGET_BUDGET).iou or 0.0
        for group in track(groups, "Quantizing one layer at a time")
    }
    by_sensitivity = [
        layer for group in sorted(groups, key=agreement.__getitem__) for layer in group
    ]
    counts = range(group_size, int(MAX_FLOAT_SHARE * len(layers)) + 1, group_size)
    shortfalls = {0: _shortfall(parity)}
    for kept in track(counts, "Keeping layers in float"):
        candidate = quantize_except(by_sensitivity[:kept])
        parity = score(candidate.model, TARGET_BUDGET)
        if parity.passed:
            return candidate
        shortfalls[kept] = _shortfall(parity)
    return quantize_except(by_sensitivity[: min(shortfalls, key=shortfalls.__getitem__)])


def measure_ranges(
    model: onnx.ModelProto,
    tensors: Sequence[str],
    frames: Sequence[RgbImage],
    preprocessing: Preprocessing,
) -> dict[str, float]:
    """For each tensor, the magnitude at which to clip it."""
    run = _tap(model, tensors, preprocessing)

    def magnitudes(description: str) -> Iterator[tuple[str, Floats]]:
        for frame in track(frames, description):
            yield from zip(tensors, map(np.abs, run(frame)), strict=True)

    peaks = dict.fromkeys(tensors, 1e-6)
    for name, values in magnitudes("Measuring ranges"):
        if not np.isfinite(peak := float(values.max())):
            raise EdgecrackError("The FP32 network gives NaN or infinity: the model is damaged.")
        peaks[name] = max(peaks[name], peak)
    counts = {name: np.zeros(BINS, np.int64) for name in tensors}
    for name, values in magnitudes("Refining ranges"):
        bins = np.minimum(values.ravel() * (BINS / peaks[name]), BINS - 1).astype(np.intp)
        counts[name] += np.bincount(bins, minlength=BINS)
    return {name: peaks[name] * mse_clip_ratio(counts[name]) for name in tensors}


def measure_means(
    model: onnx.ModelProto,
    tensors: Sequence[str],
    frames: Sequence[RgbImage],
    preprocessing: Preprocessing,
) -> dict[str, Floats]:
    """For each tensor, the mean of each channel."""
    run = _tap(model, tensors, preprocessing)
    by_frame = [
        [values.mean(axis=(0, 2, 3)) for values in run(frame)]
        for frame in track(frames, "Measuring means")
    ]
    return {name: np.mean(each, axis=0) for name, *each in zip(tensors, *by_frame, strict=True)}


def _tap(
    model: onnx.ModelProto, tensors: Sequence[str], preprocessing: Preprocessing
) -> Callable[[RgbImage], list[Floats]]:
    """A function from a frame to the values of `tensors`."""
    tapped = copy.deepcopy(model)
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    session = open_session(tapped.SerializeToString())
    return lambda frame: session.run(list(tensors), {"image": preprocessing.to_batch(frame)})


def mse_clip_ratio(counts: NDArray[np.int64]) -> float:
    """The share of the peak at which clipping and rounding give the least squared error."""
    values = (np.arange(len(counts)) + 0.5) / len(counts)
    clips = np.linspace(0.05, 1, 96)[:, None]
    rounding = (clips / LEVELS / 2) ** 2 / 3
    errors = (np.maximum(values - clips, 0) ** 2 + rounding) @ counts
    return float(clips[errors.argmin(), 0])


def _shortfall(parity: Parity) -> float:
    length_error = abs((parity.length_ratio or 0) - 1)
    return max(
        TARGET_BUDGET.min_cldice - (parity.cldice or 0),
        length_error - TARGET_BUDGET.max_length_error,
    )
