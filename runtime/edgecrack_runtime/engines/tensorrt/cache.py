"""Engines are built on first use and cached. Each fits one GPU model, platform and TensorRT."""

import logging
import os
import platform
from collections.abc import Callable
from types import ModuleType
from typing import TypeVar

from edgecrack_runtime.arrays import Size
from edgecrack_runtime.card import Card
from edgecrack_runtime.engines.tensorrt.builder import BuildOptions, build_engine
from edgecrack_runtime.engines.tensorrt.library import library_name, make_logger, tensorrt_error
from edgecrack_runtime.engines.tensorrt.wrapper import wrap
from edgecrack_runtime.files import cache_folder, read_with_checksum, sha256, write_with_checksum

T = TypeVar("T")

log = logging.getLogger(__name__)


def load_or_build_engine(
    trt: ModuleType,
    onnx_bytes: bytes,
    card: Card,
    *,
    frame_size: Size | None,
    options: BuildOptions,
    gpu: str,
    load: Callable[[bytes], T | None],
    yuv_bits: int | None = None,
) -> T:
    """Returns what `load` makes of the serialised engine, which is built if it is not cached.

    `gpu` names the device and its compute capability. `load` returns None if TensorRT refuses.
    """
    options = options.sized_for(card.preprocessing, frame_size)
    # The wrapped graph holds the weights, the threshold and the sizes, and changes with `wrap`.
    graph = wrap(onnx_bytes, card, frame_size, yuv_bits=yuv_bits)
    key = sha256(graph + f"{card.preprocessing.size}".encode())[:24]
    typing = ".weak" if options.weakly_typed else ""
    folder = cache_folder() / "tensorrt"
    path = folder / f"{key}.{options.precision}{typing}.engine"
    label = {
        "gpu": gpu,
        "platform": f"{platform.system()} {platform.machine()}",
        "library": library_name(trt),
        "options": repr(options),
    }
    logger = make_logger(trt)

    stored = read_with_checksum(path)
    if stored is None:
        # Unlike Path.exists, this does not raise in a folder that may not be read.
        why = "the cached one is damaged" if os.access(path, os.F_OK) else "this is its first use"
    elif not (why := _describe_mismatch(stored[0], label)):
        logger.clear()
        if (engine := load(stored[1])) is not None:
            return engine
        why = f"TensorRT refused the cached one ({logger.first_error() or 'no reason given'})"

    frames = "any frame size"
    if frame_size:
        frames = f"{frame_size.width}×{frame_size.height} frames"
        frames += f" in {yuv_bits}-bit YUV" if yuv_bits else ""
    log.info(
        f"Building the {options.precision.upper()} TensorRT engine for {frames}, because {why}. "
        "This may take minutes."
    )
    timings = folder / f"{sha256(gpu.encode())[:24]}.timings"
    plan = build_engine(trt, graph, options, timings)
    logger.clear()
    if (engine := load(plan)) is None:
        raise tensorrt_error(trt, f"built an engine, but cannot load it on {gpu}")
    write_with_checksum(path, label, plan)
    return engine


def _describe_mismatch(found: dict[str, str], wanted: dict[str, str]) -> str:
    for field, value in wanted.items():
        if found.get(field) != value:
            other = "other options" if field == "options" else f"{found.get(field)}, not {value}"
            return f"the cached one was built for {other}"
    return ""
