"""Listing a dataset's folders, and interpreting the names and paths that labelling tools write.

A path in a label file often comes from another computer. Only its end is matched, and only inside
the dataset, so a label file can never make us read a file outside it.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from edgecrack.data.crack_values import normalise_name
from edgecrack_runtime.sources.listing import IMAGE_SUFFIXES

SPLITS = ("train", "val", "test")
SPLIT_ALIASES = {
    **dict.fromkeys(("training", "train"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("testing", "test"), "test"),
}
IMAGE_FOLDERS = ("images", "image", "imgs", "img")
PREFERRED_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")

_SPLIT_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_MAX_PATH_PARTS = 32
_HEAD_BYTES = 16_384

# Label Studio puts `1a2b3c4d-` before the name of an upload, and `1a2b3c4d__` before a download's.
_UPLOAD_HASH = re.compile(r"^[0-9a-f]{8}-")
_DOWNLOAD_HASH = re.compile(r"^[0-9a-f]{8}__")
_HASH_WITH_LETTER = re.compile(r"(\d{8}__)?(?!\d{8})[0-9a-f]{8}(-|__)")
_BRUSH_PNG = re.compile(r"task-\d+-annotation-\d+-by-.*-\d+\.png")


def subfolders(folder: Path) -> dict[str, Path]:
    """The folders in it that are not hidden, by lower-case name."""
    names = sorted(e.name for e in os.scandir(folder) if e.is_dir()) if folder.is_dir() else []
    return {name.lower(): folder / name for name in names if not name.startswith(".")}


def walk_folders(root: Path, depth: int) -> list[Path]:
    """`root` and the visible folders below it, breadth first. A linked folder is visited once."""
    found, level = {root.resolve(): root}, [root]
    for _ in range(depth):
        inner = (
            Path(entry.path)
            for folder in level
            for entry in sorted(os.scandir(folder), key=lambda e: (e.is_symlink(), e.name))
            if entry.is_dir() and not entry.name.startswith((".", "__MACOSX"))
        )
        level = [
            folder
            for folder in inner
            if os.access(folder, os.R_OK) and found.setdefault(folder.resolve(), folder) == folder
        ]
    return list(found.values())


def list_files(folder: Path, suffix: str) -> list[Path]:
    """The files with this suffix that are not hidden, sorted by name."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() == suffix and not path.name.startswith(".") and not path.is_dir()
    )


def find_file(folder: Path, names: Iterable[str]) -> Path | None:
    """The first of these lower-case names that the folder has, in any case."""
    files = {path.name.lower(): path for path in folder.iterdir() if path.is_file()}
    return next((files[name] for name in names if name in files), None)


def read_head(path: Path) -> bytes:
    """The start of a file: enough to tell its format, without parsing a gigabyte."""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def is_folder(path: Path) -> bool:
    """Unlike `Path.is_dir`, this accepts a name that is too long, as a stray line may be."""
    return os.path.isdir(path)  # noqa: PTH112


def is_secondary(path: Path) -> bool:
    """True for HEIC, AVIF, GIF and the like, which in a dataset are often originals or previews."""
    return (suffix := path.suffix.lower()) in IMAGE_SUFFIXES and suffix not in PREFERRED_SUFFIXES


def preferred_versions(files: Sequence[Path]) -> dict[Path, Path]:
    """Maps `a.heic` to `a.jpg`: each secondary file to the one of its stem that is read instead."""
    preferred = {folded_stem(path): path for path in files if not is_secondary(path)}
    versions = ((path, preferred.get(folded_stem(path))) for path in filter(is_secondary, files))
    return {path: version for path, version in versions if version}


def folded_stem(path: Path) -> str:
    """Like `normalise_name`, but spaces at the ends still count."""
    return unicodedata.normalize("NFC", path.stem).casefold()


def split_in_path(path: Path, root: Path | None = None) -> str | None:
    """The split that a path below `root` mentions, as `instances_val2017.json` does.

    The last part of the path that mentions exactly one split decides.
    """
    for part in reversed((path.relative_to(root) if root else path).parts):
        if len(splits := set(_SPLIT_WORD.findall(part.lower()))) == 1:
            return str(splits.pop())
    return None


def path_parts(written: str) -> list[str]:
    """The parts of a Windows or POSIX path, without `.` and `..`."""
    return [part for part in re.split(r"[\\/]", written) if part not in ("", ".", "..")]


def base_name(written: str) -> str:
    return "".join(path_parts(written)[-1:])


def path_tails(parts: Sequence[str]) -> Iterator[Sequence[str]]:
    """Each end of a path, from the longest to the empty one, without a Windows drive."""
    parts = [part for part in parts[-_MAX_PATH_PARTS:] if not part.endswith(":")]
    return (parts[start:] for start in range(len(parts) + 1))


def join_ignoring_case(folder: Path, parts: Sequence[str]) -> Path:
    """Follows folders as Windows and macOS do, whatever the case or the encoding of accents."""
    for index, part in enumerate(parts):
        if not is_folder(folder / part):
            inner = subfolders(folder).values()
            alike = (each for each in inner if normalise_name(each.name) == normalise_name(part))
            if (found := next(alike, None)) is None:
                return folder.joinpath(*parts[index:])
            part = found.name
        folder /= part
    return folder


def is_in_images_folder(path: Path, root: Path) -> bool:
    return "images" in map(normalise_name, path.relative_to(root).parts)


def common_prefix_length(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def common_tail_length(path: Path, parts: Sequence[str]) -> int:
    """The number of parts at the end of the two paths that agree, in any case."""
    ours, theirs = (map(normalise_name, reversed(each)) for each in (path.parts, parts))
    return common_prefix_length(ours, theirs)


def url_path(url: str) -> str:
    """The file that a URL points to, without the host and query, which may hold a password."""
    if served := re.search(r"[?&](?:d|filepath)=([^&]*)", url):
        return unquote(served[1])
    return unquote(re.sub(r"^\w+://[^/]*", "", url).partition("?")[0])


def upload_name(name: str) -> str:
    """The name as Label Studio stores an upload, which loses its spaces and punctuation."""
    name = _DOWNLOAD_HASH.sub("", normalise_name(unquote(name)))
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def without_upload_hash(name: str) -> str:
    """Gives `road_1.jpg` for `1a2b3c4d-road_1.jpg`, which is the upload of `road 1.jpg`."""
    return _UPLOAD_HASH.sub("", upload_name(name))


def has_hash_prefix(name: str) -> bool:
    return bool(_UPLOAD_HASH.match(name) or _DOWNLOAD_HASH.match(name))


def named_by_label_studio(names: Sequence[str]) -> bool:
    """Whether most names start with a hash. One needs a letter, or they may all be dates."""
    hashed = list(filter(has_hash_prefix, names))
    return 2 * len(hashed) > len(names) and any(map(_HASH_WITH_LETTER.match, hashed))


def is_brush_png(path: Path) -> bool:
    """Label Studio's export "Brush labels to PNG" names its masks by task, not by image."""
    return bool(_BRUSH_PNG.fullmatch(path.name))
