import click

from edgecrack.cli import options
from edgecrack.cli.options import POSITIVE
from edgecrack.cli.printing import figure, print_json, print_table
from edgecrack.deploy.bench import BenchResult, bench
from edgecrack.io.folders import default_model


@click.command("bench")
@options.model
@click.option(
    "--size",
    type=POSITIVE,
    metavar="N",
    help="The side of the square input, in pixels.  [default: the model's]",
)
@options.as_json
def bench_command(model: str | None, size: int | None, as_json: bool) -> None:
    """Measure a model's size, memory and speed in every engine and precision."""
    (print_json if as_json else _print_bench)(bench(model or default_model(), size=size))


def _print_bench(result: BenchResult) -> None:
    counts = [f"{result.parameters:,} parameters"] if result.parameters else []
    if result.multiply_adds:
        counts.append(f"{result.multiply_adds / 1e9:.3g} G multiply-adds")
    click.echo(
        f"{result.model} ({result.arch}) at {'×'.join(map(str, result.input_size))}, "
        f"on {result.cores} cores{': ' if counts else ''}{', '.join(counts)}\n"
    )
    rows = [
        [
            each.engine,
            each.precision,
            figure(each.peak_rss_mb, ".0f"),
            figure(each.gpu_memory_mb, ".0f"),
            figure(each.latency_ms, ".2f"),
            figure(each.fps, ".1f"),
        ]
        for each in result.measurements
        if not each.problem
    ]
    header = ["Engine", "Precision", "Peak memory, MB", "GPU, MB", "Latency, ms", "FPS"]
    print_table([header, *rows], text_columns=2)
    for each in result.measurements:
        if each.problem:
            click.echo(f"{each.engine} {each.precision} does not work. {each.problem}")
