"""`edgecrack run`, for one source."""

from pathlib import Path

from edgecrack.running.options import Roi, checked_options
from edgecrack.running.single import Request, run_one
from edgecrack.running.summary import RunResult
from edgecrack.workflows.arguments import as_optional_path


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
    request = Request(
        video=video,
        images=images,
        camera=camera,
        model=model,
        engine=engine,
        precision=precision,
        options=options,
        preview=preview,
    )
    return run_one(request, as_optional_path("--out", out), overwrite)
