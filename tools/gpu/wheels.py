"""Gathers the wheels that `tools.gpu.check` needs on an offline Linux x86-64 computer.

    python -m tools.gpu.wheels --python-version 3.12 --have installed.txt [REQUIREMENT]...

They replace those in .wheels/, which is to be copied there with the checkout. PyTorch is never
gathered. TensorRT is only if you name it, as in `tensorrt-rtx`.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path

import click

from tools.gpu.check import ROOT, WHEELS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

UNNEEDED = {"edgecrack", "openvino", "segmentation-models-pytorch", "timm", "torch"}
"""The check uses neither the CPU's fast engine nor the baseline networks."""
PLATFORMS = [f"manylinux{tag}_x86_64" for tag in (2014, *(f"_2_{n}" for n in range(17, 36)))]
"""Up to the C library of Ubuntu 22.04. pip matches each tag exactly."""


def package_name(text: str) -> str:
    """Of a requirement, or of a line of `pip freeze`."""
    return re.sub(r"[._]", "-", re.split(r"[^\w.-]", text)[0]).lower()


def requirements(have: Collection[str], more: Sequence[str]) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"], *extras["export"], *extras["train"]]
    wanted += ["cuda-bindings", "pytest"]
    return [*(each for each in wanted if package_name(each) not in {*UNNEEDED, *have}), *more]


@click.command(help=__doc__)
@click.argument("more", metavar="[REQUIREMENT]...", nargs=-1)
@click.option("--python-version", required=True, help="That computer's, such as 3.12.")
@click.option(
    "--have",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="What it has already: the output of `pip freeze`, or names with commas between them.",
)
def main(more: tuple[str, ...], python_version: str, have: Path | None) -> None:
    listed = have.read_text("utf-8-sig").replace(",", " ").split() if have else []
    present = set(map(package_name, listed)) - set(map(package_name, more))
    with tempfile.TemporaryDirectory() as folder:
        if wanted := requirements(present, more):
            command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
            command += ["--dest", folder, "--python-version", python_version]
            command += [f"--platform={each}" for each in PLATFORMS]
            if subprocess.run([*command, *wanted], check=False).returncode:
                raise click.ClickException("pip cannot gather the wheels. It says why above.")
        WHEELS.mkdir(exist_ok=True)
        for wheel in WHEELS.glob("*.whl"):
            wheel.unlink()
        for wheel in sorted(Path(folder).glob("*.whl")):
            if package_name(wheel.name.partition("-")[0]) not in present:
                shutil.copy(wheel, WHEELS)
                click.echo(wheel.name)
    size_mib = sum(wheel.stat().st_size for wheel in WHEELS.glob("*.whl")) / 2**20
    click.echo(f"{size_mib:.1f} MiB in {WHEELS}")


if __name__ == "__main__":
    main()
