"""A run on one source, from opening it to the summary."""

import logging
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from edgecrack import folders
from edgecrack.engines import Choice
from edgecrack.engines.deployment import Deployment, Footage, ParityMissedError
from edgecrack.running.comparison import warn_of, with_parity
from edgecrack.running.ending import Ending
from edgecrack.running.ends import file_sinks, open_source
from edgecrack.running.logged_warnings import logged_warnings
from edgecrack.running.options import RunOptions
from edgecrack.running.results import (
    SUMMARY_FILE,
    check_results_folder,
    claimed,
    own_files,
    result_names,
)
from edgecrack.running.summary import FORMAT_VERSION, RunResult, in_words
from edgecrack.workflows.announce import announce_run
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_json
from edgecrack_runtime.pipeline import stream
from edgecrack_runtime.sinks import Sink
from edgecrack_runtime.sinks.sample import SampleSink
from edgecrack_runtime.sources.images import ImageSource
from edgecrack_runtime.statistics import Statistics
from edgecrack_runtime.view import view_for

log = logging.getLogger(__name__)

_SHORTEST_INTERVAL, _CLEAR_INTERVAL = 8, 300
"""Of the parity checks, in a video's frames."""


@dataclass(frozen=True, kw_only=True)
class Request:
    video: str | Path | None = None
    images: str | Path | None = None
    camera: int | str | None = None
    model: str | Path
    engine: str
    precision: str
    options: RunOptions
    preview: int | str | None = None
    start_with: Choice | None = None
    """What `engine` and `precision` have come to already, as for the videos of an archive."""


def run_one(request: Request, out: Path | None, overwrite: bool) -> RunResult:
    with logged_warnings() as warnings:
        run = _Run(request, out, overwrite, warnings)
        while (outcome := run.attempt()) is None:
            run.deployment.step_up()
    result, ending = outcome
    kept = f"The results for {result.frames} frames are kept in {result.out}."
    ending.raise_cause(kept if result.frames else None)
    return result


class _Run:
    def __init__(
        self, request: Request, out: Path | None, overwrite: bool, warnings: list[str]
    ) -> None:
        self._request, self._options, self._warnings = request, request.options, warnings
        self._out, self._overwrite, self._announced = out, overwrite, False
        self._live = request.camera is not None
        options = request.options
        self._source = source = open_source(request.video, request.images, request.camera, options)
        images = source.paths if isinstance(source, ImageSource) else ()
        check_results_folder(out, None if self._live else Path(source.label), overwrite, images)
        self._model = folders.find_model(request.model)
        self._view = view_for(self._model.card, options.size, options.region, options.tile)
        footage = Footage(source.frame_size, repeatable=not self._live)
        if not images:
            shortest, clear = (
                -(-n // options.every) for n in (_SHORTEST_INTERVAL, _CLEAR_INTERVAL)
            )
            footage = replace(footage, shortest_interval=shortest, clear_interval=clear)
        self.deployment = Deployment(
            self._model,
            request.engine,
            request.precision,
            options.size,
            footage,
            view=self._view,
            start_with=request.start_with,
        )

    def attempt(self) -> tuple[RunResult, Ending] | None:
        """None if the precision misses parity here, and a more exact one can take over."""
        deployment, options = self.deployment, self._options
        with ExitStack() as holding, SampleSink() as sample:
            result, ending = self._stream([sample] if options.reference else [], holding)
            if isinstance(ending.cause, ParityMissedError):
                return None
            if isinstance(ending.cause, EdgecrackError | None):
                if not self._live and deployment.missed():
                    self._reject(result, ending)
                    return None
                sample.drop_first(deployment.frames_before)
                if sample.frame_sizes:
                    choice, size = deployment.choice, options.size
                    result = with_parity(result, self._model, choice, size, self._view, sample)
            if result.parity:
                if result.parity.passed is False and deployment.can_step_up and not self._live:
                    self._reject(result, ending)
                    return None
                warn_of(result.parity, deployment.choice)
            return self._store(result, ending), ending

    def _stream(self, watchers: list[Sink], holding: ExitStack) -> tuple[RunResult, Ending]:
        """`holding` is given the claim on the folder."""
        source, statistics = self._source, Statistics()
        with ExitStack() as streaming:
            if self._request.preview is not None:
                from edgecrack_runtime.sinks.preview import PreviewSink

                watchers.append(page := PreviewSink(self._request.preview, source, statistics))
                streaming.enter_context(page)
            streaming.enter_context(self.deployment)
            if not self._announced:
                announce_run(self._model, self.deployment.decision)
            if self._request.preview is not None:
                log.info(f"The preview is at {page.url}")
            streaming.enter_context(source)
            folder = holding.enter_context(claimed(self._out, own_files, self._overwrite))
            self._out, self._overwrite, self._announced = folder, True, True  # For another attempt.
            files = streaming.enter_context(ExitStack())
            ending = Ending(folder)
            with ending.noting():
                sinks = list(map(files.enter_context, file_sinks(folder, source, self._options)))
                stream(source, self.deployment, [*sinks, *watchers], statistics, self._view)
                if not self._live:
                    self.deployment.check_last_frame()
            with ending.closing(files):
                # Written now as well, so that nothing in the comparison can lose the run's figures.
                result = self._store(self._result(folder, statistics, ending), ending)
        if (
            isinstance(ending.cause, KeyboardInterrupt)
            and self._live
            and not self._options.duration
        ):
            ending.cause = None
        return result, ending

    def _reject(self, result: RunResult, ending: Ending) -> None:
        """Should the next attempt never begin, these results must not pass for finished ones."""
        cause = f"{self.deployment.choice} misses its parity budget on this footage."
        self._store(replace(result, complete=False, cut_short_by=cause), ending)

    def _store(self, result: RunResult, ending: Ending) -> RunResult:
        result = replace(result, warnings=list(dict.fromkeys(self._warnings)))
        with ending.storing():
            write_json(Path(result.out, SUMMARY_FILE), asdict(result))
        return result

    def _result(self, folder: Path, statistics: Statistics, ending: Ending) -> RunResult:
        source, options, first = self._source, self._options, statistics.first_frame_size
        present = [n for n in result_names(folder) if n == SUMMARY_FILE or (folder / n).exists()]
        written = {"masks": options.masks, "overlays": options.overlay and not source.rate}
        kept = [name for name in present if not written.get(name, True)]
        return RunResult(
            format_version=FORMAT_VERSION,
            source=source.label,
            out=str(folder),
            files=[name for name in present if name not in kept],
            kept=kept,
            complete=ending.cause is None,
            model=folders.model_label(self._model),
            engine=self.deployment.choice.engine,
            precision=self.deployment.choice.precision,
            input_size=list(self._input_size(first)) if first else None,
            frames=statistics.frames,
            dropped_frames=source.dropped_frames,
            fps=statistics.fps,
            latency_ms=statistics.latency_ms(),
            stages_ms=statistics.stages_ms(),
            peak_rss_mb=statistics.peak_rss_mb,
            gpu_memory_mb=self.deployment.gpu_memory_mb(),
            topology=statistics.topology.per_frame(),
            roi=options.roi,
            tile=options.tile,
            every=options.every,
            duration_s=options.duration,
            cut_short_by=in_words(ending.cause),
            gaps=list(source.gaps),
        )

    def _input_size(self, frame: Size) -> Size:
        if multiscale := self._view.multiscale_for(frame):
            return multiscale.finest_size(self._view.region.box(frame).size)
        sizing = self._model.card.preprocessing.at_size(self._options.size)
        return sizing.input_size(self._view.submitted_size(frame))
