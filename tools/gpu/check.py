"""Everything that only a real NVIDIA GPU can show, in one command.

    python -m tools.gpu.check [--model M] [--minutes 9] > report.json

It runs the ring buffer on both CUDA libraries, each GPU engine in each precision, and then
`pytest -m gpu`. A checkout is enough: nothing is installed, and what `tools.gpu.wheels` gathered
is unpacked into a temporary folder. What cannot run has "passed": null and the reason.
Exits 1 if something failed or ran out of time, or if nothing could run.
"""

# The standard library only, because the rest may still be in the wheels.
import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
WHEELS = ROOT / ".wheels"
DRIVERS = ("cuda-bindings", "pycuda")
ENGINES = (
    "torch fp16",
    "torch fp32",
    "torch eager",
    "tensorrt fp16",
    "tensorrt int8",
    "tensorrt fp32",
)
"""Those that need no build come first."""
VERDICTS = {True: "passed", False: "FAILED", None: "not run"}

Result = dict[str, Any]


def run_module(arguments: Sequence[str], env: Mapping[str, str], seconds: float) -> Result:
    """The JSON that a module prints. It has a process of its own, so a crash costs one result."""
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, timeout=seconds, check=False)
    try:
        result: Result = json.loads(done.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        return {"passed": False, "problem": f"It crashed ({done.returncode}). See its log."}
    if done.returncode and result["passed"]:
        result |= {"passed": False, "problem": f"It crashed at its exit ({done.returncode})."}
    return result


def run_tests(files: Sequence[Path], env: Mapping[str, str], seconds: float) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "junit.xml")
        command = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", f"--junitxml={report}"]
        command += ["--continue-on-collection-errors"]
        command += [] if find_spec("torch") else ["-p", "tests.without_torch"]
        done = subprocess.run([*command, *files], env=env, stdout=2, timeout=seconds, check=False)
        cases = ElementTree.parse(report).findall(".//testcase") if report.exists() else []
    skipped = {c.get("name"): skip.get("message") for c in cases for skip in c.findall("skipped")}
    failed = [c.get("name") for c in cases if c.findall("failure") or c.findall("error")]
    ran = len(cases) - len(skipped)
    result: Result = {"passed": True, "ran": ran, "failed": failed, "not_run": skipped}
    if done.returncode:
        result |= {"passed": False, "problem": f"pytest exits {done.returncode}. See its log."}
    elif not ran:
        result |= {"passed": None, "problem": "Every test was skipped."}
    return result


def gpu_test_files() -> list[Path]:
    """Collecting the other files would need the libraries of the whole suite."""
    files = sorted(ROOT.glob("tests/**/test_*.py"))
    return [file for file in files if b"\n@pytest.mark.gpu" in file.read_bytes()]


def check(model: str, env: Mapping[str, str], seconds: float) -> Result:
    end_s, results = time.monotonic() + seconds, {}
    modules = {f"ring on {name}": ["tools.gpu.ring", name] for name in DRIVERS}
    modules |= {name: ["tools.gpu.engines", *name.split(), "--model", model] for name in ENGINES}
    for name in (*modules, "pytest"):
        started_s = time.monotonic()
        try:
            if name in modules:
                result = run_module(modules[name], env, end_s - started_s)
            else:
                result = run_tests(gpu_test_files(), env, end_s - started_s)
        except subprocess.TimeoutExpired:
            result = {"passed": False, "problem": "Out of time. Run it again: builds are cached."}
        results[name] = result | {"seconds": round(time.monotonic() - started_s, 1)}
        print(f"{name}: {VERDICTS[result['passed']]}. {result.get('problem', '')}", file=sys.stderr)
    verdicts = {result["passed"] for result in results.values()}
    return {**results, "passed": True in verdicts and False not in verdicts}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--minutes", type=float, default=9, help="The limit for the whole check.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="edgecrack-") as unpacked:
        for wheel in WHEELS.glob("*.whl"):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(unpacked)
        folders = [
            *(str(ROOT / each) for each in ("", "runtime", "export", "calibration")),
            unpacked,
        ]
        path = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))
        report = check(options.model, {**os.environ, "PYTHONPATH": path}, 60 * options.minutes)
    print(json.dumps(report, indent=2))
    return 0 if report["passed"] else 1


if __name__ == "__main__":
    sys.exit(main())
