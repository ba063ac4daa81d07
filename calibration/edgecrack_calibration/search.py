"""Quantizes a graph to INT8, and leaves as few layers in floating point as parity allows.

It measures the range of each layer's input and quantizes all layers. If that misses the target, a
sensitivity analysis ranks the layers, and the most sensitive go back to floating point.
"""

import copy
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray

from edgecrack_calibration.qdq import LEVELS, dense_convolutions, quantize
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
    layers = dense_convolutions(model)
    ranges = measure_ranges(model, sorted(set(layers.values())), frames, preprocessing)

    def quantize_except(float_layers: Sequence[str]) -> QuantizedGraph:
        others = layers.keys() - set(float_layers)
        return QuantizedGraph(quantize(model, ranges, others), tuple(float_layers))

    all_int8 = quantize_except([])
    parity = score(all_int8.model, TARGET_BUDGET)
    if parity.passed is not False:
        return all_int8

    log.info(
        f"With all {len(layers)} layers in INT8, clDice is {parity.cldice or 0:.3f} and length "
        f"{parity.length_ratio or 0:.1%} of the reference's. The target is {TARGET_BUDGET}. "
        "Searching for the layers that are most sensitive to INT8."
    )
    names, group_size = tuple(layers), max(1, math.ceil(len(layers) / MAX_LAYER_GROUPS))
    groups = [names[first : first + group_size] for first in range(0, len(names), group_size)]
    agreement = {
        group: score(quantize(model, ranges, group), TARGET_BUDGET).iou or 0.0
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
    tapped = copy.deepcopy(model)
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    session = open_session(tapped.SerializeToString())

    def magnitudes(description: str) -> Iterator[tuple[str, Floats]]:
        for frame in track(frames, description):
            values = session.run(list(tensors), {"image": preprocessing.to_batch(frame)})
            yield from zip(tensors, map(np.abs, values), strict=True)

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
