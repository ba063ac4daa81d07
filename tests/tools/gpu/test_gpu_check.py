"""The check for a real GPU must tell what passed from what failed and from what did not run."""

import os
from pathlib import Path

import pytest

from edgecrack.engines import EngineConfig
from edgecrack.engines.benchmark import Workload
from edgecrack_runtime.arrays import Size
from edgecrack_runtime.engines.tensorrt import engine as tensorrt_engine
from tests.doubles.install import fake_gpu
from tools.gpu import check, engines, wheels


@pytest.mark.parametrize(
    ("program", "passed"),
    [
        ("print('noise'); print('{\"passed\": true}')", True),
        ("print('{\"passed\": null}')", None),
        ("print('{\"passed\": true}'); exit(9)", False),
        ("print('noise')", False),
        ("exit(9)", False),
    ],
)
def test_a_step_passes_only_if_it_says_so_and_ends_well(program, passed):
    Path("step.py").write_text(program)
    assert check.run_module(["step"], os.environ, 60)["passed"] is passed


@pytest.mark.parametrize(
    ("modules", "tests", "passed"), [(True, None, True), (None, None, False), (True, False, False)]
)
def test_the_check_passes_if_something_ran_and_nothing_failed(monkeypatch, modules, tests, passed):
    monkeypatch.setattr(check, "run_module", lambda *_: {"passed": modules})
    monkeypatch.setattr(check, "run_tests", lambda *_: {"passed": tests})
    assert check.check("bundled", {}, 60)["passed"] is passed


def test_what_runs_out_of_time_is_no_pass():
    report = check.check("bundled", os.environ, 0)
    assert report["passed"] is False and "Out of time" in report["pytest"]["problem"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "passed"), [("pass", True), ("pytest.skip('no GPU')", None), ("assert False", False)]
)
def test_skipped_tests_are_not_passed_tests(body, passed):
    Path("test_it.py").write_text(f"import pytest\n@pytest.mark.gpu\ndef test_it(): {body}")
    env = {**os.environ, "PYTHONPATH": f"{check.ROOT}:{os.environ.get('PYTHONPATH', '')}"}
    assert check.run_tests([Path("test_it.py")], env, 60)["passed"] is passed


@pytest.mark.slow
@pytest.mark.parametrize("sound", [True, False])
def test_an_engine_that_misreads_nv12_fails(monkeypatch, sound):
    small = {"video": Workload(256, Size(640, 360), yuv_bits=8)}
    for name, value in {"WORKLOADS": small, "ROUNDS": 1, "ROUND_S": 0, "BATCH": 2}.items():
        monkeypatch.setattr(engines, name, value)
    if not sound:
        pack = tensorrt_engine.pack_yuv
        monkeypatch.setattr(tensorrt_engine, "pack_yuv", lambda f: [*f.planes, 0 * pack(f)[-1]])
    with fake_gpu():
        report = engines.check_engine("bundled", EngineConfig("tensorrt", "fp32"))
    parities = {name: each["passed"] for name, each in report["video"]["parity"].items()}
    assert parities == {"unprepared": True, "prepared": True, "nv12": sound}
    assert report["passed"] is sound


def test_only_what_the_computer_lacks_is_gathered():
    have = set(map(wheels.package_name, ["NumPy==2.5.2", "opencv_python_headless==5.0", "onnx"]))
    names = set(map(wheels.package_name, wheels.requirements(have, ["tensorrt-rtx>=1.7"])))
    assert {"av", "pytest", "cuda-bindings", "onnxruntime", "tensorrt-rtx"} <= names
    assert not names & {"numpy", "opencv-python-headless", "onnx", "torch", "openvino"}
