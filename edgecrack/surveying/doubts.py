"""What a reader of a survey's figures must be warned of."""

from collections.abc import Iterator

from edgecrack.surveying.odometer import Odometer
from edgecrack.surveying.plan import Plan

_COARSEST_CELL_M = 0.02


def doubts_of(plan: Plan, odometer: Odometer) -> Iterator[str]:
    grid, lane_m = plan.strips.grid, plan.camera.rig.lane_width_m
    if grid.cell_m > _COARSEST_CELL_M:
        yield (
            f"The network got {1000 * grid.cell_m:.0f} mm a pixel, so it missed all but the widest "
            "cracks. It takes a larger --size, or a sharper video."
        )
    if grid.width_m < lane_m / 2:
        yield f"The figures are for the {grid.width_m:.1f} m in view, of a lane of {lane_m:g} m."
    if odometer.blank_frames > 0.02 * odometer.frames:
        yield f"{odometer.blank_frames} of {odometer.frames} frames are black, white or blank."
    if odometer.guessed_m > max(1, 0.01 * odometer.distance_m):
        yield (
            f"For {odometer.guessed_m:.0f} m neither the pictures nor a track gave the distance, "
            "so the last known speed was kept. The sections after that may be misplaced."
        )
    if odometer.track:
        yield from _of_the_track(odometer, odometer.track.driven_m(0, odometer.time_s))


def _of_the_track(odometer: Odometer, by_track_m: float | None) -> Iterator[str]:
    if abs((scale := odometer.chainage.scale) - 1) > 0.06:
        yield (
            f"The track makes the road {scale:.2f} times as long as the pictures do. Distances "
            "follow the track, but check the rig, and that the video is in real time."
        )
    elif by_track_m is not None and abs(by_track_m - odometer.distance_m) > 10 + 0.06 * by_track_m:
        check = (
            "--frame-spacing-m, and that no frames are missing"
            if odometer.spacing_m
            else "--clock-offset-s"
        )
        yield (
            f"The track gives {by_track_m:.0f} m for this video, and its frames "
            f"{odometer.distance_m:.0f} m, which the sections follow. Check {check}."
        )
    if not odometer.spacing_m and odometer.matched_frames < odometer.pairs / 2:
        yield (
            "Most frames could not be matched with one another. Their strips are placed by the "
            "track alone, so a crack at a seam may be missed or counted twice."
        )
