"""`edgecrack survey`."""

import logging
import time
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

from edgecrack.engines.deployment import Deployment, Footage, ParityMissedError
from edgecrack.engines.selection import announce_run
from edgecrack.io import folders
from edgecrack.io.arguments import as_optional_path, checked_number, whole_number
from edgecrack.io.logs import collect_warnings
from edgecrack.io.results import SUMMARY_FILE, ResultWriter, claim_results_folder
from edgecrack.surveying.cracks.measuring import Measurer
from edgecrack.surveying.cracks.thresholds import Thresholds, read_thresholds
from edgecrack.surveying.gps import Track, open_track
from edgecrack.surveying.gps.fixes import seconds_of
from edgecrack.surveying.odometry.odometer import Odometer
from edgecrack.surveying.odometry.registration import Matcher
from edgecrack.surveying.pipeline import Surveyor
from edgecrack.surveying.plan import SurveyPlan, Videos, survey_warnings
from edgecrack.surveying.report.folder import RESULT_FILES, check_survey_folder, own_files
from edgecrack.surveying.report.page import REPORT_FILE, write_report
from edgecrack.surveying.report.route import Route
from edgecrack.surveying.report.section_writer import SectionWriter
from edgecrack.surveying.report.sections import FORMAT_VERSION, SurveyResult
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.view import WHOLE, View
from edgecrack_runtime.view.multiscale import Multiscale

log = logging.getLogger(__name__)

_MOST_OFFSET_S = 4e9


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
        limits = Thresholds() if thresholds is None else read_thresholds(Path(thresholds))
        stored = folders.find_model(model)
        plan = SurveyPlan.of(video, rig, stored.card, size)
        job = _Job(
            plan=plan,
            model=stored,
            limits=limits,
            gps=None if gps is None else str(gps),
            track=_track(plan, gps, clock_offset_s, start),
            frame_spacing_m=frame_spacing_m,
            section_m=section_m,
            warnings=warnings,
        )
        footage = Footage(plan.strips.size, repeatable=True)
        view = (
            View(multiscale=Multiscale(stored.card, at_finest_size=True)) if size is None else WHOLE
        )
        deployment = Deployment(stored, engine, precision, size, footage, view=view)
        announce_run(stored, deployment.decision)

        def attempt() -> SurveyResult:
            nonlocal folder, overwrite
            with deployment, claim_results_folder(folder, own_files, overwrite) as folder:
                overwrite = True  # For another attempt.
                return _attempt(job, deployment, folder)

        return deployment.repeat_until_parity(attempt)


@dataclass(frozen=True, kw_only=True)
class _Job:
    plan: SurveyPlan
    model: StoredModel
    limits: Thresholds
    gps: str | None
    track: Track | None
    frame_spacing_m: float | None
    section_m: float
    warnings: list[str]
    """Those logged so far."""


def _attempt(job: _Job, deployment: Deployment, folder: Path) -> SurveyResult:
    plan, limits, section_m = job.plan, job.limits, job.section_m
    grid, no_widths_because = plan.strips.grid, plan.no_widths_because(limits)
    odometer = Odometer(Matcher(plan.camera, plan.window), job.track, job.frame_spacing_m)
    route = Route(job.track, grid.start_m)
    ledger = SectionWriter(folder, route, grid, limits, section_m, not no_widths_because)
    surveyor = Surveyor(plan, odometer, route, Measurer(grid, limits, section_m), ledger)
    writer = ResultWriter(folder, job.warnings)
    with writer.files as files:
        files.enter_context(ledger)
        started_s = time.perf_counter()
        with writer.recording_errors():
            surveyor.drive(deployment)
            deployment.check_last_frame()
            if problems := [*plan.drive.problems, *filter(None, [odometer.problem()])]:
                raise EdgecrackError("\n".join(problems))
        if isinstance(writer.error, ParityMissedError) or (
            isinstance(writer.error, EdgecrackError | None) and deployment.missed()
        ):
            raise ParityMissedError(deployment.choice)

        if isinstance(writer.error, EdgecrackError | KeyboardInterrupt | None):
            files.callback(surveyor.finish)
        with writer.finishing():
            rows = ledger.sections
            doubts = list(survey_warnings(plan, odometer))
            written = SUMMARY_FILE, REPORT_FILE
            result = SurveyResult(
                format_version=FORMAT_VERSION,
                videos=plan.drive.labels,
                gps=job.gps,
                out=str(folder),
                files=[
                    name for name in RESULT_FILES if name in written or (folder / name).exists()
                ],
                complete=False,
                cut_short_by=None,
                model=folders.model_label(job.model),
                engine=deployment.choice.engine,
                precision=deployment.choice.precision,
                rig={k: v for k, v in asdict(plan.camera.rig).items() if v is not None},
                thresholds=asdict(limits),
                frame_size=list(plan.drive.frame_size),
                frame_spacing_m=job.frame_spacing_m,
                section_m=section_m,
                width_m=round(grid.width_m, 2),
                mm_per_pixel=round(1000 * plan.strips.pixel_m, 2),
                no_widths_because=no_widths_because,
                frames=odometer.frames,
                matched_frames=odometer.matched_frames,
                blank_frames=odometer.blank_frames,
                strips=surveyor.strips,
                distance_m=round(odometer.distance_m, 2),
                guessed_m=round(odometer.guessed_m, 2),
                surveyed_m=round(sum(r.coverage * (r.end_m - r.start_m) for r in rows), 2),
                longitudinal_m=round(sum(r.longitudinal_m or 0 for r in rows), 2),
                transverse_m=round(sum(r.transverse_m or 0 for r in rows), 2),
                pattern_m2=round(sum(r.pattern_m2 or 0 for r in rows), 2),
                pattern_m=round(sum(r.pattern_m or 0 for r in rows), 2),
                video_s=round(odometer.time_s, 2),
                seconds=round(time.perf_counter() - started_s, 2),
                peak_rss_mb=round(surveyor.peak_rss_mb, 1),
                warnings=doubts,
                sections=rows,
            )
            result = writer.write_summary(result)
            with writer.writing():
                write_report(folder, result, ledger.courses, job.model.card)
            if not (folder / REPORT_FILE).exists():
                names = [name for name in result.files if name != REPORT_FILE]
                writer.write_summary(replace(result, files=names))

    for doubt in doubts:
        log.warning(doubt)
    writer.raise_error(f"What was measured is kept in {folder}." if rows else None)
    return result


def _track(
    plan: SurveyPlan, gps: str | Path | None, offset_s: float, start: str | datetime | None
) -> Track | None:
    offset_s = checked_number("--clock-offset-s", offset_s, -_MOST_OFFSET_S, _MOST_OFFSET_S)
    if gps is None:
        if offset_s or start:
            raise EdgecrackError("--start and --clock-offset-s go with --gps.")
        return None
    start_s = plan.drive.recorded_at_s if start is None else seconds_of(str(start))
    if start is not None and (start_s is None or not 0 <= start_s <= _MOST_OFFSET_S):
        raise EdgecrackError(
            f"--start takes a time like 2026-05-31T14:03:00+02:00, from 1970 to 2095, "
            f"not {start!r}."
        )
    return open_track(Path(gps), start_s, offset_s, plan.drive.duration_s)
