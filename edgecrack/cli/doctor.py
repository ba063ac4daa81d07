import click

from edgecrack.cli import options
from edgecrack.cli.printing import PARITY_MISSED, VERDICTS, figure, print_json, print_table
from edgecrack.deploy.doctor import DoctorResult, doctor


@click.command("doctor")
@options.as_json
def doctor_command(as_json: bool) -> None:
    """List the engines that work on this computer, with their speed and parity."""
    result = doctor()
    (print_json if as_json else _print_doctor)(result)
    if result.passed is False:
        raise click.exceptions.Exit(PARITY_MISSED)


def _print_doctor(result: DoctorResult) -> None:
    for title, facts in (("System", result.system), ("Packages", result.packages)):
        click.echo(f"{title}: {', '.join(f'{name} {value}' for name, value in facts.items())}")
    click.echo()
    statuses = [
        [name, "works" if status.works else "does not work", status.detail]
        for name, status in result.engines.items()
    ]
    print_table(statuses, text_columns=3)

    rows = [["Engine", "Precision", "FPS", "GPU MB", "IoU", "clDice", "Length", "Parity"]]
    references = set()
    for each in result.measurements:
        agreement = ["-", "-", "-", "not measured"]
        if parity := each.parity:
            references.add(str(parity.reference))
            agreement = [
                *(figure(value, ".4f") for value in (parity.iou, parity.cldice)),
                figure(parity.length_ratio),
                VERDICTS[parity.passed],
            ]
        if not each.problem:
            speed = figure(each.fps, ".1f"), figure(each.gpu_memory_mb, ".0f")
            rows.append([each.engine, each.precision, *speed, *agreement])
    frame, size = ("×".join(map(str, each)) for each in (result.frame_size, result.input_size))
    click.echo(
        f"\nThe bundled model on rendered roads of {frame}, shrunk to {size}, against "
        f"{', '.join(references) or 'no reference'}:\n"
    )
    print_table(rows, text_columns=2)
    for each in result.measurements:
        if each.problem:
            click.echo(f"{each.engine} {each.precision} did not run. {each.problem}")
