"""`edgecrack survey`."""

import logging
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from pathlib import Path

from edgecrack import folders
from edgecrack.engines.deployment import Deployment, Footage, ParityMissedError
from edgecrack.running.ending import Ending
from edgecrack.running.logged_warnings import logged_warnings
from edgecrack.running.options import whole_number
from edgecrack.running.results import SUMMARY_FILE, claimed
from edgecrack.running.summary import in_words
from edgecrack.surveying.doubts import doubts_of
from edgecrack.surveying.measuring import Measurer
from edgecrack.surveying.odometer import Odometer
from edgecrack.surveying.outputs.folder import RESULT_FILES, check_survey_folder, own_files
from edgecrack.surveying.outputs.ledger import Ledger
from edgecrack.surveying.outputs.report import REPORT_FILE, write_report
from edgecrack.surveying.plan import Plan, Videos, checked_number
from edgecrack.surveying.registration import Matcher
from edgecrack.surveying.route import Route
from edgecrack.surveying.streaming import Surveyor
from edgecrack.surveying.summary import FORMAT_VERSION, SurveyResult
from edgecrack.surveying.thresholds import Thresholds, read_thresholds
from edgecrack.surveying.tracks import Track, open_track
from edgecrack.surveying.tracks.times import seconds_of
from edgecrack.workflows.announce import announce_run
from edgecrack.workflows.arguments import as_optional_path
from edgecrack_runtime.errors import EdgecrackError, require_extra
from edgecrack_runtime.files import write_json
from edgecrack_runtime.multiscale import Multiscale
from edgecrack_runtime.store import StoredModel
from edgecrack_runtime.view import WHOLE, View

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
    with logged_warnings() as warnings:
        limits = Thresholds() if thresholds is None else read_thresholds(Path(thresholds))
        stored = folders.find_model(model)
        plan = Plan.of(video, rig, stored.card, size)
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
        while True:
            with deployment, claimed(folder, own_files, overwrite) as folder:
                if result := _attempt(job, deployment, folder):
                    return result
            deployment.step_up()
            overwrite = True


@dataclass(frozen=True, kw_only=True)
class _Job:
    plan: Plan
    model: StoredModel
    limits: Thresholds
    gps: str | None
    track: Track | None
    frame_spacing_m: float | None
    section_m: float
    warnings: list[str]
    """Those logged so far."""


def _attempt(job: _Job, deployment: Deployment, folder: Path) -> SurveyResult | None:
    """None if the precision misses parity on this drive, and a more exact one can take over."""
    plan, limits, section_m = job.plan, job.limits, job.section_m
    grid, no_widths_because = plan.strips.grid, plan.no_widths_because(limits)
    odometer = Odometer(Matcher(plan.camera, plan.window), job.track, job.frame_spacing_m)
    route = Route(job.track, grid.start_m)
    ledger = Ledger(folder, route, grid, limits, section_m, not no_widths_because)
    surveyor = Surveyor(plan, odometer, route, Measurer(grid, limits, section_m), ledger)
    with ExitStack() as files:
        files.enter_context(ledger)
        started_s = time.perf_counter()
        ending = Ending(folder)
        with ending.noting():
            surveyor.drive(deployment)
            deployment.check_last_frame()
            if problems := [*plan.drive.problems, *filter(None, [odometer.problem()])]:
                raise EdgecrackError("\n".join(problems))
        if isinstance(ending.cause, ParityMissedError) or (
            isinstance(ending.cause, EdgecrackError | None) and deployment.missed()
        ):
            return None

        if isinstance(ending.cause, EdgecrackError | KeyboardInterrupt | None):
            files.callback(surveyor.finish)
        with ending.closing(files):
            rows = ledger.sections
            doubts = list(doubts_of(plan, odometer))
            written = SUMMARY_FILE, REPORT_FILE
            result = SurveyResult(
                format_version=FORMAT_VERSION,
                videos=plan.drive.labels,
                gps=job.gps,
                out=str(folder),
                files=[
                    name for name in RESULT_FILES if name in written or (folder / name).exists()
                ],
                complete=ending.cause is None,
                cut_short_by=in_words(ending.cause),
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
                warnings=list(dict.fromkeys([*job.warnings, *doubts])),
                sections=rows,
            )
            with ending.storing():
                write_json(folder / SUMMARY_FILE, asdict(result))
                write_report(folder, result, ledger.courses, job.model.card)
            if not (folder / REPORT_FILE).exists():
                with ending.storing():
                    write_json(folder / SUMMARY_FILE, asdict(_without_report(result, ending)))

    for doubt in doubts:
        log.warning(doubt)
    ending.raise_cause(f"What was measured is kept in {folder}." if rows else None)
    return result


def _without_report(result: SurveyResult, ending: Ending) -> SurveyResult:
    files = [name for name in result.files if name != REPORT_FILE]
    return replace(result, files=files, complete=False, cut_short_by=in_words(ending.cause))


def _track(
    plan: Plan, gps: str | Path | None, offset_s: float, start: str | datetime | None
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
