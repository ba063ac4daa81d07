"""Measures engines on rendered roads.

A benchmark times one engine and precision briefly, and checks its parity. `auto`, `doctor` and
`export` use it. A profile, for `bench`, times it for longer and adds latency and peak memory. Both
share the timing loop, the result type and the subprocess below.
"""

import json
import logging
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import cycle, pairwise
from pathlib import Path

import numpy as np
import psutil

from edgecrack.engines import BACKENDS, EngineConfig, card_at_size, model_file, open_engine
from edgecrack.engines.backends import WEIGHTS
from edgecrack.engines.isolated import ReferenceFailedError
from edgecrack.engines.reference import open_benchmark_reference, predict_reference
from edgecrack.synthetic import render_road
from edgecrack_runtime.arrays import RgbImage, Size, image_size
from edgecrack_runtime.engines import BuildError, Engine, NotFiniteError, predict_masks
from edgecrack_runtime.engines.pooled import cores
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import cache_folder, sha256, write_json
from edgecrack_runtime.jetson import offline_cores_warning
from edgecrack_runtime.parity import BUDGETS, Parity, ReferenceMasks
from edgecrack_runtime.progress import track
from edgecrack_runtime.store import StoredModel, open_model
from edgecrack_runtime.yuv import Picture, YuvImage, yuv_format

log = logging.getLogger(__name__)

FULL_HD = Size(1920, 1080)
BENCHMARK_FRAMES = 8
PROFILE_FRAMES = 4
PROFILE_ROUND_S = 0.5
RETIME_AFTER_S = (3600, 86_400, 7 * 86_400)
"""A cached time is taken again after each of these waits, in case the computer was busy."""
_FRAMES_FILE = "frames.npy"
_WARNINGS_FILE = "warnings.txt"


@dataclass(frozen=True)
class Workload:
    size: int | None = None
    """`--size`. The fastest engine at one size can be half as fast as the best at another."""
    frame_size: Size | None = None
    """None where frames may come in any size."""
    yuv_bits: int | None = None
    """None where the frames come as RGB. One engine takes every layout, matrix and range."""

    def for_engine(self, engine: str) -> "Workload":
        """Drops what the engine ignores, so that all videos share one result."""
        return self if BACKENDS[engine].builds_for_frame_size else Workload(self.size)


@dataclass(frozen=True)
class BenchmarkResult:
    ms_per_frame: float | None
    """With several frames in flight."""
    passed: bool | None
    """Whether parity is within its budget. None if that was not shown either way."""
    problem: str | None = None
    """Why the engine could not run."""
    transient: bool = False
    """The next start may do better, as when a GPU was out of memory or the reference failed."""
    parity: Parity | None = None
    gpu_memory_mb: float | None = None
    peak_rss_mb: float | None = None
    """Only a profile measures this and the latency."""
    latency_ms: float | None = None
    timings: int = 1
    """`ms_per_frame` is the best of this many benchmarks."""

    @property
    def fps(self) -> float | None:
        return 1000 / self.ms_per_frame if self.ms_per_frame else None


def benchmark_frames(model: StoredModel, workload: Workload) -> list[Picture]:
    """Rendered roads of the workload's frame size, or of the network's input for a 16:9 camera."""
    preprocessing = model.card.preprocessing.with_size(workload.size)
    size = workload.frame_size or preprocessing.input_size(FULL_HD)
    seeds = range(BENCHMARK_FRAMES)
    if not workload.yuv_bits:
        return [render_road(seed, size)[0] for seed in seeds]
    even, box = Size(*(side + side % 2 for side in size)), np.s_[: size.height, : size.width]
    frames = (YuvImage.from_rgb(render_road(seed, even)[0])[box] for seed in seeds)
    if workload.yuv_bits == 8:
        return list(frames)
    return [YuvImage(tuple(each.astype(np.uint16) << 2 for each in f.planes)) for f in frames]


def benchmark_config(
    model: StoredModel,
    config: EngineConfig,
    workload: Workload,
    *,
    frames: Sequence[Picture],
    reference: ReferenceMasks | None = None,
) -> BenchmarkResult:
    """Benchmarks in this process, without the cache. A failure is returned, not raised."""
    try:
        with open_engine(model, config, size=workload.size) as engine:
            if workload.frame_size or not _builds(config):
                engine.prepare(image_size(frames[0]), yuv_format(frames[0]))
            masks = list(predict_masks(engine, frames))
            parity = reference.compare(masks, BUDGETS[config.precision]) if reference else None
            return BenchmarkResult(
                ms_per_frame=_time_ms(engine, frames, rounds=3, frames_per_slot=4),
                passed=parity.passed if parity else None,
                parity=parity,
                gpu_memory_mb=engine.gpu_memory_mb(),
            )
    except EdgecrackError as error:
        return _failure(config, error)


def benchmark_configs(
    model: StoredModel, configs: Sequence[EngineConfig], workload: Workload
) -> dict[EngineConfig, BenchmarkResult]:
    """Takes results from the cache, and measures the rest in one subprocess for each engine."""
    files = {config: _cache_file(model, config, workload) for config in configs}
    results = {config: result for config in configs if (result := _read_result(files[config]))}
    missing = [c for c in configs if c not in results or _is_due_again(results[c], files[c])]
    engines = sorted({config.engine for config in missing})
    # A build draws a progress bar of its own.
    for engine in engines if any(map(_builds, missing)) else track(engines, "Timing the engines"):
        own = [config for config in missing if config.engine == engine]
        for config, new in measure_in_subprocess(model, own, workload.for_engine(engine)).items():
            results[config] = _keep_best(results[config], new) if config in results else new
            if not results[config].transient:
                cache_result(model, config, workload, results[config])
    return results


def _is_due_again(cached: BenchmarkResult, file: Path) -> bool:
    with suppress(OSError):
        if cached.ms_per_frame and 0 < cached.timings <= len(RETIME_AFTER_S):
            waited_s = time.time() - file.stat().st_mtime
            # In a cache that cannot be written, it would be due at every start.
            return waited_s > RETIME_AFTER_S[cached.timings - 1] and os.access(file.parent, os.W_OK)
    return False


def _keep_best(cached: BenchmarkResult, new: BenchmarkResult) -> BenchmarkResult:
    """Other programs only ever add time. The verdict on parity stays: it may be `export`'s."""
    best_ms = min(filter(None, (cached.ms_per_frame, new.ms_per_frame)))
    return replace(cached, ms_per_frame=best_ms, timings=cached.timings + 1)


def profile_configs(
    model: StoredModel, configs: Sequence[EngineConfig], side: int
) -> dict[EngineConfig, BenchmarkResult]:
    """Profiles on square frames. Each gets its own process, so that it has its own peak memory."""
    workload = Workload(side, Size(side, side))
    # Rendered here, or the renderer's memory would be the peak of a small model.
    frames = [render_road(seed, Size(side, side))[0] for seed in range(PROFILE_FRAMES)]

    def profile(config: EngineConfig, round_s: float) -> BenchmarkResult:
        return measure_in_subprocess(
            model, [config], workload, frames=frames, profile_round_s=round_s
        )[config]

    results = {}
    for config in configs if any(map(_builds, configs)) else track(configs, "Measuring"):
        # A build takes far more memory than running does, so a first process fills the cache.
        built = profile(config, 0) if _builds(config) else None
        results[config] = built if built and built.problem else profile(config, PROFILE_ROUND_S)
    return results


def _profile_config(
    model: StoredModel, config: EngineConfig, frames: Sequence[RgbImage], round_s: float
) -> BenchmarkResult:
    size = image_size(frames[0])
    try:
        with open_engine(model, config, size=size.width) as engine:
            engine.prepare(size)
            streaming = BenchmarkResult(
                ms_per_frame=_time_ms(engine, frames, rounds=4, round_s=round_s),
                passed=None,
                peak_rss_mb=_peak_rss_bytes() / 1e6,
                gpu_memory_mb=engine.gpu_memory_mb(),
            )
        with open_engine(model, config, size=size.width, streaming=False) as engine:
            engine.prepare(size)
            ms = _time_ms(engine, frames, rounds=4, round_s=round_s, average=statistics.median)
    except EdgecrackError as error:
        return _failure(config, error)
    return replace(streaming, latency_ms=ms)


def _time_ms(
    engine: Engine,
    frames: Sequence[Picture],
    *,
    rounds: int,
    frames_per_slot: int = 1,
    round_s: float = 0,
    average: Callable[[Sequence[float]], float] = statistics.fmean,
) -> float:
    """The average time from one mask to the next. With one slot, that is the latency.

    A round has at least `frames_per_slot` and lasts at least `round_s`. The best round counts,
    because warming up and other programs only ever add time.
    """

    def feed(end_s: float) -> Iterator[Picture]:
        for count, frame in enumerate(cycle(frames), start=1):
            yield frame
            # Every slot gets the same number of frames, so that none is idle at the end.
            per_slot, extra = divmod(count, engine.slots)
            if not extra and per_slot >= frames_per_slot and time.perf_counter() >= end_s:
                return

    averages_s = []
    for _ in range(rounds):
        times_s = [time.perf_counter()]
        times_s += [time.perf_counter() for _ in predict_masks(engine, feed(times_s[0] + round_s))]
        averages_s.append(average([after - before for before, after in pairwise(times_s)]))
    return 1000 * min(averages_s)


def _peak_rss_bytes() -> int:
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    elif sys.platform == "linux":  # noqa: RET505  (mypy needs the chain.)
        # Not getrusage, whose figure starts at the size of the parent process.
        status = Path("/proc/self/status").read_bytes()
        peak_kib = status.partition(b"VmHWM:")[2].split()[:1]
        return 1024 * int(peak_kib[0]) if peak_kib else psutil.Process().memory_info().rss
    else:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _builds(config: EngineConfig) -> bool:
    return BACKENDS[config.engine].builds_for_frame_size


def _failure(config: EngineConfig, error: EdgecrackError) -> BenchmarkResult:
    if isinstance(error, NotFiniteError):
        return BenchmarkResult(None, passed=False, problem=str(error))
    transient = _builds(config) and not isinstance(error, BuildError)
    return BenchmarkResult(None, passed=None, problem=str(error), transient=transient)


def measure_in_subprocess(
    model: StoredModel,
    configs: Sequence[EngineConfig],
    workload: Workload,
    *,
    frames: Sequence[RgbImage] = (),
    profile_round_s: float | None = None,
) -> dict[EngineConfig, BenchmarkResult]:
    """Benchmarks in a subprocess. With `profile_round_s`, it profiles on `frames` instead.

    The engines then take none of this process's memory, and a crash costs only one result.
    """
    request = {
        "model": str(model.path.absolute()),
        "configs": configs,
        "profile_round_s": profile_round_s,
        "log_level": logging.getLogger("edgecrack_runtime").getEffectiveLevel(),
        **asdict(workload),
    }
    program = f"from {__name__} import _subprocess_main; _subprocess_main()"
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as name:
        folder = Path(name)
        np.save(folder / _FRAMES_FILE, frames)
        command = [sys.executable, "-c", program, json.dumps(request)]
        status = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False)
        results = {c: result for c in configs if (result := _read_result(folder / f"{c}.json"))}
        for file in folder.glob(_WARNINGS_FILE):
            for line in file.read_text(encoding="utf-8").splitlines():
                log.warning(line)
    if missing := [config for config in configs if config not in results]:
        crashed, *rest = missing
        problem = f"It crashed ({status.returncode}). {offline_cores_warning()}".strip()
        results[crashed] = BenchmarkResult(None, passed=None, problem=problem, transient=True)
        if rest:
            results |= measure_in_subprocess(
                model, rest, workload, frames=frames, profile_round_s=profile_round_s
            )
    return results


def _subprocess_main() -> None:
    """Writes each result into the working folder at once, so that it survives a later crash."""
    request = json.loads(sys.argv[1])
    # Warnings go to a file, which the parent logs as its own.
    printed, saved = logging.StreamHandler(), logging.FileHandler(_WARNINGS_FILE, "w", "utf-8")
    printed.addFilter(lambda record: record.levelno < logging.WARNING)
    saved.setLevel(logging.WARNING)
    logging.basicConfig(format="%(message)s", handlers=[printed, saved])
    logging.getLogger("edgecrack_runtime").setLevel(request["log_level"])

    configs = [EngineConfig(*each) for each in request["configs"]]
    frame_size = request["frame_size"] and Size(*request["frame_size"])
    workload = Workload(request["size"], frame_size, request["yuv_bits"])
    with suppress(KeyboardInterrupt):
        model = open_model(Path(request["model"]))
        if (round_s := request["profile_round_s"]) is None:
            results = _benchmark_each(model, configs, workload)
        else:
            frames = list(np.load(_FRAMES_FILE))
            results = (_profile_config(model, config, frames, round_s) for config in configs)
        for config, result in zip(configs, results, strict=True):
            write_json(Path(f"{config}.json"), asdict(result))


def _benchmark_each(
    model: StoredModel, configs: Sequence[EngineConfig], workload: Workload
) -> Iterator[BenchmarkResult]:
    frames = benchmark_frames(model, workload)
    reference = None
    try:
        opened = open_benchmark_reference(model, configs[0].precision, workload.size)
        reference = predict_reference(frames, opened)
    except ReferenceFailedError as error:
        log.warning(f"The engine {configs[0].engine} was timed without a parity check. {error}")
    except EdgecrackError as error:  # The run itself reports a damaged reference.
        log.debug(error)
    for config in configs:
        result = benchmark_config(model, config, workload, frames=frames, reference=reference)
        # A result without parity is not cached, so that a later start measures it.
        yield result if reference or result.problem else replace(result, transient=True)


def cache_result(
    model: StoredModel, config: EngineConfig, workload: Workload, result: BenchmarkResult
) -> None:
    file = _cache_file(model, config, workload)
    with suppress(OSError):  # Without a cache, each start is merely slower.
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, asdict(result))


def _read_result(file: Path) -> BenchmarkResult | None:
    """None if the file is missing or damaged."""
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        fields = json.loads(file.read_bytes())
        parity = fields["parity"] and Parity(**fields["parity"])
        match result := BenchmarkResult(**{**fields, "parity": parity}):
            case BenchmarkResult(int() | float() as ms, bool() | None, None, timings=int()):
                return result if 0 < ms < 1e9 else None
            case BenchmarkResult(None, False | None, str()):
                return result
    return None


def _cache_file(model: StoredModel, config: EngineConfig, workload: Workload) -> Path:
    file, built_for = model_file(config), workload.for_engine(config.engine)
    key = (
        sha256(model.read_weights() if file == WEIGHTS else model.read_onnx(file)),
        card_at_size(model, workload.size).preprocessing.size,
        (built_for.frame_size, built_for.yuv_bits),
        config,
        BACKENDS[config.engine].describe(),
        (platform.node(), platform.machine(), cores()),
    )
    return cache_folder() / "benchmarks" / f"{sha256(json.dumps(key).encode())[:32]}.json"
