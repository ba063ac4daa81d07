"""The plugin that `make test-ends` uses must skip only what truly needs torch."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
HAS_TORCH = importlib.util.find_spec("torch") is not None
EXAMPLES = """
import pytest
from click.testing import CliRunner
import edgecrack
from edgecrack.cli import main
from edgecrack_runtime.errors import require_extra

def test_imports_torch():
    import torch

def test_imports_a_network():
    import edgecrack.models

def test_trains():
    edgecrack.train()

def test_expects_another_error():
    assert "no such folder" in CliRunner().invoke(main, ["train", "--data", "."]).stderr

@pytest.mark.torch
def test_is_marked():
    assert False

def test_reaches_torch_from_the_runtime():
    exec("import edgecrack.models", {"__name__": "edgecrack_runtime.pipeline"})

def test_is_refused_by_a_base_command():
    require_extra("train", "A run")

def test_imports_what_nobody_declared():
    import undeclared
"""


def run_examples():
    Path("test_examples.py").write_text(EXAMPLES)
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "-p", "tests.without_torch", "test_examples.py"],
        env={**os.environ, "PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )


@pytest.mark.skipif(HAS_TORCH, reason="`make test-ends` runs it")
def test_torch_in_the_wrong_place_still_fails():
    outcomes = dict(re.findall(r"::test_(\w+) (PASSED|SKIPPED|FAILED)", run_examples().stdout))
    assert outcomes == {
        "imports_torch": "SKIPPED",
        "imports_a_network": "SKIPPED",
        "trains": "SKIPPED",
        "expects_another_error": "SKIPPED",
        "is_marked": "SKIPPED",
        "reaches_torch_from_the_runtime": "FAILED",
        "is_refused_by_a_base_command": "FAILED",
        "imports_what_nobody_declared": "FAILED",
    }


@pytest.mark.skipif(not HAS_TORCH, reason="needs torch")
def test_it_cannot_hide_tests_where_torch_is_installed():
    done = run_examples()
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "torch is installed" in done.stderr
