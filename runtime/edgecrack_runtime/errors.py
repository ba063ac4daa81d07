"""Expected failures, such as a missing extra. Any other exception is a bug and gets a traceback."""

import importlib.util
import sys


class EdgecrackError(Exception):
    """Bad input or a failed run. The message names the cause and the way out."""


_EXTRA_MODULES = {
    "cluster": ("distributed",),
    "export": ("onnx",),
    "map": ("jinja2", "pyogrio", "pyproj", "scipy", "shapely", "xstatic"),
    "survey": ("dateutil", "jinja2", "mapillary_tools", "pynmea2", "xstatic"),
    "train": ("torch", "safetensors", "onnx", "onnxscript", "matplotlib"),
}


def has_extra(extra: str) -> bool:
    """Whether an optional extra is installed. Imports nothing."""
    return all(importlib.util.find_spec(module) for module in _EXTRA_MODULES[extra])


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        command = install_command(f"edgecrack[{extra}]")
        raise EdgecrackError(f"{purpose} needs the [{extra}] extra. Install it with: {command}")


def install_command(requirement: str) -> str:
    """The pip command for this environment. A bare `pip` may belong to another one."""
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return f'{python} -m pip install "{requirement}"'
