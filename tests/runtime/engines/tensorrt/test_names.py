"""Our source against the real bindings of each TensorRT, which import without the libraries."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from edgecrack_runtime.engines import tensorrt

WHEELS = {
    "10.3": "tensorrt-cu12-bindings==10.3.0",
    "10.13": "tensorrt-cu13-bindings==10.13.3.9",
    "11.4": "tensorrt-cu13-bindings==11.4.0.106",
}
NEWEST_PYTHON = {"10.3": (3, 12), "10.13": (3, 13)}
ENTRY_POINTS = [
    "createInferBuilder_INTERNAL",
    "createInferRefitter_INTERNAL",
    "createInferRuntime_INTERNAL",
    "createNvOnnxParser_INTERNAL",
    "createNvOnnxParserRefitter_INTERNAL",
    "getBuilderPluginRegistry",
    "getPluginRegistry",
    "getNvOnnxParserVersion",
    "initLibNvInferPlugins",
]
EVERYWHERE = {*WHEELS, "RTX"}
# What is replaced in a copy of the source, by what, the complaint, and the versions that make it.
MISTAKES = {
    "class": ("trt.OnnxParser(", "trt.Parser(", "trt.Parser", EVERYWHERE),
    "enum": (".WORKSPACE", ".SCRATCH", "MemoryPoolType.SCRATCH", EVERYWHERE),
    "method": ("execute_async_v3", "execute_async_v2", "Context.execute_async_v2", EVERYWHERE),
    "owner": ("parser.num_errors", "parser.num_layers", "OnnxParser.num_layers", EVERYWHERE),
    "setting": (".progress_monitor", ".monitor", "IBuilderConfig.monitor", EVERYWHERE),
    "keyword": ("ignore_mismatch=", "ignore=", "set_timing_cache does not take", EVERYWHERE),
    "override": ("def step_complete", "def step_done", "step_complete is not", EVERYWHERE),
    "untraced": ("parser.get_error", "other.get_error", "owner is unknown", EVERYWHERE),
    "only in 10": ("assert has_weak_typing(trt)", "pass", "BuilderFlag.FP16", {"11.4", "RTX"}),
    "only in RTX": ("if is_rtx(trt):", "if trt:", "REQUIRE_USER_ALLOCATION", set(WHEELS)),
    "guarded": (".PREFER_PRECISION", ".KEEP_PRECISION", "KEEP_PRECISION", {"10.3", "10.13"}),
}


def run(*command, **settings):
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **settings)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """The package, and a copy of it for each mistake."""
    package, root = Path(tensorrt.__file__).parent, tmp_path_factory.mktemp("sources")
    for name, (right, wrong, *_) in MISTAKES.items():
        for file in shutil.copytree(package, root / name).glob("*.py"):
            file.write_bytes(file.read_bytes().replace(right.encode(), wrong.encode()))
    return [package, *root.iterdir()]


def install_bindings(version, folder):
    """Gives the environment in which they import, beside libraries that do nothing."""
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the placeholder libraries are made for Linux on x86-64")
    if sys.version_info[:2] > NEWEST_PYTHON.get(version, sys.version_info[:2]):
        pytest.skip(f"TensorRT {version} has no bindings for this Python")
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, WHEELS[version])
    source = "".join(f"void *{name}(void) {{ return 0; }}\n" for name in ENTRY_POINTS)
    for name in ("nvinfer", "nvonnxparser", "nvinfer_plugin"):
        library = folder / f"lib{name}.so.{version.partition('.')[0]}"
        run("gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", library, input=source)
    return {**os.environ, "PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}


@pytest.fixture(scope="module", params=[*WHEELS, pytest.param("RTX", marks=pytest.mark.torch)])
def findings(request, sources, tmp_path_factory):
    module, environment = "tensorrt_rtx", None
    if request.param in WHEELS:
        module = "tensorrt_bindings"
        environment = install_bindings(request.param, tmp_path_factory.mktemp("bindings"))
    checker = Path(__file__).with_name("used_names.py")
    return request.param, json.loads(
        run(sys.executable, checker, module, *sources, env=environment)
    )


def test_every_name_that_we_use_exists(findings):
    _, found = findings
    assert found["tensorrt"]["wrong"] == []
    furthest = {"ParserError.desc", "IOptimizationProfile.set_shape", "ITimingCache.serialize"}
    assert furthest | {"ITensor.shape", "ILogger.log"} <= set(found["tensorrt"]["used"])


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_wrong_name_is_found_in_the_versions_that_would_meet_it(findings, mistake):
    version, found = findings
    *_, complaint, versions = MISTAKES[mistake]
    assert any(complaint in each for each in found[mistake]["wrong"]) == (version in versions)
