"""PyTorch's threads must sleep while they wait, or a busy program beside them stalls training."""

import os
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="PyTorch has GNU OpenMP on Linux")

pytestmark = pytest.mark.torch


def output_of(program, **variables):
    inherited = {k: v for k, v in os.environ.items() if not re.match("G?OMP_|KMP_|MKL_", k)}
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    ("variables", "spins"),
    [
        ({}, 0),
        pytest.param({"OMP_WAIT_POLICY": "active"}, 30_000_000_000, marks=pytest.mark.slow),
        pytest.param({"GOMP_SPINCOUNT": "77"}, 77, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_torch_starts_with_threads_that_do_not_spin_unless_the_user_says_so(variables, spins):
    program = "import edgecrack.cli, torch"
    told = output_of(program, OMP_DISPLAY_ENV="verbose", **variables)
    assert re.findall(r"GOMP_SPINCOUNT = '(\d+)'", told)[-1] == str(spins)


TORCH_FIRST = """
import os, threading
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import torch
torch.set_num_threads(2)
import edgecrack
from edgecrack.training import trainer

def of_openmp():
    return len(set(map(int, os.listdir("/proc/self/task"))) - known)

def fit(*_, **__):
    torch.ones(1 << 20)
    known.update(thread.native_id for thread in threading.enumerate())
    print("threads:", 1 + of_openmp())
    raise SystemExit

trainer.fit = fit
known = set(map(int, os.listdir("/proc/self/task")))
edgecrack.train({data!r}, size=64, crop=64, device="cpu")
"""


@pytest.mark.slow
def test_in_a_program_that_imported_torch_first_openmp_has_more_threads_than_cpus(small_dataset):
    """Its manual says that it then spins 100 times, and not 300,000."""
    program = TORCH_FIRST.format(data=str(small_dataset))
    by_default, as_set = (
        int(re.search(r"threads: (\d+)", output_of(program, **variables))[1])
        for variables in ({}, {"OMP_WAIT_POLICY": "active"})
    )
    assert by_default > as_set >= 2
