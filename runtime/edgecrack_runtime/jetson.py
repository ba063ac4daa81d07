"""Detects a Jetson and its power mode, so that messages can give advice that applies there."""

from pathlib import Path

RELEASE_FILE = Path("/etc/nv_tegra_release")
CPU_FOLDER = Path("/sys/devices/system/cpu")


def is_jetson() -> bool:
    return RELEASE_FILE.is_file()


def release() -> str:
    return RELEASE_FILE.read_text(encoding="utf-8").partition("\n")[0]


def offline_cores_warning() -> str:
    """Empty if there is nothing to warn of."""
    if not is_jetson():
        return ""
    online, present = ((CPU_FOLDER / name).read_bytes() for name in ("online", "present"))
    if online == present:
        return ""
    return (
        "This Jetson's power mode keeps cores offline, which makes some releases of ONNX Runtime "
        "abort. If that happens, choose a mode with all cores: sudo nvpmodel -m N."
    )
