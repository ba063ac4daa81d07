"""What the back ends and their doubles say, against the real libraries."""

import ast
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

from edgecrack_runtime.engines import cuda
from tests.doubles import cuda_bindings, pycuda_driver
from tests.doubles.gpu import Gpu

LOOK_UP = """
import functools, importlib, json, os, sys
sys.path.insert(0, sys.argv[1])
sys.setdlopenflags(os.RTLD_LAZY)  # No driver is needed until a function of it is called.
module = importlib.import_module(sys.argv[2])
assert module.__file__.startswith(sys.argv[1]), module.__file__
found = {}
for name in json.load(sys.stdin):
    try:
        value = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        continue
    found[name] = int(value) if isinstance(value, int) else value.__doc__
print(json.dumps(found))
"""


def nodes_of(library):
    source = Path(cuda.__file__).with_name(f"{cuda.DRIVERS[library]}.py")
    return list(ast.walk(ast.parse(source.read_bytes())))


def names_in(library):
    """Both back ends import their library as `cuda`."""
    dotted = {ast.unparse(node) for node in nodes_of(library) if isinstance(node, ast.Attribute)}
    names = {name[5:] for name in dotted if name.startswith("cuda.") and "(" not in name}
    assert len(names) > 10
    return names


def pip(*arguments, timeout_s=300):
    command = [sys.executable, "-m", "pip", "--quiet", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout_s)


def fetch(*arguments):
    if (done := pip(*arguments)).returncode:
        pytest.skip(f"pip cannot fetch {arguments[-1]}: {done.stderr.strip().splitlines()[-1]}")


def look_up(folder, module, names):
    """For each name, its number or its docstring. Fails if one is missing."""
    command = [sys.executable, "-c", LOOK_UP, str(folder), module]
    done = subprocess.run(
        command, input=json.dumps(sorted(names)), capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert names - found.keys() == set()
    return found


@pytest.mark.slow
@pytest.mark.parametrize("version", ["12.8.0", "12.*", "13.*"])
def test_cuda_bindings_has_every_name_that_we_use(version, tmp_path):
    fetch("install", "--no-compile", "--target", tmp_path, f"cuda-bindings=={version}")
    double = cuda_bindings.make_module(Gpu())
    numbers = {
        f"{enum.__name__}.{member.name}": member.value
        for enum in vars(double).values()
        if isinstance(enum, type)
        for member in enum
    }
    found = look_up(tmp_path, "cuda.bindings.driver", names_in("cuda-bindings") | numbers.keys())
    assert {name: found[name] for name in numbers} == numbers

    calls = [
        node.args
        for node in nodes_of("cuda-bindings")
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("_call", "self._release")
    ]
    counts = {(f.attr, len(rest)) for f, *rest in calls if isinstance(f, ast.Attribute)}
    assert len(counts) > 20
    for name, count in counts:
        parameters = found[name].splitlines()[0].partition("(")[2].rpartition(")")[0]
        assert len(parameters.split(",") if parameters else []) == count, name


@pytest.mark.slow
def test_pycuda_has_every_name_that_we_use(tmp_path):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("building pycuda here needs Linux and g++")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        pytest.skip("building pycuda needs Python's headers")
    headers = [f"nvidia-cuda-{part}==13.0.*" for part in ("runtime", "profiler-api", "crt")]
    fetch("install", "--no-deps", "--target", tmp_path / "cuda", *headers)
    fetch("download", "--no-deps", "--no-binary", "pycuda", "--dest", tmp_path, "pycuda")
    with tarfile.open(next(tmp_path.glob("pycuda-*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    (source,) = (tmp_path / "source").iterdir()
    settings = {
        "CUDA_ROOT": os.fspath(tmp_path / "cuda" / "nvidia" / "cu13"),
        "CUDA_ENABLE_CURAND": False,
        "CUDADRV_LIBNAME": [],
        "CXXFLAGS": ["-O0", "-g0"],
        "LDFLAGS": ["-Wl,-z,lazy"],
    }
    (source / "siteconf.py").write_text("".join(f"{k} = {v!r}\n" for k, v in settings.items()))
    built = pip("install", "--no-deps", "--target", tmp_path / "real", source, timeout_s=1800)
    assert built.returncode == 0, built.stderr

    # Methods are called on objects, whose classes the source does not name. The double does,
    # and the back end runs against it, so it has every method that is used.
    methods = {
        f"{name}.{method}"
        for name, value in vars(pycuda_driver.make_module(Gpu())).items()
        if isinstance(value, type)
        for method in vars(value)
        if not method.startswith("_")
    }
    assert len(methods) > 10
    look_up(tmp_path / "real", "pycuda.driver", names_in("pycuda") | methods)
