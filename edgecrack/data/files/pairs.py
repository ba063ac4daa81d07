"""Finding the folders of images and labels, and the label file of each image."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import filterfalse, product
from operator import attrgetter
from pathlib import Path
from urllib.parse import unquote

from edgecrack.data.crack_values import plain_name
from edgecrack.data.findings import Findings, listing
from edgecrack.data.shapes import Drawing
from edgecrack_runtime.sources.images import IMAGE_SUFFIXES, list_images
from edgecrack_runtime.sources.listing import unread_pictures

# What Label Studio does to the name of an image, and how to find the image all the same.

_UPLOAD_HASH = re.compile(r"^[0-9a-f]{8}-")
_DOWNLOAD_HASH = re.compile(r"^[0-9a-f]{8}__")
_LETTERED_HASH = re.compile(r"(\d{8}__)?(?!\d{8})[0-9a-f]{8}(-|__)")
_BRUSH_PNG = re.compile(r"task-\d+-annotation-\d+-by-.*-\d+\.png")

NOTHING_DRAWN = (
    "these images count as free of cracks, but Label Studio exports a task that nobody has "
    "labelled in the same way; its JSON export tells them apart"
)


def path_in_address(address: str) -> str:
    """Without the host and the query, which may hold a password or a signature."""
    if served := re.search(r"[?&](?:d|filepath)=([^&]*)", address):
        return unquote(served[1])
    return unquote(re.sub(r"^\w+://[^/]*", "", address).partition("?")[0])


def as_uploaded(name: str) -> str:
    """An upload loses its spaces and punctuation, and an export may put `1a2b3c4d__` first."""
    name = _DOWNLOAD_HASH.sub("", plain_name(unquote(name)))
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def without_upload_hash(name: str) -> str:
    """`road 1.jpg` is stored as `1a2b3c4d-road_1.jpg`."""
    return _UPLOAD_HASH.sub("", as_uploaded(name))


def is_hashed(name: str) -> bool:
    return bool(_UPLOAD_HASH.match(name) or _DOWNLOAD_HASH.match(name))


def is_export(names: Sequence[str]) -> bool:
    """Most names have a hash. A date or a serial number looks like one, but never has a letter."""
    hashed = list(filter(is_hashed, names))
    return 2 * len(hashed) > len(names) and any(map(_LETTERED_HASH.match, hashed))


def is_brush_png(path: Path) -> bool:
    """The export "Brush labels to PNG" names its masks by task, and never by image."""
    return bool(_BRUSH_PNG.fullmatch(path.name))


PART_OF = {
    **dict.fromkeys(("training", "train"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("testing", "test"), "test"),
}
IMAGE_FOLDERS = ("images", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "targets", "target", "gt")

_PREFERRED = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
_PART_WORD = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_MASK_WORD = re.compile(
    r"^(mask|label|lab|gt|seg|target)[-_ .]|[-_ .](mask|label|lab|gt|seg|target)$"
)
_ROLE = r"(?:image|img|mask|label|lab|gt|seg|target)"
_ROLE_AFTER, _ROLE_BEFORE = re.compile(rf"[-_ .]{_ROLE}$"), re.compile(rf"^{_ROLE}[-_ .]")


@dataclass(frozen=True)
class FolderPair:
    part: str | None
    """`train`, `val` or `test`; None outside split folders."""
    images: Path
    labels: Path
    """May not exist."""


@dataclass(frozen=True)
class FilePair:
    part: str | None
    image: Path
    labels: tuple[Path, ...]
    """Every label file whose name fits equally well."""
    drawing: Drawing | None = None
    """Where the label file had to be read to find the image."""
    unlisted: bool = False
    """The layout's own lists leave it out, so only a split file brings it in."""
    tentative: bool = False
    """Its label may be a by-product in a dataset of another layout."""


def is_secondary(path: Path) -> bool:
    """HEIC, AVIF, GIF and the like: in a dataset, these are often originals or previews."""
    return (suffix := path.suffix.lower()) in IMAGE_SUFFIXES and suffix not in _PREFERRED


def twins_in(files: Sequence[Path]) -> dict[Path, Path]:
    """Each picture in a secondary format, with the file of its stem that is read instead."""
    stems = {_folded(path): path for path in files if not is_secondary(path)}
    return {p: stems[_folded(p)] for p in filter(is_secondary, files) if _folded(p) in stems}


def subfolders(folder: Path) -> dict[str, Path]:
    """By lower-case name."""
    names = sorted(e.name for e in os.scandir(folder) if e.is_dir()) if folder.is_dir() else []
    return {name.lower(): folder / name for name in names if not name.startswith(".")}


def list_files(folder: Path, suffix: str) -> list[Path]:
    """By name, without hidden litter."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() == suffix and not path.name.startswith(".") and not path.is_dir()
    )


def part_named_in(path: Path) -> str | None:
    """By the last step that names just one, as `instances_val2017.json` and `Training` do."""
    for step in reversed(path.parts):
        if len(parts := set(_PART_WORD.findall(step.lower()))) == 1:
            return str(parts.pop())
    return None


def masks_beside_images(folder: Path) -> list[Path]:
    """Those named as masks, else each PNG that shares a JPEG's stem. None, if none has an image."""
    files = list_images(folder)
    masks = [path for path in files if _MASK_WORD.search(_folded(path))]
    if _match(sorted(set(files) - set(masks)), masks):
        return masks
    photographs = {_folded(path) for path in files if path.suffix.lower() in (".jpg", ".jpeg")}
    return [p for p in files if p.suffix.lower() == ".png" and _folded(p) in photographs]


def nested_pairs(root: Path, label_folder: str, image_folder: str = "images") -> list[FolderPair]:
    """`images/`, `train/images/` and `images/train/`, each with its folder of labels."""
    listed = cache(subfolders)

    def child(folder: Path, name: str) -> Path:
        return listed(folder).get(name, folder / name)

    images, labels = child(root, image_folder), child(root, label_folder)
    pairs = []
    for name, part in PART_OF.items():
        folder = child(root, name)
        pairs.append(FolderPair(part, child(folder, image_folder), child(folder, label_folder)))
        pairs.append(FolderPair(part, child(images, name), child(labels, name)))
    pairs.append(FolderPair(None, images, labels))
    return [pair for pair in pairs if pair.images.is_dir() and list_images(pair.images)]


def pair_files(
    folders: Sequence[FolderPair], list_labels: Callable[[Path], list[Path]], findings: Findings
) -> list[FilePair]:
    """One pair for every image, whether or not it has a label, but for twins and previews."""
    pairs: list[FilePair] = []
    label_files = [list_labels(f.labels) if f.labels.is_dir() else [] for f in folders]
    uploaded = is_export([label.stem for labels in label_files for label in labels])
    for folder, every in zip(folders, label_files, strict=True):
        images = sorted(set(list_images(folder.images)) - set(every))
        twins = twins_in(images) | twins_in(every)
        findings.warn(
            f"these files are left out for one of the same stem in another format ({len(twins)})",
            map(findings.name, twins),
        )
        images, labels = ([p for p in paths if p not in twins] for paths in (images, every))
        found = _match(images, labels, uploaded)
        for image in images:
            own = tuple(found.get(image, ()))
            pairs.append(FilePair(folder.part, image, own, tentative=any(map(is_secondary, own))))
        uses = Counter(label for matches in found.values() for label in matches)
        for image, matches in found.items():
            if len(matches) > 1 or uses[matches[0]] > 1:
                findings.problem(
                    f"{findings.name(image)} fits {listing(map(findings.name, matches))}"
                    + ("." if len(matches) > 1 else ", and so does another image."),
                    "Rename or remove files, so that one image and one label share a stem.",
                )
        findings.warn(
            "labels without an image are left out",
            (findings.name(label) for label in labels if label not in uses),
        )
        findings.warn(
            "these pictures are left out, until they are converted to PNG or JPEG",
            map(findings.name, unread_pictures(folder.images)),
        )
    read = {path for folder in folders for path in (folder.images, folder.labels)}
    near = {other for folder in folders for other in _neighbours(folder.images, findings.root)}
    findings.warn(
        "the images in these folders are left out",
        (findings.name(other) for other in sorted(near - read) if _shows_images(other)),
    )
    return _without_previews(pairs, findings)


def _without_previews(pairs: list[FilePair], findings: Findings) -> list[FilePair]:
    """An unlabelled GIF is no sample, nor is a picture in a secondary format that has no labels."""
    formats = {pair.image.suffix.lower() for pair in pairs if pair.labels} - {".gif"}
    bare = (pair.image for pair in pairs if not pair.labels and is_secondary(pair.image))
    previews = {image for image in bare if image.suffix.lower() not in formats}
    findings.warn(
        f"these pictures have no label, and are left out ({len(previews)})",
        map(findings.name, sorted(previews)),
    )
    return [pair for pair in pairs if pair.image not in previews]


def _neighbours(images: Path, root: Path) -> Iterator[Path]:
    """Its subfolders, and what lies as a part does: `extra/images` beside `train/images`."""
    yield from subfolders(images).values()
    steps = images.relative_to(root).parts
    for at, step in enumerate(steps):
        if step.lower() in PART_OF:
            for other in subfolders(root.joinpath(*steps[:at])).values():
                yield other.joinpath(*steps[at + 1 :])


def _shows_images(folder: Path) -> bool:
    """A drive's `lost+found` is closed to its users."""
    return os.access(folder, os.R_OK) and folder.is_dir() and bool(list_images(folder))


def _match(
    images: list[Path], labels: list[Path], uploaded: bool = False
) -> dict[Path, list[Path]]:
    """Preferred formats and closer spellings come first. A label is not offered again."""
    found: dict[Path, list[Path]] = {}
    preferred = [list(filterfalse(is_secondary, paths)) for paths in (images, labels)]
    rounds = [preferred] + [[images, labels]] * (preferred != [images, labels])
    spellings = (*_SPELLINGS, _UPLOAD_SPELLING) if uploaded else _SPELLINGS
    for (some_images, some_labels), (spell_image, spell_label) in product(rounds, spellings):
        taken = {label for matches in found.values() for label in matches}
        free = defaultdict(list)
        for label in some_labels:
            if label not in taken:
                free[spell_label(label)].append(label)
        for image in some_images:
            if image not in found and spell_image(image) in free:
                found[image] = free[spell_image(image)]
    return found


def _folded(path: Path) -> str:
    # macOS stores accents apart from their letters, and other systems do not.
    return unicodedata.normalize("NFC", path.stem).casefold()


def _without_suffix(path: Path) -> str:
    return _ROLE_AFTER.sub("", _folded(path))


def _without_prefix(path: Path) -> str:
    return _ROLE_BEFORE.sub("", _folded(path))


def _as_uploaded(path: Path) -> str:
    return as_uploaded(path.stem)


def _without_hash(path: Path) -> str:
    """No image's stem, unless Label Studio named the file."""
    return without_upload_hash(path.stem) if is_hashed(path.stem) else "/"


_SPELLINGS: tuple[tuple[Callable[[Path], str], Callable[[Path], str]], ...] = (
    (attrgetter("name"), attrgetter("stem")),  # a.jpg, a.jpg.png
    (attrgetter("stem"), attrgetter("stem")),
    (_folded, _folded),
    (_folded, _without_suffix),  # a.jpg, a_mask.png
    (_folded, _without_prefix),  # a.jpg, mask_a.png
    (_without_suffix, _without_suffix),  # a_img.jpg, a_gt.png
    (_without_prefix, _without_prefix),  # image-1.jpg, target-1.png
)
# road 1.jpg, 1a2b3c4d-road_1.txt
_UPLOAD_SPELLING = (_as_uploaded, _without_hash)
