"""The `edgecrack` command. Each module parses, calls one function, and prints."""

import io
import logging
import signal
import sys
from typing import Any

import click

from edgecrack.cli.bench import bench_command
from edgecrack.cli.data import data
from edgecrack.cli.demo import demo_command
from edgecrack.cli.doctor import doctor_command
from edgecrack.cli.evaluate import evaluate_command
from edgecrack.cli.export import export_command
from edgecrack.cli.import_checkpoint import import_checkpoint_command
from edgecrack.cli.map import map_command
from edgecrack.cli.printing import show_logs
from edgecrack.cli.run import run_command
from edgecrack.cli.survey import survey_command
from edgecrack.cli.train import train_command
from edgecrack_runtime.errors import EdgecrackError
from edgecrack_runtime.threads import STOP_SIGNALS


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Stop signals end a command as cleanly as Ctrl-C does, unless `nohup` ignores them.
        heeded = [each for each in STOP_SIGNALS if signal.getsignal(each) != signal.SIG_IGN]
        before = {each: signal.signal(each, signal.default_int_handler) for each in heeded}
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # A file's name may not be UTF-8.
        try:
            with show_logs(logging.INFO):
                return super().invoke(ctx)
        except EdgecrackError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}.") from error
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@click.group(
    cls=_Commands,
    commands=[
        demo_command,
        data,
        train_command,
        evaluate_command,
        import_checkpoint_command,
        export_command,
        run_command,
        survey_command,
        map_command,
        bench_command,
        doctor_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="edgecrack")
def main() -> None:
    """Find cracks in road video on small computers.

    Try `edgecrack demo` first. Then: train, export, run.
    """
