"""Checks of the arguments that a Python program passes, where no command line has parsed them."""

import math
import os
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from edgecrack_runtime.errors import EdgecrackError

LARGEST_COUNT = 1_000_000


def as_path(name: str, value: object) -> Path:
    """A path that can be looked up. It need not exist."""
    if not isinstance(value, str | os.PathLike) or not isinstance(os.fspath(value), str):
        raise EdgecrackError(f"{name} must be a path, not {value!r}.")
    path = Path(value)
    try:
        path.stat()
    except FileNotFoundError:
        pass
    except OSError as error:
        raise EdgecrackError(f"{path} cannot be used as {name}: {error.strerror}.") from error
    except ValueError as error:
        raise EdgecrackError(f"{str(path)!r} cannot be used as {name}: {error}.") from error
    return path


def as_optional_path(name: str, value: object) -> Path | None:
    return None if value is None else as_path(name, value)


def as_paths(name: str, value: object) -> tuple[Path, ...]:
    """From one path, or several."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return tuple(as_path(name, each) for each in value)
    return (as_path(name, value),)


def whole_number(option: str, value: Any) -> int:
    if not isinstance(value, Integral) or not 1 <= int(value) <= LARGEST_COUNT:
        raise EdgecrackError(
            f"{option} must be a whole number from 1 to {LARGEST_COUNT:,}, not {value!r}."
        )
    return int(value)


def checked_number(option: str, value: float, lowest: float, highest: float) -> float:
    if not isinstance(value, Real) or not lowest <= value <= highest:
        raise EdgecrackError(
            f"{option} must be a number from {lowest:g} to {highest:g}, not {value!r}."
        )
    return float(value)


def optional_seconds(option: str, value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or value != value or value <= 0 or value == math.inf:
        raise EdgecrackError(f"{option} must be a number of seconds over 0, not {value!r}.")
    return float(value) if value < 1e9 else 1e9  # Python cannot wait for much longer.
