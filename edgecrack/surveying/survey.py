"""`edgecrack survey`: plan the survey, stream the drive through it, and write the summary."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from edgecrack.engines.deployment import Deployment, Footage, ParityMissedError
from edgecrack.engines.selection import announce_run
from edgecrack.io import folders
from edgecrack.io.results import SUMMARY_FILE, ResultWriter, claim_results_folder, collect_warnings
from edgecrack.surveying.check_rig import draw_metre_grid, has_rig_file, write_rig_file
from edgecrack.surveying.checks import survey_failure, survey_warnings
from edgecrack.surveying.footage.drive import Drive
from edgecrack.surveying.options import SurveyOptions, Videos
from edgecrack.surveying.pipeline import SurveyPipeline
from edgecrack.surveying.plan import SurveyPlan
from edgecrack.surveying.report.page import write_report
from edgecrack.surveying.report.results import (
    FORMAT_VERSION,
    GRID_FILE,
    REPORT_FILE,
    RESULT_FILES,
    RIG_FILE,
    SurveyResult,
    check_survey_folder,
    own_files,
)
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.view import DEFAULT_VIEW, View
from edgecrack_runtime.view.multiscale import Multiscale

log = logging.getLogger(__name__)

_GRID_SIZE = 1280, 1280


@dataclass(frozen=True)
class FailedDrive:
    videos: list[str]
    out: str
    error: str


@dataclass(frozen=True)
class SurveyedDrives:
    out: str
    complete: bool
    drives: list[SurveyResult]
    failed: list[FailedDrive]


def survey(video: Videos | None = None, **keywords: Any) -> SurveyResult:
    """Measure the cracking of each section of a drive, and write the tables and the report.

    The keywords are those of `SurveyOptions`. If the drive breaks off, the sections so far are
    kept and EdgecrackError is raised.
    """
    options = SurveyOptions(video, **keywords)
    drive, *more = options.find_drives()
    if more:
        raise EdgecrackError(f"The footage holds {1 + len(more)} drives. Call survey_drives.")
    return survey_drive(drive, options, options.out)


def survey_drives(video: Videos | None = None, **keywords: Any) -> SurveyedDrives:
    """Like `survey`, but each drive of a card gets a folder of its own, and may fail alone."""
    options = SurveyOptions(video, **keywords)
    return survey_each(options.find_drives(), options)


def survey_each(drives: Sequence[Drive], options: SurveyOptions) -> SurveyedDrives:
    if len(drives) > 1 and options.start_s is not None:
        raise EdgecrackError(
            f"--start is the time of one drive, and there are {len(drives)}. Pass --clock-offset-s."
        )
    names = [f"drive-{number:02}" for number in range(1, len(drives) + 1)]
    if options.out:
        for name in names:
            check_survey_folder(options.out / name, options.overwrite)
    parent = folders.claim_output(options.out, folders.RESULTS, (), options.overwrite)
    _warn_of_other_surveys(parent, [parent / name for name in names])
    results, failed = [], []
    for drive, name in zip(drives, names, strict=True):
        log.info(f"Surveying {name} of {len(drives)}, from {drive.clips[0][0]}.")
        try:
            results.append(survey_drive(drive, options, parent / name))
        except EdgecrackError as error:
            log.warning(f"{name}: {error}")
            failed.append(FailedDrive(drive.labels, str(parent / name), str(error)))
    return SurveyedDrives(str(parent), not failed, results, failed)


def survey_drive(drive: Drive, options: SurveyOptions, folder: Path | None) -> SurveyResult:
    overwrite, size = options.overwrite, options.size
    check_survey_folder(folder, overwrite)
    if folder:
        _warn_of_other_surveys(folder, [folder])
    with collect_warnings() as warnings:
        plan = SurveyPlan(drive, options)
        multiscale = Multiscale(plan.model.card, at_finest_size=True)
        view = DEFAULT_VIEW if size else View(multiscale=multiscale)
        footage = Footage(plan.strips.size, repeatable=True)
        engine, precision = options.engine, options.precision
        deployment = Deployment(plan.model, engine, precision, size, footage, view=view)
        announce_run(plan.model, deployment.selection)

        def attempt() -> SurveyResult:
            nonlocal folder, overwrite
            with deployment, claim_results_folder(folder, own_files, overwrite) as folder:
                overwrite = True  # Another attempt replaces this one's files.
                return _survey_once(plan, deployment, ResultWriter(folder, warnings))

        return deployment.repeat_until_parity(attempt)


def _warn_of_other_surveys(out: Path, replaced: Sequence[Path]) -> None:
    earlier = [out, *sorted(out.glob("drive-[0-9][0-9]*"))]
    if left := [str(f) for f in earlier if f not in replaced and (f / REPORT_FILE).exists()]:
        log.warning(f"Results of an earlier survey stay in {', '.join(left)}.")


def _survey_once(plan: SurveyPlan, deployment: Deployment, writer: ResultWriter) -> SurveyResult:
    """Writes the summary and the report however the drive ends, unless parity is missed."""
    folder = writer.folder
    with writer.files:
        pipeline = writer.files.enter_context(closing(SurveyPipeline(plan, folder)))
        started_s = time.perf_counter()
        with writer.recording_errors():
            write_rig_file(plan, folder)
            grid = draw_metre_grid(plan.clear_frame, plan.camera, plan.window)
            grid.thumbnail(_GRID_SIZE)
            grid.save(folder / GRID_FILE, quality=80)
            pipeline.run(deployment)
            deployment.check_last_frame()
            if errors := [*plan.drive.errors, *filter(None, [pipeline.odometer.failure()])]:
                raise EdgecrackError("\n".join(errors))
        if isinstance(writer.error, ParityMissedError) or (
            isinstance(writer.error, EdgecrackError | None) and deployment.missed()
        ):
            raise ParityMissedError(deployment.config)
        # After a bug or a failed write, the buffered road is not worth measuring.
        if isinstance(writer.error, EdgecrackError | KeyboardInterrupt | None):
            writer.files.callback(pipeline.finish)
        with writer.finishing():
            summary = _summarise(pipeline, deployment, seconds=time.perf_counter() - started_s)
            if writer.error is None and (failure := survey_failure(summary)):
                writer.error = EdgecrackError(failure)
            result = writer.write_summary(summary)
            if (folder / SUMMARY_FILE).exists():  # Or the report would call a failure complete.
                with writer.writing():
                    centrelines = pipeline.section_writer.centrelines
                    write_report(folder, result, centrelines, plan.model.card)
            if not (folder / REPORT_FILE).exists():
                names = [name for name in result.files if name != REPORT_FILE]
                writer.write_summary(replace(result, files=names))
    for warning in summary.warnings:
        log.warning(warning)
    kept = f"The sections measured so far are kept in {folder}."
    writer.raise_error(kept if result.sections and not result.saw_too_little else None)
    return result


def _summarise(pipeline: SurveyPipeline, deployment: Deployment, *, seconds: float) -> SurveyResult:
    plan, odometer, folder = pipeline.plan, pipeline.odometer, pipeline.folder
    rows = pipeline.section_writer.sections
    upcoming = SUMMARY_FILE, REPORT_FILE
    files = [name for name in RESULT_FILES if name in upcoming or (folder / name).exists()]
    return SurveyResult(
        format_version=FORMAT_VERSION,
        videos=plan.drive.labels,
        gps=plan.gps,
        out=str(folder),
        files=files + [RIG_FILE] * has_rig_file(plan, folder),
        complete=False,
        cut_short_by=None,
        model=folders.model_label(plan.model),
        model_sha256=plan.model.card.weights_sha256,
        engine=deployment.config.engine,
        precision=deployment.config.precision,
        rig=plan.camera.rig.settings(),
        estimated=plan.estimated,
        clock_offset_s=plan.clock_offset_s,
        thresholds=asdict(plan.thresholds),
        frame_size=list(plan.drive.frame_size),
        frame_spacing_m=plan.frame_spacing_m,
        section_m=plan.section_m,
        width_m=round(plan.strips.grid.width_m, 2),
        near_m=round(plan.strips.grid.start_m, 3),
        mm_per_pixel=round(1000 * plan.strips.pixel_m, 2),
        network_mm_per_pixel=round(1000 * plan.strips.grid.cell_m, 2),
        no_widths_because=plan.no_widths_because,
        frames=odometer.frames,
        matched_frames=odometer.matched_frames,
        blank_frames=odometer.blank_frames,
        strips=pipeline.strips,
        distance_m=round(odometer.distance_m, 2),
        guessed_m=round(odometer.guessed_m, 2),
        surveyed_m=round(sum(r.coverage * (r.end_m - r.start_m) for r in rows), 2),
        not_surveyed_m=pipeline.section_writer.not_surveyed_m,
        longitudinal_m=round(sum(r.longitudinal_m or 0 for r in rows), 2),
        transverse_m=round(sum(r.transverse_m or 0 for r in rows), 2),
        pattern_m2=round(sum(r.pattern_m2 or 0 for r in rows), 2),
        pattern_m=round(sum(r.pattern_m or 0 for r in rows), 2),
        video_s=round(odometer.time_s, 2),
        seconds=round(seconds, 2),
        peak_rss_mb=round(pipeline.peak_rss_mb, 1),
        warnings=survey_warnings(pipeline),
        sections=rows,
    )
