"""`edgecrack run`."""

import json
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from pathlib import Path

from edgecrack import folders
from edgecrack.engines import Choice, open_engine
from edgecrack.engines.choosing import choose
from edgecrack.engines.reference import open_reference
from edgecrack.engines.trials import Workload
from edgecrack.workflows.announce import announce_run
from edgecrack_runtime.engines import masks_of
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json
from edgecrack_runtime.parity import BUDGETS, MIN_CENTRELINE_PX, Parity, Reference
from edgecrack_runtime.pipeline import stream
from edgecrack_runtime.region import WHOLE_FRAME, Region
from edgecrack_runtime.sinks import Sink
from edgecrack_runtime.sinks.pictures import MaskSink, OverlayPictureSink
from edgecrack_runtime.sinks.sample import SampleSink
from edgecrack_runtime.sinks.table import TableSink
from edgecrack_runtime.sources import Source
from edgecrack_runtime.sources.camera import CameraSource
from edgecrack_runtime.sources.images import ImageSource
from edgecrack_runtime.statistics import Statistics, TopologyMeans
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.view import View

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
SUMMARY_FILE = "summary.json"
RESULT_FILES = (SUMMARY_FILE, "frames.csv", "overlay.mp4", "overlays", "masks")


@dataclass(frozen=True)
class RunResult:
    """What `summary.json` holds."""

    format_version: int
    source: str
    out: str
    files: list[str]
    complete: bool
    model: str
    engine: str
    precision: str
    input_size: list[int] | None
    frames: int
    dropped_frames: int
    fps: float
    latency_ms: dict[str, float]
    stages_ms: dict[str, float]
    peak_rss_mb: float
    gpu_memory_mb: float | None
    topology: dict[str, float]
    parity: Parity | None = None
    sample_topology: dict[str, dict[str, float]] | None = None
    roi: list[list[float]] | None = None
    tile: bool = False
    every: int = 1


def run(
    video: str | Path | None = None,
    *,
    images: str | Path | None = None,
    camera: int | str | None = None,
    model: str | Path = "bundled",
    engine: str = "auto",
    precision: str = "auto",
    size: int | None = None,
    roi: Sequence[float] | Sequence[Sequence[float]] | None = None,
    tile: bool = False,
    every: int = 1,
    masks: bool = False,
    overlay: bool = True,
    reference: bool = True,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> RunResult:
    """Find the cracks in a video, in images or before a camera, and write the results.

    If the source breaks off, the results so far are kept and EdgecrackError is raised. A camera
    runs until Ctrl-C, which is its normal end.
    """
    region = WHOLE_FRAME if roi is None else Region.of(roi)
    if not isinstance(every, Integral) or every < 1:
        raise EdgecrackError(f"--every must be a whole number, 1 or more, not {every!r}.")
    if tile not in (True, False):
        raise EdgecrackError(f"tile is True or False, not {tile!r}. size sets a tile's side.")
    every, tile = int(every), bool(tile)
    source = _open_source(video, images, camera, every)
    folder = None if out is None else Path(out)
    check_results_folder(folder, Path(source.label) if camera is None else None, overwrite)
    stored = folders.find_model(model)
    preprocessing = stored.card.preprocessing.at_size(size)
    view = View(region, preprocessing.size if tile else None)
    submitted = view.submitted_size(source.frame_size) if source.frame_size else None
    decision = choose(stored, engine, precision, Workload(size, submitted))

    statistics = Statistics()
    stopped_by: BaseException | None = None
    with SampleSink() as sample:
        with open_engine(stored, decision.choice, size=size) as running, source:
            announce_run(stored, decision)
            if submitted:
                running.prepare(submitted)
            folder = folders.claim_output(folder, folders.RESULTS, RESULT_FILES, overwrite)
            try:
                with ExitStack() as opened:
                    sinks = list(map(opened.enter_context, _sinks(folder, source, masks, overlay)))
                    sinks += [sample] * reference
                    stream(source, running, sinks, statistics, view)
            except EdgecrackError as error:
                stopped_by = error
            except OSError as error:
                stopped_by = EdgecrackError(f"Writing to {folder} failed: {error.strerror}.")
            except KeyboardInterrupt as interrupt:
                stopped_by = interrupt if camera is None else None
            gpu_memory_mb = running.gpu_memory_mb()

        first = statistics.first_frame_size and view.submitted_size(statistics.first_frame_size)
        result = RunResult(
            format_version=FORMAT_VERSION,
            source=source.label,
            out=str(folder),
            files=[n for n in RESULT_FILES if n == SUMMARY_FILE or (folder / n).exists()],
            complete=stopped_by is None,
            model=folders.model_label(stored),
            engine=decision.choice.engine,
            precision=decision.choice.precision,
            input_size=list(preprocessing.input_size(first)) if first else None,
            frames=statistics.frames,
            dropped_frames=source.dropped_frames,
            fps=statistics.fps,
            latency_ms=statistics.latency_ms(),
            stages_ms=statistics.stages_ms(),
            peak_rss_mb=statistics.peak_rss_mb,
            gpu_memory_mb=gpu_memory_mb,
            topology=statistics.topology.per_frame(),
            roi=None if roi is None else list(map(list, region.corners)),
            tile=tile,
            every=every,
        )
        # Written now as well, so that nothing in the comparison can lose the run's figures.
        write_json(folder / SUMMARY_FILE, asdict(result))
        if reference and statistics.frames and not isinstance(stopped_by, KeyboardInterrupt):
            result = _with_parity(result, stored, decision.choice, size, view, sample)
            write_json(folder / SUMMARY_FILE, asdict(result))

    if isinstance(stopped_by, EdgecrackError) and statistics.frames:
        raise EdgecrackError(
            f"{stopped_by}\nThe results for {statistics.frames} frames are kept in {folder}."
        ) from stopped_by
    if stopped_by:
        raise stopped_by
    return result


def check_results_folder(out: Path | None, source: Path | None, overwrite: bool) -> None:
    if out is None:
        return
    for path in (out / name for name in RESULT_FILES):
        if source and source.resolve().is_relative_to(path.resolve()):
            raise EdgecrackError(f"The results would replace {source}. Choose another --out.")
        # A dataset's labels lie in `masks/` too, and are not ours to replace.
        if path.is_dir() and path.name not in _written_earlier(out):
            raise EdgecrackError(f"{path} was not written by a finished run. Choose another --out.")
    folders.check_output(out, RESULT_FILES, overwrite)


def _written_earlier(out: Path) -> list[str]:
    try:
        return list(json.loads((out / SUMMARY_FILE).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _open_source(
    video: str | Path | None, images: str | Path | None, camera: int | str | None, every: int
) -> Source:
    if (video, images, camera).count(None) != 2:
        raise EdgecrackError("Name one source: a video, images or a camera.")
    if video is not None:
        from edgecrack_runtime.sources.video import VideoSource

        return VideoSource(Path(video), every)
    return CameraSource(str(camera), every) if images is None else ImageSource(Path(images), every)


def _sinks(folder: Path, source: Source, masks: bool, overlay: bool) -> list[Sink]:
    sinks: list[Sink] = [TableSink(folder / "frames.csv")]
    if masks:
        sinks.append(MaskSink(folder / "masks"))
    if overlay and source.frame_size and source.rate:
        from edgecrack_runtime.sinks.video import OverlayVideoSink

        sinks.append(OverlayVideoSink(folder / "overlay.mp4", source.frame_size, source.rate))
    elif overlay:
        sinks.append(OverlayPictureSink(folder / "overlays"))
    return sinks


def _with_parity(
    result: RunResult,
    model: StoredModel,
    deployed: Choice,
    size: int | None,
    view: View,
    sample: SampleSink,
) -> RunResult:
    if (opened := open_reference(model, size)) is None:
        log.warning("Parity was not measured: that needs the weights or the FP32 file.")
        return replace(result, parity=Parity(None, None, None, None, None, 0, None))
    with opened[1] as engine:
        reference = Reference(opened[0], list(masks_of(view.through(engine), sample.images())))
    masks = list(sample.masks())
    budget = BUDGETS[deployed.precision]
    parity = reference.compare(masks, budget)
    if parity.passed is None:
        log.warning(
            f"Parity is unproven: the reference found under {MIN_CENTRELINE_PX} pixels of crack "
            f"centreline in the {parity.frames} frames compared."
        )
    elif not parity.passed:
        advice = "Use --precision fp32"
        if deployed.precision == "int8":
            advice += ", or export with --int8 and this footage as --calibration"
        log.warning(f"On this footage {deployed} misses its parity budget ({budget}). {advice}.")
    sample_topology = {
        name: TopologyMeans(map(view.measure, each, sample.frame_sizes)).per_frame()
        for name, each in (("deployed", masks), ("reference", reference.masks))
    }
    return replace(result, parity=parity, sample_topology=sample_topology)
