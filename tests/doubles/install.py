"""Puts the doubles where the real libraries would be."""

import importlib.machinery
import importlib.util
import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import pytest

from edgecrack_runtime.engines import cuda
from tests.doubles import cuda_bindings, pycuda_driver, tensorrt_api
from tests.doubles.gpu import Gpu

CHILD_VARIABLE = "EDGECRACK_TEST_GPU"
HERE = Path(__file__).parent


@contextmanager
def fake_gpu(driver="cuda-bindings", tensorrt="10.13.3"):
    """A computer with a GPU, also for the Python processes that are started meanwhile.

    Gives the `Gpu`. On leaving, raises `Fault` for any fault or leak in this process.
    """
    with pytest.MonkeyPatch.context() as patch:
        gpu = install(patch, driver, tensorrt)
        patch.setattr("edgecrack.engines.backends.has_nvidia_driver", lambda: True)
        patch.setenv(CHILD_VARIABLE, json.dumps([driver, tensorrt]))
        folders = os.pathsep.join(map(str, (HERE / "child", HERE.parents[1])))
        patch.setenv("PYTHONPATH", folders, prepend=os.pathsep)
        yield gpu
        gpu.require_clean()


def install(patch, driver, tensorrt):
    gpu = Gpu()
    patch.setenv(cuda.DRIVER_VARIABLE, driver)
    for name, maker in (("cuda-bindings", cuda_bindings), ("pycuda", pycuda_driver)):
        back_end = _import_over(maker.make_module(gpu), f"{cuda.__name__}.{cuda.DRIVERS[name]}")
        patch.setitem(sys.modules, back_end.__name__, back_end)
    trt = tensorrt and tensorrt_api.make_module(gpu, tensorrt)
    for name in ("tensorrt", "tensorrt_rtx"):
        patch.setitem(sys.modules, name, trt if trt and trt.__name__ == name else None)
    return gpu


def _import_over(double, name):
    """Only our back end sees the double: PyTorch imports the real cuda-bindings."""
    with pytest.MonkeyPatch.context() as patch:
        module = double
        while True:
            patch.setitem(sys.modules, module.__name__, module)
            parent_name, _, child = module.__name__.rpartition(".")
            if not parent_name:
                break
            parent = ModuleType(parent_name)
            setattr(parent, child, module)
            module = parent
        spec = importlib.machinery.PathFinder.find_spec(name, cuda.__path__)
        back_end = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(back_end)
        return back_end
