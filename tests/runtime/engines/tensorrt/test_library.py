import subprocess
import sys

import pytest
import tensorrt_rtx

from edgecrack_runtime import jetson
from edgecrack_runtime.engines.tensorrt.library import is_rtx, load_tensorrt, make_logger
from edgecrack_runtime.errors import EdgecrackError


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes a module of the given source the only `tensorrt`. None is no module at all."""

    def call(source, *, rtx):
        monkeypatch.setitem(sys.modules, "tensorrt", None)
        if source is not None:
            del sys.modules["tensorrt"]
            (tmp_path / "tensorrt.py").write_text(source)
            monkeypatch.syspath_prepend(tmp_path)
        if not rtx:
            monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
        monkeypatch.setattr(jetson, "RELEASE_FILE", tmp_path / "release")

    return call


@pytest.mark.parametrize(
    ("source", "rtx_is_used"),
    [
        ("__version__ = '10.3.0'", False),
        ("__version__ = '10.13.3.9'", False),
        ("__version__ = '8.6.2'", True),
        ("raise OSError('libnvinfer.so.10')", True),
        ("", True),
        (None, True),
    ],
)
def test_tensorrt_comes_before_rtx_if_it_can_be_used(install, source, rtx_is_used):
    install(source, rtx=True)
    assert is_rtx(load_tensorrt()) == rtx_is_used


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (None, "TensorRT is not installed"),
        ("__version__ = '10.2.0'", "10.2.0 is too old"),
        ("import its_own_libraries", "does not load: No module named 'its_own_libraries'"),
    ],
)
def test_without_either_the_error_gives_the_cause_and_the_command(install, source, cause):
    install(source, rtx=False)
    with pytest.raises(EdgecrackError, match=rf'{cause}.*pip install "edgecrack\[tensorrt\]"'):
        load_tensorrt()


def test_a_jetson_is_not_sent_to_pip(install, tmp_path):
    install(None, rtx=False)
    (tmp_path / "release").touch()
    with pytest.raises(EdgecrackError, match=r"JetPack.*--system-site-packages") as error:
        load_tensorrt()
    assert "pip" not in str(error.value)


def test_one_logger_serves_the_process_and_knows_the_first_real_error():
    logger, severity = make_logger(tensorrt_rtx), tensorrt_rtx.ILogger.Severity
    assert make_logger(tensorrt_rtx) is logger
    logger.clear()
    logger.log(severity.WARNING, "A warning.")
    assert logger.first_error() is None
    logger.log(severity.ERROR, "In catchCudaError: cudaError 35")
    assert "cudaError 35" in logger.first_error()
    logger.log(severity.INTERNAL_ERROR, "The\ncause.")
    logger.log(severity.ERROR, "A consequence.")
    assert logger.first_error() == "The cause."
    logger.clear()
    assert logger.first_error() is None


def test_importing_the_builder_and_the_cache_loads_nothing_optional():
    program = "import sys, edgecrack_runtime.engines.tensorrt.cache; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "edgecrack_runtime.engines.tensorrt.builder" in loaded
    assert not {"tensorrt", "tensorrt_rtx", "onnx", "torch"} & set(loaded)
