"""Files as the tables and the report name them. Those are passed on, and a path names its user."""

import re
from collections.abc import Sequence
from pathlib import Path

_FOLDERS = re.compile(r"""(?<![^\s("'])(?:[A-Za-z]:)?(?:[/\\][^/\\\s]+)+[/\\]""")


def public_names(paths: Sequence[Path]) -> list[str]:
    """A path within the working folder stays as it was typed.

    Any other is cut to its file name, with as many folders as tell it from a namesake.
    """

    def cut(path: Path) -> str:
        if not path.anchor and ".." not in path.parts:
            return path.as_posix()
        own, *others = (each.absolute().parts for each in (path, *(set(paths) - {path})))
        count = 1
        while count < len(own) - 1 and any(each[-count:] == own[-count:] for each in others):
            count += 1
        return "/".join(own[-count:])

    return [cut(path) for path in paths]


def without_folders(message: str, paths: Sequence[Path]) -> str:
    """`paths` are those that it may well quote. Only they are safe to hold a space."""
    names = dict(zip(map(str, paths), public_names(paths), strict=True))
    names |= {str(path.absolute()): names[str(path)] for path in paths}
    names[str(Path.home())] = "~"
    for spelled in sorted(names, key=len, reverse=True):
        if Path(spelled).name:  # Not the root, which is some containers' home.
            message = message.replace(spelled, names[spelled])
    return _FOLDERS.sub("", message)
