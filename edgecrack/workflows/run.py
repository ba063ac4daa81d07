"""`edgecrack run`, for one source."""

import logging
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from edgecrack import folders
from edgecrack.engines import open_engine
from edgecrack.engines.choosing import choose
from edgecrack.engines.trials import Workload
from edgecrack.running.comparison import with_parity
from edgecrack.running.ending import Ending
from edgecrack.running.ends import file_sinks, open_source
from edgecrack.running.options import Roi, checked_options
from edgecrack.running.results import SUMMARY_FILE, check_results_folder, claimed, result_names
from edgecrack.running.summary import FORMAT_VERSION, RunResult, in_words
from edgecrack.workflows.announce import announce_run
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json
from edgecrack_runtime.pipeline import stream
from edgecrack_runtime.sinks import Sink
from edgecrack_runtime.sinks.sample import SampleSink
from edgecrack_runtime.statistics import Statistics
from edgecrack_runtime.view import View

log = logging.getLogger(__name__)


def run(
    video: str | Path | None = None,
    *,
    images: str | Path | None = None,
    camera: int | str | None = None,
    model: str | Path = "bundled",
    engine: str = "auto",
    precision: str = "auto",
    size: int | None = None,
    roi: Roi | None = None,
    tile: bool = False,
    every: int = 1,
    duration: float | None = None,
    segment: float | None = None,
    masks: bool = False,
    overlay: bool = True,
    reference: bool = True,
    preview: int | str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> RunResult:
    """Find the cracks in a video, in images or before a camera, and write the results.

    If the source breaks off, the results so far are kept and EdgecrackError is raised. Without a
    duration, a camera runs until Ctrl-C, and the result is then returned.
    """
    options = checked_options(size, roi, tile, every, duration, segment, masks, overlay, reference)
    source = open_source(video, images, camera, options)
    folder = None if out is None else Path(out)
    check_results_folder(folder, Path(source.label) if camera is None else None, overwrite)
    stored = folders.find_model(model)
    preprocessing = stored.card.preprocessing.at_size(options.size)
    view = View(options.region, preprocessing.size if options.tile else None)
    submitted = view.submitted_size(source.frame_size) if source.frame_size else None

    statistics = Statistics()
    with ExitStack() as holding, SampleSink() as sample, ExitStack() as streaming:
        watchers: list[Sink] = [sample] if options.reference else []
        if preview is not None:
            from edgecrack_runtime.sinks.preview import PreviewSink

            watchers.append(page := PreviewSink(preview, source, statistics))
            streaming.enter_context(page)
        decision = choose(stored, engine, precision, Workload(options.size, submitted))
        running = streaming.enter_context(open_engine(stored, decision.choice, size=options.size))
        announce_run(stored, decision)
        if preview is not None:
            log.info(f"The preview is at {page.url}")
        if submitted:
            running.prepare(submitted)
        streaming.enter_context(source)
        folder = holding.enter_context(claimed(folder, result_names(folder), overwrite))
        files = streaming.enter_context(ExitStack())
        ending = Ending(folder)
        with ending.noting():
            sinks = list(map(files.enter_context, file_sinks(folder, source, options)))
            stream(source, running, [*sinks, *watchers], statistics, view)

        with ending.closing(files):
            first = statistics.first_frame_size and view.submitted_size(statistics.first_frame_size)
            names = result_names(folder)
            result = RunResult(
                format_version=FORMAT_VERSION,
                source=source.label,
                out=str(folder),
                files=[name for name in names if name == SUMMARY_FILE or (folder / name).exists()],
                complete=ending.cause is None,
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
                gpu_memory_mb=running.gpu_memory_mb(),
                topology=statistics.topology.per_frame(),
                roi=options.roi,
                tile=options.tile,
                every=options.every,
                duration_s=options.duration,
                cut_short_by=in_words(ending.cause),
                gaps=list(source.gaps),
            )
            # Written now as well, so that nothing in the comparison can lose the run's figures.
            with ending.storing():
                write_json(folder / SUMMARY_FILE, asdict(result))
        streaming.close()
        if isinstance(ending.cause, KeyboardInterrupt) and camera is not None and duration is None:
            ending.cause = None
        if sample.frame_sizes and isinstance(ending.cause, EdgecrackError | None):
            result = with_parity(result, stored, decision.choice, options.size, view, sample)
            with ending.storing():
                write_json(folder / SUMMARY_FILE, asdict(result))

    kept = f"The results for {statistics.frames} frames are kept in {folder}."
    ending.raise_cause(kept if statistics.frames else None)
    return result
