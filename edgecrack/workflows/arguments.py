"""Arguments as a Python program passes them, which no command line has parsed."""

import os
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path

from edgecrack.data.crack_values import CrackValues, parse_crack_values
from edgecrack_runtime.errors import EdgecrackError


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


def as_crack_values(value: object) -> CrackValues | None:
    """From one value, from several, or from the command's text."""
    if value is None:
        return None
    listed = parse_crack_values(value) if isinstance(value, str) else value
    values: set[int | str] = set()
    for each in listed if isinstance(listed, Iterable) else [listed]:
        if not isinstance(each, str | Integral):
            raise EdgecrackError(f"crack_values must be whole numbers or names, not {each!r}.")
        values.add(each if isinstance(each, str) else int(each))
    return frozenset(values) or None
