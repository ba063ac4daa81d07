import sys
from importlib.util import find_spec

import pytest

from edgecrack_runtime import jetson
from edgecrack_runtime.engines import cuda
from edgecrack_runtime.engines.cuda import DRIVER_VARIABLE, DRIVERS, open_driver
from edgecrack_runtime.errors import EdgecrackError
from tests.doubles.install import fake_gpu


def uninstall(monkeypatch, name):
    monkeypatch.setitem(sys.modules, f"{cuda.__name__}.{DRIVERS[name]}", None)


def library_of(driver):
    return sys.modules[type(driver).__module__].cuda.__name__


@pytest.mark.skipif(not find_spec("cuda"), reason="cuda-bindings is not installed")
def test_the_real_library_without_a_driver_says_so():
    try:
        open_driver("cuda-bindings")
    except EdgecrackError as error:
        assert str(error).startswith(("No NVIDIA driver was found", "The NVIDIA driver finds no"))
    else:
        pytest.skip("this computer has a GPU")


def test_the_name_wins_over_the_variable_and_that_over_what_is_installed(monkeypatch):
    with fake_gpu("pycuda"), monkeypatch.context() as patch:
        assert library_of(open_driver("cuda-bindings")) == "cuda.bindings.driver"
        assert library_of(open_driver()) == "pycuda.driver"
        patch.delenv(DRIVER_VARIABLE)
        assert library_of(open_driver()) == "cuda.bindings.driver"
        uninstall(patch, "cuda-bindings")
        assert library_of(open_driver()) == "pycuda.driver"
        with pytest.raises(EdgecrackError, match=r"needs cuda-bindings, .* pip install"):
            open_driver("cuda-bindings")
        uninstall(patch, "pycuda")
        with pytest.raises(EdgecrackError, match="needs cuda-bindings or pycuda"):
            open_driver()


def test_an_unknown_library_is_refused():
    with pytest.raises(EdgecrackError, match=r"'cupy' is not known.*cuda-bindings or pycuda"):
        open_driver("cupy")


@pytest.mark.parametrize(
    ("missing", "message"),
    [("libcuda.so.1", "No NVIDIA driver"), ("libcurand.so.10", "cannot be loaded.*libcurand")],
)
def test_pycuda_that_does_not_import_gives_the_cause(missing, message, monkeypatch):
    def fail(name):
        raise ImportError(f"{missing}: cannot open shared object file")

    monkeypatch.setattr(cuda, "import_module", fail)
    with pytest.raises(EdgecrackError, match=message):
        open_driver("pycuda")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("CUDA_ERROR_NO_DEVICE", "finds no GPU"),
        ("CUDA_ERROR_STUB_LIBRARY", "No NVIDIA driver"),
        ("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "cannot start.*MISMATCH"),
    ],
)
def test_a_driver_that_does_not_start_gives_the_cause(gpu, code, message):
    gpu.init_error = code
    with pytest.raises(EdgecrackError, match=message):
        open_driver()


def test_on_a_jetson_the_remedy_is_a_group(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(jetson, "RELEASE_FILE", tmp_path / "release")
    jetson.RELEASE_FILE.touch()
    gpu.init_error = "CUDA_ERROR_NO_DEVICE"
    with pytest.raises(EdgecrackError, match="usermod -aG video,render"):
        open_driver()


@pytest.mark.parametrize(
    ("version", "message"),
    [(11040, r"CUDA 11\.4.*needs 13\. Update the driver\.$"), (12060, r"CUDA 12\.6.*, or .*12")],
)
def test_an_old_driver_is_named_with_the_way_out(gpu, version, message):
    gpu.driver_version = version
    with pytest.raises(EdgecrackError, match=f"too old.*{message}"):
        open_driver()


@pytest.mark.parametrize("was_current", [False, True])
def test_the_thread_is_left_as_it_was_found(gpu, was_current):
    gpu.set_current(was_current)
    driver = open_driver()
    with pytest.raises(KeyboardInterrupt), driver.current():
        with driver.current():
            pass
        assert gpu.is_current()
        raise KeyboardInterrupt
    assert gpu.is_current() == was_current
    gpu.set_current(False)
