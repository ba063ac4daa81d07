"""What a finished survey must warn of, and whether it saw enough road to count at all."""

from collections.abc import Iterator

from edgecrack.surveying.mosaic.visibility import COARSEST_M, Cause
from edgecrack.surveying.odometry.odometer import VisualOdometer
from edgecrack.surveying.pipeline import SurveyPipeline
from edgecrack.surveying.plan import SurveyPlan
from edgecrack.surveying.report.results import SurveyResult

_MAX_CELL_M = 0.02
"""Coarser input than this gets a warning."""
_MAX_UNSEEN_SHARE = 0.05
_REMEDIES = {
    Cause.HIDDEN: (
        "Keep further from the vehicle ahead. If the road was clear, check the rig with "
        "--check-rig."
    ),
    Cause.TOO_DARK: "Drive it again in daylight.",
    Cause.OVEREXPOSED: "Lower the camera's exposure.",
    Cause.BLURRED: (
        "Clean the lens and the windscreen, check the focus, and drive more slowly or in better "
        "light."
    ),
    Cause.TOO_COARSE: (
        f"A pixel may cover at most {1000 * COARSEST_M[0]:.0f} mm across the road and "
        f"{1000 * COARSEST_M[1]:.0f} mm along it. Use a larger --size, a smaller far_m, or a "
        "camera that is sharper or looks down more steeply."
    ),
    Cause.NO_FRAMES: "The camera was off, or its frames were too far apart.",
}


def survey_warnings(pipeline: SurveyPipeline) -> list[str]:
    odometer = pipeline.odometer
    return [
        *_coverage_warnings(pipeline.plan, odometer),
        *_distance_warnings(odometer),
        *_visibility_warnings(pipeline),
    ]


def survey_failure(result: SurveyResult) -> str | None:
    """Why the survey says nothing about the road, or None if it does."""
    if result.hardly_moved:
        return (
            f"The pictures show a drive of only {result.distance_m:.1f} m in "
            f"{result.video_s:.0f} s. If the vehicle went further, something that travels with it "
            "fills the view, or the rig is wrong: check it with --check-rig."
        )
    if not result.saw_too_little:
        return None
    filmed_m = {k: m for k, m in result.not_surveyed_m.items() if k != Cause.NO_FRAMES.label}
    return (
        f"Only {result.surveyed_m:.1f} m of road were seen well enough to find cracks. "
        + _describe_unseen(filmed_m)
    )


def _describe_unseen(lengths_m: dict[str, float]) -> str:
    """The causes that matter, and the way out of the largest, which comes first."""
    least_m = sum(lengths_m.values()) / 50
    causes = ", ".join(f"{cause} ({m:,.1f} m)" for cause, m in lengths_m.items() if m > least_m)
    remedies = {cause.label: remedy for cause, remedy in _REMEDIES.items()}
    return f"The rest: {causes}. {remedies[next(iter(lengths_m))]}" if lengths_m else ""


def _visibility_warnings(pipeline: SurveyPipeline) -> Iterator[str]:
    writer, strips = pipeline.section_writer, pipeline.plan.strips
    length_m = writer.sections[-1].end_m if writer.sections else 0
    if (unseen_m := sum(writer.not_surveyed_m.values())) > max(1, _MAX_UNSEEN_SHARE * length_m):
        yield (
            f"{max(0, 1 - unseen_m / length_m):.0%} of the road was surveyed. "
            + _describe_unseen(writer.not_surveyed_m)
        )
    if strips.compared_frames < strips.frames / 4:
        yield (
            "Few frames show the same road as another, so a vehicle, a kerb or the verge in the "
            "lane may have been surveyed as road. Check the top views."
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
    if odometer.lost_s > 1:
        yield (
            f"For {odometer.lost_s:.0f} s the vehicle moved while nothing gave its speed. The "
            "chainage leaves that road out."
        )
    if odometer.relied_on_markings and not odometer.track and not odometer.spacing_m:
        yield (
            "The road shows too little texture, so the distance comes from its markings, and may "
            "be a tenth off. A GPS track would check it."
        )
    if odometer.missing_frames:
        yield f"Missing frames: {odometer.missing_frames}. The distance allows for them."
    if unjoined := odometer.unjoined:
        more = f" and {len(unjoined) - 1} more" if unjoined[1:] else ""
        yield (
            f"The camera may have been off before {unjoined[0]}{more}, and nothing gives the "
            "distance driven meanwhile. The chainage leaves that road out."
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
