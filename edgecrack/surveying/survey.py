"""`edgecrack survey`: plan the survey, stream the drive through it, and write the summary."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path

from edgecrack.engines.deployment import Deployment, Footage, ParityMissedError
from edgecrack.engines.selection import announce_run
from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path, checked_number, whole_number
from edgecrack.io.results import SUMMARY_FILE, ResultWriter, claim_results_folder, collect_warnings
from edgecrack.surveying.odometry.odometer import VisualOdometer
from edgecrack.surveying.pipeline import SurveyPipeline
from edgecrack.surveying.plan import SurveyPlan, Videos
from edgecrack.surveying.report.page import write_report
from edgecrack.surveying.report.results import (
    FORMAT_VERSION,
    REPORT_FILE,
    RESULT_FILES,
    SurveyResult,
    check_survey_folder,
    own_files,
)
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.view import DEFAULT_VIEW, View
from edgecrack_runtime.view.multiscale import Multiscale

log = logging.getLogger(__name__)

_MAX_CELL_M = 0.02
"""Coarser input than this gets a warning."""


def survey(
    video: Videos,
    *,
    rig: str | Path,
    gps: str | Path | None = None,
    clock_offset_s: float = 0,
    start: str | datetime | None = None,
    frame_spacing_m: float | None = None,
    section_m: float = 100,
    thresholds: str | Path | None = None,
    model: str | Path = "bundled",
    engine: str = "auto",
    precision: str = "auto",
    size: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> SurveyResult:
    """Measure the cracking of each section of a drive, and write the tables and the report.

    If the drive breaks off, the sections so far are kept and EdgecrackError is raised.
    """
    require_extra("survey", "A survey")
    section_m = checked_number("--section-m", section_m, 1, 10_000)
    if frame_spacing_m is not None:
        frame_spacing_m = checked_number("--frame-spacing-m", frame_spacing_m, 0.001, 1000)
    size = None if size is None else whole_number("--size", size)
    folder = as_optional_path("--out", out)
    check_survey_folder(folder, overwrite)
    with collect_warnings() as warnings:
        plan = SurveyPlan(
            video,
            rig=rig,
            thresholds=thresholds,
            model=model,
            size=size,
            gps=gps,
            clock_offset_s=clock_offset_s,
            start=start,
            frame_spacing_m=frame_spacing_m,
            section_m=section_m,
        )
        multiscale = Multiscale(plan.model.card, at_finest_size=True)
        view = DEFAULT_VIEW if size else View(multiscale=multiscale)
        footage = Footage(plan.strips.size, repeatable=True)
        deployment = Deployment(plan.model, engine, precision, size, footage, view=view)
        announce_run(plan.model, deployment.selection)

        def attempt() -> SurveyResult:
            nonlocal folder, overwrite
            with deployment, claim_results_folder(folder, own_files, overwrite) as folder:
                overwrite = True  # Another attempt replaces this one's files.
                return _survey_once(plan, deployment, ResultWriter(folder, warnings))

        return deployment.repeat_until_parity(attempt)


def _survey_once(plan: SurveyPlan, deployment: Deployment, writer: ResultWriter) -> SurveyResult:
    """Writes the summary and the report however the drive ends, unless parity is missed."""
    folder = writer.folder
    with writer.files:
        pipeline = writer.files.enter_context(closing(SurveyPipeline(plan, folder)))
        started_s = time.perf_counter()
        with writer.recording_errors():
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
    writer.raise_error(kept if result.sections else None)
    return result


def _summarise(pipeline: SurveyPipeline, deployment: Deployment, *, seconds: float) -> SurveyResult:
    plan, odometer, folder = pipeline.plan, pipeline.odometer, pipeline.folder
    rows = pipeline.section_writer.sections
    upcoming = SUMMARY_FILE, REPORT_FILE
    return SurveyResult(
        format_version=FORMAT_VERSION,
        videos=plan.drive.labels,
        gps=None if plan.gps is None else str(plan.gps),
        out=str(folder),
        files=[name for name in RESULT_FILES if name in upcoming or (folder / name).exists()],
        complete=False,
        cut_short_by=None,
        model=folders.model_label(plan.model),
        engine=deployment.config.engine,
        precision=deployment.config.precision,
        rig={k: v for k, v in asdict(plan.camera.rig).items() if v is not None},
        thresholds=asdict(plan.thresholds),
        frame_size=list(plan.drive.frame_size),
        frame_spacing_m=plan.frame_spacing_m,
        section_m=plan.section_m,
        width_m=round(plan.strips.grid.width_m, 2),
        mm_per_pixel=round(1000 * plan.strips.pixel_m, 2),
        no_widths_because=plan.no_widths_because,
        frames=odometer.frames,
        matched_frames=odometer.matched_frames,
        blank_frames=odometer.blank_frames,
        strips=pipeline.strips,
        distance_m=round(odometer.distance_m, 2),
        guessed_m=round(odometer.guessed_m, 2),
        surveyed_m=round(sum(r.coverage * (r.end_m - r.start_m) for r in rows), 2),
        longitudinal_m=round(sum(r.longitudinal_m or 0 for r in rows), 2),
        transverse_m=round(sum(r.transverse_m or 0 for r in rows), 2),
        pattern_m2=round(sum(r.pattern_m2 or 0 for r in rows), 2),
        pattern_m=round(sum(r.pattern_m or 0 for r in rows), 2),
        video_s=round(odometer.time_s, 2),
        seconds=round(seconds, 2),
        peak_rss_mb=round(pipeline.peak_rss_mb, 1),
        warnings=[*_coverage_warnings(plan, odometer), *_distance_warnings(odometer)],
        sections=rows,
    )


def _coverage_warnings(plan: SurveyPlan, odometer: VisualOdometer) -> Iterator[str]:
    grid, lane_m = plan.strips.grid, plan.camera.rig.lane_width_m
    if grid.cell_m > _MAX_CELL_M:
        yield (
            f"The network got {1000 * grid.cell_m:.0f} mm a pixel, so it missed all but the widest "
            "cracks. Pass a larger --size, or use a sharper video."
        )
    if grid.width_m < lane_m / 2:
        yield f"The figures cover only the {grid.width_m:.1f} m in view of the {lane_m:g} m lane."
    if odometer.blank_frames > 0.02 * odometer.frames:
        yield f"{odometer.blank_frames} of {odometer.frames} frames are black, white or blank."


def _distance_warnings(odometer: VisualOdometer) -> Iterator[str]:
    if odometer.guessed_m > max(1, 0.01 * odometer.distance_m):
        yield (
            f"For {odometer.guessed_m:.0f} m neither the video nor a track gave the distance, "
            "so the last known speed was kept. The sections after that may be misplaced."
        )
    if not odometer.track:
        return
    by_track_m = odometer.track.driven_m(0, odometer.time_s)
    if abs((scale := odometer.chainage.scale) - 1) > 0.06:
        yield (
            f"The track gives {scale:.2f} times the distance measured from the video. Distances "
            "follow the track, but check the rig, and that the video plays in real time."
        )
    elif by_track_m is not None and abs(by_track_m - odometer.distance_m) > 10 + 0.06 * by_track_m:
        check = (
            "--frame-spacing-m, and that no frames are missing"
            if odometer.spacing_m
            else "--clock-offset-s"
        )
        yield (
            f"The track gives a distance of {by_track_m:.0f} m, but the frames give "
            f"{odometer.distance_m:.0f} m. The sections follow the frames. Check {check}."
        )
    if not odometer.spacing_m and odometer.matched_frames < odometer.pairs / 2:
        yield (
            "Most frames could not be matched with one another. Their strips are placed by the "
            "track alone, so a crack at a seam may be missed or counted twice."
        )
