"""What the benchmarks time. Each runs in a fresh process, with every core."""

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
NETWORK_S = 2


@dataclass(frozen=True)
class Timing:
    fps: float
    """Without starting up."""
    first_frame_s: float | None = None
    """From the start of the process."""
    peak_mb: float | None = None
    remark: str = ""


def ours(clip: Path, model: str, *flags: str) -> Timing:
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
    remark = "{engine} {precision}, {topology[crack_fraction]:.1%} crack".format(**summary)
    return Timing(summary["fps"], first_frame_s, summary["peak_rss_mb"], remark)


def _has_a_row(table: Path) -> bool:
    return table.exists() and table.read_bytes().count(b"\n") > 1


def peer(clip: Path, python: Path, model: Path) -> Timing:
    script, started_s = Path(__file__).with_name("peer.py"), time.perf_counter()
    # Isolated, or this folder's `clip` would hide a package of the same name.
    with subprocess.Popen(
        [python, "-I", script, "stream", model, clip], stdout=subprocess.PIPE
    ) as process:
        assert process.stdout
        process.stdout.readline()
        first_frame_s = time.perf_counter() - started_s
        printed = process.stdout.read()
    if process.returncode:
        raise click.ClickException(f"The peer failed with {model}.")
    return Timing(json.loads(printed)["fps"], first_frame_s, remark=model.name)


def apart(function: Callable[..., Timing], *arguments: Any) -> Timing:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def plain_loop(clip: Path, model_name: str) -> Timing:
    """What a user would write: OpenCV capture, eager PyTorch and a full-frame skeleton."""
    import torch
    from skimage.morphology import skeletonize

    from edgecrack.models.weights import load_network

    model = find_model(model_name)
    network = load_network(model)
    size = model.card.preprocessing.at_size(SIZE).input_size(FRAME)
    capture = cv2.VideoCapture(str(clip))
    shares = []
    with torch.inference_mode():
        network(torch.zeros(1, 3, size.height, size.width))
        started_s = time.perf_counter()
        while (read := capture.read())[0]:
            image = cv2.resize(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB), size)
            logits = network(torch.from_numpy(image).permute(2, 0, 1)[None].float())
            mask = cv2.resize(logits.sigmoid()[0, 0].numpy(), FRAME) > model.card.threshold
            skeletonize(mask)
            shares.append(np.count_nonzero(mask) / mask.size)
    fps = len(shares) / (time.perf_counter() - started_s)
    return Timing(fps, remark=f"{statistics.mean(shares):.1%} crack")


def decoding(clip: Path) -> Timing:
    """The limit of any run: the decoder's own planes, not even turned into RGB."""
    with av.open(str(clip)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", cores()
        started_s = time.perf_counter()
        frames = sum(1 for _ in container.decode(stream))
    return Timing(frames / (time.perf_counter() - started_s))


def tiled(model_name: str, frame: Size) -> Timing:
    """From a frame to its mask and topology. One road is repeated, so the cracks per pixel stay."""
    road, view, times_s = render_road(0, FRAME)[0], View(tile_side=SIZE), [0.0]
    image = np.tile(road, (frame.height // FRAME.height, frame.width // FRAME.width, 1))
    with open_engine(find_model(model_name), EngineConfig("openvino", "int8"), size=SIZE) as engine:
        engine.prepare(view.submitted_size(frame))
        while sum(times_s) < NETWORK_S:
            started_s = time.perf_counter()
            (mask,) = predict_masks(view.through(engine), [image])
            view.measure(mask, frame)
            times_s.append(time.perf_counter() - started_s)
    frame_s = statistics.median(times_s[1:])
    return Timing(1 / frame_s, remark=f"{1e9 * frame_s / image[..., 0].size:.1f} ms a megapixel")


def network_alone(model_name: str, choice: EngineConfig) -> Timing:
    """From one 512×512 input to its logits, one at a time."""
    image, times_s = render_road(0, SQUARE)[0].astype(np.float32), [0.0]
    with open_engine(find_model(model_name), choice, size=SQUARE.width, streaming=False) as engine:
        assert isinstance(engine, PooledEngine)
        engine.prepare(SQUARE)
        while sum(times_s) < NETWORK_S:
            started_s = time.perf_counter()
            engine.logits(image)
            times_s.append(time.perf_counter() - started_s)
    return Timing(1 / statistics.median(times_s[1:]), remark=str(choice))
