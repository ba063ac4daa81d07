"""The `edgecrack` command. Each module parses, calls one function, and prints."""

import logging
import signal
from typing import Any

import click

from edgecrack.cli.bench import bench
from edgecrack.cli.data import data
from edgecrack.cli.demo import demo
from edgecrack.cli.doctor import doctor
from edgecrack.cli.evaluate import evaluate
from edgecrack.cli.export import export
from edgecrack.cli.import_checkpoint import import_checkpoint
from edgecrack.cli.printing import show_logs
from edgecrack.cli.run import run
from edgecrack.cli.survey import survey
from edgecrack.cli.train import train
from edgecrack_runtime.errors import EdgecrackError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # A service manager's request to stop is as orderly as Ctrl-C.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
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
            signal.signal(signal.SIGTERM, before)


@click.group(
    cls=_Commands,
    commands=[demo, data, train, evaluate, import_checkpoint, export, run, survey, bench, doctor],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="edgecrack")
def main() -> None:
    """Find cracks in road video on small computers.

    Try `edgecrack demo` first. Then: train, export, run.
    """
