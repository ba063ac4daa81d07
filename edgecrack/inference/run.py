"""`edgecrack run`, for one source: open it, stream it through the engine, write the summary."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from edgecrack.engines import EngineConfig
from edgecrack.engines.deployment import Deployment, Footage, ParityMissedError, describe_miss
from edgecrack.engines.isolated import ReferenceFailedError
from edgecrack.engines.reference import open_reference
from edgecrack.engines.selection import announce_run
from edgecrack.inference.options import RunOptions, file_sinks, open_source
from edgecrack.inference.positions import find_locator
from edgecrack.inference.results import (
    FORMAT_VERSION,
    Roi,
    RunResult,
    check_results_folder,
    own_files,
    result_names,
)
from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path
from edgecrack.io.results import SUMMARY_FILE, ResultWriter, claim_results_folder, collect_warnings
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.parity import (
    BUDGETS,
    MIN_CENTRELINE_PX,
    Parity,
    ParityAccumulator,
    SkeletonizedMask,
)
from edgecrack_runtime.pipeline import stream
from edgecrack_runtime.sinks import Sink
from edgecrack_runtime.sinks.sample import SampleSink
from edgecrack_runtime.sinks.video import OverlayVideoSink
from edgecrack_runtime.sources.images import ImageSource
from edgecrack_runtime.statistics import Statistics, TopologyMeans
from edgecrack_runtime.view import make_view

log = logging.getLogger(__name__)

_UNMEASURED = Parity(None, None, None, None, None, 0, None)
_MIN_INTERVAL, _MIN_INTERVAL_WITH_MARGIN = 8, 300
"""`Footage`'s intervals between parity checks, in frames of video before `--every` skips any."""


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    video: str | Path | None = None
    images: str | Path | None = None
    camera: int | str | None = None
    camera_size: str | Sequence[int] | None = None
    camera_fps: int | None = None
    model: str | Path
    engine: str
    precision: str
    options: RunOptions
    preview: int | str | None = None
    start_with: EngineConfig | None = None
    """What was already selected for `engine` and `precision`, as for an archive's videos."""


def run(
    video: str | Path | None = None,
    *,
    images: str | Path | None = None,
    camera: int | str | None = None,
    camera_size: str | Sequence[int] | None = None,
    camera_fps: int | None = None,
    decoder: str = "auto",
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
    """Find the cracks in a video, in images or from a camera, and write the results.

    If the source fails midway, the results so far are kept and EdgecrackError is raised. Without a
    duration, a camera runs until Ctrl-C, and the result is then returned.
    """
    options = RunOptions(
        size=size,
        roi=roi,
        tile=tile,
        every=every,
        duration=duration,
        segment=segment,
        masks=masks,
        overlay=overlay,
        reference=reference,
        decoder=decoder,
    ).checked()
    request = RunRequest(
        video=video,
        images=images,
        camera=camera,
        camera_size=camera_size,
        camera_fps=camera_fps,
        model=model,
        engine=engine,
        precision=precision,
        options=options,
        preview=preview,
    )
    return run_request(request, as_optional_path("--out", out), overwrite)


def run_request(request: RunRequest, out: Path | None, overwrite: bool) -> RunResult:
    with collect_warnings() as warnings:
        job = _Run(request, out, overwrite, warnings)
        return job.deployment.repeat_until_parity(job.attempt)


class _Run:
    def __init__(
        self, request: RunRequest, out: Path | None, overwrite: bool, warnings: list[str]
    ) -> None:
        options = self._options = request.options
        self._preview, self._warnings = request.preview, warnings
        self._out, self._overwrite, self._announced = out, overwrite, False
        self._live = request.camera is not None
        self._source = source = open_source(
            request.video,
            request.images,
            request.camera,
            options,
            request.camera_size,
            request.camera_fps,
        )
        images = source.paths if isinstance(source, ImageSource) else ()
        check_results_folder(out, None if self._live else Path(source.label), overwrite, images)
        self._model = folders.find_model(request.model)
        self._view = make_view(self._model.card, options.size, options.region, options.tile)
        self._locate = find_locator(source)
        footage = Footage(source.frame_size, source.yuv, repeatable=not self._live)
        if not images:
            footage = replace(
                footage,
                min_interval=math.ceil(_MIN_INTERVAL / options.every),
                min_interval_with_margin=math.ceil(_MIN_INTERVAL_WITH_MARGIN / options.every),
            )
        self.deployment = Deployment(
            self._model,
            request.engine,
            request.precision,
            options.size,
            footage,
            view=self._view,
            start_with=request.start_with,
        )

    def attempt(self) -> RunResult:
        """Streams the source once, compares a sample with the reference, and writes the summary."""
        with ExitStack() as claim, SampleSink() as sample:
            result, writer = self._stream([sample] if self._options.reference else [], claim)
            if isinstance(writer.error, ParityMissedError):
                raise writer.error
            if isinstance(writer.error, EdgecrackError | None) or self._stopped_as_intended(writer):
                if not self._must_restart(result):
                    try:
                        result = self._compare_with_reference(result, sample)
                    except ReferenceFailedError as error:
                        log.warning(f"Parity was not measured. {error}")
                        result = replace(result, parity=_UNMEASURED)
                if self._must_restart(result):
                    # Should the next attempt never begin, these must not pass for finished results.
                    writer.error = miss = ParityMissedError(self.deployment.config)
                    writer.write_summary(result)
                    raise miss
            if result.parity:
                _warn_of_parity(result.parity, self.deployment.config)
            result = writer.write_summary(result)
        if not self._stopped_as_intended(writer):
            kept = f"The results for {result.frames} frames are kept in {result.out}."
            writer.raise_error(kept if result.frames else None)
        return result

    def _stream(self, watchers: list[Sink], claim: ExitStack) -> tuple[RunResult, ResultWriter]:
        """Frees the engine and the source on return. The folder stays locked until `claim` ends."""
        source, statistics = self._source, Statistics()
        with ExitStack() as streaming:
            if self._preview is not None:
                from edgecrack_runtime.sinks.preview import PreviewSink

                watchers.append(page := PreviewSink(self._preview, source, statistics))
                streaming.enter_context(page)
            streaming.enter_context(self.deployment)
            if not self._announced:
                announce_run(self._model, self.deployment.selection)
            if self._preview is not None:
                log.info(f"The preview is at {page.url}")
            streaming.enter_context(source)
            folder = claim.enter_context(
                claim_results_folder(self._out, own_files, self._overwrite)
            )
            self._out, self._overwrite, self._announced = folder, True, True  # For another attempt.
            writer = ResultWriter(folder, self._warnings)
            streaming.enter_context(writer.files)  # For SystemExit, or a second Ctrl-C.
            sinks: list[Sink] = []
            with writer.recording_errors():
                sinks = file_sinks(folder, source, self._options, self._locate)
                sinks = [writer.files.enter_context(sink) for sink in sinks]
                stream(source, self.deployment, [*sinks, *watchers], statistics, self._view)
            if not self._live and isinstance(writer.error, EdgecrackError | None):
                with writer.recording_errors():
                    self.deployment.check_last_frame()
            with writer.finishing():
                # Written now as well, so that nothing in the comparison can lose the run's figures.
                return writer.write_summary(self._summary(folder, statistics, sinks)), writer

    def _stopped_as_intended(self, writer: ResultWriter) -> bool:
        """Ctrl-C is how a camera's run without a duration ends."""
        endless = self._live and not self._options.duration
        return endless and isinstance(writer.error, KeyboardInterrupt)

    def _must_restart(self, result: RunResult) -> bool:
        """Whether parity is missed, and another attempt in a higher precision is possible."""
        missed = self.deployment.missed() or bool(result.parity and result.parity.passed is False)
        return missed and not self._live and self.deployment.can_fall_back

    def _compare_with_reference(self, result: RunResult, sample: SampleSink) -> RunResult:
        """Adds the parity and the topology of the sampled frames."""
        sample.drop_first(self.deployment.frames_before)
        if not (sizes := sample.frame_sizes):
            return result
        if (opened := open_reference(self._model, self._options.size)) is None:
            log.warning("Parity was not measured: that needs the weights or the FP32 file.")
            return replace(result, parity=_UNMEASURED)
        agreement = ParityAccumulator()
        means = {"deployed": TopologyMeans(), "reference": TopologyMeans()}
        with opened[1] as engine:
            expected = predict_masks(self._view.wrap(engine), sample.pictures())
            for *masks, frame_size in zip(sample.masks(), expected, sizes, strict=True):
                agreement.add(*map(SkeletonizedMask, masks))
                for mean, mask in zip(means.values(), masks, strict=True):
                    mean.add(self._view.measure(mask, frame_size))
        parity = agreement.parity(opened[0], BUDGETS[result.precision])
        sample_topology = {name: mean.per_frame() for name, mean in means.items()}
        return replace(result, parity=parity, sample_topology=sample_topology)

    def _summary(self, folder: Path, statistics: Statistics, sinks: list[Sink]) -> RunResult:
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
            complete=False,
            model=folders.model_label(self._model),
            engine=self.deployment.config.engine,
            precision=self.deployment.config.precision,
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
            gaps=list(source.gaps),
            decoder=source.decoder,
            encoder=next((s.encoder for s in sinks if isinstance(s, OverlayVideoSink)), None),
        )

    def _input_size(self, frame: Size) -> Size:
        if multiscale := self._view.multiscale_for(frame):
            return multiscale.finest_size(self._view.region.box(frame).size)
        sizing = self._model.card.preprocessing.with_size(self._options.size)
        return sizing.input_size(self._view.submitted_size(frame))


def _warn_of_parity(parity: Parity, deployed: EngineConfig) -> None:
    if parity.reference and parity.passed is None:
        log.warning(
            f"Parity is unproven: there are under {MIN_CENTRELINE_PX} pixels of crack "
            f"centreline in the {parity.frames} frames compared."
        )
    elif parity.passed is False:
        advice = {
            "fp32": "Try another --engine",
            "int8": "Use --precision auto, or export with --int8 and this footage as --calibration",
        }.get(deployed.precision, "Use --precision auto")
        log.warning(f"{describe_miss(deployed)}. {advice}.")
