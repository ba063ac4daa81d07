from pathlib import Path
from typing import Any

import click

from edgecrack.cli import options
from edgecrack.cli.options import PATH, POSITIVE
from edgecrack.cli.printing import VERDICTS, figure, print_json, print_table
from edgecrack.inference.archive import run_archive
from edgecrack.inference.archive_index import DONE, ArchiveResult
from edgecrack.inference.results import RunResult
from edgecrack.inference.run import run
from edgecrack.io.folders import default_model_for_footage
from edgecrack_runtime.parity import BUDGETS
from edgecrack_runtime.sources import CPU
from edgecrack_runtime.sources.decoders import DECODERS

MEASURES = {
    "crack_fraction": ("Crack area", ".2%"),
    "length_px": ("Length, px", ".0f"),
    "mean_width_px": ("Mean width, px", ".1f"),
    "max_width_px": ("Greatest width, px", ".1f"),
    "components": ("Components", ".1f"),
    "endpoints": ("Endpoints", ".1f"),
    "junctions": ("Junctions", ".1f"),
    "loops": ("Loops", ".1f"),
    "frames_with_cracks": ("Frames with cracks", ".0f"),
}
SECONDS = click.FloatRange(min=0, min_open=True)
MOST_LISTED = 10


def _fractions(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    return [click.FLOAT(part, option, context) for part in text.replace(",", " ").split()]


@click.command("run", cls=options.TakesManyVideos)
@click.option(
    "--video", type=PATH, multiple=True, metavar="FILE...|DIR", help="One video, many, or a folder."
)
@click.option("--images", type=PATH, metavar="DIR|FILE", help="A folder of images, or one image.")
@click.option("--camera", metavar="INDEX|URL", help="A camera or stream. Ctrl-C ends the run.")
@click.option(
    "--camera-size", metavar="WxH", help="A USB camera's frame size.  [default: up to 1920x1080]"
)
@click.option("--camera-fps", type=POSITIVE, metavar="N", help="Its frame rate.  [default: 30]")
@click.option(
    "--decoder",
    default="auto",
    show_default=True,
    metavar="auto|cpu|NAME",
    help="What decodes video. With cpu, the CPU encodes the overlay too. "
    f"NAME is one of {', '.join(DECODERS[2:])}.",
)
@options.model
@options.engine
@options.precision
@click.option("--size", type=POSITIVE, metavar="N", help="The longer side of the network's input.")
@click.option(
    "--roi",
    callback=_fractions,
    metavar="N,N,...",
    help="The region to segment, in fractions of the frame: left,top,right,bottom, or a "
    "polygon's x,y,x,y,...",
)
@click.option("--tile", is_flag=True, help="Segment at full resolution, in tiles of --size.")
@click.option(
    "--every", type=POSITIVE, default=1, metavar="N", help="Process only every Nth frame."
)
@click.option("--duration", type=SECONDS, metavar="S", help="End after this many seconds.")
@click.option(
    "--segment",
    type=SECONDS,
    metavar="S",
    help="Start a new overlay file every S seconds.  [default: 600 for a camera]",
)
@click.option("--masks", is_flag=True, help="Also write each frame's mask.")
@click.option("--no-overlay", is_flag=True, help="Write no overlay video or pictures.")
@click.option("--no-reference", is_flag=True, help="Skip the final parity check against PyTorch.")
@click.option("--preview", metavar="[HOST:]PORT", help="Serve the live overlay to a browser.")
@click.option("--jobs", type=POSITIVE, default=1, metavar="N", help="Run N videos at a time.")
@click.option("--scheduler", metavar="ADDRESS", help="Run the videos on this Dask cluster.")
@click.option("--resume", is_flag=True, help="Skip the videos that are finished in --out.")
@options.results_out
@options.overwrite
@options.as_json
def run_command(
    video: tuple[Path, ...],
    model: str | None,
    no_overlay: bool,
    no_reference: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Find the cracks in videos, in images or from a camera."""
    mode = {name: arguments.pop(name) for name in ("camera_size", "camera_fps")}
    single = {name: arguments.pop(name) for name in ("images", "camera", "preview")}
    many = {name: arguments.pop(name) for name in ("jobs", "scheduler", "resume")}
    if (video or None, single["images"], single["camera"]).count(None) != 2:
        raise click.UsageError("Give one of --video, --images and --camera.")
    if not video and (many["jobs"] > 1 or many["scheduler"] or many["resume"]):
        raise click.UsageError("--jobs, --scheduler and --resume go with --video.")
    if single["camera"] is None and any(each is not None for each in mode.values()):
        raise click.UsageError("--camera-size and --camera-fps go with --camera.")
    arguments.update(
        model=model or default_model_for_footage(),
        overlay=not no_overlay,
        reference=not no_reference,
    )
    if len(video) > 1 or any(map(Path.is_dir, video)) or many["scheduler"] or many["resume"]:
        if single["preview"]:
            raise click.UsageError("--preview shows one source, not an archive.")
        archive = run_archive(video, **many, **arguments)
        (print_json if as_json else _print_archive)(archive)
        if not archive.complete:
            raise click.ClickException(f"Not every video is done. See {archive.out}/index.csv.")
    else:
        result = run(video[0] if video else None, **single, **mode, **arguments)
        (print_json if as_json else print_run)(result)


def _print_archive(result: ArchiveResult) -> None:
    rows = [
        [
            each.name,
            each.status,
            str(each.frames),
            figure(each.frames_with_cracks, "d"),
            figure(each.crack_fraction, ".2%"),
        ]
        for each in result.videos
    ]
    print_table([["Video", "Status", "Frames", "With cracks", "Crack area"], *rows], text_columns=2)
    done = sum(each.status == DONE for each in result.videos)
    click.echo(f"\n{done} of {len(rows)} videos are done. Results are in {result.out}: index.csv")


def print_run(result: RunResult) -> None:
    size = "×".join(map(str, result.input_size or ()))
    size = f"in tiles of {size}" if result.tile else f"at {size}"
    click.echo(
        f"{result.model} on {result.engine} {result.precision}: {result.frames} frames {size}\n"
    )
    latency = ", ".join(f"{name} {value:.0f} ms" for name, value in result.latency_ms.items())
    stages = ", ".join(f"{name} {value:.1f}" for name, value in result.stages_ms.items())
    gpu = "" if result.gpu_memory_mb is None else f", GPU {result.gpu_memory_mb:.0f} MB"
    dropped = f", {result.dropped_frames} frames dropped" if result.dropped_frames else ""
    click.echo(f"Speed    {result.fps:.1f} FPS{dropped}")
    click.echo(f"Latency  {latency}")
    click.echo(f"Stages   {stages} (ms a frame, overlapping)")
    click.echo(f"Memory   peak {result.peak_rss_mb:.0f} MB{gpu}")
    if {result.decoder, result.encoder} - {CPU, None}:
        encoded = f", and the overlay encoded by {result.encoder}" if result.encoder else ""
        click.echo(f"Video    decoded by {result.decoder}{encoded}")
    if result.gaps:
        spans = [f"{gap.start_s:.1f}–{gap.end_s:.1f} s" for gap in result.gaps[:MOST_LISTED]]
        more = ", …" if len(result.gaps) > MOST_LISTED else ""
        click.echo(f"Gaps     {len(result.gaps)} without frames: {', '.join(spans)}{more}")
    _print_parity(result)
    click.echo()
    _print_topology(result)
    click.echo(f"\nResults are in {result.out}: {', '.join(result.files)}")


def _print_parity(result: RunResult) -> None:
    if not (parity := result.parity) or not parity.reference:
        return
    if parity.reference == f"{result.engine} {result.precision}" and result.gpu_memory_mb is None:
        verdict = "this run used the reference itself"
    else:
        verdict = f"{VERDICTS[parity.passed]} (budget: {BUDGETS[result.precision]})"
    click.echo(
        f"Parity   with {parity.reference} on {parity.frames} frames: {verdict}\n"
        f"         IoU {figure(parity.iou)}, clDice {figure(parity.cldice)}, length "
        f"×{figure(parity.length_ratio)}, components ×{figure(parity.components_ratio)}"
    )


def _print_topology(result: RunResult) -> None:
    columns = [("All frames", result.topology)]
    if result.sample_topology and result.parity:
        columns += [
            (f"Sample: {result.engine} {result.precision}", result.sample_topology["deployed"]),
            (f"Sample: {result.parity.reference}", result.sample_topology["reference"]),
        ]
    rows = [
        [label, *(figure(means[key], form) for _, means in columns)]
        for key, (label, form) in MEASURES.items()
    ]
    print_table([["Topology, mean a frame", *(title for title, _ in columns)], *rows])
