"""The programs that the benchmarks time. Each runs in a fresh process, with all cores."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import av
import click
import cv2
import numpy as np

from edgecrack.engines import EngineConfig, open_engine
from edgecrack.io.folders import find_model
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.engines.pooled import PooledEngine, cores
from edgecrack_runtime.view import View
from tools.benchmarks.clip import FRAME

SIZE = 672
SQUARE = Size(512, 512)
MIN_TIMED_S = 2


@dataclass(frozen=True)
class Timing:
    fps: float
    """Excludes start-up."""
    first_frame_s: float | None = None
    """Counted from the start of the process."""
    peak_mb: float | None = None
    note: str = ""


def time_run(clip: Path, model: str, *flags: str) -> Timing:
    """Time `edgecrack run`. Its first frame is done when frames.csv has a row."""
    command = [sys.executable, "-m", "edgecrack", "run", "--video", str(clip), "--model", model]
    command += ["--size", str(SIZE), "--no-reference", "--json", *flags]
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as messages:
        table, started_s = Path(out, "frames.csv"), time.perf_counter()
        with subprocess.Popen(
            [*command, "--out", out], stdout=subprocess.PIPE, stderr=messages
        ) as process:
            while process.poll() is None and not _has_a_row(table):
                time.sleep(0.005)
            first_frame_s = time.perf_counter() - started_s
            printed, _ = process.communicate()
        if process.returncode:
            messages.seek(0)
            raise click.ClickException(messages.read().decode())
    summary = json.loads(printed)
    note = "{engine} {precision}, {topology[crack_fraction]:.1%} crack".format(**summary)
    return Timing(summary["fps"], first_frame_s, summary["peak_rss_mb"], note)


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
        started_s = time.perf_counter()
        frames = sum(1 for _ in container.decode(stream))
    return Timing(frames / (time.perf_counter() - started_s))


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


def _has_a_row(table: Path) -> bool:
    return table.exists() and table.read_bytes().count(b"\n") > 1
