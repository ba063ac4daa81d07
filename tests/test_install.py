import csv
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

ROOT = Path(__file__).parents[1]
UV = (sys.executable, "-m", "uv")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not on the PATH")


def conda_environment(prefix, *arguments):
    """Of copies, since a change to a linked file would reach conda's cache."""
    need("micromamba")
    options = ("--yes", "--always-copy", "--channel", "conda-forge", "--prefix", prefix)
    run("micromamba", "create", *options, *arguments)
    return prefix


def distribution(wheel):
    return next(metadata.distributions(name="edgecrack", path=[str(wheel)]))


def requirements(wheel, extras, **computer):
    every = map(Requirement, distribution(wheel).requires)
    return [
        each
        for each in every
        if not each.marker or any(each.marker.evaluate({**computer, "extra": e}) for e in extras)
    ]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_and_the_bundled_model(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    modules = {file.relative_to(ROOT) for file in ROOT.glob("edgecrack/**/*.py")}
    for outer in ("export", "calibration", "runtime"):
        modules |= {file.relative_to(ROOT / outer) for file in (ROOT / outer).rglob("*.py")}
    assert {module.as_posix() for module in modules} <= names
    pages = [file for kind in ("html", "css", "js") for file in ROOT.glob(f"edgecrack/**/*.{kind}")]
    assert {file.relative_to(ROOT).as_posix() for file in pages} <= names
    assert any(name.endswith("/preview.html") for name in names)
    assert {"edgecrack/bundled/model.json", "edgecrack/bundled/model.int8.onnx"} <= names


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_base_install_outside_the_checkout_runs_a_video(origin, wheel, clip, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path)
    run(tmp_path / "bin/pip", "install", wheel if origin == "wheel" else f"git+{ROOT.as_uri()}")
    assert "torch" not in run(tmp_path / "bin/pip", "list")

    summary = json.loads(run(tmp_path / "bin/edgecrack", "run", "--video", clip, "--json"))

    assert summary["frames"] == summary["topology"]["frames_with_cracks"] == 20
    assert summary["parity"]["reference"] == "onnxruntime fp32"
    assert Path("results/001/overlay.mp4").stat().st_size > 10_000


@pytest.mark.skipif(
    os.environ.get("EDGECRACK_TEST_END") != "oldest", reason="`make test-oldest` runs it"
)
def test_each_lower_bound_is_the_version_that_is_tested(wheel):
    """Where a bound is lower than another dependency allows, uv goes higher in silence."""
    bounds, installed = {}, {}
    for each in requirements(wheel, ["cluster", "export", "survey"]):
        (bound,) = (Version(spec.version) for spec in each.specifier if spec.operator == ">=")
        bounds[each.name] = bound.release
        installed[each.name] = Version(metadata.version(each.name)).release[: len(bound.release)]
    assert {"av", "onnx", "distributed", "jinja2"} <= set(bounds)
    assert installed == bounds


@pytest.mark.skipif("EDGECRACK_TEST_END" not in os.environ, reason="`make test-ends` runs it")
def test_the_python_that_is_tested_is_the_last_that_is_allowed(wheel):
    allowed = SpecifierSet(distribution(wheel).metadata["Requires-Python"])
    step = {"oldest": -1, "newest": 1}[os.environ["EDGECRACK_TEST_END"]]
    assert f"3.{sys.version_info.minor + step}" not in allowed


@pytest.mark.parametrize("minor", [9, 15])
def test_make_and_pip_refuse_a_python_that_cannot_work(minor, wheel, tmp_path):
    need("make")
    assert f"3.{minor}" not in SpecifierSet(distribution(wheel).metadata["Requires-Python"])
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.version_info = (3, {minor}, 0)")
    venv = tmp_path / "venv"

    done = subprocess.run(
        ["make", "-C", ROOT, "demo", f"PYTHON={sys.executable}", f"DEMO_VENV={venv}"],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    assert done.returncode != 0 and not venv.exists()
    assert f"needs Python 3.10 to 3.14, and {sys.executable} is 3.{minor}." in done.stderr


@pytest.fixture(scope="module")
def jetpack_6_python(tmp_path_factory):
    """Python as JetPack 6 has it, but for this computer's processor."""
    prefix = conda_environment(tmp_path_factory.mktemp("jetpack") / "usr", "python=3.10", "pip")
    python, library = prefix / "bin/python3", prefix / "lib/python3.10"
    system = ("packaging==21.3", "numpy==1.21.5", "opencv-python-headless==4.8.0.76")
    run(python, "-m", "pip", "install", *system)
    run(python, "-m", "pip", "download", "--dest", library / "ensurepip/_bundled", "pip==22.0.2")
    ensurepip = library / "ensurepip/__init__.py"
    ensurepip.write_text(re.sub(r'(_PIP_VERSION = )".*"', r'\1"22.0.2"', ensurepip.read_text()))
    (library / "sitecustomize.py").write_text(
        "import platform; platform.release = lambda: '5.15.148-tegra'"
    )
    return python


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    for package in ("edgecrack", "export", "calibration", "runtime"):
        shutil.copytree(ROOT / package, folder / package)
    for file in ("LICENSE", "Makefile", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / file, folder)
    return folder


def own_packages(venv):
    listed = run(venv / "bin/pip", "list", "--local", "--format=json")
    return {each["name"].lower(): each["version"] for each in json.loads(listed)}


@pytest.mark.slow
def test_the_manuals_steps_install_on_jetpack_6(jetpack_6_python, clip, tmp_path):
    manual, venv = (ROOT / "docs/gpu.md").read_text(encoding="utf-8"), tmp_path / "opt"
    steps = re.findall(r"^sudo (.*/opt/edgecrack.*)$", manual, re.MULTILINE)
    for step in steps:
        program, *arguments = shlex.split(step.replace("/opt/edgecrack", str(venv)))
        run(jetpack_6_python if program == "python3" else program, *arguments, cwd=ROOT)

    summary = json.loads(run(venv / "bin/edgecrack", "run", "--video", clip, "--json"))

    assert summary["frames"] == summary["topology"]["frames_with_cracks"] == 20
    packages = own_packages(venv)
    assert packages["numpy"].startswith("1.") and packages["cuda-bindings"].startswith("12.")
    assert "opencv-python-headless" not in packages


@pytest.mark.slow
def test_make_demo_works_on_jetpack_6_with_its_own_pip(jetpack_6_python, checkout):
    need("make")
    run("make", "demo", f"PYTHON={jetpack_6_python}", cwd=checkout)

    summary = json.loads((checkout / "results/001/summary.json").read_text())
    assert summary["frames"] == summary["topology"]["frames_with_cracks"] == 90
    packages = own_packages(checkout / ".venv-demo")
    assert packages["pip"] == "22.0.2" and "opencv-python-headless" not in packages


@pytest.mark.slow
@pytest.mark.parametrize(
    ("python", "glibc", "cuda"),
    [pytest.param("3.10", 35, 12, id="JetPack 6"), pytest.param("3.12", 39, 13, id="JetPack 7")],
)
def test_all_that_a_jetson_installs_has_wheels(python, glibc, cuda, wheel):
    # uv cannot be told the kernel's release, so the markers are settled here.
    jetson = {"platform_machine": "aarch64", "platform_release": "tegra", "python_version": python}
    wanted = requirements(wheel, ["jetson", "survey", "cluster"], **jetson)
    target = (f"--python-version={python}", f"--python-platform=aarch64-manylinux_2_{glibc}")

    pinned = run(
        *(*UV, "pip", "compile", "-", *target, "--only-binary=:all:", "--no-annotate"),
        input="\n".join(f"{each.name}{each.specifier}" for each in wanted),
    )

    major = {name: int(first) for name, first in re.findall(r"^(\S+)==(\d+)", pinned, re.MULTILINE)}
    assert (major["numpy"], major["cuda-bindings"]) == (1, cuda)
    assert not set(major) & {"opencv-python-headless", "openvino", "torch"}


@pytest.fixture(scope="module")
def on_aarch64(wheel, tmp_path_factory):
    """The `edgecrack` command of a base install, under emulation."""
    need("qemu-aarch64")
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the emulation is set up for Linux on x86-64")
    folder = tmp_path_factory.mktemp("aarch64")
    packages = ("--platform=linux-aarch64", "python=3.10", "sysroot_linux-aarch64=2.34")
    prefix, python = conda_environment(folder / "usr", *packages), folder / "venv/bin/python"
    python.parent.mkdir(parents=True)
    (folder / "venv/pyvenv.cfg").write_text(f"home = {prefix}/bin\n")
    # `-0` makes this script sys.executable, so child processes need no binfmt_misc. Like an Orin's
    # Cortex-A78AE, the A76 has dot products and FP16, and no SVE.
    python.write_text(
        f'#!/bin/sh\nexec qemu-aarch64 -cpu cortex-a76 -E LD_LIBRARY_PATH="{prefix}/lib" '
        f'-L "{prefix}/aarch64-conda-linux-gnu/sysroot" -0 "$0" "{prefix}/bin/python3" "$@"\n'
    )
    python.chmod(0o755)
    assert run(python, "-c", "import platform; print(platform.machine())") == "aarch64\n"
    # numpy 1, as on a Jetson.
    run(*UV, "pip", "install", "--python", python, "--only-binary=:all:", wheel, "numpy<2")
    return python, "-m", "edgecrack"


def crack_length_px(folder):
    rows = csv.DictReader(Path(folder, "frames.csv").read_text().splitlines())
    return sum(float(row["length_px"]) for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize("job", ["run", "demo"])
def test_aarch64_finds_the_cracks_that_x86_64_finds(job, on_aarch64, clip, cli):
    arguments, frames = {
        "run": (("run", "--video", clip, "--size", 160, "--every", 4, "--precision", "int8"), 5),
        "demo": (("demo",), 90),
    }[job]

    summary = json.loads(run(*on_aarch64, *arguments, "--out", "aarch64", "--json"))
    cli(*arguments, "--out", "x86-64")

    assert summary["frames"] == summary["topology"]["frames_with_cracks"] == frames
    assert summary["engine"] == "onnxruntime"
    assert summary["parity"]["cldice"] > 0.95
    assert crack_length_px("aarch64") == pytest.approx(crack_length_px("x86-64"), rel=0.05)
    assert Path("aarch64/overlay.mp4").stat().st_size > 10_000
