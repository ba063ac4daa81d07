import ast
import subprocess
import sys
from functools import cache
from graphlib import TopologicalSorter
from itertools import count
from pathlib import Path

import pytest

import edgecrack

ROOT = Path(__file__).parents[1]
PACKAGES = [
    "edgecrack",
    "export/edgecrack_export",
    "calibration/edgecrack_calibration",
    "runtime/edgecrack_runtime",
]
TOP_DOWN = [
    "edgecrack.__main__",
    "edgecrack.__init__",
    "edgecrack.cli",
    "edgecrack.mapping",
    "edgecrack.surveying",
    "edgecrack.inference",
    "edgecrack.deploy",
    "edgecrack.training",
    "edgecrack.evaluation",
    "edgecrack.engines",
    "edgecrack.data",
    "edgecrack.synthetic",
    "edgecrack.models",
    "edgecrack.io",
    "edgecrack_export",
    "edgecrack_calibration",
    "edgecrack_runtime",
]


@cache
def imports():
    """Each module's imports, those inside functions too. A package's own file is `x.__init__`."""
    files = {
        ".".join(file.relative_to((ROOT / package).parent).with_suffix("").parts): file
        for package in [*PACKAGES, "tools"]
        for file in (ROOT / package).rglob("*.py")
    }

    def resolve(*names):
        candidates = [each for name in names for each in (name, f"{name}.__init__")]
        return next((each for each in candidates if each in files), names[-1])

    found = {module: set() for module in files}
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                found[module] |= {resolve(alias.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                found[module] |= {
                    resolve(f"{node.module}.{alias.name}", node.module) for alias in node.names
                }
    return found


def own_imports():
    edges = [
        (a, b) for a, imported in imports().items() for b in imported if b in imports() and b != a
    ]
    assert len(edges) > len(imports())
    return edges


def level(module):
    (found,) = [i for i, x in enumerate(["tools", *TOP_DOWN]) if f"{module}.".startswith(f"{x}.")]
    return found


def modules_after(program):
    command = [sys.executable, "-c", f"{program}\nimport sys; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_imports_point_down_the_list_of_folders():
    assert [(a, b) for a, b in own_imports() if level(b) < level(a)] == []


def test_no_files_or_folders_import_each_other_in_a_cycle():
    """An import counts between the two entries of the folder in which its paths part."""
    graph = TopologicalSorter()
    for importer, imported in own_imports():
        a, b = importer.split("."), imported.split(".")
        depth = next(n for n in count(1) if a[:n] != b[:n])
        graph.add(".".join(a[:depth]), ".".join(b[:depth]))
    graph.prepare()


def test_the_architecture_page_lists_the_folders_in_that_order():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    folders = [f"| `{name.removeprefix('edgecrack.')}" for name in TOP_DOWN if "__" not in name]
    assert sorted(folders, key=page.index) == folders


@pytest.mark.parametrize("package", ["edgecrack_calibration", "edgecrack_runtime"])
def test_what_runs_on_the_device_never_imports_torch(package):
    inside = (imported for module, imported in imports().items() if module.startswith(package))
    libraries = {name.partition(".")[0] for imported in inside for name in imported}
    assert "numpy" in libraries and not libraries & {"torch", "safetensors", "timm"}


def test_importing_the_package_and_its_commands_loads_nothing_heavy():
    assert not modules_after("import edgecrack.cli") & {
        "torch",
        "onnx",
        "openvino",
        "matplotlib",
        "scipy",
        "pyogrio",
    }


def test_a_run_without_the_reference_loads_neither_torch_nor_telemetry(clip):
    loaded = modules_after(
        f"import edgecrack; edgecrack.run({str(clip)!r}, engine='openvino', precision='fp32', "
        "size=128, reference=False)"
    )
    assert "openvino" in loaded
    assert not loaded & {"torch", "openvino_telemetry"}


def test_every_public_name_is_documented():
    manual = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    assert [name for name in edgecrack.__all__ if f"`{name}" not in manual] == []
