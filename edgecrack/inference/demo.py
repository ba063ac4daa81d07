"""`edgecrack demo`: a rendered clip, run through the bundled model."""

from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

from edgecrack.inference.results import RunResult, check_results_folder, own_files
from edgecrack.inference.run import run
from edgecrack.io.arguments import as_optional_path
from edgecrack.io.results import claim_results_folder
from edgecrack.synthetic import render_drive
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.progress import progress_bar

CLIP_FILE = "demo-road.mp4"
PICTURE_FILE = "demo.jpg"
SIZE = Size(1280, 720)
FRAMES = 90
RATE = Fraction(30)


def demo(*, out: str | Path | None = None, overwrite: bool = False) -> RunResult:
    """Render a short drive over cracked road, and run the bundled model on it."""
    from edgecrack_runtime.sinks.video import VideoWriter

    folder = as_optional_path("--out", out)
    check_results_folder(folder, None, overwrite)
    with (
        claim_results_folder(
            folder, lambda at: [*own_files(at), CLIP_FILE, PICTURE_FILE], overwrite
        ) as folder,
        closing(VideoWriter(clip := folder / CLIP_FILE, SIZE, RATE)) as writer,
        progress_bar("Rendering a road", FRAMES) as advance,
    ):
        for index, (image, _) in enumerate(render_drive(0, SIZE, FRAMES)):
            writer.write(image, index / RATE)
            advance()
    result = run(clip, out=folder, overwrite=True)
    _side_by_side(clip, folder / "overlay.mp4").save(folder / PICTURE_FILE, quality=85)
    return result


def _side_by_side(*videos: Path) -> Image.Image:
    from edgecrack_runtime.sources.video import VideoSource

    first_frames = []
    for video in videos:
        with VideoSource(video) as source:
            first_frames.append(next(iter(source)).image)
    return Image.fromarray(np.hstack(first_frames))
