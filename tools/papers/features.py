"""Draw what each stage of an encoder responds to, as in Figure 4 of RIFT's paper.

    python -m tools.papers.features --model runs/001 --model runs/002 --out features.png a.jpg

There is a row for each image and model: the image, the four stages, and the prediction.
"""

import io
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
import torch
from matplotlib.figure import Figure

from edgecrack.io.folders import find_model
from edgecrack.models import Network
from edgecrack.models.weights import load_network
from edgecrack_runtime.arrays import Floats, Size, image_size
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.files import write_atomically
from edgecrack_runtime.preprocess import logits_to_mask, resize_bilinear
from edgecrack_runtime.sources.images import read_image

STAGES = 4
COLUMNS = ["Image", *(f"Stage {stage + 1}" for stage in range(STAGES)), "Prediction"]


def stages_and_logits(network: Network, batch: Floats) -> tuple[list[Floats], Floats]:
    """The encoder's features at strides 4 to 32, each C×h×w, and the network's logits."""
    levels: list[torch.Tensor] = []
    encoder = network.body.get_submodule("encoder")
    hook = encoder.register_forward_hook(lambda _, __, output: levels.extend(output[-STAGES:]))
    with hook, torch.inference_mode():
        logits = network(torch.from_numpy(batch))
    return [level[0].numpy() for level in levels], logits[0, 0].numpy()


def response_map(features: Floats, size: Size) -> Floats:
    """The distance of each position's features from the median features, scaled from 0 to 1."""
    # Subtract each channel's constant offset, which may be far larger than its response.
    distance = np.linalg.norm(features - np.median(features, axis=(1, 2), keepdims=True), axis=0)
    least, most = np.percentile(distance, [1, 99.5])
    scaled = np.clip((distance - least) / max(most - least, 1e-12), 0, 1)
    return resize_bilinear(scaled.astype(np.float32), size)


def draw_stages(models: Sequence[str], images: Sequence[Path]) -> Figure:
    stored = [find_model(model) for model in models]
    networks = [load_network(model.origin()) for model in stored]
    frames = [read_image(image) for image in images]
    heights = [frame.shape[0] / frame.shape[1] for frame in frames for _ in stored]
    figure = Figure(figsize=(15, 2.45 * sum(heights) + 0.5), layout="constrained")
    grid = figure.subplots(len(heights), len(COLUMNS), squeeze=False, height_ratios=heights)
    rows = iter(grid)
    for frame in frames:
        for model, network in zip(stored, networks, strict=True):
            card, row = model.card, next(rows)
            size = card.preprocessing.input_size(image_size(frame))
            stages, logits = stages_and_logits(network, card.preprocessing.to_batch(frame))
            extent = (0, frame.shape[1], frame.shape[0], 0)
            row[0].imshow(frame, extent=extent)
            row[0].set_ylabel(card.architecture.name)
            for axes, features in zip(row[1:-1], stages, strict=True):
                axes.imshow(response_map(features, size), "inferno", vmin=0, vmax=1, extent=extent)
            mask = logits_to_mask(logits, size, card.threshold)
            row[-1].imshow(mask, "gray", vmin=0, vmax=1, extent=extent)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[])
    for axes, title in zip(grid[0], COLUMNS, strict=True):
        axes.set_title(title)
    return figure


@click.command(help=__doc__)
@click.argument("images", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--model",
    "models",
    multiple=True,
    default=["bundled"],
    help="Repeat it to compare several models.",
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), default="features.png")
def main(images: tuple[Path, ...], models: tuple[str, ...], out: Path) -> None:
    content = io.BytesIO()
    try:
        draw_stages(models, images).savefig(content, format="png", dpi=100)
        out.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(out, content.getvalue())
    except (EdgecrackError, OSError) as error:
        raise click.ClickException(str(error)) from error
    click.echo(out)


if __name__ == "__main__":
    main()
