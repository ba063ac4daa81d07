"""A model on rendered scenes: its score, the finest crack that it sees, and where it fails.

python tools/bundled_exam.py --picture docs/failures.jpg
"""

from collections.abc import Iterable
from pathlib import Path

import click
import cv2
import numpy as np
from PIL import Image

import edgecrack
from edgecrack.cli.printing import print_table
from edgecrack.evaluation.metrics import Match, centreline_match
from edgecrack_runtime.arrays import Mask, RgbImage
from edgecrack_runtime.topology import centreline
from tools.bundled_model.scenes.canvas import View
from tools.bundled_model.scenes.chance import Chance
from tools.bundled_model.scenes.exam import FRAME, question
from tools.bundled_model.scenes.surfaces import surface

QUESTIONS = range(120)
WIDTHS_PX, DARKNESSES = (0.5, 1, 1.5, 2, 3, 5), (0.2, 0.4, 0.7)
_FINER = 8


def answer(segment: edgecrack.Segmenter, number: int) -> tuple[RgbImage, Mask, Mask, Match]:
    picture, cracks, unknown = question(number)
    mask = segment(picture).mask & ~unknown
    return picture, cracks, mask, centreline_match(centreline(mask), centreline(cracks))


def score(segment: edgecrack.Segmenter, numbers: Iterable[int] = QUESTIONS) -> Match:
    return sum((answer(segment, number)[3] for number in numbers), Match())


def share_found(segment: edgecrack.Segmenter, width_px: float, darkness: float) -> float:
    """Of one wandering crack on each of twenty pavements."""
    found = Match()
    for number in range(20):
        chance = Chance(7, number)
        pavement = np.moveaxis(surface(chance, View.of(FRAME, 1, np.inf, 0, 0)), 0, -1)
        x = np.linspace(20, FRAME.width - 20, 80)
        y = chance.normal(0, 3, len(x)).cumsum()
        path = np.column_stack([x, FRAME.height / 2 + y - y.mean()]) * _FINER
        fine = np.zeros((_FINER * FRAME.height, _FINER * FRAME.width), np.uint8)
        cv2.polylines(fine, [path.astype(np.int32)], False, (255,), round(width_px * _FINER) - 1)
        cover = cv2.resize(fine, FRAME, interpolation=cv2.INTER_AREA) / 255
        picture = (pavement * (1 - darkness * cover[..., None])).clip(0, 255).astype(np.uint8)
        found += centreline_match(centreline(segment(picture).mask), centreline(cover > 0.1))
    return float(found.recall)


def failures(segment: edgecrack.Segmenter, each: int = 3) -> Image.Image:
    """The scenes with the most missed, then with the most false alarms, above their answers."""
    answers = [answer(segment, number) for number in QUESTIONS]
    rows = []
    for side in ("recall", "precision"):
        shares = [getattr(match, side) for *_, match in answers]
        worst = [answers[n] for n in np.argsort([s.part - s.whole for s in shares])[:each]]
        rows.append(np.hstack([picture for picture, *_ in worst]))
        rows.append(np.hstack([_marked(*shown[:3]) for shown in worst]))
    return Image.fromarray(np.vstack(rows))


def _marked(picture: RgbImage, cracks: Mask, mask: Mask) -> RgbImage:
    def near(pixels: Mask) -> Mask:
        return np.asarray(cv2.dilate(pixels.view(np.uint8), np.ones((9, 9), np.uint8)), np.bool_)

    marked = picture.copy()
    marked[cracks & ~near(mask)] = 0, 120, 255
    marked[mask] = 255, 32, 32
    marked[mask & near(cracks)] = 0, 220, 90
    return marked


@click.command(help=__doc__)
@click.option("--model", default="bundled", show_default=True)
@click.option("--picture", type=click.Path(dir_okay=False, path_type=Path))
def main(model: str, picture: Path | None) -> None:
    with edgecrack.Segmenter(model, precision="int8") as segment:
        match = score(segment)
        click.echo(
            f"Centreline F1 {match.f1:.3f}: precision {float(match.precision):.3f}, "
            f"recall {float(match.recall):.3f}"
        )
        rows = [
            [f"{darkness:.0%}", *(f"{share_found(segment, w, darkness):.0%}" for w in WIDTHS_PX)]
            for darkness in DARKNESSES
        ]
        print_table([["Darker by", *(f"{width} px" for width in WIDTHS_PX)], *rows])
        if picture:
            failures(segment).save(picture, quality=80)


if __name__ == "__main__":
    main()
