"""The programs that the benchmarks time. Each runs in a fresh process, with all cores."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import av
import click
import cv2
import numpy as np
import psutil

from edgecrack.engines import EngineConfig, open_engine
from edgecrack.io.folders import find_model
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.engines.pooled import PooledEngine, cores
from edgecrack_runtime.view import View, make_view
from edgecrack_runtime.view.tiles import make_tiles
from tools.benchmarks.clip import FRAME

SIZE = 672
SQUARE = Size(512, 512)
MIN_TIMED_S = 2
FRAMES_IN_FLIGHT = 16
STREAMED_INPUTS = 300


@dataclass(frozen=True)
class Timing:
    fps: float
    """Excludes start-up."""
    first_frame_s: float | None = None
    """Counted from the start of the process."""
    peak_mb: float | None = None
    note: str = ""
    cpu_ms: float | None = None
    """CPU time per frame, over all threads. Excludes start-up."""


def time_run(
    clip: Path, model: str, *flags: str, size: int | None = SIZE, checkout: Path | None = None
) -> Timing:
    """Time `edgecrack run`, of this checkout or another. A frame is done when it has its row."""
    command = [sys.executable, "-m", "edgecrack", "run", "--video", str(clip), "--model", model]
    command += ["--no-reference", "--json", *flags, *(["--size", str(size)] if size else [])]
    environment = checkout_environment(checkout) if checkout else None
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as messages:
        table, started_s = Path(out, "frames.csv"), time.perf_counter()
        with subprocess.Popen(
            [*command, "--out", out],
            stdout=subprocess.PIPE,
            stderr=messages,
            cwd=out,
            env=environment,
        ) as process:
            while process.poll() is None and not _rows(table):
                time.sleep(0.005)
            first_frame_s = time.perf_counter() - started_s
            cpu_s_at_row: dict[int, float] = {}
            while process.poll() is None:
                cpu_s_at_row[_rows(table)] = sum(psutil.Process(process.pid).cpu_times()[:2])
                time.sleep(0.05)
            printed, _ = process.communicate()
        if process.returncode:
            messages.seek(0)
            raise click.ClickException(messages.read().decode())
    summary = json.loads(printed)
    note = "{engine} {precision}, {topology[crack_fraction]:.1%} crack".format(**summary)
    # While the last frames are finished, no others are being decoded.
    steady = [rows for rows in cpu_s_at_row if rows < summary["frames"] - FRAMES_IN_FLIGHT]
    cpu_ms = None
    if len(steady) > 1:
        first, last = steady[0], steady[-1]
        cpu_ms = 1000 * (cpu_s_at_row[last] - cpu_s_at_row[first]) / (last - first)
    return Timing(summary["fps"], first_frame_s, summary["peak_rss_mb"], note, cpu_ms)


def checkout_environment(checkout: Path) -> dict[str, str]:
    """The environment of a process that imports this checkout's packages."""
    folders = (str(checkout.resolve() / name) for name in (".", "runtime", "export", "calibration"))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}


def time_peer(clip: Path, python: Path, model: Path) -> Timing:
    """Time peer.py, which `python` runs in the peer's own environment."""
    script, started_s = Path(__file__).with_name("peer.py"), time.perf_counter()
    # -I keeps this folder off sys.path, where clip.py would hide a package of the same name.
    with subprocess.Popen(
        [python, "-I", script, "stream", model, clip], stdout=subprocess.PIPE
    ) as process:
        assert process.stdout
        process.stdout.readline()
        first_frame_s = time.perf_counter() - started_s
        printed = process.stdout.read()
    if process.returncode:
        raise click.ClickException(
            f"The peer failed to run {model}. Its own error is printed above."
        )
    return Timing(json.loads(printed)["fps"], first_frame_s, note=model.name)


def in_subprocess(function: Callable[..., Timing], *arguments: Any) -> Timing:
    """Call one of the functions below in a fresh process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def time_plain_loop(clip: Path, model_name: str) -> Timing:
    """Time a naive script: OpenCV capture, eager PyTorch and a full-frame skeleton."""
    import torch
    from skimage.morphology import skeletonize

    from edgecrack.models.weights import load_network

    model = find_model(model_name)
    network = load_network(model)
    size = model.card.preprocessing.with_size(SIZE).input_size(FRAME)
    capture = cv2.VideoCapture(str(clip))
    fractions = []
    with torch.inference_mode():
        network(torch.zeros(1, 3, size.height, size.width))
        started_s = time.perf_counter()
        while (read := capture.read())[0]:
            image = cv2.resize(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), size)
            logits = network(torch.from_numpy(image).permute(2, 0, 1)[None].float())
            mask = cv2.resize(logits.sigmoid()[0, 0].numpy(), FRAME) > model.card.threshold
            skeletonize(mask)
            fractions.append(np.count_nonzero(mask) / mask.size)
    fps = len(fractions) / (time.perf_counter() - started_s)
    return Timing(fps, note=f"{statistics.mean(fractions):.1%} crack")


def time_decoding(clip: Path) -> Timing:
    """Time decoding without even the conversion to RGB, which no run can exceed."""
    with av.open(str(clip)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", cores()
        return _time_frames(container.decode(stream))


def time_streamed_network(
    model_name: str, config: EngineConfig, frame: Size, size: int | None = SIZE
) -> Timing:
    """Time the network, with every slot busy, on the inputs that frames of up to 4K give."""
    model = find_model(model_name)
    view = make_view(model.card, size)
    tile = view.submitted_size(frame)
    tiles = 1
    if multiscale := view.multiscale_for(frame):
        tiles = len(make_tiles(multiscale.finest_size(frame), model.card.preprocessing.size, tile))
    with open_engine(model, config, size=size) as engine:
        assert isinstance(engine, PooledEngine)
        engine.prepare(tile)
        inputs = [engine.card.preprocessing.apply(render_road(0, tile)[0])] * tiles
        if multiscale:
            inputs.append(engine.card.preprocessing.apply(render_road(0, FRAME)[0]))
        list(engine.map(engine.logits, inputs * 2))
        logits = engine.map(engine.logits, inputs * (STREAMED_INPUTS // len(inputs)))
        timing = _time_frames(islice(logits, len(inputs) - 1, None, len(inputs)))
    return replace(timing, note=f"{config}, {len(inputs)} input(s) a frame")


def _time_frames(frames: Iterable[object]) -> Timing:
    started_s, cpu_s = time.perf_counter(), time.process_time()
    count = sum(1 for _ in frames)
    cpu_ms = 1000 * (time.process_time() - cpu_s) / count
    return Timing(count / (time.perf_counter() - started_s), cpu_ms=cpu_ms)


def time_tiling(model_name: str, frame: Size) -> Timing:
    """Time a frame's mask and topology. One road is repeated, so crack density is constant."""
    road, view, times_s = render_road(0, FRAME)[0], View(tile_side=SIZE), [0.0]
    image = np.tile(road, (frame.height // FRAME.height, frame.width // FRAME.width, 1))
    with open_engine(find_model(model_name), EngineConfig("openvino", "int8"), size=SIZE) as engine:
        engine.prepare(view.submitted_size(frame))
        while sum(times_s) < MIN_TIMED_S:
            started_s = time.perf_counter()
            (mask,) = predict_masks(view.wrap(engine), [image])
            view.measure(mask, frame)
            times_s.append(time.perf_counter() - started_s)
    frame_s = statistics.median(times_s[1:])
    return Timing(1 / frame_s, note=f"{1e9 * frame_s / image[..., 0].size:.1f} ms per megapixel")


def time_network(model_name: str, config: EngineConfig) -> Timing:
    """Time the network alone, on one 512×512 input at a time."""
    image, times_s = render_road(0, SQUARE)[0].astype(np.float32), [0.0]
    with open_engine(find_model(model_name), config, size=SQUARE.width, streaming=False) as engine:
        assert isinstance(engine, PooledEngine)
        engine.prepare(SQUARE)
        while sum(times_s) < MIN_TIMED_S:
            started_s = time.perf_counter()
            engine.logits(image)
            times_s.append(time.perf_counter() - started_s)
    return Timing(1 / statistics.median(times_s[1:]), note=str(config))


def _rows(table: Path) -> int:
    return max(0, table.read_bytes().count(b"\n") - 1) if table.exists() else 0
