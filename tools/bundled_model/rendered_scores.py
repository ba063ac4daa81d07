"""Score a model on rendered scenes, and measure the thinnest and faintest crack that it finds.

`--picture docs/failures.jpg` redraws the picture of failures in the docs.
"""

import click
import cv2
import numpy as np
from PIL import Image

import edgecrack
from edgecrack.cli.printing import print_table
from edgecrack.evaluation.metrics import centreline_match
from edgecrack_runtime.arrays import RgbImage
from edgecrack_runtime.metrics import PrecisionRecall
from edgecrack_runtime.topology import centreline
from tools.bundled_model.scenes.canvas import Rng, View, dilate
from tools.bundled_model.scenes.sampling import TEST_SIZE, render_test_scene
from tools.bundled_model.scenes.surfaces import render_surface

TEST_SCENES, _UPSCALE = range(120), 8
WIDTHS_PX, DARKNESSES = (0.5, 1, 1.5, 2, 3, 5), (0.2, 0.4, 0.7)


def score(segment: edgecrack.Segmenter) -> PrecisionRecall:
    return sum((_predict(segment, index)[0] for index in TEST_SCENES), PrecisionRecall())


def crack_recall(segment: edgecrack.Segmenter, width_px: float, darkness: float) -> float:
    """Centreline recall, over one wandering crack on each of twenty pavements."""
    match = PrecisionRecall()
    for index in range(20):
        rng = Rng(7, index)
        pavement = np.moveaxis(render_surface(rng, View.from_camera(TEST_SIZE)), 0, -1)
        x = np.linspace(20, TEST_SIZE.width - 20, 80)
        y = rng.normal(0, 3, len(x)).cumsum()
        path = np.column_stack([x, TEST_SIZE.height / 2 + y - y.mean()]) * _UPSCALE
        fine = np.zeros((_UPSCALE * TEST_SIZE.height, _UPSCALE * TEST_SIZE.width), np.uint8)
        cv2.polylines(fine, [path.astype(np.int32)], False, (255,), round(width_px * _UPSCALE) - 1)
        coverage = cv2.resize(fine, TEST_SIZE, interpolation=cv2.INTER_AREA) / 255
        image = (pavement * (1 - darkness * coverage[..., None])).clip(0, 255).astype(np.uint8)
        match += centreline_match(centreline(segment(image).mask), centreline(coverage > 0.1))
    return float(match.recall)


def draw_failures(segment: edgecrack.Segmenter) -> Image.Image:
    """The scenes with the most misses and the most false positives, each above its prediction."""
    scenes = [_predict(segment, index) for index in TEST_SCENES]
    missed = sorted(scenes, key=lambda each: each[0].recall.part - each[0].recall.whole)
    false = sorted(scenes, key=lambda each: each[0].precision.part - each[0].precision.whole)
    rows = [np.hstack([picture for _, picture in worst[:3]]) for worst in (missed, false)]
    return Image.fromarray(np.vstack(rows))


def _predict(segment: edgecrack.Segmenter, index: int) -> tuple[PrecisionRecall, RgbImage]:
    image, cracks, unknown = render_test_scene(index)
    mask, marked = segment(image).mask & ~unknown, image.copy()
    marked[cracks & ~dilate(mask, 4)] = 0, 120, 255
    marked[mask] = 255, 32, 32
    marked[mask & dilate(cracks, 4)] = 0, 220, 90
    return centreline_match(centreline(mask), centreline(cracks)), np.vstack([image, marked])


@click.command(help=__doc__)
@click.option("--model", default="bundled", show_default=True)
@click.option("--picture", type=click.Path(dir_okay=False), help="Where to save the worst scenes.")
def main(model: str, picture: str | None) -> None:
    with edgecrack.Segmenter(model, precision="int8") as segment:
        match = score(segment)
        precision, recall = float(match.precision), float(match.recall)
        click.echo(f"Centreline F1 {match.f1:.3f}: precision {precision:.3f}, recall {recall:.3f}")
        rows = [
            [f"{darkness:.0%}", *(f"{crack_recall(segment, w, darkness):.0%}" for w in WIDTHS_PX)]
            for darkness in DARKNESSES
        ]
        print_table([["Darker by", *(f"{width} px" for width in WIDTHS_PX)], *rows])
        if picture:
            draw_failures(segment).save(picture, quality=80)


if __name__ == "__main__":
    main()
