"""Compare the masks from YUV planes with those from full-size RGB, in each video format.

    python -m tools.benchmarks.yuv_parity [--photos DIR]

Both go through the FP32 network. FFmpeg makes the RGB, once with exact rounding and once with its
default, which is faster and on x86-64 about one level too dark.
"""

import tempfile
from collections.abc import Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import av.filter
import click
import numpy as np

from edgecrack.engines import EngineConfig, open_engine
from edgecrack.io.folders import find_model
from edgecrack_runtime.arrays import RgbImage, image_size
from edgecrack_runtime.engines import predict_masks
from edgecrack_runtime.parity import BUDGETS, ReferenceMasks
from edgecrack_runtime.sources.video import VideoSource
from edgecrack_runtime.yuv import BT601, BT709, BT2020, Picture
from tools.benchmarks.clip import FRAME, drive_frames

MATRICES = {"bt601": BT601, "bt709": BT709, "bt2020": BT2020}
EXACT = "neighbor+accurate_rnd+full_chroma_int:in_chroma_loc=center"
"""Each chroma sample covers its own four pixels, as it does in the default conversion."""
FFMPEG_DEFAULT = "bilinear"


class VideoFormat(NamedTuple):
    matrix: str = "bt709"
    range: str = "tv"
    pixels: str = "yuv420p"
    quarter_turns: int = 0


FORMATS = [
    *(VideoFormat(matrix, levels) for matrix in MATRICES for levels in ("tv", "pc")),
    VideoFormat("bt2020", "tv", "yuv420p10le"),
    VideoFormat("bt709", "pc", "yuv420p10le"),
    *(VideoFormat(quarter_turns=turns) for turns in (1, 2, 3)),
]


def write_video(path: Path, images: Iterable[RgbImage], form: VideoFormat) -> None:
    """The images are stored turned, with the tag that makes them upright again."""
    stored = [np.ascontiguousarray(np.rot90(image, -form.quarter_turns)) for image in images]
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast", "crf": "18"})
        stream.set_display_rotation(90 * form.quarter_turns)
        encoder = stream.codec_context
        encoder.width, encoder.height = image_size(stored[0])
        encoder.pix_fmt, encoder.colorspace = form.pixels, MATRICES[form.matrix]
        encoder.color_range = 1 + (form.range == "pc")
        for index, image in enumerate(stored):
            scale = f"out_color_matrix={form.matrix}:out_range={form.range}"
            frame = _convert(av.VideoFrame.from_ndarray(image, format="rgb24"), scale, form.pixels)
            frame.pts, frame.time_base = index, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def read_pictures(path: Path) -> list[Picture]:
    with VideoSource(path) as source:
        return [frame.picture for frame in source]


def read_rgb(path: Path, form: VideoFormat, flags: str = EXACT) -> Iterator[RgbImage]:
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            image = _convert(frame, f"flags={flags}", "rgb24").to_ndarray()
            yield np.ascontiguousarray(np.rot90(image, form.quarter_turns), np.uint8)


def _convert(frame: av.VideoFrame, scale: str, pixels: str) -> av.VideoFrame:
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(
            width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
        ),
        graph.add("scale", scale),
        graph.add("format", pixels),
        graph.add("buffersink"),
    ).configure()
    graph.vpush(frame)
    return graph.vpull()


@click.command(help=__doc__)
@click.option(
    "--photos",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Photographs of cracked road to drive over.  [default: a rendered drive]",
)
@click.option("--frames", type=click.IntRange(1), default=8, show_default=True)
def main(photos: Path | None, frames: int) -> None:
    images = list(drive_frames(photos, frames, FRAME, step_px=FRAME.height))
    config = EngineConfig("onnxruntime", "fp32")
    with tempfile.TemporaryDirectory() as folder, open_engine(find_model("bundled"), config) as net:
        for form in FORMATS:
            write_video(path := Path(folder, "clip.mp4"), images, form)
            masks = list(predict_masks(net, read_pictures(path)))
            line = f"{' '.join(map(str, form)):26}"
            for name, flags in (("exact", EXACT), ("default", FFMPEG_DEFAULT)):
                expected = list(predict_masks(net, read_rgb(path, form, flags)))
                parity = ReferenceMasks(name, expected).compare(masks, BUDGETS["fp32"])
                line += f"  {name}: IoU {parity.iou:.4f}, length {parity.length_ratio:.4f}"
            click.echo(line)


if __name__ == "__main__":
    main()
