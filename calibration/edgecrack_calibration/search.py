"""INT8 that agrees with the reference, with as few layers in floating point as that takes."""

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

# How far each activation must reach.

BINS = 2048
POWER = 2


def measure_ranges(
    model: onnx.ModelProto,
    tensors: Sequence[str],
    frames: Sequence[RgbImage],
    preprocessing: Preprocessing,
) -> dict[str, float]:
    """For each tensor, the magnitude at which to clip it."""
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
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
    return {name: peaks[name] * best_clip(counts[name]) for name in tensors}


def best_clip(counts: NDArray[np.int64]) -> float:
    """The share of the peak at which clipping and rounding together do the least harm."""
    values = (np.arange(len(counts)) + 0.5) / len(counts)
    clips = np.linspace(0.05, 1, 96)[:, None]
    rounding = (clips / LEVELS / 2) ** POWER / (POWER + 1)
    harm = (np.maximum(values - clips, 0) ** POWER + rounding) @ counts
    return float(clips[harm.argmin(), 0])


AIM = Budget(min_cldice=0.97, max_length_error=0.03)
"""Stricter than the gate: a model that only just passed would miss on the next video."""
MOST_IN_FLOAT = 0.75
"""Beyond this share of its layers, a file would be INT8 in name only."""
MOST_TRIALS = 48
"""Each trial runs every frame, so in a deeper network neighbouring layers are tried together."""

Score = Callable[[onnx.ModelProto, Budget], Parity]


@dataclass(frozen=True)
class Quantized:
    model: onnx.ModelProto
    float_layers: tuple[str, ...]
    """Those that hurt most come first."""


def calibrate(
    model: onnx.ModelProto, frames: Sequence[RgbImage], preprocessing: Preprocessing, score: Score
) -> Quantized:
    layers = dense_convolutions(model)
    ranges = measure_ranges(model, sorted(set(layers.values())), frames, preprocessing)

    def keeping(float_layers: Sequence[str]) -> Quantized:
        others = layers.keys() - set(float_layers)
        return Quantized(quantize(model, ranges, others), tuple(float_layers))

    whole = keeping([])
    parity = score(whole.model, AIM)
    if parity.passed is not False:
        return whole

    log.info(
        f"With all {len(layers)} layers in INT8, clDice is {parity.cldice or 0:.3f} and length "
        f"{parity.length_ratio or 0:.1%} of the reference's. The aim is {AIM}, so the layers "
        "that hurt most are being found."
    )
    names, together = tuple(layers), max(1, math.ceil(len(layers) / MOST_TRIALS))
    groups = [names[first : first + together] for first in range(0, len(names), together)]
    agreement = {
        group: score(quantize(model, ranges, group), AIM).iou or 0.0
        for group in track(groups, "Trying each layer alone")
    }
    worst_first = [layer for group in sorted(groups, key=agreement.__getitem__) for layer in group]
    counts = range(together, int(MOST_IN_FLOAT * len(layers)) + 1, together)
    shortfalls = {0: _shortfall(parity)}
    for kept in track(counts, "Keeping layers in float"):
        candidate = keeping(worst_first[:kept])
        parity = score(candidate.model, AIM)
        if parity.passed:
            return candidate
        shortfalls[kept] = _shortfall(parity)
    return keeping(worst_first[: min(shortfalls, key=shortfalls.__getitem__)])


def _shortfall(parity: Parity) -> float:
    length_error = abs((parity.length_ratio or 0) - 1)
    return max(AIM.min_cldice - (parity.cldice or 0), length_error - AIM.max_length_error)
