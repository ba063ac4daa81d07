"""A pytest plugin for environments without torch: `python -m pytest -p tests.without_torch`.

A test is skipped when it turns out to need torch, that is when it
- imports a library that only the full environment has, itself or through `tools`;
- imports or calls one of `TORCH_MODULES`, and that imports such a library;
- starts one of `TORCH_JOBS`, which refuses for want of the [train] extra; or
- is marked `torch`, as one must be that expects PyTorch as the reference.
Anywhere else in the product, a missing torch is a failure.
"""

import importlib.util
import re
import traceback

import pytest
from click.testing import CliRunner

from edgecrack_runtime.errors import EdgecrackError

ABSENT_LIBRARIES = {
    "cuda",
    "huggingface_hub",
    "matplotlib",
    "onnxscript",
    "safetensors",
    "segmentation_models_pytorch",
    "tensorrt_rtx",
    "timm",
    "torch",
}
TORCH_MODULES = (
    "edgecrack.engines.pytorch",
    "edgecrack.evaluation",
    "edgecrack.models",
    "edgecrack.training",
    "edgecrack_export.from_torch",
)
TORCH_JOBS = (
    "Evaluation",
    "Exporting from weights",
    "Importing a checkpoint",
    "running it from its weights",
    "The torch engine",
    "Training",
)
REFUSAL = rf"({'|'.join(TORCH_JOBS)}) needs the \[train\] extra"


def pytest_configure():
    if importlib.util.find_spec("torch"):
        raise pytest.UsageError("torch is installed, so run the tests without this plugin.")


def skip_if_for_want_of_torch(error):
    while error:
        if isinstance(error, ModuleNotFoundError) and error.name in ABSENT_LIBRARIES:
            frames = traceback.walk_tb(error.__traceback__)
            modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
            product = [name for name in modules if name.startswith("edgecrack")]
            if not product or product[0].startswith(TORCH_MODULES):
                pytest.skip(f"needs {error.name}", allow_module_level=True)
        # A command in a process of its own is quoted in the test's assertion.
        said = f"Error: {error}" if isinstance(error, EdgecrackError) else str(error)
        skip_if_refused(said)
        error = error.__context__


def skip_if_refused(printed):
    if re.search(f"Error: .*{REFUSAL}", printed):
        pytest.skip("needs torch", allow_module_level=True)


class Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except Exception as error:
            skip_if_for_want_of_torch(error)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except Exception as error:
        skip_if_for_want_of_torch(error)
        raise


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("torch"):
        pytest.skip("needs torch")
    return (yield from pytest_runtest_call(item))


@pytest.fixture(scope="session", autouse=True)
def skip_at_a_refusal():
    """A test that expects another error would take the refusal for it."""
    invoke = CliRunner.invoke

    def invoke_or_skip(*arguments, **options):
        result = invoke(*arguments, **options)
        skip_if_refused(result.stderr)
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CliRunner, "invoke", invoke_or_skip)
        yield
