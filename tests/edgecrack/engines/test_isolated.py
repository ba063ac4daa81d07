"""A Jetson in a low power mode: ONNX Runtime aborts, and the run goes on without its reference."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from edgecrack.engines import EngineConfig, benchmark
from edgecrack.engines.isolated import IsolatedOnnxRuntime, ReferenceFailedError
from edgecrack.io.folders import BUNDLED, find_model
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines.onnxruntime import OnnxRuntimeEngine
from tests.doubles.install import fake_gpu
from tests.doubles.network import CARD, dark_boxes

ABORTS_AT_IMPORT = """
import os, resource
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
os.write(2, b"Assertion failed: a core is offline\\n")
os.abort()
"""
# The simulated GPU keeps the real ONNX Runtime to compute with. All later imports get the stand-in.
JETSON = """
import sys, pytest
from tests.doubles.install import install
install(pytest.MonkeyPatch(), "cuda-bindings", "10.3.0")
del sys.modules["onnxruntime"], sys.modules["edgecrack_runtime.engines.onnxruntime"]
sys.path.insert(0, {stand_in!r})
sys.modules["torch"] = None
from edgecrack.engines import backends
backends.has_nvidia_driver = lambda: True
"""
IMAGE = np.random.default_rng(0).uniform(0, 255, (64, 96, 3)).astype(np.float32)


@pytest.fixture
def stand_in(tmp_path):
    (folder := tmp_path / "stand_in").mkdir()
    (folder / "onnxruntime.py").write_text(ABORTS_AT_IMPORT)
    return str(folder)


@pytest.fixture
def on_jetson(stand_in, tmp_path, monkeypatch):
    """Runs a command there, which must succeed, and gives its JSON and its log."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "sitecustomize.py").write_text(JETSON.format(stand_in=stand_in))
    path = [str(tmp_path), str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH")]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, path))}

    def command(*arguments, set_up=""):
        program = f"{set_up}\nfrom edgecrack.cli import main; main()"
        line = [sys.executable, "-c", program, *map(str, arguments), "--json"]
        done = subprocess.run(line, env=env, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    return command


def test_it_gives_the_same_logits_until_it_aborts_and_then_an_error_each_time():
    with (
        IsolatedOnnxRuntime(dark_boxes(), CARD) as isolated,
        OnnxRuntimeEngine(dark_boxes(), CARD, streaming=False) as here,
    ):
        for image in (IMAGE, IMAGE[:32]):
            assert np.array_equal(isolated.logits(image), here.logits(image))
        isolated._process.send_signal(signal.SIGABRT)
        for _ in range(2):
            with pytest.raises(ReferenceFailedError, match=r"crashed \(-6"):
                isolated.logits(IMAGE)


def test_an_abort_at_import_is_quoted(stand_in, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", stand_in, prepend=os.pathsep)
    with (
        IsolatedOnnxRuntime(dark_boxes(), CARD) as engine,
        pytest.raises(ReferenceFailedError, match="-6: Assertion failed: a core is offline"),
    ):
        engine.logits(IMAGE)


@pytest.mark.slow
def test_one_int8_file_runs_and_its_parity_is_neither_passed_nor_cached(on_jetson, clip, tmp_path):
    file = shutil.copy(BUNDLED / "model.int8.onnx", ".")
    summary, _ = on_jetson("run", "--video", clip, "--model", file, "--size", 128, "--no-overlay")
    assert (summary["engine"], summary["frames"], summary["complete"]) == ("tensorrt", 20, True)
    assert (summary["parity"]["passed"], summary["parity"]["frames"]) == (None, 0)
    at_selection, at_the_end = summary["warnings"]
    assert "timed without a parity check" in at_selection and "a core is offline" in at_selection
    assert "Parity was not measured" in at_the_end
    assert not list(tmp_path.glob("cache/*/benchmarks/*"))


@pytest.mark.slow
def test_doctor_reports_the_abort_and_still_times_tensorrt(on_jetson):
    small = (
        "import sys, edgecrack.engines.benchmark as b; b.BENCHMARK_FRAMES = 1;"
        "d = sys.modules['edgecrack.deploy.doctor']; d.FULL_HD = b.Size(160, 96);"
        "del d.BACKENDS['openvino']"
    )
    report, log = on_jetson("doctor", set_up=small)
    assert report["passed"] is None and "Parity was not measured" in log
    assert "a core is offline" in report["engines"]["onnxruntime"]["detail"]
    rows = [each for each in report["measurements"] if each["engine"] == "tensorrt"]
    assert [(each["fps"] > 0, each["passed"]) for each in rows] == [(True, None)] * 3


@pytest.mark.parametrize("good_frames", [pytest.param(0, marks=pytest.mark.slow), 2])
def test_int8_that_cannot_be_checked_gives_way_to_fp16(
    cli, clip, tmp_path, monkeypatch, good_frames
):
    """Its parity was measured in another power mode, so only the monitor meets the abort."""

    class Aborting(IsolatedOnnxRuntime):
        calls = 0

        def logits(self, image):
            if self.calls == good_frames:
                self._process.send_signal(signal.SIGABRT)
            self.calls += 1
            return super().logits(image)

    def open_reference(*_):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", plain_path)
            return Aborting(model.read_onnx("fp32"), benchmark.card_at_size(model, 128))

    model, plain_path = find_model("bundled"), os.environ.get("PYTHONPATH", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("edgecrack.engines.deployment.open_monitor_reference", open_reference)
    with fake_gpu():
        for precision, ms in {"fp16": 2, "int8": 1}.items():
            workload = benchmark.Workload(128, Size(640, 360), yuv_bits=8)
            result = benchmark.BenchmarkResult(ms, True)
            benchmark.cache_result(model, EngineConfig("tensorrt", precision), workload, result)
        summary = cli.json("run", "--video", clip, "--size", 128, "--no-overlay", "--no-reference")
    assert (summary["precision"], summary["frames"], summary["complete"]) == ("fp16", 20, True)
    crashed, replaced = summary["warnings"]
    assert "ONNX Runtime crashed (-6" in crashed
    assert "int8 cannot be checked" in replaced and "misses" not in replaced
