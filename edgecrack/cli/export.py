from typing import Any

import click

from edgecrack.cli import options
from edgecrack.cli.printing import PARITY_MISSED, VERDICTS, figure, print_json, print_table
from edgecrack.deploy.export import ExportResult, export
from edgecrack.engines import EngineConfig, model_file
from edgecrack.io.folders import default_model
from edgecrack_runtime.parity import BUDGETS, MIN_CENTRELINE_PX


@click.command("export")
@options.model
@click.option("--fp16", is_flag=True, help="Write FP16 as well as FP32.")
@click.option("--int8", is_flag=True, help="Write INT8 and FP16 as well as FP32.")
@click.option(
    "--calibration",
    type=options.PATH,
    metavar="VIDEO|DIR",
    help="Footage to calibrate INT8 and check parity on.  [default: the model's training data]",
)
@click.option(
    "--out",
    type=options.PATH,
    metavar="DIR",
    help="A new model folder.  [default: the model's own]",
)
@click.option("--overwrite", is_flag=True, help="Replace ONNX files that exist already.")
@options.as_json
def export_command(model: str | None, as_json: bool, **arguments: Any) -> None:
    """Write ONNX files, and check them against PyTorch."""
    result = export(model or default_model(), **arguments)
    (print_json if as_json else _print_export)(result)
    for precision, file in result.files.items():
        if file.parity.passed is None:
            click.echo(
                f"Warning: the parity of {precision} is unproven, because the frames that were "
                f"checked have under {MIN_CENTRELINE_PX} pixels of crack centreline. Pass "
                "--calibration with footage that shows cracks.",
                err=True,
            )
    for each in result.engines:
        if each.parity.passed is False and each.precision in result.files:
            click.echo(
                f"Error: {each.precision} missed its parity budget ({BUDGETS[each.precision]}) in "
                f"{each.engine}. `auto` will not use it.",
                err=True,
            )
    if not result.passed:
        raise click.exceptions.Exit(PARITY_MISSED)


def _print_export(result: ExportResult) -> None:
    parity = result.files["fp32"].parity
    click.echo(f"{result.model}: {', '.join(result.files)}")
    if kept := [precision for precision, file in result.files.items() if file.kept]:
        click.echo(
            f"Already there, and checked again: {', '.join(kept)}. --overwrite replaces them."
        )
    if (int8 := result.files.get("int8")) and int8.float_layers:
        click.echo(f"INT8 keeps these layers in floating point: {', '.join(int8.float_layers)}")
    if int8 and (fusion := int8.fusion):
        click.echo(
            f"By TensorRT's rules, {fusion.int8_convolutions} of {fusion.convolutions} "
            f"convolutions run in INT8, and {fusion.int8_to_int8} of those end in INT8. "
            f"Conversions between layers: {fusion.conversions}."
        )
    click.echo(
        f"Parity is against {parity.reference}, on {parity.frames} held-out frames of "
        f"{result.gate_frames}. Times are for an input of {'×'.join(map(str, result.timed_size))}."
    )
    if result.auto:
        click.echo(
            f"On this computer `edgecrack run --model {result.model}` will use {result.auto}."
        )
    rows = [["Precision", "Engine", "MB", "ms", "IoU", "clDice", "Length", "F1 change", "Parity"]]
    for each in result.engines:
        file = result.files[model_file(EngineConfig(each.engine, each.precision))]
        verdict = VERDICTS[each.parity.passed]
        if each.precision not in result.files and each.parity.passed is False:
            verdict = "not used"
        parity = each.parity
        rows.append(
            [
                each.precision,
                each.engine,
                figure(file.size_mb, ".2f"),
                figure(each.ms_per_frame, ".1f"),
                *(figure(value, ".4f") for value in (parity.iou, parity.cldice)),
                figure(parity.length_ratio),
                figure(each.f1_change, "+.4f"),
                verdict,
            ]
        )
    click.echo()
    print_table(rows, text_columns=2)
