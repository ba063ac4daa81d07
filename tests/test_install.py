import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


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
    assert sum(name.endswith(("/preview.html", "/report.html")) for name in names) == 2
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
