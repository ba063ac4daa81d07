"""Files as the tables and the report name them. Those are passed on, and a path names its user."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from edgecrack_runtime.files import cache_folder

_FOLDERS = re.compile(r"""(?<![^\s("'])(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)+[/\\]""")


def public_names(paths: Sequence[Path]) -> list[str]:
    """A path within the working folder stays as it was typed.

    Any other is cut to its file name, with its place in `paths` if it has a namesake.
    """
    names = [p.name if p.anchor or ".." in p.parts else p.as_posix() for p in paths]
    return [n if names.count(n) == 1 else f"{n} ({place})" for place, n in enumerate(names, 1)]


def without_folders(message: str, paths: Sequence[Path]) -> str:
    """`paths` are those that it may well quote. Only they are safe to hold a space."""
    paths = [*paths, cache_folder(), Path(sys.executable)]
    names = dict(zip(map(str, paths), public_names(paths), strict=True))
    names |= {str(path.absolute()): names[str(path)] for path in paths}
    names[str(Path.home())] = "~"
    for spelled in sorted(names, key=len, reverse=True):
        if Path(spelled).name:  # Not the root, which is some containers' home.
            message = message.replace(spelled, names[spelled])
    return _FOLDERS.sub("", message)
